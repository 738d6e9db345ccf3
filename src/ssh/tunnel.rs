//! The tunnel: the process on this machine that keeps `ssh` running, and carries each connection to
//! its loopback port to the relay.

#[cfg(unix)]
use std::os::fd::OwnedFd as Pipe;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Pipe;
use std::{
    fs,
    net::Ipv4Addr,
    process::{Child, Stdio},
    time::Duration,
};

use hyper::{
    Request,
    client::conn::http2::{self, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use serde::{Deserialize, Serialize};
use toki_blob::StateLock;
use toki_client::Credential;
use toki_model::{Code, Problem, Result};
use tokio::{
    fs::File,
    io::{self, AsyncBufReadExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    command::{Ssh, cannot_start},
    destination::Destination,
    relay::{CONNECTION_WINDOW, DRAIN_TIMEOUT, GREETING, Greeting, STREAM_WINDOW, join_stream},
    remote::{NO_TOKI, relay_script},
};
use crate::{
    cli::TunnelOptions,
    home::{Home, TunnelFolder},
};

/// How long `ssh` may take to connect, and the relay to start the background process.
pub(super) const GREETING_TIMEOUT: Duration = Duration::from_secs(90);

/// How often the relay is pinged, and how long its answer may take behind an upload on a slow link.
/// ssh's own keep-alive is quicker, but does not work on a shared connection.
const PING_INTERVAL: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(40);
/// How long `ssh` may take to exit once the relay has.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// The contents of the tunnel's status file. Deleting the file closes the tunnel.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
pub(super) enum TunnelStatus {
    /// The tunnel is open. The credential has its loopback address.
    #[serde(rename = "ready/v1")]
    Ready { pid: u32, destination: Destination, credential: Credential },
    /// The tunnel could not be opened.
    #[serde(rename = "failed/v1")]
    Failed { problem: Problem },
}

impl TunnelStatus {
    /// Returns `None` if the file is missing or cannot be parsed.
    pub(super) fn read(folder: &TunnelFolder) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.status()).ok()?).ok()
    }

    fn save(&self, folder: &TunnelFolder) -> Result<()> {
        toki_blob::replace(&folder.status(), &serde_json::to_vec(self).map_err(Problem::internal)?)
    }
}

/// Runs the tunnel until `ssh` ends or the status file is deleted.
pub(crate) async fn tunnel(home: &Home, options: TunnelOptions) -> Result<()> {
    let folder = home.tunnel();
    // The lock is held until the process exits.
    std::mem::forget(StateLock::take(&folder.lock(), "tunnel")?);
    let mut ssh = Ssh::new(options.destination.parse()?);
    // A connection that the user shares may be the one that fell silent.
    let unshared = fs::remove_file(folder.silence_note()).is_ok().then(|| "none".into());
    ssh.control_socket = options.control_socket.or(unshared);
    let run = async {
        let mut command = ssh.command(&relay_script())?;
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.map_err(cannot_start)?;
        let served = serve(&folder, &ssh, &mut child).await;
        stop(child);
        served
    };
    run.await.or_else(|problem| TunnelStatus::Failed { problem }.save(&folder))
}

/// Kills `ssh`. On Unix the child may be a shell that runs `TOKI_SSH`, so its whole group is killed.
fn stop(mut child: Child) {
    #[cfg(unix)]
    if matches!(child.try_wait(), Ok(None)) {
        use rustix::process::{Pid, Signal, kill_process_group};
        _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    }
    _ = child.kill().and_then(|()| child.wait());
}

