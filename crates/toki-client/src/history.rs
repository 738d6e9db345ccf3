//! The calls for test history.

use std::{num::NonZeroU32, path::Path};

use reqwest::Method;
use serde::de::DeserializeOwned;
use toki_model::Result;
use toki_wire::{
    FailingTest, FlakyTest, Ingested, ProjectOverview, ReportContext, TestOverview, TestPage,
    TestQuery, TestResult,
};

use crate::{Client, transport::read};

impl Client {
    /// The projects that history has runs of, the one that ran last first.
    pub async fn projects(&self) -> Result<Vec<ProjectOverview>> {
        self.json(self.call(Method::GET, &["projects"])?).await
    }

    /// The tests of the latest runs, by name.
    pub async fn list_tests(&self, query: &TestQuery) -> Result<Vec<TestOverview>> {
        self.consult(&["tests"], query).await
    }

    /// One page of [`Client::list_tests`], from 1. The query's `limit` is the size of a page.
    pub async fn page_of_tests(&self, query: &TestQuery, page: NonZeroU32) -> Result<TestPage> {
        self.consult(&["tests", "pages", &page.to_string()], query).await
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
