//! Opens and closes a home's tunnel.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    process::Child,
    thread,
    time::Duration,
};

use toki_blob::create_private_folder;
use toki_client::{Client, Credential};
use toki_model::{Code, IoContext, Problem, Result};
use toki_wire::Shutdown;
use tokio::time::{sleep, timeout};

use super::{
    command::Ssh,
    destination::Destination,
    login_file::load_login,
    tunnel::{GREETING_TIMEOUT, TunnelStatus},
};
use crate::{
    cli::TUNNEL,
    executable,
    home::{Home, TunnelFolder},
    variables,
};

/// How long to wait for a tunnel to open or close. The tunnel's own limit comes first.
const TIMEOUT: Duration = GREETING_TIMEOUT.saturating_add(Duration::from_secs(10));
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Opens a tunnel to the machine if there is none, and returns the credential to use it with.
pub(crate) async fn ensure_tunnel(home: &Home, ssh: &mut Ssh) -> Result<Credential> {
    let folder = home.tunnel();
    match ready(&folder, &ssh.destination) {
        Some(credential) => Ok(credential),
        None => ssh.prompting(async |ssh| within_timeout(&folder, open(home, ssh)).await).await,
    }
}

/// Returns the credential of the tunnel to the login's machine. Fails, and starts nothing, if there
/// is no such tunnel.
pub(crate) fn running_tunnel(home: &Home) -> Result<Credential> {
    let destination = load_login(home)?;
    ready(&home.tunnel(), &destination).ok_or_else(|| {
        let message = format!("the connection to {destination} is closed");
        Problem::new(Code::CoordinatorUnreachable, message, "any run opens it again")
    })
}

/// Closes the home's tunnel, if it has one. Requests on the other machine go on.
pub(crate) async fn close_tunnel(home: &Home) -> Result<()> {
    let folder = home.tunnel();
    let close = async {
        // A tunnel that is still opening writes the file later.
        loop {
            _ = fs::remove_file(folder.status());
            if !folder.is_running() {
                return Ok(());
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    within_timeout(&folder, close).await
}

/// Stops the background process of the login's machine, and waits for the tunnel to close with it.
/// Returns `false`, and connects to nothing, if no tunnel is open.
///
/// Fails if the process has active requests, which may have come from elsewhere.
pub(crate) async fn stop_remote_background(home: &Home) -> Result<bool> {
    let Ok(credential) = running_tunnel(home) else { return Ok(false) };
    Client::new(&credential)?.shut_down(Shutdown { if_idle: true }).await?;
    let closed = async {
        while running_tunnel(home).is_ok_and(|now| now == credential) {
            sleep(POLL_INTERVAL).await;
        }
        Ok(true)
    };
    within_timeout(&home.tunnel(), closed).await
}

/// Waits until a tunnel to the machine is open, starting one and closing any to another machine.
async fn open(home: &Home, ssh: &Ssh) -> Result<Credential> {
    let folder = home.tunnel();
    create_private_folder(&folder.0)?;
    // Commands that start at the same time take this lock in turn, so only one starts a tunnel.
    let path = folder.0.join("start.lock");
    let start_lock = File::create(&path).at("open", &path)?;
    while start_lock.try_lock().is_err() {
        sleep(POLL_INTERVAL).await;
    }
    let mut child = loop {
        if let Some(credential) = ready(&folder, &ssh.destination) {
            return Ok(credential);
        }
        match TunnelStatus::read(&folder) {
            _ if !folder.is_running() => break spawn(home, ssh)?,
            Some(TunnelStatus::Ready { destination, .. }) if destination == ssh.destination => {}
            None if !folder.status().exists() => sleep(POLL_INTERVAL).await,
            _ => close_tunnel(home).await?,
        }
    };
    while matches!(child.try_wait(), Ok(None)) {
        if let Some(credential) = ready(&folder, &ssh.destination) {
            thread::spawn(move || child.wait());
            return Ok(credential);
        }
        sleep(POLL_INTERVAL).await;
    }
    Err(match TunnelStatus::read(&folder) {
        Some(TunnelStatus::Failed { problem }) => problem,
        _ => tunnel_error(&folder, "closed as soon as it was opened"),
    })
}

/// Returns the tunnel's credential, if it is open and leads to `wanted`.
fn ready(folder: &TunnelFolder, wanted: &Destination) -> Option<Credential> {
    match TunnelStatus::read(folder)? {
        TunnelStatus::Ready { destination, credential, .. } if destination == *wanted => {
            folder.is_running().then_some(credential)
        }
        _ => None,
    }
}

fn spawn(home: &Home, ssh: &Ssh) -> Result<Child> {
    let folder = home.tunnel();
    _ = fs::remove_file(folder.status());
    let log = File::create(folder.log()).at("open", folder.log())?;
    let mut arguments: Vec<OsString> =
        vec![TUNNEL.into(), home.0.clone().into(), ssh.destination.to_string().into()];
    arguments.extend(ssh.control_socket.clone().map(OsString::from));
    // The tunnel keeps its folder in use, so it takes this one only for the paths in `TOKI_SSH`.
    let current = env::var_os(variables::SSH).and_then(|_| env::current_dir().ok());
    let program = executable::path()?;
    toki_contain::spawn_daemon(&program, &arguments, &current.unwrap_or(folder.0), log)
        .at("start", &program)
}

async fn within_timeout<T>(
    folder: &TunnelFolder,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout(TIMEOUT, step).await.map_err(|_| tunnel_error(folder, "does not respond"))?
}

/// Builds an error about the tunnel, with a hint that names its log.
fn tunnel_error(folder: &TunnelFolder, how: &str) -> Problem {
    let hint = format!("look at {}", folder.log().display());
    Problem::new(Code::CoordinatorUnreachable, format!("Toki's SSH tunnel {how}"), hint)
}
