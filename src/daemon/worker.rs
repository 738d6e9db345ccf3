//! `toki worker`: joins a fleet if necessary, and runs commands until it is signalled.

use std::{path::Path, time::Duration};

use toki_client::{Client, Credential};
use toki_model::{Code, Problem, Result, Role, Subject};
use toki_wire::Invite;
use toki_worker::{Settings, Worker};
use tokio::{task::block_in_place, time::timeout};

use super::{Daemon, cas_releases, monitor::Monitor, settings::worker_settings};
use crate::{
    cli::{SupervisionOptions, WorkerOptions},
    home::Home,
    signals::Signals,
    variables,
};

/// How long to wait at start-up for the coordinator to say whether it knows the stored credential.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A worker's validated options.
pub(crate) struct Plan {
    settings: Settings,
    invite: Option<Invite>,
    /// The name to join a pool under, if the invite is reusable.
    replica: Option<Subject>,
}

impl Daemon for WorkerOptions {
    type Plan = Plan;

    fn supervision(&self) -> &SupervisionOptions {
        &self.supervision
    }

    fn plan(mut self, home: &Home) -> Result<Plan> {
        let line = self.join.take().or(variables::read(variables::JOIN)?);
        let invite = line.as_deref().map(str::parse::<Invite>).transpose()?;
        if let Some(Invite { role, .. }) = invite.as_ref().filter(|it| it.role != Role::Worker) {
            let hint = "use it with `toki login`; a worker needs one from `toki invite --role worker --name NAME`";
            let message = format!("this invite is for the role {role}");
            return Err(Problem::new(Code::WrongRole, message, hint));
        }
        let replica = self.replica.take().or_else(host_name);
        Ok(Plan { settings: worker_settings(home, self)?, invite, replica })
    }

    async fn serve(home: &Home, plan: Plan, monitor: Option<Monitor>) -> Result<()> {
        let state = home.worker();
        let worker = block_in_place(|| Worker::open(&state, plan.settings))?;
        let credential =
            join(plan.invite, plan.replica, &toki_worker::credential_file(&state)).await?;
        let signals = Signals::catch()?;
        if let Some(monitor) = monitor {
            let stats = worker.stats();
            monitor.serve(move || stats.readiness(), signals.first.clone());
        }
        let draining = signals.first.clone();
        tokio::spawn(async move {
            draining.cancelled().await;
            tracing::info!("draining; a second signal stops at once");
        });
        tokio::select! {
            worked = worker.run(&credential, signals.first.clone()) => worked,
            () = signals.second.cancelled() => Ok(()),
            never = cas_releases::keep_delivering(&state) => match never {},
        }
    }
}

/// Returns the worker's credential, stored at `path`, and redeems the invite if necessary. An invite
/// may stay in a service definition: it is redeemed again only if the coordinator does not know the
/// credential that came from it.
async fn join(invite: Option<Invite>, replica: Option<Subject>, path: &Path) -> Result<Credential> {
    match (invite, Credential::load(path)) {
        (Some(invite), Ok(Some(credential)))
            if credential.is_from_invite(&invite) && !is_unknown(&credential).await? =>
        {
            Ok(credential)
        }
        (Some(invite), _) => {
            let (credential, identity) = Credential::join(&invite, replica, path).await?;
            tracing::info!("joined as {}", identity.subject);
            Ok(credential)
        }
        (None, stored) => stored?.ok_or_else(|| {
            let hint = "pass --join INVITE, with one from `toki invite --role worker --name NAME`";
            Problem::new(Code::Unauthenticated, "this worker has not joined a coordinator", hint)
        }),
    }
}

/// Whether the coordinator does not know the credential, as after a restore from an earlier backup.
/// A revoked credential is still known.
async fn is_unknown(credential: &Credential) -> Result<bool> {
    let client = Client::new(credential)?;
    let answer = timeout(PROBE_TIMEOUT, client.caller()).await;
    Ok(matches!(answer, Ok(Err(Problem { code: Code::Unauthenticated, .. }))))
}

/// Returns this machine's host name, without its domain.
fn host_name() -> Option<Subject> {
    gethostname::gethostname().to_str()?.split('.').next()?.parse().ok()
}
