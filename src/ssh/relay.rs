//! The relay: the process that `ssh` starts on the other machine. It starts the background process
//! there, and connects each of the tunnel's streams to it.

use std::{convert::Infallible, pin::pin, time::Duration};

use hyper::{Request, Response, StatusCode, body::Incoming, server::conn::http2, service};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::{Deserialize, Serialize};
use toki_client::Credential;
use toki_model::{Code, Problem, Result};
use tokio::{
    io::{self, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{cli::RelayOptions, daemon, home::Home};

/// The version of what the tunnel and the relay send each other: a greeting, and then HTTP/2.
pub(super) const FORMAT: u32 = 1;
/// The start of the greeting's line. The rest is JSON.
pub(super) const GREETING: &str = "toki-relay ";

/// How many bytes of one stream may be in flight. It is the size of OpenSSH's own window.
pub(super) const STREAM_WINDOW: u32 = 2 << 20;
/// The same for all streams. It is large, so that commands that have stopped reading hold up no other.
pub(super) const CONNECTION_WINDOW: u32 = 1 << 30;
/// How long open streams get to deliver their last bytes when the tunnel or the relay ends.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

const BUFFER_SIZE: usize = 64 << 10;

/// The relay's first message: the credential of the background process, or why that did not start.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Greeting {
    Ready(Credential),
    Failed(Problem),
}

/// Serves a tunnel on stdin and stdout, until that closes or the background process exits. The next
/// command then opens a new tunnel, which starts the process again.
pub(crate) async fn relay(home: &Home, options: RelayOptions) -> Result<()> {
    options.protocols.negotiate("client")?;
    if options.format != FORMAT {
        let message = format!("the tunnel has format {}, and the relay {FORMAT}", options.format);
        return Err(Problem::new(Code::VersionUnsupported, message, "upgrade the older Toki"));
    }
    if options.check {
        return Ok(());
    }
    let started = daemon::ensure_background(home).await;
    let greeting = started.clone().map_or_else(Greeting::Failed, Greeting::Ready);
    let json = serde_json::to_string(&greeting).map_err(Problem::internal)?;
    let mut stdout = io::stdout();
    // What the shell's start-up files printed may not have ended its line.
    let line = format!("\n{GREETING}{json}\n");
    stdout.write_all(line.as_bytes()).await.map_err(Problem::internal)?;
    stdout.flush().await.map_err(Problem::internal)?;
    let credential = started?;

    let (address, refused) = (credential.endpoint.address.to_string(), CancellationToken::new());
    let service = service::service_fn(|request| connect(request, address.clone(), refused.clone()));
    let mut connection = pin!(
        http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(io::join(io::stdin(), stdout)), service)
    );
    let exited = async {
        while daemon::running_background(home).is_ok_and(|now| now == credential) {
            sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::select! {
        _ = &mut connection => {}
        _ = refused.run_until_cancelled(exited) => {
            connection.as_mut().graceful_shutdown();
            _ = timeout(DRAIN_TIMEOUT, connection).await;
        }
    }
    Ok(())
}

/// Answers a `CONNECT` by joining its stream to `address`, whatever it names. Cancels `refused` if
/// nothing listens there.
async fn connect(
    request: Request<Incoming>,
    address: String,
    refused: CancellationToken,
) -> Result<Response<String>, Infallible> {
    let mut response = Response::default();
    match TcpStream::connect(address).await {
        Ok(socket) => _ = tokio::spawn(join_stream(hyper::upgrade::on(request), socket)),
        Err(_) => {
            refused.cancel();
            *response.status_mut() = StatusCode::BAD_GATEWAY;
        }
    }
    Ok(response)
}

/// Copies bytes both ways between a stream and a socket, until both have closed or one fails.
pub(super) async fn join_stream(stream: hyper::upgrade::OnUpgrade, mut socket: TcpStream) {
    if let Ok(stream) = stream.await {
        _ = socket.set_nodelay(true);
        let stream = &mut TokioIo::new(stream);
        // The client sees a failure as a closed connection, and retries.
        _ = io::copy_bidirectional_with_sizes(stream, &mut socket, BUFFER_SIZE, BUFFER_SIZE).await;
    }
}
