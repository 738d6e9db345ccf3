//! Packs a release archive: the executable, its completions, the manual and the licences.

mod glibc;

use std::{
    env::consts::EXE_SUFFIX,
    fs,
    path::{self, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::{
    cargo::{Artifacts, cargo},
    tools::{ask_rustc, output},
    workspace_root,
};

const DOCUMENTS: [&str; 5] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "schemas"];
const COMPLETIONS: [(&str, &str); 4] =
    [("bash", "toki.bash"), ("fish", "toki.fish"), ("powershell", "toki.ps1"), ("zsh", "_toki")];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Pack this executable instead of building one; it must run on this machine
    #[arg(long, value_name = "BINARY")]
    toki: Option<PathBuf>,
    /// The folder to write the archive to [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// On Linux, fail if the executable needs a newer glibc than the manual states
    #[arg(long)]
    check_glibc: bool,
}

/// Writes the archive and its checksum file, and prints the archive's path.
pub(crate) fn run(options: &Options) -> Result<()> {
    let built = match &options.toki {
        Some(toki) => toki.clone(),
        None => {
            let mut cargo = cargo();
            cargo.args(["build", "--release", "--locked", "--package", "toki"]);
            Artifacts::build(&mut cargo)?.executable("toki")?.to_owned()
        }
    };
    if options.check_glibc && cfg!(target_os = "linux") {
        glibc::check(&built)?;
    }
    let host = ask_rustc(&["--print", "host-tuple"])?;
    // The GitHub action and the metadata for `cargo binstall` expect this name.
    let name = format!("toki-{}-{host}", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    let folder = staging.path().join(&name);
    fs::create_dir_all(folder.join("completions"))?;

    // Writing the completions also shows that the packed file starts.
    let toki = folder.join(format!("toki{EXE_SUFFIX}"));
    fs::copy(&built, &toki).with_context(|| format!("cannot copy {}", built.display()))?;
    for (shell, file) in COMPLETIONS {
        let script = output(Command::new(&toki).args(["completions", shell]))?;
        fs::write(folder.join("completions").join(file), script + "\n")?;
    }
    let mut git = Command::new("git");
    git.args(["ls-files", "--"]).args(DOCUMENTS).current_dir(workspace_root());
    for document in output(&mut git)?.lines() {
        let copy = folder.join(document);
        fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
        fs::copy(workspace_root().join(document), copy)
            .with_context(|| format!("cannot copy {document}"))?;
    }

    let out = options.out.clone().unwrap_or_else(|| workspace_root().join("target").join("dist"));
    let file = format!("{name}.tar.gz");
    // Only relative names, since GNU tar would take a Windows drive letter for a host name.
    output(Command::new("tar").args(["-czf", &file, &name]).current_dir(&staging))?;
    let archive = path::absolute(out.join(&file))?;
    (fs::create_dir_all(&out).and_then(|()| fs::copy(staging.path().join(&file), &archive)))
        .with_context(|| format!("cannot write {}", archive.display()))?;
    let digest = Sha256::digest(fs::read(&archive)?);
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let checksum = out.join(format!("{file}.sha256"));
    fs::write(&checksum, format!("{digest}  {file}\n"))
        .with_context(|| format!("cannot write {}", checksum.display()))?;
    println!("{}", archive.display());
    Ok(())
}
