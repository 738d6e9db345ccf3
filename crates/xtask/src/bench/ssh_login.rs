//! Measures a login over SSH beside rsync with ssh, on one server and one shared connection.

use std::{path::Path, process::Command};

use anyhow::Result;

use super::{
    contestant::Contestant,
    process::time,
    project::Project,
    report::Report,
    runs::{Run, Tool},
    ssh::Ssh,
    table::{Samples, print_figures},
};

/// The most that a run with no change may take, as a share of rsync with ssh.
const TARGET: f64 = 0.8;

/// A Toki home that is logged in to a server. Dropping it stops Toki on both sides.
struct Login<'a> {
    toki: Contestant<'a>,
    server: Ssh,
}

impl Login<'_> {
    fn toki(&self) -> Command {
        let mut command = self.toki.command();
        command.env("TOKI_SSH", self.server.client()).current_dir(&self.toki.first);
        command
    }
}

impl Drop for Login<'_> {
    fn drop(&mut self) {
        _ = self.server.run("~/.local/lib/toki/toki", &["down".to_owned()]);
    }
}

/// Builds with each tool, and then times `rounds` runs with no change.
pub(super) fn measure(
    report: &mut Report,
    toki: &Path,
    project: &Project,
    rounds: u32,
) -> Result<()> {
    report.begin("No change, over SSH");
    let scratch = project.scratch_folder()?;
    let toki = Contestant::new(Tool::Toki, toki, project)?;
    let login = Login { toki, server: Ssh::start(scratch.path())? };
    time(login.toki().args(["login", "--copy", "ssh://bench"]))?;
    let (server, args) = (&login.server, project.args);
    let with_toki = || Run::of(login.toki().arg("cargo").args(args));
    let with_rsync = || anyhow::Ok(server.sync(&login.toki.first)? + server.run("cargo", args)?);
    with_rsync()?;
    with_toki()?;

    let (mut toki, mut rsync, mut has_compiled) = (Samples::default(), Samples::default(), false);
    // The order alternates, so that each tool follows itself as often as the other.
    for is_tokis_turn in [true, false, false, true].into_iter().cycle().take(2 * rounds as usize) {
        if is_tokis_turn {
            let run = with_toki()?;
            has_compiled |= !run.compiled.is_empty();
            toki.0.push(run.ms);
        } else {
            rsync.0.push(with_rsync()?);
        }
    }
    report.assume(!has_compiled, "Toki compiled something in a run with no change");
    print_figures("ms", &toki, [("rsync and ssh", &rsync)].into_iter());
    report.profile(login.toki.summaries()?.iter().take(rounds as usize));
    let ratio = toki.median() / rsync.median();
    let target = format_args!("time <= {TARGET}x that of rsync and ssh");
    report.target(target, format_args!("{ratio:.3}x"), ratio <= TARGET);
    Ok(())
}
