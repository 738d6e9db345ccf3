//! Test history: the project, platform and branch that its pages are about.

pub(super) mod lists;
pub(super) mod one;

use std::{fmt::Display, num::NonZeroU32, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_client::Client;
use toki_model::{Branch, Project, Rate, RecordedRun};
use toki_wire::{ProjectOverview, TestQuery};

use crate::{
    Answer, App,
    coordinator::Api,
    extract::{Query, bad_address},
    view::{Page, Section, address, blocks, words},
};

/// The query of every page of history.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Filter {
    project: Option<Project>,
    platform: Option<String>,
    branch: Option<Branch>,
    /// Part of `SUITE NAME`, in lists.
    name: Option<String>,
    /// With `test`, the test that a page is about.
    suite: Option<String>,
    test: Option<String>,
    page: Option<NonZeroU32>,
}

/// The part of history that the address asks for.
pub(super) struct Scope {
    client: Client,
    projects: Vec<ProjectOverview>,
    filter: Filter,
    query: TestQuery,
}

impl FromRequestParts<Arc<App>> for Scope {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        let scope = Self::read(parts, app).await.map_err(IntoResponse::into_response)?;
        let hint = "Run `toki cargo test`, or add your CI's reports with `toki ingest junit.xml`.";
        scope.ok_or_else(|| {
            let body = html! { h1 { "Tests" } .card { (blocks::empty("No history yet", hint)) } };
            page("Tests", body).into_response()
        })
    }
}

impl Scope {
    /// None if there is no project to show.
    async fn read(parts: &mut Parts, app: &Arc<App>) -> Answer<Option<Self>> {
        let Query::<Filter>(mut filter) = Query::from_request_parts(parts, app).await?;
        let Api(client) = Api::from_request_parts(parts, app).await?;
        let projects = client.projects().await?;
        let own = projects.iter().find(|it| Some(&it.project) == app.project.as_ref());
        let usual = own.or(projects.first()).map(|it| it.project.clone());
        let Some(project) = filter.project.take().or(usual) else { return Ok(None) };
        filter.project = Some(project.clone());
        let query = TestQuery {
            platform: filter
                .platform
                .as_deref()
                .map(str::parse)
                .transpose()
                .map_err(bad_address)?,
            branch: filter.branch.clone(),
            name: filter.name.clone(),
            ..TestQuery::all_of(project)
        };
        Ok(Some(Self { client, projects, filter, query }))
    }

    fn address(&self, path: &str, page: Option<NonZeroU32>) -> String {
        address::with_query(path, &Filter { page, ..self.filter.clone() })
    }

    /// The menus for the platform and the branch.
    fn lanes(&self) -> Markup {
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
    Page { title: title.to_owned(), section: Some(Section::Tests), is_live: false, body }
}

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
                option value=(it) selected[Some(it) == chosen] { (words::plain(it)) }
            }
        }
    }
}

fn revision(run: &RecordedRun) -> Markup {
    words::revision(run.commit.as_ref(), run.source, run.uncommitted)
}

/// The request that a run was, or the report that it came from.
fn origin(run: &RecordedRun) -> Markup {
    html! {
        @match (&run.request, &run.run_id) {
            (Some(id), _) => a href=(address::request(id)) { code { (words::short(id)) } },
            (None, Some(id)) => { "report " (words::plain(id)) }
            (None, None) => "a report",
        }
    }
}

/// `likely 0.9% to 24%`.
fn uncertainty(rate: Rate) -> String {
    let (low, high) = rate.interval();
    format!("likely {} to {}", words::percent(low), words::percent(high))
}
