//! A worker's toolchains: lists those that it offers, and measures the one that a command uses.
//!
//! To *measure* a toolchain is to record each tool's version and digest. The result is the
//! toolchain's *fingerprint*.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use toki_model::{
    Code, Digest, Digester, Problem, Result, Toolchain, ToolchainOffer, ToolchainRequirement,
};

use crate::{
    direct_cargo::{self, DirectCargo},
    environment::Environment,
    installed::InstalledToolchain,
    inventory::{self, OVERRIDES},
    manifest::ManifestTools,
    probes::ProbeCache,
    record::ProvisionRecord,
    watch::{WatchedPaths, drift},
};

/// The variables that, with the [`OVERRIDES`], decide which files a measurement reads.
const SEARCH_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "USERPROFILE", "CARGO_HOME", "RUSTUP_HOME", "DEVELOPER_DIR"];

/// A worker's installed toolchains, with a cache of their measurements.
pub struct Tools {
    state: PathBuf,
    environment: Vec<(OsString, OsString)>,
    probes: ProbeCache,
    measured: Mutex<HashMap<Digest, MeasuredToolchain>>,
}

/// The toolchain that one command uses: its fingerprint, the variables that select it, and the
/// files to check for drift. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct MeasuredToolchain(Arc<Measurement>);

/// The contents of a [`MeasuredToolchain`].
#[derive(Debug)]
struct Measurement {
    toolchain: Toolchain,
    selecting_variables: Vec<(OsString, OsString)>,
    watch: WatchedPaths,
    /// The sysroot whose Cargo can be started directly, if rustup's proxy can be skipped.
    sysroot: Option<PathBuf>,
}

impl MeasuredToolchain {
    /// Returns the fingerprint: each tool's name, version and digest.
    pub fn toolchain(&self) -> &Toolchain {
        &self.0.toolchain
    }

    /// Returns the variables that select the measured tools. Add them last to a command's
    /// environment.
    pub fn selecting_variables(&self) -> &[(OsString, OsString)] {
        &self.0.selecting_variables
    }

    /// Returns how to start Cargo without rustup's proxy, if that is possible. It applies only to a
    /// command that has this `environment` and names no `+toolchain`.
    pub fn direct_cargo(&self, environment: &[(OsString, OsString)]) -> Option<DirectCargo> {
        DirectCargo::new(self.0.sysroot.as_ref()?, Environment(environment))
    }

    /// Fails if a tool was touched since it was measured, even if it was put back.
    pub fn recheck(&self) -> Result<()> {
        match self.0.watch.changed() {
            Some(path) => Err(drift(path)),
            None => Ok(()),
        }
    }
}

impl Tools {
    /// Opens the toolchain `state` folder, for a worker whose base environment is `environment`. It
    /// measures nothing yet, and fails only if the record of provisioned toolchains is unusable.
    pub fn open(state: &Path, environment: &[(OsString, OsString)]) -> Result<Self> {
        ProvisionRecord::read(state)?;
        Ok(Self::new(state, environment))
    }

    /// Like [`Tools::open`], without checking the record of provisioned toolchains.
    pub(crate) fn new(state: &Path, environment: &[(OsString, OsString)]) -> Self {
        Self {
            state: state.to_owned(),
            environment: environment.to_vec(),
            probes: ProbeCache::open(state),
            measured: Mutex::default(),
        }
    }

    /// Lists the installed toolchains. An offer has its fingerprint's digest only if the toolchain
    /// was measured and has not changed since.
    pub fn offers(&self) -> Vec<ToolchainOffer> {
        // A damaged record is reported by `measure`.
        let record = ProvisionRecord::read(&self.state).unwrap_or_default();
        let offers = self.installed().into_iter().map(|installed| {
            let key =
                cache_key(&installed, record.manifest_tools(&installed), self.base_environment());
            let digest = self.cached(&key).map(|measured| measured.toolchain().digest);
            ToolchainOffer { digest, ..installed.offer }
        });
        offers.collect()
    }

    /// Measures the tools that a command with this `environment` would get. It installs nothing.
    /// The fingerprint's digest equals the one in [`Tools::offers`], unless `environment` selects
    /// other tools than the worker's base environment does.
    pub fn measure(
        &self,
        requirement: &ToolchainRequirement,
        environment: &[(OsString, OsString)],
    ) -> Result<MeasuredToolchain> {
        let environment = Environment(environment);
        let installed = choose(requirement, InstalledToolchain::all(environment, &self.probes)).map_err(|gap| {
            let hint = match requirement {
                ToolchainRequirement::Rust(_) => {
                    "install it there with rustup, or with `toki toolchain provision` in a checkout"
                }
                ToolchainRequirement::Node => "install Node there, on the worker's PATH",
            };
            Problem::new(Code::ToolchainUnavailable, format!("the worker {gap}"), hint)
        })?;
        self.measure_and_check_drift(&installed, environment)
    }

