//! The HTTP API: its routes, their middleware and their OpenAPI document.

pub(crate) mod app;
mod audit;
mod blobs;
mod browse;
mod drains;
mod extract;
mod failure;
mod fleet;
pub(crate) mod follow;
pub(crate) mod history;
mod limits;
mod marks;
pub(crate) mod openapi;
mod outbox;
mod requests;
pub(crate) mod routes;
mod seeds;
pub(crate) mod session;
mod signature;
mod slow;
pub(crate) mod storage;
mod workspaces;
