//! Checks that a source's paths are safe, and that the worker's file system can represent them.

use std::{collections::HashMap, fs, path::Path};

use bstr::{BString, ByteSlice};
use toki_model::{Code, IoContext, Problem, Result};
use unicode_normalization::UnicodeNormalization;

use crate::listing;

/// The longest file name, in bytes, or in characters where names must be Unicode.
const MAX_NAME: usize = 255;

/// A file system's rules for file names.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileSystem {
    /// Whether names that differ only in case are the same file.
    folds_case: bool,
    /// Whether `é` as one character and as two name the same file.
    folds_accents: bool,
    /// Whether names must be valid Unicode.
    only_unicode: bool,
    /// Whether Windows's reserved names and characters apply.
    windows: bool,
}

impl FileSystem {
    /// Finds the rules by testing names in `folder`. The test file is kept, so that a later probe
    /// works on a full disk.
    pub(crate) fn probe(folder: &Path) -> Result<Self> {
        let probe = folder.join("probe-\u{e9}");
        if !probe.exists() {
            fs::write(&probe, "").at("create", &probe)?;
        }
        Ok(Self {
            folds_case: folder.join("PROBE-\u{e9}").exists(),
            folds_accents: folder.join("probe-e\u{301}").exists(),
            only_unicode: cfg!(any(windows, target_vendor = "apple")),
            windows: cfg!(windows),
        })
    }

    /// Fails if a path has a name that is not allowed, or if two paths would be the same file.
    pub(super) fn check<'a>(self, paths: impl Iterator<Item = &'a BString>) -> Result<()> {
        let mut spellings = HashMap::new();
        for path in paths {
            if let Some(why) = path.split_str("/").find_map(|name| self.why_not_allowed(name)) {
                return Err(unsupported(path, why));
            }
            if !self.folds_case && !self.folds_accents {
                continue;
            }
            for part in listing::folders(path).chain([path.as_slice()]) {
                let first = *spellings.entry(self.fold(part)).or_insert(part);
                if first != part {
                    let why = format!(
                        "this file system treats it as the same file as {:?}",
                        first.as_bstr()
                    );
                    return Err(unsupported(part, &why));
                }
            }
        }
        Ok(())
    }

    /// Returns why one component of a path is not allowed, if it is not.
    fn why_not_allowed(self, name: &[u8]) -> Option<&'static str> {
        let length = if self.only_unicode { name.chars().count() } else { name.len() };
        if matches!(name, b"" | b"." | b"..") {
            Some("it has an empty part, `.` or `..`")
        } else if name.eq_ignore_ascii_case(b".git")
            || (self.folds_accents && self.fold(name).eq_ignore_ascii_case(".git"))
            || (self.windows && name.eq_ignore_ascii_case(b"git~1"))
        {
            Some("it would be treated as Git's own folder")
        } else if length > MAX_NAME {
            Some("a part of it is too long")
        } else if self.only_unicode && !name.is_utf8() {
            Some("it is not UTF-8")
        } else if self.windows && !is_valid_on_windows(name) {
            Some("Windows reserves that name, or a character in it")
        } else {
            None
        }
    }

    /// Normalises a path, so that two paths are equal if the file system treats them as one.
    fn fold(self, path: &[u8]) -> String {
        let mut text = path.to_str_lossy().into_owned();
        if self.folds_accents {
            // HFS+ also ignores these invisible characters.
            let invisible = |c: &char| {
                matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
                    || matches!(c, '\u{206a}'..='\u{206f}' | '\u{feff}')
            };
            text = text.nfd().filter(|c| !invisible(c)).collect();
        }
        if self.folds_case { text.to_uppercase().to_lowercase() } else { text }
    }
}

fn is_valid_on_windows(name: &[u8]) -> bool {
    let stem = name.split_str(".").next().unwrap_or(name).trim_ascii_end().to_ascii_uppercase();
    let device = match &stem[..] {
        [b'C', b'O', b'M', digit] | [b'L', b'P', b'T', digit] => (b'1'..=b'9').contains(digit),
        other => matches!(other, b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$"),
    };
    let forbidden = |byte: &u8| *byte < b' ' || br#"<>:"\|?*"#.contains(byte);
    !device && !name.iter().any(forbidden) && !matches!(name.last(), Some(b'.' | b' '))
}

/// Returns the `path_unsupported` problem for a path.
pub(super) fn unsupported(path: &[u8], why: &str) -> Problem {
    Problem::new(
        Code::PathUnsupported,
        format!("the worker cannot write {:?}: {why}", path.as_bstr()),
        "rename or remove it, or run on a worker whose file system can hold it",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAC: FileSystem =
        FileSystem { folds_case: true, folds_accents: true, only_unicode: true, windows: false };
    const WINDOWS: FileSystem = FileSystem { folds_accents: false, windows: true, ..MAC };

    fn holds(file_system: FileSystem, paths: &[&str]) -> bool {
        let paths: Vec<_> = paths.iter().map(|path| BString::from(*path)).collect();
        file_system.check(paths.iter()).is_ok()
    }

    #[test]
    fn colliding_names_are_refused_only_on_a_file_system_where_they_collide() {
        for (paths, on_mac, on_windows) in [
            (&["README", "readme"][..], false, false),
            (&["Src/a", "src/b"], false, false),
            (&["link", "LINK/inside"], false, false),
            (&["caf\u{e9}", "cafe\u{301}"], false, true),
            (&[".g\u{200c}it/config"], false, true),
            (&["src/aux.rs"], true, false),
            (&["GIT~1/config"], true, false),
            (&["a:b"], true, false),
            (&["..\\up"], true, false),
            (&[".git./config"], true, false),
            (&["src/a", "src/b", "auxiliary", "com10"], true, true),
        ] {
            assert!(holds(FileSystem::default(), paths), "{paths:?}");
            assert_eq!(
                (holds(MAC, paths), holds(WINDOWS, paths)),
                (on_mac, on_windows),
                "{paths:?}"
            );
        }
    }
}
