//! The table of error codes: each one's stable word, whose fault it is, and its HTTP status.

use std::{convert::Infallible, fmt, str::FromStr};

use crate::serde_as_text;

/// Whose fault an error is, which decides how Toki reacts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Toki's own command line is wrong. Toki exits with status 2.
    CommandLine,
    /// The request cannot run as submitted, or not on these workers. It ends as `refused`; after any
    /// other fault on a worker, it ends as `failed`.
    Request,
    /// The coordinator does not accept this client or worker, so connecting again will not help.
    Access,
    /// Something else that the user supplied or did, such as a file, a name or a setting.
    User,
    /// A service is unavailable or busy for now, so the same call may succeed later.
    Transient,
    /// A machine, a tool or the stored state, in a way that repeating the call may not cure.
    Environment,
    /// A bug in Toki.
    Toki,
}

/// Declares [`Code`] from rows of `Variant = "word", FaultKind, HTTP status;`.
macro_rules! codes {
    ($(#[doc = $meaning:literal] $variant:ident = $word:literal, $fault:ident, $status:literal;)+) => {
        /// The stable code by which programs tell errors apart.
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

            /// Returns whose fault an error with this code is.
            #[doc(hidden)]
            pub fn fault(&self) -> FaultKind {
                match self {
                    $(Self::$variant => FaultKind::$fault,)+
                    Self::Other(_) => FaultKind::Environment,
                }
            }

            /// Returns the HTTP status with which the API reports this code.
            #[doc(hidden)]
            pub fn http_status(&self) -> u16 {
                match self {
                    $(Self::$variant => $status,)+
                    Self::Other(_) => 400,
                }
            }

            /// Returns the code's word, as JSON and error messages spell it.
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
    Usage = "usage", CommandLine, 400;
    /// A configuration file or setting cannot be used.
    InvalidConfiguration = "invalid_configuration", User, 500;
    /// The body is not valid JSON, lacks a field or has an unknown one.
    InvalidRequest = "invalid_request", Request, 400;
    /// The body is larger than the coordinator accepts.
    RequestTooLarge = "request_too_large", User, 413;
    /// No such request, route or object.
    NotFound = "not_found", User, 404;
    /// More than one request id starts with that prefix.
    AmbiguousRequest = "ambiguous_request", User, 409;
    /// The command policy does not allow the program or its arguments.
    CommandNotAllowed = "command_not_allowed", Request, 400;
    /// The request asks for secrets.
    SecretsUnsupported = "secrets_unsupported", Request, 400;
    /// The request asks for trusted publication.
    TrustedPublicationUnsupported = "trusted_publication_unsupported", Request, 400;
    /// No eligible worker can enforce a limit that the request asks for.
    LimitUnsupported = "limit_unsupported", Request, 400;
    /// The idempotency key was already used for a different request.
    IdempotencyConflict = "idempotency_conflict", User, 409;
    /// The selection manifest cannot be read.
    InvalidSelection = "invalid_selection", User, 400;
    /// The coordinator's queue is at its limit.
    QueueFull = "queue_full", Environment, 429;

    /// The folder is not inside a Git checkout.
    NotARepository = "not_a_repository", User, 400;
    /// `--commit` was not given a full object name.
    InvalidCommit = "invalid_commit", User, 400;
    /// The repository has no such commit.
    UnknownCommit = "unknown_commit", Request, 400;
    /// The worker has no repository of that name.
    UnknownRepository = "unknown_repository", Request, 400;
    /// Git is missing, or one of its commands failed.
    GitFailed = "git_failed", Environment, 400;
    /// Gin is missing, too old or new, or could not place the snapshot.
    GinFailed = "gin_failed", Environment, 400;
    /// The snapshot's name is malformed, or of a kind that Toki does not build.
    InvalidSnapshot = "invalid_snapshot", Request, 400;
    /// An input of the build cannot be sent.
    SourceUnavailable = "source_unavailable", Request, 400;
    /// The source has more files or bytes than the limit.
    SourceTooLarge = "source_too_large", Request, 413;
    /// The coordinator lacks the source's objects. Clients answer by sending them.
    SourceMissing = "source_missing", User, 409;
    /// The objects that arrived are damaged or incomplete.
    SourceCorrupt = "source_corrupt", Environment, 400;
    /// The worker's file system cannot represent one of the source's paths, or an artefact pattern leaves the workspace.
    PathUnsupported = "path_unsupported", Request, 400;
    /// The command's folder is not part of the source.
    DirectoryMissing = "directory_missing", Request, 400;
    /// A file above the worker's workspaces would change what Cargo does in them.
    OutsideConfiguration = "outside_configuration", Environment, 400;
    /// A file that the run changed has since been edited in this checkout too.
    ApplyConflict = "apply_conflict", User, 400;

    /// The coordinator does not answer.
    CoordinatorUnreachable = "coordinator_unreachable", Transient, 400;
    /// The server's certificate is not from the pinned authority.
    CertificateMismatch = "certificate_mismatch", Environment, 400;
    /// There is no credential, or the coordinator does not know it.
    Unauthenticated = "unauthenticated", Access, 401;
    /// The credential was revoked.
    CredentialRevoked = "credential_revoked", Access, 401;
    /// The credential's role may not do this, or the request is another subject's.
    Forbidden = "forbidden", User, 403;
    /// The invite is damaged, or not from this coordinator.
    InvalidInvite = "invalid_invite", User, 401;
    /// The invite has been redeemed already.
    InviteUsed = "invite_used", User, 401;
    /// The invite was not redeemed in time.
    InviteExpired = "invite_expired", User, 401;
    /// The invite is for another role.
    WrongRole = "wrong_role", User, 400;
    /// A valid credential already has that name.
    NameTaken = "name_taken", User, 409;
    /// The two sides share no protocol version, or a newer Toki wrote something that this one cannot read.
    VersionUnsupported = "version_unsupported", Access, 400;
    /// The subject has as many connections as the coordinator allows. It is safe to try again later.
    TooManyConnections = "too_many_connections", Transient, 429;
    /// The subject is uploading as much at once as the coordinator allows. It is safe to try again later.
    TooManyUploads = "too_many_uploads", Transient, 429;
    /// Another live process is connected under this worker's name.
    WorkerAlreadyConnected = "worker_already_connected", Access, 400;

    /// No connected worker matches the selector or has the capability.
    NoMatchingWorker = "no_matching_worker", Request, 400;
    /// No connected worker is of the required platform.
    RequiredPlatformUnavailable = "required_platform_unavailable", Request, 400;
    /// The fleet has several platforms and the request names none.
    PlatformAmbiguous = "platform_ambiguous", Request, 400;
    /// The worker lacks the program or toolchain.
    ToolchainUnavailable = "toolchain_unavailable", Request, 400;
    /// A tool changed during the run, or since the worker was provisioned.
    ToolchainDrift = "toolchain_drift", Environment, 400;
    /// Toki does not provision this system.
    PlatformUnsupported = "platform_unsupported", Environment, 400;
    /// A blob in the worker's store does not match its digest.
    CasCorrupt = "cas_corrupt", Request, 400;
    /// No worker began the request within its queue time-out.
    QueueTimeout = "queue_timeout", Environment, 400;
    /// A user cancelled the request.
    CancelledByUser = "cancelled_by_user", User, 400;
    /// The attached client disconnected and did not return in time.
    ClientGone = "client_gone", Environment, 400;
    /// The attempt began, and then its lease expired.
    LeaseExpired = "lease_expired", Environment, 400;
    /// The attempt began, and then its worker lost track of it.
    WorkerLost = "worker_lost", Environment, 400;
    /// Too many attempts in a row were lost before they began.
    AttemptsExhausted = "attempts_exhausted", Environment, 400;
    /// The request has not ended, so there is nothing to retry.
    StillActive = "still_active", User, 409;
    /// The request exported no payload.
    NoReceipt = "no_receipt", User, 404;

    /// The file is not a well-formed `toki.execution` payload.
    InvalidPayload = "invalid_payload", User, 400;
    /// The payload records a run that did not pass.
    NotPassing = "not_passing", User, 400;
    /// The payload is for another source than this checkout's.
    SourceMismatch = "source_mismatch", User, 400;
    /// The payload comes from a warm workspace.
    NotFresh = "not_fresh", User, 400;

    /// The file is not a complete JUnit XML report.
    InvalidReport = "invalid_report", User, 400;
    /// The report is larger or nested deeper than the coordinator accepts.
    ReportTooLarge = "report_too_large", User, 413;
    /// Too many tests match that name.
    AmbiguousTest = "ambiguous_test", User, 409;

    /// A disk is full.
    DiskFull = "disk_full", Environment, 507;
    /// A file or process operation failed.
    Io = "io_error", Environment, 500;
    /// The address cannot be listened on.
    ListenFailed = "listen_failed", Environment, 400;
    /// Another process is using the same state.
    StateLocked = "state_locked", Environment, 400;
    /// The stored state was written by a newer Toki.
    StateTooNew = "state_too_new", Environment, 400;
    /// The stored state is damaged.
    StateCorrupt = "state_corrupt", Environment, 500;
    /// The database does not answer. The operation may have happened, and is safe to repeat.
    LedgerUnavailable = "ledger_unavailable", Transient, 503;
    /// The bucket or folder of blobs does not answer. It is safe to try again.
    BlobsUnavailable = "blobs_unavailable", Transient, 503;
    /// Retention has deleted the log.
    LogExpired = "log_expired", Environment, 410;
    /// Retention has deleted a file that the run kept or changed.
    ArtifactExpired = "artifact_expired", Environment, 410;
    /// Retention has deleted the request's source, so it cannot be retried.
    SourceExpired = "source_expired", Environment, 410;
    /// The file is not a complete backup.
    InvalidBackup = "invalid_backup", User, 400;
    /// The ledger to restore into is in use already.
    LedgerNotEmpty = "ledger_not_empty", User, 400;
    /// The request was unfinished in a ledger that has since been restored.
    LedgerRestored = "ledger_restored", Environment, 400;
    /// A bug in Toki.
    Internal = "internal", Toki, 500;
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(Code);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Outcome, Problem};

    /// Asserts that exactly the codes in `expected` pass `test`.
    #[track_caller]
    fn assert_codes(test: impl Fn(Code) -> bool, expected: &[&str]) {
        let words = Code::KNOWN.iter().map(|&(word, _)| word).chain(["from_a_newer_toki"]);
        let mut found: Vec<_> = words.filter(|word| test(word.parse().unwrap())).collect();
        found.sort_unstable();
        assert_eq!(found, expected);
    }

    #[test]
    fn released_http_statuses_stay() {
        let released: [(u16, &[&str]); 10] = [
            (
                401,
                &[
                    "credential_revoked",
                    "invalid_invite",
                    "invite_expired",
                    "invite_used",
                    "unauthenticated",
                ],
            ),
            (403, &["forbidden"]),
            (404, &["no_receipt", "not_found"]),
            (
                409,
                &[
                    "ambiguous_request",
                    "ambiguous_test",
                    "idempotency_conflict",
                    "name_taken",
                    "source_missing",
                    "still_active",
                ],
            ),
            (410, &["artifact_expired", "log_expired", "source_expired"]),
            (413, &["report_too_large", "request_too_large", "source_too_large"]),
            (429, &["queue_full", "too_many_connections", "too_many_uploads"]),
            (500, &["internal", "invalid_configuration", "io_error", "state_corrupt"]),
            (503, &["blobs_unavailable", "ledger_unavailable"]),
            (507, &["disk_full"]),
        ];
        for (status, codes) in released {
            assert_codes(|code| code.http_status() == status, codes);
        }
        let is_listed = |status| status == 400 || released.iter().any(|row| row.0 == status);
        assert_codes(|code| !is_listed(code.http_status()), &[]);
    }

    #[test]
    fn released_refusals_stay() {
        let is_refusal = |code| matches!(Problem::new(code, "", "").into(), Outcome::Refused(_));
        assert_codes(
            is_refusal,
            &[
                "cas_corrupt",
                "command_not_allowed",
                "directory_missing",
                "invalid_request",
                "invalid_snapshot",
                "limit_unsupported",
                "no_matching_worker",
                "path_unsupported",
                "platform_ambiguous",
                "required_platform_unavailable",
                "secrets_unsupported",
                "source_too_large",
                "source_unavailable",
                "toolchain_unavailable",
                "trusted_publication_unsupported",
                "unknown_commit",
                "unknown_repository",
            ],
        );
    }

    #[test]
    fn released_exit_statuses_and_retries_stay() {
        assert_codes(|code| code.fault() == FaultKind::CommandLine, &["usage"]);
        assert_codes(
            |code| code.fault() == FaultKind::Transient,
            &[
                "blobs_unavailable",
                "coordinator_unreachable",
                "ledger_unavailable",
                "too_many_connections",
                "too_many_uploads",
            ],
        );
        assert_codes(
            |code| code.fault() == FaultKind::Access,
            &[
                "credential_revoked",
                "unauthenticated",
                "version_unsupported",
                "worker_already_connected",
            ],
        );
    }
}
