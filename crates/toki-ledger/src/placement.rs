//! Decides whether any worker could run a request, at a cost that does not grow with the fleet.

use toki_model::{
    FullProfile, FullRequirements, Platform, Result, Selector, Timestamp, WorkerName,
};

use crate::sql::{Json, Transaction};

/// A worker's name and profile.
type Worker = (WorkerName, Json<FullProfile>);

/// Returns the platform on which the request would run, or as the inner error the reason why no
/// worker can run it.
///
/// It applies [`FullRequirements::place`] to the workers that are connected, or that were last seen
/// after `queued_at`.
pub(crate) fn place(
    tx: &mut Transaction<'_>,
    requirements: &FullRequirements,
    queued_at: Timestamp,
) -> Result<Result<Platform>> {
    let place_among =
        |fleet: &[Worker]| requirements.place(fleet.iter().map(|(name, it)| (name, &it.0)));
    if let Ok(platform) = place_among(&candidate_workers(tx, requirements, queued_at)?) {
        return Ok(Ok(platform));
    }
    // A refusal lists every worker's reason, so the sample is not enough.
    let all = "SELECT worker, profile FROM sessions WHERE presence <> 'gone' OR seen_at > $1";
    Ok(place_among(&tx.all(all, &[&queued_at])?))
}

/// Returns the workers that the request selects by name, or else one worker of each distinct
/// profile.
fn candidate_workers(
    tx: &mut Transaction<'_>,
    requirements: &FullRequirements,
    queued_at: Timestamp,
) -> Result<Vec<Worker>> {
    const NAMED: &str = "SELECT worker, profile FROM sessions
                         WHERE subject = $1 AND (presence <> 'gone' OR seen_at > $2)";
    const NEXT: &str = "SELECT kind, worker, profile FROM sessions
                        WHERE kind > $1 AND (presence <> 'gone' OR seen_at > $2) ORDER BY kind LIMIT 1";
    if let Some(Selector::Subject(subject)) = &requirements.selector {
        return tx.all(NAMED, &[subject, &queued_at]);
    }
    let (mut sample, mut after) = (Vec::new(), String::new());
    while let Some((kind, worker)) = tx.first::<(_, Worker)>(NEXT, &[&after, &queued_at])? {
        let is_enough =
            requirements.platform.is_some() && requirements.fits(&worker.0, &worker.1.0);
        sample.push(worker);
        if is_enough {
            break;
        }
        after = kind;
    }
    Ok(sample)
}
