//! Resolves a command once, against the folder and the environment in which it starts.

mod cargo;
mod confinement;
mod start;

use std::path::{Path, PathBuf};

use toki_cargo_args::CargoArgs;
use toki_model::{Code, Command, Operation, Problem, Result, requested_toolchain};

use crate::SentSource;

pub use self::{
    cargo::{CargoInvocation, OutputDirectory},
    start::StartingPoint,
};

/// A command of any accepted program, with all that follows from where it starts.
///
/// Resolving never fails. A file that cannot be read is Cargo's to report, and a command that may
/// not run says so in [`Invocation::operation`].
#[derive(Debug)]
pub struct Invocation {
    requested: Command,
    command: Command,
    operation: Result<Operation>,
    start: PathBuf,
    toolchain: Option<String>,
    cargo: Option<CargoInvocation>,
}

impl Invocation {
    /// Resolves a command exactly as it is given.
    pub fn resolve(command: &Command, start: StartingPoint<'_>) -> Self {
        Self::new(command, start, None)
    }

    /// Resolves a command that a user typed in the checkout of `source`, and rewrites it to mean the
    /// same on a worker. [`Invocation::requested_command`] is then the one to send.
    ///
    /// Absolute paths inside the checkout become relative, and aliases are expanded. An alias that
    /// the worker will find in the source and accept, such as a redefined `t`, stays as typed.
    pub fn resolve_for_sending(
        command: &Command,
        start: StartingPoint<'_>,
        source: SentSource<'_>,
    ) -> Self {
        let mut invocation = Self::new(command, start, Some(source));
        let is_portable = invocation.check_alias().is_ok()
            && invocation.cargo.as_ref().is_none_or(|cargo| cargo.is_portable_as_typed(source));
        if !is_portable {
            invocation.requested = invocation.command.clone();
        }
        invocation
    }

    /// Absolute paths that lead into `source` are made relative.
    fn new(requested: &Command, start: StartingPoint<'_>, source: Option<SentSource<'_>>) -> Self {
        let (cargo, command, operation) = if requested.program == "cargo" {
            let args = CargoArgs::parse(requested.args.clone());
            let cargo = CargoInvocation::resolve(args, start, source);
            let (command, operation) =
                (Command::new("cargo", cargo.args().words()), cargo.operation());
            (Some(cargo), command, operation)
        } else {
            (None, requested.clone(), requested.operation())
        };
        Self {
            requested: requested.clone(),
            toolchain: requested_toolchain(&command, start.declared).map(str::to_owned),
            start: start.directory.to_owned(),
            command,
            operation,
            cargo,
        }
    }

    /// Returns the command as its request has it.
    pub fn requested_command(&self) -> &Command {
        &self.requested
    }

    /// Returns the command to start, which has its configured aliases expanded.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// Returns what the command does once its aliases are expanded, or why it may not run.
    pub fn operation(&self) -> Result<Operation> {
        self.operation.clone()
    }

    /// Returns the folder in which the process starts. rustup looks for a toolchain file from
    /// there, whatever `-C` says.
    pub fn start(&self) -> &Path {
        &self.start
    }

    /// Returns the folder from which relative paths in the compiler's messages and in panics start.
    pub fn diagnostics_base(&self) -> &Path {
        let workspace = self.cargo().and_then(CargoInvocation::workspace);
        workspace.map_or(&self.start, |workspace| workspace.root().folder())
    }

    /// Returns the toolchain that `+name` or a declared `RUSTUP_TOOLCHAIN` asks for.
    pub fn toolchain(&self) -> Option<&str> {
        self.toolchain.as_deref()
    }

    /// Returns what is known about a Cargo command; none for another program.
    pub fn cargo(&self) -> Option<&CargoInvocation> {
        self.cargo.as_ref()
    }

    /// Returns whether Cargo has `--no-run`, and so only builds the tests or benchmarks.
    pub fn has_no_run(&self) -> bool {
        self.cargo().is_some_and(|cargo| cargo.args().has("--no-run"))
    }

    /// Refuses a request whose alias does something other than its name says, since the request was
    /// admitted and placed by that name.
    pub fn check_alias(&self) -> Result<()> {
        if self.requested == self.command {
            return self.operation().map(drop);
        }
        if self.operation.is_ok() && self.requested.operation() == self.operation {
            return Ok(());
        }
        Err(self.alias_refusal())
    }

    /// Returns the problem of a command that is refused because an alias redefines it.
    pub fn alias_refusal(&self) -> Problem {
        let message = format!("this project makes `{}` mean `{}`", self.requested, self.command);
        Problem::new(
            Code::CommandNotAllowed,
            message,
            "write the full command instead of the alias",
        )
    }
}
