//! The daemons' own log, on stderr.

use toki_model::Result;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::variables;

pub(super) fn start() -> Result<()> {
    // Other crates' debugging output could hold a credential.
    let ours = Targets::new()
        .with_target("toki", variables::read(variables::LOG)?.unwrap_or(LevelFilter::INFO));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(lines.with_filter(ours));
    #[cfg(all(unix, feature = "failpoints"))]
    let registry = registry.with(super::failpoints::Failpoint::from_environment());
    registry.init();
    Ok(())
}
