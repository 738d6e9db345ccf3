//! Runs a request's failed tests again, on its source and on the merge base, until each has a cause.
//!
//! The probes run one at a time, so that they cannot clash over a port or a database.

use toki_evidence::narrowing;
use toki_model::{
    Code, Command, FullReceipt, ObjectId, PlacedSource, Problem, Request, RequestId, Result, Side,
    TestRecord, Triage, Triaged,
};
use toki_source::Checkout;
use toki_wire::SubmittedRequest;

use crate::{
    handle::RunHandle,
    inputs::PlanInputs,
    probe::{
        Experiment, Probe, ProbeSource, Prober, failed_tests, local_source, plan_at, takes_filters,
    },
    source::SourceSpec,
};

/// Finds the cause of each failed test of the request `id`, and stores that with the request.
///
/// `inputs_for` returns the inputs for running a command in the request's checkout. `base` is the
/// revision whose merge base with the request's commit is compared; by default, the main branch.
pub async fn triage(
    experiment: Experiment<'_>,
    id: &RequestId,
    base: Option<&str>,
    inputs_for: impl FnOnce(&Command) -> Result<PlanInputs>,
) -> Result<Vec<Triaged>> {
    let client = experiment.client;
    let receipt = RunHandle::new(client, id.clone()).receipt().await?;
    if failed_tests(&receipt).next().is_none() {
        return Ok(Vec::new());
    }
    let submitted = client.call(async |api| api.submitted(id).await).await?;
    let mut inputs = inputs_for(&submitted.request.command)?;
    let mut request = with_secrets(&submitted, &inputs)?;
    request.required_platform = Some(receipt.platform.platform);
    let mut source = local_source(&inputs)?.clone();
    source.checkout = source.checkout.in_directory(request.directory.clone());
    let base_commit = find_base(&source.checkout, &receipt.source, base)?;
    let prober = Prober::new(experiment, &request, &submitted.options, &source);
    inputs.source = SourceSpec::Local(source);
    inputs.options.env =
        request.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let base = match &base_commit {
        Some(commit) => Some(ProbeSource::of_plan(&plan_at(&inputs, commit).await?)),
        None => None,
    };
    let comparison = Comparison {
        here: ProbeSource::of_request(&request),
        prober,
        receipt: &receipt,
        base,
        base_commit,
    };

    // Suites that one command runs, such as the libraries of a workspace, are triaged together.
    let mut groups = Vec::<(Command, Vec<_>)>::new();
    for failure in failed_tests(&receipt) {
        let command = narrowing::to_suite(&request.command, failure.0);
        match groups.iter_mut().find(|(known, _)| *known == command) {
            Some((_, failures)) => failures.push(failure),
            None => groups.push((command, vec![failure])),
        }
    }
    let mut triaged = Vec::new();
    for (command, failures) in groups {
        triaged.extend(comparison.triage(command, &failures).await?);
    }
    client.call(async |api| api.set_triage(id, &triaged).await).await?;
    Ok(triaged)
}

/// Returns the request with the variables that the coordinator withholds, taken from the user's own.
fn with_secrets(submitted: &SubmittedRequest, inputs: &PlanInputs) -> Result<Request> {
    let mut request = submitted.request.clone();
    for name in &submitted.withheld {
        let value = inputs.variables.get(name).ok_or_else(|| {
            Problem::new(
                Code::Usage,
                format!("the request had {name}, which looks secret, so the coordinator does not give it back"),
                format!("set {name} as it was for the request, and triage it again"),
            )
        })?;
        request.env.0.insert(name.clone(), value.to_owned());
    }
    Ok(request)
}

/// Returns the commit that the change in `source` started from; none if there is no commit.
fn find_base(
    checkout: &Checkout,
    source: &PlacedSource,
    revision: Option<&str>,
) -> Result<Option<ObjectId>> {
    let named = revision.map(|revision| checkout.resolve(revision)).transpose()?;
    let Some(commit) = &source.commit else { return Ok(named) };
    if !checkout.has_commit(commit) {
        let message = format!("{} lacks the request's commit, {commit}", checkout.root().display());
        return Err(Problem::new(
            Code::UnknownCommit,
            message,
            "triage it in the checkout that it came from",
        ));
    }
    if let Some(named) = named {
        return checkout.merge_base(commit, std::slice::from_ref(&named))?.map(Some).ok_or_else(
            || {
                let message = format!("{named} and the request's commit have no common ancestor");
                Problem::new(
                    Code::UnknownCommit,
                    message,
                    "in a shallow clone, run `git fetch --unshallow`",
                )
            },
        );
    }
    let main = checkout.main_branches()?;
    let base = if main.is_empty() { None } else { checkout.merge_base(commit, &main)? };
    // With no other branch to start from, the change is the edits, or else the last commit.
    let parent = || checkout.resolve(&format!("{commit}^")).ok().filter(|_| !source.uncommitted);
    Ok(Some(base.or_else(parent).unwrap_or_else(|| commit.clone())))
}

