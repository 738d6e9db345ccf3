//! A TCP proxy on loopback, whose connections a test can close or stall.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use parking_lot::Mutex;

/// A proxy that forwards each connection to its current target.
pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    state: Arc<Mutex<ProxyState>>,
}

#[derive(Default)]
struct ProxyState {
    /// The address to forward to. Without one, new connections are closed at once.
    target: Option<String>,
    connections: Vec<Arc<ProxiedConnection>>,
    is_over: bool,
}

/// One forwarded connection.
struct ProxiedConnection {
    /// The sockets to the client and to the target, in that order.
    ends: [TcpStream; 2],
    is_stalled: AtomicBool,
    /// The first 64 KiB or so that the client sent.
    first_bytes: Mutex<Vec<u8>>,
}

impl Proxy {
    /// Starts a proxy that has no target yet.
    pub(super) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock();
                if state.is_over {
                    return;
                }
                if let Some(Ok(target)) = state.target.as_ref().map(TcpStream::connect) {
                    state.connections.push(ProxiedConnection::join([client, target]));
                }
            }
        });
        proxy
    }

    pub(super) fn forward_to(&self, target: &str) {
        self.state.lock().target = Some(target.to_owned());
    }

    /// Closes every connection, and refuses new ones until a target is set again.
    pub(super) fn cut(&self) {
        let mut state = self.state.lock();
        state.target = None;
        for connection in state.connections.drain(..) {
            connection.close();
        }
    }

    /// Closes every connection, and returns the first bytes that each client sent.
    pub(super) fn take_first_bytes(&self) -> Vec<Vec<u8>> {
        let connections = std::mem::take(&mut self.state.lock().connections);
        connections
            .iter()
            .inspect(|connection| connection.close())
            .map(|connection| connection.first_bytes.lock().clone())
            .collect()
    }

    /// Makes the open connections discard all data, without telling either end. New ones work.
    pub(super) fn stall(&self) {
        let state = self.state.lock();
        for connection in &state.connections {
            connection.is_stalled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().is_over = true;
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
    }
}

impl ProxiedConnection {
    fn join(ends: [TcpStream; 2]) -> Arc<Self> {
        let connection = Arc::new(Self {
            ends,
            is_stalled: AtomicBool::new(false),
            first_bytes: Mutex::default(),
        });
        for from in 0..2 {
            let connection = Arc::clone(&connection);
            thread::spawn(move || connection.forward(from));
        }
        connection
    }

    /// Copies data from one end to the other until the connection closes.
    fn forward(&self, end: usize) {
        let (mut from, mut to) = (&self.ends[end], &self.ends[1 - end]);
        let is_stalled = || self.is_stalled.load(Ordering::Relaxed);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if end == 0 && self.first_bytes.lock().len() < buffer.len() {
                self.first_bytes.lock().extend(&buffer[..length]);
            }
            if !is_stalled() && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !is_stalled() {
            self.close();
        }
    }

    fn close(&self) {
        for end in &self.ends {
            _ = end.shutdown(Shutdown::Both);
        }
    }
}
