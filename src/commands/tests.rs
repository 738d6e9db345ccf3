//! `toki tests`: queries test history for flaky, failing or slow tests.

use std::cell::LazyCell;

use serde::Serialize;
use toki_model::{Code, Problem, Project, Result};
use toki_wire::{Dismissal, TestQuery};

use super::Context;
use crate::{
    cli::{HistoryFilter, TestsCommand},
    console::history,
    failing::failing_tests,
    project::LocalProject,
};

impl Context {
    pub(super) async fn tests(&self, command: TestsCommand, filter: HistoryFilter) -> Result<()> {
        let here = LazyCell::new(LocalProject::find);
        // A named project or branch need not be this repository's.
        let is_of_checkout =
            filter.project.is_none() && filter.branch.is_none() && filter.until.is_none();
        let query = TestQuery {
            project: filter.project.map_or_else(|| project_of(&here), Ok)?,
            platform: filter.platform,
            branch: filter.branch,
            since: filter.since.map(|since| since.0),
            until: filter.until.map(|until| until.0),
            name: match &command {
                TestsCommand::History { name } | TestsCommand::Forget { name } => {
                    Some(name.clone())
                }
                TestsCommand::List(it)
                | TestsCommand::Flaky(it)
                | TestsCommand::Failing(it)
                | TestsCommand::Slow(it) => it.name.clone(),
            },
            limit: filter.limit,
        };
        let connection = &self.connection;
        match command {
            TestsCommand::List(_) => {
                let tests = connection.call(async |client| client.list_tests(&query).await).await?;
                self.print_found(&query, "tests", &tests, history::overviews);
            }
            TestsCommand::History { .. } => {
                let results =
                    connection.call(async |client| client.test_results(&query).await).await?;
                self.print_found(&query, "results", &results, history::results);
            }
            TestsCommand::Flaky(_) => {
                let tests =
                    connection.call(async |client| client.flaky_tests(&query).await).await?;
                self.print_found(&query, "flaky tests", &tests, history::flaky);
            }
            TestsCommand::Failing(_) => {
                let here = if is_of_checkout { here.as_ref().ok() } else { None };
                let tests = failing_tests(connection, &self.home, here, &query).await?;
                self.print_found(&query, "failing tests", &tests, history::failing);
            }
            TestsCommand::Slow(_) => {
                let tests = connection.call(async |client| client.slow_tests(&query).await).await?;
                self.print_found(&query, "timed tests", &tests, history::overviews);
            }
            TestsCommand::Forget { name } => {
                if query
                    != (TestQuery {
                        name: query.name.clone(),
                        ..TestQuery::all_of(query.project.clone())
                    })
                {
                    let message =
                        "`toki tests forget` dismisses a test's marks on every branch and platform";
                    return Err(Problem::new(Code::Usage, message, "give no option but --project"));
                }
                let dismissal = Dismissal { project: query.project, name };
                let tests =
                    connection.call(async |client| client.forget_tests(&dismissal).await).await?;
                self.console.report(&tests, String::new);
                tests.iter().for_each(|test| {
                    self.console.note(format_args!("forgot the failures of {test}"))
                });
            }
        }
        Ok(())
    }

    /// Prints the rows that a query found, or a message that it found no `what`.
    fn print_found<T: Serialize>(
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

/// Returns the checkout's project. Outside a checkout, the error suggests `--project`.
pub(super) fn project_of(here: &Result<LocalProject>) -> Result<Project> {
    match here {
        Ok(here) => here.project(),
        Err(problem) if problem.code == Code::NotARepository => {
            let hint = "run it in the project's checkout, or name the project with --project";
            Err(Problem { hint: hint.to_owned(), ..problem.clone() })
        }
        Err(problem) => Err(problem.clone()),
    }
}
