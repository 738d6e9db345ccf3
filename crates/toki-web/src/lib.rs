//! The pages of `toki ui`. They are rendered here from what `toki-client` answers, and served on
//! loopback, so the browser never holds the credential. This crate does not know the ledger.

mod assets;
mod coordinator;
mod extract;
mod failure;
mod gate;
mod log;
mod pages;
mod view;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, middleware, routing::get};
use toki_client::Client;
use toki_model::{Code, Problem, Project, RequestId, Result};
use tokio::{net::TcpListener, sync::watch};

use self::{coordinator::Coordinator, failure::Failure, gate::Gate, log::Mirrors};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Zero for any that is free.
    pub port: u16,
    /// The request that a link leads to, instead of the list of all.
    pub request: Option<RequestId>,
    /// The project whose tests are shown until another is chosen.
    pub project: Option<Project>,
}

/// A port on loopback, ready to serve the pages.
pub struct Ui {
    listener: TcpListener,
    gate: Gate,
    project: Option<Project>,
}

struct App {
    gate: Gate,
    coordinator: Coordinator,
    logs: Mirrors,
    project: Option<Project>,
}

type State = axum::extract::State<Arc<App>>;
type Answer<T> = Result<T, Failure>;

impl Ui {
    pub async fn bind(Settings { port, request, project }: Settings) -> Result<Self> {
        let refused = |error| {
            let message = format!("cannot listen on 127.0.0.1:{port}: {error}");
            Problem::new(Code::ListenFailed, message, "choose another --port, or leave it out")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(refused)?;
        let landing = request.map_or_else(|| "/".to_owned(), |id| view::address::request(&id));
        let gate = Gate::new(listener.local_addr().map_err(refused)?, landing);
        Ok(Self { listener, gate, project })
    }

    /// The link that lets one browser in. Each time it is used, another takes its place.
    pub fn link(&self) -> watch::Receiver<String> {
        self.gate.link()
    }

    /// Serves until it is dropped. `connect` is asked for a client each time a page is opened.
    pub async fn serve(self, connect: impl AsyncFn() -> Result<Client>) -> Result<()> {
        let Self { listener, gate, project } = self;
        let (coordinator, connecting) = Coordinator::through(connect);
        let app = Arc::new(App { gate, coordinator, logs: Mirrors::default(), project });
        tokio::select! {
            served = axum::serve(listener, router(app)) => served.map_err(Problem::internal),
            () = connecting => Ok(()),
        }
    }
}

fn router(app: Arc<App>) -> Router {
    (pages::routes().merge(log::routes()))
        .fallback(failure::no_such_page)
        .layer(middleware::from_fn_with_state(Arc::clone(&app), gate::require_cookie))
        .route(gate::ENTRANCE, get(gate::enter))
        .route("/assets/{name}", get(assets::serve))
        .layer(middleware::from_fn(gate::guard))
        .with_state(app)
}
