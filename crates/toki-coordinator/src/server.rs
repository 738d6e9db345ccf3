//! Starts a coordinator: opens its state, accepts connections and runs its background tasks.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use toki_ledger::{Ledger, SystemEnvironment};
use toki_model::{Code, Identity, Problem, Result, Secret};
use toki_wire::Endpoint;
use tokio::{
    net::{TcpListener, TcpStream},
    task::block_in_place,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Hub, Settings,
    api::{
        self,
        app::{App, new_secret},
    },
    authority::Authority,
    certificates::Certificates,
    connection::{PacedBody, PeerState, TimedSocket},
    metrics,
    quota::Quota,
    reserve::Reserve,
    settings::{self, own_address},
    store::marker,
};

/// How often certificates are checked for renewal and reloading.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// A coordinator that has opened its state and bound its socket. It needs Tokio's multi-threaded
/// runtime.
pub struct Coordinator {
    app: Arc<App>,
    listener: TcpListener,
    local: SocketAddr,
    tls: TlsAcceptor,
    certificates: Arc<Certificates>,
}

impl Coordinator {
    /// The subject name of whoever uses the coordinator's own home. It cannot be given another
    /// role.
    pub const ADMIN: &str = settings::ADMIN;
    /// The subject name of a worker in the coordinator's own process.
    pub const WORKER: &str = "local";

