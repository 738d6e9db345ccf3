//! Combines the results of one command's runs, of which there is one for each platform.

use serde::Serialize;
use toki_model::{Problem, Result};
use toki_run::{RunOutcome, RunPlan};

/// The result of a command that Toki could not run or deliver on some platform. Serialised, it is an
/// error document.
#[derive(Serialize)]
pub(crate) struct RunFailure {
    /// The first platform's error, with the messages of any others as further lines.
    pub(crate) error: Problem,
    /// The outcomes on the platforms that had no error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) runs: Vec<RunOutcome>,
}

impl RunFailure {
    /// Returns the error, with a further line for each of the other platforms' requests.
    pub(crate) fn into_problem(self) -> Problem {
        let Self { mut error, runs } = self;
        for RunOutcome { summary, .. } in runs {
            let platform = summary.platform.map(|it| format!("[{it}] ")).unwrap_or_default();
            error.message += &format!("\n{platform}{} is {}", summary.request, summary.state);
            if !summary.state.is_active() {
                error.message += &format!(", with exit status {}", summary.exit_status());
            }
        }
        error
    }
}

/// Returns the text that starts each line about `plan`: its platform, if `plans` are several.
pub(crate) fn prefix(plan: &RunPlan, plans: &[RunPlan]) -> String {
    match plan.submission.request.required_platform {
        Some(platform) if plans.len() > 1 => format!("[{platform}] "),
        _ => String::new(),
    }
}

/// Returns the outcomes of `plans`, given the result of each.
pub(crate) fn combine(
    plans: &[RunPlan],
    results: Vec<Result<RunOutcome>>,
) -> Result<Vec<RunOutcome>, RunFailure> {
    let (mut runs, mut error) = (Vec::new(), None::<Problem>);
    for (plan, result) in plans.iter().zip(results) {
        match result {
            Ok(outcome) => runs.push(outcome),
            Err(problem) => {
                let message = prefix(plan, plans) + &problem.message;
                match &mut error {
                    Some(first) => first.message += &format!("\n{message}"),
                    None => error = Some(Problem { message, ..problem }),
                }
            }
        }
    }
    match error {
        Some(error) => Err(RunFailure { error, runs }),
        None => Ok(runs),
    }
}
