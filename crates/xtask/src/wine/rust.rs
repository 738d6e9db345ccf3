//! Installs the real Rust for Windows, with LLD and MinGW's libraries in place of Visual Studio.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::prefix::{COMPILER, compile};
use crate::tools::{self, output};

const VERSION: &str = "1.93.1";
const HOST: &str = "x86_64-pc-windows-msvc";

/// The libraries that Rust's standard library names, and those that `startup.c` does.
const LIBRARIES: [&str; 8] =
    ["dbghelp", "kernel32", "ntdll", "userenv", "ws2_32", "gcc", "mingwex", "ucrtbase"];

/// Puts a `link.exe` in `folder/bin`, and in `folder/lib` the libraries, where it looks by itself.
/// Returns the folder of `cargo.exe` and `rustc.exe`.
pub(super) fn install(folder: &Path) -> Result<PathBuf> {
    let packages = ["rust", &format!("rust-std-{HOST}")].map(|name| format!("{name}={VERSION}"));
    let specs = packages.into_iter().chain(["--platform=win-64".into()]);
    let rust = tools::conda(&format!("rust-{VERSION}-windows"), specs)?.join("Library");

    let linker = rust.join(format!("lib/rustlib/{HOST}/bin/rust-lld.exe"));
    fs::hard_link(linker, folder.join("bin/link.exe")).context("cannot install the linker")?;
    let libraries = folder.join("lib");
    fs::create_dir(&libraries)?;
    for name in LIBRARIES {
        let file = output(Command::new(COMPILER).arg(format!("-print-file-name=lib{name}.a")))?;
        fs::copy(&file, libraries.join(format!("{name}.lib")))
            .with_context(|| format!("cannot copy MinGW's {file}"))?;
    }
    compile("startup.c", &["-c"], &libraries.join("startup.o"))?;
    let mut archiver = Command::new("x86_64-w64-mingw32-ar");
    output(archiver.args(["rcs", "msvcrt.lib", "startup.o"]).current_dir(libraries))?;
    Ok(rust.join("bin"))
}
