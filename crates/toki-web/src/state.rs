//! The state that the handlers of pages share, and the extractor of a client from it.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts, response::Response};
use toki_client::Client;
use toki_model::Project;
use toki_wire::FailingTest;

use crate::{
    connector::{Connector, Trigger},
    failure::Failure,
    log::LogCache,
    result::PageResult,
};

/// The header on the calls that a page's scripts make in the background.
const BACKGROUND_HEADER: &str = "toki-unattended";

/// The state of one `toki ui` server.
pub(crate) struct AppState {
    pub(crate) connector: Connector,
    pub(crate) logs: LogCache,
    pub(crate) checkout: Option<Arc<dyn Checkout>>,
}

impl AppState {
    /// Returns the checkout, if it is one of `project`.
    pub(crate) fn checkout_of(&self, project: &Project) -> Option<&Arc<dyn Checkout>> {
        self.checkout.as_ref().filter(|checkout| checkout.project() == project)
    }
}

/// The checkout in which `toki ui` was started.
pub trait Checkout: Send + Sync {
    /// Returns its project, whose tests are shown until another is chosen.
    fn project(&self) -> &Project;

    /// Returns the `tests` whose latest failure was not on a deleted branch or a discarded edit.
    /// It may block.
    fn without_abandoned(&self, tests: Vec<FailingTest>) -> Vec<FailingTest>;
}

/// An extractor of [`AppState`].
pub(crate) type State = axum::extract::State<Arc<AppState>>;

/// An extractor of the coordinator's client for one HTTP request.
pub(crate) struct ApiClient(pub(crate) Client);

impl FromRequestParts<Arc<AppState>> for ApiClient {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Self> {
        let is_script = parts.headers.contains_key(BACKGROUND_HEADER);
        let trigger = if is_script { Trigger::Script } else { Trigger::User };
        Ok(Self(app.connector.client(trigger).await?))
    }
}

/// Drops the shared client after an error, since the coordinator may have restarted at another
/// address or with another credential.
pub(crate) async fn disconnect_on_error(app: State, response: Response) -> Response {
    if response.status().is_client_error() || response.status().is_server_error() {
        app.connector.disconnect();
    }
    response
}
