//! Finds the coordinator that a command should talk to, and sticks with it through its restarts.

use std::{cell::RefCell, time::Duration};

use toki_client::{Backoff, Client, Credential, is_transient};
use toki_model::{Code, Problem, RequestId, Result};
use toki_wire::{ListQuery, Token};
use tokio::time::{Instant, sleep};

use crate::{cli::Span, console::Console, daemon, home::Home, project, variables};

/// For a call that nothing depends on yet.
const BRIEF: Duration = Duration::from_secs(10);
/// Outlasts a coordinator's restart.
const LONG: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// `toki coordinator` is running in this home.
    Neighbour,
    Login,
    /// `TOKI_TOKEN` is set.
    Token,
    Background,
}

impl Route {
    pub(crate) fn choose(home: &Home, local: bool) -> Self {
        if local {
            Self::Background
        } else if variables::read::<Token>(variables::TOKEN) != Ok(None) {
            Self::Token
        } else if home.coordinator().is_running() {
            Self::Neighbour
        } else if home.login().exists() {
            Self::Login
        } else {
            Self::Background
        }
    }
}

pub(crate) struct Connection {
    home: Home,
    route: Route,
    console: Console,
    client: RefCell<Option<Client>>,
}

impl Connection {
    /// Nothing is reached or started before the first call.
    pub(crate) fn new(home: Home, route: Route, console: Console) -> Self {
        Self { home, route, console, client: RefCell::default() }
    }

    pub(crate) fn route(&self) -> Route {
        self.route
    }

    pub(crate) async fn once<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.repeat(Duration::ZERO, call).await
    }

    /// Makes a call that is safe to repeat.
    pub(crate) async fn call<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.repeat(BRIEF, call).await
    }

    /// Makes a call that a run depends on.
    pub(crate) async fn insist<T>(&self, call: impl AsyncFnMut(&Client) -> Result<T>) -> Result<T> {
        self.repeat(
            variables::read(variables::RECONNECT_TIMEOUT)?.map_or(LONG, |Span(span)| span),
            call,
        )
        .await
    }

    /// The request that an id, a unique prefix or `last` names.
    pub(crate) async fn resolve(&self, reference: &str) -> Result<RequestId> {
        if reference != "last" {
            return self
                .call(async |client| client.show(reference).await)
                .await
                .map(|summary| summary.request);
        }
        let checkout = Some(project::checkout_key(project::discover()?.root()));
        let listing = ListQuery { checkout, limit: Some(1), state: None };
        let latest = self.call(async |client| client.list(&listing).await).await?.pop();
        latest.map(|summary| summary.request).ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                "no request has been made from this checkout",
                "see `toki list`",
            )
        })
    }

    async fn repeat<T>(
        &self,
        patience: Duration,
        mut call: impl AsyncFnMut(&Client) -> Result<T>,
    ) -> Result<T> {
        let (mut backoff, mut lost_at, mut warned) = (Backoff::default(), None, false);
        loop {
            let problem = match self.client().await {
                Ok(client) => match call(&client).await {
                    Err(problem) => problem,
                    answered => return answered,
                },
                Err(problem) => problem,
            };
            let waited = lost_at.get_or_insert_with(Instant::now).elapsed();
            if !self.may_recover_from(&problem) || waited >= patience {
                return Err(self.explain(problem));
            }
            if waited > Duration::from_secs(1) && !std::mem::replace(&mut warned, true) {
                self.console.note(format_args!("{}; trying again", problem.message));
            }
            if matches!(self.route, Route::Neighbour | Route::Background) {
                // Its next life may listen elsewhere.
                self.client.take();
            }
            sleep(backoff.next_pause()).await;
        }
    }

    fn may_recover_from(&self, problem: &Problem) -> bool {
        match self.route {
            // A coordinator that never answered is not worth a wait.
            Route::Login | Route::Token => {
                is_transient(problem)
                    && self.client.borrow().as_ref().is_some_and(Client::has_connected)
            }
            // Another program may have taken the port that its last life had.
            Route::Neighbour | Route::Background => {
                is_transient(problem) || problem.code == Code::CertificateMismatch
            }
        }
    }

    fn explain(&self, problem: Problem) -> Problem {
        match (self.route, &problem.code) {
            (Route::Login, Code::CoordinatorUnreachable) => Problem {
                hint: format!("{}; --local uses this machine instead", problem.hint),
                ..problem
            },
            _ => problem,
        }
    }

    async fn client(&self) -> Result<Client> {
        if let Some(client) = self.client.borrow().clone() {
            return Ok(client);
        }
        let credential = match self.route {
            Route::Neighbour => Credential::load(&self.home.coordinator().credential())?
                .ok_or_else(|| {
                    Problem::new(
                        Code::CoordinatorUnreachable,
                        "this home's coordinator is still starting",
                        "look at its log",
                    )
                })?,
            Route::Login => Credential::load(&self.home.login())?.ok_or_else(|| {
                Problem::new(Code::Unauthenticated, "the login is gone", "run `toki login INVITE`")
            })?,
            Route::Token => {
                let Token(token) = variables::read(variables::TOKEN)?.expect("it chose this route");
                Credential::new(token.endpoint, token.secret)
            }
            Route::Background => daemon::ensure_background(&self.home).await?,
        };
        let client = Client::new(&credential)?;
        self.client.replace(Some(client.clone()));
        Ok(client)
    }
}
