//! Learns from inotify which paths of a source were written.
//!
//! inotify does not report a write through a hard link in another folder. So it never replaces the
//! scan that follows each run: it only lets that scan happen while the worker is idle.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, Reader, WatchFlags},
    io::Errno,
};

use super::record::SourceRecord;

/// An inotify watch on every folder of a source.
pub(super) struct Watcher {
    queue: OwnedFd,
    /// The folder of each watch, relative to the base.
    folders: HashMap<i32, PathBuf>,
}

impl Watcher {
    /// Starts watching. Returns none if the system has too few watches to give.
    pub(super) fn start(base: &Path, record: &SourceRecord) -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let reads = WatchFlags::OPEN | WatchFlags::ACCESS | WatchFlags::CLOSE_NOWRITE;
        let flags =
            (WatchFlags::ALL_EVENTS - reads) | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let above_outputs = record.outputs.keys().flat_map(|output| output.ancestors().skip(1));
        let watch = |folder: &Path| {
            Some((inotify::add_watch(&queue, base.join(folder), flags).ok()?, folder.to_owned()))
        };
        let folders = record.folders.iter().map(|folder| &**folder).chain(above_outputs);
        Some(Self { folders: folders.map(watch).collect::<Option<_>>()?, queue })
    }

    /// Returns the paths that were written, created, removed or given another mode since the last
    /// call. None means that events were lost, and that the watcher is of no more use.
    pub(super) fn written_paths(&self) -> Option<BTreeSet<PathBuf>> {
        let mut written = BTreeSet::new();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(&self.queue, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Some(written),
                event => event.ok()?,
            };
            // An event with no name reports a full queue, or a change of a watched folder itself.
            let name = OsStr::from_bytes(event.file_name()?.to_bytes());
            written.insert(self.folders.get(&event.wd())?.join(name));
        }
    }
}
