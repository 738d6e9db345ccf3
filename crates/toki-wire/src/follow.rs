//! The stream of events by which a client follows a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toki_model::{
    AttemptId, Extended, FullSummary, Problem, Project, Request, RequestId, RequestState, Result,
    RunDetails, Summary, Tolerant, UnknownValue, WorkerName, abridge,
};

use crate::{frame, read_answer};

const PROGRESS: u8 = 0;
const LOG: u8 = 1;
const END: u8 = 2;
const PULSE: u8 = 3;
const FAILURE: u8 = 4;

/// The longest time for which a coordinator sends nothing on a stream.
pub const HEARTBEAT_INTERVAL: std::time::Duration = std::time::Duration::from_secs(5);

/// The query that says where a stream of events starts, and what it includes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cursor {
    /// The attempt whose log `offset` refers to. A later attempt's log is sent from its start.
    pub attempt: Option<AttemptId>,
    /// How many bytes of that log to skip.
    pub offset: u64,
    /// Whether to leave the log out.
    pub silent: bool,
    /// Whether to end the stream after what is there now, even if the request has not ended.
    pub snapshot: bool,
}

/// One event in a request's stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The request's progress. It is the first event, and is sent again whenever it changes.
    Progress(Progress),
    /// The next bytes of the log of the attempt that the last [`Progress`] named.
    Log(Vec<u8>),
    /// The request's summary, which is the last event.
    End(Box<Summary>),
    /// An error that ends the stream, if the coordinator cannot continue it.
    Failure(Problem),
    /// A heartbeat, which shows that the connection is alive.
    Pulse,
}

/// How far a request has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The request's id.
    pub request: RequestId,
    /// Its current state.
    pub state: RequestState,
    /// Its position in the queue, from 1, while it is queued.
    pub position: Option<u64>,
    /// Its latest attempt, if it has had one.
    pub attempt: Option<AttemptId>,
    /// The worker that holds its lease, if any.
    pub worker: Option<WorkerName>,
    /// How often an attached client must call the `attend` route, in milliseconds.
    pub attend_every_ms: u64,
}

/// The later fields of a [`Progress`]. An older coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProgressDetails {
    /// Some of the running requests that a queued one waits behind, the longest running first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Blocker>,
    /// Whether the run is sharded. Its progress then names one member's attempt after another, and
    /// each one's log adds to those before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sharded: bool,
}

impl Tolerant for ProgressDetails {
    fn downgrade(_: &mut Value) -> Result<(), UnknownValue> {
        Ok(())
    }
}

/// A request that occupies a worker for which another request is waiting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Blocker {
    /// The request's id.
    pub request: RequestId,
    /// Its project.
    pub project: Project,
    /// Its command line, for people to read. A long one is shortened.
    pub command: String,
    /// The worker that it occupies.
    pub worker: WorkerName,
    /// How long it has had that worker, in milliseconds.
    pub running_ms: u64,
}

impl Blocker {
    /// Describes the request `id`, which has had `worker` for `running_ms`.
    #[doc(hidden)]
    pub fn new(id: RequestId, request: &Request, worker: WorkerName, running_ms: u64) -> Self {
        const MAX_COMMAND: usize = 120;
        let command = abridge(&request.command.to_string(), MAX_COMMAND).to_string();
        Self { request: id, project: request.project.clone(), command, worker, running_ms }
    }
}

impl Tolerant for Progress {
    /// The stream has not ended, so an unknown state reads as an active one.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if UnknownValue::of::<RequestState>(&json["state"]).is_some() {
            let has_worker = json["worker"].is_string();
            let state = if has_worker { RequestState::Running } else { RequestState::Queued };
            json["state"] = state.as_str().into();
        }
        Ok(())
    }
}

impl Event {
    /// Encodes the event as one frame.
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

    /// Encodes an [`Event::Log`] of `bytes`, without first copying them into an event.
    pub fn encode_log(bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        frame::write(LOG, bytes, &mut out);
        out
    }

    /// Encodes an [`Event::Progress`] with its later fields.
    pub fn encode_progress(progress: &Extended<Progress, ProgressDetails>) -> Vec<u8> {
        let mut out = Vec::new();
        frame::write(PROGRESS, &crate::json(progress), &mut out);
        out
    }

    /// Encodes an [`Event::End`] whose summary has the details of its run.
    pub fn encode_end(summary: &FullSummary) -> Vec<u8> {
        let mut out = Vec::new();
        frame::write(END, &crate::json(summary), &mut out);
        out
    }
}

/// A decoder for a stream of events whose bytes arrive in pieces of any size.
#[derive(Debug, Default)]
pub struct EventReader {
    frames: frame::Reader,
    details: RunDetails,
    progress_details: ProgressDetails,
}

impl EventReader {
    /// Adds the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.frames.push(bytes);
    }

    /// Returns the next complete event, if there is one. A kind of event from a newer Toki is returned
    /// as [`Event::Pulse`].
    pub fn pop(&mut self) -> Result<Option<Event>> {
        let Some((tag, body)) = self.frames.next() else { return Ok(None) };
        Ok(Some(match tag {
            PROGRESS => {
                let Extended { base, details } = read_answer(body)?;
                self.progress_details = details;
                Event::Progress(base)
            }
            LOG => Event::Log(body.to_vec()),
            END => {
                let FullSummary { base, details } = read_answer(body)?;
                self.details = details;
                Event::End(Box::new(base))
            }
            FAILURE => Event::Failure(read_answer(body)?),
            _ => Event::Pulse,
        }))
    }

    /// Returns the later fields of the latest [`Event::Progress`].
    pub fn progress_details(&self) -> &ProgressDetails {
        &self.progress_details
    }

    /// Returns the details that came with [`Event::End`]. They are empty before it.
    pub fn details(&self) -> &RunDetails {
        &self.details
    }
}
