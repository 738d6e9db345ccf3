//! Spares the tracer the calls whose paths are of no interest to its caller.
//!
//! A filter sees no paths, so it stops every call, and most of a compiler's are about its own
//! libraries and products. A preloaded library can tell those apart, and marks them for the filter to
//! let pass. Whatever does not go through that library, such as a raw system call or a static
//! program, is still reported.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[expect(dead_code, reason = "only the shared library uses most of it")]
pub(super) mod library;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// The compiled library. It is empty where there is no tracer, or if it could not be compiled.
pub(super) const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The paths that a [trace](super::trace) may leave out. Folders are absolute, with no link, no `..`
/// and no slash at the end.
pub struct Preload<'a> {
    /// The file that [`Preload::write_library`] wrote.
    pub library: &'a Path,
    /// A path outside these folders may be left out, unless it passes through a link.
    pub watched: &'a [&'a Path],
    /// A path below one of these folders may be left out, even if it passes through a link.
    pub ignored: &'a [PathBuf],
}

impl Preload<'_> {
    /// Writes the library, if this build has one. No process may be using the file.
    pub fn write_library(path: &Path) -> io::Result<()> {
        if LIBRARY.is_empty() { Ok(()) } else { fs::write(path, LIBRARY) }
    }
}

#[cfg(all(test, target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::library::{Place::*, *};

    #[test]
    fn the_library_has_the_systems_numbers() {
        assert_eq!(
            [OPENAT, OPENAT2, FSTATAT, STATX, FACCESSAT, UNLINKAT, LINKAT],
            [
                libc::SYS_openat,
                libc::SYS_openat2,
                libc::SYS_newfstatat,
                libc::SYS_statx,
                libc::SYS_faccessat,
                libc::SYS_unlinkat,
                libc::SYS_linkat
            ]
        );
    }

    #[test]
    fn only_a_plain_absolute_path_has_a_place() {
        let place = |path: &str| place_of(path.as_bytes(), b"+/w:+/real/w:-/w/deps");
        for (path, expected) in [
            ("/w", Watched),
            ("/real/w/a", Watched),
            ("/w/deps", Watched),
            ("/w/deps2/a", Watched),
            ("/w/deps/a", Ignored),
            ("/w2/a", Elsewhere),
            ("/real", Elsewhere),
        ] {
            assert_eq!(place(path), Some(expected), "{path}");
        }
        for path in ["", "a", "/", "//w/a", "/./w/a", "/x/../w/a", "/w/deps/../a", "/x/"] {
            assert_eq!(place(path), None, "{path}");
        }
        assert_eq!(place_of(b"/w", b""), None);
    }
}
