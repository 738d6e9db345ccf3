//! Compares the cost of the ledger's operations with a long history and queue, and with a tenth of
//! each.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use toki_ledger::{
    Admission, Dispatch, Ledger, LogSegment, SegmentBytes, Session, SharedWorkerIndex,
};
use toki_model::{RequestId, RequestState, WorkerProfile};
use toki_wire::ListQuery;

use crate::{
    database::{RawConnection, TempDatabase},
    report::print_row,
    workload,
};

/// The number of rounds. The two ledgers alternate, so that other load on the machine affects both.
const ROUNDS: u32 = 100;
/// The time after which no further round starts, however slow the disk.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const CHECKOUTS: u32 = 4 * workload::USERS;

type Operation = fn(&mut MeasuredLedger) -> Result<()>;

/// The operations to time: each with its label, and how often it runs in a round.
const OPERATIONS: [(&str, u32, Operation); 5] = [
    ("a whole request (target: at most 1.2)", 50, MeasuredLedger::request),
    ("finding one by a prefix", 50, |it| {
        Ok(it.ledger.resolve(&it.last.as_str()[..16]).map(drop)?)
    }),
    ("listing 100", 1, |it| it.list(None)),
    ("listing those that failed", 50, |it| it.list(Some(RequestState::Failed))),
    ("a sweep", 50, |it| Ok(it.ledger.sweep(it.swept).map(|at| it.swept = Some(at))?)),
];

/// A ledger under measurement, with one connected worker.
struct MeasuredLedger {
    ledger: Ledger,
    session: Session,
    workers: SharedWorkerIndex,
    /// The request that was admitted last.
    last: RequestId,
    swept: Option<toki_model::Timestamp>,
}

/// Fills a small and a large ledger, times each operation on both, and prints the ratios.
pub(crate) fn measure(databases: [&TempDatabase; 2], stored: u64, queued: u64) -> Result<()> {
    fill(databases[0], stored / 10, queued / 10)?;
    fill(databases[1], stored, queued)?;
    let mut ledgers = [MeasuredLedger::open(databases[0])?, MeasuredLedger::open(databases[1])?];
    let mut totals = OPERATIONS.map(|_| [Duration::ZERO; 2]);
    let (began, mut rounds) = (Instant::now(), 0);
    while rounds < ROUNDS && began.elapsed() < TIME_LIMIT {
        rounds += 1;
        for (side, measured) in ledgers.iter_mut().enumerate() {
            measured.ledger.renew(&measured.session, None)?.ok().context("a lease was lost")?;
            for ((_, times, operation), total) in OPERATIONS.iter().zip(&mut totals) {
                let start = Instant::now();
                (0..*times).try_for_each(|_| operation(measured))?;
                total[side] += start.elapsed() / *times;
            }
        }
    }
    println!(
        "A tenth of, and then all of, {stored} stored and {queued} queued requests: means of {rounds} rounds"
    );
    for ((what, ..), [small, large]) in OPERATIONS.iter().zip(totals) {
        let [tenth, all] = [small, large].map(|total| (total / rounds).as_micros());
        print_row(what, format!("{tenth:>6} µs {all:>6} µs  {:.2}", large.div_duration_f64(small)));
    }
    Ok(())
}

