//! Runs a request's failed tests again, on its source and on the merge base, until each has a cause.
//!
//! The probes run one at a time, so that they cannot clash over a port or a database.

use toki_evidence::narrowing;
use toki_model::{
    Cause, Code, Command, FullReceipt, LEAST_SHARING_A_CAUSE, ObjectId, PlacedSource, Probed,
    Problem, Rate, Request, RequestId, Result, Side, TestId, TestOutcome, TestRecord, Triage,
    Triaged, abridge,
};
use toki_source::Checkout;
use toki_wire::{SubmittedRequest, TestQuery, TestResult};

use crate::{
    handle::RunHandle,
    inputs::PlanInputs,
    probe::{
        Experiment, Probe, ProbeSource, Prober, failed_tests, local_source, plan_at, takes_filters,
        unfinished_suites,
    },
    source::SourceSpec,
};

/// How many of a test's latest results are searched for one on the base.
const MAX_RESULTS: u32 = 1000;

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
    let unfinished =
        Vec::from_iter(unfinished_suites(&receipt).into_iter().map(Triaged::unfinished));
    if failed_tests(&receipt).next().is_none() {
        if unfinished.is_empty() && !receipt.exit.is_success() {
            let message = format!("{id} failed, but in no test, so there is none to run again");
            let hint = format!(
                "`toki failures {id}` says why; `toki bisect` can search for a failed build"
            );
            return Err(Problem::new(Code::InvalidRequest, message, hint));
        }
        return Ok(unfinished);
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

    let mut triaged = comparison.triage_all().await?;
    for it in triaged.iter_mut().filter(|it| it.cause == Cause::AlreadyFailing) {
        if comparison.has_passed_on_base(&it.test).await? {
            it.doubt("it fails on the base too, but passed there earlier, so its settings or surroundings have changed");
        }
    }
    triaged.extend(unfinished);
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
    let main = match named {
        Some(named) => vec![named],
        None => checkout.main_branches()?,
    };
    let base =
        if main.is_empty() { Some(commit.clone()) } else { checkout.merge_base(commit, &main)? };
    let Some(base) = base else {
        let message = format!(
            "{} and the request's commit have no common ancestor",
            revision.unwrap_or("the main branch")
        );
        let hint = "in a shallow clone, run `git fetch --unshallow`; or give another --base";
        return Err(Problem::new(Code::UnknownCommit, message, hint));
    };
    // A source is never compared with itself. With no edits, the change is then the last commit.
    if base == *commit && !source.uncommitted {
        return Ok(checkout.resolve(&format!("{commit}^")).ok());
    }
    Ok(Some(base))
}

/// A failed test, with its suite.
type Failure<'a> = (&'a str, &'a TestRecord);

/// A request's source and its base.
struct Comparison<'a> {
    prober: Prober<'a>,
    receipt: &'a FullReceipt,
    here: ProbeSource,
    base: Option<ProbeSource>,
    base_commit: Option<ObjectId>,
}

