//! The command line.

mod daemons;
mod examples;
mod history;
mod run;
mod shim;
mod storage;
mod values;

use std::{env, path::PathBuf};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use toki_model::{AttemptId, Code, EntryId, Problem, Program, RequestState, Role, Subject, status};

pub(crate) use self::{
    daemons::{CoordinatorOptions, LogFormat, Supervision, WorkerOptions},
    history::{IngestOptions, Scope, StressOptions, Tests},
    run::RunOptions,
    shim::Shim,
    storage::{BackupOptions, BlobOptions, Restore, StateOptions},
    values::{Cpus, Size, Span},
};
use crate::console::Console;
#[cfg(test)]
pub(crate) use examples::examples;

/// Runs `cargo test` on a worker, against exactly your source, and leaves a truthful receipt.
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
    /// Print none of Toki's own lines, errors aside
    #[arg(long, short, global = true)]
    pub(crate) quiet: bool,
    /// Use this machine despite a login
    #[arg(long, global = true)]
    pub(crate) local: bool,
    #[arg(long = crate::tether::OPTION, hide = true)]
    pub(crate) tethered: bool,
    #[command(flatten)]
    pub(crate) run: RunOptions,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command and follow it
    Run {
        #[command(flatten)]
        options: Box<RunOptions>,
        /// cargo, rustc or node, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        line: Vec<String>,
    },
    /// List requests, newest first
    List {
        /// The most to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
        /// Only those in this state
        #[arg(long)]
        state: Option<RequestState>,
    },
    /// Show a request's summary
    Show {
        #[command(flatten)]
        request: Reference,
        /// Print its tests as JUnit XML
        #[arg(long, conflicts_with = "json")]
        junit: bool,
    },
    /// Wait for a request, and end as its run would have
    Wait {
        #[command(flatten)]
        request: Reference,
        /// Exit 0 on the verdict no-tests
        #[arg(long)]
        allow_no_tests: bool,
    },
    /// Print a request's output
    Logs {
        #[command(flatten)]
        request: Reference,
        /// Go on until the request ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Cancel a request
    Cancel(Reference),
    /// Run a request again
    Retry {
        #[command(flatten)]
        request: Reference,
        /// The attempt to replace; if it is not the latest, nothing starts
        #[arg(long)]
        attempt: Option<AttemptId>,
        /// Follow the new attempt, and end as a run does
        #[arg(long)]
        wait: bool,
    },
    /// Print the exact bytes of a request's payload
    Receipt(Reference),
    /// Check that a saved receipt shows a pass for the source in this checkout
    Verify {
        /// The receipt, or - for stdin
        file: PathBuf,
        /// Refuse a run in a warm workspace
        #[arg(long)]
        require_fresh: bool,
    },
    /// Fetch the artefacts that a run kept
    Artifacts {
        #[command(flatten)]
        request: Reference,
        /// Where they go [default: target/toki/OS-ARCH]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Bring back the files that a run changed
    Apply(Reference),
    /// Print the identity of the source
    Source {
        /// Of this commit, not the working tree
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        /// List the files that would be sent
        #[arg(long)]
        files: bool,
    },
    /// Read and acknowledge published payloads
    #[command(subcommand)]
    Outbox(Outbox),
    /// See which tests are flaky, failing or slow
    Tests {
        #[command(subcommand)]
        question: Tests,
        #[command(flatten)]
        scope: Scope,
    },
    /// Serve pages for requests, workers and test history to a browser on this machine
    Ui {
        /// The request to open: an id, a unique prefix, or `last`
        #[arg(value_name = "REQ", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        request: Option<String>,
        /// The port on 127.0.0.1 [default: any that is free]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Add JUnit XML reports to test history
    Ingest(Box<IngestOptions>),
    /// Repeat a test run on one snapshot, and report each test's failure rate
    Stress(Box<StressOptions>),
    /// Serve a fleet
    Coordinator(Box<CoordinatorOptions>),
    /// Run commands for a coordinator
    Worker(Box<WorkerOptions>),
    /// List the connected workers, or drain or resume one
    Workers {
        #[command(subcommand)]
        change: Option<crate::commands::Service>,
    },
    /// Install and measure the tools of this machine's workers
    #[command(subcommand)]
    Toolchain(Toolchain),
    /// Check the stored outputs of this machine's workers
    #[command(subcommand)]
    Cas(Cas),
    /// Delete the sources, logs, artefacts and requests that the coordinator's budgets no longer cover
    Gc {
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
    /// Write a coordinator's ledger and blobs to a file, or restore them
    Backup(Box<BackupOptions>),
    /// Print a single-use invite
    Invite {
        /// admin, client, worker, consumer or ingest
        #[arg(long)]
        role: Role,
        /// Who it is for
        #[arg(long)]
        name: Subject,
        /// How long it can be redeemed; 10y if it is reusable
        #[arg(long, default_value = "24h", value_name = "D")]
        #[arg(default_value_if("reusable", "true", "10y"))]
        expires: Span,
        /// Let any number of workers join with it, each under a name of its own
        #[arg(long)]
        reusable: bool,
    },
    /// Print a reusable token, which stands in for a login as TOKI_TOKEN
    Token {
        /// ingest or client
        #[arg(long)]
        role: Role,
        /// Who it is for, and what `toki revoke` takes
        #[arg(long)]
        name: Subject,
    },
    /// End a subject's credentials, invites and connections
    Revoke {
        /// The name that its invite or token was given
        name: Subject,
    },
    /// List invites, tokens, revocations, cancellations and releases, newest first
    Audit {
        /// How many to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
        /// Only entries with a lower number
        #[arg(long, value_name = "NUMBER")]
        before: Option<u64>,
        /// Only those by or about this subject, or about this request
        #[arg(long)]
        name: Option<Subject>,
    },
    /// Run commands on the coordinator that issued an invite
    Login {
        /// The line that `toki invite` printed
        invite: String,
    },
    /// Give up the login, and run commands on this machine again
    Logout,
    /// Stop this home's background coordinator and worker
    Down,
    /// Write a commented toki.toml, and offer a few lines for AGENTS.md
    Init {
        /// Add those lines to AGENTS.md
        #[arg(long)]
        agents: bool,
    },
    /// Check that commands would run, say on which worker, and what to fix
    Doctor,
    /// Serve Toki's tools to an agent, over MCP on stdin and stdout
    Mcp,
    /// Put a `cargo` on the PATH that sends builds and tests to Toki
    #[command(subcommand)]
    Shim(Shim),
    /// Print a script that completes Toki's commands in a shell
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
    /// Print the OpenAPI document of the coordinator's HTTP API
    Openapi,
    /// Print this release, and the protocols that it speaks
    Version,
    #[command(name = crate::daemon::BACKGROUND, hide = true)]
    Background { home: PathBuf },
    #[command(external_subcommand)]
    Program(Vec<String>),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Reference {
    /// An id, a unique prefix, or `last` for this checkout's latest
    #[arg(value_name = "REQ", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) request: String,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Outbox {
    /// List the entries that have not been acknowledged, oldest first
    Pending {
        /// The most to list
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Acknowledge entries, so that they are not delivered again
    Ack {
        /// The entries' ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<EntryId>,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Toolchain {
    /// Install what this checkout's manifests name, and pin its digest
    Provision,
    /// Print the tools that this checkout would run with here, and their digest
    Show,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Cas {
    /// Hash every stored output; a bad one drains the store's workers
    Verify,
    /// Remove the bad outputs, and let the workers work again
    Release,
}

impl Cli {
    /// Ends the process if the command line is wrong or asks for help.
    pub(crate) fn read() -> Self {
        let matches = examples::with_examples(Self::command(), &[]).try_get_matches();
        let read = matches.and_then(|matches| Self::from_arg_matches(&matches));
        read.and_then(Self::checked).unwrap_or_else(|error| {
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

    fn checked(self) -> Result<Self, clap::Error> {
        let refuse = |kind, message: String| Err(Self::command().error(kind, message));
        match &self.command {
            Command::Program(line) if line[0].parse::<Program>().is_err() => {
                let command = Self::command();
                let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
                let known = commands
                    .map(clap::Command::get_name)
                    .chain(Program::ALL.iter().map(|program| program.as_str()));
                let is_cargos = ["bench", "build", "check", "clippy", "test"].contains(&&*line[0]);
                let advice = match values::nearest(&line[0], known) {
                    _ if is_cargos => format!("did you mean `toki cargo {}`?", line[0]),
                    (nearest, true) => format!("did you mean `{nearest}`?"),
                    _ => "the programs that Toki runs are cargo, rustc and node".to_owned(),
                };
                refuse(
                    ErrorKind::InvalidSubcommand,
                    format!("{:?} is not a command of Toki's; {advice}", line[0]),
                )
            }
            Command::Program(_) | Command::Run { .. } | Command::Stress(_) => Ok(self),
            _ if self.run != RunOptions::default() => refuse(
                ErrorKind::ArgumentConflict,
                "run options go only with cargo, rustc, node, run or stress".to_owned(),
            ),
            _ => Ok(self),
        }
    }
}

pub(crate) use values::nearest;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_after_the_program_is_the_programs() {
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
