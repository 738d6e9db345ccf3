//! Makes a workspace's files exactly the source's, and lists the paths that this changes.

mod change;
mod listing;
mod metadata;
mod packages;
mod record;
mod scan;
mod scan_cache;
mod update;
#[cfg_attr(target_os = "linux", path = "watcher.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_watcher.rs")]
mod watcher;

pub(crate) use self::{
    change::{Change, ChangeKind},
    listing::Listing,
    packages::{CHECKSUMS, ManifestChange, Packages, is_lock},
    record::{OutputFolder, SourceRecord},
    scan::Scan,
    scan_cache::ScanCache,
    update::{Update, differences, update},
};
