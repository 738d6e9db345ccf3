//! Measures what observing builds costs: the time of Cargo itself, in a warm workspace and locally.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    fleet::Fleet,
    process::time,
    project::Project,
    table::{Samples, compare},
};

/// Times a cold build, runs with no change and edits, and prints the comparisons.
pub(super) fn measure(toki: &Path, project: &Project, scratch: &Path, rounds: u32) -> Result<()> {
    let Project { checkout, args, .. } = project;
    let fleet = Fleet::start(toki, scratch, &[])?;
    let command_time = || -> Result<f64> {
        time(&mut fleet.cargo(checkout, args))?;
        let summary = fleet.last_summary(checkout)?;
        anyhow::ensure!(summary["observation"]["mode"] == "observed", "{}", summary["observation"]);
        summary["timingsMs"]["command"].as_f64().context("a summary lacks the command's time")
    };
    println!("cargo {}: the command's own time; medians, with quartiles\n", args.join(" "));
    let cases = [("Cold", 1, false), ("No change", 4 * rounds, false), ("One edit", rounds, true)];
    for (case, rounds, edits) in cases {
        let (mut observed, mut local) = (Samples::default(), Samples::default());
        for round in 0..rounds {
            if edits {
                project.edit(checkout)?;
            }
            // The order alternates, so that neither always follows the other.
            for is_local in [round % 2 == 0, round % 2 == 1] {
                match is_local {
                    true => local.0.push(time(&mut project.cargo(checkout))?),
                    false => observed.0.push(command_time()?),
                }
            }
        }
        compare(case, "ms", &observed, &[("local Cargo", &local)]);
    }
    Ok(())
}
