//! Tests which roles may call each route, and which protocol versions work together.

use serde_json::{Value, json};
use toki_client::Credential;
use toki_coordinator::{Access, Route, routes};
use toki_model::{Code, Digest, Fence, Outcome, Problem, ProcessId, Role};
use toki_wire::{Protocols, ToCoordinator, ToWorker};

use super::peer::Peer;
use crate::fixture::{Fleet, Lab};

/// Creates a credential, and returns its bearer token.
pub(super) fn bearer(lab: &Lab, fleet: &Fleet<'_>, role: Role, name: &str) -> String {
    let invite = fleet.invite(role.as_str(), name).parse().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let joined = runtime.block_on(Credential::join(&invite, None, &lab.path(name)));
    joined.unwrap().0.token.expose().to_owned()
}

/// Builds a worker's `hello` message, with the profile of the fleet's first worker.
fn hello(fleet: &Fleet<'_>, protocols: Protocols) -> Value {
    json!({
        "protocols": protocols,
        "number": 1,
        "holder": ProcessId::from_bits(1),
        "seat": Digest::of(b"seat"),
        "profile": fleet.admin.json("workers")[0],
    })
}

#[test]
fn every_route_refuses_invalid_credentials_and_each_wrong_role() {
    /// The routes that need no bearer token. Each gives its reason where it is defined.
    const OPEN: [&str; 1] = ["/v1/join"];
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let revoked = bearer(&lab, &fleet, Role::Admin, "former");
    fleet.admin.run("revoke former").succeeded();
    let bearer_of = |role| bearer(&lab, &fleet, role, &format!("{role}1"));
    let mut tokens: Vec<_> = Role::ALL.iter().map(|&role| (role, bearer_of(role))).collect();

    for Route { method, path, access, .. } in routes() {
        let Access::Roles(roles) = access else {
            assert!(OPEN.contains(&path), "{path} is open to anybody");
            continue;
        };
        let parts = path.split('/').map(|part| if part.starts_with('{') { "f" } else { part });
        let route = format!("{method} {}", parts.collect::<Vec<_>>().join("/"));
        let mut peer = Peer::of(&fleet);
        let bare = peer.write(format!("{route} HTTP/1.1\r\nhost: toki\r\n\r\n")).response();
        assert_eq!(bare.refusal(), (401, "unauthenticated"), "{route}");
        assert_eq!(peer.call(&route, "guess", "").refusal(), (401, "unauthenticated"), "{route}");
        assert_eq!(
            peer.call(&route, &revoked, "").refusal(),
            (401, "credential_revoked"),
            "{route}"
        );
        for (role, token) in &mut tokens {
            let response = Peer::of(&fleet).call(&route, token, "");
            if roles.contains(role) {
                assert!(![401, 403].contains(&response.status), "{route} as {role}: {response:?}");
            } else {
                assert_eq!(response.refusal(), (403, "forbidden"), "{route} as {role}");
            }
            if route == "DELETE /v1/credential" {
                *token = bearer_of(*role);
            }
        }
    }
}

#[test]
fn the_coordinators_own_name_keeps_its_role_and_a_restart_renews_its_credential() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let ada = fleet.login("admin", "ada");
    ada.run("revoke admin").succeeded();
    fleet.admin.assert_fails_with("workers", "credential_revoked");
    ada.assert_fails_with("invite --role worker --name admin", "name_taken");
    ada.assert_fails_with("token --role client --name admin", "name_taken");
    fleet.start("");
    ada.assert_fails_with("revoke ada", "forbidden");
    fleet.admin.run("revoke ada").succeeded();
}

#[test]
fn another_subject_cannot_cancel_retry_or_report_on_a_run() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet("--lease 1h");
    let _worker = fleet.worker("big1", "");
    let ada = fleet.login("client", "ada").within(&repo);
    let id = ada.detach("cargo test");
    let controlled_run = controlled.next_run();

    let bob = fleet.login("client", "bob");
    bob.assert_fails_with(&format!("cancel {id}"), "forbidden");
    bob.assert_fails_with(&format!("retry {id}"), "forbidden");

    // The other worker knows all that the lease's holder does: the attempt, lease and epoch.
    let ledger = rusqlite::Connection::open(fleet.admin.path.join("coordinator/ledger.sqlite"));
    let fence = ledger.unwrap().query_row("SELECT id, lease, epoch FROM attempts", [], |row| {
        let (attempt, lease) = (row.get::<_, String>(0)?, row.get::<_, String>(1)?);
        let epoch = toki_model::Epoch(row.get(2)?);
        Ok(Fence { attempt: attempt.parse().unwrap(), lease: lease.parse().unwrap(), epoch })
    });
    let fence = fence.unwrap();
    let token = bearer(&lab, &fleet, Role::Worker, "big2");
    let mut other = Peer::of(&fleet).session(&token, &hello(&fleet, Protocols::OURS));
    assert!(matches!(other.receive(), ToWorker::Welcome { .. }));
    other.send(&ToCoordinator::Log { fence: fence.clone(), offset: 0, bytes: b"forged".to_vec() });
    let outcome = Outcome::Failed(Problem::internal("forged"));
    for message in [
        ToCoordinator::Renew { fence: Some(fence.clone()) },
        ToCoordinator::Begin { fence: fence.clone(), serial: 1, toolchain: Digest::of(b"tools") },
        ToCoordinator::Confirm { grant: fence.clone() },
        ToCoordinator::Report { fence, outcome, log_length: 0 },
    ] {
        let response = other.send(&message).receive();
        assert!(
            matches!(response, ToWorker::Void { .. } | ToWorker::Settled { .. }),
            "{response:?}"
        );
        assert_eq!(ada.json(&format!("show {id}"))["state"], "running", "{message:?}");
    }

    controlled_run.let_pass();
    let summary = ada.run(&format!("--json wait {id}")).succeeded().json();
    assert_eq!((&summary["worker"], &summary["attempts"]), (&json!("big1"), &json!(1)));
    assert!(!ada.run(&format!("logs {id}")).stdout.contains("forged"));
    bob.assert_fails_with(&format!("retry {id}"), "forbidden");
}

#[test]
fn a_peer_with_a_shared_protocol_is_served_and_any_other_is_told_what_to_upgrade() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big1", "");
    let [worker, client] = [(Role::Worker, "big2"), (Role::Client, "ada")]
        .map(|(role, name)| bearer(&lab, &fleet, role, name));
    let Protocols { min, max } = Protocols::OURS;

    for (min, max, expected) in [
        (min - 1, min, Ok(min)),
        (max, max + 1, Ok(max)),
        (max + 1, max + 2, Err("upgrade Toki on the coordinator")),
        (min - 1, min - 1, Err("upgrade Toki on the worker")),
    ] {
        let mut hello = hello(&fleet, Protocols { min, max });
        hello["gpus"] = json!(8);
        hello["profile"]["sandbox"] = json!("none");
        match Peer::of(&fleet).session(&worker, &hello).receive() {
            ToWorker::Welcome { protocol, .. } => assert_eq!(Ok(protocol), expected),
            ToWorker::Dismissed(Problem { code: Code::VersionUnsupported, hint, .. }) => {
                assert_eq!(Err(hint.as_str()), expected);
            }
            other => panic!("{other:?}"),
        }
        let stated = format!("toki-protocol: {min}-{max}");
        let response = Peer::of(&fleet).begin("GET /v1/requests", &client, &[&stated]).response();
        assert_eq!(
            response.refusal(),
            expected.map_or((400, "version_unsupported"), |_| (200, ""))
        );
    }
}
