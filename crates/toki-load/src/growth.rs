//! What the ledger's operations cost with a long history and queue, and with a tenth of each.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use toki_ledger::{Admission, Dispatch, Ledger, Roster, Segment, SegmentBytes, Session};
use toki_model::{Profile, RequestId, RequestState};
use toki_wire::Listing;

use crate::{Site, cast, row, site::Bare};

/// The two ledgers take turns so often, so that whatever else the machine does hits both.
const ROUNDS: u32 = 100;
const CHECKOUTS: u32 = 4 * cast::USERS;

type Operation = fn(&mut Specimen) -> Result<()>;

/// Each with how often it is done in a round.
const OPERATIONS: [(&str, u32, Operation); 5] = [
    ("a whole request (target: at most 1.2)", 50, Specimen::request),
    ("finding one by a prefix", 50, |it| {
        Ok(it.ledger.resolve(&it.last.as_str()[..16]).map(drop)?)
    }),
    ("listing 100", 1, |it| it.list(None)),
    ("listing those that failed", 50, |it| it.list(Some(RequestState::Failed))),
    ("a sweep", 50, |it| Ok(it.ledger.sweep(it.swept).map(|at| it.swept = Some(at))?)),
];

struct Specimen {
    ledger: Ledger,
    session: Session,
    roster: Roster,
    last: RequestId,
    swept: Option<toki_model::Timestamp>,
}

pub(crate) fn measure(sites: [&Site; 2], stored: u64, queued: u64) -> Result<()> {
    fill(sites[0], stored / 10, queued / 10)?;
    fill(sites[1], stored, queued)?;
    let mut specimens = [Specimen::open(sites[0])?, Specimen::open(sites[1])?];
    let mut totals = OPERATIONS.map(|_| [Duration::ZERO; 2]);
    for _ in 0..ROUNDS {
        for (side, specimen) in specimens.iter_mut().enumerate() {
            specimen.ledger.renew(&specimen.session, None)?.ok().context("a lease was lost")?;
            for ((_, times, operation), total) in OPERATIONS.iter().zip(&mut totals) {
                let start = Instant::now();
                (0..*times).try_for_each(|_| operation(specimen))?;
                total[side] += start.elapsed() / *times;
            }
        }
    }
    println!("A tenth of, and then all of, {stored} stored and {queued} queued requests: means");
    for ((what, ..), [small, large]) in OPERATIONS.iter().zip(totals) {
        let [tenth, all] = [small, large].map(|total| (total / ROUNDS).as_micros());
        row(what, format!("{tenth:>6} µs {all:>6} µs  {:.2}", large.div_duration_f64(small)));
    }
    Ok(())
}

/// The history is copies of one real request. The queue is really admitted.
fn fill(site: &Site, stored: u64, queued: u64) -> Result<()> {
    eprintln!("storing {stored} requests and queueing {queued}");
    let mut first = Specimen::open(site)?;
    first.serve()?;
    drop(first);
    multiply(&site.bare()?, stored)?;

    const THREADS: u64 = 16;
    let ledger = &Specimen::open(site)?.ledger;
    thread::scope(|scope| {
        let queue = move || (0..queued / THREADS).try_for_each(|_| admit(ledger).map(drop));
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(queue)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("admitting does not panic"))
    })?;
    site.bare()?.run(if ledger.is_shared() { "ANALYZE" } else { "PRAGMA wal_checkpoint(TRUNCATE)" })
}

/// Copies the only request, with its attempt, log, receipt and outbox entry, under new ids.
fn multiply(bare: &Bare, copies: u64) -> Result<()> {
    let (setup, random, counted) = match bare {
        Bare::Sqlite(_) => (
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000",
            "lower(hex(randomblob(12)))",
            "printf('%024x', n)",
        ),
        Bare::Postgres(..) => ("", "left(md5(random()::text), 24)", "lpad(to_hex(n), 24, '0')"),
    };
    bare.run(setup)?;
    bare.run(&format!(
        "CREATE TEMPORARY TABLE copies AS
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies})
         SELECT {random} AS request_digits, {counted} AS attempt_digits FROM numbers"
    ))?;
    for table in ["requests", "attempts", "log_segments", "payloads", "outbox"] {
        let mut columns = bare.columns(table)?;
        columns.retain(|column| column != "seq");
        let copied = columns.iter().map(|column| match (table, column.as_str()) {
            ("requests", "id") | (_, "request") => "'req-' || request_digits",
            ("attempts", "id") | (_, "attempt") => "'att-' || attempt_digits",
            ("outbox", "id") => "'out-' || request_digits",
            (_, "receipt") => "'rcpt-' || attempt_digits",
            (_, "idempotency") => "request_digits",
            (_, same) => same,
        });
        let (columns, copied) = (columns.join(", "), copied.collect::<Vec<_>>().join(", "));
        bare.run(&format!(
            "INSERT INTO {table} ({columns}) SELECT {copied} FROM (SELECT * FROM {table} LIMIT 1) AS one, copies"
        ))?;
    }
    Ok(())
}

fn admit(ledger: &Ledger) -> Result<RequestId> {
    let checkout = fastrand::u32(..CHECKOUTS);
    match ledger.admit(&cast::user(checkout).0.subject, &cast::submission(checkout), None)?.0 {
        Admission::Accepted(id) => Ok(id),
        Admission::SourceMissing(_) => bail!("a source is missing"),
    }
}

impl Specimen {
    /// With one worker connected, and one more request queued.
    fn open(site: &Site) -> Result<Self> {
        let (ledger, (identity, token)) = (site.ledger()?, cast::worker(0));
        ledger.enrol(&token, &identity)?;
        let session = ledger.open_session(&token, &cast::hello())?;
        let roster = Roster::default();
        roster.lock().join(&session.worker, session.clone(), Profile::example());
        Ok(Self { last: admit(&ledger)?, ledger, session, roster, swept: None })
    }

    /// Admits one and looks up its position, and runs the one whose turn it is.
    fn request(&mut self) -> Result<()> {
        self.last = admit(&self.ledger)?;
        self.ledger.sight(&self.last)?.progress.position.context("a request has no position")?;
        self.serve()
    }

    fn serve(&mut self) -> Result<()> {
        let Self { ledger, session, roster, .. } = self;
        roster.lock().set_ready(&session.worker, true);
        let Dispatch { assignment, .. } =
            ledger.dispatch(roster)?.pop().context("none is queued")?;
        ledger
            .begin(session, &assignment.grant, cast::tools())?
            .ok()
            .context("a lease was lost")?;
        let log = Segment {
            offsets: 0..cast::LOG.len() as u64,
            bytes: SegmentBytes::Inline(cast::LOG.into()),
        };
        let concluded =
            ledger.conclude(session, &assignment.grant, &cast::outcome(), Some(&log))?;
        concluded.ok().context("a lease was lost")?;
        ledger.summary(&assignment.id)?.result.receipt.context("a request has no receipt").map(drop)
    }

    fn list(&self, state: Option<RequestState>) -> Result<()> {
        Ok(self.ledger.list(&Listing { state, ..Listing::default() }).map(drop)?)
    }
}
