//! Runs a prepared command to its end, and collects its evidence, artefacts and changed files.

use std::{io, mem};

use toki_contain::{End, Launch, Supervisor};
use toki_evidence::Collected;
use toki_model::{
    Code, Execution, Exit, FixedPath, Limits, Member, ObservedPasses, Outcome, Problem, Result,
    Source, Stream, Verdict, status,
};
use toki_wire::{LogFrame, RunLocation};

use super::{
    accounting::{containment, exit_of},
    context::AttemptContext,
    control::Permit,
    disk_full::DiskFullDetector,
    fixed_path_hint::FixedPathDetector,
    named_paths::{self, OutputTail},
    outputs,
    prepare::Prepared,
};
use crate::{
    job_pool,
    overlap::{self, OverlapWatch},
};

impl Prepared {
    /// Spawns the command, writes its output to the log, and returns its outcome.
    pub(super) fn execute(
        mut self,
        context: &AttemptContext,
        supervisor: io::Result<Supervisor>,
        _: Permit,
    ) -> Result<Outcome> {
        let location = self.location(context);
        self.spool.push(&LogFrame::Place(location.clone()));
        if let Some((Member::Shard(number), shards)) = self.member {
            let heading = format!("{:>12} {number} of {shards}\n", "Shard");
            self.spool.push(&LogFrame::Output(Stream::Stderr, heading.as_bytes()));
        }
        for warning in mem::take(&mut self.warnings) {
            self.spool.warn(warning);
        }
        tracing::debug!(step = "spawning", attempt = %context.assignment.grant.attempt);
        let mut launch = self.launch(context);
        let membership = (context.shared.job_pool.as_ref())
            .filter(|_| job_pool::can_join(self.workspace.invocation(), &launch))
            .map(|pool| pool.join(&mut launch, &context.attempt_folder.job_pipe()));
        let overlap = (overlap::runs_tests(self.workspace.invocation()))
            .then(|| context.shared.running.start(&self.request.project));
        let running = supervisor
            .and_then(|it| context.shared.containment.spawn(it, launch))
            .map_err(not_started)?;
        tracing::info!(request = %context.assignment.id, project = ?self.request.project.as_str(), "running");
        context.control.set_kill_handle(running.kill_handle());
        self.workspace.catch_up();
        let is_for_shards = matches!(self.member, Some((Member::Build, _)));
        let seed_publication = context.publish_seed(&self.workspace, is_for_shards);

        let Self {
            request,
            keep,
            tree,
            mut workspace,
            tools,
            action_key,
            observed,
            mut collector,
            reports,
            mut spool,
            took_ms,
            member: _,
            warnings: _,
        } = self;
        let mut fixed_path_detector = workspace.mount().cloned().map(FixedPathDetector::new);
        let mut output = OutputTail::default();
        let mut write_log = |stream, bytes: &[u8]| {
            output.push(stream, bytes);
            if let Some(detector) = &mut fixed_path_detector {
                detector.observe(stream, bytes);
            }
            spool.push(&LogFrame::Output(stream, bytes));
        };
        let mut detector = DiskFullDetector::default();
        let waited = running.wait(|stream, bytes| {
            let stream = match stream {
                toki_contain::Stream::Stdout => Stream::Stdout,
                toki_contain::Stream::Stderr => Stream::Stderr,
            };
            if stream == Stream::Stderr {
                detector.observe(bytes);
            }
            collector.filter(stream, bytes, &mut write_log);
        });
        // The build of a command that was killed may be unfinished.
        if !waited.as_ref().is_ok_and(|report| matches!(report.end, End::Exited(_))) {
            seed_publication.cancel();
        }
        drop(membership);
        let overlapped = overlap.is_some_and(OverlapWatch::finish);
        let report =
            waited.inspect_err(|error| tracing::warn!("lost track of the command: {error}")).ok();
        let Some((exit, report)) = report.and_then(|report| Some((exit_of(report.end)?, report)))
        else {
            collector.abandon(&mut write_log);
            _ = workspace.finish(&*tree, None, &context.attempt_folder.changed());
            _ = spool.finish();
            return Ok(context.control.stop_outcome().unwrap_or(Outcome::Unknown));
        };
        reports.collect(&workspace, &mut collector);
        let Collected { mut evidence, mut details, mut passes } =
            collector.finish(exit, &mut write_log);
        for warning in mem::take(&mut details.warnings) {
            spool.warn(warning);
        }
        if let Some(run) = evidence.run.as_mut().filter(|_| report.task_limit_hit) {
            run.gaps.push("the run reached its task limit".to_owned());
            evidence.verdict = evidence.judge(exit);
            passes = ObservedPasses::default();
        }
        let containment = containment(&report);
        let cores = evidence.run.as_ref().and_then(|run| run.machine.cores);
        if let Some((cpu_ms, cores)) = containment.usage.cpu_ms.value.zip(cores) {
            details.estimate_parallel_saving(cpu_ms, cores as u64);
        }
        if let Err(drift) = tools.recheck() {
            _ = spool.finish();
            return Err(drift);
        }
        let artifacts = outputs::store_artifacts(
            &context.shared,
            &workspace,
            &request.artifacts,
            &action_key,
            &output,
            &mut spool,
        );

        if detector.found {
            workspace.suspect_full_disk();
        }
        // A full disk can lose a test's result without changing the command's exit status.
        let is_unproven = exit.is_success() && evidence.verdict == Some(Verdict::Incomplete);
        let judged = if is_unproven { Exit::exited(status::NOT_PROVEN) } else { exit };
        let invalidated = workspace.invalidated().map(str::to_owned);
        workspace.describe(&mut details);
        details.overlapped = overlapped;
        details.observation = workspace.observation();
        if let Some(detector) = fixed_path_detector.filter(|_| !judged.is_success())
            && let Some(hint) = detector.hint(workspace.invocation(), &evidence)
        {
            spool.warn(hint.clone());
            details.fixed_path.get_or_insert_with(FixedPath::enabled).hint = Some(hint);
        }
        // Only a warm workspace has an observation, and a fresh one keeps nothing.
        let is_warm = details.observation.is_some();
        if is_warm {
            details.keep = keep;
            if !exit.is_success() {
                details.absent_paths = workspace.absent_paths().unwrap_or_default();
            }
            // Without the note, `toki fetch` says that the files are gone.
            _ = workspace.note_attempt(&context.assignment.grant.attempt);
        }
        let changes = match workspace.finish(
            &*tree,
            Some(judged),
            &context.attempt_folder.changed(),
        ) {
            Ok(changes) if changes.disk_full => Err(disk_full()),
            Ok(mut changes) => {
                let named = output.named(mem::take(&mut changes.left), &location.root);
                if let Some(note) = named_paths::note(&named, &context.assignment.id, is_warm) {
                    spool.warn(note);
                }
                details.left_files = if is_warm { named } else { Vec::new() };
                if changes.omitted > 0 {
                    let note = format!(
                        "{} of the files that the run changed are links, or too large or too many to bring back",
                        changes.omitted
                    );
                    spool.warn(note);
                }
                Ok(Some(changes))
            }
            Err(problem) if problem.code == Code::DiskFull && !judged.is_success() => {
                Err(disk_full())
            }
            // The command's result is valid even if its workspace could not be scanned.
            Err(problem) => {
                spool.warn(format!("files that the run changed are not listed: {problem}"));
                Ok(None)
            }
        };
        details.warnings = spool.finish()?;
        let changes = changes?;
        if is_for_shards && exit.is_success() {
            seed_publication.wait(|| context.control.stop_outcome().is_some());
        }
        details.build_ms = changes.as_ref().map(|changes| changes.build_ms);
        Ok(Outcome::Finished(Box::new(Execution {
            source: tree.placed(),
            toolchain: tools.toolchain().clone(),
            action_key,
            observed,
            exit,
            invalidated,
            compiled: changes.as_ref().map(|changes| changes.compiled),
            evidence,
            containment,
            changed_files: changes.map(|changes| changes.changed).unwrap_or_default(),
            artifacts_problem: artifacts.as_ref().err().cloned(),
            artifacts: artifacts.unwrap_or_default(),
            prepare_ms: took_ms,
            details,
            passes,
        })))
    }

