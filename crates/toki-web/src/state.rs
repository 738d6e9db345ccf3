//! The state that the handlers of pages share, and the extractor of a client from it.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use toki_client::Client;
use toki_model::Project;

use crate::{connector::Connector, failure::Failure, log::LogCache, result::PageResult};

/// The header on the calls that a page's scripts make in the background. These reuse the last
/// client, so that a forgotten tab does not restart a coordinator that `toki down` has stopped.
const BACKGROUND_HEADER: &str = "toki-unattended";

/// The state of one `toki ui` server.
pub(crate) struct AppState {
    pub(crate) connector: Connector,
    pub(crate) logs: LogCache,
    /// The project whose tests are shown until another is chosen.
    pub(crate) project: Option<Project>,
}

/// An extractor of [`AppState`].
pub(crate) type State = axum::extract::State<Arc<AppState>>;

/// An extractor of the coordinator's client for one HTTP request.
pub(crate) struct ApiClient(pub(crate) Client);

impl FromRequestParts<Arc<AppState>> for ApiClient {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Self> {
        let latest = app.connector.latest();
        match latest.filter(|_| parts.headers.contains_key(BACKGROUND_HEADER)) {
            Some(client) => Ok(Self(client)),
            None => Ok(Self(app.connector.connect().await?)),
        }
    }
}
