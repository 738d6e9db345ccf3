//! Runs a prepared command to its end, and gathers what it did.

use std::io;

use toki_contain::{End, Launch, Report};
use toki_model::{
    Boundary, Cleanup, Code, Containment, Execution, Exit, Outcome, Problem, Result, Source,
    Stream, Usage, Verdict, millis, status,
};
use toki_wire::{LogFrame, Place};

use super::{Context, gate::Permit, prepare::Prepared, symptoms::Symptoms};

impl Prepared {
    pub(super) fn execute(mut self, context: &Context, _: Permit) -> Result<Outcome> {
        self.spool.push(&LogFrame::Place(self.place(context)));
        tracing::debug!(step = "spawning", attempt = %context.assignment.grant.attempt);
        let running = toki_contain::Containment::establish()
            .spawn(&context.site.executable, self.launch(context))
            .map_err(not_started)?;
        tracing::info!(request = %context.assignment.id, project = ?self.request.project.as_str(), "running");
        context.gate.guard(running.killer());

        let Self { tree, mut workspace, mut collector, mut spool, took_ms, .. } = self;
        let mut keep = |stream, bytes: &[u8]| spool.push(&LogFrame::Output(stream, bytes));
        let mut symptoms = Symptoms::default();
        let waited = running.wait(|stream, bytes| {
            let stream = match stream {
                toki_contain::Stream::Stdout => Stream::Stdout,
                toki_contain::Stream::Stderr => Stream::Stderr,
            };
            if stream == Stream::Stderr {
                symptoms.observe(bytes);
            }
            collector.filter(stream, bytes, &mut keep);
        });
        let report =
            waited.inspect_err(|error| tracing::warn!("lost track of the command: {error}")).ok();
        let Some((exit, report)) = report.and_then(|report| Some((exit_of(report.end)?, report)))
        else {
            _ = workspace.finish(&*tree, None, &context.papers.changed());
            _ = spool.finish();
            return Ok(context.gate.verdict().unwrap_or(Outcome::Unknown));
        };
        let evidence = collector.finish(exit, &mut keep);

        if symptoms.of_full_disk {
            workspace.suspect_full_disk();
        }
        // A full disk can swallow the record of a test and leave the command's status alone.
        let is_unproven = exit.is_success() && evidence.verdict == Some(Verdict::Incomplete);
        let judged = if is_unproven { Exit::exited(status::NOT_PROVEN) } else { exit };
        let invalidated = workspace.invalidated().map(str::to_owned);
        let aftermath = match workspace.finish(&*tree, Some(judged), &context.papers.changed()) {
            Ok(aftermath) if aftermath.disk_full => Err(disk_full()),
            Ok(aftermath) => Ok(Some(aftermath)),
            Err(problem) if problem.code == Code::DiskFull && !judged.is_success() => {
                Err(disk_full())
            }
            // What the command did stands, whatever became of its workspace.
            Err(problem) => {
                spool.push(&LogFrame::Note(&format!(
                    "files that the run changed are not listed: {problem}"
                )));
                Ok(None)
            }
        };
        let aftermath = spool.finish().and(aftermath)?;
        Ok(Outcome::Finished(Box::new(Execution {
            source: tree.placed(),
            exit,
            invalidated,
            compiled: aftermath.as_ref().map(|aftermath| aftermath.compiled),
            evidence,
            containment: containment(&report),
            changed_files: aftermath.map(|aftermath| aftermath.changed).unwrap_or_default(),
            prepare_ms: took_ms,
        })))
    }

    fn launch(&self, context: &Context) -> Launch {
        let command = self.collector.command();
        Launch {
            program: command.program.clone().into(),
            args: command.args.iter().map(Into::into).collect(),
            directory: self.workspace.directory().to_owned(),
            environment: self.collector.environment().to_vec(),
            timeout: self.request.timeout(),
            limits: toki_contain::Limits::default(),
            terminal: context.assignment.terminal.as_ref().map(|terminal| toki_contain::Terminal {
                stdout: terminal.stdout,
                stderr: terminal.stderr,
                columns: terminal.columns,
                rows: terminal.rows,
            }),
            record: context.record.clone(),
        }
    }

    fn place(&self, context: &Context) -> Place {
        let terminal = context.assignment.terminal.as_ref();
        let above = match &self.request.source {
            Source::Git(source) => source.mounts.iter().map(|mount| mount.up).max(),
            Source::Repo { .. } | Source::Gin { .. } => None,
        };
        Place {
            version: Place::VERSION,
            root: self.workspace.root().to_string_lossy().into_owned(),
            above: above.unwrap_or(0),
            stdout_terminal: terminal.is_some_and(|terminal| terminal.stdout),
            stderr_terminal: terminal.is_some_and(|terminal| terminal.stderr),
        }
    }
}

/// None if the worker killed it.
fn exit_of(end: End) -> Option<Exit> {
    match end {
        End::Exited(code) => Some(Exit::exited(code)),
        End::Signalled(signal) => Some(Exit::signalled(signal)),
        End::TimedOut => Some(Exit::TIMED_OUT),
        End::OutOfMemory => {
            Some(Exit { ending: toki_model::Ending::OutOfMemory, ..Exit::TIMED_OUT })
        }
        End::Killed => None,
    }
}

fn containment(report: &Report) -> Containment {
    let (boundary, cleanup) = match report.boundary {
        toki_contain::Boundary::JobObject if report.survivors == 0 => {
            (Boundary::JobObject, Cleanup::Complete)
        }
        toki_contain::Boundary::JobObject => (Boundary::JobObject, Cleanup::BestEffort),
        toki_contain::Boundary::Cgroup => (Boundary::Cgroup, Cleanup::Complete),
        toki_contain::Boundary::ProcessGroup => (Boundary::ProcessGroup, Cleanup::BestEffort),
        toki_contain::Boundary::Tracking => (Boundary::Tracking, Cleanup::BestEffort),
    };
    let toki_contain::Usage { wall, cpu, peak_memory, .. } = report.usage;
    let usage = Usage {
        wall_ms: millis(wall.value),
        cpu_ms: cpu.map(|cpu| millis(cpu.value)),
        peak_memory_bytes: peak_memory.map(|peak| peak.value),
    };
    Containment { boundary, cleanup, leftovers: report.leftovers, usage }
}

fn not_started(error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Problem::new(Code::ToolchainUnavailable, error.to_string(), "install it on the worker")
        }
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => disk_full(),
        _ => {
            Problem::new(Code::Io, error.to_string(), "look at the worker's log, then `toki retry`")
        }
    }
}

fn disk_full() -> Problem {
    Problem::new(
        Code::DiskFull,
        "the worker's disk filled up during the command, so its failure says nothing about the code",
        "free some space on the worker, or lower its --disk-budget, then `toki retry`",
    )
}
