//! Makes a group's partition from the last whole run of its command.

use globset::{Glob, GlobSet};
use toki_model::{
    FullReceipt, Operation, Partition, Platform, Request, RequestId, Requirements, Result,
    SuiteKind, WithOptions,
};
use toki_wire::TestQuery;

use crate::{
    history::RunCursor,
    publication,
    requests::StoredRequest,
    sql::{Json, Transaction},
};

/// How many of a project's runs are searched. No request is dispatched meanwhile, so a run of another
/// command must cost no query of its own.
const SEARCHED: u32 = 256;
/// How many receipts of the command are read in search of a whole run.
const READ: usize = 8;

/// Returns the partition for a group that will run on `platform`.
pub(super) fn of(
    tx: &mut Transaction<'_>,
    group: &StoredRequest,
    platform: Option<Platform>,
) -> Result<Partition> {
    let StoredRequest { request, options, .. } = group;
    let is_cargo_test = request.command.operation() == Ok(Operation::CargoTest);
    // `--changed` can later leave out only a suite that has passed in one piece.
    let divides_suites = !(options.changed && is_cargo_test);
    let mut partition = Partition::new(options.shards.unwrap_or(1), divides_suites);
    let Some(receipt) = last_run(tx, group, platform)? else { return Ok(partition) };

    let [serial, plain] = [&options.serial_suites, &options.plain_suites].map(|globs| {
        // The worker refuses a glob that is not valid.
        GlobSet::new(globs.iter().filter_map(|glob| Glob::new(glob).ok())).unwrap_or_default()
    });
    let kind = |suite: &str| {
        let has_no_log = plain.is_match(suite) || receipt.details.judged_by.contains_key(suite);
        match serial.is_match(suite) {
            true => SuiteKind::Serial,
            false if is_cargo_test && has_no_log => SuiteKind::Whole,
            false => SuiteKind::Divisible,
        }
    };
    if let Some(run) = &receipt.evidence.run {
        partition.balance(run, &receipt.details, kind);
    }
    Ok(partition)
}

/// Returns the latest receipt of the group's command that reached every test, or else the recent one
/// with the most tests.
fn last_run(
    tx: &mut Transaction<'_>,
    group: &StoredRequest,
    platform: Option<Platform>,
) -> Result<Option<FullReceipt>> {
    let size = |receipt: &FullReceipt| receipt.evidence.run.as_ref().map_or(0, |run| run.selected);
    let mut others = Vec::new();
    for id in recent_runs(tx, &group.request, platform)?.iter().take(READ) {
        let Some(receipt) = publication::receipt(tx, id)? else { continue };
        if receipt.details.not_run.is_empty() && !receipt.was_cut_short() && size(&receipt) > 0 {
            return Ok(Some(receipt));
        }
        others.push(receipt);
    }
    Ok(others.into_iter().rev().max_by_key(size))
}

/// Returns the recent requests that ran the same command on the platform, the latest first. Those that
/// history has not indexed yet are among them.
fn recent_runs(
    tx: &mut Transaction<'_>,
    request: &Request,
    platform: Option<Platform>,
) -> Result<Vec<RequestId>> {
    let digest = |it: &Request| it.command.digest_in(&it.directory);
    let command = digest(request);
    // A receipt is in history before it leaves the backlog, so this order misses none.
    let backlog: Vec<(RequestId, Json<Requirements>, Json<WithOptions<Request>>)> = tx.all(
        "SELECT id, needs, body FROM history_backlog JOIN requests ON id = request
         WHERE history_backlog.problem IS NULL ORDER BY history_backlog.seq DESC LIMIT $1",
        &[&SEARCHED],
    )?;
    let mut found = Vec::new();
    for (id, Json(requirements), Json(WithOptions { base: other, .. })) in backlog {
        let is_there = platform.is_none() || platform == requirements.platform;
        if is_there && other.project == request.project && digest(&other) == command {
            found.push(id);
        }
    }

    let query = TestQuery { platform, ..TestQuery::all_of(request.project.clone()) };
    let mut runs = RunCursor::new(&query);
    for _ in 0..SEARCHED {
        let Some(stored) = runs.next(tx)?.filter(|_| found.len() < READ) else { break };
        let id = stored.run.request.filter(|_| stored.details.command == Some(command));
        found.extend(id.filter(|id| !found.contains(id)));
    }
    Ok(found)
}
