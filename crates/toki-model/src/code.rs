//! The stable words by which scripts tell Toki's errors apart.

use std::{convert::Infallible, fmt, str::FromStr};

use crate::serde_as_text;

macro_rules! codes {
    ($(#[doc = $meaning:literal] $variant:ident = $word:literal,)+) => {
        /// Why something was refused or failed.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant,)+
            /// A code from a newer Toki.
            Other(String),
        }

        impl Code {
            /// Every code that this release knows, with its meaning.
            pub const KNOWN: &[(&str, &str)] = &[$(($word, $meaning.trim_ascii())),+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)+
                    Self::Other(word) => word,
                }
            }
        }

        impl FromStr for Code {
            type Err = Infallible;

            fn from_str(word: &str) -> Result<Self, Infallible> {
                Ok(match word {
                    $($word => Self::$variant,)+
                    _ => Self::Other(word.to_owned()),
                })
            }
        }
    };
}

codes! {
    /// Toki's own command line was wrong.
    Usage = "usage",
    /// A configuration file or setting cannot be used.
    InvalidConfiguration = "invalid_configuration",
    /// The body is not valid JSON, lacks a field or has an unknown one.
    InvalidRequest = "invalid_request",
    /// The body is larger than the coordinator accepts.
    RequestTooLarge = "request_too_large",
    /// No such request, route or object.
    NotFound = "not_found",
    /// More than one request starts with that prefix.
    AmbiguousRequest = "ambiguous_request",
    /// The program or its arguments are outside the command policy.
    CommandNotAllowed = "command_not_allowed",
    /// The request asks for secrets.
    SecretsUnsupported = "secrets_unsupported",
    /// The request asks for trusted publication.
    TrustedPublicationUnsupported = "trusted_publication_unsupported",
    /// No eligible worker can enforce a limit that the request asks for.
    LimitUnsupported = "limit_unsupported",
    /// The key was used before, for another request.
    IdempotencyConflict = "idempotency_conflict",
    /// The selection manifest cannot be read.
    InvalidSelection = "invalid_selection",
    /// The coordinator's queue is at its limit.
    QueueFull = "queue_full",

    /// The folder is not inside a Git checkout.
    NotARepository = "not_a_repository",
    /// `--commit` was not given a full object name.
    InvalidCommit = "invalid_commit",
    /// The repository has no such commit.
    UnknownCommit = "unknown_commit",
    /// The worker has no repository of that name.
    UnknownRepository = "unknown_repository",
    /// Git is missing, or one of its commands failed.
    GitFailed = "git_failed",
    /// Gin is missing, too old or new, or could not place the snapshot.
    GinFailed = "gin_failed",
    /// The snapshot's name is malformed, or of a kind that is never built.
    InvalidSnapshot = "invalid_snapshot",
    /// An input of the build cannot be sent.
    SourceUnavailable = "source_unavailable",
    /// The source has more files or bytes than the limit.
    SourceTooLarge = "source_too_large",
    /// The coordinator lacks the source's objects. Clients answer by sending them.
    SourceMissing = "source_missing",
    /// The objects that arrived are damaged or incomplete.
    SourceCorrupt = "source_corrupt",
    /// The worker's file system cannot hold one of the source's paths faithfully.
    PathUnsupported = "path_unsupported",
    /// The command's folder is not part of the source.
    DirectoryMissing = "directory_missing",
    /// A file above the worker's workspaces would change what Cargo does in them.
    OutsideConfiguration = "outside_configuration",
    /// A file that the run changed was also edited here since.
    ApplyConflict = "apply_conflict",

    /// The coordinator does not answer.
    CoordinatorUnreachable = "coordinator_unreachable",
    /// The server's certificate is not from the pinned authority.
    CertificateMismatch = "certificate_mismatch",
    /// There is no credential, or the coordinator does not know it.
    Unauthenticated = "unauthenticated",
    /// The credential was revoked.
    CredentialRevoked = "credential_revoked",
    /// The credential's role may not do this, or the request is another subject's.
    Forbidden = "forbidden",
    /// The invite is damaged, or not from this coordinator.
    InvalidInvite = "invalid_invite",
    /// The invite has been redeemed already.
    InviteUsed = "invite_used",
    /// The invite was not redeemed in time.
    InviteExpired = "invite_expired",
    /// The invite is for another role.
    WrongRole = "wrong_role",
    /// A live credential has that name.
    NameTaken = "name_taken",
    /// The two sides share no protocol version.
    VersionUnsupported = "version_unsupported",
    /// The subject has as many connections as the coordinator allows. Asking again later is safe.
    TooManyConnections = "too_many_connections",
    /// The subject is uploading as much at once as the coordinator allows. Asking again later is safe.
    TooManyUploads = "too_many_uploads",
    /// Another live process is connected under this worker's name.
    WorkerAlreadyConnected = "worker_already_connected",

    /// No connected worker matches the selector or has the capability.
    NoMatchingWorker = "no_matching_worker",
    /// No connected worker is of the required platform.
    RequiredPlatformUnavailable = "required_platform_unavailable",
    /// The fleet has several platforms and the request names none.
    PlatformAmbiguous = "platform_ambiguous",
    /// The worker lacks the program or toolchain.
    ToolchainUnavailable = "toolchain_unavailable",
    /// A tool changed during the run, or since the worker was provisioned.
    ToolchainDrift = "toolchain_drift",
    /// Toki does not provision this system.
    PlatformUnsupported = "platform_unsupported",
    /// A blob in the worker's store does not match its digest.
    CasCorrupt = "cas_corrupt",
    /// No worker began the request within its queue time-out.
    QueueTimeout = "queue_timeout",
    /// A user cancelled the request.
    CancelledByUser = "cancelled_by_user",
    /// The attached client stayed away.
    ClientGone = "client_gone",
    /// The attempt began, and then its lease ran out.
    LeaseExpired = "lease_expired",
    /// The attempt began, and then its worker lost track of it.
    WorkerLost = "worker_lost",
    /// Attempt after attempt was lost before it began.
    AttemptsExhausted = "attempts_exhausted",
    /// The request has not ended, so there is nothing to retry.
    StillActive = "still_active",
    /// The request exported no payload.
    NoReceipt = "no_receipt",

    /// The file is not a well-formed `toki.execution` payload.
    InvalidPayload = "invalid_payload",
    /// The payload records a run that did not pass.
    NotPassing = "not_passing",
    /// The payload is for another source than this checkout's.
    SourceMismatch = "source_mismatch",
    /// The payload comes from a warm workspace.
    NotFresh = "not_fresh",

    /// The file is not a whole JUnit XML report.
    InvalidReport = "invalid_report",
    /// The report is larger or nested deeper than the coordinator accepts.
    ReportTooLarge = "report_too_large",
    /// Too many tests match that name.
    AmbiguousTest = "ambiguous_test",

    /// A disk is full.
    DiskFull = "disk_full",
    /// A file or process operation failed.
    Io = "io_error",
    /// The address cannot be listened on.
    ListenFailed = "listen_failed",
    /// Another process is using the same state.
    StateLocked = "state_locked",
    /// The stored state was written by a newer Toki.
    StateTooNew = "state_too_new",
    /// The stored state is damaged.
    StateCorrupt = "state_corrupt",
    /// The database does not answer. The operation may have happened, and is safe to repeat.
    LedgerUnavailable = "ledger_unavailable",
    /// The bucket or folder of blobs does not answer. Asking again is safe.
    BlobsUnavailable = "blobs_unavailable",
    /// Retention has deleted the log.
    LogExpired = "log_expired",
    /// Retention has deleted a file that the run kept or changed.
    ArtifactExpired = "artifact_expired",
    /// Retention has deleted the request's source, so it cannot be retried.
    SourceExpired = "source_expired",
    /// The file is not a whole backup.
    InvalidBackup = "invalid_backup",
    /// The ledger to restore into is in use already.
    LedgerNotEmpty = "ledger_not_empty",
    /// The request was unfinished in a ledger that has since been restored.
    LedgerRestored = "ledger_restored",
    /// A fault in Toki.
    Internal = "internal",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Code);
