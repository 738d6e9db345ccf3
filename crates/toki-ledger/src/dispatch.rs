//! Leases queued requests to idle workers, by the rules of [`FairQueue`], [`Roster`] and [`DelayQueue`].

use std::collections::BTreeMap;

use parking_lot::Mutex;
use toki_model::{
    Affinity, AttemptId, AttemptState, Choice, Costs, DelayQueue, Digest, FairQueue, Fence,
    LeaseId, LeaseTerms, Problem, Project, RequestId, Requirements, Result, Timestamp,
    WarmWorkspace, WorkerName, WorkerProfile,
};
use toki_wire::Assignment;

use crate::{
    Ledger, LedgerEvent, Session,
    admission::Filed,
    drains, queue, record, sessions,
    sql::{Json, Transaction},
    workspaces,
};

/// The most leases of one commit.
pub const DISPATCH_BATCH: usize = 256;

/// The most requests that one pass leaves waiting for a warm worker, which bounds its cost.
const MAX_PASSED_OVER: usize = 64;

/// The workers that are connected to this coordinator. It is never locked across a statement.
pub type Roster = Mutex<toki_model::WorkerIndex<Session>>;

#[derive(Debug)]
pub struct Dispatch {
    pub session: Session,
    pub assignment: Assignment,
}

impl Ledger {
    /// Starts all the attempts that it can in one commit, and marks their workers as taken.
    pub fn dispatch(&self, roster: &Roster) -> Result<Vec<Dispatch>> {
        let has_work = |tx: &mut Transaction<'_>| {
            let shares = queue::shares(tx)?;
            if !shares.is_empty() {
                heed_drains(tx, roster)?;
            }
            let roster = roster.lock();
            Ok(shares.iter().any(|stored| roster.nearest(&stored.share.needs, None).is_some()))
        };
        if !roster.lock().may_have_idle() || !self.read(has_work)? {
            return Ok(Vec::new());
        }
        Ok(self.write_and_dispatch(roster, |_| Ok(()))?.1)
    }

    /// What was leased to this process and has not begun, in case the first word of it was lost.
    pub fn unbegun(&self, session: &Session) -> Result<Option<Assignment>> {
        self.read(|tx| {
            let Some(id) = record::leased_to(tx, &session.worker)? else { return Ok(None) };
            let standing = record::load(tx, &id)?;
            let unbegun =
                standing.attempt.as_ref().filter(|attempt| attempt.state == AttemptState::Leased);
            match unbegun.map(|attempt| attempt.grant()) {
                Some(grant) if standing.check(&grant, &session.holder).is_ok() => {
                    let toolchain = needs(tx, &id)?.toolchain_digest;
                    assignment(Filed::load(tx, &id)?, id, grant, toolchain).map(Some)
                }
                _ => Ok(None),
            }
        })
    }

    /// Does `work` and then dispatches, in one commit.
    pub(crate) fn write_and_dispatch<T>(
        &self,
        roster: &Roster,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<(T, Vec<Dispatch>)> {
        let mut pass = Pass::new(self, roster);
        let written = self.write(|tx| {
            tx.lock_dispatch()?;
            let value = work(tx)?;
            pass.run(tx).map(|()| value)
        });
        if written.is_err() {
            // If it committed after all, the next pass finds them leased.
            pass.made.iter().for_each(|made| set_ready(roster, &made.session, true));
        }
        written.map(|value| (value, pass.made))
    }

    pub(crate) fn terms(&self, tx: &Transaction<'_>, session: &Session) -> LeaseTerms {
        LeaseTerms {
            id: LeaseId::from_bits(tx.random()),
            holder: session.holder.clone(),
            duration: self.policy.lease,
        }
    }
}

/// One walk along the queue.
struct Pass<'a> {
    ledger: &'a Ledger,
    roster: &'a Roster,
    made: Vec<Dispatch>,
    costs: BTreeMap<Project, Costs>,
    lines: Vec<(Project, Requirements, DelayQueue)>,
    passed_over: usize,
}

/// A share, and how far the pass has come in it.
struct Lane {
    stored: queue::Stored,
    /// The lap and number of the last request that was dealt with.
    after: (u64, u64),
    is_open: bool,
    has_changed: bool,
}

/// The next request of a lane.
struct Head {
    id: RequestId,
    place: (u64, u64),
    queued_at: Timestamp,
    deadline: Timestamp,
    filed: Filed,
}

enum Fate {
    Leased(WorkerName, Box<WorkerProfile>),
    /// It waits for a warm worker, or is queued no more.
    PassedOver,
    NoWorker,
}

