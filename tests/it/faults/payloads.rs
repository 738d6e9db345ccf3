//! Tests of a request's payloads: the outbox that delivers them, and `toki verify`, which reads
//! them.

use std::fs;

use serde_json::{Value, json};

use super::setup::{FaultSetup, text};
use crate::fixture::Lab;

#[test]
fn an_entry_is_delivered_byte_for_byte_until_it_is_acknowledged() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let consumer = setup.fleet.login("consumer", "gin");
    let receipts = [(); 2].map(|()| {
        setup.user.run("cargo -vV").succeeded();
        setup.user.run("receipt last").succeeded().stdout
    });
    let pending = || consumer.run("--json outbox pending").succeeded();
    let delivered = pending();
    assert!(receipts.iter().all(|receipt| delivered.stdout.contains(receipt)), "{delivered}");
    let entries = delivered.json();
    assert_eq!(entries[0]["kind"], "toki.execution");
    let [first, second] = [0, 1].map(|index| format!("outbox ack {}", text(&entries[index], "id")));
    setup.user.assert_fails_with("outbox pending", "forbidden");
    setup.user.assert_fails_with(&first, "forbidden");

    setup.crash_coordinator_at("acknowledged");
    assert_eq!(pending().stdout, delivered.stdout);
    let acknowledging = consumer.spawn(&first);
    setup.wait_for_coordinator_crash();
    acknowledging.kill();

    setup.restart_coordinator();
    assert_eq!(pending().json(), json!([entries[1]]));
    consumer.run(&first).succeeded();
    consumer.run(&second).succeeded();
    setup.restart_coordinator();
    assert_eq!(pending().json(), json!([]));
    assert_eq!(setup.user.run("receipt last").stdout, receipts[1]);
}

#[test]
fn a_selection_that_ends_without_a_result_exports_a_terminal_payload() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let selection = json!({ "tests": [{ "suite": "shop", "name": "visits" }] });
    fs::write(lab.path("select.json"), selection.to_string()).unwrap();
    let submit = |options| text(&setup.user.json(&format!("{options} cargo test")), "request");

    let cancelled = submit("--select ../select.json --detach");
    let controlled_run = setup.controlled.next_run();
    let expired = submit("--select ../select.json --queue-timeout 1s");
    let refused = submit("--select ../select.json --worker nobody");
    let unselected = submit("--worker nobody");
    setup.user.run(&format!("cancel {cancelled}")).succeeded();
    controlled_run.wait_until_gone();

    assert_eq!(setup.payloads(&unselected).len(), 0);
    for (id, state, code) in [
        (&cancelled, "cancelled", "cancelled_by_user"),
        (&expired, "expired", "queue_timeout"),
        (&refused, "refused", "no_matching_worker"),
    ] {
        let [payload] = &setup.payloads(id)[..] else { panic!("not exactly one payload") };
        let said = ["schema", "state", "code"].map(|field| text(payload, field));
        assert_eq!(said, ["toki.terminal", state, code]);
        assert_eq!(payload["selection"], selection);
        assert!(!payload.to_string().contains("verdict"), "{payload}");
        fs::write(lab.path("terminal.json"), payload.to_string()).unwrap();
        setup.user.assert_fails_with("verify ../terminal.json", "invalid_payload");
    }

    let successor = text(&setup.user.json(&format!("retry {cancelled}")), "request");
    setup.controlled.next_run().instruct("pass");
    setup.assert_passes(&successor, &["finished"]);
    assert_eq!(setup.payloads(&cancelled)[0]["schema"], "toki.terminal");
}

#[test]
fn verify_takes_only_a_consistent_pass_for_this_source() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    let user = &setup.user;
    let save =
        |name: &str, payload: &Value| fs::write(lab.path(name), payload.to_string()).unwrap();
    let run = |name, options, order| {
        let client = user.spawn(&format!("{options} cargo test"));
        setup.controlled.next_run().instruct(order);
        client.finish();
        let payload = user.json("receipt last");
        save(name, &payload);
        payload
    };
    let mut passed = run("passed", "", "pass");
    let mut failed = run("failed", "", "fail");
    run("incomplete", "", "quit");
    run("fresh", "--fresh", "pass");

    user.run("verify ../passed").succeeded();
    user.run("verify --require-fresh ../fresh").succeeded();
    user.assert_fails_with("verify --require-fresh ../passed", "not_fresh");
    user.assert_fails_with("verify ../failed", "not_passing");
    user.assert_fails_with("verify ../incomplete", "not_passing");

    failed["evidence"]["verdict"] = json!("passed");
    save("tampered", &failed);
    user.assert_fails_with("verify ../tampered", "invalid_payload");
    fs::write(lab.path("cut"), &passed.to_string()[..500]).unwrap();
    user.assert_fails_with("verify ../cut", "invalid_payload");

    (passed["version"], passed["addedLater"]) = (json!("1.7"), json!(true));
    save("later", &passed);
    user.run("verify ../later").succeeded();
    passed["version"] = json!("2.0");
    save("later", &passed);
    user.assert_fails_with("verify ../later", "version_unsupported");

    setup.repo.write("src/lib.rs", "// edited");
    user.assert_fails_with("verify ../passed", "source_mismatch");
}
