//! The pages of a machine that is used over SSH.

use super::UiServer;
use crate::fixture::Lab;

#[test]
#[ignore = "needs sshd"]
fn the_pages_show_the_machines_requests_also_after_its_process_has_exited() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.login(&lab.home("laptop").within(lab.library("")));
    let summary = toki.json("cargo check");
    let request = summary["request"].as_str().unwrap();
    let server = UiServer::signed_in(&toki);
    server.get("/").assert_contains(request);
    big1.home.run("down").succeeded();
    server.get("/").assert_contains(request);
}
