//! A worker process: its settings, and the state that its numbered workers share.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};
use toki_contain::Containment;
use toki_toolchain::Tools;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use futures_util::future::try_join_all;
use toki_blob::{Cas, StateLock, create_private_folder};
use toki_client::{Client, Credential};
use toki_model::{
    Capability, Code, Digest, Digester, IoContext, Label, Limit, Platform, Problem, Program,
    RepoName, Result, WorkerProfile,
};
use toki_source::{Gin, Store};
use toki_workspace::Workspaces;
use tokio_util::sync::CancellationToken;

use crate::{WorkerStats, environment::Variables, slot::Slot};

/// How often a worker looks whether its tools or its CAS have changed.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// How long after its start a worker measures the toolchains that no command has used.
const SETTLING: Duration = Duration::from_secs(60);

pub fn cas_folder(state: &Path) -> PathBuf {
    state.join("cas")
}

#[derive(Clone)]
pub struct Settings {
    /// The folder of what was provisioned, and of what is known of the tools.
    pub toolchains: PathBuf,
    /// How many commands run at once, each under its own worker name.
    pub count: u16,
    pub labels: BTreeSet<Label>,
    pub allow: BTreeSet<Capability>,
    /// Added to every command's environment.
    pub env: Vec<(OsString, OsString)>,
    /// What `--repo` can name, and the path or URL of each.
    pub repositories: BTreeMap<RepoName, String>,
    pub disk_budget: u64,
    pub max_log: u64,
}

pub(crate) struct SharedState {
    pub(crate) settings: Settings,
    pub(crate) profile: watch::Sender<WorkerProfile>,
    /// How many of its numbered workers are connected.
    pub(crate) connections: AtomicUsize,
    pub(crate) containment: Containment,
    pub(crate) tools: Tools,
    pub(crate) cas: Cas,
    pub(crate) seat: Digest,
    pub(crate) variables: Variables,
    pub(crate) store: Store,
    pub(crate) gin: Option<Gin>,
    pub(crate) workspaces: Workspaces,
    pub(crate) probes: PathBuf,
    /// Toki itself, which supervises commands and gathers their evidence.
    pub(crate) executable: PathBuf,
}

impl SharedState {
    /// Brings the profile up to date, for the desks to pass on. It blocks.
    pub(crate) fn look_again(&self) {
        self.profile.send_if_modified(|profile| {
            let now = (self.tools.offers(), self.cas.drained().is_some());
            let has_changed = (&now.0, now.1) != (&profile.toolchains, profile.drained);
            (profile.toolchains, profile.drained) = now;
            has_changed
        });
    }

    async fn keep_looking(self: Arc<Self>) {
        let looking = async {
            loop {
                sleep(LOOK_INTERVAL).await;
                let site = Arc::clone(&self);
                _ = spawn_blocking(move || site.look_again()).await;
            }
        };
        let measuring = async {
            sleep(SETTLING).await;
            let site = Arc::clone(&self);
            for problem in
                spawn_blocking(move || site.tools.measure_all()).await.unwrap_or_default()
            {
                tracing::warn!("{problem}");
            }
        };
        tokio::join!(looking, measuring);
    }
}

pub struct Worker {
    site: Arc<SharedState>,
    desks: PathBuf,
    _lock: StateLock,
}

