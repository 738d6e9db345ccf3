//! `toki toolchain` and `toki cas`: maintenance that an operator runs on a worker's machine.

use std::{env, thread};

use toki_blob::Cas;
use toki_model::{IoContext, Result};
use toki_worker::{PROFILE_REFRESH_INTERVAL, base_environment, cas_folder};

use super::{CHECK_FAILED, Context};
use crate::{cli, console::plain_lines, daemon, project};

impl Context {
    pub(super) fn toolchain(&self, command: &cli::ToolchainCommand) -> Result<()> {
        let root = match project::discover() {
            Ok(checkout) => checkout.root().to_owned(),
            Err(_) => env::current_dir().at("find", "the current folder")?,
        };
        let state = self.home.toolchains();
        match command {
            cli::ToolchainCommand::Provision => {
                let provisioned = toki_toolchain::provision(&root, &state, &base_environment())?;
                wait_for_workers_to_notice();
                self.console.report(&provisioned, || plain_lines(&provisioned.to_string()));
            }
            cli::ToolchainCommand::Show => {
                let shown = toki_toolchain::show(&root, &state, &base_environment())?;
                self.console.report(&shown, || plain_lines(&shown.to_string()));
            }
        }
        Ok(())
    }

    /// Checks the artefact stores of both `toki worker` and the background worker (`verify`), or
    /// deletes their corrupt artefacts (`release`). Returns the exit status.
    pub(super) async fn cas(&self, command: &cli::CasCommand) -> Result<i32> {
        let states = [self.home.worker(), self.home.background().worker()];
        let mut total = toki_blob::VerifyReport::default();
        for state in &states {
            let folder = cas_folder(state);
            if !folder.try_exists().at("read", &folder)? {
                continue;
            }
            let cas = Cas::open(&folder)?;
            let was_drained = cas.drained()?.is_some();
            let report = match command {
                cli::CasCommand::Verify => cas.verify()?,
                cli::CasCommand::Release => cas.release()?,
            };
            if !report.drained && (was_drained || !report.corrupt.is_empty()) {
                daemon::report_release(state, &report.corrupt).await?;
            }
            if report.drained != was_drained {
                wait_for_workers_to_notice();
            }
            total.blobs += report.blobs;
            total.bytes += report.bytes;
            total.corrupt.extend(report.corrupt);
            total.drained |= report.drained;
        }
        self.console.report(&total, || total.to_string());
        Ok(if total.drained { CHECK_FAILED } else { 0 })
    }
}

/// Waits long enough for running workers to notice a change, so that it applies to a script's next
/// request.
fn wait_for_workers_to_notice() {
    thread::sleep(PROFILE_REFRESH_INTERVAL * 2);
}
