//! A test that keeps its workspace busy, without using the processor, until it is released.

use std::{
    io::{ErrorKind, Read},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::{process::time, project::append};

const NAME: &str = "waits_for_the_benchmark";

/// Adds a test to `file`, starts it with the `cargo test` command, and calls `meanwhile` while it
/// runs. Returns that call's result, and whether the test ran throughout.
///
/// The test gives up after `limit`, so that a tool that waits for it does not wait for ever.
pub(super) fn during<T>(
    file: &Path,
    mut command: Command,
    limit: Duration,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(T, bool)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, limit_ms) = (listener.local_addr()?, limit.as_millis());
    let test = format!(
        "#[test]\nfn {NAME}() {{\n\
         let Ok(stream) = std::net::TcpStream::connect(\"{address}\") else {{ return }};\n\
         stream.set_read_timeout(Some(std::time::Duration::from_millis({limit_ms}))).unwrap();\n\
         std::io::Write::write_all(&mut &stream, b\"!\").unwrap();\n\
         _ = stream.peek(&mut [0]);\n}}"
    );
    append(file, &test)?;
    thread::scope(|scope| {
        let cargo = scope.spawn(|| {
            let ended = time(command.arg(NAME));
            // If the test never connected, this ends the wait for it.
            _ = TcpStream::connect(address);
            ended
        });
        let measured = while_connected(listener, meanwhile);
        cargo.join().expect("running a command does not panic")?;
        measured
    })
}

/// Calls `meanwhile` once the test has connected, and then releases the test.
fn while_connected<T>(
    listener: TcpListener,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<(T, bool)> {
    let (mut test, _) = listener.accept().context("cannot wait for the test")?;
    if test.read_exact(&mut [0]).is_err() {
        bail!("the command ran no test in the edited file; choose another with --edit");
    }
    let measured = meanwhile()?;
    test.set_nonblocking(true)?;
    let is_open = test.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    Ok((measured, is_open))
}
