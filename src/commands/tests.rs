//! `toki tests`: which tests are flaky, failing or slow.

use serde::Serialize;
use toki_model::{Code, Problem, Project, Result};
use toki_wire::TestQuery;

use super::Context;
use crate::{
    cli::{Scope, Tests},
    console::history,
    project::Here,
};

impl Context {
    pub(super) async fn tests(&self, question: Tests, scope: Scope) -> Result<()> {
        let query = TestQuery {
            project: scope.project.map_or_else(|| project_of(&Here::find()), Ok)?,
            platform: scope.platform,
            branch: scope.branch,
            since: scope.since.map(|since| since.0),
            until: scope.until.map(|until| until.0),
            name: match &question {
                Tests::History { name } => Some(name.clone()),
                Tests::List(it) | Tests::Flaky(it) | Tests::Failing(it) | Tests::Slow(it) => {
                    it.name.clone()
                }
            },
            limit: scope.limit,
        };
        let connection = &self.connection;
        match question {
            Tests::List(_) => {
                let tests = connection.call(async |client| client.list_tests(&query).await).await?;
                self.answer(&query, "tests", &tests, history::overviews);
            }
            Tests::History { .. } => {
                let results =
                    connection.call(async |client| client.test_results(&query).await).await?;
                self.answer(&query, "results", &results, history::results);
            }
            Tests::Flaky(_) => {
                let tests =
                    connection.call(async |client| client.flaky_tests(&query).await).await?;
                self.answer(&query, "flaky tests", &tests, history::flaky);
            }
            Tests::Failing(_) => {
                let tests =
                    connection.call(async |client| client.failing_tests(&query).await).await?;
                self.answer(&query, "failing tests", &tests, history::failing);
            }
            Tests::Slow(_) => {
                let tests = connection.call(async |client| client.slow_tests(&query).await).await?;
                self.answer(&query, "timed tests", &tests, history::overviews);
            }
        }
        Ok(())
    }

    fn answer<T: Serialize>(
        &self,
        query: &TestQuery,
        what: &str,
        found: &[T],
        text: fn(&[T]) -> String,
    ) {
        if found.is_empty() {
            self.console
                .done(&found, format_args!("found no {what} in the history of {}", query.project));
        } else {
            self.console.report(&found, || text(found));
        }
    }
}

/// For a command that needs no checkout once it is told the project.
pub(super) fn project_of(here: &Result<Here>) -> Result<Project> {
    match here {
        Ok(here) => here.project(),
        Err(problem) if problem.code == Code::NotARepository => {
            let hint = "run it in the project's checkout, or name the project with --project";
            Err(Problem { hint: hint.to_owned(), ..problem.clone() })
        }
        Err(problem) => Err(problem.clone()),
    }
}
