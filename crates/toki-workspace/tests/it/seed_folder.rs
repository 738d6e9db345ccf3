//! A store of one seed, in a folder.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;
use toki_model::Digest;
use toki_workspace::{SeedLabel, SeedMaker, SeedSource};

pub(crate) struct SeedFolder {
    label: SeedLabel,
    folder: TempDir,
    /// What happens to each download once it is complete.
    pub(crate) mishap: fn(&Path),
}

impl SeedFolder {
    pub(crate) fn of(maker: SeedMaker) -> Self {
        let (label, folder) = (maker.label().clone(), tempfile::tempdir().unwrap());
        copy(maker.make().unwrap().folder(), folder.path());
        Self { label, folder, mishap: |_| {} }
    }

    pub(crate) fn id() -> Digest {
        Digest::of(b"the seed")
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl SeedSource for SeedFolder {
    fn download(&self, wanted: &SeedLabel, folder: &Path) -> Option<Digest> {
        ((&wanted.project, wanted.key) == (&self.label.project, self.label.key)).then(|| {
            fs::create_dir(folder).unwrap();
            copy(self.path(), folder);
            (self.mishap)(folder);
            Self::id()
        })
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").arg(from.join(".")).arg(to).status().unwrap().success());
}
