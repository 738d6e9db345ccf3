//! The kind of build that a command makes.

use toki_cargo::{CargoArgs, Subcommand};
use toki_model::{Command, Digest, Digester};

/// Returns a digest that is equal for commands that build their dependencies in the same way.
pub(super) fn kind_of(command: &Command) -> Digest {
    let args = CargoArgs::parse(command.args.clone());
    let mode = match args.subcommand() {
        Some(Subcommand::Build | Subcommand::Test | Subcommand::NextestRun) => "build",
        Some(Subcommand::Check | Subcommand::Clippy | Subcommand::Doc) => "check",
        _ => args.subcommand_name().unwrap_or_default(),
    };
    let mut digester = Digester::new("toki.workspace.kind/v1");
    for part in [Some(mode), args.toolchain(), args.profile(), args.value("--target")] {
        digester.field(part.unwrap_or_default());
    }
    digester.finish()
}