impl Worker {
    /// Locks the state folder, and kills whatever the last process there left running. It blocks.
    pub fn open(state: &Path, settings: Settings) -> Result<Self> {
        let desks = state.join("desks");
        create_private_folder(&desks)?;
        let state = std::path::absolute(state).at("open", state)?;
        let lock =
            StateLock::take(&state.join("lock"), "worker").map_err(|problem| {
                match problem.code {
                    Code::StateLocked => Problem { code: Code::WorkerAlreadyConnected, ..problem },
                    _ => problem,
                }
            })?;
        // Before this process has any child, which would keep it from taking over its cgroup.
        let containment = Containment::establish();
        if let Some(shortfall) = containment.shortfall() {
            tracing::info!("not every limit can be enforced here: {shortfall}");
        }
        for number in desk_numbers(&desks)? {
            Slot::kill_leftovers(&desks.join(number.to_string()))?;
        }

        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let variables = Variables::base(&settings.env).sharing(cores, settings.count);
        let gin = variables.finds("gin").then(|| Gin::probe("gin", &variables.to_vec())).flatten();
        let platform = Platform::host().map_err(|error| {
            let message = format!("Toki does not run commands on this machine: {error}");
            Problem::new(
                Code::InvalidConfiguration,
                message,
                "use `toki login` to run them elsewhere",
            )
        })?;
        let tools = Tools::open(&settings.toolchains, &variables.to_vec())?;
        let cas = Cas::open(&cas_folder(&state))?;
        let toki_contain::Enforceable { cpu, memory, tasks } = containment.enforceable();
        let limits = [(Limit::Cpus, cpu), (Limit::Memory, memory), (Limit::Tasks, tasks)];
        let profile = WorkerProfile {
            toolchains: tools.offers(),
            drained: cas.drained().is_some(),
            platform,
            labels: settings.labels.clone(),
            programs: Program::ALL
                .iter()
                .copied()
                .filter(|program| variables.finds(program.as_str()))
                .collect(),
            capabilities: settings
                .allow
                .iter()
                .copied()
                .chain(gin.as_ref().map(|_| Capability::Gin))
                .collect(),
            repositories: settings.repositories.keys().cloned().collect(),
            limits: limits.into_iter().filter_map(|(limit, can)| can.then_some(limit)).collect(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let seat = Digester::new("toki.seat/v1")
            .field(gethostname::gethostname().as_encoded_bytes())
            .field(state.as_os_str().as_encoded_bytes())
            .finish();
        let probes = state.join("probes");
        create_private_folder(&probes)?;
        let site = SharedState {
            store: Store::open(&state.join("sources"))?.with_budget(settings.disk_budget / 4),
            workspaces: Workspaces::open(&state.join("workspaces"), settings.disk_budget)?,
            executable: toki_contain::own_executable().at("find", "Toki's own executable")?,
            settings,
            profile: watch::Sender::new(profile),
            connections: AtomicUsize::new(0),
            containment,
            tools,
            cas,
            seat,
            variables,
            gin,
            probes,
        };
        Ok(Self { site: Arc::new(site), desks: state.join("desks"), _lock: lock })
    }

    pub fn vitals(&self) -> WorkerStats {
        WorkerStats(Arc::clone(&self.site))
    }

    /// Works until `drain` is cancelled and the attempts in hand are done, or until the coordinator
    /// dismisses it. It needs Tokio's multi-threaded runtime.
    pub async fn run(self, credential: &Credential, drain: CancellationToken) -> Result<()> {
        let client = Client::new(credential)?;
        let _looking = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&self.site).keep_looking()));
        let count = self.site.settings.count;
        let mut desks = Vec::new();
        for number in (1..=count)
            .chain(desk_numbers(&self.desks)?.into_iter().filter(|&number| number > count))
        {
            let folder = self.desks.join(number.to_string());
            let desk = Slot::open(Arc::clone(&self.site), client.clone(), number, folder)?;
            // One that a larger `--count` left behind only reports its journal.
            let drain = if number > count { CancellationToken::new() } else { drain.clone() };
            if number > count {
                drain.cancel();
            }
            desks.push(desk.work(drain));
        }
        let working = desks.into_iter().map(tokio::spawn);
        try_join_all(working.map(async |desk| desk.await.map_err(Problem::internal)?))
            .await
            .map(drop)
    }
}

fn desk_numbers(desks: &Path) -> Result<Vec<u16>> {
    let entries = fs::read_dir(desks).at("list", desks)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}
