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
    /// The `toki` command was given an unknown or invalid subcommand, option or argument.
    Usage = "usage", CommandLine, 400;
    /// A configuration file or setting cannot be used.
    InvalidConfiguration = "invalid_configuration", User, 500;
    /// The body of an API call is not valid JSON, lacks a field, or has an unknown field or an invalid value.
    InvalidRequest = "invalid_request", Request, 400;
    /// The body of an API call is larger than the coordinator accepts (`--max-body`).
    RequestTooLarge = "request_too_large", User, 413;
    /// The request, route or other thing that was named does not exist, or retention has deleted it.
    NotFound = "not_found", User, 404;
    /// More than one request's id starts with the prefix that was given.
    AmbiguousRequest = "ambiguous_request", User, 409;
    /// Toki does not run this program, subcommand or argument. It runs only some `cargo`, `rustc` and `node` commands.
    CommandNotAllowed = "command_not_allowed", Request, 400;
    /// The request sets the API field `secrets`. Toki refuses it, because a worker cannot hide a secret from the code that it runs.
    SecretsUnsupported = "secrets_unsupported", Request, 400;
    /// The request sets the API field `trustedPublication`. Toki refuses it, because receipts are unsigned and record only what the worker reported.
    TrustedPublicationUnsupported = "trusted_publication_unsupported", Request, 400;
    /// The request sets `--cpus`, `--memory` or `--tasks`, and no worker that could run it can enforce that limit.
    LimitUnsupported = "limit_unsupported", Request, 400;
    /// The idempotency key (`--key`) was already used for a different request.
    IdempotencyConflict = "idempotency_conflict", User, 409;
    /// The list of required tests (`--require-tests`) cannot be read, or names no test.
    InvalidSelection = "invalid_selection", User, 400;
    /// Too many requests are queued, in total (`--max-queued`) or by this user or token (`--max-queued-per-subject`).
    QueueFull = "queue_full", Environment, 429;

    /// The folder is not inside a Git checkout.
    NotARepository = "not_a_repository", User, 400;
    /// The value of `--commit` is not a full commit hash.
    InvalidCommit = "invalid_commit", User, 400;
    /// `toki bisect` has nothing to search: the good commit is no ancestor of the bad one or fails too, or the bad one passes.
    CannotBisect = "cannot_bisect", User, 400;
    /// The commit to build is not in the repository.
    UnknownCommit = "unknown_commit", Request, 400;
    /// No worker that could run the request was started with the repository that `--repo` names.
    UnknownRepository = "unknown_repository", Request, 400;
    /// Git is missing, or one of its commands failed.
    GitFailed = "git_failed", Environment, 400;
    /// Gin, an alternative to Git as a source of files, is missing, has an unsupported version, or could not write the snapshot's files.
    GinFailed = "gin_failed", Environment, 400;
    /// The id of a Gin snapshot (`--gin-snapshot`) is malformed, or is of a kind that Toki does not build.
    InvalidSnapshot = "invalid_snapshot", Request, 400;
    /// The client cannot read or send a file that the build needs, a path leads outside the source, or a worker cannot read or fetch a repository.
    SourceUnavailable = "source_unavailable", Request, 400;
    /// The source has more files or bytes than `max-files` or `max-size` in `toki.toml`, or the coordinator's `--max-upload`, allows.
    SourceTooLarge = "source_too_large", Request, 413;
    /// The coordinator does not have the source's Git objects. The client then submits the request again with them.
    SourceMissing = "source_missing", User, 409;
    /// The source's Git objects are damaged or incomplete.
    SourceCorrupt = "source_corrupt", Environment, 400;
    /// A path in the source or of an artefact cannot be used: the file system cannot represent it, or it leads outside the folder that it must stay in.
    PathUnsupported = "path_unsupported", Request, 400;
    /// The folder in which the command would run is not part of the source.
    DirectoryMissing = "directory_missing", Request, 400;
    /// Cargo would use a configuration file, a manifest or a target folder that is on the worker but outside the source.
    OutsideConfiguration = "outside_configuration", Environment, 400;
    /// A file that the run changed was not copied back, because it has also been edited in this checkout.
    ApplyConflict = "apply_conflict", User, 400;

    /// The connection to the coordinator could not be made, or was lost.
    CoordinatorUnreachable = "coordinator_unreachable", Transient, 400;
    /// The server's TLS certificate is not valid under the certificate authority that the invite, token or login trusts.
    CertificateMismatch = "certificate_mismatch", Environment, 400;
    /// There is no credential, or the coordinator does not know it.
    Unauthenticated = "unauthenticated", Access, 401;
    /// The credential has been withdrawn, for example by `toki revoke` or `toki logout`.
    CredentialRevoked = "credential_revoked", Access, 401;
    /// The credential's role does not allow this call, or the request belongs to someone else.
    Forbidden = "forbidden", User, 403;
    /// The invite is damaged, or not from this coordinator.
    InvalidInvite = "invalid_invite", User, 401;
    /// The invite works only once, and has already been exchanged for a credential.
    InviteUsed = "invite_used", User, 401;
    /// The invite was not used within the time that `toki invite --expires` allowed.
    InviteExpired = "invite_expired", User, 401;
    /// The role does not suit this use: the invite is for another role, or this kind of invite or token cannot be issued for the role.
    WrongRole = "wrong_role", User, 400;
    /// The name for an invite or token is already in use with a different role.
    NameTaken = "name_taken", User, 409;
    /// The two ends of a connection share no protocol version, or a newer Toki wrote something that this one cannot read.
    VersionUnsupported = "version_unsupported", Access, 400;
    /// This user, worker or token has as many connections as `--max-connections` allows. It is safe to try again later.
    TooManyConnections = "too_many_connections", Transient, 429;
    /// This user, worker or token is uploading as many bytes at once as `--max-uploading` allows. It is safe to try again later.
    TooManyUploads = "too_many_uploads", Transient, 429;
    /// Another live process is connected under this worker's name.
    WorkerAlreadyConnected = "worker_already_connected", Access, 400;
    /// The machine that is reached over SSH has no `toki`, or only a release that this one cannot work with.
    RemoteTokiMissing = "remote_toki_missing", Environment, 400;

    /// No worker is connected, none matches `--worker`, or none has what the request needs: Gin, or `--allow` for its Cargo subcommand.
    NoMatchingWorker = "no_matching_worker", Request, 400;
    /// No connected worker has the operating system and architecture that the request requires.
    RequiredPlatformUnavailable = "required_platform_unavailable", Request, 400;
    /// The workers have several platforms, and neither the request nor the coordinator's `--default-platform` chooses one.
    PlatformAmbiguous = "platform_ambiguous", Request, 400;
    /// The program, Rust toolchain, component or target that the command needs is not installed on the worker.
    ToolchainUnavailable = "toolchain_unavailable", Request, 400;
    /// A compiler or other tool changed during the run, or since `toki toolchain provision` recorded it.
    ToolchainDrift = "toolchain_drift", Environment, 400;
    /// `toki toolchain provision` does not support this system, or supports it only with a toolchain manifest for it.
    PlatformUnsupported = "platform_unsupported", Environment, 400;
    /// A file in the worker's artefact store (its CAS) does not match its digest. The worker refuses work until `toki cas release`.
    CasCorrupt = "cas_corrupt", Request, 400;
    /// No worker began the request within its `--queue-timeout`.
    QueueTimeout = "queue_timeout", Environment, 400;
    /// A user stopped the request, for example with Ctrl-C or `toki cancel`.
    CancelledByUser = "cancelled_by_user", User, 400;
    /// The request was cancelled because the client that submitted it was disconnected for longer than `--client-timeout`.
    ClientGone = "client_gone", Environment, 400;
    /// The worker was allowed to start the command, and then did not renew its lease in time. The outcome is unknown.
    LeaseExpired = "lease_expired", Environment, 400;
    /// The worker was allowed to start the command, and then was restarted or removed, or lost track of the command. The outcome is unknown.
    WorkerLost = "worker_lost", Environment, 400;
    /// Toki assigned the request to a worker too many times in a row without the command starting.
    AttemptsExhausted = "attempts_exhausted", Environment, 400;
    /// The request is still queued or running, so it cannot be retried yet.
    StillActive = "still_active", User, 409;
    /// The request has no receipt, because it has not ended or it ended without a result.
    NoReceipt = "no_receipt", User, 404;

    /// The file given to `toki verify` is not a receipt, or contradicts itself. Rust programs get this code for any malformed payload.
    InvalidPayload = "invalid_payload", User, 400;
    /// The receipt given to `toki verify` has no verdict, or one other than `passed`.
    NotPassing = "not_passing", User, 400;
    /// The receipt given to `toki verify` is for different files from those in this checkout.
    SourceMismatch = "source_mismatch", User, 400;
    /// The receipt given to `toki verify --require-fresh` is from a run in a warm (reused) workspace.
    NotFresh = "not_fresh", User, 400;
    /// The receipt given to `toki verify FILE -- COMMAND` is of another command, or of one that ran in another folder.
    CommandMismatch = "command_mismatch", User, 400;
    /// The receipt given to `toki verify` is of a run from which `--failed` or `--changed` left out tests.
    PartialRun = "partial_run", User, 400;

    /// The file given to `toki ingest` is not a complete JUnit XML report.
    InvalidReport = "invalid_report", User, 400;
    /// The JUnit report is larger than `--max-report`, or nested more deeply than `--max-report-depth`.
    ReportTooLarge = "report_too_large", User, 413;
    /// The name given to `toki tests history` matches too many tests.
    AmbiguousTest = "ambiguous_test", User, 409;

    /// There is no space left on a disk of the client, the coordinator or the worker.
    DiskFull = "disk_full", Environment, 507;
    /// The operating system reported an error, for example on reading a file or starting a process.
    Io = "io_error", Environment, 500;
    /// Toki cannot listen on the address, for example because another program is using the port.
    ListenFailed = "listen_failed", Environment, 400;
    /// Another Toki process is using the same state folder (`TOKI_HOME`) or database file.
    StateLocked = "state_locked", Environment, 400;
    /// A newer Toki wrote the ledger or another stored file, and this one cannot read it.
    StateTooNew = "state_too_new", Environment, 400;
    /// The ledger or another file that Toki stored is damaged.
    StateCorrupt = "state_corrupt", Environment, 500;
    /// The coordinator's database does not answer. The operation may have happened, and is safe to repeat.
    LedgerUnavailable = "ledger_unavailable", Transient, 503;
    /// The bucket or folder that stores sources, logs and artefacts (`--blobs`) does not answer. It is safe to try again.
    BlobsUnavailable = "blobs_unavailable", Transient, 503;
    /// The run's log was deleted under `--keep-logs` or `--logs-budget`.
    LogExpired = "log_expired", Environment, 410;
    /// A file that the run kept or changed was deleted under `--keep-artifacts` or `--artifacts-budget`.
    ArtifactExpired = "artifact_expired", Environment, 410;
    /// The request cannot be retried, because its source was deleted under `--keep-sources` or `--sources-budget`.
    SourceExpired = "source_expired", Environment, 410;
    /// The backup file is truncated or damaged, or is not a Toki backup.
    InvalidBackup = "invalid_backup", User, 400;
    /// The database to restore a backup into already holds a ledger.
    LedgerNotEmpty = "ledger_not_empty", User, 400;
    /// The ledger was restored from a backup or replica in which this request was unfinished, so its outcome is unknown.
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