impl<'a> Pass<'a> {
    fn new(ledger: &'a Ledger, roster: &'a Roster) -> Self {
        let (made, costs, lines) = Default::default();
        Self { ledger, roster, made, costs, lines, passed_over: 0 }
    }

    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<()> {
        heed_drains(tx, self.roster)?;
        let mut lanes: Vec<_> = queue::shares(tx)?.into_iter().map(|it| self.lane(it)).collect();
        let mut turn = lanes.iter().map(|lane| lane.stored.share.turn).max().unwrap_or(0);
        while self.made.len() < DISPATCH_BATCH
            && self.roster.lock().may_have_idle()
            && let Some(lane) = Lane::next(&mut lanes)
        {
            let Some(head) = lane.head(tx)? else {
                lane.is_open = false;
                continue;
            };
            lane.after = head.place;
            match self.offer(tx, head, &lane.stored.share.needs)? {
                Fate::NoWorker => lane.is_open = false,
                Fate::PassedOver => {}
                Fate::Leased(worker, profile) => {
                    let served = lane.serve();
                    turn += 1;
                    for Lane { stored, has_changed, .. } in &mut lanes {
                        stored.share.pass(&served, &worker, &profile, turn);
                        *has_changed |= stored.share.turn == turn;
                    }
                }
            }
        }
        lanes.iter().try_for_each(|lane| lane.save(tx))
    }

    fn lane(&self, stored: queue::Stored) -> Lane {
        let is_open = self.roster.lock().nearest(&stored.share.needs, None).is_some();
        Lane { stored, after: (0, 0), is_open, has_changed: false }
    }

    fn offer(
        &mut self,
        tx: &mut Transaction<'_>,
        head: Head,
        needs: &Requirements,
    ) -> Result<Fate> {
        let sought = WarmWorkspace::sought_by(&head.filed.request, head.filed.origin.checkout);
        loop {
            let Some(choice) = self.roster.lock().nearest(needs, sought.as_ref()) else {
                return Ok(Fate::NoWorker);
            };
            if choice.nearness == Affinity::Cold
                && sought.is_some()
                && self.should_wait(tx, &head, needs)?
            {
                self.passed_over += 1;
                return Ok(Fate::PassedOver);
            }
            if sessions::lock(tx, &choice.handle)?
                && record::leased_to(tx, &choice.worker)?.is_none()
            {
                return self.lease(tx, head, needs, sought.as_ref(), choice);
            }
            set_ready(self.roster, &choice.handle, false);
        }
    }

    /// Whether waiting for a warm worker costs less than a cold build on an idle one.
    fn should_wait(
        &mut self,
        tx: &mut Transaction<'_>,
        head: &Head,
        needs: &Requirements,
    ) -> Result<bool> {
        let project = &head.filed.request.project;
        let costs = self.costs(tx, project)?;
        if costs.rebuild().is_zero() || self.passed_over >= MAX_PASSED_OVER {
            return Ok(false);
        }
        let now = tx.now()?;
        let known = self.lines.iter().position(|line| (&line.0, &line.1) == (project, needs));
        let at = known.unwrap_or(self.lines.len());
        if known.is_none() {
            let mut holders = workspaces::holders(tx, project)?;
            let roster = self.roster.lock();
            holders.retain(|(name, profile, _)| {
                needs.fits(name, &profile.0) && !roster.is_ready(name)
            });
            let line = DelayQueue::new(costs, holders.into_iter().map(|(.., due)| due), now);
            self.lines.push((project.clone(), needs.clone(), line));
        }
        Ok(self.lines[at].2.admits(now.since(head.queued_at), head.deadline.since(head.queued_at)))
    }

    fn lease(
        &mut self,
        tx: &mut Transaction<'_>,
        Head { id, filed, queued_at, .. }: Head,
        needs: &Requirements,
        sought: Option<&WarmWorkspace>,
        Choice { worker, handle: session, profile, nearness }: Choice<Session>,
    ) -> Result<Fate> {
        let (random, terms) = (tx.random(), self.ledger.terms(tx, &session));
        let granted = record::amend(tx, &id, |standing, now| {
            Some((standing.dispatch(attempt_id(now, random), worker.clone(), terms, now)?, now))
        })?;
        let Some((grant, now)) = granted else { return Ok(Fate::PassedOver) };
        let waited = now.since(queued_at);
        tx.happened.push(LedgerEvent::Dispatched { waited, nearness: sought.map(|_| nearness) });

        let project = filed.request.project.clone();
        let due_at = now + self.costs(tx, &project)?.run(nearness > Affinity::Cold);
        let toolchain_digest = needs.toolchain_on(&profile).or(needs.toolchain_digest);
        let fixed = Json(Requirements { toolchain_digest, ..needs.clone() });
        tx.run(
            "UPDATE requests SET needs = $2, due_at = $3 WHERE id = $1",
            &[&id, &fixed, &due_at],
        )?;

        let assignment = assignment(filed, id, grant, needs.toolchain_digest)?;
        self.made.push(Dispatch { session, assignment });
        let machine = worker.subject();
        let warm = {
            let mut roster = self.roster.lock();
            roster.take(&worker, sought);
            sought.map(|_| roster.warm(&machine).to_vec())
        };
        warm.map_or(Ok(()), |warm| workspaces::note(tx, &machine, &project, &warm))?;
        Ok(Fate::Leased(worker, Box::new(profile)))
    }

