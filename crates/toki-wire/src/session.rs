//! The messages between a worker and a coordinator.
//!
//! Each message states its sender's current state, so any of them may be lost, duplicated or delayed:
//! a worker repeats its last message until it is answered.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toki_model::{
    AttemptId, Digest, Fence, FullProfile, Outcome, Problem, ProcessId, RequestId, Result,
    Terminal, WarmWorkspace,
};

use crate::{Protocols, SeedTerms, WorkspaceAction, WorkspaceCallId, WorkspaceReport};

/// The most bytes in one message. The largest message is the report of a run with very many tests.
pub const MESSAGE_LIMIT: usize = 256 << 20;

/// A worker's first message on every connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    /// The protocol versions that the worker speaks.
    pub protocols: Protocols,
    /// Which of its subject's workers this is, from 1.
    pub number: u16,
    /// The id of the worker's process, which will hold its leases.
    pub holder: ProcessId,
    /// A digest that identifies the worker's machine and state folder. The folder is locked, so a new
    /// process with the same digest proves that the previous one is dead.
    pub seat: Digest,
    /// The worker's description of itself.
    pub profile: FullProfile,
}

/// A message from a worker to its coordinator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToCoordinator {
    /// Opens the session.
    Hello(Box<Hello>),
    /// Replaces the profile that the hello gave.
    Describe(Box<FullProfile>),
    /// Says that the worker is idle.
    Ready {
        /// The warm workspaces on its machine.
        warm: Vec<WarmWorkspace>,
    },
    /// Says that the worker is alive, and renews its lease if it has one.
    Renew {
        /// The lease that it is working under.
        fence: Option<Fence>,
    },
    /// Asks for permission to start the command, after the worker has journalled its intent.
    Begin {
        /// The lease under which the attempt was dispatched.
        fence: Fence,
        /// A number that the answer repeats, so that a late answer to an earlier message is ignored.
        serial: u64,
        /// The digest of the tools that it will run with.
        toolchain: Digest,
    },
    /// Asks for a lease under which to report on an attempt, after a reconnection or a void lease.
    Confirm {
        /// The lease under which the attempt was dispatched.
        grant: Fence,
    },
    /// Sends a part of the attempt's log.
    Log {
        /// The worker's current lease.
        fence: Fence,
        /// The position of `bytes` in the log.
        offset: u64,
        /// The log's bytes. On the wire they follow the JSON, after a newline.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    /// Reports how the attempt ended.
    Report {
        /// The worker's current lease.
        fence: Fence,
        /// How the attempt ended.
        outcome: Outcome,
        /// The final length of the log, in bytes.
        log_length: u64,
    },
    /// Answers [`ToWorker::Workspaces`]. It is sent once, on the same connection.
    Workspaces {
        /// The call that this answers.
        call: WorkspaceCallId,
        /// What the worker deleted and what it has, or why it failed.
        answer: Result<WorkspaceReport>,
    },
    /// Says that the worker is shutting down.
    Goodbye,
}

/// A message from a coordinator to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToWorker {
    /// Accepts the worker's hello.
    Welcome {
        /// The protocol version that both will use.
        protocol: u32,
        /// How long a lease lasts unless it is renewed, in milliseconds.
        lease_ms: u64,
        /// The terms for seeds, if the coordinator keeps any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seeds: Option<SeedTerms>,
    },
    /// Rejects the worker for a reason that reconnecting will not change.
    Dismissed(Problem),
    /// Answers a message that needs no other answer, to show that the connection is alive.
    #[serde(rename = "heard")]
    Acknowledged,
    /// Gives the worker an attempt to run.
    Assign(Box<Assignment>),
    /// Permits the command to start. The ledger has committed that.
    Begun {
        /// The number from the `Begin` message that this answers.
        serial: u64,
    },
    /// Tells the worker which lease it holds, and how much of the log has arrived.
    #[serde(rename = "holds")]
    Leased {
        /// The lease.
        fence: Fence,
        /// The offset from which the worker should send the log.
        log_offset: u64,
    },
    /// Tells the worker to stop an attempt, because its request was cancelled.
    Stop {
        /// The attempt to stop.
        attempt: AttemptId,
    },
    /// Says that a lease is void, but that the attempt's outcome is still wanted.
    Void {
        /// The void lease.
        fence: Fence,
    },
    /// Says that nothing more is wanted from an attempt.
    Settled {
        /// The attempt, which the worker may now forget.
        attempt: AttemptId,
    },
    /// Asks the worker to list or drop its machine's workspaces. Only a worker that speaks
    /// [`WORKSPACES_PROTOCOL`](crate::WORKSPACES_PROTOCOL) is sent this.
    Workspaces {
        /// An id that the answer repeats.
        call: WorkspaceCallId,
        /// What to do.
        action: WorkspaceAction,
    },
}

/// An attempt that a worker is to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// The request's id.
    pub id: RequestId,
    /// The lease under which the attempt is dispatched.
    pub grant: Fence,
    /// The JSON of the request with its options. It is parsed separately, so that a worker can refuse
    /// a field that it does not know.
    pub request: Box<RawValue>,
    /// Which of the client's output streams are terminals, if any is.
    pub terminal: Option<Terminal>,
    /// The digest that the tools must have: the request's own, or an earlier attempt's.
    pub toolchain: Option<Digest>,
    /// The blobs that hold the source's objects, oldest first.
    pub packs: Vec<Digest>,
    /// The digest that identifies the client's checkout, if the client and the coordinator give one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Digest>,
}

impl ToCoordinator {
    /// Encodes the message as the bytes of one WebSocket message.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = crate::json(self);
        if let Self::Log { bytes, .. } = self {
            out.push(b'\n');
            out.extend(bytes);
        }
        out
    }

    /// Decodes one WebSocket message. Unknown fields are ignored, and unknown values are refused.
    pub fn decode(message: &[u8]) -> Result<Self> {
        let mut parts = message.splitn(2, |&byte| byte == b'\n');
        let mut decoded = decode(parts.next().unwrap_or_default())?;
        if let Self::Log { bytes, .. } = &mut decoded {
            *bytes = parts.next().unwrap_or_default().to_vec();
        }
        Ok(decoded)
    }
}

impl ToWorker {
    /// Encodes the message as the bytes of one WebSocket message.
    pub fn encode(&self) -> Vec<u8> {
        crate::json(self)
    }

    /// Decodes one WebSocket message. Unknown fields are ignored, and unknown values are refused.
    pub fn decode(message: &[u8]) -> Result<Self> {
        decode(message)
    }
}

fn decode<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        Problem::new(
            toki_model::Code::VersionUnsupported,
            format!("a message between worker and coordinator cannot be read: {error}"),
            "run the same or adjacent releases of Toki on both",
        )
    })
}
