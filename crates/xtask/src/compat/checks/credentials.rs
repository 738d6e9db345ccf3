//! Checks that the credentials which the release issued and stored mean the same under the current
//! build.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::compat::{
    answers::expect_fields,
    fleet::{Coordinator, stop},
    sandbox::{
        Sandbox, Toki,
        Version::{Current, Release},
    },
    shop::Shop,
};

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    Shop::create(sandbox)?;
    let coordinator = Coordinator::start(sandbox, Release, "")?;
    stop(coordinator.join_worker(Release, "big", "")?)?;
    coordinator.login(Release, "client", "ada")?;
    let invite = coordinator.invite("client", "bob")?;
    let pool_invite = coordinator.admin.run("invite --role worker --name pool --reusable")?;
    let client_token = coordinator.token("client", "ci")?;
    let ingest_token = coordinator.token("ingest", "reports")?;
    let revoked_token = coordinator.token("client", "former")?;
    coordinator.admin.run("revoke former")?;

    // What a credential may not do, as pairs of a token and a command.
    let forbidden = [(&revoked_token, "list"), (&ingest_token, "list"), (&client_token, "audit")];
    let with_token =
        |version, token: &str| sandbox.toki(version, "ci").with_env("TOKI_TOKEN", token);
    let mut refusals = Vec::new();
    for (token, line) in forbidden {
        let (status, error) = with_token(Release, token).status_and_json(line)?;
        ensure!(status != Some(0), "the release allowed a forbidden `toki {line}`");
        refusals.push(json!({ "status": status, "document": error }));
    }

    let coordinator = coordinator.upgrade("")?;
    let _worker = coordinator.start_worker(&sandbox.toki(Current, "big"), "big", "")?;
    expect_subject(&sandbox.toki(Current, "ada"), "ada").context("the stored login")?;
    expect_subject(&with_token(Current, &client_token), "ci").context("the client's token")?;
    with_token(Current, &ingest_token).run("ingest ../junit.xml").context("the ingest token")?;

    let invited = sandbox.toki(Current, "bob");
    invited.run(&format!("login {invite}")).context("the unused invite")?;
    expect_subject(&invited, "bob").context("the unused invite")?;
    let join = format!("--replica one --join {pool_invite}");
    let pool_worker = coordinator.start_worker(&sandbox.toki(Current, "pool"), "pool.one", &join);
    pool_worker.context("the reusable invite")?;

    for ((token, line), expected) in forbidden.into_iter().zip(refusals) {
        let (status, error) = with_token(Current, token).status_and_json(line)?;
        let actual = json!({ "status": status, "document": error });
        expect_fields(&format!("the refusal of `toki {line}`"), &expected, &actual)?;
    }
    Ok(())
}

/// Checks that `client` runs a command on the fleet's worker, under the name `subject`.
fn expect_subject(client: &Toki, subject: &str) -> Result<()> {
    let expected = json!({ "state": "completed", "subject": subject, "worker": "big" });
    expect_fields("the summary", &expected, &client.json("cargo -vV")?)
}
