//! Reads what the file system says of a file: its kind, its link target and when it changed.

use std::{
    fs::{self, Metadata},
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use bstr::BString;
use toki_model::{IoContext, Result};

use crate::{Kind, listing::from_native};

/// A file that changed more recently than this could change again without changing its timestamps.
pub(crate) const TIMESTAMP_MARGIN: Duration = Duration::from_secs(2);

/// Returns the metadata of a regular file or link, or `None` if anything else, or nothing, is
/// there.
pub(crate) fn status_of(file: &Path) -> Result<Option<Metadata>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match file.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        status => Ok(Some(status.at("read", file)?).filter(|it| it.is_file() || it.is_symlink())),
    }
}

/// Returns a link's target, as Git stores it.
pub(crate) fn link_text(link: &Path) -> Result<BString> {
    Ok(from_native(&fs::read_link(link).at("read", link)?))
}

/// Returns the kind that Git would record for a file with this metadata.
pub(crate) fn kind_of(status: &Metadata) -> Kind {
    #[cfg(unix)]
    let executable = std::os::unix::fs::MetadataExt::mode(status) & 0o100 != 0;
    #[cfg(not(unix))]
    let executable = false;
    match status {
        _ if status.is_symlink() => Kind::Link,
        _ if status.is_dir() => Kind::Folder,
        _ if executable => Kind::Executable,
        _ => Kind::File,
    }
}

/// Returns when a file last changed in any way. On Unix that is `ctime`, which no program can set
/// back.
pub(crate) fn changed(status: &Metadata) -> Option<SystemTime> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let (seconds, nanos) = (status.ctime().try_into(), status.ctime_nsec().try_into());
        Some(SystemTime::UNIX_EPOCH + Duration::new(seconds.ok()?, nanos.ok()?))
    }
    #[cfg(not(unix))]
    Some(status.modified().ok()?.max(status.created().ok()?))
}

/// Whether, at the time `at`, the file had been unchanged for so long that any later change must
/// show in its timestamps.
pub(crate) fn is_older_than_margin(status: &Metadata, at: SystemTime) -> bool {
    changed(status)
        .is_some_and(|changed| at.duration_since(changed).is_ok_and(|age| age > TIMESTAMP_MARGIN))
}
