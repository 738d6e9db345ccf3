//! Puts a value from a newer Toki in every enum position of every answer, payload and request.

mod example;

use std::fmt::Debug;

use schemars::JsonSchema;
use serde_json::{Value, json};
use toki_model::*;
use toki_wire::*;

use crate::example::{Example, NEWER};

/// Returns a receipt that `verify` accepts.
fn passing_receipt() -> Example {
    Example::of::<ExecutionPayload>().with(&[
        ("/version", json!("1.9")),
        ("/signal", Value::Null),
        ("/workspace", json!("fresh")),
        ("/attempts/0/outcome", json!("finished")),
        ("/evidence/run/gaps", json!([])),
        ("/evidence/run/selected", json!(1)),
    ])
}

/// Returns a summary whose exit status is 0.
fn passing_summary() -> Example {
    Example::of::<Summary>().with(&[
        ("/state", json!("completed")),
        ("/signal", Value::Null),
        ("/artifactsProblem", Value::Null),
        ("/allowNoTests", json!(true)),
    ])
}

fn verify(receipt: &[u8]) -> Result<()> {
    let receipt = ExecutionPayload::read(receipt)?;
    receipt.verify(Expectation { source: receipt.source.identity, fresh: true })
}

/// Returns the positions in which an unknown value makes `read` fail. Each error must say to upgrade.
fn failing_positions<T>(example: &Example, read: impl Fn(&[u8]) -> Result<T>) -> Vec<&str> {
    assert_eq!(read(&example.bytes()).err(), None);
    let mut positions = Vec::new();
    for (pointer, bytes) in example.mutations() {
        if let Err(Problem { message, hint, .. }) = read(&bytes) {
            let text = format!("{message}; {hint}");
            assert!(
                text.contains("a newer Toki wrote") && text.contains("upgrade"),
                "{pointer}: {text}"
            );
            positions.push(pointer);
        }
    }
    positions.sort_unstable();
    positions
}

#[track_caller]
fn assert_answer_fails_only_at<T: Tolerant + JsonSchema>(expected: &[&str]) {
    assert_eq!(failing_positions(&Example::of::<T>(), read_answer::<T>), expected);
}

/// Encodes one frame of a stream of events or of a log.
fn frame(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32).to_le_bytes(), body].concat()
}

#[test]
fn an_answer_is_readable_unless_the_callers_own_role_is_unknown() {
    assert_answer_fails_only_at::<Summary>(&[]);
    assert_answer_fails_only_at::<FullSummary>(&[]);
    assert_answer_fails_only_at::<WorkerDetails>(&[]);
    assert_answer_fails_only_at::<Progress>(&[]);
    assert_answer_fails_only_at::<Attempt>(&[]);
    assert_answer_fails_only_at::<AuditEntry>(&[]);
    assert_answer_fails_only_at::<Acknowledgement>(&[]);
    assert_answer_fails_only_at::<Collection>(&[]);
    assert_answer_fails_only_at::<ErrorDocument>(&[]);
    assert_answer_fails_only_at::<Ingested>(&[]);
    assert_answer_fails_only_at::<ProjectOverview>(&[]);
    assert_answer_fails_only_at::<RequestPage>(&[]);
    assert_answer_fails_only_at::<RequestOverview>(&[]);
    assert_answer_fails_only_at::<QueuePage>(&[]);
    assert_answer_fails_only_at::<LostWorker>(&[]);
    assert_answer_fails_only_at::<TestPage>(&[]);
    assert_answer_fails_only_at::<TestResult>(&[]);
    assert_answer_fails_only_at::<FlakyTest>(&[]);
    assert_answer_fails_only_at::<FailingTest>(&[]);
    assert_answer_fails_only_at::<Caller>(&["/role"]);
    assert_answer_fails_only_at::<IssuedInvite>(&["/role"]);
    assert_answer_fails_only_at::<IssuedToken>(&["/role"]);
}

