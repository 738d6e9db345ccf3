//! Lists the tests of a nextest run first, so that `--failed` and `--shards` can choose among them.

use std::{
    io::{self, Write},
    ops::ControlFlow::{self, Break, Continue},
    path::Path,
    process::{Command, ExitStatus, Stdio},
};

use toki_cargo::{CargoArgs, GivenOption};
use toki_model::Member;

use super::{NextestListing, NextestSelection};
use crate::{
    ShardPlan,
    hook::{context::cannot_start, history_files, json_file},
    suite_globs,
};

/// The file in the hooks' folder that holds the chosen tests.
pub(super) const FILE: &str = "selection.json";

/// The options of `cargo nextest run` that `cargo nextest list` lacks, or has in another sense.
const RUN_ONLY: [&str; 23] = [
    "--debugger",
    "--fail-fast",
    "--failure-output",
    "--final-status-level",
    "--flaky-result",
    "--hide-progress-bar",
    "--max-fail",
    "--max-progress-running",
    "--message-format",
    "--message-format-version",
    "--no-capture",
    "--no-fail-fast",
    "--no-input-handler",
    "--no-output-indent",
    "--no-tests",
    "--retries",
    "--show-progress",
    "--status-level",
    "--stress-count",
    "--stress-duration",
    "--success-output",
    "--test-threads",
    "--tracer",
];

/// Builds and lists the tests of `nextest run ARGS`, and saves those that are to run. Returns the
/// arguments that run them, or else the status to end with. `nextest` is the real one, with no arguments yet.
pub(super) fn narrow(
    folder: &Path,
    args: &CargoArgs,
    shard: Option<&ShardPlan>,
    mut nextest: Command,
) -> io::Result<ControlFlow<ExitStatus, CargoArgs>> {
    let listing = args.without(|option| is_any(option, &RUN_ONLY));
    let listing = listing.with_options(&["--message-format=json"]);
    nextest.args(["nextest", "list"]).args(&listing.words()[2..]).stderr(Stdio::inherit());
    let listed = nextest.output().map_err(|error| cannot_start(&nextest, &error))?;
    // With `--cargo-message-format`, Cargo's own messages come first.
    let start = memchr::memrchr(b'\n', listed.stdout.trim_ascii_end()).map_or(0, |end| end + 1);
    let (messages, json) =
        listed.stdout.split_at(if listed.status.success() { start } else { listed.stdout.len() });
    io::stdout().write_all(messages)?;
    if !listed.status.success() || shard.is_some_and(|shard| shard.member == Member::Build) {
        return Ok(Break(listed.status));
    }

    let mut selection = NextestSelection::of(&serde_json::from_slice::<NextestListing>(json)?);
    if let Some(shard) = shard {
        selection.keep_portions(shard, &suite_globs(&shard.serial).map_err(io::Error::other)?);
    }
    selection.keep_owed(|suite| history_files::past_suite(folder, suite).passed);
    json_file::save(folder, FILE, &selection)?;

    // Cargo has said all that it has to say.
    let of_cargo = ["--cargo-quiet", "--cargo-verbose", "--cargo-message-format", "--timings"];
    let quiet =
        args.without(|option| is_any(option, &of_cargo)).with_options(&["--cargo-quiet"; 2]);
    let users = Vec::from_iter(args.values("--filterset").map(|it| format!("({it})")));
    let users = if users.is_empty() { "all()".to_owned() } else { users.join("|") };
    let Some(filtersets) = selection.filtersets(&users) else { return Ok(Continue(quiet)) };
    let words = Vec::from_iter(filtersets.iter().map(|it| format!("--filterset={it}")));
    let words = Vec::from_iter(words.iter().map(String::as_str).chain(["--no-tests=pass"]));
    Ok(Continue(
        quiet.without(|it| is_any(it, &["--filterset", "--no-tests"])).with_options(&words),
    ))
}

fn is_any(option: &GivenOption, names: &[&str]) -> bool {
    names.iter().any(|name| option.is(name))
}

#[test]
#[ignore = "needs nextest"]
fn the_listing_gets_only_options_that_nextest_list_has() {
    let help = Command::new("cargo").args(["nextest", "list", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    // No command with one of these is narrowed.
    let others = ["--rerun", "--no-run"];
    for option in toki_cargo::Subcommand::NextestRun.options().map(|option| option.name()) {
        assert!(
            RUN_ONLY.contains(&option) || others.contains(&option) || help.contains(option),
            "{option}"
        );
    }
}
