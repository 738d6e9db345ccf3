//! A coordinator's Prometheus metrics.
//!
//! Gauges are read from the ledger at each scrape, so every coordinator gives the whole fleet's.
//! Counters and histograms hold what this process has committed, and add up across coordinators.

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
use toki_model::{Affinity, Platform, RequestState, Timings};
use toki_wire::WorkerStatus;

use crate::Hub;

type Label = [(&'static str, &'static str); 1];

fn workspace(nearness: Option<Affinity>) -> Label {
    let word = nearness.map_or("fresh", |it| if it == Affinity::Cold { "cold" } else { "warm" });
    [("workspace", word)]
}

pub(crate) fn register(hub: &Arc<Hub>, registry: &mut Registry) {
    // From 4 ms to over an hour.
    let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.004, 2.0, 21));
    let waits = seconds();
    let phases = Family::<Label, _>::new_with_constructor(seconds);
    let [dispatches, endings] = [(); 2].map(|()| Family::<Label, Counter>::default());
    let lost = Counter::<u64>::default();
    // A series that is born at 1 hides its first rise from `rate`.
    let ended = RequestState::ALL.iter().filter(|state| !state.is_active());
    ended.for_each(|state| _ = endings.get_or_create(&[("state", state.as_str())]));
    for nearness in [None, Some(Affinity::Cold), Some(Affinity::SameProject)] {
        _ = dispatches.get_or_create(&workspace(nearness));
    }

    registry.register("queue_wait_seconds", "How long requests waited for a worker", waits.clone());
    registry.register("phase_seconds", "Where finished runs spent their time", phases.clone());
    let help = "Leases given, by whether the worker had the project warm";
    registry.register("dispatches", help, dispatches.clone());
    registry.register("requests_ended", "Requests that came to each state", endings.clone());
    registry.register("leases_lost", "Leases lost after their command began", lost.clone());
    registry.register_collector(Box::new(Gauges(Arc::clone(hub))));

    hub.ledger().observe_with(move |happening| match *happening {
        LedgerEvent::Dispatched { waited, nearness } => {
            waits.observe(waited.as_secs_f64());
            dispatches.get_or_create(&workspace(nearness)).inc();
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

struct Gauges(Arc<Hub>);

/// What one platform has. One with workers is there even if its queue is empty.
#[derive(Default)]
struct Load {
    queue: Backlog,
    workers: u64,
    running: u64,
}

impl Collector for Gauges {
    /// It blocks on the ledger. A figure that could not be taken is left out, not 0.
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let ledger = self.0.ledger();
        let taken = ledger.census().and_then(|census| Ok((census, ledger.workers()?)));
        let mut single = |name, help, value: f64| {
            ConstGauge::new(value).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)
        };
        single("ledger_up", "Whether the ledger answers.", taken.is_ok().into())?;
        let Ok((LedgerStats { queues, outbox }, workers)) = taken else { return Ok(()) };
        single("outbox_pending", "Entries that nobody has acknowledged.", outbox.length as f64)?;
        single(
            "outbox_oldest_seconds",
            "The age of the oldest of them.",
            outbox.age.as_secs_f64(),
        )?;

        let loads = loads(queues, workers);
        let mut each = |name, help, value: fn(&Load) -> f64| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            loads.iter().try_for_each(|(platform, load)| {
                let label = [("platform", platform.as_str())];
                ConstGauge::new(value(load)).encode(family.encode_family(&label)?)
            })
        };
        each("queue_length", "Requests that wait for a worker.", |it| it.queue.length as f64)?;
        each("queue_oldest_seconds", "The longest wait so far.", |it| it.queue.age.as_secs_f64())?;
        each("workers", "Connected workers.", |it| it.workers as f64)?;
        each("workers_busy", "Workers that hold a lease.", |it| it.running as f64)
    }
}

fn loads(
    queues: Vec<(Option<Platform>, Backlog)>,
    workers: Vec<WorkerStatus>,
) -> BTreeMap<String, Load> {
    let mut loads = BTreeMap::<_, Load>::new();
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
