//! The arguments of the two hidden commands that carry a login over SSH.

use std::path::PathBuf;

use toki_wire::Protocols;

/// The name of the hidden command that runs the tunnel.
pub(crate) const TUNNEL: &str = "__tunnel";
/// The name of the hidden command that runs the relay. Other releases call it, so it is stable.
pub(crate) const RELAY: &str = "__relay";

/// The arguments of the tunnel.
#[derive(Debug, clap::Args)]
pub(crate) struct TunnelOptions {
    pub(crate) home: PathBuf,
    /// The address of the machine
    pub(crate) destination: String,
    /// The socket of a shared connection to use
    pub(crate) control_socket: Option<PathBuf>,
}

/// The arguments of the relay.
#[derive(Debug, clap::Args)]
pub(crate) struct RelayOptions {
    /// The version of the tunnel's format
    pub(crate) format: u32,
    /// The versions of the API that the client speaks
    pub(crate) protocols: Protocols,
    /// Only check that this Toki speaks those versions
    #[arg(long)]
    pub(crate) check: bool,
}
