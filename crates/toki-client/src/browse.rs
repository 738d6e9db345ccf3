//! The calls with which `toki ui` browses requests, the queue and lost workers. They are internal
//! to Toki. With a coordinator that lacks their routes, each returns what the older routes can tell.

use reqwest::Method;
use toki_model::{Code, Problem, RequestState, Result};
use toki_wire::{
    ListQuery, ListedRequest, LostWorker, Page, QueuePage, QueuedRequest, RequestOverview,
    RequestPage, RequestSearch, Wait,
};

use crate::Client;

#[doc(hidden)]
impl Client {
    /// Returns one page of the requests that match. An older coordinator can filter only by state.
    pub async fn search_requests(&self, search: &RequestSearch) -> Result<RequestPage> {
        let call = self.call(Method::GET, &["search", "requests"])?.query(search);
        if let Some(page) = if_found(self.json(call).await)? {
            return Ok(page);
        }
        if search.failed || search.branch.is_some() || search.text.is_some() {
            let message = "this coordinator can filter requests only by their state";
            return Err(Problem::new(Code::VersionUnsupported, message, "upgrade the coordinator"));
        }
        // Here the cursor is the number of requests on earlier pages.
        let skipped = search.before.map_or(0, |it| u32::try_from(it).unwrap_or(u32::MAX));
        let end = skipped.saturating_add(search.limit.unwrap_or(u32::MAX));
        let mut listed = self.listed(search.state, Some(end.saturating_add(1))).await?;
        let next = (listed.len() > end as usize).then_some(end.into());
        listed.truncate(end as usize);
        Ok(RequestPage { requests: listed.into_iter().skip(skipped as usize).collect(), next })
    }

    /// Returns a request and its retries. `request` is its id or a unique prefix of that.
    pub async fn request_overview(&self, request: &str) -> Result<RequestOverview> {
        let call = self.call(Method::GET, &["requests", request, "overview"])?;
        if let Some(overview) = if_found(self.json(call).await)? {
            return Ok(overview);
        }
        let request = self.show_full(request).await?.into();
        Ok(RequestOverview { request, retry_of: None, latest_retry: None })
    }

    /// Returns the first `limit` queued requests. An older coordinator gives them oldest first.
    pub async fn queue(&self, limit: u32) -> Result<QueuePage> {
        let call = self.call(Method::GET, &["queue"])?.query(&Page { limit: Some(limit) });
        if let Some(page) = if_found(self.json(call).await)? {
            return Ok(page);
        }
        let listed = self.listed(Some(RequestState::Queued), None).await?;
        let total = listed.len() as u64;
        let first = listed.into_iter().rev().take(limit as usize);
        let requests = first.map(|request| QueuedRequest { request, wait: Wait::default() });
        Ok(QueuePage { total, requests: requests.collect() })
    }

    /// Returns the workers that were lost recently. An older coordinator knows of none.
    pub async fn lost_workers(&self) -> Result<Vec<LostWorker>> {
        let call = self.call(Method::GET, &["workers", "lost"])?;
        Ok(if_found(self.json(call).await)?.unwrap_or_default())
    }

    async fn listed(
        &self,
        state: Option<RequestState>,
        limit: Option<u32>,
    ) -> Result<Vec<ListedRequest>> {
        let summaries = self.list_full(&ListQuery { state, limit, checkout: None }).await?;
        Ok(summaries.into_iter().map(ListedRequest::from).collect())
    }
}

/// Turns `not_found`, which is also the answer to an unknown route, into `None`.
pub(crate) fn if_found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(Problem { code: Code::NotFound, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
