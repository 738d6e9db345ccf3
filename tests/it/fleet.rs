//! Tests a fleet: a coordinator, workers and clients, each with its own home.

use serde_json::json;
use toki_model::Platform;
use toki_wire::Invite;

use crate::fixture::Lab;

#[test]
fn a_logged_in_client_runs_on_the_worker_that_it_selects() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    // Large and incompressible, so that it is uploaded separately from the submission.
    repo.write(
        "data.bin",
        std::iter::repeat_with(toki_client::random::<256>).take(1024).flatten().collect::<Vec<_>>(),
    );
    let fleet = lab.fleet("");
    let _workers = [fleet.worker("big1", "--label big"), fleet.worker("small1", "--count 2")];
    let toki = fleet.login("client", "laptop").within(&repo);

    let summary = toki.json("--worker class:big cargo test");
    assert_eq!(
        [&summary["verdict"], &summary["worker"], &summary["subject"]],
        ["passed", "big1", "laptop"]
    );
    assert_eq!(toki.json("cargo test")["worker"], "big1", "the warm one is preferred");
    assert!(
        toki.json("--worker small1 cargo -vV")["worker"].as_str().unwrap().starts_with("small1")
    );
    assert!(!toki.path.join("local").exists());

    assert_eq!(toki.json("--local cargo -vV")["worker"], "local");
    toki.run("logout").succeeded();
    assert_eq!(toki.json("workers")[0]["name"], "local");
}

#[test]
fn when_no_worker_fits_each_gives_its_reason_and_nothing_is_built_here() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let toki = fleet.login("client", "laptop").within(lab.library(""));
    toki.assert_fails_with("cargo test", "no_matching_worker");
    let _workers = [fleet.worker("big1", ""), fleet.worker("big2", "")];

    let ran = toki.run("--platform windows-aarch64 cargo test").exited(125);
    for worker in ["big1", "big2"] {
        assert!(
            ran.stderr.contains(&format!(
                "{worker}  is {}, not windows-aarch64",
                Platform::host().unwrap()
            )),
            "{ran}"
        );
    }
    toki.assert_fails_with(
        "--detach --platform windows-aarch64 cargo test",
        "required_platform_unavailable",
    );
    toki.assert_fails_with("--worker class:gpu cargo test", "no_matching_worker");
    toki.assert_fails_with("cargo doc", "no_matching_worker");
    assert!(!toki.path.join("local").exists());
}

#[test]
fn each_platform_gets_a_request_and_the_first_failure_is_the_status() {
    let lab = Lab::new();
    let host = Platform::host().unwrap();
    let toki = lab.home("user").within(lab.library(""));
    let line = format!("--platform {host} --platform windows-aarch64 cargo -vV");
    assert!(
        toki.run(&line)
            .exited(125)
            .stdout
            .lines()
            .all(|line| line.starts_with(&format!("[{host}] ")))
    );
    let summaries = toki.json(&line);
    assert_eq!([&summaries[0]["state"], &summaries[1]["state"]], ["completed", "refused"]);
}

#[test]
fn an_error_on_one_platform_keeps_the_summaries_of_the_others() {
    let lab = Lab::new();
    let host = Platform::host().unwrap();
    let toki = lab.home("user").within(lab.library(""));
    // The artefact cannot be delivered, because a file is in the way.
    std::fs::write(lab.path("out"), "").unwrap();
    let platforms = format!("--platform {host} --platform windows-aarch64");
    let line = format!("--json {platforms} --artifact Cargo.toml --out ../out cargo -vV");
    let document = toki.run(&line).exited(125).json();
    let message = document["error"]["message"].as_str().unwrap();
    assert!(message.starts_with(&format!("[{host}] ")), "{document}");
    assert_eq!(document["runs"][0]["code"], "required_platform_unavailable", "{document}");
}

#[test]
fn an_invite_works_once_for_its_role_and_its_coordinator() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let (client, worker) = (fleet.invite("client", "laptop"), fleet.invite("worker", "big1"));
    let home = lab.home("laptop");

    let problem = home.assert_fails_with("login big1", "invalid_invite").to_string();
    assert!(problem.contains("toki invite") && problem.contains("ssh://HOST"), "{problem}");
    home.assert_fails_with(&format!("login {worker}"), "wrong_role");
    home.assert_fails_with(&format!("worker --join {client}"), "wrong_role");
    home.assert_fails_with("worker", "unauthenticated");
    let mut altered: Invite = client.parse().unwrap();
    altered.secret = toki_model::Secret::from_bytes([0; 32]);
    home.assert_fails_with(&format!("login {}", altered.expose()), "invalid_invite");

    let stranger = lab.home("stranger").spawn("coordinator --listen 127.0.0.1:0");
    let mut misdirected: Invite = client.parse().unwrap();
    misdirected.endpoint.address =
        stranger.wait_for_stderr("listening on ").split(',').next().unwrap().parse().unwrap();
    home.assert_fails_with(&format!("login {}", misdirected.expose()), "certificate_mismatch");

    assert_eq!(home.json(&format!("login {client}"))["subject"], "laptop");
    lab.home("thief").assert_fails_with(&format!("login {client}"), "invite_used");
    let brief = fleet.admin.json("invite --role client --name late --expires 1ms");
    home.assert_fails_with(
        &format!("login {}", brief["invite"].as_str().unwrap()),
        "invite_expired",
    );
    assert_eq!(home.json("list"), json!([]), "a failed login keeps the previous one");
    fleet.admin.assert_fails_with("invite --role worker --name laptop", "name_taken");
}

