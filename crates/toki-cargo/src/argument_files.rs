//! Reads the files in which Cargo passes a long command line to rustc and rustdoc.

use std::{ffi::OsString, fs};

/// Replaces each `@FILE` with that file's lines, as those tools do. Returns none if a file cannot be
/// read or an argument is not Unicode, which the tools refuse.
pub fn expand_argument_files(args: &[OsString]) -> Option<Vec<String>> {
    let mut words = Vec::new();
    for arg in args {
        match arg.to_str()?.strip_prefix('@') {
            Some(file) => words.extend(fs::read_to_string(file).ok()?.lines().map(str::to_owned)),
            None => words.push(arg.to_str()?.to_owned()),
        }
    }
    Some(words)
}
