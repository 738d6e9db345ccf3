//! The store's packs on disk. One exists from the moment that its index does.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use toki_model::{Code, Digest, IoContext, ObjectFormat, Result};

use super::Objects;
use crate::{git, pack};

/// Git opens every pack's index on every command.
const MAX_PACKS: usize = 256;

#[derive(Debug)]
pub(super) struct Packs {
    root: PathBuf,
    /// Keeps a pack from being evicted while it is found or added.
    changing: Mutex<()>,
}

impl Packs {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), changing: Mutex::new(()) }
    }

    fn parts(&self) -> impl Iterator<Item = Objects> {
        ObjectFormat::ALL.iter().map(|&format| Objects { root: self.root.clone(), format })
    }

    /// The index of the pack with this digest, if it is here.
    pub(super) fn find(&self, digest: &Digest) -> Option<PathBuf> {
        let mut indexes = self.parts().map(|objects| index_path(&objects, digest));
        indexes.find(|index| index.exists() && index.with_extension("pack").exists())
    }

    /// Notes a use in the time of the pack's index.
    pub(super) fn touch(&self, digest: &Digest) -> bool {
        let _changing = self.changing.lock();
        let index =
            self.find(digest).and_then(|index| File::options().write(true).open(index).ok());
        index.is_some_and(|index| index.set_modified(SystemTime::now()).is_ok())
    }

    pub(super) fn add(&self, digest: &Digest, file: &Path) -> Result<()> {
        let (format, contents) = pack::open(file)?;
        let objects = Objects { root: self.root.clone(), format };
        let folder = objects.temporary()?;
        let draft = folder.path().join("new.pack");
        let (what, hint) = ("the source's pack is damaged", "run the command again");
        // Git syncs both files before it ends.
        (objects.git().set("pack.writeReverseIndex", "false"))
            .call("index-pack --stdin")
            .arg(&draft)
            .reading(contents)
            .run()
            .map_err(git::meaning(Code::SourceCorrupt, what, hint))?;

        let index = index_path(&objects, digest);
        let _changing = self.changing.lock();
        if self.find(digest).is_none() {
            for extension in ["pack", "idx"] {
                let (from, to) = (draft.with_extension(extension), index.with_extension(extension));
                make_writable(&from).and_then(|()| fs::rename(&from, &to)).at("write", &to)?;
            }
        }
        Ok(())
    }

    /// Removes packs last used before `spare_from`, the oldest first, until the rest fit.
    pub(super) fn evict(&self, budget: u64, spare_from: SystemTime) -> u64 {
        let _changing = self.changing.lock();
        let describe = |index: PathBuf| {
            let (own, pack) =
                (index.metadata().ok()?, index.with_extension("pack").metadata().ok()?);
            Some((own.modified().ok()?, own.len() + pack.len(), index))
        };
        let indexes = self.parts().flat_map(|objects| files(&objects, "idx"));
        let mut packs: Vec<_> = indexes.filter_map(describe).collect();
        packs.sort();
        let total: u64 = packs.iter().map(|(_, bytes, _)| bytes).sum();
        let (mut count, mut freed) = (packs.len(), 0);
        for (used, bytes, index) in packs {
            if used >= spare_from || (total - freed <= budget && count <= MAX_PACKS) {
                break;
            }
            if remove(&index) {
                (count, freed) = (count - 1, freed + bytes);
            }
        }
        freed
    }

    /// Removes what a killed process left between its two renames, or its two removals.
    pub(super) fn remove_unfinished(&self) {
        let folders = self.parts().filter_map(|it| fs::read_dir(it.folder().join("pack")).ok());
        for path in folders.flatten().flatten().map(|entry| entry.path()) {
            if !["idx", "pack"].iter().all(|extension| path.with_extension(extension).exists()) {
                _ = fs::remove_file(path);
            }
        }
    }
}

pub(super) fn remove_damaged(objects: &Objects) {
    for pack in files(objects, "pack") {
        let verified = objects.git().call("index-pack --verify").arg(&pack).run();
        // A Git that could not even start has found nothing wrong.
        if verified.is_err_and(|problem| problem.message.contains("fatal:")) {
            remove(&pack.with_extension("idx"));
        }
    }
}

fn index_path(objects: &Objects, digest: &Digest) -> PathBuf {
    objects.folder().join("pack").join(format!("pack-{digest}.idx"))
}

fn files(objects: &Objects, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(objects.folder().join("pack")).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn remove(index: &Path) -> bool {
    let removed = fs::remove_file(index).is_ok();
    if removed {
        for extension in ["pack", "json"] {
            _ = fs::remove_file(index.with_extension(extension));
        }
    }
    removed
}

/// Git makes packs read-only, and noting a use needs the file open for writing.
fn make_writable(file: &Path) -> std::io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        permissions.set_mode(permissions.mode() | 0o200);
    }
    #[cfg(not(unix))]
    #[expect(clippy::permissions_set_readonly_false, reason = "this is not Unix")]
    permissions.set_readonly(false);
    fs::set_permissions(file, permissions)
}