    /// Opens the ledger and the blob store, sweeps once, and binds the listening socket.
    pub async fn open(settings: Settings) -> Result<Self> {
        let reserve = Reserve::beside(&settings.database);
        let open = || {
            let is_new = settings.idle_exit.is_some() && settings.database.is_empty()?;
            let ledger = Ledger::open(
                &settings.database,
                settings.policy.clone(),
                Arc::new(SystemEnvironment),
            )?;
            let authority = Authority::load_or_create(&ledger)?;
            match settings.idle_exit {
                Some(_) if is_new => ledger.expire_unread_outbox()?,
                Some(_) => {}
                None => ledger.keep_outbox()?,
            }
            let objects = settings.blobs.open()?;
            if ledger.is_shared() {
                marker::check(&ledger, &*objects, &settings.blobs)?;
            }
            let hub = Hub::new(ledger, objects);
            hub.sweep().map(|()| (Arc::new(hub), authority))
        };
        let (hub, authority) = block_in_place(|| reserve.lend(open))?;
        let bound = TcpListener::bind(settings.listen.to_string()).await;
        let (local, listener) =
            bound.and_then(|bound| Ok((bound.local_addr()?, bound))).map_err(|error| {
                let message = format!("cannot listen on {}: {error}", settings.listen);
                Problem::new(Code::ListenFailed, message, "choose another address with --listen")
            })?;
        let address = settings.advertise.clone().unwrap_or_else(|| own_address(local));
        let files = settings.certificate.clone();
        let certificates =
            Arc::new(Certificates::open(authority, address.host(), files, SystemTime::now())?);
        let tls = Arc::new(certificates.tls()?).into();
        let app = Arc::new(App {
            hub,
            reserve,
            endpoint: Endpoint { address, pin: certificates.pin() },
            connections: Quota::new(settings.max_connections),
            uploads: Quota::new(settings.max_uploading),
            settings,
            swept: Mutex::new(Ok(())),
            last_used: Mutex::new(Instant::now()),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        Ok(Self { app, listener, local, tls, certificates })
    }

    /// Returns the address and pin that invites carry.
    pub fn endpoint(&self) -> &Endpoint {
        &self.app.endpoint
    }

    /// Returns the address that the socket is bound to.
    pub fn listening_on(&self) -> SocketAddr {
        self.local
    }

    /// Returns the endpoint for clients and workers on this machine.
    pub fn local_endpoint(&self) -> Endpoint {
        let mut address = self.local;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Endpoint { address: address.into(), pin: self.certificates.authority.pin() }
    }

    /// Returns the built-in authority's certificate in PEM, for other programs that call the API.
    pub fn authority_certificate(&self) -> &str {
        &self.certificates.authority.pem
    }

    /// Returns a token for a user or worker on this machine: `earlier` if that is still valid for
    /// `identity`, or else a new one.
    pub fn enrol(&self, identity: &Identity, earlier: Option<Secret>) -> Result<Secret> {
        let ledger = self.app.hub.ledger();
        block_in_place(|| match earlier {
            Some(token) if ledger.authenticate(&token).as_ref() == Ok(identity) => Ok(token),
            _ => {
                let token = new_secret()?;
                ledger.enrol(&token, identity).map(|()| token)
            }
        })
    }

    /// Adds the coordinator's metrics to `registry`. Encoding the registry then blocks on the
    /// ledger.
    pub fn measure(&self, registry: &mut Registry) {
        metrics::register(&self.app.hub, registry);
    }

    /// Returns a readiness check, which gives the result of the last sweep. Calling it does not
    /// touch the ledger.
    pub fn readiness(&self) -> impl Fn() -> Result<()> + Send + Sync + use<> {
        let app = Arc::clone(&self.app);
        move || app.swept.lock().clone()
    }

    /// Returns a token that stops the coordinator when cancelled. It is also cancelled when the
    /// coordinator stops by itself.
    pub fn stopping(&self) -> CancellationToken {
        self.app.stopping.clone()
    }

    /// Serves until the coordinator is stopped. Running commands continue, and their workers report
    /// to the next coordinator.
    pub async fn serve(self) {
        let Self { app, listener, tls, certificates, .. } = self;
        let router = api::routes::router(&app);
        app.tasks.spawn(sweep(Arc::clone(&app)));
        app.tasks.spawn(api::session::keep_dispatching(Arc::clone(&app)));
        app.tasks.spawn(api::follow::keep_polling(Arc::clone(&app)));
        app.tasks.spawn(api::history::maintain_history(Arc::clone(&app)));
        app.tasks.spawn(refresh(certificates, app.stopping.clone()));
        app.tasks.spawn(api::storage::keep_collecting(Arc::clone(&app)));
        while let Some(accepted) = app.stopping.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    app.tasks.spawn(serve_connection(
                        socket,
                        PeerState::new(app.settings.peer_timeout),
                        tls.clone(),
                        router.clone(),
                        app.stopping.clone(),
                    ));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        app.tasks.close();
        // A slow peer gets what it has not read by then from the next coordinator.
        _ = timeout(Duration::from_secs(2), app.tasks.wait()).await;
    }
}

/// Serves HTTP over TLS on one accepted connection.
async fn serve_connection(
    socket: TcpStream,
    peer: Arc<PeerState>,
    tls: TlsAcceptor,
    router: Router,
    stopping: CancellationToken,
) {
    let handshake =
        timeout(peer.stall_timeout, tls.accept(TimedSocket::new(socket, Arc::clone(&peer))));
    let Some(Ok(Ok(stream))) = stopping.run_until_cancelled(handshake).await else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(Arc::clone(&peer));
        router.call(request.map(|body| PacedBody::new(body, Arc::clone(&peer))))
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(peer.stall_timeout)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => {}
        () = peer.disconnect.cancelled() => {}
        () = stopping.cancelled() => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

/// Renews and reloads certificates until the coordinator stops.
async fn refresh(certificates: Arc<Certificates>, stopping: CancellationToken) {
    while stopping.run_until_cancelled(sleep(REFRESH_INTERVAL)).await.is_some() {
        if let Err(problem) = block_in_place(|| certificates.refresh(SystemTime::now())) {
            tracing::warn!(hint = problem.hint, "keeping the previous certificate: {problem}");
        }
    }
}

/// Sweeps periodically, and logs when the ledger becomes unavailable or recovers.
async fn sweep(app: Arc<App>) {
    while app.stopping.run_until_cancelled(sleep(app.poll_interval())).await.is_some() {
        let swept = block_in_place(|| app.hub.sweep().and_then(|()| app.stop_if_unused()));
        let earlier = std::mem::replace(&mut *app.swept.lock(), swept.clone());
        match (earlier, swept) {
            (Ok(()), Err(problem)) => tracing::warn!("{problem}"),
            (Err(_), Ok(())) => tracing::info!("the ledger answers again"),
            _ => {}
        }
    }
}
