//! A worker process: its settings, and the state that its numbered workers share.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::future::try_join_all;
use toki_blob::{StateLock, create_private_folder};
use toki_client::{Client, Credential};
use toki_model::{
    Capability, Code, Digest, Digester, IoContext, Label, Platform, Problem, Profile, Program,
    RepoName, Result,
};
use toki_source::{Gin, Store};
use toki_workspace::Workspaces;
use tokio_util::sync::CancellationToken;

use crate::{desk::Desk, environment::Variables};

#[derive(Clone)]
pub struct Settings {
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

pub(crate) struct Site {
    pub(crate) settings: Settings,
    pub(crate) profile: Profile,
    pub(crate) seat: Digest,
    pub(crate) variables: Variables,
    pub(crate) store: Store,
    pub(crate) gin: Option<Gin>,
    pub(crate) workspaces: Workspaces,
    pub(crate) probes: PathBuf,
    /// Toki itself, which supervises commands and gathers their evidence.
    pub(crate) executable: PathBuf,
}

pub struct Worker {
    site: Arc<Site>,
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
        for number in desk_numbers(&desks)? {
            Desk::kill_leftovers(&desks.join(number.to_string()))?;
        }

        let variables = Variables::base(&settings.env);
        let gin = variables.finds("gin").then(|| Gin::probe("gin", &variables.to_vec())).flatten();
        let platform = Platform::host().map_err(|error| {
            let message = format!("Toki does not run commands on this machine: {error}");
            Problem::new(
                Code::InvalidConfiguration,
                message,
                "use `toki login` to run them elsewhere",
            )
        })?;
        let profile = Profile {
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
            limits: BTreeSet::new(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let seat = Digester::new("toki.seat/v1")
            .field(gethostname::gethostname().as_encoded_bytes())
            .field(state.as_os_str().as_encoded_bytes())
            .finish();
        let probes = state.join("probes");
        create_private_folder(&probes)?;
        let site = Site {
            store: Store::open(&state.join("sources"))?.with_budget(settings.disk_budget / 4),
            workspaces: Workspaces::open(&state.join("workspaces"), settings.disk_budget)?,
            executable: toki_contain::own_executable().at("find", "Toki's own executable")?,
            settings,
            profile,
            seat,
            variables,
            gin,
            probes,
        };
        Ok(Self { site: Arc::new(site), desks: state.join("desks"), _lock: lock })
    }

    /// Works until `drain` is cancelled and the attempts in hand are done, or until the coordinator
    /// dismisses it. It needs Tokio's multi-threaded runtime.
    pub async fn run(self, credential: &Credential, drain: CancellationToken) -> Result<()> {
        let client = Client::new(credential)?;
        let count = self.site.settings.count;
        let mut desks = Vec::new();
        for number in (1..=count)
            .chain(desk_numbers(&self.desks)?.into_iter().filter(|&number| number > count))
        {
            let folder = self.desks.join(number.to_string());
            let desk = Desk::open(Arc::clone(&self.site), client.clone(), number, folder)?;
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
