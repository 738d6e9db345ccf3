//! What a run reports to its caller while it is under way.

use std::{
    convert::Infallible,
    fmt::{self, Display},
    future,
    path::PathBuf,
};

use toki_model::{
    AttemptId, FullSummary, Platform, RelativePath, RequestId, Stream, VariableClass,
};
use toki_wire::{Blocker, Progress, RunLocation};
use tokio::sync::watch;

use crate::differences::Difference;

/// Something that happened during a run.
///
/// Events go to an async callback, one at a time and in order. A slow callback holds back the log,
/// but neither the command nor the heartbeat that keeps its request alive.
#[derive(Clone, Debug, PartialEq)]
pub enum RunEvent {
    /// An upload or download has started or advanced.
    Transfer(Transfer),
    /// The transfer is over, whether or not it succeeded.
    TransferEnd,
    /// The coordinator has accepted the request, under this id.
    Accepted(RequestId),
    /// The request's state, queue position, attempt or worker. Sent first, and on each change.
    Progress(Progress),
    /// The running requests that the queued request waits behind, the longest running first. It is
    /// never empty, and is sent about once a second while the wait lasts.
    Behind(Vec<Blocker>),
    /// The request's latest attempt has changed, and its log replaces any that came before. `None`
    /// while the request has no attempt.
    LogStart(Option<AttemptId>),
    /// The log goes on with another shard's, so a partial last line will not be continued.
    NextShard,
    /// The next entries of the log.
    Log(Vec<LogEntry>),
    /// Following has stopped, so a partial last line will not be continued.
    LogEnd,
    /// Something that the user may have to act on.
    Warning(Warning),
    /// Something that the user may like to know.
    Notice(Notice),
    /// The request has ended. This is the last event of [`RunPlan::run`](crate::RunPlan::run), and
    /// is sent even if fetching the run's files failed.
    End(Box<FullSummary>),
}

/// One entry of an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogEntry {
    /// Where and how the command ran. It precedes all output.
    Location(RunLocation),
    /// Bytes that the command wrote. They may be cut anywhere, even inside a character.
    Output(Stream, Vec<u8>),
    /// A remark by Toki, such as that some output was left out.
    Note(String),
}

/// The progress of an upload or download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// What is being transferred.
    pub kind: TransferKind,
    /// The bytes transferred so far. A retry can make it go down.
    pub done: u64,
    /// The bytes to transfer in all.
    pub total: u64,
}

/// What a [`Transfer`] carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferKind {
    /// The source's objects, to the coordinator.
    Source,
    /// A run's artefacts, from the coordinator.
    Artifacts,
}

/// Awaits `transfer`, and turns the byte counts that it sends into events.
pub(crate) async fn report_transfer<T>(
    kind: TransferKind,
    total: u64,
    mut on_event: impl AsyncFnMut(RunEvent),
    transfer: impl AsyncFnOnce(watch::Sender<u64>) -> T,
) -> T {
    let (sender, mut counts) = watch::channel(0);
    on_event(RunEvent::Transfer(Transfer { kind, done: 0, total })).await;
    let report = async {
        while counts.changed().await.is_ok() {
            let done = *counts.borrow_and_update();
            on_event(RunEvent::Transfer(Transfer { kind, done, total })).await;
        }
        future::pending::<Infallible>().await
    };
    let result = tokio::select! {
        result = transfer(sender) => result,
        never = report => match never {},
    };
    on_event(RunEvent::TransferEnd).await;
    result
}

