//! `toki login ssh://HOST`: checks the machine, puts Toki on it if necessary, and saves the login.

use std::io::{self, IsTerminal};

use serde_json::json;
use toki_client::Client;
use toki_model::{Code, Problem, Result};
use toki_wire::Caller;

use super::Context;
use crate::ssh::{self, Destination, Machine, Ssh};

impl Context {
    /// Logs in to a machine. `copy` is the option `--copy`. An earlier login stays until this succeeds.
    pub(super) async fn login_over_ssh(&self, destination: Destination, copy: bool) -> Result<()> {
        let (host, mut ssh) = (destination.host(), Ssh::new(destination.clone()));
        let machine = Machine::probe(&mut ssh).await?;
        for (message, fix) in machine.missing.iter().map(|tool| tool.absence(host)) {
            self.console.warn(format_args!("{message}; {fix}"));
        }
        let copies = copy || !machine.has_fitting_toki;
        if copies {
            self.confirm_copy(host, &machine, copy)?;
            self.console.note(format_args!("copying this toki to {host}"));
            ssh::copy_executable(&mut ssh, &machine).await?;
        }

        // An open tunnel would say nothing of whether `ssh` works now, and may use an older copy.
        ssh::close_tunnel(&self.home).await?;
        let credential = ssh::ensure_tunnel(&self.home, &mut ssh).await?;
        let Caller { identity, .. } = Client::new(&credential)?.caller().await?;
        ssh::save_login(&self.home, &destination)?;
        let document = json!({
            "subject": identity.subject, "role": identity.role, "coordinator": destination,
            "copied": copies, "missing": machine.missing,
        });
        let platform = &machine.platform;
        self.console.done(
            &document,
            format_args!("logged in to {destination} ({platform}); commands now run there"),
        );
        Ok(())
    }

    /// Succeeds if this executable suits the machine, and the user has asked for a copy or agrees to one.
    fn confirm_copy(&self, host: &str, machine: &Machine, is_asked_for: bool) -> Result<()> {
        let (theirs, ours) = (&machine.platform, Machine::own_platform());
        let lack = match machine {
            Machine { has_fitting_toki: true, .. } => format!("{host} has a toki already"),
            Machine { has_toki_on_path: true, .. } => {
                format!("the toki on {host} is of a release that this one cannot work with")
            }
            _ => format!("{host} has no toki"),
        };
        let install = machine.installation_hint();
        if *theirs != ours {
            let message = format!("{lack}, and this one is for {ours}, not {theirs}");
            return Err(match machine.has_fitting_toki {
                true => Problem::new(Code::Usage, message, "leave out --copy"),
                false => Problem::new(Code::RemoteTokiMissing, message, install),
            });
        }
        if is_asked_for || self.agrees(&format!("{lack}; copy this one there?")) {
            return Ok(());
        }
        let hint = format!("add --copy to copy this one there, or {install}");
        Err(Problem::new(Code::RemoteTokiMissing, lack, hint))
    }

    /// Asks a question whose default answer is yes. Without a terminal, the answer is no.
    fn agrees(&self, question: &str) -> bool {
        if !(self.console.is_chatty() && io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return false;
        }
        self.console.note(format_args!("{question} [Y/n]"));
        let answer = io::stdin().lines().next().and_then(io::Result::ok);
        answer.is_some_and(|it| matches!(&*it.trim().to_lowercase(), "" | "y" | "yes"))
    }
}
