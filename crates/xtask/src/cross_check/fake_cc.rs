//! A mode in which this program acts as a C compiler and archiver that write empty files.
//!
//! The build scripts of ring, SQLite and BLAKE3 compile C even for `cargo check`, which never reads
//! the result. With this mode, no cross-compiler is needed.

use std::{env, fs, process::Command};

use anyhow::{Context, Result};

/// The variable that selects this mode. An argument cannot, since build scripts choose those.
const MODE_VARIABLE: &str = "XTASK_FAKE_CC";

/// Makes `cargo` use this program as the C compiler and archiver for `target`.
pub(super) fn use_for(target: &str, cargo: &mut Command) -> Result<()> {
    let program = env::current_exe().context("cannot find this program's own file")?;
    let target = target.replace('-', "_");
    cargo
        .env(MODE_VARIABLE, "1")
        .env(format!("CC_{target}"), &program)
        .env(format!("AR_{target}"), &program);
    Ok(())
}

/// Returns whether a build script started this process as its compiler or archiver.
pub(crate) fn is_selected() -> bool {
    env::var_os(MODE_VARIABLE).is_some()
}

/// Writes the empty output file that this process's arguments ask for.
pub(crate) fn run() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    match output_file(&args) {
        Some(path) => fs::write(path, "").with_context(|| format!("cannot write {path}")),
        None => Ok(()),
    }
}

/// Returns the output file in the arguments of `cc`, `ar`, `cl` or `lib`.
fn output_file(args: &[String]) -> Option<&str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.as_str() {
        "-o" => args.get(index + 1).map(String::as_str),
        archive if index == 1 && archive.ends_with(".a") => Some(archive),
        flag => flag.strip_prefix("-Fo").or_else(|| flag.strip_prefix("-out:")),
    })
}

#[cfg(test)]
mod tests {
    use super::output_file;

    #[test]
    fn the_output_file_is_found_in_the_arguments_of_each_tool() {
        for (line, expected) in [
            ("-O2 -o a.o -c a.c", Some("a.o")),
            ("-nologo -Foa.o -c a.c", Some("a.o")),
            ("cq liba.a a.o", Some("liba.a")),
            ("-out:liba.a -nologo a.o", Some("liba.a")),
            ("-E probe.c", None),
        ] {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(output_file(&args), expected, "{line}");
        }
    }
}
