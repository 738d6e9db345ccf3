//! The pages of test history, and the project, platform and branch filter that they share.

pub(super) mod detail;
pub(super) mod lists;

use std::{fmt::Display, num::NonZeroU32, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_client::Client;
use toki_model::{Branch, Problem, Project, Rate, RecordedRun, Result};
use toki_wire::{FailingTest, ProjectOverview, TestQuery};

use crate::{
    extract::{Query, invalid_url},
    result::PageResult,
    state::{ApiClient, AppState},
    view::{Page, Refresh, Section, blocks, format, url},
};

/// The query string of every history page.
#[derive(Clone, Default, Serialize, Deserialize)]
struct HistoryFilter {
    project: Option<Project>,
    platform: Option<String>,
    branch: Option<Branch>,
    /// In lists, text that `SUITE NAME` must contain, in any case.
    name: Option<String>,
    /// With `test`, names the test on the page of one test.
    suite: Option<String>,
    test: Option<String>,
    page: Option<NonZeroU32>,
}

/// An extractor of the part of the history that the URL selects.
pub(super) struct HistoryScope {
    app: Arc<AppState>,
    client: Client,
    projects: Vec<ProjectOverview>,
    filter: HistoryFilter,
    query: TestQuery,
}

impl FromRequestParts<Arc<AppState>> for HistoryScope {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<AppState>) -> Result<Self, Response> {
        let scope = Self::read(parts, app).await.map_err(IntoResponse::into_response)?;
        let hint = "Run `toki cargo test`, or add your CI's reports with `toki ingest junit.xml`.";
        scope.ok_or_else(|| {
            let body = html! { h1 { "Tests" } .card { (blocks::empty("No history yet", hint)) } };
            page("Tests", body).into_response()
        })
    }
}

impl HistoryScope {
    /// Reads the query and chooses the project. Returns `None` if there is no project to show.
    async fn read(parts: &mut Parts, app: &Arc<AppState>) -> PageResult<Option<Self>> {
        let Query::<HistoryFilter>(mut filter) = Query::from_request_parts(parts, app).await?;
        let ApiClient(client) = ApiClient::from_request_parts(parts, app).await?;
        let projects = client.projects().await?;
        let own = projects.iter().find(|it| app.checkout_of(&it.project).is_some());
        let default = own.or(projects.first()).map(|it| it.project.clone());
        let Some(project) = filter.project.take().or(default) else { return Ok(None) };
        filter.project = Some(project.clone());
        let query = TestQuery {
            platform: filter
                .platform
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(invalid_url)?,
            branch: filter.branch.clone(),
            name: filter.name.clone(),
            ..TestQuery::all_of(project)
        };
        Ok(Some(Self { app: Arc::clone(app), client, projects, filter, query }))
    }

    /// Returns the failing tests that `query` selects, less those that the checkout knows to be gone.
    async fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        let tests = self.client.failing_tests(query).await?;
        let Some(checkout) = self.app.checkout_of(&query.project).cloned() else {
            return Ok(tests);
        };
        let kept = tokio::task::spawn_blocking(move || checkout.without_abandoned(tests));
        kept.await.map_err(Problem::internal)
    }

    /// Returns the URL of `path` with the current filter.
    fn url(&self, path: &str, page: Option<NonZeroU32>) -> String {
        url::with_query(path, &HistoryFilter { page, ..self.filter.clone() })
    }

    /// Renders the menus for the platform and the branch.
    fn filter_menus(&self) -> Markup {
        let known = self.projects.iter().find(|it| it.project == self.query.project);
        let (platforms, branches) =
            known.map(|it| (&*it.platforms, &*it.branches)).unwrap_or_default();
        html! {
            (menu("platform", Some("All platforms"), platforms, self.query.platform.as_ref()))
            (menu("branch", Some("All branches"), branches, self.query.branch.as_ref()))
        }
    }
}

fn page(title: &str, body: Markup) -> Page {
    Page { title: title.to_owned(), section: Some(Section::Tests), refresh: Refresh::Never, body }
}

/// Renders a `<select>`. `any` labels the option that chooses nothing, if there is one.
fn menu<T: Display + PartialEq>(
    name: &str,
    any: Option<&str>,
    known: &[T],
    chosen: Option<&T>,
) -> Markup {
    let unknown = chosen.filter(|chosen| !known.contains(chosen));
    html! {
        select name=(name) aria-label=(name) {
            @if let Some(any) = any { option value="" { (any) } }
            @for it in known.iter().chain(unknown) {
                option value=(it) selected[Some(it) == chosen] { (format::printable(it)) }
            }
        }
    }
}

fn revision(run: &RecordedRun) -> Markup {
    format::revision(run.commit.as_ref(), run.source, run.uncommitted)
}

/// Renders where a run came from: a link to its request, or the id of an ingested report.
fn origin(run: &RecordedRun) -> Markup {
    html! {
        @match (&run.request, &run.run_id) {
            (Some(id), _) => (format::request(id)),
            (None, Some(id)) => { "report " (format::printable(id)) }
            (None, None) => "a report",
        }
    }
}

/// Formats the confidence interval of a failure rate: `likely 0.9% to 24%`.
fn confidence_interval(rate: Rate) -> String {
    let (low, high) = rate.interval();
    format!("likely {} to {}", format::percent(low), format::percent(high))
}
