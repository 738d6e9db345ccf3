//! The long-lived processes: the coordinator, the worker, and the two together in the background.

mod background;
#[cfg(all(unix, feature = "failpoints"))]
mod failpoints;
mod launcher;
mod logging;

use std::{env, ffi::OsString};

use toki_client::Credential;
use toki_coordinator::Coordinator;
use toki_ledger::{Location, Policy};
use toki_model::{Code, Identity, Problem, Result, Role};
use toki_wire::Invite;
use toki_worker::Worker;
use tokio::task::block_in_place;

pub(crate) use self::{
    background::{BACKGROUND, background},
    launcher::{ensure_background, stop_background},
};
use crate::{
    cli::{CoordinatorOptions, WorkerOptions},
    home::{CoordinatorFolder, Home},
    signals::Signals,
    variables,
};

pub(crate) async fn coordinator(home: &Home, mut options: CoordinatorOptions) -> Result<()> {
    let folder = home.coordinator();
    let _lock = folder.lock()?;
    logging::start()?;
    let signals = Signals::catch()?;
    options.database = options.database.or(variables::read(variables::DATABASE)?);
    let settings = coordinator_settings(&folder, options)?;
    let database = settings.database.to_string();

    let coordinator = Coordinator::open(settings).await?;
    toki_blob::replace(
        &folder.0.join("authority.pem"),
        coordinator.authority_certificate().as_bytes(),
    )?;
    enrol(&coordinator, "admin", Role::Admin, &folder.credential())?;
    tracing::info!(
        "listening on {}, advertised as {}, with the ledger at {database}",
        coordinator.listening_on(),
        coordinator.endpoint().address
    );
    let stopping = coordinator.stopping();
    let stop = async {
        signals.first.cancelled().await;
        stopping.cancel();
    };
    signals.second.run_until_cancelled(futures_util::future::join(coordinator.serve(), stop)).await;
    tracing::info!("stopped");
    Ok(())
}

pub(crate) async fn worker(home: &Home, options: WorkerOptions) -> Result<()> {
    logging::start()?;
    let invite = options.join.as_deref().map(str::parse::<Invite>).transpose()?;
    if let Some(Invite { role, .. }) = invite.as_ref().filter(|invite| invite.role != Role::Worker)
    {
        let hint = "use it with `toki login`; a worker needs one from `toki invite --role worker`";
        return Err(Problem::new(
            Code::WrongRole,
            format!("this invite is for the role {role}"),
            hint,
        ));
    }
    let settings = worker_settings(home, options)?;
    let worker = block_in_place(|| Worker::open(&home.worker(), settings))?;

    let path = home.worker().join("credential.json");
    let credential = match (invite, Credential::load(&path)) {
        (Some(invite), Ok(Some(credential))) if credential.came_from(&invite) => credential,
        (Some(invite), _) => Credential::join(&invite, &path).await?.0,
        (None, stored) => stored?.ok_or_else(|| {
            let hint = "pass --join INVITE, with one from `toki invite --role worker --name NAME`";
            Problem::new(Code::Unauthenticated, "this worker has not joined a coordinator", hint)
        })?,
    };
    let signals = Signals::catch()?;
    let draining = signals.first.clone();
    tokio::spawn(async move {
        draining.cancelled().await;
        tracing::info!("draining; a second signal stops at once");
    });
    signals
        .second
        .run_until_cancelled(worker.run(&credential, signals.first.clone()))
        .await
        .unwrap_or(Ok(()))
}

fn coordinator_settings(
    folder: &CoordinatorFolder,
    options: CoordinatorOptions,
) -> Result<toki_coordinator::Settings> {
    Ok(toki_coordinator::Settings {
        listen: options.listen,
        advertise: options.advertise,
        database: options
            .database
            .map_or_else(|| Ok(Location::Sqlite(folder.database())), |text| text.parse())?,
        blobs: options.blobs.location(folder)?,
        policy: Policy {
            client_patience: options.client_timeout.0,
            max_queued: options.max_queued,
            max_queued_per_subject: options.max_queued_per_subject,
            default_platform: options.default_platform,
            history_retention: options.keep_history.0,
            ..Policy::with_lease(options.lease.0)
        },
        max_body: options.max_body.0.try_into().unwrap_or(usize::MAX),
        max_blob: options.max_upload.0,
        max_report: options.max_report.0,
        max_report_depth: options.max_report_depth,
        idle_exit: None,
    })
}

fn worker_settings(home: &Home, options: WorkerOptions) -> Result<toki_worker::Settings> {
    let variable = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((OsString::from(name), OsString::from(value))),
        None => env::var_os(text).map(|value| (text.into(), value)).ok_or_else(|| {
            Problem::new(
                Code::Usage,
                format!("--env names {text:?}, which is not set"),
                "set it, or write NAME=VALUE",
            )
        }),
    };
    Ok(toki_worker::Settings {
        toolchains: home.toolchains(),
        count: options.count.get(),
        labels: options.label.into_iter().collect(),
        allow: options.allow.into_iter().collect(),
        env: options.env.iter().map(variable).collect::<Result<_>>()?,
        repositories: options.repo.into_iter().collect(),
        disk_budget: options.disk_budget.0,
        max_log: options.max_log.0,
    })
}

/// Keeps a credential for somebody on the coordinator's own machine at `path`.
fn enrol(
    coordinator: &Coordinator,
    name: &str,
    role: Role,
    path: &std::path::Path,
) -> Result<Credential> {
    let identity = Identity { subject: name.parse().map_err(Problem::internal)?, role };
    let earlier = Credential::load(path).ok().flatten();
    let token =
        coordinator.enrol(&identity, earlier.as_ref().map(|earlier| earlier.token.clone()))?;
    let credential = Credential::new(coordinator.local_endpoint(), token);
    if earlier.as_ref() != Some(&credential) {
        credential.save(path)?;
    }
    Ok(credential)
}
