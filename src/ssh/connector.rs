//! Finds the credential for a login over SSH, each time that a command connects or reconnects.

use std::cell::{OnceCell, RefCell};

use toki_client::Credential;
use toki_model::{Code, Problem, Result};
use toki_wire::{Address, Pin};

use super::{
    command::Ssh, destination::Destination, launcher::ensure_tunnel, login_file::load_login,
};
use crate::home::Home;

/// One command's way to the coordinator of the SSH login.
///
/// It keeps to the coordinator that it reached first. Any other has another ledger, which would not
/// know a repeated submission's key, and would run the command a second time.
#[derive(Default)]
pub(crate) struct SshConnector {
    first: OnceCell<Pin>,
    /// The latest tunnel's address on this machine, and where it leads.
    tunnel: RefCell<Option<(Address, Destination)>>,
}

impl SshConnector {
    /// Returns the credential of the tunnel, which it opens if necessary.
    pub(crate) async fn credential(&self, home: &Home) -> Result<Credential> {
        let mut ssh = Ssh::new(load_login(home)?);
        let credential = ensure_tunnel(home, &mut ssh).await?;
        let pin = credential.endpoint.pin;
        if *self.first.get_or_init(|| pin) == pin {
            self.tunnel
                .replace(Some((credential.endpoint.address.clone(), ssh.destination.clone())));
            return Ok(credential);
        }
        Err(Problem::new(
            Code::Unauthenticated,
            format!("{} is not the coordinator that this command began with", ssh.destination),
            "the login, the machine or Toki's home there has changed; a request that was sent may \
             have run, so check before you run the command again",
        ))
    }

    /// Rewords an error that names the tunnel's port, which the user never chose.
    pub(crate) fn explain(&self, home: &Home, mut problem: Problem) -> Problem {
        if let Some((address, destination)) = &*self.tunnel.borrow()
            && let Some((before, after)) = problem.message.split_once(&address.to_string())
        {
            problem.message = format!("{before}{destination}{after}");
            let log = home.tunnel().log();
            problem.hint = format!("check the link and {}, then try again", log.display());
        }
        problem
    }

    /// Whether it has ever found an open tunnel. Until then, only a run waits for the machine.
    pub(crate) fn has_connected(&self) -> bool {
        self.first.get().is_some()
    }
}
