//! Stores a run's test results in history, atomically and at most once.
//!
//! In SQL, a visible run has the state `'kept'`, `conditions` is its
//! [peer key](FullRecordedRun::peer_key), `about` is the [`FullRecordedRun`], `ran` is the number
//! of tests that ran, `roster` is a digest of their keys, and `history_setbacks` holds each run's
//! failure records.

use std::collections::{HashMap, HashSet};

use toki_model::{
    AggregateOutcome, Code, Digest, Digester, FullRecordedRun, Problem, Project, RecordedRun,
    RecordedSuite, RecordedSuites, Result, RunNumber, TestKey, TestOutcome, TestRecord, Try,
};
use toki_wire::{CaseCounts, Ingested, ReportContext};

use super::{
    cross_check::{CrossCheck, NewRun},
    names::NameBuffer,
    packing::Packed,
    pages,
};
use crate::{
    Ledger,
    sql::{Json, Transaction},
};

/// The size at which buffered test names are saved early, to bound memory. This is safe even if the
/// import is abandoned, because no query shows a name that has no result.
const NAME_BUFFER_BYTES: usize = 32 << 20;
const PAGES_PER_TRANSACTION: usize = 64;

/// The results of one run, collected before they are stored. Dropping it adds nothing to history.
pub struct RunImport<'a> {
    ledger: &'a Ledger,
    project: Project,
    tries: Vec<Try>,
    names: NameBuffer,
    /// The suites in which at least one test passed or failed.
    suites_that_ran: HashSet<TestKey>,
    /// The suites that failed as a whole, and so may lack some of their tests.
    failed_suites: HashSet<TestKey>,
    /// For a receipt: the suite of each test.
    pub(super) suite_of: HashMap<TestKey, TestKey>,
    counts: CaseCounts,
}

impl Ledger {
    /// Starts importing the results of one run of `project`.
    pub fn start_import(&self, project: Project) -> RunImport<'_> {
        let (tries, names, suites_that_ran, failed_suites, suite_of, counts) = Default::default();
        RunImport {
            ledger: self,
            project,
            tries,
            names,
            suites_that_ran,
            failed_suites,
            suite_of,
            counts,
        }
    }
}

