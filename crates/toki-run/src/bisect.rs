//! Finds the first commit on which a command fails, by running probes on commits of the checkout.

mod fault;
mod search;

use std::{collections::HashMap, num::NonZeroU32};

use futures_util::future::join_all;
use serde::Serialize;
use toki_model::{
    Bisection, Code, CommitResult, MAX_BISECTED, ObjectId, Probed, Problem, Rate, RequestId,
    Result, TestId,
};
use toki_source::Checkout;

use self::{fault::Fault, search::Search};
use crate::{
    inputs::PlanInputs,
    probe::{Experiment, ProbeSource, Prober, failed_tests, local_source, plan_at},
};

/// What to search.
#[derive(Clone, Debug)]
pub struct BisectOptions {
    /// A revision on which the command passes.
    pub good: String,
    /// A later revision on which it fails.
    pub bad: String,
    /// How often to run the command on `bad`, if it keeps passing there.
    pub runs: NonZeroU32,
    /// The most commits to try at once.
    pub max_jobs: usize,
}

/// The result of a search. Serialised, it is the document that `toki --json bisect` prints.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bisected {
    /// The first commit that has the fault; none if there are `candidates`.
    pub first_bad: Option<ObjectId>,
    /// The commits that may be the first, oldest first, if some of them do not build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<ObjectId>,
    /// The test that was followed; none if it was the build, or the command as a whole.
    pub test: Option<TestId>,
    /// How often the fault showed on bad commits.
    pub rate: Rate,
    /// The probes, in the order in which they ended.
    pub requests: Vec<RequestId>,
}

/// Finds the first commit between two revisions on which the command of `inputs` fails as it does
/// on the later one.
pub async fn bisect(
    experiment: Experiment<'_>,
    inputs: PlanInputs,
    options: &BisectOptions,
) -> Result<Bisected> {
    let (mut found, mut renamed) = search_once(experiment, &inputs, options, &[]).await?;
    while let Some(Renamed { commit, tests }) = renamed {
        (experiment.on_progress)(format!(
            "{} fails at {commit:.10}, and is gone after it, so the test may have been renamed",
            tests[0]
        ));
        let options = BisectOptions { bad: commit.to_string(), ..options.clone() };
        let earlier = found.requests;
        (found, renamed) = search_once(experiment, &inputs, &options, &tests).await?;
        found.requests.splice(..0, earlier);
    }
    Ok(found)
}

/// The tests that fail just before the commit that brings the failing test, and that it removes.
struct Renamed {
    /// The commit on which they fail.
    commit: ObjectId,
    tests: Vec<TestId>,
}

/// Searches for one fault, which is the failure of a `preferred` test if there is one.
async fn search_once(
    experiment: Experiment<'_>,
    inputs: &PlanInputs,
    options: &BisectOptions,
    preferred: &[TestId],
) -> Result<(Bisected, Option<Renamed>)> {
    let source = local_source(inputs)?;
    let (commits, mut bisection) = list_commits(&source.checkout, options)?;
    let bad = commits.len() - 1;
    let plan = plan_at(inputs, &commits[bad]).await?;
    for warning in &plan.warnings {
        (experiment.on_progress)(format!("warning: {warning}"));
    }
    let prober = Prober::new(experiment, &plan.submission.request, &plan.options, source);
    let mut search = Search::new(prober, inputs, commits, ProbeSource::of_plan(&plan));
    let (fault, rate) = Fault::find(&mut search, options.runs.get(), preferred).await?;
    bisection.add(bad, CommitResult::Ran(rate));
    let bisection = search.narrow_down(&fault, bisection, options.max_jobs).await?;

    let mut candidates = bisection.candidates();
    // If the good commit does not build, the user's word for it stands.
    candidates.retain(|commit| *commit != 0);
    let Some(&first) = candidates.first() else { return Err(search.good_fails(&fault)) };
    let renamed = match bisection.last_without_test(first).filter(|it| *it != 0) {
        Some(before) => search.renamed_between(before, first).await?,
        None => None,
    };
    let mut candidates =
        Vec::from_iter(candidates.into_iter().map(|it| search.commits[it].clone()));
    let found = Bisected {
        first_bad: if candidates.len() == 1 { candidates.pop() } else { None },
        candidates,
        test: fault.test().cloned(),
        rate: bisection.rate_since(first),
        requests: search.requests.take(),
    };
    Ok((found, renamed))
}

