//! A worker's store of Git objects, which keeps them in the packs that they arrived in.

mod fetch;
mod packs;

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use toki_model::{Digest, GitSource, IoContext, ObjectFormat, Result};

use self::packs::PackFiles;
use crate::{
    Tree, bare, git,
    object_database::{Conversion, ObjectDatabase},
    placement::{FileSystem, GitTree, Layout},
};

/// How long a pack is protected from eviction after it is used, so that its tree can be opened.
const EVICTION_GRACE: Duration = Duration::from_secs(10 * 60);
/// How many bytes of packs are kept, unless [`Store::with_budget`] says otherwise.
const DEFAULT_BUDGET: u64 = 20 << 30;
/// How many layouts are cached in memory.
const MAX_CACHED_LAYOUTS: usize = 8;
/// The attributes under which Git writes every blob byte for byte.
const NO_CONVERSION: &str = "* -text -eol -ident -filter -working-tree-encoding\n";

/// A worker's store of packs, shared by its threads. It stays consistent if its process is killed
/// or its disk fills.
#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    budget: u64,
    packs: PackFiles,
    file_system: FileSystem,
    /// The cached layouts, newest first.
    recent: Mutex<VecDeque<Arc<Layout>>>,
    /// When each tree that is still in use was opened.
    open: Mutex<Vec<Weak<SystemTime>>>,
    _lock: bare::SharedLock,
}

impl Store {
    /// Opens or creates a store in `dir`. Unless it is in use, this removes what a killed process
    /// left.
    pub fn open(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir).at("create", dir)?;
        let root = dunce::canonicalize(dir).at("find", dir)?.join("v1");
        let temporary = root.join("tmp");
        let packs = PackFiles::new(&root);
        let lock = bare::lock_shared(&root, || {
            _ = fs::remove_dir_all(&temporary);
            packs.remove_unfinished();
        })?;
        create_repositories(&root)?;
        Ok(Self {
            file_system: FileSystem::probe(&root)?,
            root,
            budget: DEFAULT_BUDGET,
            packs,
            recent: Mutex::default(),
            open: Mutex::default(),
            _lock: lock,
        })
    }

    /// Creates again whatever has been deleted of the store, except its packs, which then count as
    /// missing. One repair at a time may run.
    pub fn repair(&self) -> Result<()> {
        create_repositories(&self.root)
    }

    /// Checks that Git can index a pack in the store, by giving it an empty one.
    pub fn check(&self) -> Result<()> {
        const HEADER: &[u8] = b"PACK\0\0\0\x02\0\0\0\0";
        let objects = ObjectDatabase { root: self.root.clone(), format: ObjectFormat::Sha1 };
        let folder = objects.temporary()?;
        let git = objects.git().call("index-pack --stdin").arg(folder.path().join("empty.pack"));
        git.input([HEADER, &git::hash(objects.format, HEADER)].concat()).run().map(drop)
    }

    /// Sets how many bytes of packs to keep. Packs that are in use may exceed it.
    pub fn with_budget(self, bytes: u64) -> Self {
        Self { budget: bytes, ..self }
    }

    /// Whether the store has this pack. The check counts as a use, which protects the pack from
    /// eviction, so check every pack of a source's chain before each [`Store::tree`].
    pub fn has_pack(&self, digest: &Digest) -> bool {
        self.packs.touch(digest)
    }

    /// Evicts packs to make room, then verifies the pack in `file` and stores it. It is idempotent.
    pub fn import(&self, digest: &Digest, file: &Path) -> Result<()> {
        if self.has_pack(digest) {
            return Ok(());
        }
        self.prune(self.budget.saturating_sub(file.metadata().at("read", file)?.len()));
        self.packs.add(digest, file)
    }

    /// Removes the least recently used packs until at most `bytes` remain, sparing those in use.
    /// Returns how many bytes that freed.
    pub fn prune(&self, bytes: u64) -> u64 {
        let oldest = self.open.lock().iter().filter_map(|opened| Some(*opened.upgrade()?)).min();
        let freed =
            self.packs.evict(bytes, oldest.unwrap_or_else(SystemTime::now) - EVICTION_GRACE);
        if freed > 0 {
            self.recent.lock().clear();
        }
        freed
    }

    /// Resolves a source whose packs have been imported. They are not evicted while the tree lives.
    pub fn tree(&self, source: &GitSource) -> Result<Box<dyn Tree>> {
        let opened = Arc::new(SystemTime::now());
        let mut open = self.open.lock();
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&opened));
        drop(open);
        let objects = ObjectDatabase { root: self.root.clone(), format: source.tree.format() };
        let layout = self.layout(&objects, source)?;
        Ok(Box::new(GitTree::new(objects, layout, opened)))
    }

    /// Returns the layout of `source`: a cached one, an updated one, or one resolved in full.
    fn layout(&self, objects: &ObjectDatabase, source: &GitSource) -> Result<Arc<Layout>> {
        if let Some(layout) = self.recent.lock().iter().find(|layout| layout.source == *source) {
            return Ok(Arc::clone(layout));
        }
        let resolve = || Layout::resolve(objects, source, self.file_system);
        let layout = self.updated_layout(objects, source).map_or_else(resolve, Ok);
        let layout =
            Arc::new(layout.inspect_err(|problem| objects.remove_packs_if_corrupt(problem))?);
        let mut recent = self.recent.lock();
        recent.truncate(MAX_CACHED_LAYOUTS - 1);
        recent.push_front(Arc::clone(&layout));
        Ok(layout)
    }

    /// Updates a cached layout that is not in use to `source`, if only files' contents differ.
    fn updated_layout(&self, objects: &ObjectDatabase, source: &GitSource) -> Option<Layout> {
        let mut recent = self.recent.lock();
        let unused = recent.iter().enumerate().filter(|(_, it)| Arc::strong_count(it) == 1);
        let similar = unused.filter(|(_, layout)| layout.differs_only_in_tree(source));
        let (nearest, _) = similar.min_by_key(|(_, it)| it.source.commit != source.commit)?;
        let mut layout = Arc::into_inner(recent.remove(nearest)?)?;
        drop(recent);
        let Some(update) = layout.plan_update(objects, source) else {
            self.recent.lock().push_back(layout.into());
            return None;
        };
        layout.apply_update(update);
        Some(layout)
    }
}

/// Creates or repairs the repositories of the store in `root`.
fn create_repositories(root: &Path) -> Result<()> {
    let temporary = root.join("tmp");
    for &format in ObjectFormat::ALL {
        let objects = ObjectDatabase { root: root.to_owned(), format };
        bare::create(&objects.git_dir(Conversion::Attributes), format, "", &temporary)?;
        bare::create(&objects.git_dir(Conversion::None), format, NO_CONVERSION, &temporary)?;
    }
    Ok(())
}
