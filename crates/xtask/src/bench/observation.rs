//! Shows what observing builds costs: the time of Cargo itself, in a warm workspace and locally.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::{
    process::{clean_command, time},
    report::Report,
    runs::{Runs, Tool, phase_times},
    table::Samples,
};
use crate::tools::output;

/// Compares the `command` phase of Toki's runs with local Cargo's time.
pub(super) fn compare(
    report: &mut Report,
    checkout: &Path,
    cold: &Runs,
    unchanged: &Runs,
    edited: &Runs,
) -> Result<()> {
    let proxy_ms = rustup_proxy_ms(checkout)?;
    for (case, runs, builds) in
        [("cold", cold, true), ("no change", unchanged, false), ("one edit", edited, true)]
    {
        report.begin(format_args!("Cargo's own time while builds are observed, {case}"));
        let local = Samples(runs.of(Tool::Local).iter().map(|run| run.ms - proxy_ms).collect());
        let toki = phase_times(runs.summaries(), "command");
        let excess = toki.median() - local.quantile(0.75);
        let times = BTreeMap::from([(Tool::Toki, toki), (Tool::Local, local)]);
        report.figures("ms", &times);
        println!("  local Cargo's time leaves out {proxy_ms:.0} ms for rustup's proxy");
        let mut observations = runs.summaries().map(|summary| &summary["observation"]);
        if let Some(other) = observations.find(|observation| observation["mode"] != "observed") {
            report.assume(false, format_args!("a run's `observation` is {other}"));
        }
        if builds {
            report.assume_compiled(runs);
            report.ratio_target("time", &times, 1.03, Tool::Local);
        } else {
            let target = "time <= local Cargo's upper quartile";
            report.target(target, format_args!("{excess:+.1} ms"), excess <= 0.0);
        }
    }
    Ok(())
}

/// Returns how much longer the `cargo` on the `PATH` takes to start than the toolchain's own, which
/// is the one that Toki starts. Left in, that time would hide part of the cost.
fn rustup_proxy_ms(checkout: &Path) -> Result<f64> {
    let sysroot =
        output(clean_command("rustc").args(["--print", "sysroot"]).current_dir(checkout))?;
    let direct = Path::new(&sysroot).join("bin/cargo");
    let start = |cargo: &Path| time(clean_command(cargo).arg("--version").current_dir(checkout));
    let differences = (0..11).map(|_| Ok(start(Path::new("cargo"))? - start(&direct)?));
    Ok(Samples(differences.collect::<Result<_>>()?).median())
}
