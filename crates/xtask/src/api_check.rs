//! Checks a real coordinator against its OpenAPI document, with schemathesis.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toki_model::Digest;

use crate::{
    bench::fleet::Fleet,
    cargo::build_toki,
    schemas::OPENAPI,
    tools::{cached, output, require},
    workspace_root,
};

const SCHEMATHESIS: &str = "4.32.5";
const SETTINGS: &str = include_str!("api_check/schemathesis.toml");

const MANIFEST: &str = "package = { name = 'shop' }\nlib = { path = 'lib.rs', doctest = false }";
const SOURCE: &str = "fn unused() {} #[test] fn passing() {} #[test] fn broken() { panic!() }";
const REPORT: &str = r#"<testsuite>
  <testcase classname="shop" name="flaky" time="1"><flakyFailure/></testcase></testsuite>"#;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The executable to check [default: a debug build of this workspace]
    #[arg(long, value_name = "PATH")]
    toki: Option<PathBuf>,
    /// The seed from which test cases are generated
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many random cases to generate for each route, besides its schema's boundary cases
    #[arg(long, default_value_t = 10)]
    examples: u32,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let toki = match &options.toki {
        Some(toki) => fs::canonicalize(toki).context("cannot find --toki")?,
        None => build_toki()?,
    };
    let schemathesis = install()?;
    let scratch = tempfile::tempdir()?;
    let fleet = Fleet::start(&toki, scratch.path(), &[])?;
    let request = add_sample_data(&fleet, &scratch.path().join("shop"))?;

    let homes = scratch.path().join("homes");
    let coordinator = homes.join("server/coordinator");
    let admin = coordinator.join("admin.json");
    fs::write(scratch.path().join("schemathesis.toml"), SETTINGS)?;
    let status = Command::new(schemathesis)
        .current_dir(scratch.path())
        .env("ADMIN_TOKEN", credential_field(&admin, "token")?)
        .env("CLIENT_TOKEN", credential_field(&homes.join("client/login.json"), "token")?)
        .env("REQUEST", request)
        .env("BLOB", Digest::of(SOURCE.as_bytes()).to_string())
        .env("no_proxy", "127.0.0.1")
        .arg("run")
        .arg(workspace_root().join(OPENAPI))
        .arg(format!("--url=https://{}", credential_field(&admin, "address")?))
        .arg("--tls-verify")
        .arg(coordinator.join("authority.pem"))
        .args([format!("--seed={}", options.seed), format!("--max-examples={}", options.examples)])
        .status()?;
    ensure!(status.success(), "the API and {OPENAPI} disagree");
    Ok(())
}

/// Installs schemathesis into the cache on first use, and returns its path.
fn install() -> Result<PathBuf> {
    let environment = cached(&format!("schemathesis-{SCHEMATHESIS}"), |folder| {
        output(Command::new(require("python3", "python3-venv")?).args(["-m", "venv"]).arg(folder))?;
        let requirement = format!("schemathesis=={SCHEMATHESIS}");
        output(Command::new(folder.join("bin/pip")).args(["install", "--quiet", &requirement]))
            .map(drop)
    })?;
    Ok(environment.join("bin/schemathesis"))
}

/// Makes a run and ingests a report, so that no listing is empty. Returns the request's id.
fn add_sample_data(fleet: &Fleet, checkout: &Path) -> Result<String> {
    output(Command::new("git").args(["init", "--quiet"]).arg(checkout))?;
    for (name, text) in [("Cargo.toml", MANIFEST), ("lib.rs", SOURCE), ("report.xml", REPORT)] {
        fs::write(checkout.join(name), text)?;
    }
    let toki = |line: &str| {
        let mut command = fleet.client();
        command.current_dir(checkout).args(line.split(' '));
        command
    };
    output(&mut toki("--quiet ingest --project shop report.xml"))?;
    let run = toki("--json --project shop --artifact lib.rs cargo test").output()?;
    let summary: Value = serde_json::from_slice(&run.stdout)?;
    ensure!(summary["verdict"] == "failed", "the sample run did not fail a test: {summary}");
    Ok(summary["request"].as_str().context("the summary has no request id")?.to_owned())
}

/// Returns a field of the credential in a file.
fn credential_field(credential: &Path, name: &str) -> Result<String> {
    let credential: Value = serde_json::from_slice(&fs::read(credential)?)?;
    Ok(credential[name].as_str().with_context(|| format!("a credential has no {name}"))?.to_owned())
}
