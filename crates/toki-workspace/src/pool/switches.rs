//! What a workspace loses by going back and forth between branches, and when that has paid for a
//! second one.
//!
//! A new workspace starts cold, since output cannot be copied between paths. So a project gets one
//! only after the switching has cost as much as that will, which is never over twice the best.

use std::time::Duration;

use toki_model::ObjectId;

/// How many commits a workspace remembers having held.
const REMEMBERED: usize = 16;

/// The least [distance](crate::source::Listing::distance) between two branches: ten changed files.
/// Worktrees that are nearer than that do better to share.
pub(crate) const FAR: usize = 20;

/// The time that one workspace has lost to switches between distant branches.
#[derive(Default)]
pub(crate) struct SwitchCost {
    /// Its longest run, which stands for a cold one.
    pub(crate) longest: Duration,
    /// Its last run that was no return, unless that was the longest.
    usual: Duration,
    wasted: Duration,
    /// The commits that it has held. The last is the present one.
    commits: Vec<ObjectId>,
}

/// One command's use of a workspace.
pub(crate) struct WorkspaceUse {
    pub(crate) commit: Option<ObjectId>,
    /// Whether it took the workspace back to a far branch.
    pub(crate) is_far_return: bool,
}

impl SwitchCost {
    pub(crate) fn after(longest: Duration) -> Self {
        Self { longest, ..Self::default() }
    }

    /// Whether the workspace has held this commit, and has gone to another since.
    pub(crate) fn has_left(&self, commit: Option<&ObjectId>) -> bool {
        let earlier = self.commits.split_last().map_or(&[][..], |(_, earlier)| earlier);
        commit.is_some_and(|commit| earlier.contains(commit))
    }

    /// Whether the returns have wasted a cold run's time. If so, the count starts again.
    pub(crate) fn pays_for_another(&mut self) -> bool {
        let has_paid = self.wasted > self.longest;
        if has_paid {
            self.wasted = Duration::ZERO;
        }
        has_paid
    }

    pub(crate) fn note(
        &mut self,
        WorkspaceUse { commit, is_far_return }: WorkspaceUse,
        took: Duration,
    ) {
        if is_far_return {
            self.wasted += took.saturating_sub(self.usual);
        } else if took < self.longest {
            self.usual = took;
        }
        self.longest = self.longest.max(took);
        self.commits.retain(|held| Some(held) != commit.as_ref());
        self.commits.extend(commit);
        self.commits.drain(..self.commits.len().saturating_sub(REMEMBERED));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_that_returns_add_counts_towards_another_workspace() {
        let [main, branch] = ["a", "b"].map(|digit| digit.repeat(40).parse::<ObjectId>().unwrap());
        let mut cost = SwitchCost::default();
        let mut run = |commit: &ObjectId, seconds| {
            let is_far_return = cost.has_left(Some(commit));
            let usage = WorkspaceUse { commit: Some(commit.clone()), is_far_return };
            cost.note(usage, Duration::from_secs(seconds));
            cost.pays_for_another()
        };
        let first = [(&main, 40), (&branch, 20), (&branch, 5), (&branch, 5)];
        assert_eq!(first.map(|(commit, seconds)| run(commit, seconds)), [false; 4]);
        let returns = [&main, &branch, &main, &branch].map(|commit| run(commit, 20));
        assert_eq!(returns, [false, false, true, false]);
    }
}
