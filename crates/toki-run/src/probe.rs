//! Probes: the requests that triage and bisect make. They run warm, in workspaces of their own, and
//! are kept out of test history and out of `last`.

use std::{collections::BTreeSet, panic, sync::Arc};

use toki_evidence::narrowing;
use toki_model::{
    ArtifactFilter, Code, Command, Digest, Digester, FullReceipt, Level, ObjectId, Probed, Problem,
    Request, RequestId, RequestOptions, RequestState, Result, Source, TestId, TestOutcome,
    TestRecord, TestRun, ToolchainRequirement, WorkspaceMode,
};
use toki_wire::Origin;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::{
    client::ReconnectingClient,
    event::RunEvent,
    handle::RunHandle,
    inputs::PlanInputs,
    plan::{LocalSnapshot, RunPlan},
    source::{LocalSource, SourceSpec, checkout_key},
    submit::{Admission, interrupted},
};

/// What triage and bisect need from their caller.
#[derive(Clone, Copy)]
pub struct Experiment<'a> {
    /// The coordinator.
    pub client: &'a ReconnectingClient,
    /// Cancels the probes that are active, and stops.
    pub cancel: &'a CancellationToken,
    /// Takes a line that says what is being tried, or what was found.
    pub on_progress: &'a dyn Fn(String),
}

/// A source that probes can run on.
#[derive(Clone)]
pub(crate) struct ProbeSource {
    source: Source,
    toolchain: Option<ToolchainRequirement>,
    /// Absent if the coordinator or the worker has the source.
    local: Option<Arc<LocalSnapshot>>,
}

impl ProbeSource {
    /// Returns the source of a request that has been submitted.
    pub(crate) fn of_request(request: &Request) -> Self {
        Self { source: request.source.clone(), toolchain: request.toolchain.clone(), local: None }
    }

    /// Returns the source of a plan.
    pub(crate) fn of_plan(plan: &RunPlan) -> Self {
        Self { local: plan.local.clone(), ..Self::of_request(&plan.submission.request) }
    }
}

/// Returns the checkout that `inputs` name. Probes take their commits from it.
pub(crate) fn local_source(inputs: &PlanInputs) -> Result<&LocalSource> {
    match &inputs.source {
        SourceSpec::Local(source) => Ok(source),
        SourceSpec::Repo { .. } | SourceSpec::Gin(_) => {
            let message = "commits can be compared only in a checkout";
            Err(Problem::new(Code::Usage, message, "leave out --repo and --gin-snapshot"))
        }
    }
}

/// Builds the plan that `inputs` give for a commit of their checkout, with its ignored files.
pub(crate) async fn plan_at(inputs: &PlanInputs, commit: &ObjectId) -> Result<RunPlan> {
    let mut source =
        LocalSource { commit: Some(commit.to_string()), ..local_source(inputs)?.clone() };
    source.config.ignored_with_commit = true;
    let mut inputs = PlanInputs { source: SourceSpec::Local(source), ..inputs.clone() };
    inputs.options.workspace = Some(WorkspaceMode::Warm);
    let planning = spawn_blocking(move || Ok(RunPlan::build(inputs, drop)?.swap_remove(0)));
    planning.await.unwrap_or_else(|error| panic::resume_unwind(error.into_panic()))
}

/// Runs variants of one request.
pub(crate) struct Prober<'a> {
    pub(crate) experiment: Experiment<'a>,
    /// The request, as every probe has it but for its source and its command's narrowing.
    pub(crate) request: Request,
    options: RequestOptions,
    checkout: Digest,
}

impl<'a> Prober<'a> {
    /// Keeps of a request from `source`'s checkout what decides how a test behaves.
    pub(crate) fn new(
        experiment: Experiment<'a>,
        request: &Request,
        asked: &RequestOptions,
        source: &LocalSource,
    ) -> Self {
        let request = Request {
            workspace: WorkspaceMode::Warm,
            selection: None,
            artifacts: ArtifactFilter::default(),
            ..request.clone()
        };
        let mut options = RequestOptions::default();
        options.runtime_env.clone_from(&asked.runtime_env);
        options.keep.clone_from(&asked.keep);
        options.plain_suites.clone_from(&asked.plain_suites);
        options.junit.clone_from(&asked.junit);
        (options.fixed_path, options.allowed_by, options.probe) =
            (asked.fixed_path, asked.allowed_by, true);
        Self { experiment, request, options, checkout: checkout_key(source.checkout.root()) }
    }

    /// Reports progress.
    pub(crate) fn note(&self, text: String) {
        (self.experiment.on_progress)(text);
    }

    /// Returns the request's command, set to run all its suites.
    pub(crate) fn whole_command(&self) -> Command {
        narrowing::to_the_end(&self.request.command)
    }

