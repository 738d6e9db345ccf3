//! Runs the containment tests under an emulated Linux, whose cgroups are theirs to arrange.
//!
//! The guest has no disk and no network. It boots from an archive of the tests and what they call.

mod archive;
mod machine;

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use self::{archive::Archive, machine::Machine};
use crate::tools::{self, Built};

const INIT: &str = include_str!("guest/init.sh");

/// What the first process and the tests call, and the Debian package of each.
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

/// Parts of the names of tests that must have passed, so that a run without them is no success.
const WITNESSES: [&str; 5] = [
    "past_the_memory_limit",
    "held_to_its_share_of_a_processor",
    "the_task_limit_counts_threads",
    "a_child_that_escapes",
    "is_not_delegation",
];

pub(crate) fn run() -> Result<()> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "this needs Linux on x86_64");
    let machine = Machine::install()?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", "toki-contain", "--features", "guest-tests", "--test", "it"]);
    let built = Built::by(&mut cargo)?;

    let mut image = tempfile::NamedTempFile::new()?;
    pack(&built)?.write_to(&mut image).context("cannot write the guest's files")?;
    let console = machine.boot(image.path())?;
    ensure!(console.iter().any(|line| line == "guest: passed"), "the tests failed in the guest");
    for witness in WITNESSES {
        let passed = |line: &String| line.contains(witness) && line.ends_with("... ok");
        ensure!(console.iter().any(passed), "no test named like `{witness}` ran in the guest");
    }
    Ok(())
}

fn pack(built: &Built) -> Result<Archive> {
    let puppet = built.executable("toki-contain-puppet")?;
    // The tests know the puppet by its path on this machine.
    let mut programs =
        vec![("/tests".into(), built.executable("it")?.into()), (puppet.into(), puppet.into())];
    for (name, package) in PROGRAMS {
        programs.push((Path::new("/bin").join(name), tools::require(name, package)?));
    }
    let needs = tools::output(Command::new("ldd").args(programs.iter().map(|(_, file)| file)))?;
    let lines = needs.lines().filter(|line| line.starts_with('\t'));
    let libraries: BTreeSet<_> =
        lines.flat_map(str::split_whitespace).filter(|word| word.starts_with('/')).collect();
    programs.extend(libraries.into_iter().map(|library| (library.into(), library.into())));

    let mut archive = Archive::default();
    archive.add(Path::new("/init"), INIT.as_bytes());
    for (place, file) in programs {
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        archive.add(&place, &bytes);
    }
    Ok(archive)
}