/// A request's source and its base.
struct Comparison<'a> {
    prober: Prober<'a>,
    receipt: &'a FullReceipt,
    here: ProbeSource,
    base: Option<ProbeSource>,
    base_commit: Option<ObjectId>,
}

impl Comparison<'_> {
    /// Triages `failures`, whose suites `of_suites` runs.
    async fn triage(
        &self,
        of_suites: Command,
        failures: &[(&str, &TestRecord)],
    ) -> Result<Vec<Triaged>> {
        let what = match failures {
            [(suite, test)] => format!("{suite} {}", test.name),
            _ => format!("{} and {} more", failures[0].1.name, failures.len() - 1),
        };
        self.prober.note(format!("running {what} again"));
        let (command, mut probe) = self.first_probe(of_suites, failures).await?;
        let start = |&(suite, failure): &(&str, _)| {
            Triage::new(suite, failure, self.is_comparable(&probe, suite), self.base_commit.clone())
        };
        let mut tests = Vec::from_iter(failures.iter().map(start));
        let (mut side, mut has_begun_base) = (Side::Here, false);
        loop {
            for test in tests.iter_mut().filter(|test| test.next_side().is_some()) {
                test.add(side, &probe.id, probe.result_of(&test.test().clone()));
            }
            let Some(next) = tests.iter().filter_map(Triage::next_side).min() else { break };
            side = next;
            let source = match (side, self.base.as_ref().zip(self.base_commit.as_ref())) {
                (Side::Base, Some((base, commit))) => {
                    if !std::mem::replace(&mut has_begun_base, true) {
                        self.prober.note(format!("running it on the base, {commit:.10}"));
                    }
                    base
                }
                _ => &self.here,
            };
            probe = self.prober.run(source, &command, side as usize).await?;
        }
        Ok(tests.into_iter().map(Triage::finish).collect())
    }

    /// Chooses the command to repeat, and returns it with its first run here. That is the failed tests
    /// alone, unless one of them passes without the rest of its suite.
    async fn first_probe(
        &self,
        of_suites: Command,
        failures: &[(&str, &TestRecord)],
    ) -> Result<(Command, Probe)> {
        let run = async |command: &Command| {
            let probe = self.prober.run(&self.here, command, Side::Here as usize).await?;
            probe.receipt.as_ref().map_err(Problem::clone)?;
            Ok::<_, Problem>(probe)
        };
        if failures.iter().all(|(suite, _)| takes_filters(self.receipt, suite)) {
            let names = Vec::from_iter(failures.iter().map(|(_, test)| test.name.as_str()));
            let of_tests = narrowing::to_tests(&self.prober.request.command, failures[0].0, &names);
            let probe = run(&of_tests).await?;
            let is_faithful = |&(suite, test): &(&str, &TestRecord)| {
                let mut again = probe.receipt.iter().flat_map(failed_tests);
                again.any(|it| (it.0, &it.1.name) == (suite, &test.name))
                    || self.has_same_setup(&probe, suite)
            };
            if of_tests == of_suites || failures.iter().all(is_faithful) {
                return Ok((of_tests, probe));
            }
        }
        let probe = run(&of_suites).await?;
        Ok((of_suites, probe))
    }

    /// Returns whether the request's own result for a suite counts beside the probes'. It does not if
    /// other suites ran at the same time.
    fn is_comparable(&self, probe: &Probe, suite: &str) -> bool {
        let details = &self.receipt.details;
        self.has_same_setup(probe, suite) && !details.parallel && details.shards.is_empty()
    }

    /// Returns whether the probe built and started a suite as the request did.
    fn has_same_setup(&self, probe: &Probe, suite: &str) -> bool {
        let setup = |receipt: &FullReceipt| {
            receipt.details.setups.get(suite).map(|it| (it.start, it.process))
        };
        probe.receipt.as_ref().is_ok_and(|it| setup(it) == setup(self.receipt))
    }
}
