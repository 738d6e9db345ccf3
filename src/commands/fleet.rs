//! The commands for membership of a fleet (`invite`, `token`, `revoke`, `login`, `logout`), and
//! `workers`, `down` and `version`.

use std::{fs, time::Duration};

use serde_json::json;
use toki_client::{Client, Credential, WorkerList};
use toki_model::{Code, IoContext, PAYLOAD_VERSION, Problem, Result, Role, Subject, millis};
use toki_wire::{
    FullWorkerStatus, Invite, InviteOptions, Protocols, TokenOptions, WorkerState, WorkerStatus,
};
use tokio::time::sleep;

use super::Context;
use crate::{
    cli::Span,
    connection::{Connection, Route},
    console::{count, plain, table, worker_faults},
    daemon,
    ssh::{self, Destination},
};

impl Context {
    pub(super) fn version(&self) -> Result<()> {
        let version = env!("CARGO_PKG_VERSION");
        let document = json!({ "version": version, "protocols": Protocols::OURS, "payloadVersion": PAYLOAD_VERSION });
        self.console.report(&document, || format!("toki {version}"));
        Ok(())
    }

    pub(super) async fn workers(&self) -> Result<()> {
        let WorkerList { workers, omitted, .. } =
            self.connection.call(async |client| client.worker_list().await).await?;
        if omitted > 0 {
            self.console.note(format_args!(
                "not shown: {} of a platform that this Toki does not know; upgrade Toki",
                count(omitted, "worker")
            ));
        } else if workers.is_empty() {
            self.console.done(&workers, "no worker is connected");
            return Ok(());
        }
        let header = ["NAME", "PLATFORM", "STATE", "LABELS", "RUNS", "VERSION", "FIXED PATH"]
            .map(String::from);
        self.console.report(&workers, || {
            let rows = table([header].into_iter().chain(workers.iter().map(worker_row)));
            let faults = worker_faults(&workers).into_iter().map(|(line, _)| plain(&line));
            Vec::from_iter([rows].into_iter().chain(faults)).join("\n")
        });
        Ok(())
    }

    pub(super) async fn invite(
        &self,
        role: Role,
        name: Subject,
        Span(valid): Span,
        reusable: bool,
    ) -> Result<()> {
        let options = InviteOptions { name, role, valid_ms: millis(valid), reusable };
        let issued = self.fleet().await?.call(async |client| client.invite(&options).await).await?;
        self.console.report(&issued, || issued.invite.clone());
        Ok(())
    }

    pub(super) async fn token(&self, role: Role, name: Subject) -> Result<()> {
        let options = TokenOptions { name, role };
        let issued = self.fleet().await?.call(async |client| client.token(&options).await).await?;
        self.console.report(&issued, || issued.token.clone());
        Ok(())
    }

    pub(super) async fn revoke(&self, name: &Subject) -> Result<()> {
        self.fleet().await?.call(async |client| client.revoke(name).await).await?;
        self.console.done(&json!({ "revoked": name }), format_args!("revoked {name}"));
        Ok(())
    }

    pub(super) async fn login(&self, invite: &str, copy: bool) -> Result<()> {
        if Destination::is_meant(invite) {
            return self.login_over_ssh(invite.parse()?, copy).await;
        }
        if copy {
            let hint = "leave it out, or log in with ssh://HOST";
            return Err(Problem::new(Code::Usage, "--copy is only for a login over SSH", hint));
        }
        let invite: Invite = invite.parse().map_err(|problem: Problem| Problem {
            hint: format!("{}. A machine to use over SSH is named ssh://HOST", problem.hint),
            ..problem
        })?;
        if invite.role == Role::Worker {
            let hint = "use it with `toki worker --join`; logging in needs one from `toki invite --role client --name NAME`";
            return Err(Problem::new(Code::WrongRole, "this invite is for the role worker", hint));
        }
        let (credential, identity) = Credential::join(&invite, None, &self.home.login()).await?;
        ssh::close_tunnel(&self.home).await?;
        let address = credential.endpoint.address;
        self.console.done(
            &json!({ "subject": identity.subject, "role": identity.role, "coordinator": address }),
            format_args!(
                "logged in to {address} as {}, with the role {}",
                identity.subject, identity.role
            ),
        );
        Ok(())
    }

