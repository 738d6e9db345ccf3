//! The client's side of a run: plan it, submit it, follow it, and fetch what it produced.
//!
//! This crate is internal to Toki and makes no stability promise. Other programs should use
//! `toki-client`.
//!
//! - A [`RunPlan`] is one request that is ready to submit, built from explicit [`PlanInputs`].
//! - A [`RunHandle`] follows or cancels an accepted request, and fetches its files.
//! - A [`RunEvent`] reports what happens meanwhile. The caller decides what to show.
//! - [`triage`] and [`bisect`] make many such runs to find out what caused a failure.
//!
//! [`RunPlan::run`] does all of that in order:
//!
//! ```no_run
//! # use toki_client::Credential;
//! # use toki_model::{Command, Result};
//! use toki_run::{LocalSource, PlanInputs, ReconnectingClient, RunEvent, RunPlan, SourceSpec};
//! use tokio_util::sync::CancellationToken;
//!
//! # async fn example(credential: Credential) -> Result<()> {
//! let checkout = toki_source::Checkout::discover("/src/shop".as_ref())?;
//! let source = SourceSpec::Local(LocalSource::new(checkout, "/var/cache/snapshots".into()));
//! let inputs = PlanInputs::new(Command::new("cargo", ["test"]), source, "/src/shop".into());
//!
//! let client = ReconnectingClient::new(credential);
//! for plan in RunPlan::build(inputs, |warning| eprintln!("{warning}"))? {
//!     let show = async |event| {
//!         if let RunEvent::Progress(progress) = event {
//!             eprintln!("{} is {}", progress.request, progress.state);
//!         }
//!     };
//!     let outcome = plan.run(&client, &CancellationToken::new(), show).await?;
//!     println!("exit status {}", outcome.summary.exit_status());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Nothing here prints, handles signals, or reads the process's environment or current folder, so
//! one process can run many plans for many checkouts. Their futures are not `Send`: run them
//! concurrently on one thread, where they can share a client.

mod artifacts;
mod bisect;
mod changes;
mod client;
mod command;
mod delivery;
mod differences;
mod download;
mod event;
mod follow;
mod handle;
mod inputs;
mod left_files;
mod plan;
mod probe;
mod run;
mod source;
mod submit;
mod triage;
mod variables;

pub use self::{
    artifacts::{ArtifactFolder, FetchedArtifact},
    bisect::{BisectOptions, Bisected, bisect},
    changes::{AppliedChanges, ChangesPreview},
    client::{Connector, RECONNECT_TIMEOUT, ReconnectingClient},
    command::check_command,
    differences::Difference,
    event::{LogEntry, Notice, RunEvent, Transfer, TransferKind, Warning},
    handle::{CANCEL_GRACE, LogMode, RunHandle},
    inputs::{PlanInputs, PlanOptions},
    left_files::FetchPlan,
    plan::RunPlan,
    probe::Experiment,
    run::RunOutcome,
    source::{LocalSource, SourceConfig, SourceSpec, checkout_key},
    submit::{Admission, interrupted},
    triage::triage,
};
