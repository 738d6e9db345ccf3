//! The routes that drain a machine, and resume it.

use axum::Json;
use toki_model::Subject;
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    extract::{Caller, Path},
};

/// Stops giving work to a subject's workers.
pub(super) async fn drain(app: State, caller: Caller, Path(name): Path<Subject>) -> JsonResult<()> {
    block_in_place(|| app.hub.ledger().drain(&name))?;
    tracing::info!(subject = %name, by = %caller.identity.subject, "drained");
    Ok(Json(()))
}

/// Gives work to a drained subject's workers again.
pub(super) async fn resume(
    app: State,
    caller: Caller,
    Path(name): Path<Subject>,
) -> JsonResult<()> {
    block_in_place(|| app.hub.resume(&name))?;
    tracing::info!(subject = %name, by = %caller.identity.subject, "resumed");
    Ok(Json(()))
}
