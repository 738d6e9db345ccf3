//! Publishes a request's payload and its outbox entry. A request has at most one payload, which is
//! serialised once, here.
//!
//! In SQL, `needs` is a request's requirements.

use serde::Serialize;
use toki_model::{
    ActionId, Code, EntryId, Execution, ExecutionPayload, Exit, Extended, FullReceipt, Hermeticity,
    Input, Inputs, LogLink, PAYLOAD_VERSION, PinnedPlatform, Problem, ReceiptId, RequestDetails,
    RequestId, RequestState, Requirements, Result, RunDetails, RunResult, Schema, TerminalPayload,
    Timestamp, Timings, Trust, millis,
};

use crate::{
    LedgerEvent, blobs, history, logs, quarantine,
    requests::{self, StoredRequest},
    sql::{Json, Transaction},
    suites, workspaces,
};

/// Publishes the receipt of a completed request, stores its result, and queues its tests for
/// history. A group's member gets a receipt, but only the group is in the outbox and in history.
pub(crate) fn export_execution(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    execution: &Execution,
    now: Timestamp,
) -> Result<()> {
    let (Json(Requirements { platform, .. }), queued_at, stored_request): (_, _, StoredRequest) = tx.one(
        "SELECT needs, queued_at, subject, origin, chain, submitted_at, body FROM requests WHERE id = $1",
        &[id],
    )?;
    let attempts = requests::attempts(tx, id)?;
    let (Some(finished), Some(platform)) = (attempts.last().cloned(), platform) else {
        return Err(Problem::internal(format!("{id} completed with no attempt or no platform")));
    };
    let command = execution.containment.usage.wall_ms.value.unwrap_or(0);
    let timings_ms = Timings {
        snapshot: stored_request.origin.snapshot_ms,
        queued: millis(finished.dispatched_at.since(queued_at)),
        prepare: execution.prepare_ms,
        command,
        publish: millis(now.since(finished.began_at.unwrap_or(now))).saturating_sub(command),
    };
    let (is_group, is_member) =
        (stored_request.options.is_group(), stored_request.options.member.is_some());
    let log_length =
        if is_group { logs::length_of_group(tx, id)? } else { logs::length(tx, &finished.id)? };
    let payload = ExecutionPayload {
        schema: Schema::Execution,
        version: PAYLOAD_VERSION.to_owned(),
        receipt: ReceiptId::from(&finished.id),
        asked: request_details(id, &stored_request, execution.observed.clone()),
        published_at: now,
        source: execution.source.clone(),
        workspace: stored_request.request.workspace,
        invalidated: execution.invalidated.clone(),
        compiled: execution.compiled,
        worker: finished.worker,
        platform: PinnedPlatform { platform, toolchain_digest: execution.toolchain.digest },
        toolchain: execution.toolchain.clone(),
        action: ActionId::from(&execution.action_key),
        action_key: execution.action_key,
        hermeticity: Hermeticity::NonHermetic,
        exit: execution.exit,
        attempts,
        evidence: execution.evidence.clone(),
        containment: execution.containment.clone(),
        changed_files: execution.changed_files.clone(),
        artifacts: execution.artifacts.clone(),
        artifacts_problem: execution.artifacts_problem.clone(),
        log: LogLink { href: format!("/v1/requests/{id}/events"), bytes: log_length },
        timings_ms,
        trust: Trust::Observational,
    };
    let payload = FullReceipt { base: payload, details: execution.details.clone() };
    store(tx, id, Schema::Execution, Some(&payload.receipt), &payload)?;
    if !is_group {
        tx.events.push(LedgerEvent::Published(timings_ms));
        blobs::claim_files(tx, execution, now)?;
        suites::passes::store(tx, &payload, &execution.passes)?;
        workspaces::update_costs(tx, &stored_request.request, execution)?;
    }
    if !is_member {
        add_to_outbox(tx, id, now)?;
        if payload.evidence.run.is_some() && !stored_request.options.probe {
            history::enqueue(tx, id)?;
        }
    }
    let mut result = result(&payload);
    if !is_member {
        quarantine::apply(tx, &payload, &stored_request.options, &mut result.details)?;
    }
    tx.run("UPDATE requests SET result = $2 WHERE id = $1", &[id, &Json(result)])
}

