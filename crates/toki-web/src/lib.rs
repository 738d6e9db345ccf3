//! The web pages of `toki ui`. They are rendered here from what `toki-client` returns, and served
//! on loopback, so the browser never holds the credential. This crate does not know the ledger.
//!
//! It is internal to Toki: its API may change in any release.

mod access;
mod assets;
mod connector;
mod extract;
mod failure;
mod log;
mod pages;
mod result;
mod state;
mod view;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, middleware, routing::get};
use toki_client::Client;
use toki_model::{Code, Problem, RequestId, Result};
use tokio::{net::TcpListener, sync::watch};

use self::{access::AccessControl, connector::Connector, log::LogCache, state::AppState};
pub use self::{connector::Trigger, state::Checkout};

/// The options of the web server.
#[derive(Clone, Default)]
pub struct Settings {
    /// The port to listen on, or zero for any free one.
    pub port: u16,
    /// The request that the sign-in link opens. With `None`, it opens the list of requests.
    pub request: Option<RequestId>,
    /// The checkout in which the server is started, if any.
    pub checkout: Option<Arc<dyn Checkout>>,
}

/// The web server, bound to a loopback port but not yet serving.
pub struct Ui {
    listener: TcpListener,
    access: AccessControl,
    checkout: Option<Arc<dyn Checkout>>,
}

impl Ui {
    /// Listens on 127.0.0.1, and creates the first sign-in link.
    pub async fn bind(Settings { port, request, checkout }: Settings) -> Result<Self> {
        let refused = |error| {
            let message = format!("cannot listen on 127.0.0.1:{port}: {error}");
            Problem::new(Code::ListenFailed, message, "choose another --port, or leave it out")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(refused)?;
        let landing_path = request.map_or_else(|| "/".to_owned(), |id| view::url::request(&id));
        let access = AccessControl::new(listener.local_addr().map_err(refused)?, landing_path);
        Ok(Self { listener, access, checkout })
    }

    /// Returns a watch on the sign-in link. Each link works once, and is then replaced.
    pub fn link(&self) -> watch::Receiver<String> {
        self.access.link()
    }

    /// Serves until the future is dropped. Calls `connect` for a client each time a page is opened,
    /// and when a script needs one after an error.
    pub async fn serve(self, connect: impl AsyncFn(Trigger) -> Result<Client>) -> Result<()> {
        let Self { listener, access, checkout } = self;
        let (connector, connecting) = Connector::new(connect);
        let app = Arc::new(AppState { connector, logs: LogCache::default(), checkout });
        tokio::select! {
            served = axum::serve(listener, router(app, Arc::new(access))) => served.map_err(Problem::internal),
            () = connecting => Ok(()),
        }
    }
}

fn router(app: Arc<AppState>, access: Arc<AccessControl>) -> Router {
    (pages::routes().merge(log::routes()))
        .layer(middleware::map_response_with_state(Arc::clone(&app), state::disconnect_on_error))
        .fallback(failure::no_such_page)
        .layer(middleware::from_fn_with_state(Arc::clone(&access), access::require_cookie))
        .route(access::SIGN_IN_PATH, get(access::sign_in).with_state(access))
        .route("/assets/{name}", get(assets::serve))
        .layer(middleware::from_fn(access::refuse_other_sites))
        .with_state(app)
}
