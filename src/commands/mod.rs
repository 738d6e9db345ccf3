//! The implementation of every subcommand, and the dispatch to them.

mod artifacts;
mod audit;
mod backup;
mod cargo_run;
mod completions;
mod doctor;
mod drains;
mod experiments;
mod files;
mod fleet;
mod gc;
mod ingest;
mod init;
mod maintenance;
mod mcp;
mod openapi;
mod outbox;
mod requests;
mod run;
mod shim;
mod sources;
mod ssh_login;
mod stress;
mod tests;
mod ui;
mod verify;
mod watch;
mod workspaces;

use toki_model::{Problem, Result};
use tokio::runtime::Builder;

use crate::{
    cli::{Cli, Command, TunnelOptions},
    connection::{Connection, Route},
    console::Console,
    daemon,
    home::Home,
    parent_watch, ssh,
};

/// The exit status of a command whose check ran and failed, as with `grep` and `cmp`.
const CHECK_FAILED: i32 = 1;

/// The home, console and connection that every subcommand uses. Each is a method of this type.
struct Context {
    home: Home,
    console: Console,
    connection: Connection,
    /// The option `--local`.
    local: bool,
}

/// Runs the parsed command line on a new runtime, and returns the exit status.
pub(crate) fn execute(cli: Cli, console: Console) -> Result<i32> {
    let home = match &cli.command {
        Command::Background { home } | Command::Tunnel(TunnelOptions { home, .. }) => {
            Home(home.clone())
        }
        _ => Home::find()?,
    };
    let is_daemon = matches!(
        cli.command,
        Command::Coordinator(_) | Command::Worker(_) | Command::Background { .. }
    );
    let mut builder =
        if is_daemon { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build().map_err(Problem::internal)?;
    let connection = Connection::new(home.clone(), Route::choose(&home, cli.local), console);
    let status =
        runtime.block_on(Context { home, console, connection, local: cli.local }.dispatch(cli));
    // Do not wait for blocking threads: one may be stuck writing to a full pipe.
    runtime.shutdown_background();
    status
}

impl Context {
    /// Runs the subcommand, and returns its exit status.
    async fn dispatch(&self, cli: Cli) -> Result<i32> {
        match cli.command {
            Command::Program(line) => return self.run(cli.run, line).await,
            Command::Run { options, line } => return self.run(options.or(cli.run), line).await,
            Command::Watch { options, line } => return self.watch(options.or(cli.run), line).await,
            Command::Wait { request, allow_no_tests } => {
                return self.wait(&request, allow_no_tests).await;
            }
            Command::Retry { request, attempt, wait } => {
                return self.retry(&request, attempt, wait).await;
            }
            Command::Verify(options) => return self.verify(&options),
            Command::Doctor => return self.doctor().await,
            Command::Stress(options) => return self.stress(*options, cli.run).await,
            Command::Triage(options) => return self.triage(options).await,
            Command::Bisect(options) => return self.bisect(*options, cli.run).await,
            Command::Ingest(options) => return self.ingest(&options).await,
            Command::Tests { command, scope } => self.tests(command, scope).await,
            Command::List { limit, state } => self.list(limit, state).await,
            Command::Show { request, markdown: true, .. } => self.markdown(&request).await,
            Command::Show { request, junit: false, .. } => self.show(&request).await,
            Command::Show { request, junit: true, .. } => self.junit(&request).await,
            Command::Failures(request) => self.failures(&request).await,
            Command::Logs { request, follow } => self.logs(&request, follow).await,
            Command::Cancel(request) => self.cancel(&request).await,
            Command::Receipt(request) => self.receipt(&request).await,
            Command::Artifacts { request, out } => self.artifacts(&request, out.as_deref()).await,
            Command::Toolchain(command) => self.toolchain(&command),
            Command::Cas(command) => return self.cas(&command).await,
            Command::Gc { dry_run } => self.gc(dry_run).await,
            Command::Backup(options) => self.backup(*options, cli.local).await,
            Command::Apply { request, diff: false } => self.apply(&request).await,
            Command::Apply { request, diff: true } => self.preview(&request).await,
            Command::Fetch { request, paths, out } => {
                self.fetch(&request, &paths, out.as_deref()).await
            }
            Command::Source { commit, files } => self.source(commit.as_deref(), files),
            Command::Outbox(command) => self.outbox(command).await,
            Command::Ui { request, port } => self.ui(request.as_deref(), port).await,
            Command::Workers { change: None } => self.workers().await,
            Command::Workers { change: Some(change) } => self.drain_or_resume(change).await,
            Command::Workspaces { change: None } => return self.workspaces().await,
            Command::Workspaces { change: Some(drop) } => return self.drop_workspaces(drop).await,
            Command::Invite { role, name, expires, reusable } => {
                self.invite(role, name, expires, reusable).await
            }
            Command::Audit { limit, before, name } => {
                self.audit(toki_wire::AuditQuery { limit: Some(limit), before, name }).await
            }
            Command::Token { role, name } => self.token(role, name).await,
            Command::Revoke { name } => self.revoke(&name).await,
            Command::Login { invite, copy } => self.login(&invite, copy).await,
            Command::Logout => self.logout().await,
            Command::Down => self.down().await,
            Command::Init { agents } => self.init(agents),
            Command::Mcp if cli.parent_watch => parent_watch::watch(&self.home).await,
            Command::Mcp => self.mcp(cli.local).await,
            Command::Shim(command) => self.shim(&command),
            Command::Completions { shell } => self.completions(shell),
            Command::Openapi => self.openapi(),
            Command::Version => self.version(),
            Command::Coordinator(options) => {
                return daemon::run(&self.home, self.console, *options).await;
            }
            Command::Worker(options) => {
                return daemon::run(&self.home, self.console, *options).await;
            }
            Command::Background { .. } => daemon::background(&self.home).await,
            Command::Tunnel(options) => ssh::tunnel(&self.home, options).await,
            Command::Relay(options) => ssh::relay(&self.home, options).await,
        }
        .map(|()| 0)
    }
}
