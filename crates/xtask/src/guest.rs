//! Runs the containment tests in an emulated Linux guest, where they may create cgroups freely.
//!
//! The guest has no disk and no network. It boots from an archive of the tests and what they call.

mod archive;
mod emulator;

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use self::{archive::Archive, emulator::Emulator};
use crate::{
    cargo::{Artifacts, cargo},
    tools,
};

const INIT: &str = include_str!("guest/init.sh");

/// The programs that `init.sh` and the tests call, each with its Debian package.
const PROGRAMS: [(&str, &str); 10] = [
    ("chown", "coreutils"),
    ("cut", "coreutils"),
    ("flock", "util-linux"),
    ("ln", "coreutils"),
    ("mkdir", "coreutils"),
    ("mount", "mount"),
    ("setpriv", "util-linux"),
    ("sh", "dash"),
    ("sleep", "coreutils"),
    ("stty", "coreutils"),
];

/// Parts of the names of tests that must pass, so that a run which skips them fails.
const REQUIRED_TESTS: [&str; 5] = [
    "past_the_memory_limit",
    "held_to_its_share_of_a_processor",
    "the_task_limit_counts_threads",
    "a_child_that_escapes",
    "is_not_delegation",
];

/// Builds the tests, boots the guest, and fails unless they pass there.
pub(crate) fn run() -> Result<()> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "`cargo xtask guest` needs Linux on x86_64"
    );
    let emulator = Emulator::install()?;
    let mut cargo = cargo();
    cargo.args(["build", "--package", "toki-contain", "--features", "guest-tests", "--test", "it"]);
    let artifacts = Artifacts::build(&mut cargo)?;

    let mut image = tempfile::NamedTempFile::new()?;
    pack(&artifacts)?.write_to(&mut image).context("cannot write the guest's files")?;
    let console = emulator.boot(image.path())?;
    ensure!(console.iter().any(|line| line == "guest: passed"), "the tests failed in the guest");
    for name in REQUIRED_TESTS {
        let passed = |line: &String| line.contains(name) && line.ends_with("... ok");
        ensure!(console.iter().any(passed), "no test named like `{name}` ran in the guest");
    }
    Ok(())
}

/// Builds the guest's file system: `init.sh`, the tests, the programs and their shared libraries.
fn pack(artifacts: &Artifacts) -> Result<Archive> {
    let test_child = artifacts.executable("toki-contain-test-child")?;
    // The tests have this helper's path on the host compiled in, so it keeps that path.
    let mut programs = vec![
        ("/tests".into(), artifacts.executable("it")?.into()),
        (test_child.into(), test_child.into()),
    ];
    for (name, package) in PROGRAMS {
        programs.push((Path::new("/bin").join(name), tools::require(name, package)?));
    }
    let ldd = tools::output(Command::new("ldd").args(programs.iter().map(|(_, file)| file)))?;
    let lines = ldd.lines().filter(|line| line.starts_with('\t'));
    let libraries: BTreeSet<_> =
        lines.flat_map(str::split_whitespace).filter(|word| word.starts_with('/')).collect();
    programs.extend(libraries.into_iter().map(|library| (library.into(), library.into())));

    let mut archive = Archive::default();
    archive.add(Path::new("/init"), INIT.as_bytes());
    for (guest_path, file) in programs {
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        archive.add(&guest_path, &bytes);
    }
    Ok(archive)
}