    fn costs(&mut self, tx: &mut Transaction<'_>, project: &Project) -> Result<Costs> {
        if !self.costs.contains_key(project) {
            self.costs.insert(project.clone(), workspaces::costs(tx, project)?);
        }
        Ok(self.costs[project])
    }
}

impl Lane {
    fn next(lanes: &mut [Self]) -> Option<&mut Self> {
        let open = lanes.iter().enumerate().filter(|(_, lane)| lane.is_open);
        let next = FairQueue::next(open.map(|(index, lane)| (index, &lane.stored.share)))?;
        lanes.get_mut(next)
    }

    fn head(&self, tx: &mut Transaction<'_>) -> Result<Option<Head>> {
        let found = tx.first(
            "SELECT id, lap, seq, queued_at, queue_deadline, subject, origin, chain, submitted_at, body
             FROM requests WHERE state = 'queued' AND share = $1 AND (lap, seq) > ($2, $3)
             ORDER BY lap, seq LIMIT 1",
            &[&self.stored.id, &self.after.0, &self.after.1],
        )?;
        Ok(found.map(|(id, place, queued_at, deadline, filed)| Head {
            id,
            place,
            queued_at,
            deadline,
            filed,
        }))
    }

    /// Notes that the last head was leased, and gives the share as it then is.
    fn serve(&mut self) -> FairQueue {
        let queue::Stored { lap, share, .. } = &mut self.stored;
        (*lap, share.queued) = (self.after.0.max(*lap), share.queued.saturating_sub(1));
        self.is_open = share.queued > 0;
        share.clone()
    }

    fn save(&self, tx: &mut Transaction<'_>) -> Result<()> {
        let queue::Stored { id, lap, share } = &self.stored;
        if !self.has_changed || share.queued == 0 {
            return Ok(());
        }
        let sql = "UPDATE shares SET turn = $2, served = $3, lap = $4 WHERE share = $1";
        tx.run(sql, &[id, &share.turn, &share.served, lap])
    }
}

fn heed_drains(tx: &mut Transaction<'_>, roster: &Roster) -> Result<()> {
    let drained = drains::all(tx)?.into_iter().collect();
    roster.lock().set_drained(drained);
    Ok(())
}

/// Unless another connection has taken the session's place.
fn set_ready(roster: &Roster, session: &Session, is_ready: bool) {
    let mut roster = roster.lock();
    if roster.handle(&session.worker) == Some(session) {
        roster.set_ready(&session.worker, is_ready);
    }
}

/// It starts with the second, so that the indexes of attempts, logs and receipts grow at their
/// ends, and a long history makes no write dearer. The other 64 bits are random.
fn attempt_id(now: Timestamp, random: u128) -> AttemptId {
    let second = u128::from(now.0.unsigned_abs() / 1000);
    AttemptId::from_bits(second << 64 | random >> 64)
}

pub(crate) fn needs(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Requirements> {
    tx.one("SELECT needs FROM requests WHERE id = $1", &[id]).map(|Json(needs)| needs)
}

/// Holds every later attempt to these tools. The request is locked.
pub(crate) fn fix_toolchain(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    digest: Digest,
) -> Result<()> {
    let needs = needs(tx, id)?;
    if needs.toolchain_digest == Some(digest) {
        return Ok(());
    }
    let needs = Requirements { toolchain_digest: Some(digest), ..needs };
    tx.run("UPDATE requests SET needs = $2 WHERE id = $1", &[id, &Json(needs)])
}

fn assignment(
    filed: Filed,
    id: RequestId,
    grant: Fence,
    toolchain: Option<Digest>,
) -> Result<Assignment> {
    let request = serde_json::value::to_raw_value(&filed.request).map_err(Problem::internal)?;
    Ok(Assignment {
        id,
        grant,
        request,
        terminal: filed.origin.terminal,
        toolchain,
        packs: filed.chain,
    })
}
