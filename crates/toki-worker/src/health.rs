//! Keeps a worker fit for work: repairs its state, and takes it out of service while its machine has
//! a fault.
//!
//! A failed attempt only starts the *self-check*, which uses nothing of any request. The check alone
//! decides, so a request that fails on every worker takes none out of service.

use std::{path::Path, time::Duration};

use toki_blob::{check_writable, create_private_folder};
use toki_cargo::{Invocation, StartingPoint, environment_as_text, tool_home};
use toki_contain::{End, Launch, Supervisor};
use toki_model::{Code, Command, Environment, IoContext, Outcome, Problem, Result};

use crate::{cas_folder, shared::SharedState};

/// The time limit of the command that the self-check starts.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// The programs that Cargo starts for every build, if its configuration names them.
const CONFIGURED_TOOLS: [&str; 3] = ["rustc", "rustc-wrapper", "rustc-workspace-wrapper"];

/// Returns whether an attempt may have ended as it did because of the machine: it gave no result, or
/// its command failed without building or testing anything.
pub(crate) fn may_show_a_fault(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Failed(_) | Outcome::Refused(_) => true,
        Outcome::Finished(it) => {
            let has_tested = it.evidence.run.iter().any(|run| run.records().next().is_some());
            !it.exit.is_success() && it.compiled.unwrap_or(0) == 0 && !has_tested
        }
        _ => false,
    }
}

impl SharedState {
    /// Makes again whatever has been deleted of the worker's state, and returns whether it is in
    /// service. Call it before each attempt. It blocks.
    pub(crate) fn ready_for_attempt(&self) -> bool {
        let _checking = self.checking.lock();
        if let Err(fault) = self.repair() {
            self.set_fault(Some(fault));
        }
        self.fault().is_none()
    }

    /// Runs the self-check, leaves or returns to service accordingly, and returns whether the worker
    /// is in service. It blocks.
    pub(crate) fn review_service(&self) -> bool {
        let _checking = self.checking.lock();
        self.set_fault(self.self_check().err());
        self.fault().is_none()
    }

    /// Returns why the worker is out of service, if it is.
    pub(crate) fn fault(&self) -> Option<Problem> {
        self.profile.borrow().details.out_of_service.clone()
    }

    fn set_fault(&self, fault: Option<Problem>) {
        if self.fault() == fault {
            return;
        }
        match &fault {
            Some(fault) => tracing::warn!(hint = fault.hint, "out of service: {fault}"),
            None => tracing::info!("back in service"),
        }
        self.profile.send_modify(|profile| profile.details.out_of_service = fault);
    }

    fn repair(&self) -> Result<()> {
        self.folder.repair()?;
        self.store.repair()?;
        self.workspaces.repair()?;
        self.cas.repair()
    }

    /// Tries each thing that every attempt needs of the machine.
    fn self_check(&self) -> Result<()> {
        self.repair()?;
        // A workspace that cannot be evicted keeps no command from running.
        let has_room =
            self.workspaces.make_room().inspect_err(|problem| tracing::warn!("{problem}"));
        if has_room == Ok(false) {
            return Err(Problem::new(
                Code::DiskFull,
                "the disk is too full to start a command; paused until there is space",
                format!("free some space on the disk of {}", self.folder.path.display()),
            ));
        }
        let folder = &self.folder;
        let shared = [folder.workspaces(), folder.probes(), cas_folder(&folder.path)];
        for path in (1..=self.settings.count).map(|number| folder.slot(number)).chain(shared) {
            create_private_folder(&path)?;
            check_writable(&path)?;
        }
        // A drain is no fault of the machine, but being unable to look for one is.
        self.cas.drained()?;
        self.store.check()?;
        self.tools.check_provisioned()?;
        self.check_containment()?;
        self.check_cargo()
    }

    /// Starts Cargo, if there is one, and checks its home and the machine's own configuration of it.
    /// How it exits proves nothing, since rustup may have no default toolchain.
    fn check_cargo(&self) -> Result<()> {
        if !self.variables.has_program("cargo") {
            return Ok(());
        }
        self.ask_version("cargo".as_ref())?;
        let variables = self.variables.to_vec();
        // A home that is absent or read-only still serves a project with no downloads.
        if let Some(home) = tool_home(&variables, "CARGO_HOME", ".cargo").filter(|it| it.is_file())
        {
            let message = format!("Cargo's home {} is not a folder", home.display());
            let hint = "move that file away, or correct CARGO_HOME";
            return Err(Problem::new(Code::InvalidConfiguration, message, hint));
        }
        let environment = &environment_as_text(&variables);
        let start = StartingPoint {
            directory: &self.folder.path,
            environment,
            declared: &Environment::default(),
        };
        let invocation = Invocation::resolve(&Command::new("cargo", ["check"]), start);
        let Some(cargo) = invocation.cargo() else { return Ok(()) };
        cargo.config().map_err(Problem::clone)?;
        for tool in CONFIGURED_TOOLS {
            if let Some(program) = cargo.tool(tool)
                && !program.as_os_str().is_empty()
                && !self.variables.has_program(&program)
            {
                let message =
                    format!("the worker cannot find Cargo's {tool}, {}", program.display());
                let hint = "install it on the PATH that the worker was started with (`toki down` has \
                            the background one start again), or take it out of Cargo's configuration";
                return Err(Problem::new(Code::InvalidConfiguration, message, hint));
            }
        }
        Ok(())
    }

    /// Starts `program --version` as a command is started, and returns how it ended.
    fn ask_version(&self, program: &Path) -> Result<End> {
        let launch = Launch {
            program: program.into(),
            args: vec!["--version".into()],
            directory: self.folder.path.clone(),
            mount: None,
            environment: self.variables.to_vec(),
            jobserver: None,
            timeout: COMMAND_TIMEOUT,
            limits: toki_contain::Limits::default(),
            record: self.folder.probes().join("check-processes"),
        };
        let ran = Supervisor::start(&self.executable, None)
            .and_then(|supervisor| self.containment.spawn(supervisor, launch)?.wait(|_, _| ()));
        Ok(ran.at("start", program)?.end)
    }

    fn check_containment(&self) -> Result<()> {
        match self.ask_version(&self.executable)? {
            End::Exited(0) => Ok(()),
            end => Err(Problem::new(
                Code::Io,
                format!("commands cannot run: `toki --version` ended with {end:?}"),
                "look at the worker's log, and at its machine's memory and process limits",
            )),
        }
    }
}
