//! This program as a C compiler and archiver that write empty files.
//!
//! The build scripts of ring, SQLite and BLAKE3 compile C even for a check, which never reads it.

use std::{env, fs, process::Command};

use anyhow::{Context, Result};

/// Build scripts choose the arguments, so the environment says what this program is called as.
const CALLED: &str = "XTASK_STANDS_IN_FOR_CC";

pub(super) fn use_for(target: &str, cargo: &mut Command) -> Result<()> {
    let me = env::current_exe().context("cannot find this program's own file")?;
    let target = target.replace('-', "_");
    cargo.env(CALLED, "1").env(format!("CC_{target}"), &me).env(format!("AR_{target}"), &me);
    Ok(())
}

pub(crate) fn is_called() -> bool {
    env::var_os(CALLED).is_some()
}

pub(crate) fn run() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    match output(&args) {
        Some(path) => fs::write(path, "").with_context(|| format!("cannot write {path}")),
        None => Ok(()),
    }
}

/// The file that these arguments ask of `cc`, `ar`, `cl` or `lib`.
fn output(args: &[String]) -> Option<&str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.as_str() {
        "-o" => args.get(index + 1).map(String::as_str),
        archive if index == 1 && archive.ends_with(".a") => Some(archive),
        flag => flag.strip_prefix("-Fo").or_else(|| flag.strip_prefix("-out:")),
    })
}

#[cfg(test)]
mod tests {
    use super::output;

    #[test]
    fn only_the_output_is_written_in_each_tools_spelling() {
        for (line, expected) in [
            ("-O2 -o a.o -c a.c", Some("a.o")),
            ("-nologo -Foa.o -c a.c", Some("a.o")),
            ("cq liba.a a.o", Some("liba.a")),
            ("-out:liba.a -nologo a.o", Some("liba.a")),
            ("-E probe.c", None),
        ] {
            let args: Vec<_> = line.split(' ').map(String::from).collect();
            assert_eq!(output(&args), expected, "{line}");
        }
    }
}