/// Fills a ledger. Its history is copies of one real request, and its queue is copies of one
/// request from each checkout.
fn fill(database: &TempDatabase, stored: u64, queued: u64) -> Result<()> {
    eprintln!("storing {stored} requests and queueing {queued}");
    let mut first = MeasuredLedger::open(database)?;
    first.serve()?;
    (0..CHECKOUTS).try_for_each(|checkout| admit(&first.ledger, checkout).map(drop))?;
    drop(first);

    let raw = database.raw()?;
    if let RawConnection::Sqlite(_) = raw {
        raw.run("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        raw.run("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -1000000")?;
    }
    let history =
        ["requests WHERE state = 'completed'", "attempts", "log_segments", "payloads", "outbox"];
    insert_copies(&raw, &history, stored)?;
    insert_copies(&raw, &["requests WHERE state = 'queued'"], queued / u64::from(CHECKOUTS))?;
    raw.run(
        "UPDATE shares SET queued =
             (SELECT count(*) FROM requests WHERE state = 'queued' AND share = shares.share)",
    )?;
    // Otherwise the measurement would wait for all those rows to be written.
    raw.run(match raw {
        RawConnection::Sqlite(_) => "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL",
        RawConnection::Postgres(..) => "ANALYZE",
    })
}

/// Inserts `copies` copies of some rows, with new ids and in later laps of the queue. Each of
/// `originals` is a table, optionally with a `WHERE` clause.
fn insert_copies(raw: &RawConnection, originals: &[&str], copies: u64) -> Result<()> {
    let (random, counted) = match raw {
        RawConnection::Sqlite(_) => ("lower(hex(randomblob(8)))", "printf('%024x', n)"),
        RawConnection::Postgres(..) => {
            ("left(md5(random()::text), 16)", "lpad(to_hex(n), 24, '0')")
        }
    };
    raw.run(&format!(
        "CREATE TEMPORARY TABLE copies AS
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies})
         SELECT n, {random} AS digits, {counted} AS attempt_digits FROM numbers"
    ))?;
    for rows in originals {
        let table = rows.split_once(' ').map_or(*rows, |(table, _)| table);
        let mut columns = raw.columns(table)?;
        columns.retain(|column| column != "seq");
        // A copy's id ends like its original's, which keeps the copies of different rows distinct.
        let copied = columns.iter().map(|column| match (table, column.as_str()) {
            ("requests", "id") => "'req-' || digits || substr(id, 21)",
            (_, "request") => "'req-' || digits || substr(request, 21)",
            ("outbox", "id") => "'out-' || digits || substr(request, 21)",
            ("attempts", "id") => "'att-' || attempt_digits",
            (_, "attempt") => "CASE WHEN attempt IS NOT NULL THEN 'att-' || attempt_digits END",
            (_, "receipt") => "'rcpt-' || attempt_digits",
            (_, "idempotency") => "digits || substr(id, 21)",
            (_, "lap") => "lap + n",
            (_, same) => same,
        });
        let (columns, copied) = (columns.join(", "), copied.collect::<Vec<_>>().join(", "));
        // If it read the table that it fills, SQLite would first write every copy to a temporary
        // one.
        raw.run(&format!(
            "CREATE TEMPORARY TABLE originals AS SELECT * FROM {rows};
             INSERT INTO {table} ({columns}) SELECT {copied} FROM copies CROSS JOIN originals;
             DROP TABLE originals"
        ))?;
    }
    raw.run("DROP TABLE copies")
}

fn admit(ledger: &Ledger, checkout: u32) -> Result<RequestId> {
    match ledger
        .admit(
            &workload::user(checkout).0.subject,
            &workload::submission(checkout),
            &Default::default(),
            None,
        )?
        .0
    {
        Admission::Accepted(id) => Ok(id),
        Admission::SourceMissing(_) => bail!("a source is missing"),
    }
}

impl MeasuredLedger {
    /// Opens the ledger, connects one worker and queues one more request.
    fn open(database: &TempDatabase) -> Result<Self> {
        let (ledger, (identity, token)) = (database.ledger()?, workload::worker(0));
        ledger.enrol(&token, &identity)?;
        let session = ledger.open_session(&token, &workload::hello())?;
        let workers = SharedWorkerIndex::default();
        workers.lock().join(&session.worker, session.clone(), WorkerProfile::example().into());
        Ok(Self { last: admit(&ledger, 0)?, ledger, session, workers, swept: None })
    }

    /// Admits a request, looks up its position, and runs the next request in the queue.
    fn request(&mut self) -> Result<()> {
        self.last = admit(&self.ledger, fastrand::u32(..CHECKOUTS))?;
        self.ledger
            .follow_state(&self.last, &Default::default())?
            .progress
            .position
            .context("a request has no position")?;
        self.serve()
    }

    /// Dispatches the next request and takes it through to its receipt.
    fn serve(&mut self) -> Result<()> {
        let Self { ledger, session, workers, .. } = self;
        workers.lock().set_idle(&session.worker, true);
        let Dispatch { assignment, .. } =
            ledger.dispatch(workers)?.pop().context("none is queued")?;
        ledger
            .begin(session, &assignment.grant, workload::toolchain_digest())?
            .ok()
            .context("a lease was lost")?;
        let log = LogSegment {
            offsets: 0..workload::LOG.len() as u64,
            bytes: SegmentBytes::Inline(workload::LOG.into()),
        };
        let concluded =
            ledger.conclude(session, &assignment.grant, &workload::outcome(), Some(&log))?;
        concluded.ok().context("a lease was lost")?;
        ledger
            .summary(&assignment.id)?
            .base
            .result
            .receipt
            .context("a request has no receipt")
            .map(drop)
    }

    fn list(&self, state: Option<RequestState>) -> Result<()> {
        Ok(self.ledger.list(&ListQuery { state, ..ListQuery::default() }).map(drop)?)
    }
}
