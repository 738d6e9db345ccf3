//! Sets up a daemon's own log, on stderr.

use toki_model::Result;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{cli::LogFormat, variables};

/// Installs the global tracing subscriber. `TOKI_LOG` sets the level.
pub(super) fn start(format: LogFormat) -> Result<()> {
    // Only Toki's own events are logged: other crates' debug output could contain a credential.
    let ours = Targets::new()
        .with_target("toki", variables::read(variables::LOG)?.unwrap_or(LevelFilter::INFO));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let registry = tracing_subscriber::registry().with(lines.with_filter(ours));
    #[cfg(all(unix, feature = "failpoints"))]
    let registry = registry.with(super::failpoints::Failpoint::from_environment());
    registry.init();
    Ok(())
}
