//! `toki watch`: runs a command again whenever the source changes.

use std::{
    cell::Cell,
    future,
    time::{Duration, Instant},
};

use memchr::memmem;
use toki_model::{Code, Problem, RequestState, Result, Stream, status};
use toki_run::{LogEntry, RunEvent, RunPlan, Warning};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use super::{Context, cargo_run};
use crate::{cli::RunOptions, signals::Signals};

/// The shortest and the longest pause between two snapshots.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(5)];
/// How many times longer than a snapshot the pause after it is, which bounds the processor's time.
const PAUSE_FACTOR: u32 = 15;

/// The plans for the source as it was at one moment.
struct Version {
    plans: Vec<RunPlan>,
    warnings: Vec<Warning>,
}

/// The command that is repeated.
struct Watch<'a> {
    context: &'a Context,
    options: RunOptions,
    line: Vec<String>,
}

impl Context {
    /// Runs `line` now and after every change of the source, until a signal arrives.
    pub(super) async fn watch(&self, options: RunOptions, line: Vec<String>) -> Result<i32> {
        let RunOptions { commit, gin_snapshot, key, detach, .. } = &options;
        if commit.is_some() || gin_snapshot.is_some() || key.is_some() || *detach {
            let message = "`toki watch` follows a new request for each change of the working tree";
            let hint = "leave out --commit, --gin-snapshot, --key and --detach";
            return Err(Problem::new(Code::Usage, message, hint));
        }
        if cargo_run::is_cargo_run(&line) {
            let message = "`toki watch` starts no program on this machine";
            return Err(Problem::new(
                Code::Usage,
                message,
                "watch `cargo build` with --pull instead",
            ));
        }
        let (watch, signals) = (Watch { context: self, options, line }, Signals::catch()?);
        let mut version = watch.snapshot().await?;
        while let Some(newer) = watch.run_until_change(&version, &signals).await {
            version = newer;
        }
        Ok(status::CANCELLED)
    }
}

impl Watch<'_> {
    /// Runs a version, and returns the next one once that run is over; none after a signal.
    async fn run_until_change(&self, version: &Version, signals: &Signals) -> Option<Version> {
        let console = self.context.console;
        for warning in &version.warnings {
            console.warn(warning);
        }
        let stop = Signals { first: signals.first.child_token(), second: signals.second.clone() };
        let builds = version.plans[0].submission.request.command.program == "cargo";
        let is_building = watch::Sender::new(false);
        let observe = |event: &RunEvent| match event {
            RunEvent::Progress(it) if it.state == RequestState::Running => {
                _ = is_building.send_replace(builds)
            }
            RunEvent::Log(entries) => {
                if let Some(goes_on) = entries.iter().rev().find_map(build_goes_on) {
                    is_building.send_replace(goes_on);
                }
            }
            _ => {}
        };
        let is_overtaken = Cell::new(false);
        let drop_if_overtaken = async {
            self.next_version(version).await;
            is_overtaken.set(true);
            // Killing a build would throw away work that the next run needs too.
            let when = if *is_building.borrow() { " once its build has ended" } else { "" };
            console.note(format_args!("the source has changed, so this run is dropped{when}"));
            _ = is_building.subscribe().wait_for(|is_building| !is_building).await;
            stop.first.cancel();
            future::pending().await
        };
        tokio::select! {
            _ = self.context.run_all(&version.plans, &stop, &observe) => {}
            never = drop_if_overtaken => never,
        }
        if is_overtaken.get() && !stop.first.is_cancelled() {
            console.note("that result is of the source as it was before the change");
        }
        if is_overtaken.get() || stop.first.is_cancelled() {
            // The source may be back where it was, and that run has given no result.
            return signals.first.run_until_cancelled(self.snapshot_when(|_| true)).await;
        }
        console.note("waiting for a change; Ctrl-C ends the watch");
        signals.first.run_until_cancelled(self.next_version(version)).await
    }

    /// Waits until the source is another than that of `current`.
    async fn next_version(&self, current: &Version) -> Version {
        let identity = |version: &Version| version.plans[0].source_identity();
        self.snapshot_when(|version| identity(version) != identity(current)).await
    }

    /// Takes snapshots until one is `wanted`. An error is printed once, since an edit may mend it.
    async fn snapshot_when(&self, wanted: impl Fn(&Version) -> bool) -> Version {
        let mut reported = None;
        loop {
            let started = Instant::now();
            match self.snapshot().await {
                Ok(version) if wanted(&version) => return version,
                Ok(_) => reported = None,
                Err(problem) if reported.as_ref() == Some(&problem) => {}
                Err(problem) => self.context.console.error(reported.insert(problem)),
            }
            sleep((started.elapsed() * PAUSE_FACTOR).clamp(PAUSES[0], PAUSES[1])).await;
        }
    }

    async fn snapshot(&self) -> Result<Version> {
        let inputs = self.context.plan_inputs(self.options.clone(), self.line.clone())?;
        let planning = spawn_blocking(|| {
            let mut warnings = Vec::new();
            let plans = RunPlan::build(inputs, |warning| warnings.push(warning))?;
            Ok(Version { plans, warnings })
        });
        planning.await.map_err(Problem::internal)?
    }
}

/// Returns whether Cargo is building, by the last of its status lines in an entry; none if it has none.
fn build_goes_on(entry: &LogEntry) -> Option<bool> {
    let LogEntry::Output(Stream::Stderr, bytes) = entry else { return None };
    let lines = [("  Compiling", true), ("  Checking", true), ("  Finished", false)];
    let found = lines
        .iter()
        .filter_map(|(word, goes_on)| Some((memmem::rfind(bytes, word.as_bytes())?, *goes_on)));
    found.max().map(|(_, goes_on)| goes_on)
}
