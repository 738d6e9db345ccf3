//! The check of the machine that the home is logged in to over SSH.

use toki_model::Problem;

use super::Check;
use crate::{
    home::Home,
    ssh::{self, Machine, Ssh},
};

/// Checks that the machine has Rust, Git and a linker. Not every command needs all three, so a
/// missing one is a warning.
pub(super) async fn tools(home: &Home) -> Check {
    let check = async {
        let mut ssh = Ssh::new(ssh::load_login(home)?);
        let (machine, host) = (Machine::probe(&mut ssh).await?, ssh.destination.host());
        let (messages, fixes): (Vec<_>, Vec<_>) =
            machine.missing.iter().map(|tool| tool.absence(host)).unzip();
        Ok(if messages.is_empty() {
            Check::ok("ssh", format!("{} has Rust, Git and a linker", ssh.destination))
        } else {
            Check::warning("ssh", messages.join("\n"), fixes.join("; "))
        })
    };
    // The tunnel is open, so commands work for now even if a new connection fails.
    check.await.unwrap_or_else(|Problem { message, hint, .. }| Check::warning("ssh", message, hint))
}
