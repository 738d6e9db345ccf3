//! Gets a command a slot, with the nearest build output that there is: its own, a clone or a seed.

use toki_model::{Problem, Result, Start};

use crate::{
    cloning::{self, CloneOptions},
    plan::Plan,
    pool::{Claim, Granted, Origin, Workspaces},
    seed,
    source::Listing,
};

impl Workspaces {
    /// Claims a slot, which has a record unless it must start empty. Fills in `listing` if the choice
    /// needs one.
    pub(crate) fn claim(&self, plan: &Plan, listing: &mut Option<Listing>) -> Result<Claim> {
        let mut may_clone = true;
        loop {
            let filled = match self.grant(plan, listing, may_clone)? {
                Granted::Ready(claim) => return Ok(claim),
                Granted::ToClone(claim, origin) => clone_into(claim, &origin, plan),
                Granted::ToFill(claim) => fill(claim, plan),
            };
            match filled {
                Ok(claim) => return Ok(claim),
                Err(problem) => tracing::warn!("cannot clone a workspace: {problem}"),
            }
            may_clone = false;
        }
    }
}

/// Gives a slot a seed, or else what a workspace with other variables has that does not depend on
/// them.
fn fill(mut claim: Claim, plan: &Plan) -> Result<Claim> {
    match seed::download(&mut claim, plan) {
        Ok(true) => return Ok(claim),
        Ok(false) => {}
        Err(problem) => tracing::warn!("cannot use a seed: {problem}"),
    }
    claim.empty()?;
    match claim.label.as_ref().and_then(|label| claim.pool.hold_similar(label)) {
        Some(origin) => clone_into(claim, &origin, plan),
        None => Ok(claim),
    }
}

fn clone_into(mut claim: Claim, origin: &Origin, plan: &Plan) -> Result<Claim> {
    let Some(label) = &mut claim.label else { return Ok(claim) };
    let conflict = label.key.variable_conflict(&origin.label.key);
    let options = CloneOptions {
        kept: plan.kept_paths(),
        with_nested: true,
        other_variables: conflict.as_deref(),
    };
    let cloned = cloning::clone(&origin.slot, &claim.slot, &options)?;
    if !origin.is_trusted() {
        return Err(Problem::internal("it was discarded meanwhile"));
    }
    let has_secret = label.lineage.has_seen_secret;
    label.lineage.clone_from(&origin.label.lineage);
    label.lineage.has_seen_secret |= has_secret;
    if label.key.conflict(&origin.label.key).is_some() {
        label.lineage.kinds.clear();
    }
    claim.record = Some(cloned.record);
    if cloned.unit_count > 0 {
        (claim.start, claim.invalidated) = (Start::Cloned, cloned.invalidated);
    }
    Ok(claim)
}