    /// Runs a narrowed `command`. If Cargo refuses it, as when the source lacks the test's target, the
    /// whole command runs instead. Probes with the same `workspace` number keep to one workspace.
    pub(crate) async fn run(
        &self,
        source: &ProbeSource,
        command: &Command,
        workspace: usize,
    ) -> Result<Probe> {
        let (probe, whole) =
            (self.run_once(source, command, workspace).await?, self.whole_command());
        let mut diagnostics = probe.receipt.iter().flat_map(|it| &it.evidence.diagnostics);
        let has_compile_error = diagnostics.any(|it| it.level == Level::Error && it.file.is_some());
        if probe.tests().is_some_and(|it| it.build_failed)
            && !has_compile_error
            && *command != whole
        {
            return self.run_once(source, &whole, workspace).await;
        }
        Ok(probe)
    }

    async fn run_once(
        &self,
        source: &ProbeSource,
        command: &Command,
        workspace: usize,
    ) -> Result<Probe> {
        let Experiment { client, cancel, .. } = self.experiment;
        let ProbeSource { source, toolchain, local } = source.clone();
        let request =
            Request { source, toolchain, command: command.clone(), ..self.request.clone() };
        let mut checkout = Digester::new("toki.probe-checkout/v1");
        let checkout = Some(checkout.field(self.checkout.as_bytes()).count(workspace).finish());
        let origin = Origin { checkout, ..Origin::default() };
        let plan = RunPlan::of_request(request, self.options.clone(), origin, local)?;
        let handle = match plan.submit(client, cancel, async |_| ()).await? {
            Admission::Attached(handle) => *handle,
            Admission::Detached(summary) => RunHandle::new(client, summary.request),
        };
        let mut has_waited = false;
        let on_event = async |event| {
            if matches!(event, RunEvent::Behind(_)) && !std::mem::replace(&mut has_waited, true) {
                self.note("waiting for a free worker".to_owned());
            }
        };
        let summary = handle.follow(on_event).await?;
        let receipt = match (summary.state, summary.problem()) {
            _ if cancel.is_cancelled() => return Err(interrupted()),
            (RequestState::Completed, _) | (_, None) => {
                Ok(RunHandle::new(client, summary.request.clone()).receipt().await?)
            }
            // An old commit may need a toolchain that no worker has, or lack the command's folder.
            (RequestState::Refused | RequestState::Failed, Some(problem)) => Err(problem),
            (_, Some(problem)) => return Err(problem),
        };
        Ok(Probe {
            id: summary.base.request,
            receipt,
            suite_pass: TestRecord::new("", TestOutcome::Passed),
        })
    }
}

/// A probe that has ended.
pub(crate) struct Probe {
    pub(crate) id: RequestId,
    /// Its receipt, or why no worker could run it.
    pub(crate) receipt: Result<FullReceipt>,
    /// Stands for the pass of a whole suite, of which a run has no record.
    suite_pass: TestRecord,
}

impl Probe {
    /// Returns its test results, if the command runs tests.
    pub(crate) fn tests(&self) -> Option<&TestRun> {
        self.receipt.as_ref().ok()?.evidence.run.as_ref()
    }

    /// Returns what it shows of a test.
    pub(crate) fn result_of(&self, test: &TestId) -> Probed<'_> {
        let (Ok(receipt), Some(run)) = (&self.receipt, self.tests()) else {
            return Probed::BuildFailed;
        };
        if run.build_failed {
            let mut errors = receipt.evidence.diagnostics.iter();
            let is_absent = errors.any(|it| narrowing::lacks_suite(&it.message, &test.suite));
            return if is_absent { Probed::Absent } else { Probed::BuildFailed };
        }
        let of_suite = || run.records().filter(|(suite, _)| *suite == test.suite).map(|it| it.1);
        let is_whole = run.gaps.is_empty()
            && !receipt.was_cut_short()
            && receipt.details.not_run.is_empty()
            && of_suite().all(|it| !TestRecord::stands_for_suite(&it.name));
        match of_suite().find(|it| it.name == test.name) {
            Some(record) => match record.outcome {
                TestOutcome::Passed | TestOutcome::Failed => Probed::Ran(record),
                TestOutcome::Skipped => Probed::Absent,
                TestOutcome::Missing => Probed::NoResult,
            },
            None if !is_whole => Probed::NoResult,
            None if TestRecord::stands_for_suite(&test.name) && of_suite().next().is_some() => {
                Probed::Ran(&self.suite_pass)
            }
            None => Probed::Absent,
        }
    }
}

/// Returns the tests that failed in a receipt, each with its suite.
pub(crate) fn failed_tests(receipt: &FullReceipt) -> impl Iterator<Item = (&str, &TestRecord)> {
    receipt.evidence.run.iter().flat_map(TestRun::failed_records)
}

/// Returns the suites of a receipt that have tests without a result, as after a crash or a time-out.
pub(crate) fn unfinished_suites(receipt: &FullReceipt) -> BTreeSet<&str> {
    let records = receipt.evidence.run.iter().flat_map(TestRun::records);
    records.filter(|(_, test)| test.outcome == TestOutcome::Missing).map(|it| it.0).collect()
}

/// Returns whether filters can select the tests of a suite of this receipt. A harness other than
/// libtest reads them in its own way, unless nextest runs it.
pub(crate) fn takes_filters(receipt: &FullReceipt, suite: &str) -> bool {
    let is_isolated = receipt.details.setups.get(suite).is_some_and(|it| it.process.is_none());
    is_isolated || !receipt.details.judged_by.contains_key(suite)
}
