//! Opens a coordinator's state, and serves it until it is told to stop.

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
use toki_ledger::{Ledger, Location, Policy, RealWorld};
use toki_model::{Code, Identity, Problem, Result, Secret};
use toki_wire::{Address, Endpoint};
use tokio::{
    net::{TcpListener, TcpStream},
    task::block_in_place,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    CertificateFiles, Hub,
    api::{self, App, Quota},
    authority::Authority,
    certificates::Certificates,
    line::{Line, Paced, Socket},
    metrics,
};

/// How often certificates are looked at.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: Address,
    /// The address that invites carry; by default this machine's.
    pub advertise: Option<Address>,
    /// Shown in place of the built-in authority's, except to those who have pinned that.
    pub certificate: Option<CertificateFiles>,
    pub database: Location,
    pub blobs: crate::BlobLocation,
    pub policy: Policy,
    pub max_body: usize,
    pub max_blob: u64,
    pub max_report: u64,
    pub max_report_depth: usize,
    /// For each subject.
    pub max_connections: u64,
    /// The bytes that each subject may have in flight.
    pub max_uploading: u64,
    /// How long a peer may take over its handshake or a request's head, stay idle, or stall.
    pub peer_timeout: Duration,
    /// Makes this a background coordinator, which stops when asked to or idle for so long.
    pub idle_exit: Option<Duration>,
}

impl Settings {
    /// Checks what can be checked with no ledger and no socket.
    pub fn check(&self) -> Result<()> {
        let bound = self.listen.to_string().parse().ok();
        let address =
            self.advertise.clone().or(bound.map(own_address)).unwrap_or(self.listen.clone());
        self.certificate.as_ref().map_or(Ok(()), |files| files.check(address.host()))
    }
}

/// It needs Tokio's multi-threaded runtime.
pub struct Coordinator {
    app: Arc<App>,
    listener: TcpListener,
    local: SocketAddr,
    tls: TlsAcceptor,
    certificates: Arc<Certificates>,
}

impl Coordinator {
    /// The name of whoever uses its home. It cannot be given another role.
    pub const ADMIN: &str = "admin";
    /// The name of a worker in its process.
    pub const WORKER: &str = "local";

    pub async fn open(settings: Settings) -> Result<Self> {
        let (hub, authority) = block_in_place(|| {
            let ledger =
                Ledger::open(&settings.database, settings.policy.clone(), Arc::new(RealWorld))?;
            let authority = Authority::of(&ledger)?;
            let hub = Hub::new(ledger, settings.blobs.open()?);
            first_sweep(&hub).map(|()| (Arc::new(hub), authority))
        })?;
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

    /// Where others are told to find it.
    pub fn endpoint(&self) -> &Endpoint {
        &self.app.endpoint
    }

    pub fn listening_on(&self) -> SocketAddr {
        self.local
    }

    /// Where this machine finds it.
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

    /// In PEM, for programs other than Toki that call the API.
    pub fn authority_certificate(&self) -> &str {
        &self.certificates.authority.pem
    }

    /// A token for somebody on this machine: the `earlier` one if it still is theirs.
    pub fn enrol(&self, identity: &Identity, earlier: Option<Secret>) -> Result<Secret> {
        let ledger = self.app.hub.ledger();
        block_in_place(|| match earlier {
            Some(token) if ledger.authenticate(&token).as_ref() == Ok(identity) => Ok(token),
            _ => {
                let token = api::new_secret()?;
                ledger.enrol(&token, identity).map(|()| token)
            }
        })
    }

    /// Adds its metrics to `registry`, whose encoding then blocks on the ledger.
    pub fn measure(&self, registry: &mut Registry) {
        metrics::register(&self.app.hub, registry);
    }

    /// Says whether it can serve, which it can while its ledger answers. Asking costs nothing.
    pub fn readiness(&self) -> impl Fn() -> Result<()> + Send + Sync + use<> {
        let app = Arc::clone(&self.app);
        move || app.swept.lock().clone()
    }

    /// Cancel it to stop the coordinator. It is also cancelled when that stops by itself.
    pub fn stopping(&self) -> CancellationToken {
        self.app.stopping.clone()
    }

    /// Commands that are running go on, and their workers report to the next coordinator.
    pub async fn serve(self) {
        let Self { app, listener, tls, certificates, .. } = self;
        let router = api::router(&app);
        app.tasks.spawn(sweep(Arc::clone(&app)));
        app.tasks.spawn(api::keep_dispatching(Arc::clone(&app)));
        app.tasks.spawn(api::keep_up(Arc::clone(&app)));
        app.tasks.spawn(refresh(certificates, app.stopping.clone()));
        app.tasks.spawn(api::storage::keep_collecting(Arc::clone(&app)));
        while let Some(accepted) = app.stopping.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    app.tasks.spawn(converse(
                        socket,
                        Line::new(app.settings.peer_timeout),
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
        // What a slow peer has not read by then, it asks the next coordinator for.
        _ = timeout(Duration::from_secs(2), app.tasks.wait()).await;
    }
}

fn own_address(local: SocketAddr) -> Address {
    let named = format!("{}:{}", gethostname::gethostname().display(), local.port()).parse().ok();
    named.filter(|_| local.ip().is_unspecified()).unwrap_or_else(|| local.into())
}

async fn converse(
    socket: TcpStream,
    line: Arc<Line>,
    tls: TlsAcceptor,
    router: Router,
    stopping: CancellationToken,
) {
    let handshake = timeout(line.patience, tls.accept(Socket::new(socket, Arc::clone(&line))));
    let Some(Ok(Ok(stream))) = stopping.run_until_cancelled(handshake).await else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(Arc::clone(&line));
        router.call(request.map(|body| Paced::new(body, Arc::clone(&line))))
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(line.patience)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => {}
        () = line.hang_up.cancelled() => {}
        () = stopping.cancelled() => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

async fn refresh(certificates: Arc<Certificates>, stopping: CancellationToken) {
    while stopping.run_until_cancelled(sleep(REFRESH_INTERVAL)).await.is_some() {
        if let Err(problem) = block_in_place(|| certificates.refresh(SystemTime::now())) {
            tracing::warn!(hint = problem.hint, "the last certificate stays: {problem}");
        }
    }
}

/// It extends every session and attached client at once. Beside busy coordinators, PostgreSQL may
/// roll that back to break a deadlock.
fn first_sweep(hub: &Hub) -> Result<()> {
    for _ in 0..8 {
        match hub.sweep() {
            Err(problem) if problem.code == Code::LedgerUnavailable => tracing::warn!("{problem}"),
            swept => return swept,
        }
    }
    hub.sweep()
}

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
