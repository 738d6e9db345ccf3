//! Times Toki beside warm local Cargo, interleaved in one run, on a clone of a real project.

mod fleet;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use self::fleet::Fleet;
use crate::workspace_root;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A Git repository of a Cargo project, as a path or URL
    repository: String,
    /// The commit to measure [default: the repository's own HEAD]
    #[arg(long)]
    commit: Option<String>,
    /// The Rust file to edit
    #[arg(long, default_value = "src/lib.rs")]
    edit: PathBuf,
    /// How many edits to time; runs with no change get four times as many
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The executable to measure [default: a release build of this workspace]
    #[arg(long)]
    toki: Option<PathBuf>,
    /// Cargo's arguments
    #[arg(last = true, default_values = ["test", "--no-run", "--workspace"])]
    cargo: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let toki = match &options.toki {
        Some(toki) => fs::canonicalize(toki).context("cannot find --toki")?,
        None => {
            let mut build = Command::new(env!("CARGO"));
            time(
                build
                    .args(["build", "--release", "--package", "toki"])
                    .current_dir(workspace_root()),
            )?;
            workspace_root().join("target/release/toki")
        }
    };
    let scratch = tempfile::tempdir()?;
    let (checkout, worktree) = (scratch.path().join("checkout"), scratch.path().join("worktree"));
    time(Command::new("git").args(["clone", "--", &options.repository]).arg(&checkout))?;
    let commit = options.commit.as_deref().unwrap_or("HEAD");
    time(Command::new("git").args(["checkout", "--detach", commit]).current_dir(&checkout))?;
    time(
        Command::new("git")
            .args(["worktree", "add", "--detach"])
            .arg(&worktree)
            .current_dir(&checkout),
    )?;
    time(plain("cargo").arg("fetch").current_dir(&checkout))?;

    let fleet = Fleet::start(&toki, scratch.path())?;
    let local = || time(plain("cargo").args(&options.cargo).current_dir(&checkout));
    let remote =
        |folder: &Path| time(fleet.client().arg("cargo").args(&options.cargo).current_dir(folder));
    // Each goes first in turn, so that neither always finds the caches as the other left them.
    let pair = |round: u32| -> Result<(f64, f64)> {
        if round.is_multiple_of(2) {
            Ok((local()?, remote(&checkout)?))
        } else {
            remote(&checkout).and_then(|remote| Ok((local()?, remote)))
        }
    };

    println!(
        "{:<16} {:>26} {:>26} {:>10} {:>7}",
        "ms: median (range)", "local Cargo", "Toki", "added", "ratio"
    );
    let cold = pair(0)?;
    report("cold", &[cold]);
    report("no change", &(0..options.rounds * 4).map(pair).collect::<Result<Vec<_>>>()?);
    let edits = (0..options.rounds)
        .map(|round| edit(&checkout.join(&options.edit), round).and_then(|()| pair(round)));
    report("one edit", &edits.collect::<Result<Vec<_>>>()?);
    // It lacks the edits, so this is a real difference. Local Cargo would start cold there.
    report("second worktree", &[(cold.0, remote(&worktree)?)]);
    Ok(())
}

/// A command that does not know that Cargo started this one.
fn plain(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if (text.starts_with("CARGO") && text != "CARGO_HOME")
            || text.starts_with("RUSTUP_TOOLCHAIN")
        {
            command.env_remove(name);
        }
    }
    command
}

/// In milliseconds.
fn time(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let took = started.elapsed();
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(took.as_secs_f64() * 1000.0)
}

fn edit(path: &Path, round: u32) -> Result<()> {
    let file = fs::File::options().append(true).open(path);
    let mut file =
        file.with_context(|| format!("cannot edit {}; choose a file with --edit", path.display()))?;
    Ok(writeln!(file, "const _: u32 = {round};")?)
}

fn report(case: &str, pairs: &[(f64, f64)]) {
    let summarise = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        let median = times[times.len() / 2];
        (median, format!("{median:.0} ({:.0}-{:.0})", times[0], times[times.len() - 1]))
    };
    let (local, remote) = pairs.iter().copied().unzip();
    let ((local, local_text), (remote, remote_text)) = (summarise(local), summarise(remote));
    println!(
        "{case:<18} {local_text:>26} {remote_text:>26} {:>+10.0} {:>7.3}",
        remote - local,
        remote / local
    );
}
