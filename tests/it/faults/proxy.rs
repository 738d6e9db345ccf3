//! A network that a test can break: a TCP proxy on loopback.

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

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Without one, connections are closed as they come.
    target: Option<String>,
    lines: Vec<Arc<Line>>,
    is_over: bool,
}

struct Line {
    ends: [TcpStream; 2],
    is_silent: AtomicBool,
    /// The start of what the near end has sent.
    opening: Mutex<Vec<u8>>,
}

impl Proxy {
    /// It leads nowhere yet.
    pub(super) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut state = state.lock();
                if state.is_over {
                    return;
                }
                if let Some(Ok(far)) = state.target.as_ref().map(TcpStream::connect) {
                    state.lines.push(Line::join([near, far]));
                }
            }
        });
        proxy
    }

    pub(super) fn lead_to(&self, target: &str) {
        self.state.lock().target = Some(target.to_owned());
    }

    /// Closes every connection, and leads nowhere.
    pub(super) fn cut(&self) {
        let mut state = self.state.lock();
        state.target = None;
        state.lines.drain(..).for_each(|line| line.close());
    }

    /// Closes every connection, and gives the start of what each caller sent.
    pub(super) fn openings(&self) -> Vec<Vec<u8>> {
        let lines = std::mem::take(&mut self.state.lock().lines);
        lines.iter().inspect(|line| line.close()).map(|line| line.opening.lock().clone()).collect()
    }

    /// Swallows all that the open connections carry, and tells neither end. New ones work.
    pub(super) fn silence(&self) {
        let state = self.state.lock();
        state.lines.iter().for_each(|line| line.is_silent.store(true, Ordering::Relaxed));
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

impl Line {
    fn join(ends: [TcpStream; 2]) -> Arc<Self> {
        let line =
            Arc::new(Self { ends, is_silent: AtomicBool::new(false), opening: Mutex::default() });
        for from in 0..2 {
            let line = Arc::clone(&line);
            thread::spawn(move || line.carry(from));
        }
        line
    }

    fn carry(&self, end: usize) {
        let (mut from, mut to) = (&self.ends[end], &self.ends[1 - end]);
        let is_silent = || self.is_silent.load(Ordering::Relaxed);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if end == 0 && self.opening.lock().len() < buffer.len() {
                self.opening.lock().extend(&buffer[..length]);
            }
            if !is_silent() && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !is_silent() {
            self.close();
        }
    }

    fn close(&self) {
        self.ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}
