//! The routes by which workers publish, find and download seeds.

use axum::{Json, body::Body as Stream, response::Response};
use toki_model::Digest;
use toki_wire::{AbandonedSeed, NearestSeed, NewSeed, SeedQuery};
use tokio::task::block_in_place;

use super::{
    app::{JsonResult, State},
    blobs,
    extract::{Body, Caller, Path},
    failure::Failure,
};

/// Returns the seed that is nearest to what the worker wants, if there is a suitable one.
pub(super) async fn nearest(
    app: State,
    Body(wanted): Body<SeedQuery>,
) -> JsonResult<Option<NearestSeed>> {
    Ok(Json(block_in_place(|| app.hub.ledger().nearest_seed(&wanted))?))
}

/// Publishes a seed whose blobs have been uploaded.
pub(super) async fn publish(
    app: State,
    caller: Caller,
    Body(seed): Body<NewSeed>,
) -> JsonResult<()> {
    block_in_place(|| app.hub.blobs().publish_seed(&seed))?;
    let (project, by) = (seed.label.project.as_str(), &caller.identity.subject);
    tracing::info!(%by, seed = %seed.id, ?project, "published a seed");
    Ok(Json(()))
}

/// Frees the blobs of a seed that will not be published.
pub(super) async fn abandon(app: State, Body(seed): Body<AbandonedSeed>) -> JsonResult<()> {
    Ok(Json(block_in_place(|| app.hub.blobs().abandon_seed_blobs(&seed.blobs))?))
}

/// Stores the body as a seed's blob, if it has the digest in the path.
pub(super) async fn put_blob(
    app: State,
    Path(digest): Path<Digest>,
    body: Stream,
) -> JsonResult<()> {
    let upload = blobs::receive(&app, digest, body).await?;
    Ok(Json(block_in_place(|| app.hub.blobs().commit_seed_blob(upload))?))
}

/// Streams a seed's blob.
pub(super) async fn get_blob(app: State, Path(digest): Path<Digest>) -> Result<Response, Failure> {
    Ok(blobs::respond_with(block_in_place(|| app.hub.blobs().open_seed_blob(&digest))?))
}

/// Deletes a blob that a worker could not use, and every seed that needs it.
pub(super) async fn discard_blob(
    app: State,
    caller: Caller,
    Path(digest): Path<Digest>,
) -> JsonResult<()> {
    block_in_place(|| app.hub.blobs().discard_seed_blob(&digest))?;
    let by = &caller.identity.subject;
    tracing::warn!(blob = %digest, %by, "deleted the seeds that need a damaged or missing blob");
    Ok(Json(()))
}