/// Publishes a terminal payload, which tells consumers that the tests of a selection manifest will
/// not be reported. It does nothing for a request without a selection.
pub(crate) fn export_terminal(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    state: RequestState,
    problem: &Problem,
    now: Timestamp,
) -> Result<()> {
    // Consumers may already hold a different payload for this request, from before the restore.
    if problem.code == Code::LedgerRestored {
        return Ok(());
    }
    let stored_request = StoredRequest::load(tx, id)?;
    let Some(selection) = stored_request.request.selection.clone() else { return Ok(()) };
    let payload = TerminalPayload {
        schema: Schema::Terminal,
        version: PAYLOAD_VERSION.to_owned(),
        asked: request_details(id, &stored_request, Vec::new()),
        published_at: now,
        state,
        problem: problem.clone(),
        source: stored_request.request.source.identity(),
        selection,
        attempts: requests::attempts(tx, id)?,
        trust: Trust::Observational,
    };
    store(tx, id, Schema::Terminal, None, &payload)?;
    add_to_outbox(tx, id, now)
}

/// Returns whether the request has published a payload.
pub(crate) fn is_exported(tx: &mut Transaction<'_>, id: &RequestId) -> Result<bool> {
    Ok(tx.first::<()>("SELECT 1 FROM payloads WHERE request = $1", &[id])?.is_some())
}

/// Returns the request's receipt, if it has one.
pub(crate) fn receipt(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<FullReceipt>> {
    let sql = "SELECT bytes FROM payloads WHERE request = $1 AND receipt IS NOT NULL";
    tx.first::<Vec<u8>>(sql, &[id])?.map(|bytes| FullReceipt::read(&bytes)).transpose()
}

/// Inserts the payload. A second one for the request violates a primary key, which fails the whole
/// transaction.
fn store(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    kind: Schema,
    receipt: Option<&ReceiptId>,
    payload: &impl Serialize,
) -> Result<()> {
    let bytes = serde_json::to_vec(payload).map_err(Problem::internal)?;
    let insert = "INSERT INTO payloads (request, kind, receipt, bytes) VALUES ($1, $2, $3, $4)";
    tx.run(insert, &[id, &kind, &receipt, &bytes])
}

fn add_to_outbox(tx: &mut Transaction<'_>, id: &RequestId, now: Timestamp) -> Result<()> {
    let insert = "INSERT INTO outbox (id, request, published_at) VALUES ($1, $2, $3)";
    tx.run(insert, &[&EntryId::from(id), id, &now])
}

fn request_details(
    id: &RequestId,
    StoredRequest { subject, submitted_at, request, .. }: &StoredRequest,
    observed: Vec<Input>,
) -> RequestDetails {
    RequestDetails {
        request: id.clone(),
        subject: subject.clone(),
        project: request.project.clone(),
        command: request.command.clone(),
        directory: request.directory.clone(),
        inputs: Inputs { declared: Inputs::of(&request.env), observed },
        submitted_at: *submitted_at,
    }
}

/// Returns the part of a receipt that a request's summary shows.
fn result(payload: &FullReceipt) -> Extended<RunResult, RunDetails> {
    let Exit { ending, exit_code, signal } = payload.exit;
    let (findings, details) = payload.details.summarize(&payload.asked.request, &payload.evidence);
    let base = RunResult {
        ending: Some(ending),
        exit_code,
        signal,
        findings,
        source: Some(payload.source.identity),
        invalidated: payload.invalidated.clone(),
        compiled: payload.compiled,
        receipt: Some(payload.receipt.clone()),
        changed_files: payload.changed_files.iter().map(|file| file.path.clone()).collect(),
        artifacts: u32::try_from(payload.artifacts.len()).ok().filter(|&count| count > 0),
        artifacts_problem: payload.artifacts_problem.clone(),
        timings_ms: Some(payload.timings_ms),
    };
    Extended { base, details }
}
