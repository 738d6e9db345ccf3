//! The options of `toki workspaces`.

use toki_model::Project;

/// The subcommands of `toki workspaces`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum WorkspacesCommand {
    /// Delete the idle workspaces of this checkout's project, on every connected machine
    Drop {
        /// Delete those of this project instead
        #[arg(long, value_name = "NAME")]
        project: Option<Project>,
        /// Delete those of every project
        #[arg(long, conflicts_with = "project")]
        all: bool,
        /// Also delete the coordinator's seeds, so that the next run compiles everything
        #[arg(long)]
        seeds: bool,
    },
}