#[test]
fn a_payload_is_readable_unless_its_kind_platform_or_kind_of_source_is_unknown() {
    assert_eq!(
        failing_positions(&passing_receipt(), ExecutionPayload::read),
        ["/platform/arch", "/platform/os", "/schema", "/source/identity"]
    );
    let terminal = Example::of::<TerminalPayload>()
        .with(&[("/schema", json!("toki.terminal")), ("/version", json!("1.9"))]);
    assert_eq!(failing_positions(&terminal, TerminalPayload::read), ["/schema"]);
}

#[test]
fn a_receipt_does_not_pass_if_its_result_depends_on_an_unknown_value() {
    let receipt = passing_receipt();
    assert_eq!(verify(&receipt.bytes()), Ok(()));
    let decisive = [
        "/attempts/0/outcome",
        "/ending",
        "/evidence/run/suites/0/tests/0/outcome",
        "/evidence/verdict",
        "/trust",
    ];
    for (pointer, bytes) in receipt.mutations() {
        let Ok(read) = ExecutionPayload::read(&bytes) else { continue };
        let expected = if decisive.contains(&pointer) {
            assert_eq!(read.evidence.verdict, Some(Verdict::Incomplete), "{pointer}");
            assert_eq!(read.evidence.judge(read.exit), Some(Verdict::Incomplete), "{pointer}");
            Err(Code::VersionUnsupported)
        } else if pointer == "/workspace" {
            Err(Code::NotFresh)
        } else {
            Ok(())
        };
        assert_eq!(verify(&bytes).map_err(|problem| problem.code), expected, "{pointer}");
    }
}

#[test]
fn an_unknown_verdict_without_records_is_incomplete() {
    let receipt = passing_receipt().with(&[("/evidence", json!({ "verdict": NEWER }))]);
    assert_eq!(verify(&receipt.bytes()).unwrap_err().code, Code::VersionUnsupported);
}

#[test]
fn an_unknown_ending_of_a_build_is_no_success() {
    let receipt = passing_receipt().with(&[("/evidence", json!({ "verdict": null }))]);
    let read = ExecutionPayload::read(&receipt.mutated("/ending")).unwrap();
    assert!(!read.exit.is_success() && read.was_cut_short());
    assert_eq!(read.evidence.verdict, None);
}

#[test]
fn an_unknown_state_ending_or_verdict_never_exits_0() {
    for verdict in [json!("passed"), json!("no-tests"), Value::Null] {
        let example = passing_summary().with(&[("/verdict", verdict)]);
        assert_eq!(read_answer::<Summary>(&example.bytes()).unwrap().exit_status(), 0);
        for (pointer, bytes) in example.mutations() {
            let summary: Summary = read_answer(&bytes).unwrap();
            let expected = match pointer {
                "/state" => status::INDETERMINATE,
                "/ending" => status::UNABLE,
                "/verdict" => status::NOT_PROVEN,
                _ => 0,
            };
            assert_eq!(summary.exit_status(), expected, "{pointer}");
            if expected != 0 {
                assert_ne!(summary.result.findings.verdict, Some(Verdict::Passed), "{pointer}");
                assert!(json!(summary).to_string().contains("upgrade Toki"), "{pointer}");
            }
        }
    }
}

#[test]
fn an_unknown_outcome_in_history_is_missing() {
    let result: TestResult = read_answer(&Example::of::<TestResult>().mutated("/outcome")).unwrap();
    assert_eq!(result.outcome, TestOutcome::Missing);
    let flaky: FlakyTest = read_answer(&Example::of::<FlakyTest>().mutated("/recent/0")).unwrap();
    assert_eq!(flaky.recent, [AggregateOutcome::Missing]);
}

#[test]
fn a_newer_worker_is_listed_unless_its_platform_is_unknown() {
    let worker = Example::of::<WorkerStatus>();
    for (pointer, newer) in worker.mutations() {
        let list = [b"[", &newer[..], b",", &worker.bytes(), b"]"].concat();
        let (workers, omitted) = read_list_answer::<WorkerStatus>(&list).unwrap();
        let expected = if pointer.starts_with("/platform/") { (1, 1) } else { (2, 0) };
        assert_eq!((workers.len(), omitted), expected, "{pointer}");
    }
    let newer = worker.with(&[("/capabilities", json!(["doc", NEWER]))]);
    let read: WorkerStatus = read_answer(&newer.bytes()).unwrap();
    assert_eq!(read.profile.capabilities, [Capability::Doc].into());
}

