//! Opens a coordinator's state, and serves it until it is told to stop.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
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
    Hub,
    api::{self, App},
    authority::Authority,
};

/// How long a peer may take over its handshake, and over each request's head.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Settings {
    pub listen: Address,
    /// The address that invites carry; by default this machine's.
    pub advertise: Option<Address>,
    pub database: Location,
    pub blobs: crate::BlobLocation,
    pub policy: Policy,
    pub max_body: usize,
    pub max_blob: u64,
    pub max_report: u64,
    pub max_report_depth: usize,
    /// Makes this a background coordinator, which stops when asked to or idle for so long.
    pub idle_exit: Option<Duration>,
}

/// It needs Tokio's multi-threaded runtime.
pub struct Coordinator {
    app: Arc<App>,
    listener: TcpListener,
    local: SocketAddr,
    tls: TlsAcceptor,
    authority: Authority,
}

impl Coordinator {
    pub async fn open(settings: Settings) -> Result<Self> {
        let (hub, authority) = block_in_place(|| {
            let ledger =
                Ledger::open(&settings.database, settings.policy.clone(), Arc::new(RealWorld))?;
            let authority = Authority::of(&ledger)?;
            let hub = Hub::new(ledger, settings.blobs.open()?);
            hub.sweep().map(|()| (Arc::new(hub), authority))
        })?;
        let bound = TcpListener::bind(settings.listen.to_string()).await;
        let (local, listener) =
            bound.and_then(|bound| Ok((bound.local_addr()?, bound))).map_err(|error| {
                let message = format!("cannot listen on {}: {error}", settings.listen);
                Problem::new(Code::ListenFailed, message, "choose another address with --listen")
            })?;
        let address = settings.advertise.clone().unwrap_or_else(|| own_address(local));
        let tls = Arc::new(authority.serve_as(address.host())?).into();
        let app = Arc::new(App {
            hub,
            endpoint: Endpoint { address, pin: authority.pin()? },
            settings,
            last_used: Mutex::new(Instant::now()),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        Ok(Self { app, listener, local, tls, authority })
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
        Endpoint { address: address.into(), pin: self.app.endpoint.pin }
    }

    /// In PEM, for programs other than Toki that call the API.
    pub fn authority_certificate(&self) -> &str {
        &self.authority.certificate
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

    /// Cancel it to stop the coordinator. It is also cancelled when that stops by itself.
    pub fn stopping(&self) -> CancellationToken {
        self.app.stopping.clone()
    }

    /// Commands that are running go on, and their workers report to the next coordinator.
    pub async fn serve(self) {
        let Self { app, listener, tls, .. } = self;
        let router = api::router(&app);
        app.tasks.spawn(sweep(Arc::clone(&app)));
        app.tasks.spawn(api::keep_up(Arc::clone(&app)));
        while let Some(accepted) = app.stopping.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    app.tasks.spawn(converse(
                        socket,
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
    tls: TlsAcceptor,
    router: Router,
    stopping: CancellationToken,
) {
    _ = socket.set_nodelay(true);
    let handshake = stopping.run_until_cancelled(timeout(GREETING_TIMEOUT, tls.accept(socket)));
    let Some(Ok(Ok(stream))) = handshake.await else { return };
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

async fn sweep(app: Arc<App>) {
    let mut failing = false;
    while app.stopping.run_until_cancelled(sleep(app.poll_interval())).await.is_some() {
        let swept = block_in_place(|| app.hub.sweep().and_then(|()| app.stop_if_unused()));
        match &swept {
            Err(problem) if !failing => tracing::warn!("{problem}"),
            Ok(()) if failing => tracing::info!("the ledger answers again"),
            _ => {}
        }
        failing = swept.is_err();
    }
}
