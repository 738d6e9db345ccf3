//! Checks that a command which the release ran with `--key` is the same request under the current
//! build.
//!
//! That holds only if the current client builds an equal request, and the current coordinator gives
//! it the digest that the release stored.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::compat::{
    answers::expect_fields,
    fleet::{Coordinator, stop},
    sandbox::{
        Sandbox,
        Version::{Current, Release},
        text,
    },
    shop::{FAILING_RUN, Shop},
};

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    let worker_options = "--label fast --repo shop=.";
    let coordinator = Coordinator::start(sandbox, Release, "")?;
    let worker = coordinator.join_worker(Release, "big", worker_options)?;
    let mut release = coordinator.login(Release, "client", "ada")?;
    let mut current = sandbox.toki(Current, "ada");
    // The folder is a part of the request.
    release.directory.push("src");
    current.directory.push("src");

    release.run("cargo -vV")?;
    let receipt = release.json("receipt last")?;
    let platform = [text(&receipt, "/platform/os")?, text(&receipt, "/platform/arch")?].join("-");
    let digest = text(&receipt, "/platform/toolchainDigest")?;
    fs::write(sandbox.path("required.json"), r#"{"tests":[{"suite":"shop","name":"passes"}]}"#)?;
    let commit = &shop.commit;
    let lines = [
        // With no options, a new field that is always serialised changes the digest.
        format!("--key plain {FAILING_RUN}"),
        format!(
            "--key options --project till --worker class:fast --platform {platform} \
             --toolchain-digest {digest} --timeout 10m --queue-timeout 20m --env MODE=demo --fresh \
             --artifact report.txt --pull --select ../../required.json \
             cargo test -p shop --manifest-path ../Cargo.toml passes -- --exact"
        ),
        format!("--key commit --commit {commit} --worker big cargo check"),
        format!("--key repo --repo shop --commit {commit} cargo -vV"),
        // The worker may be unable to run these. A refused request has a key too.
        "--key limits --cpus 1 --memory 4GiB --tasks 500 cargo -vV".to_owned(),
        "--key toolchain cargo +1.60.0 clippy --target wasm32-unknown-unknown".to_owned(),
    ];
    let mut originals = Vec::new();
    for line in &lines {
        let (status, summary) = release.status_and_json(line)?;
        ensure!(summary["request"].is_string(), "{}: {summary}", release.describe(line));
        originals.push(json!({ "status": status, "summary": summary }));
    }
    shop.expect_runs(2)?;
    let requests = release.json("list")?;
    stop(worker)?;

    let coordinator = coordinator.upgrade("")?;
    let _worker = coordinator.start_worker(&sandbox.toki(Current, "big"), "big", worker_options)?;
    for (line, original) in lines.iter().zip(&originals) {
        // The release's client may repeat a key after the coordinator's upgrade, too.
        for client in [&current, &release] {
            let (status, summary) = client.status_and_json(line)?;
            ensure!(summary["request"].is_string(), "{}: {summary}", client.describe(line));
            let repeated = json!({ "status": status, "summary": summary });
            expect_fields(&client.describe(line), original, &repeated)?;
        }
    }
    let (_, conflict) = current.status_and_json("--key plain cargo test passes")?;
    let expected = json!({ "error": { "code": "idempotency_conflict" } });
    expect_fields("the answer to another command with a used key", &expected, &conflict)?;
    expect_fields("the list of requests", &requests, &current.json("list")?)?;
    shop.expect_runs(2)
}
