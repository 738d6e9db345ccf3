//! The calls for test history.

use std::path::Path;

use reqwest::Method;
use serde::de::DeserializeOwned;
use toki_model::Result;
use toki_wire::{
    FailingTest, FlakyTest, Ingested, ReportContext, TestOverview, TestQuery, TestResult,
};

use crate::{Client, transport::read};

impl Client {
    /// The tests of the latest runs, by name.
    pub async fn list_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        self.consult(&["tests"], query).await
    }

    /// Every try of the tests that the query names, newest first.
    pub async fn test_results(&self, query: &TestQuery) -> Result<Vec<TestResult>> {
        self.consult(&["tests", "history"], query).await
    }

    pub async fn flaky_tests(&self, query: &TestQuery) -> Result<Vec<FlakyTest>> {
        self.consult(&["tests", "flaky"], query).await
    }

    pub async fn failing_tests(&self, query: &TestQuery) -> Result<Vec<FailingTest>> {
        self.consult(&["tests", "failing"], query).await
    }

    /// The slowest tests, and all others that have become slower.
    pub async fn slow_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        self.consult(&["tests", "slow"], query).await
    }

    /// Adds a file of JUnit XML to history: all of it or none, and once however often it is sent.
    pub async fn ingest(&self, context: &ReportContext, report: &Path) -> Result<Ingested> {
        let call = self.call(Method::POST, &["reports"])?.query(context);
        let response = self.send_file(call, report, drop).await?;
        read(&self.patiently(response.bytes()).await?)
    }

    async fn consult<T: DeserializeOwned>(&self, path: &[&str], query: &TestQuery) -> Result<T> {
        self.json(self.call(Method::GET, path)?.query(query)).await
    }
}
