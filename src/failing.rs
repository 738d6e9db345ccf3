//! Lists failing tests without those of branches that have been deleted and edits that have been
//! discarded. Only a checkout can tell, since the coordinator has no repository.

use std::collections::HashMap;

use toki_model::{RecordedRun, RelativePath, Result};
use toki_wire::{FailingTest, TestQuery};

use crate::{connection::Connection, home::Home, project::LocalProject};

/// Returns the failing tests that the query selects. Given a checkout, they are those that its
/// repository still has.
pub(crate) async fn failing_tests(
    connection: &Connection,
    home: &Home,
    here: Option<&LocalProject>,
    query: &TestQuery,
) -> Result<Vec<FailingTest>> {
    let unlimited = TestQuery { limit: None, ..query.clone() };
    let mut tests = connection.call(async |client| client.failing_tests(&unlimited).await).await?;
    if let Some(here) = here {
        here.drop_abandoned(home, &mut tests);
    }
    tests.truncate(query.limit.map_or(usize::MAX, |limit| limit as usize));
    Ok(tests)
}

impl LocalProject {
    /// Drops the tests whose latest failure was on something that the repository no longer has. A test
    /// stays if Git cannot tell.
    pub(crate) fn drop_abandoned(&self, home: &Home, tests: &mut Vec<FailingTest>) {
        let mut known = HashMap::new();
        tests.retain(|FailingTest { latest, .. }| {
            let key =
                (latest.branch.clone(), latest.commit.clone(), latest.uncommitted, latest.ingested);
            !*known.entry(key).or_insert_with(|| self.has_abandoned(home, latest).unwrap_or(false))
        });
    }

    fn has_abandoned(&self, home: &Home, run: &RecordedRun) -> Result<bool> {
        let Some(commit) = &run.commit else { return Ok(false) };
        let branch = run.branch.as_ref();
        let lacks_branch =
            branch.map(|it| self.checkout.has_branch(it)).transpose()? == Some(false);
        if run.ingested {
            // CI may have a branch that was never fetched.
            return Ok(lacks_branch && self.checkout.has_abandoned(commit)?);
        }
        if !run.uncommitted {
            return Ok(lacks_branch);
        }
        // The edits live on in a worktree that has edits still, or that has since made a commit.
        for root in self.checkout.worktrees_on(branch)?.iter().filter(|root| root.exists()) {
            let snapshot = Self::open(root)?.snapshot(home, None, &RelativePath::root(), None)?;
            if snapshot.source().uncommitted || snapshot.source().commit.as_ref() != Some(commit) {
                return Ok(false);
            }
        }
        // They may also have been committed on a branch that has been left since.
        let tip = branch.and_then(|it| self.checkout.resolve(&format!("refs/heads/{it}")).ok());
        Ok(tip.is_none_or(|tip| tip == *commit))
    }
}
