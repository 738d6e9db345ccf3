//! Serves health, readiness and metrics over plain HTTP, for service managers, load balancers and
//! Prometheus.

use std::{convert::Infallible, fmt, path::PathBuf, sync::Arc, time::Duration};

use hyper::{
    Request, Response, StatusCode, body::Incoming, header::CONTENT_TYPE, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{MetricType, gauge::ConstGauge, info::Info},
    registry::Registry,
};
use toki_model::{Code, Problem, Result};
use toki_wire::Address;
use tokio::{
    net::TcpListener,
    sync::Mutex,
    task::block_in_place,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::home::Home;

/// How long a connection may stay open. Each carries one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

const PLAIN: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The server of `--monitor`, bound to its address but not yet serving.
pub(crate) struct Monitor {
    listener: TcpListener,
    /// The metrics to serve. A daemon adds its own before it calls [`Self::serve`].
    pub(super) registry: Registry,
    /// The paths whose disk space is reported, each with the value of its `of` label.
    pub(super) disks: Vec<(&'static str, PathBuf)>,
}

/// The state that answers HTTP requests, shared by all connections.
struct Handler {
    /// Locked so that one scrape runs at a time, and unauthenticated callers cannot overload the
    /// ledger.
    registry: Mutex<Registry>,
    readiness: Box<dyn Fn() -> Result<()> + Send + Sync>,
    stopping: CancellationToken,
}

impl Monitor {
    pub(super) async fn bind(address: &Address, home: &Home) -> Result<Self> {
        let listener = TcpListener::bind(address.to_string()).await.map_err(|error| {
            let message = format!("cannot listen on {address}: {error}");
            Problem::new(Code::ListenFailed, message, "choose another address with --monitor")
        })?;
        let mut registry = Registry::with_prefix("toki");
        let release = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "This process's release", release);
        Ok(Self { listener, registry, disks: vec![("home", home.0.clone())] })
    }

    /// Spawns a task that serves until the process exits. Once `stopping` is cancelled, the daemon
    /// is reported as healthy but not ready.
    pub(super) fn serve(
        self,
        readiness: impl Fn() -> Result<()> + Send + Sync + 'static,
        stopping: CancellationToken,
    ) {
        let Self { listener, mut registry, disks } = self;
        registry.register_collector(Box::new(Disks(disks)));
        if let Ok(address) = listener.local_addr() {
            tracing::info!("health and metrics are at http://{address}");
        }
        let (registry, readiness) = (Mutex::new(registry), Box::new(readiness));
        let handler = Arc::new(Handler { registry, readiness, stopping });
        tokio::spawn(async move {
            loop {
                let Ok((socket, _)) = listener.accept().await else {
                    sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let handler = Arc::clone(&handler);
                let service = service_fn(move |request| Arc::clone(&handler).respond(request));
                let mut http = http1::Builder::new();
                let connection =
                    http.keep_alive(false).serve_connection(TokioIo::new(socket), service);
                tokio::spawn(timeout(CONNECTION_TIMEOUT, connection));
            }
        });
    }
}

impl Handler {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<String>, Infallible> {
        let (status, kind, body) = match request.uri().path() {
            "/healthz" => (StatusCode::OK, PLAIN, "alive\n".to_owned()),
            "/readyz" => match self.why_unready() {
                None => (StatusCode::OK, PLAIN, "ready\n".to_owned()),
                Some(why) => {
                    (StatusCode::SERVICE_UNAVAILABLE, PLAIN, format!("not ready: {why}\n"))
                }
            },
            "/metrics" => {
                let (registry, mut body) = (self.registry.lock().await, String::new());
                block_in_place(|| text::encode(&mut body, &registry))
                    .expect("a string takes any text");
                (StatusCode::OK, OPEN_METRICS, body)
            }
            _ => (StatusCode::NOT_FOUND, PLAIN, "try /healthz, /readyz or /metrics\n".to_owned()),
        };
        let response = Response::builder().status(status).header(CONTENT_TYPE, kind).body(body);
        Ok(response.expect("the header is valid"))
    }

    /// Returns why the daemon is not ready, if it is not. Only the error code is given, because the
    /// message could reveal the database's address; the log has the message.
    fn why_unready(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("stopping".to_owned());
        }
        (self.readiness)().err().map(|problem| problem.code.to_string())
    }
}

/// A metrics collector that reports the free and total space of each labelled path's disk.
#[derive(Debug)]
struct Disks(Vec<(&'static str, PathBuf)>);

impl Collector for Disks {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let measure =
            |(label, path): &(_, PathBuf)| Some(([("of", *label)], fs4::statvfs(path).ok()?));
        let disks: Vec<_> = self.0.iter().filter_map(measure).collect();
        let mut each = |name, help, bytes: fn(&fs4::FsStats) -> u64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            disks.iter().try_for_each(|(label, disk)| {
                ConstGauge::new(bytes(disk)).encode(family.encode_family(label)?)
            })
        };
        each("disk_available_bytes", "Free space on the disk.", fs4::FsStats::available_space)?;
        each("disk_size_bytes", "The size of the disk.", fs4::FsStats::total_space)
    }
}
