//! A worker's view of its tools: what it offers, and what each command runs with.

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
    installed::Installed,
    inventory::{self, OVERRIDES},
    manifest::Extras,
    probes::Probes,
    record::Record,
    shortcut::{self, Shortcut},
    variables::Variables,
    watch::{Watch, drift},
};

/// With the overrides, all the variables that decide which files a measurement reads.
const STEERING: [&str; 6] =
    ["PATH", "HOME", "USERPROFILE", "CARGO_HOME", "RUSTUP_HOME", "DEVELOPER_DIR"];

pub struct Tools {
    state: PathBuf,
    environment: Vec<(OsString, OsString)>,
    probes: Probes,
    measured: Mutex<HashMap<Digest, Measured>>,
}

/// The tools for one command. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Measured(Arc<Measurement>);

#[derive(Debug)]
struct Measurement {
    toolchain: Toolchain,
    variables: Vec<(OsString, OsString)>,
    watch: Watch,
    /// Where `cargo` leads, if rustup's proxy can be passed by.
    sysroot: Option<PathBuf>,
}

impl Measured {
    pub fn toolchain(&self) -> &Toolchain {
        &self.0.toolchain
    }

    /// Added last to the command's environment, these hold it to the measured tools.
    pub fn variables(&self) -> &[(OsString, OsString)] {
        &self.0.variables
    }

    /// A quicker way to start a `cargo` with this environment that names no `+toolchain`.
    pub fn shortcut(&self, environment: &[(OsString, OsString)]) -> Option<Shortcut> {
        Shortcut::to(self.0.sysroot.as_ref()?, Variables(environment))
    }

    /// Fails if a tool was touched since it was measured, even if it was put back.
    pub fn recheck(&self) -> Result<()> {
        self.0.watch.changed().map_or(Ok(()), |path| Err(drift(path)))
    }
}

impl Tools {
    /// `environment` is the worker's base for commands. This measures nothing yet, and fails only
    /// if the record of what was provisioned cannot be used.
    pub fn open(state: &Path, environment: &[(OsString, OsString)]) -> Result<Self> {
        Record::read(state).map(|_| Self::new(state, environment))
    }

    pub(crate) fn new(state: &Path, environment: &[(OsString, OsString)]) -> Self {
        Self {
            state: state.to_owned(),
            environment: environment.to_vec(),
            probes: Probes::open(state),
            measured: Mutex::default(),
        }
    }

    /// What is installed now, with the digests of whatever is measured and unchanged since.
    pub fn offers(&self) -> Vec<ToolchainOffer> {
        // `measure` is the one to report a record that has gone bad.
        let record = Record::read(&self.state).unwrap_or_default();
        let offers = self.installed().into_iter().map(|installed| {
            let key = key(&installed, record.extras(&installed), self.variables());
            let digest = self.recall(&key).map(|measured| measured.toolchain().digest);
            ToolchainOffer { digest, ..installed.offer }
        });
        offers.collect()
    }

    /// Measures the tools that a command with this `environment` would get. It installs nothing.
    /// The digest is the offer's, unless that environment chooses other tools than the worker's.
    pub fn measure(
        &self,
        ask: &ToolchainRequirement,
        environment: &[(OsString, OsString)],
    ) -> Result<Measured> {
        let variables = Variables(environment);
        let installed = choose(ask, Installed::all(variables, &self.probes)).map_err(|gap| {
            let hint = match ask {
                ToolchainRequirement::Rust(_) => {
                    "install it there with rustup, or with `toki toolchain provision` in a checkout"
                }
                ToolchainRequirement::Node => "install Node there, on the worker's PATH",
            };
            Problem::new(Code::ToolchainUnavailable, format!("the worker {gap}"), hint)
        })?;
        self.measure_as_provisioned(&installed, variables)
    }

    /// Measures every toolchain, the default first, so that `offers` has their digests. Gives what
    /// went wrong.
    pub fn measure_all(&self) -> Vec<Problem> {
        let mut all = self.installed();
        all.sort_by_key(|installed| !installed.offer.default);
        let measure = |installed| self.measure_as_provisioned(installed, self.variables()).err();
        all.iter().filter_map(measure).collect()
    }

    pub(crate) fn installed(&self) -> Vec<Installed> {
        Installed::all(self.variables(), &self.probes)
    }

    pub(crate) fn variables(&self) -> Variables<'_> {
        Variables(&self.environment)
    }

    fn measure_as_provisioned(
        &self,
        installed: &Installed,
        variables: Variables,
    ) -> Result<Measured> {
        let record = Record::read(&self.state)?;
        let extras = record.extras(installed);
        let Some(provisioned) = record.toolchain(installed) else {
            return self.measure_as_found(installed, extras, variables);
        };
        let drifted = |what: String| {
            let name = &installed.offer.name;
            Problem::new(
                Code::ToolchainDrift,
                format!("the worker's toolchain {name} is not as it was provisioned: {what}"),
                "put it back, or accept the change with `toki toolchain provision` on the worker",
            )
        };
        // What a request's own variables choose is no change to the machine.
        let found =
            self.measure_as_found(installed, extras, self.variables()).map_err(|problem| {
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
        if key(installed, extras, variables) == key(installed, extras, self.variables()) {
            return Ok(found);
        }
        self.measure_as_found(installed, extras, variables)
    }

    pub(crate) fn measure_as_found(
        &self,
        installed: &Installed,
        extras: &Extras,
        variables: Variables,
    ) -> Result<Measured> {
        let key = key(installed, extras, variables);
        if let Some(measured) = self.recall(&key) {
            return Ok(measured);
        }
        let pins = installed.pins();
        let pinned = [variables.0, &pins].concat();
        let (toolchain, watch) =
            inventory::measure(installed, extras, Variables(&pinned), &self.probes)?;
        let sysroot = shortcut::sysroot(installed, variables);
        let measured =
            Measured(Arc::new(Measurement { toolchain, variables: pins, watch, sysroot }));
        self.measured.lock().insert(key, measured.clone());
        Ok(measured)
    }

    fn recall(&self, key: &Digest) -> Option<Measured> {
        let measured = self.measured.lock().get(key).cloned();
        measured.filter(|measured| measured.recheck().is_ok())
    }
}

/// The toolchain that serves `ask`, or the gap.
pub(crate) fn choose(ask: &ToolchainRequirement, all: Vec<Installed>) -> Result<Installed, String> {
    let offers: Vec<_> = all.iter().map(|installed| installed.offer.clone()).collect();
    let chosen = ask.resolve(&offers)?;
    Ok(all.into_iter().find(|installed| installed.offer == *chosen).expect("it is one of them"))
}

/// Covers all that a measurement depends on, apart from the files that it watches.
fn key(installed: &Installed, extras: &Extras, variables: Variables) -> Digest {
    let mut digester = Digester::new("toki.measurement/v1");
    digester.field(format!("{:?}", (&installed.offer.targets, installed.pins(), extras)));
    for name in STEERING.into_iter().chain(OVERRIDES.map(|(variable, _)| variable)) {
        digester.field(variables.get(name).unwrap_or_default().as_encoded_bytes());
    }
    digester.finish()
}
