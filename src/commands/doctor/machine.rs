//! The checks that need no coordinator: the source, the disk and the shim.

use std::{collections::BTreeMap, fs, path::Path};

use bytesize::ByteSize;
use toki_model::{Code, IoContext, Problem, Result};
use toki_source::SentFile;

use super::Check;
use crate::{
    commands::shim::path_line,
    console::count,
    home::Home,
    project,
    shim::{Shim, ShimState},
};

/// The source size that gets a warning. A larger source usually holds build output that Git was not
/// told to ignore.
const LARGE_SOURCE: ByteSize = ByteSize::mib(200);
/// The free space below which the disk check warns.
const LOW_DISK: ByteSize = ByteSize::gib(5);
/// A worker pauses when its free space is below both this and an eighth of its disk.
const MIN_DISK: ByteSize = ByteSize::gib(1);

/// Checks that the source can be sent. If it is large, names its largest top-level entry.
pub(super) fn source(files: Result<&[SentFile], &Problem>) -> Check {
    let (files, checkout) = match (files, &project::discover()) {
        (Ok(files), Ok(checkout)) => (files, checkout.clone()),
        (Err(problem), _) | (_, Err(problem)) => return Check::failed("source", problem),
    };
    let mut parts = BTreeMap::<&str, u64>::new();
    for file in files {
        let bytes = fs::symlink_metadata(checkout.root().join(&file.path)).map_or(0, |it| it.len());
        *parts.entry(file.path.split_inclusive('/').next().unwrap_or_default()).or_default() +=
            bytes;
    }
    let size = ByteSize(parts.values().sum());
    let message = format!("{}, {size}", count(files.len(), "file"));
    match parts.into_iter().max_by_key(|(_, bytes)| *bytes).filter(|_| size > LARGE_SOURCE) {
        Some((part, bytes)) => Check::warning(
            "source",
            format!("{message}, of which {part} holds {}", ByteSize(bytes)),
            "list what the build does not need in .gitignore; `toki source --files` shows what is sent",
        ),
        None => Check::ok("source", message),
    }
}

/// Checks that the home is writable and has enough free space.
pub(super) fn disk(Home(home): &Home) -> Check {
    check_free_space(home).unwrap_or_else(|problem| Check::failed("disk", &problem))
}

fn check_free_space(home: &Path) -> Result<Check> {
    toki_blob::create_private_folder(home)?;
    tempfile::tempfile_in(home).at("write in", home)?;
    let space = fs4::statvfs(home).at("measure the disk of", home)?;
    let free = ByteSize(space.available_space());
    let message = format!("{free} free in {}", home.display());
    let fix = "free some space, lower TOKI_DISK_BUDGET, or point TOKI_HOME to a larger disk";
    if free < MIN_DISK.min(ByteSize(space.total_space() / 8)) {
        return Err(Problem::new(Code::DiskFull, message, fix));
    }
    Ok(if free < LOW_DISK {
        Check::warning("disk", message, fix)
    } else {
        Check::ok("disk", message)
    })
}

/// Checks that the shim works and is first on the `PATH`. `None` if none is installed.
pub(super) fn shim(home: &Home) -> Option<Check> {
    let shim = Shim::of(home);
    Some(match shim.state() {
        ShimState::Absent => return None,
        ShimState::Active => Check::ok("shim", "`cargo` sends builds and tests to Toki"),
        ShimState::Broken => Check::warning(
            "shim",
            "the toki executable that it links to has moved".to_owned(),
            "run `toki shim install` again",
        ),
        ShimState::Shadowed => Check::warning(
            "shim",
            "it is installed, but is not the first cargo on the PATH".to_owned(),
            format!("end your shell's profile with: {}", path_line(&shim.folder.to_string_lossy())),
        ),
    })
}
