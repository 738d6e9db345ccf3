//! Has Linux say which paths of a source were touched, so that nobody need look at them all.
//!
//! It does not hear of a write through a hard link in another folder. So it never replaces the
//! survey that follows each run: it only takes that off the run's time.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags},
    io::Errno,
};

use crate::{record::Record, vigil::Stirrings};

pub(crate) struct Sentry {
    queue: OwnedFd,
    /// From the base.
    folders: HashMap<i32, PathBuf>,
}

impl Sentry {
    /// None if the system has too few watches to give.
    pub(crate) fn post(base: &Path, record: &Record) -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let events = WatchFlags::ALL_EVENTS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        let flags = events | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let above_outputs = record.outputs.keys().flat_map(|output| output.ancestors().skip(1));
        let watch = |folder: &Path| {
            Some((inotify::add_watch(&queue, base.join(folder), flags).ok()?, folder.to_owned()))
        };
        let folders = record.folders.iter().map(|folder| &**folder).chain(above_outputs);
        Some(Self { folders: folders.map(watch).collect::<Option<_>>()?, queue })
    }

    /// What has happened since it was last asked. None if it has lost track, for good.
    pub(crate) fn report(&self) -> Option<Stirrings> {
        let (mut written, mut was_read) = (BTreeSet::new(), false);
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(&self.queue, &mut buffer);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Some(Stirrings { written, was_read }),
                event => event.ok()?,
            };
            if event.events().contains(ReadFlags::ACCESS) {
                was_read |= !event.events().contains(ReadFlags::ISDIR);
                continue;
            }
            // With no name, it tells of a full queue, or of a watched folder itself.
            let name = OsStr::from_bytes(event.file_name()?.to_bytes());
            written.insert(self.folders.get(&event.wd())?.join(name));
        }
    }
}