    pub(super) async fn logout(&self) -> Result<()> {
        let path = self.home.login();
        if !path.exists() {
            self.console.done(&json!({ "loggedOut": false }), "not logged in");
            return Ok(());
        }
        if let Ok(Some(credential)) = Credential::load(&path)
            && let Err(problem) = Client::new(&credential)?.log_out().await
            && !matches!(problem.code, Code::CredentialRevoked | Code::Unauthenticated)
        {
            self.console.warn(format_args!(
                "the credential stays valid until it is revoked: {}",
                problem.message
            ));
        }
        fs::remove_file(&path).at("remove", &path)?;
        ssh::close_tunnel(&self.home).await?;
        self.console
            .done(&json!({ "loggedOut": true }), "logged out; commands run on this machine again");
        Ok(())
    }

    pub(super) async fn down(&self) -> Result<()> {
        let stopped_here = daemon::stop_background(&self.home).await?;
        let mut stopped_there = None;
        if self.connection.route() == Route::Ssh {
            match ssh::stop_remote_background(&self.home).await {
                Ok(true) => stopped_there = Some(ssh::load_login(&self.home)?),
                Ok(false) => {}
                Err(Problem { message, .. }) => {
                    self.console
                        .warn(format_args!("the other machine's process goes on: {message}"));
                }
            }
        }
        ssh::close_tunnel(&self.home).await?;
        let message = match (stopped_here, stopped_there.as_ref().map(Destination::host)) {
            (true, Some(host)) => &format!("stopped the background process here and on {host}"),
            (false, Some(host)) => &format!("stopped the background process on {host}"),
            (true, None) => "stopped the background process",
            (false, None) if self.connection.route() == Route::Ssh => {
                "no background process is running on this machine"
            }
            (false, None) => "no background process is running",
        };
        let stopped = stopped_here || stopped_there.is_some();
        self.console.done(&json!({ "stopped": stopped }), message);
        Ok(())
    }

    /// Connects to a fleet's coordinator. The background one will not do, as nobody can join it.
    async fn fleet(&self) -> Result<Connection> {
        // Wait up to 2 s, in case a script has only just started the coordinator.
        for _ in 0..100 {
            match Route::choose(&self.home, false) {
                Route::Background => sleep(Duration::from_millis(20)).await,
                Route::Ssh => {
                    return Err(Problem::new(
                        Code::Forbidden,
                        "a machine that is used over SSH has no invites or tokens",
                        "others log in with SSH too; for a fleet, start `toki coordinator`",
                    ));
                }
                route => return Ok(Connection::new(self.home.clone(), route, self.console)),
            }
        }
        Err(Problem::new(
            Code::CoordinatorUnreachable,
            "no coordinator is running in this home, and you are not logged in",
            "start one with `toki coordinator`, or log in with an admin's invite",
        ))
    }
}

fn worker_row(worker: &FullWorkerStatus) -> [String; 7] {
    let WorkerStatus { name, state, request, profile, .. } = &**worker;
    let state = match (state, request) {
        (WorkerState::Reconnecting, _) => "reconnecting".to_owned(),
        (WorkerState::Unknown, _) => "unknown".to_owned(),
        (WorkerState::Drained, _) => "drained".to_owned(),
        (WorkerState::Draining, Some(request)) => format!("draining, busy with {request}"),
        (_, Some(request)) => format!("busy with {request}"),
        (_, None) if worker.details.out_of_service.is_some() => "out of service".to_owned(),
        (_, None) if profile.drained => "drained".to_owned(),
        (_, None) => "idle".to_owned(),
    };
    let labels: Vec<_> = profile.labels.iter().map(|label| label.as_str()).collect();
    let programs = profile.programs.iter().map(|program| program.as_str());
    let usual = programs.chain(profile.capabilities.iter().map(|capability| capability.as_str()));
    let custom = worker.details.allow.iter().map(ToString::to_string);
    let runs: Vec<_> = usual.map(str::to_owned).chain(custom).collect();
    let fixed_path = match &worker.details.fixed_path {
        Some(fixed_path) if fixed_path.enabled => "on",
        // A worker that is too old to report it has none.
        _ => "off",
    };
    [
        name.to_string(),
        profile.platform.to_string(),
        state,
        labels.join(","),
        runs.join(","),
        profile.version.clone(),
        fixed_path.to_owned(),
    ]
}