/// A likely mistake that does not stop the run. `Display` gives the message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    /// An option asks to send a variable that has no value.
    VariableNotSet {
        /// The option, as it is typed.
        option: &'static str,
        /// The variable.
        name: String,
    },
    /// This variable is known to change what tests do, and is set but not sent.
    VariableNotSent(String),
    /// Local Cargo would read this configuration file, which is not part of the source.
    CargoConfigNotSent(PathBuf),
    /// Git does not ignore this folder of build output, whose untracked files were left out.
    BuildOutputNotIgnored(PathBuf),
    /// For this reason Toki cannot tell where the command builds, so it builds from nothing.
    BuildOutputNotReused(String),
    /// The worker lacked something that the user has.
    Difference(Difference),
    /// The options name an output folder, but ask for no artefacts.
    OutputFolderUnused,
    /// Compiler flags that were set on this platform were used on another.
    FlagsFromOtherPlatform {
        /// The variable that holds the flags.
        variable: String,
        /// The platform that the command ran on.
        platform: Platform,
    },
    /// Required tests were given for a command that runs no tests.
    SelectionUnchecked,
    /// This lock file changed both locally and in the run, and the local one was kept.
    LockFileConflict(RelativePath),
    /// This request left a file that differs from the local one, which was kept.
    LocalFileKept(RequestId, RelativePath),
    /// The artefacts were built on this platform, which is not the local one.
    ArtifactsFromOtherPlatform(Platform),
    /// Artefacts were asked for, and the run produced none.
    NoArtifacts,
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::VariableNotSet { option, name } => {
                write!(f, "{option} names {name}, which is not set here")
            }
            Self::VariableNotSent(name) if VariableClass::TestOnly.includes(name) => write!(
                f,
                "{name} is set here but is not sent; pass --env {name}, or add it to `runtime-env` in toki.toml"
            ),
            Self::VariableNotSent(name) => write!(
                f,
                "{name} is set here but is not sent; pass --env {name}, or add it to `env` in toki.toml"
            ),
            Self::CargoConfigNotSent(file) => write!(
                f,
                "Cargo reads {} here, and it is not sent; commit it, or name it in `include` in toki.toml",
                file.display()
            ),
            Self::BuildOutputNotIgnored(folder) => write!(
                f,
                "{} is Cargo's build output, so its untracked files are not sent; add it to .gitignore",
                folder.display()
            ),
            Self::BuildOutputNotReused(reason) => {
                write!(f, "{reason}, so this run reuses no build output")
            }
            Self::Difference(difference) => difference.fmt(f),
            Self::OutputFolderUnused => {
                f.write_str("--out has no effect without --pull or --artifact")
            }
            Self::FlagsFromOtherPlatform { variable, platform } => write!(
                f,
                "{variable} was set on this platform and went to {platform}, where it may not work"
            ),
            Self::SelectionUnchecked => {
                f.write_str("this command runs no tests, so the required tests were not checked")
            }
            Self::LockFileConflict(path) => write!(
                f,
                "{path} changed here during the run, so yours was kept and the run's was not"
            ),
            Self::LocalFileKept(request, path) => write!(
                f,
                "{path} differs here, so yours was kept; give that path to `toki fetch {request}` to replace it"
            ),
            Self::ArtifactsFromOtherPlatform(platform) => write!(
                f,
                "these artefacts were built on {platform}, so their programs cannot run here"
            ),
            Self::NoArtifacts => f.write_str("the run left no artefacts to fetch"),
        }
    }
}

/// Information about a run's files. `Display` gives the message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// An artefact was written to this local path.
    Fetched(String),
    /// This file of the checkout is now as the run left it.
    Updated(RelativePath),
    /// The fetched test binaries name their source by the worker's path.
    SourceMap {
        /// The repository's root on the worker.
        from: String,
        /// The same here.
        to: PathBuf,
    },
    /// The run changed source files, which were not copied back to the checkout.
    UnappliedChanges {
        /// The request to pass to `toki apply`.
        request: RequestId,
        /// The first of the files.
        first: RelativePath,
        /// How many more there are.
        others: usize,
    },
}

impl Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetched(path) => write!(f, "fetched {path}"),
            Self::Updated(path) => write!(f, "updated {path}"),
            Self::SourceMap { from, to } => write!(
                f,
                "to find the source, tell gdb `set substitute-path {from:?} {to:?}`, or lldb \
                 `settings set target.source-map {from:?} {to:?}`"
            ),
            Self::UnappliedChanges { request, first, others } => {
                write!(f, "the run changed {first}")?;
                match others {
                    0 => {}
                    1 => f.write_str(" and 1 other file")?,
                    _ => write!(f, " and {others} other files")?,
                }
                write!(f, "; `toki apply {request}` brings that back")
            }
        }
    }
}
