//! What `toki cargo test` would ask for here, without asking.

use toki_model::{Command, Result};
use toki_source::SentFile;
use toki_wire::Submission;

use super::{Context, order::Order};
use crate::cli::RunOptions;

pub(in crate::commands) struct Rehearsal {
    /// One for each platform.
    pub(in crate::commands) submissions: Vec<Submission>,
    pub(in crate::commands) files: Vec<SentFile>,
}

impl Context {
    pub(in crate::commands) fn rehearse(&self) -> Result<Rehearsal> {
        let order = Order::new(self, RunOptions::default(), Command::new("cargo", ["test"]))?;
        let files = order.snapshot.as_ref().map(|snapshot| snapshot.files()).transpose()?;
        Ok(Rehearsal { submissions: order.submissions, files: files.unwrap_or_default() })
    }
}
