//! Whether any worker could take a request, at a cost that does not grow with the fleet.

use toki_model::{Platform, Requirements, Result, Selector, Timestamp, WorkerName, WorkerProfile};

use crate::sql::{Json, Transaction};

type Member = (WorkerName, Json<WorkerProfile>);

/// [`Requirements::place`], among the workers that a request queued at that time may count on.
pub(crate) fn place(
    tx: &mut Transaction<'_>,
    needs: &Requirements,
    queued_at: Timestamp,
) -> Result<Result<Platform>> {
    let among = |fleet: &[Member]| needs.place(fleet.iter().map(|(name, it)| (name, &it.0)));
    if let Ok(platform) = among(&sample(tx, needs, queued_at)?) {
        return Ok(Ok(platform));
    }
    // A refusal gives every worker's reason.
    let all = "SELECT worker, profile FROM sessions WHERE presence <> 'gone' OR seen_at > $1";
    Ok(among(&tx.all(all, &[&queued_at])?))
}

/// The workers that the request names, or else one for each distinct profile.
fn sample(
    tx: &mut Transaction<'_>,
    needs: &Requirements,
    queued_at: Timestamp,
) -> Result<Vec<Member>> {
    const NAMED: &str = "SELECT worker, profile FROM sessions
                         WHERE subject = $1 AND (presence <> 'gone' OR seen_at > $2)";
    const NEXT: &str = "SELECT kind, worker, profile FROM sessions
                        WHERE kind > $1 AND (presence <> 'gone' OR seen_at > $2) ORDER BY kind LIMIT 1";
    if let Some(Selector::Subject(subject)) = &needs.selector {
        return tx.all(NAMED, &[subject, &queued_at]);
    }
    let (mut sample, mut after) = (Vec::new(), String::new());
    while let Some((kind, member)) = tx.first::<(_, Member)>(NEXT, &[&after, &queued_at])? {
        let settles_it = needs.platform.is_some() && needs.fits(&member.0, &member.1.0);
        sample.push(member);
        if settles_it {
            break;
        }
        after = kind;
    }
    Ok(sample)
}