#[test]
fn revoking_ends_live_connections() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet("");
    let worker = fleet.worker("big1", "");
    let toki = fleet.login("client", "laptop").within(&repo);
    let client = toki.spawn("cargo test");
    let controlled_run = controlled.next_run();

    fleet.admin.run("revoke laptop").succeeded();
    assert!(client.finish().exited(125).stderr.contains("credential_revoked"));
    toki.assert_fails_with("cargo test", "credential_revoked");
    fleet.admin.run("revoke big1").succeeded();
    assert!(worker.finish().exited(125).stderr.contains("credential_revoked"));
    controlled_run.wait_until_gone();
    lab.home("big1").assert_fails_with("worker", "credential_revoked");
    fleet.admin.assert_fails_with("revoke nobody", "not_found");
}

#[test]
fn a_client_cannot_change_another_subjects_request_or_administer_the_fleet() {
    let lab = Lab::new();
    let repo = lab.library("");
    let fleet = lab.fleet("");
    let [owner, other] = ["owner", "other"].map(|name| fleet.login("client", name).within(&repo));
    let request = owner.json("--key same cargo test")["request"].as_str().unwrap().to_owned();
    for line in [
        &format!("cancel {request}"),
        &format!("retry {request}"),
        "invite --role admin --name me",
        "outbox pending",
    ] {
        other.assert_fails_with(line, "forbidden");
    }
    assert_ne!(other.json("--key same cargo test")["request"], request);
    fleet.login("consumer", "gate").within(&repo).assert_fails_with("cargo test", "forbidden");
}

#[test]
fn with_the_coordinator_gone_a_login_fails_and_builds_nothing_here() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let toki = fleet.login("client", "laptop").within(lab.library(""));
    fleet.kill_coordinator();
    let ran = toki.with("TOKI_RECONNECT_TIMEOUT", "1ms").run("cargo test").exited(125);
    assert!(ran.stderr.contains(&fleet.address) && ran.stderr.contains("--local"), "{ran}");
    assert!(!toki.path.join("local").exists());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs namespaces and iproute2"]
fn a_worker_in_its_own_network_namespace_connects_to_the_coordinator() {
    use crate::fixture::{Process, isolated_command};

    const SCRIPT: &str = r#"
        set -eu
        mount -t tmpfs tmpfs /run
        ip netns add far
        ip link add near type veth peer name far netns far
        ip link set lo up
        ip address add 10.0.0.1/24 dev near
        ip link set near up
        ip -n far address add 10.0.0.2/24 dev far
        ip -n far link set far up
        mkfifo /run/log
        exec 3<>/run/log

        export TOKI_HOME="$HOMES/server"
        "$TOKI" coordinator --listen 0.0.0.0:7420 --advertise 10.0.0.1:7420 2>&3 &
        grep -q 'listening on' <&3
        worker=$("$TOKI" invite --role worker --name far1)
        client=$("$TOKI" invite --role client --name laptop)
        TOKI_HOME="$HOMES/far" nsenter --net=/run/netns/far "$TOKI" worker --join "$worker" 2>&3 &
        grep -q 'connected to the coordinator' <&3

        export TOKI_HOME="$HOMES/laptop"
        "$TOKI" login "$client"
        "$TOKI" cargo test -- --nocapture
    "#;
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn looks() { print!("{}", std::fs::read_to_string("/proc/net/dev").unwrap()); }"#);
    let mut command = isolated_command("unshare");
    command
        .args("--map-root-user --net --pid --kill-child --mount-proc sh -c".split(' '))
        .arg(SCRIPT);
    command
        .env("TOKI", env!("CARGO_BIN_EXE_toki"))
        .env("HOMES", lab.path("homes"))
        .current_dir(&repo);
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin");

    let ran = Process::start(command).finish().succeeded();
    assert!(ran.stdout.contains("far:") && !ran.stdout.contains("near:"), "{ran}");
    assert!(ran.stderr.contains("warm on far1"), "{ran}");
}
