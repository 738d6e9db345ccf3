//! An API client that retries failed calls, so that a run outlasts a coordinator's restart.

use std::{cell::RefCell, future, mem, time::Duration};

use futures_util::future::LocalBoxFuture;
use toki_client::{Backoff, Client, Credential, is_transient};
use toki_model::{Code, Problem, Result};
use tokio::time::{Instant, sleep};

/// How long [`ReconnectingClient::retry`] keeps trying by default: enough for a coordinator to
/// restart.
pub const RECONNECT_TIMEOUT: Duration = Duration::from_secs(90);
/// How long [`ReconnectingClient::call`] keeps trying.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// An outage shorter than this is not reported.
const QUIET_OUTAGE: Duration = Duration::from_secs(1);

/// Tells a [`ReconnectingClient`] where its coordinator is. A fixed [`Credential`] is one.
pub trait Connector {
    /// Returns the coordinator's address and a token for it, starting it first if need be.
    fn credential(&self) -> LocalBoxFuture<'_, Result<Credential>>;

    /// Whether the coordinator is a process on this machine. Such a one is waited for even if it
    /// has never answered, and is looked up again after each failure, since it may restart on
    /// another port.
    fn is_local(&self) -> bool {
        false
    }

    /// Returns how long [`ReconnectingClient::retry`] keeps trying.
    fn reconnect_timeout(&self) -> Result<Duration> {
        Ok(RECONNECT_TIMEOUT)
    }

    /// Called once for a call that has been failing for over a second and is still being retried.
    fn on_outage(&self, _problem: &Problem) {}

    /// Adds advice to the error with which a call finally fails.
    fn explain(&self, problem: Problem) -> Problem {
        problem
    }
}

impl Connector for Credential {
    fn credential(&self) -> LocalBoxFuture<'_, Result<Credential>> {
        Box::pin(future::ready(Ok(self.clone())))
    }
}

/// A client of one coordinator that connects on first use and retries transient failures.
///
/// A call may be made several times, so it must be idempotent.
pub struct ReconnectingClient {
    connector: Box<dyn Connector>,
    client: RefCell<Option<Client>>,
}

impl ReconnectingClient {
    /// Creates a client. Nothing is contacted or started before the first call.
    pub fn new(connector: impl Connector + 'static) -> Self {
        Self { connector: Box::new(connector), client: RefCell::default() }
    }

    /// Makes a call without retrying it.
    pub async fn once<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.retry_for(Duration::ZERO, false, call).await
    }

    /// Makes a call that no run depends on, retrying it for a few seconds. It does not wait for a
    /// remote coordinator that has never answered.
    pub async fn call<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.retry_for(CALL_TIMEOUT, false, call).await
    }

    /// Makes a call that a run depends on, retrying it for the whole reconnect timeout. Even a
    /// coordinator that has never answered may only be restarting.
    pub async fn retry<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.retry_for(self.connector.reconnect_timeout()?, true, call).await
    }

    /// Repeats `call` until it succeeds, fails for good, or has been failing for `timeout`.
    async fn retry_for<T>(
        &self,
        timeout: Duration,
        is_for_run: bool,
        mut call: impl AsyncFnMut(&Client) -> Result<T>,
    ) -> Result<T> {
        let (mut backoff, mut first_failure, mut is_reported) = (Backoff::default(), None, false);
        loop {
            let problem = match self.connect().await {
                Ok(client) => match call(&client).await {
                    Ok(answer) => return Ok(answer),
                    Err(problem) => problem,
                },
                Err(problem) => problem,
            };
            let outage = first_failure.get_or_insert_with(Instant::now).elapsed();
            if !self.is_retryable(&problem, is_for_run) || outage >= timeout {
                return Err(self.connector.explain(problem));
            }
            if outage > QUIET_OUTAGE && !mem::replace(&mut is_reported, true) {
                self.connector.on_outage(&problem);
            }
            if self.connector.is_local() {
                self.client.take();
            }
            sleep(backoff.next_pause()).await;
        }
    }

    fn is_retryable(&self, problem: &Problem, is_for_run: bool) -> bool {
        if self.connector.is_local() {
            // Another program may have taken the port that it had before it restarted.
            is_transient(problem) || problem.code == Code::CertificateMismatch
        } else {
            is_transient(problem)
                && (is_for_run || self.client.borrow().as_ref().is_some_and(Client::has_connected))
        }
    }

    /// Returns the cached client, or makes one from the connector's current credential.
    async fn connect(&self) -> Result<Client> {
        if let Some(client) = self.client.borrow().clone() {
            return Ok(client);
        }
        let client = Client::new(&self.connector.credential().await?)?;
        self.client.replace(Some(client.clone()));
        Ok(client)
    }
}
