//! Measures test history at 1 and 10 million results. Give it an empty database:
//!
//! ```text
//! cargo run --release -p toki-ledger --example history_bench -- /tmp/bench.db
//! ```

use std::{
    fmt::Write,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use toki_ledger::{Ledger, LedgerEnvironment, Location, Policy, SystemEnvironment};
use toki_model::{Digest, Provider, Result, Secret, SourceId, Timestamp};
use toki_wire::{ReportContext, TestQuery};

const TESTS: u64 = 5000;
/// The time between runs: an hour. 10 million results then span 83 days, which retention keeps.
const RUN_INTERVAL_MS: i64 = 60 * 60 * 1000;

/// A ledger environment whose time the benchmark sets.
struct Clock(AtomicI64);

impl LedgerEnvironment for Clock {
    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn clock(&self) -> Option<Timestamp> {
        Some(Timestamp(self.0.load(Ordering::Relaxed)))
    }
}

fn main() -> Result<()> {
    let location = std::env::args().nth(1).expect("give a database").parse()?;
    let clock = Arc::new(Clock(AtomicI64::new(1_800_000_000_000)));
    let ledger = Ledger::open(&location, Policy::default(), clock.clone())?;
    let mut random = fastrand::Rng::with_seed(1);
    for runs in [0..200, 200..2000] {
        let (mut spent, results) = (Times::default(), runs.end * TESTS);
        for run in runs.clone() {
            clock.0.fetch_add(RUN_INTERVAL_MS, Ordering::Relaxed);
            let xml = report(run, TESTS, &mut random);
            spent.add(|| ingest(&ledger, "shop", run, &xml))?;
        }
        println!("{results} results");
        spent.per_second("ingest", (runs.end - runs.start) * TESTS);
        if let Location::Sqlite(path) = &location {
            let size = |path| fs::metadata(path).map_or(0, |file| file.len());
            let bytes = size(path.clone()) + size(format!("{}-wal", path.display()).into());
            println!("  {:.1} bytes a result", bytes as f64 / results as f64);
        }
        queries(&ledger)?;
    }
    println!("one report of 500000 new tests");
    large_report(&ledger, &report(0, 500_000, &mut random))
}

/// Generates a run's JUnit report. One test in 250 is flaky, one in 1,000 is broken at any time,
/// every 20th run replaces a test, and in every 200th run all tests fail, as on a broken machine.
fn report(run: u64, tests: u64, random: &mut fastrand::Rng) -> String {
    let mut xml = "<testsuites><testsuite>\n".to_owned();
    for test in run / 20..run / 20 + tests {
        let flakes = test % 250 == 1 && random.f64() < 0.15;
        let fails = flakes || test % 1000 == 500 + run / 30 || run % 200 == 100;
        let (suite, time) = (test % 40, (test % 97) as f64 * 0.004 + random.f64() * 0.003);
        _ = writeln!(
            xml,
            r#"<testcase classname="shop::part{suite}" name="cart::tests::adds_tax_{test}" time="{time:.3}">{}</testcase>"#,
            if fails {
                r#"<failure message="assertion failed">left != right</failure>"#
            } else {
                ""
            }
        );
    }
    xml + "</testsuite></testsuites>"
}

/// Imports a report. Each commit has three runs, two of them on one platform.
fn ingest(ledger: &Ledger, project: &str, run: u64, xml: &str) -> Result<()> {
    let digest = Digest::of(&(run / 3).to_le_bytes());
    let context = ReportContext {
        source: Some(SourceId { provider: Provider::Git, digest }),
        branch: "main".parse().ok(),
        platform: ["linux-x86_64", "macos-aarch64"][run as usize % 3 / 2].parse().ok(),
        configuration: "stable".parse().ok(),
        run_id: run.to_string().parse().ok(),
        ..ReportContext::of(project.parse().expect("it is a name"))
    };
    let mut import = ledger.start_import(context.project.clone());
    toki_junit::read(xml.as_bytes(), 128, |suite, case| import.add(suite, case))?;
    import.finish(context, Digest::of(xml.as_bytes())).map(drop)
}

fn queries(ledger: &Ledger) -> Result<()> {
    let usual = TestQuery::all_of("shop".parse().expect("it is a name"));
    let one = TestQuery { name: Some("adds_tax_2501".to_owned()), ..usual.clone() };
    let ever = TestQuery { since: Some(Timestamp(0)), ..usual.clone() };
    time("list", || ledger.list_tests(&usual))?;
    time("history", || ledger.test_results(&one))?;
    time("flaky", || ledger.flaky_tests(&usual))?;
    time("failing", || ledger.failing_tests(&usual))?;
    time("slow", || ledger.slow_tests(&usual))?;
    time("flaky, ever", || ledger.flaky_tests(&ever))?;
    time("failing, ever", || ledger.failing_tests(&ever))
}

fn time<T>(name: &str, query: impl Fn() -> Result<Vec<T>>) -> Result<()> {
    const ROUNDS: u32 = 20;
    let (mut spent, entries) = (Times::default(), query()?.len());
    spent.add(|| (0..ROUNDS).try_for_each(|_| query().map(drop)))?;
    let (wall, cpu) = (spent.wall / ROUNDS, spent.cpu / ROUNDS);
    println!("  {name:14} {wall:>8.1?} wall {cpu:>8.1?} CPU  {entries} entries");
    Ok(())
}

/// Imports a large report while another thread keeps writing, as lease renewals would, and prints
/// that thread's longest wait.
fn large_report(ledger: &Ledger, xml: &str) -> Result<()> {
    let (is_done, mut spent) = (AtomicBool::new(false), Times::default());
    let longest = thread::scope(|scope| {
        let renewer = scope.spawn(|| {
            let mut longest = Duration::ZERO;
            while !is_done.load(Ordering::Relaxed) {
                let started = Instant::now();
                // Logging out an unknown token changes nothing, but needs a write transaction.
                ledger.log_out(&Secret::presented("nobody's"))?;
                longest = longest.max(started.elapsed());
                thread::sleep(Duration::from_millis(5));
            }
            Ok(longest)
        });
        let ingested = spent.add(|| ingest(ledger, "large", 0, xml));
        is_done.store(true, Ordering::Relaxed);
        ingested.and(renewer.join().expect("it does not panic"))
    })?;
    spent.per_second("ingest", 500_000);
    println!("  another write took at most {longest:.1?}");
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("  peak memory {}, with the report's own {} kB", peak.trim(), xml.len() / 1024);
    }
    Ok(())
}

/// Accumulated wall and CPU time. CPU time is this thread's, and is known only on Linux.
#[derive(Default)]
struct Times {
    wall: Duration,
    cpu: Duration,
}

impl Times {
    fn add(&mut self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let cpu = || {
            let stat = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
            Duration::from_nanos(stat.split(' ').next().and_then(|ns| ns.parse().ok()).unwrap_or(0))
        };
        let (started, before) = (Instant::now(), cpu());
        work()?;
        self.wall += started.elapsed();
        self.cpu += cpu() - before;
        Ok(())
    }

    fn per_second(&self, name: &str, cases: u64) {
        let [wall, cpu] = [self.wall, self.cpu].map(|time| cases as f64 / time.as_secs_f64());
        println!("  {name}: {wall:.0} cases a second, {cpu:.0} a CPU second");
    }
}
