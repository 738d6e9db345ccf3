//! Measures a run whose tests sleep, spread over four workers and on one.

use anyhow::Result;

use super::{contestant::Programs, fleet::Fleet, project::Project, report::Report, runs::Run};

pub(super) fn measure(report: &mut Report, programs: &Programs, project: &Project) -> Result<()> {
    report.begin("Unevenly sleeping tests on four workers, with --shards");
    let folder = project.scratch_folder()?;
    let fleet = Fleet::start(&programs.toki, folder.path(), &[])?;
    let _others = ["two", "three", "four"]
        .map(|name| fleet.add_worker(name))
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let run = |step: &str, shards: &str| -> Result<f64> {
        let mut command = fleet.client();
        command.args(["--shards", shards, "cargo", "test"]).current_dir(&project.checkout);
        let ms = Run::of(&mut command)?.ms;
        println!(" {step}: {ms:.0} ms");
        Ok(ms)
    };
    run("Four cold workers, with no history", "4")?;
    let (one, four) = (run("One worker", "1")?, run("Four workers", "4")?);
    report.target(
        "at least 3.4x as fast as one worker",
        format_args!("{:.2}x", one / four),
        one / four >= 3.4,
    );
    Ok(())
}
