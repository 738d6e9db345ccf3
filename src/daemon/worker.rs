//! `toki worker`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use toki_client::{Client, Credential};
use toki_model::{Code, Problem, Result, Role, Subject};
use toki_wire::Invite;
use toki_worker::{Settings, Worker};
use tokio::{task::block_in_place, time::timeout};

use super::{Daemon, monitor::Monitor, releases, worker_settings};
use crate::{
    cli::{Supervision, WorkerOptions},
    home::Home,
    signals::Signals,
    variables,
};

/// How long a start waits to hear whether the coordinator still knows this worker.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Plan {
    settings: Settings,
    invite: Option<Invite>,
    replica: Option<Subject>,
}

impl Daemon for WorkerOptions {
    type Plan = Plan;

    fn supervision(&self) -> &Supervision {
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
        let replica = self.replica.take().or_else(machine_name);
        Ok(Plan { settings: worker_settings(home, self)?, invite, replica })
    }

    async fn serve(home: &Home, plan: Plan, monitor: Option<Monitor>) -> Result<()> {
        let state = home.worker();
        let worker = block_in_place(|| Worker::open(&state, plan.settings))?;
        let credential = join(plan.invite, plan.replica, &credential_file(&state)).await?;
        let signals = Signals::catch()?;
        if let Some(monitor) = monitor {
            let vitals = worker.vitals();
            monitor.serve(move || vitals.readiness(), signals.first.clone());
        }
        let draining = signals.first.clone();
        tokio::spawn(async move {
            draining.cancelled().await;
            tracing::info!("draining; a second signal stops at once");
        });
        tokio::select! {
            worked = worker.run(&credential, signals.first.clone()) => worked,
            () = signals.second.cancelled() => Ok(()),
            never = releases::keep_delivering(&state) => match never {},
        }
    }
}

pub(super) fn credential_file(state: &Path) -> PathBuf {
    state.join("credential.json")
}

/// An invite may stay in a service's definition: it is traded again only if that was forgotten.
async fn join(invite: Option<Invite>, replica: Option<Subject>, path: &Path) -> Result<Credential> {
    match (invite, Credential::load(path)) {
        (Some(invite), Ok(Some(credential)))
            if credential.came_from(&invite) && !is_forgotten(&credential).await? =>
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

/// As by a ledger that was restored to an earlier time. One that was revoked is still known.
async fn is_forgotten(credential: &Credential) -> Result<bool> {
    let client = Client::new(credential)?;
    let answer = timeout(PROBE_TIMEOUT, client.caller()).await;
    Ok(matches!(answer, Ok(Err(Problem { code: Code::Unauthenticated, .. }))))
}

/// Without its domain.
fn machine_name() -> Option<Subject> {
    gethostname::gethostname().to_str()?.split('.').next()?.parse().ok()
}
