//! Stores a run's test results in history, atomically and at most once.

use std::collections::HashSet;

use toki_model::{
    AggregateOutcome, Code, Digest, Digester, FailureRecord, Problem, Project, RecordedRun, Result,
    RunNumber, TestKey, TestOutcome, TestRecord, Try,
};
use toki_wire::{CaseCounts, Ingested, ReportContext};

use super::{names::NameBuffer, packing::Packed, pages};
use crate::{
    Ledger,
    sql::{Json, Transaction},
};

/// The size at which buffered test names are saved early, to bound memory. A name without a result
/// appears in no query.
const NAME_BUFFER_BYTES: usize = 32 << 20;
const PAGES_PER_TRANSACTION: usize = 64;

/// The results of one run, collected before they are stored. Dropping it adds nothing to history.
pub struct RunImport<'a> {
    ledger: &'a Ledger,
    project: Project,
    tries: Vec<Try>,
    names: NameBuffer,
    /// The suites in which at least one test passed or failed.
    loaded: HashSet<TestKey>,
    counts: CaseCounts,
}

impl Ledger {
    /// Starts importing the results of one run of `project`.
    pub fn start_import(&self, project: Project) -> RunImport<'_> {
        let (tries, names, loaded, counts) = Default::default();
        RunImport { ledger: self, project, tries, names, loaded, counts }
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
            self.loaded.insert(TestKey::of(suite, ""));
        }
        if self.names.bytes > NAME_BUFFER_BYTES {
            self.names.save(self.ledger, &self.project)?;
        }
        Ok(())
    }

    /// Stores the results as a report whose bytes have the digest `contents`, unless history
    /// already has that report.
    pub fn finish(self, context: ReportContext, contents: Digest) -> Result<Ingested> {
        let ReportContext { source, commit, uncommitted, branch, platform, .. } = context;
        let ReportContext { configuration, run_id, machine, .. } = context;
        // The machine and the branch are not part of a report's identity.
        let files = (source, commit.as_ref().filter(|_| source.is_none()));
        let identity = (&self.project, contents, files, platform, &configuration, &run_id);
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
        Ok(Ingested { counts, repeated: self.store(&run, fingerprint)? })
    }

    /// Stores the run under `fingerprint`. Returns `true` if history already had it.
    pub(super) fn store(mut self, run: &RecordedRun, fingerprint: Digest) -> Result<bool> {
        const PUBLISHED: &str =
            "SELECT 1 FROM history_runs WHERE fingerprint = $1 AND state = 'kept'";
        let ledger = self.ledger;
        let is_published = ledger.read(|tx| tx.first::<()>(PUBLISHED, &[&fingerprint]))?.is_some();
        if is_published || self.tries.is_empty() {
            return Ok(is_published);
        }
        self.names.save(ledger, &self.project)?;
        self.tries.sort_by_key(|it| it.test);
        self.pass_loaded_suites()?;
        let number = self.stage(run, fingerprint)?;
        // Compare outside the write, to keep it short. The write checks that no peer has been added
        // since.
        loop {
            let cross_check = ledger.read(|tx| self.cross_check(tx, number, run.conditions()))?;
            if let Some(was_published) =
                ledger.write(|tx| self.publish(tx, number, &cross_check))?
            {
                return Ok(was_published);
            }
        }
    }

    /// Adds a pass for each suite that once failed as a whole and whose tests ran this time. No
    /// report states such a pass.
    fn pass_loaded_suites(&mut self) -> Result<()> {
        let sql = "SELECT test, suite FROM history_tests
                   WHERE project = $1 AND name IN ('(file)', '(suite)')";
        let known: Vec<(TestKey, String)> = self.ledger.read(|tx| tx.all(sql, &[&self.project]))?;
        let loaded = known.into_iter().filter(|(_, it)| self.loaded.contains(&TestKey::of(it, "")));
        for (test, _) in loaded {
            if let Err(at) = self.tries.binary_search_by_key(&test, |it| it.test) {
                let outcome = TestOutcome::Passed;
                self.tries.insert(at, Try { test, outcome, retried: false, duration_us: None });
            }
        }
        Ok(())
    }

    /// Writes the run and its pages in short transactions, hidden from queries until it is
    /// published.
    fn stage(&self, run: &RecordedRun, fingerprint: Digest) -> Result<RunNumber> {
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
                                           state, results, ran, roster, about)
                 VALUES ($1, $2, $3, coalesce($4, ''), coalesce($5, ''), $6, 'staged', $7, $8, $9, $10)
                 ON CONFLICT (fingerprint) DO NOTHING",
                &[
                    &fingerprint,
                    &self.project,
                    &run.at,
                    &run.platform,
                    &run.branch,
                    &run.conditions(),
                    &(self.tries.len() as u64),
                    &ran,
                    &test_set.finish().short(),
                    &Json(run),
                ],
            )?;
            let staged = "SELECT run FROM history_runs WHERE fingerprint = $1";
            let number = tx.first(staged, &[&fingerprint])?.ok_or_else(expired_meanwhile)?;
            write(tx, number, batches.next().unwrap_or_default()).map(|()| number)
        })?;
        batches.try_for_each(|batch| self.ledger.write(|tx| write(tx, number, batch)))?;
        Ok(number)
    }

    /// Checks the run's failures against its peers' results, and their failures against its
    /// results.
    fn cross_check(
        &self,
        tx: &mut Transaction<'_>,
        number: RunNumber,
        conditions: Option<Digest>,
    ) -> Result<CrossCheck> {
        let peers: Vec<(RunNumber, Option<Packed<Vec<FailureRecord>>>)> = tx.all(
            "SELECT run, bytes FROM history_runs LEFT JOIN history_setbacks USING (run)
             WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC",
            &[&conditions, &self.project],
        )?;
        let mut own = FailureRecord::all_in(number, &self.tries);
        let (mut changed, mut followed) = (Vec::new(), vec![false; own.len()]);
        for (peer, theirs) in &peers {
            let Some(Packed(theirs)) = theirs else { continue };
            for (failure, followed) in own.iter_mut().zip(&mut followed) {
                if let Some(earlier) = FailureRecord::find(theirs, failure.test) {
                    failure.follow(earlier);
                    *followed = true;
                }
            }
            let mut updated = theirs.clone();
            for failure in &mut updated {
                failure.compare_with_run(number, &self.tries);
            }
            if updated != *theirs {
                changed.push((*peer, updated));
            }
        }
        // Only a test's first failure under these conditions needs the results of every peer.
        let mut first: Vec<_> = own.iter_mut().zip(followed).filter(|(_, it)| !it).collect();
        for (peer, _) in &peers {
            first.retain(|(failure, _)| failure.passed_in.is_none());
            let tests: Vec<_> = first.iter().map(|(failure, _)| failure.test).collect();
            let tries = pages::of(tx, *peer, &tests)?;
            for (failure, _) in &mut first {
                failure.compare_with_run(*peer, &tries);
            }
        }
        if !own.is_empty() {
            changed.push((number, own));
        }
        Ok(CrossCheck { conditions, peers: peers.iter().map(|(peer, _)| *peer).collect(), changed })
    }

    /// Makes the staged run visible. Returns whether it had been published already, or `None` if
    /// its peers have changed and the cross-check must be repeated.
    fn publish(
        &self,
        tx: &mut Transaction<'_>,
        number: RunNumber,
        CrossCheck { conditions, peers, changed }: &CrossCheck,
    ) -> Result<Option<bool>> {
        lock(tx, &self.project)?;
        match tx.first::<String>("SELECT state FROM history_runs WHERE run = $1", &[&number])? {
            Some(state) if state == "staged" => {}
            Some(state) if state == "kept" => return Ok(Some(true)),
            _ => return Err(expired_meanwhile()),
        }
        let present = "SELECT run FROM history_runs
                       WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC";
        if tx.all::<RunNumber>(present, &[conditions, &self.project])? != *peers {
            return Ok(None);
        }
        for (run, failures) in changed {
            tx.run(
                "INSERT INTO history_setbacks (run, bytes) VALUES ($1, $2)
                 ON CONFLICT (run) DO UPDATE SET bytes = excluded.bytes",
                &[run, &Packed(&failures[..])],
            )?;
        }
        tx.run("UPDATE history_runs SET state = 'kept' WHERE run = $1", &[&number])?;
        Ok(Some(false))
    }
}

/// The result of comparing a new run with its peers: the runs under the same conditions.
struct CrossCheck {
    conditions: Option<Digest>,
    /// The peers that were compared, newest first.
    peers: Vec<RunNumber>,
    /// The failure records to store, for the new run and for each peer whose records changed.
    changed: Vec<(RunNumber, Vec<FailureRecord>)>,
}

/// Locks the project's history. Every change to the state of one of its runs holds this lock.
pub(super) fn lock(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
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