    /// Measures every toolchain, the default first, so that [`Tools::offers`] has their digests.
    /// Returns the errors.
    pub fn measure_all(&self) -> Vec<Problem> {
        let mut all = self.installed();
        all.sort_by_key(|installed| !installed.offer.default);
        let measure =
            |installed| self.measure_and_check_drift(installed, self.base_environment()).err();
        all.iter().filter_map(measure).collect()
    }

    /// Checks that every provisioned toolchain is still as it was provisioned.
    pub fn check_provisioned(&self) -> Result<()> {
        let record = ProvisionRecord::read(&self.state)?;
        for installed in self.installed().iter().filter(|it| record.toolchain(it).is_some()) {
            self.measure_and_check_drift(installed, self.base_environment())?;
        }
        Ok(())
    }

    pub(crate) fn installed(&self) -> Vec<InstalledToolchain> {
        InstalledToolchain::all(self.base_environment(), &self.probes)
    }

    /// Returns the environment of the worker itself, to which a request has added nothing.
    pub(crate) fn base_environment(&self) -> Environment<'_> {
        Environment(&self.environment)
    }

    /// Measures a toolchain, and fails with drift if it was provisioned and has changed since.
    fn measure_and_check_drift(
        &self,
        installed: &InstalledToolchain,
        environment: Environment,
    ) -> Result<MeasuredToolchain> {
        let record = ProvisionRecord::read(&self.state)?;
        let manifest_tools = record.manifest_tools(installed);
        let Some(provisioned) = record.toolchain(installed) else {
            return self.measure_current(installed, manifest_tools, environment);
        };
        let drifted = |what: String| {
            let name = &installed.offer.name;
            Problem::new(
                Code::ToolchainDrift,
                format!("the worker's toolchain {name} is not as it was provisioned: {what}"),
                "put it back, or accept the change with `toki toolchain provision` on the worker",
            )
        };
        // Compare in the base environment: tools that a request selects are not drift.
        let found = self
            .measure_current(installed, manifest_tools, self.base_environment())
            .map_err(|problem| {
                if problem.code == Code::ToolchainUnavailable {
                    drifted(problem.message)
                } else {
                    problem
                }
            })?;
        let changed = Vec::from_iter(provisioned.differences(found.toolchain()));
        if !changed.is_empty() {
            return Err(drifted(format!("{} changed", changed.join(", "))));
        }
        if cache_key(installed, manifest_tools, environment)
            == cache_key(installed, manifest_tools, self.base_environment())
        {
            return Ok(found);
        }
        self.measure_current(installed, manifest_tools, environment)
    }

    /// Measures a toolchain without comparing it with what was provisioned.
    pub(crate) fn measure_current(
        &self,
        installed: &InstalledToolchain,
        manifest_tools: &ManifestTools,
        environment: Environment,
    ) -> Result<MeasuredToolchain> {
        let key = cache_key(installed, manifest_tools, environment);
        if let Some(measured) = self.cached(&key) {
            return Ok(measured);
        }
        let selecting_variables = installed.selecting_variables();
        let pinned = [environment.0, &selecting_variables].concat();
        let (toolchain, watch) =
            inventory::measure(installed, manifest_tools, Environment(&pinned), &self.probes)?;
        let sysroot = direct_cargo::sysroot(installed, environment);
        let measured = MeasuredToolchain(Arc::new(Measurement {
            toolchain,
            selecting_variables,
            watch,
            sysroot,
        }));
        self.measured.lock().insert(key, measured.clone());
        Ok(measured)
    }

    /// Returns the cached measurement under `key`, unless one of its files has changed.
    fn cached(&self, key: &Digest) -> Option<MeasuredToolchain> {
        let measured = self.measured.lock().get(key).cloned();
        measured.filter(|measured| measured.recheck().is_ok())
    }
}

/// Returns the toolchain that meets `requirement`. The error says what is missing, as the end of a
/// sentence that starts "the worker".
pub(crate) fn choose(
    requirement: &ToolchainRequirement,
    all: Vec<InstalledToolchain>,
) -> Result<InstalledToolchain, String> {
    let offers: Vec<_> = all.iter().map(|installed| installed.offer.clone()).collect();
    let chosen = requirement.resolve(&offers)?;
    Ok(all.into_iter().find(|installed| installed.offer == *chosen).expect("it is one of them"))
}

/// Returns a measurement's cache key: a digest of everything that the measurement depends on,
/// except the watched files.
fn cache_key(
    installed: &InstalledToolchain,
    manifest_tools: &ManifestTools,
    environment: Environment,
) -> Digest {
    let mut digester = Digester::new("toki.measurement/v1");
    digester.field(format!(
        "{:?}",
        (&installed.offer.targets, installed.selecting_variables(), manifest_tools)
    ));
    for name in SEARCH_VARIABLES.into_iter().chain(OVERRIDES.map(|(variable, _)| variable)) {
        digester.field(environment.get(name).unwrap_or_default().as_encoded_bytes());
    }
    digester.finish()
}
