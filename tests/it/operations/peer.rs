//! A hand-written HTTP and WebSocket client, for tests that need a slow, malformed or differently
//! versioned peer.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;
use toki_wire::{ToCoordinator, ToWorker};
use tokio_tungstenite::tungstenite::{Message, WebSocket, protocol::Role};

use crate::fixture::{Fleet, WAIT_TIMEOUT};

type Tls = StreamOwned<ClientConnection, TcpStream>;

/// A TLS connection to a coordinator, on which a test writes raw HTTP.
pub(super) struct Peer(pub(super) Tls);

/// An HTTP response.
#[derive(Debug)]
pub(super) struct Response {
    pub(super) status: u16,
    /// The status line and the headers, in lower case.
    pub(super) head: String,
    pub(super) body: Value,
}

pub(super) fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket
}

/// Waits until the other side has closed the connection.
#[track_caller]
pub(super) fn await_close(mut stream: impl Read) {
    let read = io::copy(&mut stream, &mut io::sink()).map_err(|error| error.kind());
    assert_ne!(read, Err(io::ErrorKind::WouldBlock), "the connection is still open");
}

impl Peer {
    /// Connects, trusting the fleet's built-in certificate authority.
    pub(super) fn of(fleet: &Fleet<'_>) -> Self {
        let authority = fleet.admin.path.join("coordinator/authority.pem");
        Self::trusting(&fleet.address, CertificateDer::from_pem_file(authority).unwrap())
    }

    pub(super) fn trusting(address: &str, authority: CertificateDer<'_>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(authority).unwrap();
        let config = ClientConfig::builder_with_provider(toki_wire::crypto_provider());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        let mut tls = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
        let mut socket = connect(address);
        tls.complete_io(&mut socket).unwrap();
        Self(StreamOwned::new(tls, socket))
    }

    /// Sends a request line and headers, without a body. `route` is a method and a path.
    pub(super) fn begin(&mut self, route: &str, token: &str, headers: &[&str]) -> &mut Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.write(format!(
            "{route} HTTP/1.1\r\nhost: toki\r\nauthorization: Bearer {token}\r\n{headers}\r\n"
        ))
    }

    pub(super) fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.write_all(bytes.as_ref()).and_then(|()| self.0.flush()).unwrap();
        self
    }

    /// Sends a whole request, and reads the response.
    pub(super) fn call(&mut self, route: &str, token: &str, body: &str) -> Response {
        self.begin(route, token, &[&format!("content-length: {}", body.len())])
            .write(body)
            .response()
    }

    /// Reads a response. Its body is null unless it is JSON with a `content-length`.
    pub(super) fn response(&mut self) -> Response {
        let lines = BufReader::with_capacity(1, &mut self.0).lines().map(Result::unwrap);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        Response { status: head[9..12].parse().unwrap(), head, body }
    }

    /// Opens a worker's WebSocket session, and sends `hello`.
    pub(super) fn session(mut self, token: &str, hello: &Value) -> Session {
        let upgrade = [
            "connection: upgrade",
            "upgrade: websocket",
            "sec-websocket-version: 13",
            "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==",
        ];
        assert_eq!(self.begin("GET /v1/session", token, &upgrade).response().status, 101);
        let mut socket = WebSocket::from_raw_socket(self.0, Role::Client, None);
        socket.send(Message::binary(serde_json::json!({ "hello": hello }).to_string())).unwrap();
        Session(socket)
    }
}

impl Response {
    /// Returns the status and the error code, which is empty if there is no error.
    pub(super) fn refusal(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or_default())
    }
}

/// A worker's WebSocket session with the coordinator.
pub(super) struct Session(WebSocket<Tls>);

impl Session {
    pub(super) fn send(&mut self, message: &ToCoordinator) -> &mut Self {
        self.0.send(Message::binary(message.encode())).unwrap();
        self
    }

    pub(super) fn receive(&mut self) -> ToWorker {
        ToWorker::decode(&self.0.read().unwrap().into_data()).unwrap()
    }
}
