//! The options of `toki verify`. The doc comments on fields are their `--help` text.

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct VerifyOptions {
    /// The receipt file, or - for stdin
    pub(crate) file: PathBuf,
    /// Accept only a run in a fresh workspace
    #[arg(long)]
    pub(crate) require_fresh: bool,
    /// Also accept a run from which --failed or --changed left out tests
    #[arg(long)]
    pub(crate) allow_partial: bool,
    /// Accept only a run of this command in the current folder
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) line: Vec<String>,
}
