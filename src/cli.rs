//! Defines and parses the command line. The doc comments on commands and options are the text of
//! `--help`.

mod daemons;
mod examples;
mod groups;
mod history;
mod run;
mod shim;
mod ssh;
mod storage;
mod values;
mod verify;
mod workspaces;

use std::{env, path::PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use toki_model::{AttemptId, Code, EntryId, Problem, Program, RequestState, Role, Subject, status};

pub(crate) use self::{
    daemons::{CoordinatorOptions, LogFormat, SupervisionOptions, WorkerOptions},
    history::{
        BisectOptions, HistoryFilter, IngestOptions, StressOptions, TestsCommand, TriageOptions,
    },
    run::RunOptions,
    shim::Shim,
    ssh::{RELAY, RelayOptions, TUNNEL, TunnelOptions},
    storage::{BackupCommand, BackupOptions, BlobOptions, StateOptions},
    values::{Allowance, Cpus, KeptPath, Shards, Size, Span, Switch, nearest},
    verify::VerifyOptions,
    workspaces::WorkspacesCommand,
};
#[cfg(test)]
pub(crate) use self::{examples::examples, groups::GROUPS};
use crate::{console::Console, project::LocalProject};

/// The name of the hidden command that runs the background process.
pub(crate) const BACKGROUND: &str = "__background";

/// Runs `cargo test` on a worker, against exactly your source, and records what ran in a receipt.
#[derive(Debug, Parser)]
#[command(
    name = "toki",
    version,
    arg_required_else_help = true,
    override_usage = "toki [OPTIONS] cargo|rustc|node [ARGS]...\n       toki <COMMAND>"
)]
pub(crate) struct Cli {
    /// Print one JSON document on stdout, and nothing else
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Suppress Toki's own messages, except errors
    #[arg(long, short, global = true)]
    pub(crate) quiet: bool,
    /// Run on this machine even if logged in to a fleet
    #[arg(long, global = true)]
    pub(crate) local: bool,
    /// Started by Toki itself: cancel the parent process's requests when stdin closes
    #[arg(long = crate::parent_watch::OPTION, hide = true)]
    pub(crate) parent_watch: bool,
    #[command(flatten)]
    pub(crate) run: RunOptions,
    #[command(subcommand)]
    pub(crate) command: Command,
}

