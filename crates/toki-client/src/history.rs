//! The calls for test history.

use std::{num::NonZeroU32, path::Path};

use reqwest::Method;
use toki_model::{RequestId, SuiteHistory};
use toki_model::{Result, Tolerant};
use toki_wire::{
    FailingTest, FlakyTest, Ingested, ProjectOverview, ReportContext, TestOverview, TestPage,
    TestQuery, TestResult, read_answer,
};

use crate::Client;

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
        let call = self.call(Method::POST, &["reports"])?.query(context);
        let response = self.send_file(call, report, drop).await?;
        read_answer(&self.with_timeout(response.bytes()).await?)
    }

    async fn query_history<T: Tolerant>(&self, path: &[&str], query: &TestQuery) -> Result<T> {
        self.json(self.call(Method::GET, path)?.query(query)).await
    }
}
