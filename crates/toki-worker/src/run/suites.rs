//! Works out how an attempt's suites are to run, from its options and from earlier runs.

use toki_evidence::{ShardPlan, SuitePlan, suite_globs};
use toki_model::{
    Digest, Digester, ObservationMode, Operation, Problem, Request, RequestOptions, Result,
    Toolchain,
};

use super::context::AttemptContext;

/// Returns the plan. Where an option cannot leave anything out, it adds why to `warnings`.
pub(super) fn plan(
    context: &AttemptContext,
    request: &Request,
    options: &RequestOptions,
    toolchain: &Toolchain,
    warnings: &mut Vec<String>,
) -> Result<SuitePlan> {
    let mut plan = SuitePlan {
        plain: suite_globs(&options.plain_suites)?,
        parallel: options.parallel,
        serial: suite_globs(&options.serial_suites)?,
        failed: options.failed,
        runs_to_the_end: options.allow_quarantined && !options.quarantine.is_empty(),
        is_custom: options.allowed_by.is_some(),
        has_reports: !options.junit.is_empty(),
        ..SuitePlan::default()
    };
    if options.changed {
        match cannot_observe(context, request) {
            Some(why) => warnings.push(format!("--changed leaves nothing out, since {why}")),
            None => plan.changed = Some(tools_digest(context, request, toolchain)),
        }
    }
    if options.needs_suite_history() {
        match context.call(async |client| client.suite_history(&context.assignment.id).await) {
            Ok(history) => plan.history = history,
            Err(problem) if options.member.is_some() => return Err(problem),
            Err(problem) => warnings
                .push(format!("every test runs, since earlier runs cannot be read: {problem}")),
        }
    }
    if let Some(member) = options.member {
        let lacking =
            || Problem::internal(format!("the coordinator has no partition for {member}"));
        let partition = plan.history.partition.take().ok_or_else(lacking)?;
        plan.shard = Some(ShardPlan { member, partition, serial: options.serial_suites.clone() });
    }
    Ok(plan)
}

/// Returns why what the request's suites read cannot be observed, if it cannot.
fn cannot_observe(context: &AttemptContext, request: &Request) -> Option<String> {
    if request.command.operation() != Ok(Operation::CargoTest) {
        return Some("only the suites of `cargo test` are observed".to_owned());
    }
    let observation = context.shared.workspaces.observation();
    (observation.mode != ObservationMode::Observed).then(|| {
        format!("the worker cannot observe tests: {}", observation.reason.unwrap_or_default())
    })
}

/// Returns the digest of the conditions that all of a run's suites share.
fn tools_digest(context: &AttemptContext, request: &Request, toolchain: &Toolchain) -> Digest {
    let platform = context.shared.profile.borrow().platform;
    let mut digester = Digester::new("toki.suite-tools/v1");
    digester.field(platform.to_string()).field(toolchain.digest.as_bytes());
    digester.field(serde_json::to_vec(&request.limits).expect("limits are numbers")).finish()
}