#[test]
fn an_unknown_kind_of_payload_is_left_out_and_the_others_keep_their_bytes() {
    let (id, payload) = (EntryId::from_bits(1), r#"{"z": 1.0,  "a":2}"#);
    let entry = |kind| format!(r#"{{"id":"{id}","kind":"{kind}","payload":{payload}}}"#);
    let list = format!("[{},{}]", entry(NEWER), entry("toki.execution"));
    let (entries, omitted) = read_list_answer::<OutboxEntry>(list.as_bytes()).unwrap();
    assert_eq!((entries.len(), omitted, entries[0].payload.get()), (1, 1, payload));
}

#[test]
fn a_stream_goes_on_past_an_unknown_event_and_an_unknown_state() {
    let mut reader = EventReader::default();
    reader.push(&frame(200, b"newer"));
    reader.push(&frame(0, &Example::of::<Progress>().mutated("/state")));
    reader.push(&frame(2, &passing_summary().mutated("/state")));
    let events: Vec<_> = std::iter::from_fn(|| reader.pop().unwrap()).collect();
    let [Event::Pulse, Event::Progress(progress), Event::End(summary)] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!(
        (progress.state, summary.state),
        (RequestState::Running, RequestState::Indeterminate)
    );
}

#[test]
fn a_log_goes_on_past_an_unknown_frame() {
    let mut known = Vec::new();
    LogReader::default().read(&[frame(200, b"newer"), frame(1, b"out")].concat(), |frame| {
        known.push(frame.encode())
    });
    assert_eq!(known, [frame(1, b"out")]);
}

#[test]
fn an_error_is_read_although_one_of_its_bases_is_not() {
    let mut error = Example::of::<ErrorDocument>();
    error.json["bases"][0][NEWER] = json!(true);
    assert_eq!(read_answer::<ErrorDocument>(&error.bytes()).unwrap().bases, []);
}

#[test]
fn a_value_of_the_wrong_type_is_still_an_error() {
    for pointer in ["", "/ending", "/evidence", "/evidence/run", "/evidence/run/gaps", "/attempts"]
    {
        let receipt = passing_receipt().with(&[("/trust", json!(NEWER)), (pointer, json!(7))]);
        assert_eq!(verify(&receipt.bytes()).unwrap_err().code, Code::InvalidPayload, "{pointer}");
    }
}

#[track_caller]
fn assert_refused<T: Debug>(example: &Example, read: impl Fn(&[u8]) -> Result<T>) {
    read(&example.bytes()).unwrap();
    assert_ne!(example.mutations().count(), 0);
    for (pointer, bytes) in example.mutations() {
        read(&bytes).expect_err(pointer);
    }
}

#[test]
fn requests_refuse_unknown_values() {
    assert_refused(&Example::of::<Submission>(), read_strictly::<Submission>);
    assert_refused(&Example::of::<RetryOptions>(), read_strictly::<RetryOptions>);
    assert_refused(&Example::of::<InviteOptions>(), read_strictly::<InviteOptions>);
}

#[test]
fn a_coordinator_refuses_unknown_values_from_a_worker() {
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let decode = |message: Value| ToCoordinator::decode(message.to_string().as_bytes());
    assert_refused(&Example::of::<WorkerProfile>(), |profile| {
        decode(json!({ "describe": parse(profile) }))
    });
    assert_refused(&Example::of::<Evidence>(), |evidence| {
        let mut execution = json!(Execution::example());
        execution["evidence"] = parse(evidence);
        let fence = Fence {
            attempt: AttemptId::from_bits(1),
            lease: LeaseId::from_bits(1),
            epoch: Epoch(1),
        };
        decode(
            json!({ "report": { "fence": fence, "outcome": { "finished": execution }, "logLength": 0 } }),
        )
    });
}
