//! What the ledger's operations cost with a long history and queue, and with a tenth of each.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use toki_ledger::{Admission, Dispatch, Ledger, Roster, Segment, SegmentBytes, Session};
use toki_model::{RequestId, RequestState, WorkerProfile};
use toki_wire::ListQuery;

use crate::{Site, cast, row, site::Bare};

/// The two ledgers take turns so often, so that whatever else the machine does hits both.
const ROUNDS: u32 = 100;
/// No round starts later than this, however slow the disk.
const LONGEST: Duration = Duration::from_secs(60);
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
    let (began, mut rounds) = (Instant::now(), 0);
    while rounds < ROUNDS && began.elapsed() < LONGEST {
        rounds += 1;
        for (side, specimen) in specimens.iter_mut().enumerate() {
            specimen.ledger.renew(&specimen.session, None)?.ok().context("a lease was lost")?;
            for ((_, times, operation), total) in OPERATIONS.iter().zip(&mut totals) {
                let start = Instant::now();
                (0..*times).try_for_each(|_| operation(specimen))?;
                total[side] += start.elapsed() / *times;
            }
        }
    }
    println!(
        "A tenth of, and then all of, {stored} stored and {queued} queued requests: means of {rounds} rounds"
    );
    for ((what, ..), [small, large]) in OPERATIONS.iter().zip(totals) {
        let [tenth, all] = [small, large].map(|total| (total / rounds).as_micros());
        row(what, format!("{tenth:>6} µs {all:>6} µs  {:.2}", large.div_duration_f64(small)));
    }
    Ok(())
}

/// The history is copies of one real request, and the queue of one from each checkout.
fn fill(site: &Site, stored: u64, queued: u64) -> Result<()> {
    eprintln!("storing {stored} requests and queueing {queued}");
    let mut first = Specimen::open(site)?;
    first.serve()?;
    (0..CHECKOUTS).try_for_each(|checkout| admit(&first.ledger, checkout).map(drop))?;
    drop(first);

    let bare = site.bare()?;
    if let Bare::Sqlite(_) = bare {
        bare.run("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        bare.run("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -1000000")?;
    }
    let history =
        ["requests WHERE state = 'completed'", "attempts", "log_segments", "payloads", "outbox"];
    multiply(&bare, &history, stored)?;
    multiply(&bare, &["requests WHERE state = 'queued'"], queued / u64::from(CHECKOUTS))?;
    bare.run(
        "UPDATE shares SET queued =
             (SELECT count(*) FROM requests WHERE state = 'queued' AND share = shares.share)",
    )?;
    // Or the measurement would wait for all that to be written.
    bare.run(match bare {
        Bare::Sqlite(_) => "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL",
        Bare::Postgres(..) => "ANALYZE",
    })
}

/// Adds so many copies of these rows, under new ids and in later laps. Each of `originals` is a
/// table, perhaps with a condition.
fn multiply(bare: &Bare, originals: &[&str], copies: u64) -> Result<()> {
    let (random, counted) = match bare {
        Bare::Sqlite(_) => ("lower(hex(randomblob(8)))", "printf('%024x', n)"),
        Bare::Postgres(..) => ("left(md5(random()::text), 16)", "lpad(to_hex(n), 24, '0')"),
    };
    bare.run(&format!(
        "CREATE TEMPORARY TABLE copies AS
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies})
         SELECT n, {random} AS digits, {counted} AS attempt_digits FROM numbers"
    ))?;
    for rows in originals {
        let table = rows.split_once(' ').map_or(*rows, |(table, _)| table);
        let mut columns = bare.columns(table)?;
        columns.retain(|column| column != "seq");
        // A copy's id ends as its original's does, which tells the copies of several apart.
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
        // Reading the table that it fills, SQLite would first write every copy to a temporary one.
        bare.run(&format!(
            "CREATE TEMPORARY TABLE originals AS SELECT * FROM {rows};
             INSERT INTO {table} ({columns}) SELECT {copied} FROM copies CROSS JOIN originals;
             DROP TABLE originals"
        ))?;
    }
    bare.run("DROP TABLE copies")
}

fn admit(ledger: &Ledger, checkout: u32) -> Result<RequestId> {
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
        roster.lock().join(&session.worker, session.clone(), WorkerProfile::example());
        Ok(Self { last: admit(&ledger, 0)?, ledger, session, roster, swept: None })
    }

    /// Admits one and looks up its position, and runs the one whose turn it is.
    fn request(&mut self) -> Result<()> {
        self.last = admit(&self.ledger, fastrand::u32(..CHECKOUTS))?;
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
        Ok(self.ledger.list(&ListQuery { state, ..ListQuery::default() }).map(drop)?)
    }
}
