//! The messages between a worker and a coordinator.
//!
//! Each states where its sender stands, so any of them may be lost, doubled or late: a worker
//! repeats its last word until it is answered.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toki_model::{
    AttemptId, Digest, Fence, Outcome, Problem, ProcessId, RequestId, Result, Terminal,
    WarmWorkspace, WorkerProfile,
};

use crate::Protocols;

/// The largest message, which is the report of a run with very many tests.
pub const MESSAGE_LIMIT: usize = 256 << 20;

/// Opens every connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub protocols: Protocols,
    /// Which of its subject's workers this is, from 1.
    pub number: u16,
    pub holder: ProcessId,
    /// Names the machine and state folder. A folder is locked, so a new process in the same seat
    /// proves that the last one is dead.
    pub seat: Digest,
    pub profile: WorkerProfile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToCoordinator {
    Hello(Hello),
    /// What the hello said of the worker has changed.
    Describe(WorkerProfile),
    /// Idle, with these workspaces.
    Ready {
        warm: Vec<WarmWorkspace>,
    },
    /// Alive, and working under this lease if any.
    Renew {
        fence: Option<Fence>,
    },
    /// The intent is journalled: may the command start? The answer repeats `serial`.
    Begin {
        fence: Fence,
        serial: u64,
        /// The digest of the tools that it will run with.
        toolchain: Digest,
    },
    /// Asks for a lease on an attempt that was dispatched under `grant`.
    Confirm {
        grant: Fence,
    },
    Log {
        fence: Fence,
        offset: u64,
        /// Follows the JSON, after a newline.
        #[serde(skip)]
        bytes: Vec<u8>,
    },
    Report {
        fence: Fence,
        outcome: Outcome,
        log_length: u64,
    },
    /// Leaving on purpose.
    Goodbye,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ToWorker {
    Welcome {
        protocol: u32,
        lease_ms: u64,
    },
    /// The worker may not stay, and trying again will not help.
    Dismissed(Problem),
    /// Answers a message that needs no other answer, to show that the connection is alive.
    Heard,
    Assign(Box<Assignment>),
    /// `begin` has committed.
    Begun {
        serial: u64,
    },
    /// The worker holds this lease, and the log is wanted from `log_offset` on.
    Holds {
        fence: Fence,
        log_offset: u64,
    },
    /// The request was cancelled.
    Stop {
        attempt: AttemptId,
    },
    /// This lease is void, but the outcome is still wanted.
    Void {
        fence: Fence,
    },
    /// Nothing more is wanted from this attempt.
    Settled {
        attempt: AttemptId,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub id: RequestId,
    pub grant: Fence,
    /// Read apart from the message, so that a worker can refuse a field that it does not know.
    pub request: Box<RawValue>,
    pub terminal: Option<Terminal>,
    /// The digest that the tools must have: the request's own, or an earlier attempt's.
    pub toolchain: Option<Digest>,
    /// The blobs that hold the source's objects, oldest first.
    pub packs: Vec<Digest>,
}

impl ToCoordinator {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = crate::json(self);
        if let Self::Log { bytes, .. } = self {
            out.push(b'\n');
            out.extend(bytes);
        }
        out
    }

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
    pub fn encode(&self) -> Vec<u8> {
        crate::json(self)
    }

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
