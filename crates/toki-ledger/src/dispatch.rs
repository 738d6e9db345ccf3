//! Leases the oldest request that an idle worker can take to the warmest such worker.

use std::cmp::Reverse;

use toki_model::{
    AttemptId, AttemptState, Digest, Fence, LeaseId, Nearness, Needs, Problem, Profile, RequestId,
    Result, Terms, Warm,
};
use toki_wire::Assignment;

use crate::{
    Happening, Ledger, Session,
    admission::Filed,
    drains, record, sessions,
    sql::{Json, Transaction},
};

/// A worker that is connected to this coordinator and says that it wants work.
#[derive(Clone, Copy, Debug)]
pub struct Idle<'a> {
    pub session: &'a Session,
    pub profile: &'a Profile,
    pub warm: &'a [Warm],
}

#[derive(Debug)]
pub struct Dispatch {
    pub session: Session,
    pub assignment: Assignment,
}

impl Ledger {
    /// Starts at most one attempt.
    pub fn dispatch(&self, idle: &[Idle<'_>]) -> Result<Option<Dispatch>> {
        if idle.is_empty() || self.read(queue_heads)?.is_empty() {
            return Ok(None);
        }
        self.write(|tx| self.dispatch_in(tx, idle))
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

    pub(crate) fn dispatch_in(
        &self,
        tx: &mut Transaction<'_>,
        idle: &[Idle<'_>],
    ) -> Result<Option<Dispatch>> {
        // A head may have expired or gone elsewhere, and then the queue has another.
        while let Some((id, filed, Idle { session, profile, warm })) = next_pair(tx, idle)? {
            let (attempt, terms) = (AttemptId::from_bits(tx.random()), self.terms(tx, session));
            let (left, grant) = record::amend(tx, &id, |standing, now| {
                let left = standing.queue_deadline.since(now);
                (left, standing.dispatch(attempt, session.worker.clone(), terms, now))
            })?;
            if let Some(grant) = grant {
                tx.happened.push(Happening::dispatched(&filed, left, warm));
                let needs = needs(tx, &id)?;
                let required = needs.toolchain_digest;
                if let Some(offered) = needs.toolchain_on(profile) {
                    fix_toolchain(tx, &id, needs, offered)?;
                }
                let assignment = assignment(filed, id, grant, required)?;
                return Ok(Some(Dispatch { session: session.clone(), assignment }));
            }
        }
        Ok(None)
    }

    pub(crate) fn terms(&self, tx: &Transaction<'_>, session: &Session) -> Terms {
        Terms {
            id: LeaseId::from_bits(tx.random()),
            holder: session.holder.clone(),
            duration: self.policy.lease,
        }
    }
}

/// The oldest request that a free worker can take, and the warmest such worker, which it locks.
fn next_pair<'a>(
    tx: &mut Transaction<'_>,
    idle: &[Idle<'a>],
) -> Result<Option<(RequestId, Filed, Idle<'a>)>> {
    if idle.is_empty() {
        return Ok(None);
    }
    tx.lock_dispatch()?;
    let drained = drains::all(tx)?;
    for (id, needs) in queue_heads(tx)? {
        let mut fitting: Vec<_> =
            idle.iter().filter(|idle| needs.fits(&idle.session.worker, idle.profile)).collect();
        fitting.retain(|idle| !drained.contains(&idle.session.worker.subject()));
        if fitting.is_empty() {
            continue;
        }
        let filed = Filed::load(tx, &id)?;
        if let Some(sought) = Warm::sought_by(&filed.request, filed.origin.checkout) {
            fitting.sort_by_key(|idle| Reverse(Nearness::of(idle.warm, &sought)));
        }
        for &chosen @ Idle { session, .. } in fitting {
            if sessions::lock(tx, session)? && record::leased_to(tx, &session.worker)?.is_none() {
                return Ok(Some((id, filed, chosen)));
            }
        }
    }
    Ok(None)
}

/// For each distinct need in the queue, the oldest request that has it; oldest first, and those of low
/// priority last. It costs one index look-up for each, however long the queue is.
fn queue_heads(tx: &mut Transaction<'_>) -> Result<Vec<(RequestId, Needs)>> {
    const NEXT: &str =
        "SELECT seq, id, needs, needs FROM requests WHERE state = 'queued' AND needs > $1
                        ORDER BY needs, seq LIMIT 1";
    let (mut heads, mut after) = (Vec::new(), String::new());
    while let Some((seq, id, Json(needs), text)) = tx.first::<(u64, _, _, _)>(NEXT, &[&after])? {
        heads.push((seq, id, needs));
        after = text;
    }
    heads.sort_by_key(|(seq, _, needs): &(_, _, Needs)| (needs.low_priority, *seq));
    Ok(heads.into_iter().map(|(_, id, needs)| (id, needs)).collect())
}

pub(crate) fn needs(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Needs> {
    tx.one("SELECT needs FROM requests WHERE id = $1", &[id]).map(|Json(needs)| needs)
}

/// Holds every later attempt to these tools. The request is locked.
pub(crate) fn fix_toolchain(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    needs: Needs,
    digest: Digest,
) -> Result<()> {
    if needs.toolchain_digest == Some(digest) {
        return Ok(());
    }
    let needs = Needs { toolchain_digest: Some(digest), ..needs };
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
