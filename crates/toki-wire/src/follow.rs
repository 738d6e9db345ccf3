//! The stream by which a client follows a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{AttemptId, Problem, RequestId, RequestState, Result, Summary, WorkerName};

use crate::frame;

const PROGRESS: u8 = 0;
const LOG: u8 = 1;
const END: u8 = 2;
const PULSE: u8 = 3;
const FAILURE: u8 = 4;

/// The longest that a coordinator leaves a stream silent.
pub const PULSE_INTERVAL: std::time::Duration = std::time::Duration::from_secs(5);

/// Where to take the stream up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cursor {
    /// The attempt whose log `offset` counts. A later attempt's log comes from its start.
    pub attempt: Option<AttemptId>,
    pub offset: u64,
    /// Send no log.
    pub silent: bool,
    /// End with what is there now, even if the request has not ended.
    pub snapshot: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Comes first, and again whenever it changes.
    Progress(Progress),
    /// The next bytes of the log of the attempt that the last [`Progress`] named.
    Log(Vec<u8>),
    /// Comes last.
    End(Box<Summary>),
    /// Comes last instead, if the coordinator cannot go on.
    Failure(Problem),
    /// Shows that the connection is alive.
    Pulse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub request: RequestId,
    pub state: RequestState,
    /// Its place in the queue, from 1.
    pub position: Option<u64>,
    pub attempt: Option<AttemptId>,
    /// The worker that holds its lease.
    pub worker: Option<WorkerName>,
    /// How often an attached client must say that it is still there.
    pub attend_every_ms: u64,
}

impl Event {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Progress(progress) => frame::write(PROGRESS, &crate::json(progress), &mut out),
            Self::Log(bytes) => frame::write(LOG, bytes, &mut out),
            Self::End(summary) => frame::write(END, &crate::json(summary), &mut out),
            Self::Failure(problem) => frame::write(FAILURE, &crate::json(problem), &mut out),
            Self::Pulse => frame::write(PULSE, &[], &mut out),
        }
        out
    }

    /// An [`Event::Log`] of these bytes, encoded without a copy of them being made first.
    pub fn encode_log(bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        frame::write(LOG, bytes, &mut out);
        out
    }
}

#[derive(Debug, Default)]
pub struct EventReader(frame::Reader);

impl EventReader {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.push(bytes);
    }

    /// The next event that is complete. One from a newer Toki reads as a pulse.
    pub fn pop(&mut self) -> Result<Option<Event>> {
        let Some((tag, body)) = self.0.next() else { return Ok(None) };
        let event = match tag {
            PROGRESS => serde_json::from_slice(body).map(Event::Progress),
            LOG => Ok(Event::Log(body.to_vec())),
            END => serde_json::from_slice(body).map(Event::End),
            FAILURE => serde_json::from_slice(body).map(Event::Failure),
            _ => Ok(Event::Pulse),
        };
        event.map(Some).map_err(|error| {
            Problem::internal(format!("an event from the coordinator cannot be read: {error}"))
        })
    }
}
