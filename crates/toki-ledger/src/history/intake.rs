//! Takes a run's results in: all of them or none, and once.

use std::collections::HashSet;

use toki_model::{
    AggregateOutcome, Code, Digest, Digester, FailureRecord, Problem, Project, RecordedRun, Result,
    RunNumber, TestKey, TestOutcome, TestRecord, Try,
};
use toki_wire::{CaseCounts, Ingested, ReportContext};

use super::{names::Unsaved, packing::Packed, pages};
use crate::{
    Ledger,
    sql::{Json, Transaction},
};

/// The names of a larger run are saved as they come. With no result beside it a name shows nowhere.
const UNSAVED_BYTES: usize = 32 << 20;
const PAGES_PER_TRANSACTION: usize = 64;

/// A run's results so far. Dropping it adds nothing to history.
pub struct Intake<'a> {
    ledger: &'a Ledger,
    project: Project,
    tries: Vec<Try>,
    names: Unsaved,
    /// The suites in which a test passed or failed.
    loaded: HashSet<TestKey>,
    counts: CaseCounts,
}

impl Ledger {
    /// Starts on a report.
    pub fn intake(&self, project: Project) -> Intake<'_> {
        let (tries, names, loaded, counts) = Default::default();
        Intake { ledger: self, project, tries, names, loaded, counts }
    }
}

