//! Cancels the requests of an MCP server that has been killed.
//!
//! A killed process can cancel nothing, and the coordinator waits a whole client timeout before it
//! does. So the server starts one idle child, and writes to its stdin which requests are active.
//! When that pipe closes, as it does on every system however the server ends, the child cancels
//! them and exits.

use std::{
    cell::RefCell,
    collections::HashSet,
    io::{self, Write},
    process::{ChildStdin, Command, Stdio},
    thread,
};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use toki_model::{IoContext, Problem, RequestId, Result};
use toki_run::{CANCEL_GRACE, RunHandle};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    connection::{Connection, Route},
    console::Console,
    executable,
    home::Home,
    signals::Signals,
    variables,
};

/// The hidden option with which `toki mcp` is the watching child, and not a server.
pub(crate) const OPTION: &str = "tethered";

/// One line of JSON from the server to the child.
#[derive(Serialize, Deserialize)]
enum WatchMessage {
    Add(Route, RequestId),
    Remove(Route, RequestId),
}

/// The server's end of the pipe to the watching child.
pub(crate) struct ParentWatch(RefCell<ChildStdin>);

impl ParentWatch {
    /// Starts the child.
    pub(crate) fn start(home: &Home) -> Result<Self> {
        let toki = executable::path()?;
        let mut child = Command::new(&toki)
            .args([&format!("--{OPTION}"), "mcp"])
            .env(variables::HOME, &home.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .at("start", &toki)?;
        let pipe = child.stdin.take().expect("it is piped");
        thread::spawn(move || child.wait());
        Ok(Self(RefCell::new(pipe)))
    }

    /// Has the request cancelled if this process ends before it calls [`Self::remove`].
    pub(crate) fn add(&self, route: Route, id: RequestId) {
        self.send(&WatchMessage::Add(route, id));
    }

    /// Undoes [`Self::add`].
    pub(crate) fn remove(&self, route: Route, id: RequestId) {
        self.send(&WatchMessage::Remove(route, id));
    }

    fn send(&self, message: &WatchMessage) {
        let line = serde_json::to_string(message).expect("a message has no maps") + "\n";
        // If the child is gone, the coordinator's client timeout still applies.
        _ = self.0.borrow_mut().write_all(line.as_bytes());
    }
}

/// Runs the child: reads stdin to its end, and cancels the requests that are still active then.
pub(crate) async fn watch(home: &Home) -> Result<()> {
    // A signal to the server's process group must not end the child before it has done its job.
    let _signals = Signals::catch()?;
    let active = spawn_blocking(read_active_requests).await.map_err(Problem::internal)?;
    let cancellations = active.into_iter().map(async |(route, id)| {
        let connection = Connection::new(home.clone(), route, Console::default());
        RunHandle::new(&connection, id).cancel().await
    });
    // Nobody is left to hear of a failure.
    _ = timeout(CANCEL_GRACE, join_all(cancellations)).await;
    Ok(())
}

/// Reads messages until stdin ends, and returns the requests that were added and not removed.
fn read_active_requests() -> HashSet<(Route, RequestId)> {
    let mut active = HashSet::new();
    for message in serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter() {
        match message {
            Ok(WatchMessage::Add(route, id)) => _ = active.insert((route, id)),
            Ok(WatchMessage::Remove(route, id)) => _ = active.remove(&(route, id)),
            Err(_) => break,
        }
    }
    active
}
