//! The examples at the end of every command's help.

use clap::Command;

/// Example command lines. Each appears in the help of its command and of that command's parents,
/// except `toki` itself.
const EXAMPLES: &[&str] = &[
    "run --fresh -- cargo test --workspace",
    "watch --changed cargo test",
    "list --state running",
    "show last",
    "show last --junit",
    "failures last",
    "wait last",
    "logs last --follow",
    "cancel last",
    "retry last --wait",
    "receipt last",
    "verify receipt.json --require-fresh",
    "verify receipt.json -- cargo test --workspace",
    "artifacts last --out dist",
    "apply last",
    "apply last --diff",
    "fetch last target/doc",
    "source --files",
    "outbox pending --limit 10",
    "outbox ack out-5f0c2a9d41b7e83c6a10d4f2",
    "tests list cart",
    "tests history adds_tax",
    "tests flaky --since 30d",
    "tests failing --branch main",
    "tests slow --limit 5",
    "tests forget db::",
    "triage",
    "triage last --base origin/release",
    "bisect --good v1.2.0 cargo test --workspace",
    "ui",
    "ui last --port 7421",
    "ingest target/nextest/ci/junit.xml --platform linux-x86_64",
    "stress --runs 50 --until-failure cargo test adds_tax",
    "coordinator --listen 0.0.0.0:7420 --advertise build.example:7420",
    "coordinator --config coordinator.toml --check",
    "worker --join INVITE --count 2",
    "workers",
    "workers drain big1",
    "workers resume big1",
    "workspaces",
    "workspaces drop",
    "workspaces drop --all --seeds",
    "toolchain provision",
    "toolchain show",
    "cas verify",
    "cas release",
    "gc --dry-run",
    "backup toki.backup",
    "backup restore toki.backup",
    "backup restore --in-place --config coordinator.toml",
    "invite --role worker --name big1",
    "invite --role worker --name pool --reusable",
    "token --role ingest --name ci",
    "revoke big1",
    "audit --name big1",
    "login INVITE",
    "login ssh://ada@big1",
    "logout",
    "down",
    "init --agents",
    "doctor",
    "mcp",
    "shim install",
    "shim uninstall",
    "completions zsh",
    "openapi",
    "version --json",
];

/// The examples in `toki --help`.
const TOP_LEVEL: &[&str] = &["cargo test", "--json --timeout 10m cargo test -p shop", "logs last"];

/// Returns the examples of the command at `path`, such as `["shim", "install"]`.
pub(crate) fn examples(path: &[&str]) -> Vec<String> {
    let matches_path = |line: &&&str| line.split(' ').take(path.len()).eq(path.iter().copied());
    let lines = if path.is_empty() { TOP_LEVEL } else { EXAMPLES };
    lines.iter().filter(matches_path).map(|line| format!("toki {line}")).collect()
}

/// Adds examples to the help of `command`, which is at `path`, and of all its subcommands.
pub(super) fn with_examples(command: Command, path: &[&str]) -> Command {
    let heading = command.get_styles().get_header();
    let text = examples(path)
        .iter()
        .fold(format!("{heading}Examples:{heading:#}"), |text, line| format!("{text}\n  {line}"));
    command.after_help(text).mut_subcommands(|inner| {
        let name = inner.get_name().to_owned();
        with_examples(inner, &[path, &[&name]].concat())
    })
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::{super::Cli, *};

    fn check(command: &Command, path: &[&str]) {
        assert!(!examples(path).is_empty(), "`toki {}` needs an example", path.join(" "));
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check(inner, &[path, &[inner.get_name()]].concat());
        }
    }

    #[test]
    fn every_command_has_an_example() {
        check(&Cli::command(), &[]);
    }

    #[test]
    fn every_example_is_a_valid_command_line() {
        for line in TOP_LEVEL.iter().chain(EXAMPLES) {
            let parsed = Cli::try_parse_from(["toki"].into_iter().chain(line.split(' ')));
            if let Err(error) = parsed.and_then(Cli::validated) {
                panic!("toki {line}\n{error}");
            }
        }
    }
}
