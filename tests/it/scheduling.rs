//! Tests draining, and the limit on a subject's queue.

use crate::fixture::Lab;

#[test]
fn a_drained_machine_finishes_its_run_and_then_takes_nothing_until_it_is_resumed() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let mut fleet = lab.fleet("");
    let _worker = fleet.worker("big", "--count 2");
    let toki = fleet.login("client", "ada").within(&repo);
    let first = toki.detach("cargo test");
    let controlled_run = controlled.next_run();

    toki.assert_fails_with("workers drain big", "forbidden");
    fleet.admin.assert_fails_with("workers drain bog", "not_found");
    assert_eq!(fleet.admin.json("workers drain big")["drained"], "big");
    let listed = toki.run("workers").succeeded().stdout;
    assert!(listed.contains(&format!("draining, busy with {first}")), "{listed}");
    let second = toki.detach("cargo -vV");
    controlled_run.let_pass();
    let source = &toki.await_state(&first, "completed")["source"];

    fleet.start("--max-queued-per-subject 1");
    toki.assert_fails_with("--detach cargo -vV", "queue_full");
    let big = crate::fixture::until("the worker is back", || {
        Some(toki.json("workers")[0].take()).filter(|big| big["state"] == "drained")
    });
    assert_eq!(big["warm"][0]["source"], *source);
    assert_eq!(toki.json(&format!("show {second}"))["state"], "queued");
    fleet.admin.run("workers resume big").succeeded();
    toki.run(&format!("wait {second}")).succeeded();
}
