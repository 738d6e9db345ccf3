//! Uses another machine's background process as this home's fleet, over SSH.
//!
//! ```text
//! command ── loopback ──▶ tunnel ── ssh ──▶ relay ── loopback ──▶ background process
//! ```
//!
//! The tunnel is a process that outlives commands and keeps one `ssh` running, so a command pays for
//! no handshake and no remote shell. Each of its connections is an HTTP/2 `CONNECT` stream on that
//! `ssh`'s stdin and stdout, so the server need not allow port forwarding. The streams carry the
//! API's own TLS, which neither the tunnel nor the relay reads.

mod command;
mod connector;
mod destination;
mod launcher;
mod login_file;
mod relay;
mod remote;
mod tunnel;

pub(crate) use self::{
    command::Ssh,
    connector::SshConnector,
    destination::Destination,
    launcher::{close_tunnel, ensure_tunnel, running_tunnel, stop_remote_background},
    login_file::{is_logged_in, load_login, save_login},
    relay::relay,
    remote::{Machine, copy_executable},
    tunnel::tunnel,
};
