//! Reads socket addresses, and tells the sockets of the traced processes from all others.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fmt,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process,
};

use super::process::Process;

/// The folders of the sockets on which the C library looks up users and hosts.
const NAME_SERVICES: [&str; 4] = ["/run/nscd", "/var/run/nscd", "/run/systemd", "/var/lib/sss"];
const DNS_PORT: u16 = 53;
/// The state of a listening socket in the kernel's TCP tables, which have those first.
const LISTENING: &str = "0A";

/// The address in a call.
pub(super) enum Address {
    /// A Unix socket's absolute path.
    Path(PathBuf),
    /// A Unix socket's name in the abstract namespace.
    Abstract(Vec<u8>),
    Ip(SocketAddr),
    /// An address of the kernel's, of a name service's socket, or of nothing.
    System,
    /// An address of another family.
    Other,
}

impl Address {
    /// Reads the address of this length from the process's memory.
    pub(super) fn read(process: Process, at: u64, length: u64) -> io::Result<Self> {
        let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
        let length = bytes.len().min(length as u32 as usize);
        process.read(at, &mut bytes[..length])?;
        let ip =
            |ip: IpAddr| Self::Ip((ip.to_canonical(), u16::from_be_bytes(field(&bytes, 2))).into());
        Ok(match i32::from(u16::from_ne_bytes(field(&bytes, 0))) {
            libc::AF_UNIX if bytes[2] == 0 => Self::Abstract(bytes[3..length.max(3)].to_vec()),
            libc::AF_UNIX => {
                let name = bytes[2..].split(|byte| *byte == 0).next().unwrap_or_default();
                let path = process.descriptor(libc::AT_FDCWD)?.join(OsStr::from_bytes(name));
                let is_name_service = NAME_SERVICES.iter().any(|folder| path.starts_with(folder));
                if is_name_service { Self::System } else { Self::Path(path) }
            }
            libc::AF_INET => ip(field::<4>(&bytes, 4).into()),
            libc::AF_INET6 => ip(field::<16>(&bytes, 8).into()),
            libc::AF_UNSPEC | libc::AF_NETLINK => Self::System,
            _ => Self::Other,
        })
    }

    /// Whether a server on this machine may be there, other than one for names.
    pub(super) fn is_local_server(&self) -> bool {
        match self {
            Self::Path(_) | Self::Abstract(_) => true,
            Self::Ip(address) => address.ip().is_loopback() && address.port() != DNS_PORT,
            Self::System | Self::Other => false,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Ip(address) => address.fmt(f),
            Self::Abstract(_) | Self::System | Self::Other => f.write_str("a socket"),
        }
    }
}

/// Returns the `N` bytes at `offset` of a socket address.
fn field<const N: usize>(address: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| address[offset + index])
}

/// The sockets that the traced processes have opened.
#[derive(Default)]
pub(super) struct OwnSockets {
    /// Each socket as `/proc` names it: `socket:[INODE]`.
    sockets: HashSet<PathBuf>,
    /// The paths that they were bound to.
    paths: HashSet<PathBuf>,
    /// The ports of this machine to which they addressed datagrams while nothing was there.
    pub(super) unused_ports: BTreeSet<u16>,
}

impl OwnSockets {
    /// Notes the socket behind one of the process's descriptors.
    pub(super) fn add(&mut self, process: Process, descriptor: i32) -> io::Result<()> {
        self.sockets.insert(process.descriptor(descriptor)?);
        Ok(())
    }

    /// Notes that one of them is being bound to an address, unless another socket has that path.
    pub(super) fn bind(&mut self, address: Address) {
        if let Address::Path(path) = address
            && !path.exists()
        {
            self.paths.insert(path);
        }
    }

    /// Whether all that the process can reach at an address, through this descriptor, is one of
    /// these sockets or is reported.
    ///
    /// The trace covers a path at which there is no socket, and a UDP port on which there is none. It
    /// does not cover such a TCP port, since a firewall often forwards that to a container.
    pub(super) fn cover(&mut self, process: Process, descriptor: i32, address: &Address) -> bool {
        let are_own = |found: Vec<PathBuf>| {
            !found.is_empty() && found.iter().all(|socket| self.sockets.contains(socket))
        };
        match address {
            Address::System => true,
            Address::Path(path) => !path.exists() || self.paths.contains(path),
            Address::Abstract(name) => are_own(sockets_named(process, name)),
            Address::Ip(address) if address.port() == 0 => true,
            Address::Ip(address) if address.ip().is_loopback() || address.ip().is_unspecified() => {
                let Some(found) = sockets_on(process, address.port()) else { return false };
                if found.is_empty() && is_own_address(address.ip()) && is_udp(process, descriptor) {
                    self.unused_ports.insert(address.port());
                    return true;
                }
                are_own(found)
            }
            Address::Ip(_) | Address::Other => false,
        }
    }
}

/// Whether nothing on this machine accepts connections or datagrams on a port.
pub(in crate::trace) fn is_port_unused(port: u16) -> bool {
    sockets_on(Process(process::id()), port).is_some_and(|found| found.is_empty())
}

/// Whether an address is this machine's usual one. Docker forwards another of the loopback's for DNS.
fn is_own_address(ip: IpAddr) -> bool {
    ip.is_unspecified() || ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST
}

fn is_udp(process: Process, descriptor: i32) -> bool {
    let (socket, mut protocol) = (process.folder().join(format!("fd/{descriptor}")), [0; 16]);
    let read = rustix::fs::getxattr(socket, "system.sockprotoname", &mut protocol);
    read.is_ok() && protocol.starts_with(b"UDP")
}

/// Returns the Unix sockets that are bound to an abstract name in the process's network.
fn sockets_named(process: Process, name: &[u8]) -> Vec<PathBuf> {
    // The table writes each zero byte as `@`, and lists each connection under the name too.
    const UNCONNECTED: &str = "01";
    let name = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
    let table = fs::read(process.folder().join("net/unix")).unwrap_or_default();
    let socket_in = |line: &str| {
        let fields = Vec::from_iter(line.strip_suffix(&name)?.split_whitespace());
        let [_, _, _, _, _, state, inode] = fields[..] else { return None };
        (state == UNCONNECTED).then(|| format!("socket:[{inode}]").into())
    };
    String::from_utf8_lossy(&table).lines().filter_map(socket_in).collect()
}

/// Returns the sockets that accept connections or datagrams on a port of the process's network,
/// or `None` if its tables cannot be read.
fn sockets_on(process: Process, port: u16) -> Option<Vec<PathBuf>> {
    let (suffix, mut found) = (format!(":{port:04X}"), Vec::new());
    for table in ["tcp", "tcp6", "udp", "udp6"] {
        let file = match File::open(process.folder().join("net").join(table)) {
            // A system without IPv6 lacks its tables.
            Err(_) if table.ends_with('6') => continue,
            opened => opened.ok()?,
        };
        for line in BufReader::new(file).lines().skip(1) {
            let line = line.ok()?;
            let fields = Vec::from_iter(line.split_whitespace());
            let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { continue };
            if table.starts_with("tcp") && state != LISTENING {
                break;
            }
            if local.ends_with(&suffix) {
                found.push(format!("socket:[{inode}]").into());
            }
        }
    }
    Some(found)
}
