//! A coordinator's Prometheus metrics.
//!
//! Gauges are read from the ledger at each scrape, so every coordinator reports the whole fleet.
//! Counters and histograms cover what this process has committed, and add up across coordinators.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use toki_ledger::{Backlog, LedgerEvent, LedgerStats};
use toki_model::{Affinity, Code, Platform, RequestState, Timings};
use toki_wire::FullWorkerStatus;

use crate::Hub;

type Label = [(&'static str, &'static str); 1];

/// Returns the `workspace` label for a dispatch with this affinity.
fn workspace_label(affinity: Option<Affinity>) -> Label {
    let value = affinity.map_or("fresh", |it| if it == Affinity::Cold { "cold" } else { "warm" });
    [("workspace", value)]
}

/// Registers the metrics, and subscribes them to the ledger's events.
pub(crate) fn register(hub: &Arc<Hub>, registry: &mut Registry) {
    // From 4 ms to over an hour.
    let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.004, 2.0, 21));
    let waits = seconds();
    let phases = Family::<Label, _>::new_with_constructor(seconds);
    let [dispatches, endings] = [(); 2].map(|()| Family::<Label, Counter>::default());
    let lost = Counter::<u64>::default();
    // Create each series at 0: `rate` would miss the first increase of one that appears at 1.
    let ended = RequestState::ALL.iter().filter(|state| !state.is_active());
    for state in ended {
        _ = endings.get_or_create(&[("state", state.as_str())]);
    }
    for affinity in [None, Some(Affinity::Cold), Some(Affinity::SameProject)] {
        _ = dispatches.get_or_create(&workspace_label(affinity));
    }

    registry.register("queue_wait_seconds", "How long requests waited for a worker", waits.clone());
    registry.register(
        "phase_seconds",
        "Time that finished runs spent in each phase",
        phases.clone(),
    );
    let help = "Leases given, by whether the worker had the project warm";
    registry.register("dispatches", help, dispatches.clone());
    registry.register("requests_ended", "Requests that ended, by state", endings.clone());
    registry.register("leases_lost", "Leases lost after their command began", lost.clone());
    registry.register_collector(Box::new(Gauges(Arc::clone(hub))));

    hub.ledger().on_event(move |event| match *event {
        LedgerEvent::Dispatched { waited, affinity } => {
            waits.observe(waited.as_secs_f64());
            dispatches.get_or_create(&workspace_label(affinity)).inc();
        }
        LedgerEvent::Published(Timings { snapshot, queued, prepare, command, publish }) => {
            let names = ["snapshot", "queued", "prepare", "command", "publish"];
            for (phase, ms) in names.into_iter().zip([snapshot, queued, prepare, command, publish])
            {
                let seconds = Duration::from_millis(ms).as_secs_f64();
                phases.get_or_create(&[("phase", phase)]).observe(seconds);
            }
        }
        LedgerEvent::Ended(state) => _ = endings.get_or_create(&[("state", state.as_str())]).inc(),
        LedgerEvent::LeaseLost => _ = lost.inc(),
    });
}

/// The collector that reads the gauges from the ledger.
struct Gauges(Arc<Hub>);

/// The queue and workers of one platform.
#[derive(Default)]
struct PlatformLoad {
    queue: Backlog,
    workers: u64,
    running: u64,
}

impl Collector for Gauges {
    /// Blocks on the ledger. If that fails, the gauges are left out rather than reported as 0.
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let ledger = self.0.ledger();
        let snapshot = ledger.stats().and_then(|stats| Ok((stats, ledger.workers()?)));
        let mut single = |name, help, value: f64| {
            ConstGauge::new(value).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)
        };
        single("ledger_up", "Whether the ledger answers.", snapshot.is_ok().into())?;
        let Ok((LedgerStats { queues, outbox }, workers)) = snapshot else { return Ok(()) };
        single("outbox_pending", "Unacknowledged outbox entries.", outbox.length as f64)?;
        single(
            "outbox_oldest_seconds",
            "Age of the oldest unacknowledged entry.",
            outbox.age.as_secs_f64(),
        )?;

        let help = "1 for each worker that takes no work, by the code of its fault.";
        let mut faults =
            encoder.encode_descriptor("worker_out_of_service", help, None, MetricType::Gauge)?;
        for worker in &workers {
            if let Some(fault) = &worker.details.out_of_service {
                let code = Code::KNOWN.iter().find(|(word, _)| *word == fault.code.as_str());
                let code = code.map_or("unknown", |(word, _)| word);
                let labels = [("worker", worker.name.as_str()), ("code", code)];
                ConstGauge::new(1.0).encode(faults.encode_family(&labels)?)?;
            }
        }

        let loads = platform_loads(queues, workers);
        let mut each = |name, help, value: fn(&PlatformLoad) -> f64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            loads.iter().try_for_each(|(platform, load)| {
                let label = [("platform", platform.as_str())];
                ConstGauge::new(value(load)).encode(family.encode_family(&label)?)
            })
        };
        each("queue_length", "Requests that wait for a worker.", |it| it.queue.length as f64)?;
        each("queue_oldest_seconds", "Age of the oldest queued request.", |it| {
            it.queue.age.as_secs_f64()
        })?;
        each("workers", "Connected workers.", |it| it.workers as f64)?;
        each("workers_busy", "Workers that hold a lease.", |it| it.running as f64)
    }
}

/// Returns the load of each platform that has queued requests or workers.
fn platform_loads(
    queues: Vec<(Option<Platform>, Backlog)>,
    workers: Vec<FullWorkerStatus>,
) -> BTreeMap<String, PlatformLoad> {
    let mut loads = BTreeMap::<_, PlatformLoad>::new();
    for (platform, Backlog { length, age }) in queues {
        let platform = platform.map(|platform| platform.to_string()).unwrap_or_default();
        let queue = &mut loads.entry(platform).or_default().queue;
        *queue = Backlog { length: queue.length + length, age: queue.age.max(age) };
    }
    for worker in workers {
        let load = loads.entry(worker.profile.platform.to_string()).or_default();
        load.workers += 1;
        load.running += u64::from(worker.request.is_some());
    }
    loads
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}
