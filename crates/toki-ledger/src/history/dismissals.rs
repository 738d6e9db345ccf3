//! Dismisses tests' flaky and failing marks. Their results stay in history.

use std::collections::{BTreeMap, BTreeSet};

use toki_model::{Code, Problem, Result, TestId};
use toki_wire::{Dismissal, TestQuery};

use super::{
    names,
    timeline::{timeline, with_period},
};
use crate::Ledger;

impl Ledger {
    /// Dismisses the marks of the tests with exactly this name or, if there are none, of those that
    /// contain it. Returns the tests that had a mark; fails if none had.
    pub fn forget_tests(&self, Dismissal { project, name }: &Dismissal) -> Result<Vec<TestId>> {
        if name.trim().is_empty() {
            let hint = "give a test's name, or a part that several share";
            return Err(Problem::new(Code::InvalidRequest, "the name is empty", hint));
        }
        let (now, marked) = self.read_history(|tx| {
            let now = tx.now()?;
            let timeline =
                timeline(tx, &with_period(&TestQuery::all_of(project.clone()), now), None)?;
            let failing = timeline.breakages().into_iter().map(|breakage| breakage.test);
            let marked = BTreeSet::from_iter(timeline.flakes().into_keys().chain(failing));
            let named = names::named(tx, project, name)?.into_iter();
            Ok((now, BTreeMap::from_iter(named.filter(|(key, _)| marked.contains(key)))))
        })?;
        if marked.is_empty() {
            return Err(Problem::new(
                Code::NotFound,
                format!("no test of {project} that matches {name:?} is marked as flaky or failing"),
                "see `toki tests flaky` and `toki tests failing`",
            ));
        }
        self.write(|tx| {
            let sql = "INSERT INTO history_dismissals (project, test, at) VALUES ($1, $2, $3)
                       ON CONFLICT (project, test) DO UPDATE SET at = excluded.at";
            marked.keys().try_for_each(|test| tx.run(sql, &[project, test, &now]))
        })?;
        Ok(BTreeSet::from_iter(marked.into_values()).into_iter().collect())
    }
}