impl RunImport<'_> {
    /// Adds the result of one test case of `suite`.
    pub fn add(&mut self, suite: &str, case: &TestRecord) -> Result<()> {
        let test = TestKey::of(suite, &case.name);
        self.counts.count(case);
        self.tries.extend(Try::all_of(test, case));
        self.names.add(test, suite, &case.name);
        if matches!(case.outcome, TestOutcome::Passed | TestOutcome::Failed) {
            self.suites_that_ran.insert(TestKey::of_suite(suite));
        }
        if TestRecord::stands_for_suite(&case.name) {
            self.failed_suites.insert(TestKey::of_suite(suite));
        }
        if self.names.bytes > NAME_BUFFER_BYTES {
            self.names.save(self.ledger, &self.project)?;
        }
        Ok(())
    }

    /// Takes the cases so far that have the same name for tries of one test, and counts them as one.
    pub fn join_retries(&mut self) {
        self.tries.sort_by_key(|it| it.test);
        self.counts = CaseCounts::default();
        for tries in self.tries.chunk_by_mut(|a, b| a.test == b.test) {
            Try::join_as_retries(tries);
            self.counts.count_outcome(AggregateOutcome::of(tries));
        }
    }

    /// Stores the results as a report whose bytes have the digest `contents`, unless history
    /// already has that report.
    pub fn finish(self, context: ReportContext, contents: Digest) -> Result<Ingested> {
        let ReportContext { source, commit, uncommitted, branch, platform, .. } = context;
        let ReportContext { configuration, run_id, machine, .. } = context;
        // The machine and the branch are not part of a report's identity.
        let code_version = (source, commit.as_ref().filter(|_| source.is_none()));
        let identity = (&self.project, contents, code_version, platform, &configuration, &run_id);
        let identity = serde_json::to_vec(&identity).map_err(Problem::internal)?;
        let fingerprint = Digester::new("toki.report/v1").field(identity).finish();
        let run = RecordedRun {
            at: self.ledger.read(|tx| tx.now())?,
            ingested: true,
            run_id,
            source,
            commit,
            uncommitted,
            branch,
            platform,
            configuration,
            machine,
            ..RecordedRun::default()
        };
        let counts = self.counts;
        let suite = |&suite| RecordedSuite {
            suite,
            is_whole: !self.failed_suites.contains(&suite),
            setup: None,
        };
        let suites = self.suites_that_ran.iter().map(suite).collect();
        let repeated =
            self.store(&run.into(), &suites, fingerprint)? == StoreOutcome::AlreadyStored;
        Ok(Ingested { counts, repeated })
    }

    /// Stores the run under `fingerprint`, unless history already has it or it has no results.
    pub(super) fn store(
        mut self,
        run: &FullRecordedRun,
        suites: &RecordedSuites,
        fingerprint: Digest,
    ) -> Result<StoreOutcome> {
        const IS_VISIBLE: &str =
            "SELECT 1 FROM history_runs WHERE fingerprint = $1 AND state = 'kept'";
        let ledger = self.ledger;
        if ledger.read(|tx| tx.first::<()>(IS_VISIBLE, &[&fingerprint]))?.is_some() {
            return Ok(StoreOutcome::AlreadyStored);
        }
        // A complete run with no results shows that its tests have been removed.
        if self.tries.is_empty() && !run.details.complete {
            return Ok(StoreOutcome::NoResults);
        }
        self.names.save(ledger, &self.project)?;
        self.tries.sort_by_key(|it| it.test);
        self.add_suite_passes()?;
        let number = self.stage(run, suites, fingerprint)?;
        let (project, tries, suite_of) = (&self.project, &self.tries, &self.suite_of);
        let new_run = NewRun { project, number, peer_key: run.peer_key(), tries, suites, suite_of };
        // Compare outside the write, to keep the write short. `make_visible` checks that the peers
        // have not changed since.
        loop {
            let cross_check = ledger.read(|tx| new_run.cross_check(tx))?;
            match ledger.write(|tx| self.make_visible(tx, number, &cross_check))? {
                Visibility::MadeVisible => return Ok(StoreOutcome::Stored),
                Visibility::AlreadyVisible => return Ok(StoreOutcome::AlreadyStored),
                Visibility::PeersChanged => {}
            }
        }
    }

    /// Adds a pass for the placeholder test of each suite whose tests ran this time.
    ///
    /// When a whole file or suite fails, its report has a placeholder test named `(file)` or `(suite)`.
    /// No report lists that test as passed, so without this it would appear to fail for ever.
    fn add_suite_passes(&mut self) -> Result<()> {
        let sql = "SELECT test, suite FROM history_tests
                   WHERE project = $1 AND name IN ('(file)', '(suite)')";
        let placeholders: Vec<(TestKey, String)> =
            self.ledger.read(|tx| tx.all(sql, &[&self.project]))?;
        for (test, suite) in placeholders {
            let suite = TestKey::of_suite(&suite);
            if self.suites_that_ran.contains(&suite)
                && let Err(at) = self.tries.binary_search_by_key(&test, |it| it.test)
            {
                self.suite_of.insert(test, suite);
                let outcome = TestOutcome::Passed;
                self.tries.insert(at, Try { test, outcome, retried: false, duration_us: None });
            }
        }
        Ok(())
    }

    /// Writes the run and its pages in short transactions. Queries ignore the run until
    /// [`Self::make_visible`] succeeds.
    fn stage(
        &self,
        run: &FullRecordedRun,
        suites: &RecordedSuites,
        fingerprint: Digest,
    ) -> Result<RunNumber> {
        let (mut ran, mut test_set) = (0_u64, Digester::new("toki.roster/v1"));
        for (test, _) in
            Try::by_test(&self.tries).filter(|(_, it)| AggregateOutcome::of(it).has_run())
        {
            test_set.field(test.0.to_le_bytes());
            ran += 1;
        }
        let pages = pages::split(&self.tries);
        let mut batches = pages.chunks(PAGES_PER_TRANSACTION);
        let write = |tx: &mut Transaction<'_>, number, batch: &[&[Try]]| {
            batch.iter().try_for_each(|page| pages::write(tx, number, page))
        };
        let number = self.ledger.write(|tx| {
            tx.run(
                "INSERT INTO history_runs (fingerprint, project, at, platform, branch, conditions,
                                           state, results, ran, roster, about, suites)
                 VALUES ($1, $2, $3, coalesce($4, ''), coalesce($5, ''), $6, 'staged', $7, $8, $9, $10, $11)
                 ON CONFLICT (fingerprint) DO NOTHING",
                &[
                    &fingerprint,
                    &self.project,
                    &run.at,
                    &run.platform,
                    &run.branch,
                    &run.peer_key(),
                    &(self.tries.len() as u64),
                    &ran,
                    &test_set.finish().short(),
                    &Json(run),
                    &Packed(&suites.to_vec()[..]),
                ],
            )?;
            let staged = "SELECT run FROM history_runs WHERE fingerprint = $1";
            let number = tx.first(staged, &[&fingerprint])?.ok_or_else(expired_meanwhile)?;
            write(tx, number, batches.next().unwrap_or_default()).map(|()| number)
        })?;
        batches.try_for_each(|batch| self.ledger.write(|tx| write(tx, number, batch)))?;
        Ok(number)
    }

    /// Makes the staged run visible to queries, and stores the failure records of the cross-check.
    fn make_visible(
        &self,
        tx: &mut Transaction<'_>,
        number: RunNumber,
        CrossCheck { peer_key, peers, changed }: &CrossCheck,
    ) -> Result<Visibility> {
        lock(tx, &self.project)?;
        match tx.first::<String>("SELECT state FROM history_runs WHERE run = $1", &[&number])? {
            Some(state) if state == "staged" => {}
            Some(state) if state == "kept" => return Ok(Visibility::AlreadyVisible),
            _ => return Err(expired_meanwhile()),
        }
        let current_peers = "SELECT run FROM history_runs
                       WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC";
        if tx.all::<RunNumber>(current_peers, &[peer_key, &self.project])? != *peers {
            return Ok(Visibility::PeersChanged);
        }
        for (run, failures) in changed {
            tx.run(
                "INSERT INTO history_setbacks (run, bytes) VALUES ($1, $2)
                 ON CONFLICT (run) DO UPDATE SET bytes = excluded.bytes",
                &[run, &Packed(&failures[..])],
            )?;
        }
        tx.run("UPDATE history_runs SET state = 'kept' WHERE run = $1", &[&number])?;
        Ok(Visibility::MadeVisible)
    }
}

/// What [`RunImport::store`] did.
#[derive(PartialEq, Eq)]
pub(super) enum StoreOutcome {
    /// It added the run to history.
    Stored,
    /// History already had a run with this fingerprint.
    AlreadyStored,
    /// The run has no results, so nothing was stored.
    NoResults,
}

/// The result of trying to make a staged run visible.
enum Visibility {
    MadeVisible,
    /// A concurrent import of the same run was first.
    AlreadyVisible,
    /// The run is still staged, because its peers changed after the cross-check, which must be
    /// repeated.
    PeersChanged,
}

/// Locks the project's history. Every change to the state of one of its runs holds this lock.
pub(crate) fn lock(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run(
        "INSERT INTO history_projects (project) VALUES ($1) ON CONFLICT DO NOTHING",
        &[project],
    )?;
    tx.run("SELECT 1 FROM history_projects WHERE project = $1 FOR UPDATE", &[project])
}

/// Returns the error for a run that retention dropped while it was being stored.
fn expired_meanwhile() -> Problem {
    let message = "the run expired from test history while it was being stored";
    Problem::new(Code::LedgerUnavailable, message, "it is safe to try again")
}