impl Comparison<'_> {
    /// Triages each failed test with the smallest command in which it fails again. A pass in a smaller
    /// command than the request's proves no flake, since another test may be the cause.
    async fn triage_all(&self) -> Result<Vec<Triaged>> {
        let (asked, whole) = (&self.prober.request.command, self.prober.whole_command());
        // Suites that one command runs, such as the libraries of a workspace, are triaged together.
        let mut groups = Vec::<(Command, Vec<Failure<'_>>)>::new();
        for failure in failed_tests(self.receipt) {
            let command = narrowing::to_suite(asked, failure.0);
            match groups.iter_mut().find(|(known, _)| *known == command) {
                Some((_, failures)) => failures.push(failure),
                None => groups.push((command, vec![failure])),
            }
        }
        let (mut triaged, mut rest) = (Vec::new(), Vec::new());
        for (of_suites, mut failures) in groups {
            let names = Vec::from_iter(failures.iter().map(|(_, test)| test.name.as_str()));
            let can_filter = failures.iter().all(|(suite, _)| takes_filters(self.receipt, suite));
            let of_tests = can_filter.then(|| narrowing::to_tests(asked, failures[0].0, &names));
            let smaller = of_tests.filter(|it| *it != of_suites).into_iter().chain([of_suites]);
            for command in smaller.filter(|it| *it != whole) {
                let Some(probe) = self.first_probe(&command, &failures).await? else { break };
                let again = Vec::from_iter(failures.extract_if(.., |it| fails_again(&probe, it)));
                triaged.extend(self.triage(&command, probe, &again, false).await?);
            }
            rest.extend(failures);
        }
        let Some(probe) = self.first_probe(&whole, &rest).await? else { return Ok(triaged) };
        let gone = rest.iter().filter(|it| !fails_again(&probe, it));
        let gone = Vec::from_iter(gone.map(|(suite, it)| TestId::new(*suite, &it.name)));
        // The request's own result counts beside the probes', unless its suites ran at the same time.
        let details = &self.receipt.details;
        let is_comparable = !details.parallel && details.shards.is_empty();
        for mut it in self.triage(&whole, probe, &rest, is_comparable).await? {
            if gone.len() >= LEAST_SHARING_A_CAUSE && gone.contains(&it.test) {
                it.doubt("it and several others failed together and then passed, as when a service is down");
            }
            triaged.push(it);
        }
        Ok(triaged)
    }

    /// Runs a command for the first time on the request's source, unless there are no `failures`.
    async fn first_probe(
        &self,
        command: &Command,
        failures: &[Failure<'_>],
    ) -> Result<Option<Probe>> {
        let what = match failures {
            [] => return Ok(None),
            [(suite, test)] => format!("{suite} {}", test.name),
            [(_, test), others @ ..] => format!("{} and {} more", test.name, others.len()),
        };
        self.prober.note(format!("running {what} again: {}", abridge(&command.to_string(), 100)));
        let probe = self.prober.run(&self.here, command, Side::Here as usize).await?;
        probe.receipt.as_ref().map_err(Problem::clone)?;
        Ok(Some(probe))
    }

    /// Repeats a command until each of `failures` has a cause, starting from its first `probe`.
    async fn triage(
        &self,
        command: &Command,
        mut probe: Probe,
        failures: &[Failure<'_>],
        is_comparable: bool,
    ) -> Result<Vec<Triaged>> {
        let start = |&(suite, failure): &(&str, _)| {
            Triage::new(suite, failure, is_comparable, self.base_commit.clone())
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
            probe = self.prober.run(source, command, side as usize).await?;
        }
        Ok(tests.into_iter().map(Triage::finish).collect())
    }

    /// Returns whether history has a pass of a test on the base. The probes give the base this change's
    /// variables and ignored files, so they may fail there where it used to pass.
    async fn has_passed_on_base(&self, test: &TestId) -> Result<bool> {
        let Request { project, required_platform: platform, .. } = self.prober.request.clone();
        let query = TestQuery {
            name: Some(test.to_string()),
            platform,
            limit: Some(MAX_RESULTS),
            ..TestQuery::all_of(project)
        };
        let client = self.prober.experiment.client;
        let results = client.call(async |api| api.test_results(&query).await).await?;
        Ok(results.iter().any(|TestResult { test: other, outcome, run, .. }| {
            (other, *outcome) == (test, TestOutcome::Passed)
                && run.commit == self.base_commit
                && !run.uncommitted
        }))
    }
}

/// Returns whether a try of a failed test fails in a probe too.
fn fails_again(probe: &Probe, (suite, test): &Failure<'_>) -> bool {
    let result = probe.result_of(&TestId::new(*suite, &test.name));
    matches!(result, Probed::Ran(record) if Rate::of(record).failures > 0)
}
