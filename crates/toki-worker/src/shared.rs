//! A worker process's settings, and the state that its slots share.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::PathBuf,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use parking_lot::Mutex;
use toki_blob::Cas;
use toki_contain::Containment;
use toki_model::{Capability, CommandPrefix, Digest, FullProfile, Label, Program, RepoName};
use toki_source::{Gin, Store};
use toki_toolchain::Tools;
use toki_workspace::Workspaces;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

use crate::{
    environment::CommandEnvironment, job_pool::JobPool, overlap::RunningCommands, seeds::Seeds,
    state_folder::StateFolder,
};

/// How often a worker checks whether its tools have changed or its CAS has been drained.
pub const PROFILE_REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// How long a workspace is idle before it is flushed. One that is used sooner would only be written twice.
const SYNC_DELAY: Duration = Duration::from_secs(10);

/// How long after starting a worker measures the toolchains that no command has used yet.
const MEASURE_DELAY: Duration = Duration::from_secs(60);

/// The operator's settings for a worker process.
#[derive(Clone)]
pub struct Settings {
    /// The folder that holds the record of provisioned toolchains and the probe cache.
    pub toolchains: PathBuf,
    /// How many commands run at once, each under its own worker name.
    pub count: u16,
    /// The labels that requests can select this worker by.
    pub labels: BTreeSet<Label>,
    /// The capabilities that the operator has enabled with `--allow`.
    pub allow: BTreeSet<Capability>,
    /// The custom commands that the operator has allowed in the same way.
    pub allow_custom: BTreeSet<CommandPrefix>,
    /// Whether it also runs what a project's `toki.toml` allows.
    pub honours_project_allow: bool,
    /// The variables that are added to every command's environment.
    pub env: Vec<(OsString, OsString)>,
    /// The repositories that `--repo` can name, with the path or URL of each.
    pub repositories: BTreeMap<RepoName, String>,
    /// The most bytes for workspaces. The source store and the CAS each get a quarter as much
    /// again.
    pub disk_budget: u64,
    /// Whether to observe what builds read, where the system allows it.
    pub observe: bool,
    /// Whether to show workspaces at their project's fixed path, where the system allows it.
    pub fixed_path: bool,
    /// The most bytes of one attempt's log that are kept.
    pub max_log: u64,
}

/// The state that all the slots of a worker process share.
pub(crate) struct SharedState {
    pub(crate) settings: Settings,
    /// What the worker advertises. Each slot sends changes to the coordinator.
    pub(crate) profile: watch::Sender<FullProfile>,
    /// How many slots are connected.
    pub(crate) connections: AtomicUsize,
    pub(crate) containment: Containment,
    /// Whether commands can see their workspace at a fixed path, or else why not.
    pub(crate) fixed_path: Result<(), String>,
    pub(crate) tools: Tools,
    pub(crate) cas: Cas,
    /// A digest of the host name and state folder, which identifies this worker across restarts.
    pub(crate) seat: Digest,
    /// The base environment of every command.
    pub(crate) variables: CommandEnvironment,
    /// Absent if there is only one slot, whose commands have the machine to themselves.
    pub(crate) job_pool: Option<JobPool>,
    pub(crate) running: RunningCommands,
    pub(crate) store: Store,
    pub(crate) gin: Option<Gin>,
    pub(crate) workspaces: Workspaces,
    pub(crate) seeds: Arc<Seeds>,
    pub(crate) folder: StateFolder,
    /// Held during each repair and self-check, so that the latest result is the one that counts.
    pub(crate) checking: Mutex<()>,
    /// The path of Toki's own executable, which supervises commands and gathers their evidence.
    pub(crate) executable: PathBuf,
}

impl Settings {
    /// Has the profile offer Toki's programs and what the operator allows, as far as their tools are
    /// in this environment.
    pub(crate) fn offer_installed(
        &self,
        variables: &CommandEnvironment,
        profile: &mut FullProfile,
    ) {
        let programs = Program::ALL.iter().filter(|it| variables.has_program(it.as_str()));
        profile.programs = programs.copied().collect();
        let is_installed =
            |it: &&Capability| **it != Capability::Nextest || variables.has_subcommand("nextest");
        profile.capabilities.retain(|capability| !self.allow.contains(capability));
        profile.capabilities.extend(self.allow.iter().filter(is_installed));
        let installed = self.allow_custom.iter().filter(|it| {
            variables.has_program(it.program())
                && it.external_subcommand().is_none_or(|name| variables.has_subcommand(name))
        });
        profile.details.allow = installed.cloned().collect();
        profile.details.honours_project_allow = self.honours_project_allow;
    }
}

impl SharedState {
    /// Updates the profile's tools and `drained` flag, and notifies the slots. It blocks.
    pub(crate) fn refresh_profile(&self) {
        self.profile.send_if_modified(|profile| {
            let before = profile.clone();
            profile.toolchains = self.tools.offers();
            // A store that cannot be read is a fault of the machine, which the next attempt finds.
            profile.drained = self.cas.drained().map_or(before.drained, |it| it.is_some());
            self.settings.offer_installed(&self.variables, profile);
            *profile != before
        });
    }

    /// Refreshes the profile periodically, and measures every toolchain once after a delay.
    pub(crate) async fn keep_profile_current(self: Arc<Self>) {
        let refreshing = async {
            loop {
                sleep(PROFILE_REFRESH_INTERVAL).await;
                let shared = Arc::clone(&self);
                _ = spawn_blocking(move || shared.refresh_profile()).await;
            }
        };
        let measuring = async {
            sleep(MEASURE_DELAY).await;
            let shared = Arc::clone(&self);
            for problem in
                spawn_blocking(move || shared.tools.measure_all()).await.unwrap_or_default()
            {
                tracing::warn!("{problem}");
            }
        };
        tokio::join!(refreshing, measuring);
    }

    /// Flushes each workspace to the disk once it has been idle for a while, so that it survives a
    /// restart of the machine. It never returns.
    pub(crate) async fn keep_workspaces_synced(self: Arc<Self>) {
        loop {
            sleep(SYNC_DELAY).await;
            let workspaces = self.workspaces.clone();
            _ = spawn_blocking(move || workspaces.sync_idle(SYNC_DELAY)).await;
        }
    }
}