    /// Returns how `toki-contain` is to start the command.
    fn launch(&self, context: &AttemptContext) -> Launch {
        let command = self.collector.command();
        let Limits { cpu_millis, memory_bytes, tasks } = self.request.limits;
        let (mut program, mut environment) =
            (command.program.clone().into(), self.collector.environment().to_vec());
        if let Some(cargo) = self.workspace.invocation().cargo()
            && cargo.args().toolchain().is_none()
            && let Some(direct_cargo) = self.tools.direct_cargo(&environment)
        {
            program = direct_cargo.program.into();
            environment.extend(direct_cargo.variables);
        }
        let mut args: Vec<_> = command.args.iter().map(Into::into).collect();
        if let Some(wrapper) = self.collector.wrapper() {
            args.insert(0, mem::replace(&mut program, wrapper.into()));
        }
        Launch {
            program,
            args,
            directory: self.workspace.directory().to_owned(),
            mount: self.workspace.mount().cloned(),
            environment,
            jobserver: None,
            timeout: self.request.timeout(),
            limits: toki_contain::Limits { cpu_millis, memory_bytes, tasks },
            record: context.process_record.clone(),
        }
    }

    /// Returns the log's first frame, which says where the command runs and on what terminal.
    fn location(&self, context: &AttemptContext) -> RunLocation {
        let terminal = context.assignment.terminal.as_ref();
        let above = match &self.request.source {
            Source::Git(source) => source.mounts.iter().map(|mount| mount.up).max(),
            Source::Repo { .. } | Source::Gin { .. } => None,
        };
        let root = self.workspace.root();
        let root =
            self.workspace.mount().map_or_else(|| root.to_owned(), |mount| mount.inside(root));
        RunLocation {
            version: RunLocation::VERSION,
            root: root.to_string_lossy().into_owned(),
            above: above.unwrap_or(0),
            stdout_terminal: terminal.is_some_and(|terminal| terminal.stdout),
            stderr_terminal: terminal.is_some_and(|terminal| terminal.stderr),
        }
    }
}

/// Starts the supervisor of the attempt's command.
pub(super) fn start_supervisor(context: &AttemptContext) -> io::Result<Supervisor> {
    let terminal = context.assignment.terminal.as_ref().map(|terminal| toki_contain::Terminal {
        stdout: terminal.stdout,
        stderr: terminal.stderr,
        columns: terminal.columns,
        rows: terminal.rows,
    });
    Supervisor::start(&context.shared.executable, terminal)
}

/// Converts a failure to spawn the command into a problem.
fn not_started(error: io::Error) -> Problem {
    match error.kind() {
        io::ErrorKind::NotFound => {
            let hint = "install it on the worker; the background one takes this shell's PATH after `toki down`";
            Problem::new(Code::ToolchainUnavailable, error.to_string(), hint)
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
