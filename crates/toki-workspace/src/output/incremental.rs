//! rustc's incremental state: a folder for each crate, which holds its *sessions*.
//!
//! rustc starts a session with hard links to the files of the last finished one. It replaces most of
//! them, but with optimisation on it writes some in place, such as `*.pre-lto.bc`. So a compilation
//! that then fails or is killed leaves the earlier session with code of another source, which a later
//! compilation would link.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::Result;

use crate::files::{disk, modified};

/// The file that rustc writes last in a session.
const LAST_FILE: &str = "work-products.bin";

/// Lists the finished sessions in one crate's folder, each with its lock file.
pub(crate) fn finished_sessions(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter(disk::is_folder).filter_map(|it| {
        let name = it.file_name();
        let (stem, state) = name.to_str()?.rsplit_once('-')?;
        (state != "working").then(|| (it.path(), folder.join(format!("{stem}.lock"))))
    })
}

/// Whether rustc is known never to write to this file of a session, but only to replace it.
pub(crate) fn is_never_rewritten(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "o" || extension == "dwo")
        || ["dep-graph.bin", "query-cache.bin", LAST_FILE].iter().any(|name| file.ends_with(name))
}

/// Removes the finished sessions of the crates of this name that have been written to since.
pub(crate) fn remove_overwritten_sessions(incremental: &Path, crate_name: &str) -> Result<()> {
    let prefix = format!("{crate_name}-");
    for folder in disk::children(incremental)? {
        if folder.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            for (session, _) in finished_sessions(&folder.path()).filter(|it| is_overwritten(&it.0))
            {
                disk::remove(&session)?;
            }
        }
    }
    Ok(())
}

fn is_overwritten(session: &Path) -> bool {
    let written = |file: &Path| fs::metadata(file).ok().map(|metadata| modified(&metadata));
    let Some(finished) = written(&session.join(LAST_FILE)) else { return false };
    let files = fs::read_dir(session).into_iter().flatten().flatten().map(|file| file.path());
    // Cargo sets the time of a crate's metadata file, which is hard-linked to the one here.
    let mut suspects =
        files.filter(|it| !is_never_rewritten(it) && !it.ends_with("metadata.rmeta"));
    suspects.any(|file| written(&file) > Some(finished))
}
