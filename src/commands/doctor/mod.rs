//! `toki doctor`: whether `toki cargo test` would work here, where it would run, and what to fix.

mod check;
mod fleet;
mod machine;
mod placement;

use serde_json::json;
use toki_model::{Code, Problem, Result};
use toki_wire::Caller;

use self::check::{Check, Status};
use super::{CHECK_FAILED, Context};
use crate::{connection::Route, console::table};

impl Context {
    pub(super) async fn doctor(&self) -> Result<i32> {
        let rehearsal = self.rehearse();
        let mut checks = vec![machine::source(&rehearsal), machine::disk(&self.home)];
        let caller = self.connection.once(async |client| client.caller().await).await;
        checks.push(self.login_check(&caller));

        let workers = match &caller {
            Ok(_) => Some(self.connection.once(async |client| client.workers().await).await),
            Err(_) => None,
        };
        let mut chosen = None;
        match (&caller, workers) {
            (Ok(caller), Some(Ok(workers))) => {
                checks.push(fleet::versions(caller, &workers));
                checks.push(fleet::workers(&workers));
                checks.push(fleet::containment(&workers));
                for submission in rehearsal.iter().flat_map(|it| &it.submissions) {
                    let forecast = placement::forecast(submission, caller, &workers)?;
                    checks.extend([forecast.toolchain, forecast.placement]);
                    chosen = chosen.or(forecast.worker);
                }
            }
            (_, Some(Err(problem))) if problem.code == Code::Forbidden => {
                checks.push(Check::warning(
                    "workers",
                    problem.message,
                    "only runs need another role",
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

        let ok = checks.iter().all(|check| check.status != Status::Failed);
        let document = json!({ "ok": ok, "worker": chosen, "checks": checks });
        self.console.report(&document, || table(checks.iter().flat_map(Check::rows)));
        Ok(if ok { 0 } else { CHECK_FAILED })
    }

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
            Route::Background => "none is in use, so commands run on this machine".to_owned(),
            Route::Neighbour => "this home's coordinator answers, to its administrator".to_owned(),
            Route::Login => format!("logged in as {who}"),
            Route::Token => format!("TOKI_TOKEN stands for {who}"),
        };
        Check::ok("login", message)
    }
}
