//! The transitions of a group, whose state follows from those of its members.

use super::Lifecycle;
use crate::{Attempt, AttemptId, AttemptState, LeaseId, Member, Problem, RequestState, Timestamp};

impl Lifecycle {
    /// The queue deadline of a group, which expires only when a member does.
    pub const NEVER: Timestamp = Timestamp(i64::MAX);

    /// Brings a group up to date with its members. If it becomes `completed`, and only then, the
    /// caller must publish its receipt in the same transaction.
    ///
    /// A group has one attempt for each time that it leaves the queue, which gets `new_ids` and holds
    /// no lease. It ends when no member is active, in the worst of their states.
    pub fn follow_members(
        &mut self,
        members: &[(Member, Self)],
        new_ids: (AttemptId, LeaseId),
        now: Timestamp,
    ) {
        use RequestState::*;
        if self.state == Cancelled {
            return self.end_group_attempt(AttemptState::Stopped, now);
        } else if self.state.is_final() {
            return;
        }
        let running = members.iter().find(|(_, member)| member.state == Running);
        if let (Queued, Some(first)) = (self.state, running.and_then(|it| it.1.attempt.as_ref())) {
            (self.state, self.epoch) = (Running, self.epoch.next());
            self.attempt = Some(Attempt {
                id: new_ids.0,
                worker: first.worker.clone(),
                lease: new_ids.1,
                epoch: self.epoch,
                state: AttemptState::Begun,
                dispatched_at: now,
                began_at: Some(now),
                ended_at: None,
            });
        }
        let worst =
            [Running, Queued, Indeterminate, Cancelled, Refused, Failed, Expired, Completed]
                .into_iter()
                .find_map(|state| members.iter().find(|(_, member)| member.state == state));
        let Some((which, worst)) = worst else { return };
        if worst.state.is_active() {
            // A build that was lost has reported after all, and its shards go on.
            if let (Indeterminate, Some(attempt)) = (self.state, &mut self.attempt) {
                (self.state, self.problem) = (Running, None);
                (attempt.state, attempt.ended_at) = (AttemptState::Begun, None);
            }
            return;
        }
        let name_member =
            |why: Problem| Problem { message: format!("{which}: {}", why.message), ..why };
        (self.state, self.problem) = (worst.state, worst.problem.clone().map(name_member));

        let may_report =
            |it: &Self| it.attempt.as_ref().is_some_and(|it| it.state == AttemptState::Lost);
        let ending = match self.state {
            Completed => AttemptState::Finished,
            Indeterminate if members.iter().any(|it| may_report(&it.1)) => AttemptState::Lost,
            Indeterminate => AttemptState::Unknown,
            Cancelled => AttemptState::Stopped,
            _ => AttemptState::Failed,
        };
        self.end_group_attempt(ending, now);
    }

    /// Ends the group's attempt in `state`, unless it has ended in that or in a state that stays.
    fn end_group_attempt(&mut self, state: AttemptState, now: Timestamp) {
        let current = self.attempt.as_ref().map(|attempt| attempt.state);
        if matches!(current, Some(AttemptState::Begun | AttemptState::Lost))
            && current != Some(state)
        {
            self.release(state, now);
        }
    }
}
