//! `toki mcp`: Toki's tools for an agent, over the Model Context Protocol on stdin and stdout.

mod experiments;
mod failures;
mod files;
mod history;
mod lines;
mod logs;
mod progress;
mod run;
mod server;
mod session;
mod tools;

use std::pin::pin;

use futures_util::{StreamExt, stream::FuturesUnordered};
use rmcp::{ServiceExt, service::ServerInitializeError, transport::stdio};
use toki_model::{Code, Problem, Result};
use tokio::{sync::mpsc, task::LocalSet};

use self::{server::Server, session::Session};
use super::Context;

impl Context {
    /// Serves until stdin ends, and then cancels the runs that are still active.
    pub(super) async fn mcp(&self, local: bool) -> Result<()> {
        let runs = LocalSet::new();
        let served = runs.run_until(serve(Session::new(self.home.clone(), local)?)).await;
        // Dropping the session has cancelled them, and each ends within a few seconds.
        runs.await;
        served
    }
}

/// Answers the client's calls until it disconnects.
async fn serve(session: Session) -> Result<()> {
    let (calls, mut incoming) = mpsc::unbounded_channel();
    let service = match (Server { calls }).serve(stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        started => started.map_err(|error| {
            let message = format!("the client did not open an MCP session: {error}");
            Problem::new(Code::Usage, message, "have an MCP client start `toki mcp`")
        })?,
    };
    let mut ended = pin!(service.waiting());
    // A `Connection` is not `Sync`, so calls are answered here and not in the server's own tasks.
    let mut active_calls = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(call) = incoming.recv() => active_calls.push(session.serve(call)),
            Some(()) = active_calls.next() => {}
            ended = &mut ended => return ended.map(drop).map_err(Problem::internal),
        }
    }
}
