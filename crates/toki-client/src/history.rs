//! The calls for test history.

use std::{num::NonZeroU32, path::Path};

use reqwest::Method;
use toki_model::{QuarantineEntry, RequestId, Result, SuiteHistory, TestId, Tolerant, Triaged};
use toki_wire::{
    Dismissal, FailingTest, FlakyTest, Ingested, ProjectOverview, Protocols, ReportContext,
    ReportOptions, SubmittedRequest, TestOverview, TestPage, TestQuery, TestResult, read_answer,
};

use crate::{Client, browse::if_found};

impl Client {
    /// Returns what earlier runs say of a request's suites. It is for workers, and internal to Toki.
    #[doc(hidden)]
    pub async fn suite_history(&self, id: &RequestId) -> Result<SuiteHistory> {
        self.json(self.call(Method::GET, &["requests", id.as_str(), "suites"])?).await
    }

    /// Returns the projects that have runs in history, most recently run first.
    pub async fn projects(&self) -> Result<Vec<ProjectOverview>> {
        self.json(self.call(Method::GET, &["projects"])?).await
    }

    /// Returns the tests of the latest runs, sorted by name.
    pub async fn list_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        self.query_history(&["tests"], query).await
    }

    /// Returns one page of [`Client::list_tests`], counted from 1. The query's `limit` is the page size.
    pub async fn page_of_tests(&self, query: &TestQuery, page: NonZeroU32) -> Result<TestPage> {
        self.query_history(&["tests", "pages", &page.to_string()], query).await
    }

    /// Returns every try of the tests that the query matches, newest first.
    pub async fn test_results(&self, query: &TestQuery) -> Result<Vec<TestResult>> {
        self.query_history(&["tests", "history"], query).await
    }

    /// Returns the tests that have both passed and failed under the same conditions.
    pub async fn flaky_tests(&self, query: &TestQuery) -> Result<Vec<FlakyTest>> {
        self.query_history(&["tests", "flaky"], query).await
    }

    /// Returns the tests that fail on the latest source of a branch and platform.
    pub async fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        self.query_history(&["tests", "failing"], query).await
    }

    /// Returns the slowest tests, and all others that have become slower.
    pub async fn slow_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        self.query_history(&["tests", "slow"], query).await
    }

    /// Adds a JUnit XML file to history. It is added whole or not at all, and only once however often
    /// it is sent.
    pub async fn ingest(&self, context: &ReportContext, report: &Path) -> Result<Ingested> {
        self.ingest_with(context, &ReportOptions::default(), report).await
    }

    /// Does what [`Client::ingest`] does, and reads the report as `options` say. A coordinator that is
    /// too old for them refuses it with `version_unsupported`.
    pub async fn ingest_with(
        &self,
        context: &ReportContext,
        options: &ReportOptions,
        report: &Path,
    ) -> Result<Ingested> {
        let min = if *options == ReportOptions::default() { Protocols::OURS.min } else { 2 };
        let call =
            self.call_in(Protocols { min, ..Protocols::OURS }, Method::POST, &["reports"])?;
        let call = call.query(context).query(options);
        let response = self.send_file(call, report, drop).await?;
        read_answer(&self.with_timeout(response.bytes()).await?)
    }

    /// Returns the tests that were quarantined in the latest of Toki's own runs that the query selects.
    pub async fn quarantined_tests(&self, query: &TestQuery) -> Result<Vec<QuarantineEntry>> {
        let tests = self.query_history(&["tests", "quarantined"], query).await;
        Ok(if_found(tests)?.unwrap_or_default())
    }

    /// Dismisses tests' flaky and failing marks, and returns the tests that had one.
    pub async fn forget_tests(&self, dismissal: &Dismissal) -> Result<Vec<TestId>> {
        self.json(self.call(Method::POST, &["tests", "forget"])?.json(dismissal)).await
    }

    /// Returns one of the caller's requests as it was submitted, without its secrets.
    pub async fn submitted(&self, id: &RequestId) -> Result<SubmittedRequest> {
        self.json(self.call(Method::GET, &["requests", id.as_str(), "submission"])?).await
    }

    /// Returns the result of a request's latest triage, which is empty if it has had none.
    pub async fn triage(&self, id: &RequestId) -> Result<Vec<Triaged>> {
        let call = self.call(Method::GET, &["requests", id.as_str(), "triage"])?;
        Ok(if_found(self.json(call).await)?.unwrap_or_default())
    }

    /// Stores the result of the triage of one of the caller's requests.
    pub async fn set_triage(&self, id: &RequestId, triage: &[Triaged]) -> Result<()> {
        self.json(self.call(Method::PUT, &["requests", id.as_str(), "triage"])?.json(triage)).await
    }

    async fn query_history<T: Tolerant>(&self, path: &[&str], query: &TestQuery) -> Result<T> {
        self.json(self.call(Method::GET, path)?.query(query)).await
    }
}
