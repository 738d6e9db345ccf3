//! The kind of build that a command makes.

use toki_cargo::{CargoArgs, Subcommand};
use toki_model::{Digest, Digester};

use crate::plan::Plan;

/// What a command builds, at two levels of detail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BuildKind {
    /// Equal for commands that build their dependencies in the same way.
    pub(crate) coarse: Digest,
    /// Equal for commands that build the same units. They may differ in their filters.
    pub(super) exact: Digest,
}

impl BuildKind {
    pub(super) fn of(plan: &Plan) -> Self {
        let args = CargoArgs::parse(plan.command.args.clone());
        let mode = match args.subcommand() {
            Some(Subcommand::Build | Subcommand::Test | Subcommand::NextestRun) => "build",
            Some(Subcommand::Check | Subcommand::Clippy | Subcommand::Doc) => "check",
            _ => args.subcommand_name().unwrap_or_default(),
        };
        let mut digester = Digester::new("toki.workspace.kind/v1");
        for part in [Some(mode), args.toolchain(), args.profile(), args.value("--target")] {
            digester.field(part.unwrap_or_default());
        }
        let coarse = digester.finish();
        digester.field(plan.directory.as_str()).field(args.subcommand_name().unwrap_or_default());
        for option in args.options() {
            digester.field(&option.spelling).field(option.value.as_deref().unwrap_or_default());
        }
        Self { coarse, exact: digester.finish() }
    }
}