/// Returns the good commit and those after it up to the bad one, with a search among them.
fn list_commits(
    checkout: &Checkout,
    options: &BisectOptions,
) -> Result<(Vec<ObjectId>, Bisection)> {
    let (good, bad) = (checkout.resolve(&options.good)?, checkout.resolve(&options.bad)?);
    let refuse = |message, hint: &str| Err(Problem::new(Code::CannotBisect, message, hint));
    if good == bad {
        let hint =
            "give an earlier commit with --good; edits are searched only once they are committed";
        return refuse(format!("{} and {} are the same commit", options.good, options.bad), hint);
    }
    let base = checkout.merge_base(&bad, std::slice::from_ref(&good))?;
    if base.as_ref() != Some(&good) {
        let hint = match base.filter(|base| *base != bad) {
            Some(base) => {
                format!("if the command passes on their merge base, give --good {base:.12}")
            }
            None => "--good names the earlier commit, and --bad the later".to_owned(),
        };
        return refuse(format!("{} is not an ancestor of {}", options.good, options.bad), &hint);
    }
    let listed = checkout.commits_between(&good, &bad)?;
    if listed.len() > MAX_BISECTED {
        let message =
            format!("there are {} commits to search, and the most is {MAX_BISECTED}", listed.len());
        return refuse(message, "give a later commit with --good");
    }
    let numbers: HashMap<_, _> = listed.iter().map(|commit| &commit.id).zip(1..).collect();
    let numbered =
        |parents: &[ObjectId]| parents.iter().filter_map(|it| numbers.get(it)).copied().collect();
    let bisection = Bisection::new(&Vec::from_iter(listed.iter().map(|it| numbered(&it.parents))));
    Ok(([good].into_iter().chain(listed.into_iter().map(|it| it.id)).collect(), bisection))
}

/// What the runs on one commit showed.
struct Visit {
    result: CommitResult,
    /// Whether it failed while another run of the project was on the same machine.
    may_have_clashed: bool,
}

impl Search<'_> {
    /// Tries commits until none that builds is in doubt.
    ///
    /// Probes that share a machine may fail by clashing. So the search is then done again without
    /// such failures, one probe at a time, starting from the commit that the first search found.
    async fn narrow_down(
        &self,
        fault: &Fault,
        start: Bisection,
        max_jobs: usize,
    ) -> Result<Bisection> {
        let (mut quick, mut sure) = (start.clone(), start);
        loop {
            let commits = quick.next_commits(self.free_workers().await?.clamp(1, max_jobs));
            if commits.is_empty() {
                break;
            }
            let passes = quick.passes_needed();
            let visits =
                commits.iter().zip(0..).map(|(&it, job)| self.visit(fault, it, passes, job));
            for (&commit, visit) in commits.iter().zip(join_all(visits).await) {
                let Visit { result, may_have_clashed } = visit?;
                quick.add(commit, result);
                if !may_have_clashed || commits.len() == 1 {
                    sure.add(commit, result);
                }
            }
        }
        let mut found = quick.candidates().pop();
        while let Some(next) = sure.next_commits(1).pop() {
            let commit = found.take().unwrap_or(next);
            sure.add(commit, self.visit(fault, commit, sure.passes_needed(), 0).await?.result);
        }
        Ok(sure)
    }

    /// Runs a commit until the fault shows, or it has passed this often.
    async fn visit(&self, fault: &Fault, commit: usize, passes: u32, job: usize) -> Result<Visit> {
        let (mut rate, mut may_have_clashed) = (Rate::default(), false);
        let (result, what) = loop {
            let probe = match self.run(commit, fault.command(), job).await? {
                Ok(probe) => probe,
                Err(problem) => {
                    break (CommitResult::Unusable, format!("is skipped: {}", problem.message));
                }
            };
            match fault.result_in(&probe) {
                CommitResult::Ran(more) => rate += more,
                CommitResult::LacksTest => {
                    break (CommitResult::LacksTest, "is good: it lacks the test".to_owned());
                }
                CommitResult::Unusable => {
                    let what =
                        format!("is skipped: it does not build, or gives no result ({})", probe.id);
                    break (CommitResult::Unusable, what);
                }
            }
            if rate.failures > 0 {
                may_have_clashed = probe.receipt.is_ok_and(|it| it.details.overlapped);
                break (CommitResult::Ran(rate), format!("is bad ({})", probe.id));
            } else if rate.tries >= passes {
                let times =
                    if rate.tries > 1 { format!(" {} times", rate.tries) } else { String::new() };
                break (CommitResult::Ran(rate), format!("passed{times}"));
            }
        };
        self.prober.note(format!("{:.10} {what}", self.commits[commit]));
        Ok(Visit { result, may_have_clashed })
    }

    /// Finds the tests that fail on the commit `before`, and that the commit `after` lacks.
    async fn renamed_between(&self, before: usize, after: usize) -> Result<Option<Renamed>> {
        let whole = self.prober.whole_command();
        let Ok(earlier) = self.run(before, &whole, 0).await? else { return Ok(None) };
        let failed = earlier.receipt.iter().flat_map(failed_tests);
        let mut tests = Vec::from_iter(failed.map(|(suite, it)| TestId::new(suite, &it.name)));
        if tests.is_empty() {
            return Ok(None);
        }
        let Ok(later) = self.run(after, &whole, 0).await? else { return Ok(None) };
        tests.retain(|test| matches!(later.result_of(test), Probed::Absent));
        Ok((!tests.is_empty()).then(|| Renamed { commit: self.commits[before].clone(), tests }))
    }

    /// Returns the error for a fault that the good commit has too.
    fn good_fails(&self, fault: &Fault) -> Problem {
        let message = format!("{fault} on the good commit too, {:.10}", self.commits[0]);
        let probe = self.requests.borrow().last().map(ToString::to_string).unwrap_or_default();
        let hint = format!(
            "`toki failures {probe}` shows how; give an earlier commit with --good, or another command"
        );
        Problem::new(Code::CannotBisect, message, hint)
    }
}