impl Intake<'_> {
    pub fn add(&mut self, suite: &str, case: &TestRecord) -> Result<()> {
        let test = TestKey::of(suite, &case.name);
        self.counts.count(case);
        self.tries.extend(Try::all_of(test, case));
        self.names.add(test, suite, &case.name);
        if matches!(case.outcome, TestOutcome::Passed | TestOutcome::Failed) {
            self.loaded.insert(TestKey::of(suite, ""));
        }
        if self.names.bytes > UNSAVED_BYTES {
            self.names.save(self.ledger, &self.project)?;
        }
        Ok(())
    }

    /// Adds the report whose bytes have the digest `contents`, unless history has it already.
    pub fn finish(self, context: ReportContext, contents: Digest) -> Result<Ingested> {
        let ReportContext { source, commit, uncommitted, branch, platform, .. } = context;
        let ReportContext { configuration, run_id, machine, .. } = context;
        // Which machine sends a report, and under which branch, does not make it another.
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

    /// Says whether history had the run already.
    pub(super) fn store(mut self, run: &RecordedRun, fingerprint: Digest) -> Result<bool> {
        const KEPT: &str = "SELECT 1 FROM history_runs WHERE fingerprint = $1 AND state = 'kept'";
        let ledger = self.ledger;
        let is_kept = ledger.read(|tx| tx.first::<()>(KEPT, &[&fingerprint]))?.is_some();
        if is_kept || self.tries.is_empty() {
            return Ok(is_kept);
        }
        self.names.save(ledger, &self.project)?;
        self.tries.sort_by_key(|it| it.test);
        self.pass_loaded_suites()?;
        let number = self.stage(run, fingerprint)?;
        // The reading is done outside the write, which then checks that no peer has come since.
        loop {
            let hearing = ledger.read(|tx| self.hear(tx, number, run.conditions()))?;
            if let Some(was_kept) = ledger.write(|tx| self.publish(tx, number, &hearing))? {
                return Ok(was_kept);
            }
        }
    }

    /// A suite that once failed as a whole passes by running its tests, though no report says so.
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

    fn stage(&self, run: &RecordedRun, fingerprint: Digest) -> Result<RunNumber> {
        let (mut ran, mut roster) = (0_u64, Digester::new("toki.roster/v1"));
        for (test, _) in
            Try::by_test(&self.tries).filter(|(_, it)| AggregateOutcome::of(it).has_run())
        {
            roster.field(test.0.to_le_bytes());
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
                    &roster.finish().short(),
                    &Json(run),
                ],
            )?;
            let staged = "SELECT run FROM history_runs WHERE fingerprint = $1";
            let number = tx.first(staged, &[&fingerprint])?.ok_or_else(dropped)?;
            write(tx, number, batches.next().unwrap_or_default()).map(|()| number)
        })?;
        batches.try_for_each(|batch| self.ledger.write(|tx| write(tx, number, batch)))?;
        Ok(number)
    }

    /// Sets the run's failures against its peers' results, and theirs against its own.
    fn hear(
        &self,
        tx: &mut Transaction<'_>,
        number: RunNumber,
        conditions: Option<Digest>,
    ) -> Result<Hearing> {
        let peers: Vec<(RunNumber, Option<Packed<Vec<FailureRecord>>>)> = tx.all(
            "SELECT run, bytes FROM history_runs LEFT JOIN history_setbacks USING (run)
             WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC",
            &[&conditions, &self.project],
        )?;
        let mut own = FailureRecord::all_in(number, &self.tries);
        let (mut amended, mut followed) = (Vec::new(), vec![false; own.len()]);
        for (peer, theirs) in &peers {
            let Some(Packed(theirs)) = theirs else { continue };
            for (setback, followed) in own.iter_mut().zip(&mut followed) {
                if let Some(earlier) = FailureRecord::find(theirs, setback.test) {
                    setback.follow(earlier);
                    *followed = true;
                }
            }
            let mut heard = theirs.clone();
            heard.iter_mut().for_each(|setback| setback.hear(number, &self.tries));
            if heard != *theirs {
                amended.push((*peer, heard));
            }
        }
        // Only a test's first failure under these conditions has to ask every peer.
        let mut first: Vec<_> = own.iter_mut().zip(followed).filter(|(_, it)| !it).collect();
        for (peer, _) in &peers {
            first.retain(|(setback, _)| setback.passed_in.is_none());
            let tests: Vec<_> = first.iter().map(|(setback, _)| setback.test).collect();
            let tries = pages::of(tx, *peer, &tests)?;
            first.iter_mut().for_each(|(setback, _)| setback.hear(*peer, &tries));
        }
        amended.extend((!own.is_empty()).then_some((number, own)));
        Ok(Hearing { conditions, peers: peers.iter().map(|(peer, _)| *peer).collect(), amended })
    }

    /// Says whether the run was published already; none if the hearing is out of date.
    fn publish(
        &self,
        tx: &mut Transaction<'_>,
        number: RunNumber,
        Hearing { conditions, peers, amended }: &Hearing,
    ) -> Result<Option<bool>> {
        lock(tx, &self.project)?;
        match tx.first::<String>("SELECT state FROM history_runs WHERE run = $1", &[&number])? {
            Some(state) if state == "staged" => {}
            Some(state) if state == "kept" => return Ok(Some(true)),
            _ => return Err(dropped()),
        }
        let present = "SELECT run FROM history_runs
                       WHERE conditions = $1 AND project = $2 AND state = 'kept' ORDER BY run DESC";
        if tx.all::<RunNumber>(present, &[conditions, &self.project])? != *peers {
            return Ok(None);
        }
        for (run, setbacks) in amended {
            tx.run(
                "INSERT INTO history_setbacks (run, bytes) VALUES ($1, $2)
                 ON CONFLICT (run) DO UPDATE SET bytes = excluded.bytes",
                &[run, &Packed(&setbacks[..])],
            )?;
        }
        tx.run("UPDATE history_runs SET state = 'kept' WHERE run = $1", &[&number])?;
        Ok(Some(false))
    }
}

/// What a new run and its peers, the runs under the same conditions, say of each other's failures.
struct Hearing {
    conditions: Option<Digest>,
    peers: Vec<RunNumber>,
    amended: Vec<(RunNumber, Vec<FailureRecord>)>,
}

/// Whoever changes the state of one of a project's runs holds this.
pub(super) fn lock(tx: &mut Transaction<'_>, project: &Project) -> Result<()> {
    tx.run(
        "INSERT INTO history_projects (project) VALUES ($1) ON CONFLICT DO NOTHING",
        &[project],
    )?;
    tx.run("SELECT 1 FROM history_projects WHERE project = $1 FOR UPDATE", &[project])
}

fn dropped() -> Problem {
    let message = "the run's time in history ran out while it was being stored";
    Problem::new(Code::LedgerUnavailable, message, "asking again is safe")
}
