//! `toki mcp`: Toki's tools for an agent, over the Model Context Protocol on stdin and stdout.

mod failures;
mod history;
mod lines;
mod logs;
mod progress;
mod run;
mod server;
mod session;
mod tools;

use futures_util::{StreamExt, stream::FuturesUnordered};
use rmcp::{ServiceExt, service::ServerInitializeError, transport::stdio};
use toki_model::{Code, Problem, Result};
use tokio::sync::mpsc;

use self::{server::Server, session::Session};
use super::Context;

/// The bytes of text in a page of a log or of failures, which is about 4,000 tokens.
const PAGE: usize = 16_000;

impl Context {
    /// Serves until stdin ends. The runs that are under way then lose their tether.
    pub(super) async fn mcp(&self, local: bool) -> Result<()> {
        let session = Session::new(self.home.clone(), local)?;
        let (calls, mut incoming) = mpsc::unbounded_channel();
        let service = match (Server { calls }).serve(stdio()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            started => started.map_err(|error| {
                let message = format!("the client did not open an MCP session: {error}");
                Problem::new(Code::Usage, message, "have an MCP client start `toki mcp`")
            })?,
        };
        let mut ended = std::pin::pin!(service.waiting());
        // A connection stays on one thread, so calls are answered here and not in the server's tasks.
        let mut under_way = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(call) = incoming.recv() => under_way.push(session.serve(call)),
                Some(()) = under_way.next() => {}
                ended = &mut ended => return ended.map(drop).map_err(Problem::internal),
            }
        }
    }
}
