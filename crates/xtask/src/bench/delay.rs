//! A TCP proxy on loopback that adds latency, to imitate a distant coordinator.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

pub(super) const ROUND_TRIP: Duration = Duration::from_millis(50);

/// Starts a proxy to `target`, and returns its address. It runs until this process ends.
pub(super) fn start_proxy(target: String) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, server) = (client?, TcpStream::connect(&target)?);
            // The first bytes wait one more round trip, for the TCP handshake of a real link.
            forward(client.try_clone()?, server.try_clone()?, Instant::now() + ROUND_TRIP)?;
            forward(server, client, Instant::now())?;
        }
        io::Result::Ok(())
    });
    Ok(address)
}

/// Copies one direction of a connection, half a round trip late. Nothing leaves before `opens`.
fn forward(mut from: TcpStream, mut to: TcpStream, opens: Instant) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sent, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            _ = sent.send((Instant::now().max(opens) + ROUND_TRIP / 2, bytes[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (arrives, bytes) in in_flight {
            thread::sleep(arrives.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
