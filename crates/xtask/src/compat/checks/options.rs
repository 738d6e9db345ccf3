//! Checks that the release refuses the run options that it does not know, and never ignores them.

use std::fs;

use anyhow::Result;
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

/// Toki's exit status for a request that it could not run.
const UNABLE: i32 = 125;

const OPTIONS: [&str; 7] = [
    "--keep target/criterion",
    "--runtime-env SERVER=test",
    "--no-fixed-path",
    "--plain-suites shop::absent",
    "--parallel",
    "--changed",
    "--failed",
];

pub(super) fn check(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop::create(sandbox)?;
    // Neither a variable that is not set nor a usual test variable needs a newer fleet.
    fs::write(sandbox.checkout().join("toki.toml"), "env = ['BLESS']\nruntime-env = ['UNSET']\n")?;
    let refusal = json!({ "code": "version_unsupported" });

    let coordinator = Coordinator::start(sandbox, Release, "")?;
    let old = coordinator.join_worker(Release, "old", "")?;
    let client = coordinator.login(Current, "client", "ada")?;
    for option in OPTIONS {
        let answer = client.json_expecting(UNABLE, &format!("{option} cargo test passes"))?;
        expect_fields("the release's coordinator's answer", &refusal, &answer["error"])?;
    }
    run_with_usual_variables(&client)?;
    stop(old)?;

    let coordinator = coordinator.upgrade("")?;
    let _old = coordinator.start_worker(&sandbox.toki(Release, "old"), "old", "")?;
    for option in OPTIONS {
        let summary = client.json_expecting(UNABLE, &format!("{option} cargo test passes"))?;
        expect_fields("a request for the release's worker", &refusal, &summary)?;
    }
    run_with_usual_variables(&client)?;
    shop.expect_runs(2)?;

    // The release's worker is the warm one, and is passed over. The release cannot read `toki.toml`.
    fs::remove_file(sandbox.checkout().join("toki.toml"))?;
    let _new = coordinator.join_worker(Current, "new", "")?;
    // The last option would leave out the test, which has just passed.
    let summary = client.json(&format!("{} cargo test passes", OPTIONS[..6].join(" ")))?;
    let expected = json!({ "worker": "new", "keep": ["target/criterion"] });
    expect_fields("a request in a mixed fleet", &expected, &summary)?;

    fs::write(sandbox.path("receipt.json"), client.run("receipt last")?)?;
    for line in ["verify ../receipt.json", "show last", "workers"] {
        sandbox.toki(Release, "ada").run(line)?;
    }
    shop.expect_runs(3)
}

/// Makes a passing run with two usual test variables, of which the project wants one in the build.
fn run_with_usual_variables(client: &Toki) -> Result<()> {
    let client = client.clone().with_env("UPDATE_EXPECT", "1").with_env("BLESS", "1");
    client.run("cargo test passes")?;
    let declared = json!([{ "name": "BLESS" }, { "name": "UPDATE_EXPECT" }]);
    let expected = json!({ "inputs": { "declared": declared } });
    expect_fields("the receipt", &expected, &client.json("receipt last")?)
}
