//! A worker process: opens its state folder, and runs its slots.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use toki_blob::Cas;
use toki_client::{Client, Credential};
use toki_contain::Containment;
use toki_model::{
    Capability, Code, Digester, FixedPath, FullProfile, IoContext, Limit, Platform, Problem,
    Result, WorkerProfile,
};
use toki_source::{Gin, Store};
use toki_toolchain::Tools;
use toki_wire::Protocols;
use toki_workspace::{BuildHooks, Workspaces};
use tokio::{sync::watch, task::block_in_place};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    WorkerStats, cas_folder,
    environment::CommandEnvironment,
    job_pool::JobPool,
    overlap::RunningCommands,
    shared::{Settings, SharedState},
    slot::Slot,
    state_folder::StateFolder,
};

/// A worker process. It holds the lock on its state folder until it is dropped.
pub struct Worker {
    shared: Arc<SharedState>,
}

impl Worker {
    /// Locks the state folder, and kills whatever the last process there left running. It blocks.
    pub fn open(state: &Path, settings: Settings) -> Result<Self> {
        let folder = StateFolder::lock(state)?;
        // This must precede any child process, which would prevent taking over the cgroup.
        let containment = Containment::establish();
        if let Some(shortfall) = containment.shortfall() {
            tracing::info!("not every limit can be enforced here: {shortfall}");
        }
        for number in slot_numbers(&folder.slots())? {
            Slot::kill_leftovers(&folder.slot(number))?;
        }

        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let variables = CommandEnvironment::base(&settings.env);
        let gin =
            variables.has_program("gin").then(|| Gin::probe("gin", &variables.to_vec())).flatten();
        let platform = Platform::host().map_err(|error| {
            let message = format!("Toki does not run commands on this machine: {error}");
            Problem::new(
                Code::InvalidConfiguration,
                message,
                "use `toki login` to run them elsewhere",
            )
        })?;
        let tools = Tools::open(&settings.toolchains, &variables.to_vec())?;
        let cas = Cas::open(&cas_folder(&folder.path))?;
        let toki_contain::Enforceable { cpu, memory, tasks } = containment.enforceable();
        let limits = [(Limit::Cpus, cpu), (Limit::Memory, memory), (Limit::Tasks, tasks)];
        let profile = WorkerProfile {
            toolchains: tools.offers(),
            drained: cas.drained()?.is_some(),
            platform,
            labels: settings.labels.clone(),
            programs: BTreeSet::new(),
            capabilities: gin.iter().map(|_| Capability::Gin).collect(),
            repositories: settings.repositories.keys().cloned().collect(),
            limits: limits.into_iter().filter_map(|(limit, can)| can.then_some(limit)).collect(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let seat = Digester::new("toki.seat/v1")
            .field(gethostname::gethostname().as_encoded_bytes())
            .field(folder.path.as_os_str().as_encoded_bytes())
            .finish();
        let executable = toki_contain::own_executable().at("find", "Toki's own executable")?;
        let hooks = match settings.observe {
            true => BuildHooks::observing(&executable),
            false => BuildHooks::conservative(&executable, "observation is turned off"),
        };
        let workspaces = Workspaces::open(&folder.workspaces(), settings.disk_budget, hooks)?;
        let fixed_path = match settings.fixed_path {
            true => containment.check_mount(&executable, &folder.probes()),
            false => Err("the worker has --no-fixed-path or TOKI_FIXED_PATH=off".to_owned()),
        };
        if let Err(reason) = &fixed_path {
            tracing::info!("workspaces have no fixed path here: {reason}");
        }
        let mut profile = FullProfile::from(profile);
        profile.details.fixed_path =
            Some(fixed_path.clone().map_or_else(FixedPath::disabled, |()| FixedPath::enabled()));
        settings.offer_installed(&variables, &mut profile);
        profile.details.protocol = Some(Protocols::OURS.max);
        profile.details.observation = Some(workspaces.observation());
        let shared = SharedState {
            store: Store::open(&folder.sources())?.with_budget(settings.disk_budget / 4),
            workspaces,
            seeds: Arc::default(),
            executable,
            job_pool: (settings.count > 1).then(|| JobPool::new(cores)),
            running: RunningCommands::default(),
            settings,
            profile: watch::Sender::new(profile),
            connections: AtomicUsize::new(0),
            containment,
            fixed_path,
            tools,
            cas,
            seat,
            variables,
            gin,
            folder,
            checking: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Returns a handle for reading the worker's status while it runs.
    pub fn stats(&self) -> WorkerStats {
        WorkerStats(Arc::clone(&self.shared))
    }

    /// Runs the slots until `drain` is cancelled and their attempts are done, or until the
    /// coordinator rejects the worker for good. It needs Tokio's multi-threaded runtime.
    pub async fn run(self, credential: &Credential, drain: CancellationToken) -> Result<()> {
        let client = Client::new(credential)?;
        self.shared.folder.credential.get_or_init(|| credential.clone());
        let _refreshing =
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.shared).keep_profile_current()));
        let _syncing =
            AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.shared).keep_workspaces_synced()));
        let count = self.shared.settings.count;
        let mut slots = Vec::new();
        for number in (1..=count).chain(
            slot_numbers(&self.shared.folder.slots())?.into_iter().filter(|&number| number > count),
        ) {
            let folder = self.shared.folder.slot(number);
            let slot = Slot::open(Arc::clone(&self.shared), client.clone(), number, folder)?;
            // A slot left by a larger `--count` only reports what is in its journal, and exits.
            let drain = if number > count { CancellationToken::new() } else { drain.clone() };
            if number > count {
                drain.cancel();
            }
            slots.push(slot.work(drain));
        }
        let working = slots.into_iter().map(tokio::spawn);
        try_join_all(working.map(async |slot| slot.await.map_err(Problem::internal)?)).await?;
        self.shared.seeds.finish_publishing().await;
        block_in_place(|| self.shared.workspaces.sync_idle(Duration::ZERO));
        Ok(())
    }
}

/// Lists the numbers of the slots that have a folder.
fn slot_numbers(slots_folder: &Path) -> Result<Vec<u16>> {
    let entries = fs::read_dir(slots_folder).at("list", slots_folder)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}