/// The commands of `toki`. Each visible one also needs a place in `groups.rs` and an example.
#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run cargo, rustc or node on a worker, and stream its output
    Run {
        #[command(flatten)]
        options: Box<RunOptions>,
        /// cargo, rustc or node, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        line: Vec<String>,
    },
    /// Run a command again whenever the source changes
    Watch {
        #[command(flatten)]
        options: Box<RunOptions>,
        /// cargo, rustc or node, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        line: Vec<String>,
    },
    /// List requests, newest first
    List {
        /// Maximum number of requests to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
        /// List only requests in this state
        #[arg(long)]
        state: Option<RequestState>,
    },
    /// Show a request's state, test failures and compiler errors
    Show {
        #[command(flatten)]
        request: RequestArg,
        /// Print the test results as JUnit XML
        #[arg(long, conflicts_with = "json")]
        junit: bool,
        /// Print Markdown, for a pull request or a CI job's summary
        #[arg(long, conflicts_with_all = ["json", "junit"])]
        markdown: bool,
    },
    /// Print every failed test and compiler error of a request in full
    Failures(RequestArg),
    /// Wait for a request, and exit with its status
    Wait {
        #[command(flatten)]
        request: RequestArg,
        /// Exit 0 instead of 4 if no test ran
        #[arg(long)]
        allow_no_tests: bool,
    },
    /// Print a request's output
    Logs {
        #[command(flatten)]
        request: RequestArg,
        /// Keep printing output until the request ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Cancel a request
    Cancel(RequestArg),
    /// Run a request again
    Retry {
        #[command(flatten)]
        request: RequestArg,
        /// Retry only if this is still the request's latest attempt
        #[arg(long)]
        attempt: Option<AttemptId>,
        /// Stream the new attempt's output, and exit with its status
        #[arg(long)]
        wait: bool,
    },
    /// Print a request's receipt, exactly as it was published
    Receipt(RequestArg),
    /// Check that a saved receipt shows a pass for the source in this checkout
    Verify(VerifyOptions),
    /// Download a request's artefacts
    Artifacts {
        #[command(flatten)]
        request: RequestArg,
        /// Folder to download to [default: target/toki/OS-ARCH]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Copy the files that a run changed into this checkout
    Apply {
        #[command(flatten)]
        request: RequestArg,
        /// Print the changes as a patch, and copy nothing
        #[arg(long)]
        diff: bool,
    },
    /// Download files that a run left on the worker, which are ignored or in a target folder
    Fetch {
        #[command(flatten)]
        request: RequestArg,
        /// Files, folders or globs [default: those that the run's output named]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Put them below this folder, instead of at the same paths in this checkout
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Print the digest that identifies this checkout's source
    Source {
        /// Use this commit instead of the working tree
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        /// List the files that would be sent
        #[arg(long)]
        files: bool,
    },
    /// Read and acknowledge published results
    #[command(subcommand)]
    Outbox(OutboxCommand),
    /// List flaky, failing or slow tests, or one test's history
    Tests {
        #[command(subcommand)]
        command: TestsCommand,
        #[command(flatten)]
        scope: HistoryFilter,
    },
    /// Browse requests, workers and test history in a local web UI
    Ui {
        /// The request to open: an id, a unique prefix, or `last`
        #[arg(value_name = "REQ", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        request: Option<String>,
        /// Port to listen on, at 127.0.0.1 [default: any free port]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Add JUnit XML reports to test history
    Ingest(Box<IngestOptions>),
    /// Repeat a test run on one snapshot, and report each test's failure rate
    Stress(Box<StressOptions>),
    /// Find out whether each failed test is due to your change, was already failing, or is flaky
    Triage(TriageOptions),
    /// Find the first commit on which a command fails, without touching the checkout
    Bisect(Box<BisectOptions>),
    /// Start a coordinator, which queues requests and assigns them to workers
    Coordinator(Box<CoordinatorOptions>),
    /// Start a worker, which runs commands for a coordinator
    Worker(Box<WorkerOptions>),
    /// List the connected workers, or drain or resume one
    Workers {
        #[command(subcommand)]
        change: Option<WorkersCommand>,
    },
    /// List the workers' warm workspaces, or delete idle ones
    Workspaces {
        #[command(subcommand)]
        change: Option<WorkspacesCommand>,
    },
    /// Install or show the toolchains of this machine's workers
    #[command(subcommand)]
    Toolchain(ToolchainCommand),
    /// Check or repair the artefact store of this machine's workers
    #[command(subcommand)]
    Cas(CasCommand),
    /// Delete the sources, logs, artefacts, requests and seeds that exceed the retention limits
    Gc {
        /// Report what would be deleted, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Back up or restore a coordinator's ledger and blobs
    Backup(Box<BackupOptions>),
    /// Create an invite for a user or a worker
    Invite {
        /// The role to grant: admin, client, worker, consumer or ingest
        #[arg(long)]
        role: Role,
        /// The name of the user or worker
        #[arg(long)]
        name: Subject,
        /// How long the invite is valid; with --reusable the default is 10y
        #[arg(long, default_value = "24h", value_name = "D")]
        #[arg(default_value_if("reusable", "true", "10y"))]
        expires: Span,
        /// Let any number of workers join with this invite, each under its own name
        #[arg(long)]
        reusable: bool,
    },
    /// Create a token to set as TOKI_TOKEN in CI, instead of logging in
    Token {
        /// The role to grant: ingest or client
        #[arg(long)]
        role: Role,
        /// The name of the token's holder, which `toki revoke` takes
        #[arg(long)]
        name: Subject,
    },
    /// Revoke a user, worker or token: end its credentials, invites and connections
    Revoke {
        /// The name given to `toki invite` or `toki token`
        name: Subject,
    },
    /// List the audit trail: invites, revocations, cancellations and so on
    Audit {
        /// Maximum number of entries to list, newest first
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
        /// List only entries with a lower number
        #[arg(long, value_name = "NUMBER")]
        before: Option<u64>,
        /// List only entries by or about this user, worker or token, or about this request
        #[arg(long)]
        name: Option<Subject>,
    },
    /// Log in to a fleet with an invite, or to one machine over SSH, so that commands run there
    Login {
        #[arg(help = "The line that `toki invite` printed, or `ssh://[USER@]HOST[:PORT]`")]
        invite: String,
        /// Over SSH: copy this toki to the machine without asking, even if it has one
        #[arg(long)]
        copy: bool,
    },
    /// Log out of the fleet, so that commands run on this machine
    Logout,
    /// Stop the background coordinator and worker on this machine, and idle ones used over SSH
    Down,
    /// Create a commented toki.toml, and print instructions for AGENTS.md
    Init {
        /// Add the instructions to AGENTS.md
        #[arg(long)]
        agents: bool,
    },
    /// Check the set-up, and say how to fix any problem
    Doctor,
    /// Start an MCP server for coding agents, on stdin and stdout
    Mcp,
    /// Install or remove a `cargo` wrapper that sends builds and tests to Toki
    #[command(subcommand)]
    Shim(Shim),
    /// Print a shell completion script
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
    /// Print the OpenAPI document of the coordinator's HTTP API
    Openapi,
    /// Print Toki's version; with --json, also its protocol versions
    Version,
    /// Run the background coordinator and worker of a home; Toki starts this by itself
    #[command(name = BACKGROUND, hide = true)]
    Background { home: PathBuf },
    /// Keep a home's SSH connection open; Toki starts this by itself
    #[command(name = TUNNEL, hide = true)]
    Tunnel(TunnelOptions),
    /// Serve another machine's tunnel on stdin and stdout; Toki starts this over SSH
    #[command(name = RELAY, hide = true)]
    Relay(RelayOptions),
    /// A program and its arguments, as in `toki cargo test`. Any unknown command parses as this.
    #[command(external_subcommand)]
    Program(Vec<String>),
}

/// The argument that names a request.
#[derive(Debug, clap::Args)]
pub(crate) struct RequestArg {
    /// A request id, a unique prefix of one, or `last` for this checkout's latest request
    #[arg(value_name = "REQ", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) request: String,
}

/// The subcommands of `toki outbox`.
#[derive(Debug, Subcommand)]
pub(crate) enum OutboxCommand {
    /// List the entries that have not been acknowledged, oldest first
    Pending {
        /// Maximum number of entries to list
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Acknowledge entries, so that they are not delivered again
    Ack {
        /// The ids of the entries
        #[arg(required = true, value_name = "ID")]
        ids: Vec<EntryId>,
    },
}

/// The subcommands of `toki workers`.
#[derive(Debug, Subcommand)]
pub(crate) enum WorkersCommand {
    /// Let a machine finish its running commands, and assign it no more
    Drain {
        /// The machine's name, as in its invite; this covers all its workers if it has a --count
        name: Subject,
    },
    /// Assign work to a drained machine again
    Resume {
        /// The name given to `toki workers drain`
        name: Subject,
    },
}

/// The subcommands of `toki toolchain`.
#[derive(Debug, Subcommand)]
pub(crate) enum ToolchainCommand {
    /// Install the toolchain that this checkout pins, and record its tools' digests
    Provision,
    /// Print the tools that this checkout would use on this machine, and their digests
    Show,
}

/// The subcommands of `toki cas`.
#[derive(Debug, Subcommand)]
pub(crate) enum CasCommand {
    /// Check the hash of every stored artefact; if one is corrupt, the workers stop taking work
    Verify,
    /// Repair the store: delete its corrupt artefacts, so that the workers take work again
    Release,
}

impl Cli {
    /// Parses this process's arguments. Exits if they are invalid, or ask for help or the version.
    pub(crate) fn read() -> Self {
        let matches = Self::command().try_get_matches().or_else(|error| match error.kind() {
            // The full help is built only when it is shown, so that other commands start sooner.
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                groups::with_groups(examples::with_examples(Self::command(), &[])).try_get_matches()
            }
            _ => Err(error),
        });
        let read = matches.and_then(|matches| Self::from_arg_matches(&matches));
        read.and_then(Self::validated).unwrap_or_else(|error| {
            let is_program = |word: &std::ffi::OsString| {
                Program::ALL.iter().any(|program| word == program.as_str())
            };
            let json =
                env::args_os().take_while(|word| !is_program(word)).any(|word| word == "--json");
            if !json || !error.use_stderr() {
                error.exit();
            }
            let text = error.to_string();
            let message = match error.kind() {
                ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "a subcommand is required",
                _ => text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default(),
            };
            Console { json, quiet: false }.error(&Problem::new(
                Code::Usage,
                message,
                "see `toki --help`",
            ));
            std::process::exit(status::USAGE)
        })
    }

    /// Applies the checks that clap cannot: the program must be known, and run options need a
    /// command that runs something.
    fn validated(self) -> Result<Self, clap::Error> {
        let refuse = |kind, message: String| Err(Self::command().error(kind, message));
        match &self.command {
            Command::Program(line) if !is_program(&line[0]) => {
                let command = Self::command();
                let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
                let known = commands
                    .map(clap::Command::get_name)
                    .chain(Program::ALL.iter().map(|program| program.as_str()));
                let is_cargo_command =
                    ["bench", "build", "check", "clippy", "test"].contains(&&*line[0]);
                let advice = match nearest(&line[0], known) {
                    _ if is_cargo_command => format!("did you mean `toki cargo {}`?", line[0]),
                    (nearest, true) => format!("did you mean `{nearest}`?"),
                    _ => "the programs that Toki runs are cargo, rustc and node; \
                          `toki run -- PROGRAM` runs another that is allowed"
                        .to_owned(),
                };
                refuse(
                    ErrorKind::InvalidSubcommand,
                    format!("{:?} is not a Toki command; {advice}", line[0]),
                )
            }
            // Otherwise `toki verify FILE -- $COMMAND` with no such variable would check less.
            Command::Verify(VerifyOptions { line, .. })
                if line.is_empty() && env::args_os().last().is_some_and(|word| word == "--") =>
            {
                let message = "no command follows `--`; give one, such as `-- cargo test`";
                refuse(ErrorKind::TooFewValues, message.to_owned())
            }
            Command::Program(_)
            | Command::Run { .. }
            | Command::Watch { .. }
            | Command::Stress(_) | Command::Bisect(_) => Ok(self),
            _ if self.run != RunOptions::default() => refuse(
                ErrorKind::ArgumentConflict,
                "run options can be used only with cargo, rustc, node, run, watch, stress or bisect"
                    .to_owned(),
            ),
            _ => Ok(self),
        }
    }
}

/// Whether a word is one of Toki's own programs, or one that the current project allows.
fn is_program(word: &str) -> bool {
    let allows = |local: LocalProject| local.config.allow.iter().any(|it| it.program() == word);
    word.parse::<Program>().is_ok() || LocalProject::find().is_ok_and(allows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_after_the_program_are_passed_to_it() {
        let line = ["cargo", "test", "--json", "--", "--help", "", "--"];
        for before in
            [&["toki", "--fresh"][..], &["toki", "run", "--fresh", "--"], &["toki", "run"]]
        {
            let cli = Cli::try_parse_from(before.iter().chain(&line)).unwrap();
            let (Command::Program(read) | Command::Run { line: read, .. }) = cli.command else {
                panic!()
            };
            assert_eq!((cli.json, read), (false, line.map(String::from).to_vec()));
        }
    }
}
