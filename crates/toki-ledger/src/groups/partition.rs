//! Makes a group's partition from the last whole run of its command.

use globset::{Glob, GlobSet};
use toki_model::{FullReceipt, Operation, Partition, Platform, Result, SuiteKind};
use toki_wire::TestQuery;

use crate::{history::RunCursor, publication, requests::StoredRequest, sql::Transaction};

/// How many of a project's runs are searched. No request is dispatched meanwhile, so a run of another
/// command must cost no query of its own.
const SEARCHED: usize = 256;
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
    let query = TestQuery { platform, ..TestQuery::all_of(group.request.project.clone()) };
    let (mut runs, mut others) = (RunCursor::new(&query), Vec::new());
    let command = group.request.command.digest_in(&group.request.directory);
    let size = |receipt: &FullReceipt| receipt.evidence.run.as_ref().map_or(0, |run| run.selected);
    for _ in 0..SEARCHED {
        let Some(stored) = runs.next(tx)?.filter(|_| others.len() < READ) else { break };
        let is_same = stored.details.command == Some(command);
        let Some(id) = stored.run.request.as_ref().filter(|_| is_same) else { continue };
        let Some(receipt) = publication::receipt(tx, id)? else { continue };
        if receipt.details.not_run.is_empty() && !receipt.was_cut_short() && size(&receipt) > 0 {
            return Ok(Some(receipt));
        }
        others.push(receipt);
    }
    Ok(others.into_iter().rev().max_by_key(size))
}
