//! The store's pack files. A pack counts as present once its `.idx` file exists.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use toki_model::{Code, Digest, IoContext, ObjectFormat, Result};

use crate::{
    git,
    object_database::{ObjectDatabase, pack_files, remove_pack},
    pack,
};

/// The most packs that are kept. Git opens every pack's index on every command.
const MAX_PACKS: usize = 256;

/// The packs of both object formats, each named by its digest.
#[derive(Debug)]
pub(super) struct PackFiles {
    root: PathBuf,
    /// Keeps a pack from being evicted while it is being looked up or added.
    changing: Mutex<()>,
}

impl PackFiles {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), changing: Mutex::new(()) }
    }

    fn databases(&self) -> impl Iterator<Item = ObjectDatabase> {
        ObjectFormat::ALL.iter().map(|&format| ObjectDatabase { root: self.root.clone(), format })
    }

    /// Returns the path of the `.idx` file of the pack with this digest, if the pack is present.
    pub(super) fn find(&self, digest: &Digest) -> Option<PathBuf> {
        let mut indexes = self.databases().map(|objects| index_path(&objects, digest));
        indexes.find(|index| index.exists() && index.with_extension("pack").exists())
    }

    /// Records a use of a pack in its index's modification time. Returns whether the pack is
    /// present.
    pub(super) fn touch(&self, digest: &Digest) -> bool {
        let _changing = self.changing.lock();
        let index =
            self.find(digest).and_then(|index| File::options().write(true).open(index).ok());
        index.is_some_and(|index| index.set_modified(SystemTime::now()).is_ok())
    }

    /// Verifies and indexes the pack in `file`, and moves it into the store.
    pub(super) fn add(&self, digest: &Digest, file: &Path) -> Result<()> {
        let (format, contents) = pack::open(file)?;
        let objects = ObjectDatabase { root: self.root.clone(), format };
        let folder = objects.temporary()?;
        let staged = folder.path().join("new.pack");
        let (what, hint) = ("the source's pack is damaged", "run the command again");
        // Git syncs both files before it exits.
        (objects.git().set("pack.writeReverseIndex", "false"))
            .call("index-pack --stdin")
            .arg(&staged)
            .stdin_from(contents)
            .run()
            .map_err(git::reclassify(Code::SourceCorrupt, what, hint))?;

        let index = index_path(&objects, digest);
        let _changing = self.changing.lock();
        if self.find(digest).is_none() {
            for extension in ["pack", "idx"] {
                let (from, to) =
                    (staged.with_extension(extension), index.with_extension(extension));
                make_writable(&from).and_then(|()| fs::rename(&from, &to)).at("write", &to)?;
            }
        }
        Ok(())
    }

    /// Removes packs last used before `spare_from`, oldest first, until the rest fit in `budget`.
    /// Returns how many bytes that freed.
    pub(super) fn evict(&self, budget: u64, spare_from: SystemTime) -> u64 {
        let _changing = self.changing.lock();
        let describe = |index: PathBuf| {
            let (own, pack) =
                (index.metadata().ok()?, index.with_extension("pack").metadata().ok()?);
            Some((own.modified().ok()?, own.len() + pack.len(), index))
        };
        let indexes = self.databases().flat_map(|objects| pack_files(&objects, "idx"));
        let mut packs: Vec<_> = indexes.filter_map(describe).collect();
        packs.sort();
        let total: u64 = packs.iter().map(|(_, bytes, _)| bytes).sum();
        let (mut count, mut freed) = (packs.len(), 0);
        for (used, bytes, index) in packs {
            if used >= spare_from || (total - freed <= budget && count <= MAX_PACKS) {
                break;
            }
            if remove_pack(&index) {
                (count, freed) = (count - 1, freed + bytes);
            }
        }
        freed
    }

    /// Removes half-added and half-removed packs, which a killed process leaves.
    pub(super) fn remove_unfinished(&self) {
        let folders = self.databases().filter_map(|it| fs::read_dir(it.folder().join("pack")).ok());
        for path in folders.flatten().flatten().map(|entry| entry.path()) {
            if !["idx", "pack"].iter().all(|extension| path.with_extension(extension).exists()) {
                _ = fs::remove_file(path);
            }
        }
    }
}

fn index_path(objects: &ObjectDatabase, digest: &Digest) -> PathBuf {
    objects.folder().join("pack").join(format!("pack-{digest}.idx"))
}

/// Makes a file writable. Git makes packs read-only, and [`PackFiles::touch`] opens them for
/// writing.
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
