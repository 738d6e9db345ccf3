//! `toki doctor`: checks whether `toki cargo test` would work here, says where it would run, and
//! says what to fix.

mod check;
mod fleet;
mod machine;
mod placement;
mod ssh;

use serde_json::json;
use toki_client::WorkerList;
use toki_model::{Code, Problem, Result};
use toki_run::RunPlan;
use toki_source::SentFile;
use toki_wire::Caller;

use self::check::{Check, CheckStatus};
use super::{CHECK_FAILED, Context};
use crate::{cli::RunOptions, connection::Route, console::table};

/// What `toki cargo test` would submit from the current folder.
struct DryRun {
    /// One for each platform.
    plans: Vec<RunPlan>,
    /// The files of the source that the plans share.
    files: Vec<SentFile>,
}

impl Context {
    /// Runs every check, prints the results, and returns 1 if one failed.
    pub(super) async fn doctor(&self) -> Result<i32> {
        let dry_run = self.dry_run();
        let files = dry_run.as_ref().map(|dry_run| &dry_run.files[..]);
        let mut checks = vec![machine::source(files), machine::disk(&self.home)];
        let is_over_ssh = self.connection.route() == Route::Ssh;
        let caller = if is_over_ssh {
            // The first call may only find out that the tunnel has to be opened again.
            self.connection.call(async |client| client.caller().await).await
        } else {
            self.connection.once(async |client| client.caller().await).await
        };
        checks.push(self.login_check(&caller));
        if is_over_ssh {
            checks.push(if caller.is_ok() {
                ssh::tools(&self.home).await
            } else {
                Check::skipped("ssh")
            });
        }

        let workers = match &caller {
            Ok(_) => Some(self.connection.once(async |client| client.worker_list().await).await),
            Err(_) => None,
        };
        let mut chosen = None;
        match (&caller, workers) {
            (Ok(caller), Some(Ok(WorkerList { workers, .. }))) => {
                checks.push(fleet::versions(caller, &workers));
                checks.push(fleet::workers(&workers));
                checks.push(fleet::containment(&workers));
                for plan in dry_run.iter().flat_map(|it| &it.plans) {
                    let prediction = placement::predict(plan, caller, &workers)?;
                    checks.extend([prediction.toolchain, prediction.placement]);
                    chosen = chosen.or(prediction.worker);
                }
                checks.extend(fleet::observation(&workers));
                checks.extend(fleet::fixed_path(&workers));
            }
            (_, Some(Err(problem))) if problem.code == Code::Forbidden => {
                checks.push(Check::warning(
                    "workers",
                    problem.message,
                    "to run commands, log in with the role client or admin",
                ));
            }
            (_, Some(Err(problem))) => checks.push(Check::failed("workers", &problem)),
            _ => {}
        }
        for name in ["versions", "workers", "containment", "toolchain", "placement"] {
            if checks.iter().all(|check| check.name != name) {
                checks.push(Check::skipped(name));
            }
        }
        checks.extend(machine::shim(&self.home));

        let ok = checks.iter().all(|check| check.status != CheckStatus::Failed);
        let document = json!({ "ok": ok, "worker": chosen, "checks": checks });
        self.console.report(&document, || table(checks.iter().flat_map(Check::rows)));
        Ok(if ok { 0 } else { CHECK_FAILED })
    }

    /// Plans `toki cargo test` without submitting it.
    fn dry_run(&self) -> Result<DryRun> {
        let plans = self.plan(RunOptions::default(), ["cargo", "test"].map(String::from).into())?;
        Ok(DryRun { files: plans[0].files()?, plans })
    }

    /// Checks that the coordinator answers, and reports the identity in use.
    fn login_check(&self, caller: &Result<Caller>) -> Check {
        let Caller { identity, .. } = match caller {
            Ok(caller) => caller,
            Err(problem @ Problem { code: Code::VersionUnsupported, .. }) => {
                return Check::failed("versions", problem);
            }
            Err(problem) => return Check::failed("login", problem),
        };
        let who = format!("{}, with the role {}", identity.subject, identity.role);
        let message = match self.connection.route() {
            Route::Background => {
                "not logged in, or --local was given, so commands run on this machine".to_owned()
            }
            Route::SameHome => {
                "using the coordinator that runs in this home, as its administrator".to_owned()
            }
            Route::Login => format!("logged in as {who}"),
            Route::Ssh => format!("logged in over SSH, as {who}"),
            Route::Token => format!("using TOKI_TOKEN, as {who}"),
        };
        Check::ok("login", message)
    }
}
