//! Compiles `src/trace/preload/library.rs` as a shared library, which the crate embeds.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

const SOURCE: &str = "src/trace/preload/library.rs";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rustc-check-cfg=cfg(preload)");
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    let can_trace = variable("CARGO_CFG_TARGET_OS") == "linux"
        && ["x86_64", "aarch64"].contains(&&*variable("CARGO_CFG_TARGET_ARCH"));
    if can_trace {
        // The first link proves that it needs only a C library. The second ties it to none, since
        // it is loaded beside whichever a program has.
        let check = ["-Clink-args=-Wl,-z,defs -lc"];
        match compile(&library, &check).and_then(|()| compile(&library, &[])) {
            Ok(()) => return,
            Err(why) => println!("cargo::warning=observing builds will be slower: {why:?}"),
        }
    }
    fs::write(library, "").expect("OUT_DIR is writable");
}

fn compile(library: &Path, more: &[&str]) -> Result<(), String> {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "--cfg=preload"]);
    rustc.args(["-O", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["-Ctarget-feature=-crt-static", "--target", &variable("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let output = rustc.args(more).arg("-o").arg(library).output().map_err(|it| it.to_string())?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("Cargo's {name}: {error}"))
}