/// Waits for the relay's greeting, and then forwards connections.
async fn serve(folder: &TunnelFolder, ssh: &Ssh, child: &mut Child) -> Result<()> {
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("they are piped");
    let [stdin, stdout] =
        [Pipe::from(stdin), Pipe::from(stdout)].map(|it| File::from_std(it.into()));
    let (mut stdout, host) = (BufReader::new(stdout), ssh.destination.host());
    let mut credential = match timeout(GREETING_TIMEOUT, read_greeting(&mut stdout)).await {
        Ok(Some(Greeting::Ready(credential))) => credential,
        Ok(Some(Greeting::Failed(Problem { code, message, hint }))) => {
            return Err(Problem::new(code, format!("on {host}: {message}"), hint));
        }
        Ok(None) => return Err(exit_problem(folder, ssh, child)),
        Err(_) => {
            let message = format!("{} did not answer in {GREETING_TIMEOUT:?}", ssh.destination);
            let hint = format!("look at {}", folder.log().display());
            return Err(Problem::new(Code::CoordinatorUnreachable, message, hint));
        }
    };
    let handshake = http2::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true)
        .handshake(TokioIo::new(io::join(stdout, stdin)));
    let (sender, connection) = handshake.await.map_err(|error| {
        let message = format!("the connection to {} broke: {error}", ssh.destination);
        Problem::new(Code::CoordinatorUnreachable, message, "try again")
    })?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_listen)?;
    credential.endpoint.address = listener.local_addr().map_err(cannot_listen)?.into();
    let (pid, destination) = (std::process::id(), ssh.destination.clone());
    TunnelStatus::Ready { pid, destination, credential }.save(folder)?;

    let mut streams = JoinSet::new();
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => _ = streams.spawn(forward(socket, sender.clone())),
                // The process may be out of descriptors, until a stream ends.
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
            while streams.try_join_next().is_some() {}
        }
    };
    let closed = async {
        while folder.status().exists() {
            sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::select! {
        _ = connection => {}
        () = accept => {}
        () = closed => return Ok(()),
    }
    _ = fs::remove_file(folder.status());
    drop(listener);
    _ = timeout(DRAIN_TIMEOUT, streams.join_all()).await;
    // An `ssh` that outlives the connection has not noticed that the link is gone.
    let exited = async {
        while matches!(child.try_wait(), Ok(None)) {
            sleep(Duration::from_millis(5)).await;
        }
    };
    if timeout(EXIT_TIMEOUT, exited).await.is_err() {
        _ = fs::write(folder.silence_note(), "");
    }
    Ok(())
}

/// Reads lines up to the greeting. Returns `None` if the output ends first.
async fn read_greeting(output: &mut BufReader<File>) -> Option<Greeting> {
    let mut lines = output.split(b'\n');
    loop {
        let line = lines.next_segment().await.ok()??;
        let json = line.strip_prefix(GREETING.as_bytes());
        if let Some(Ok(greeting)) = json.map(serde_json::from_slice) {
            return Some(greeting);
        }
    }
}

/// Waits for an `ssh` that has closed its output without a greeting, and returns why it did.
fn exit_problem(folder: &TunnelFolder, ssh: &Ssh, child: &mut Child) -> Problem {
    match child.wait() {
        Ok(status) if status.code() == Some(NO_TOKI) => Problem::new(
            Code::RemoteTokiMissing,
            format!("{} no longer has a toki that this one can work with", ssh.destination.host()),
            format!("run `toki login {}` again", ssh.destination),
        ),
        // The stderr of this process, and so that of `ssh`, is the log.
        Ok(status) => ssh
            .failure(status, &String::from_utf8_lossy(&fs::read(folder.log()).unwrap_or_default())),
        Err(error) => Problem::internal(error),
    }
}

/// Opens a stream to the relay, and joins `socket` to it. If that fails, the socket is closed.
async fn forward(socket: TcpStream, mut sender: SendRequest<String>) {
    let request = Request::connect("background").body(String::new()).expect("it is well formed");
    if let Ok(response) = sender.send_request(request).await {
        join_stream(hyper::upgrade::on(response), socket).await;
    }
}

fn cannot_listen(error: io::Error) -> Problem {
    let message = format!("cannot listen on {}: {error}", Ipv4Addr::LOCALHOST);
    Problem::new(Code::ListenFailed, message, "check that the loopback interface is up")
}
