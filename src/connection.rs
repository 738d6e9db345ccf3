//! Chooses the coordinator that a command talks to, and finds the credential for it.

use std::{ops::Deref, time::Duration};

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use toki_client::Credential;
use toki_model::{Code, Problem, RequestId, Result};
use toki_run::{Connector, RECONNECT_TIMEOUT, ReconnectingClient, RunHandle, checkout_key};
use toki_wire::{ListQuery, Token};

use crate::{
    cli::Span,
    console::Console,
    daemon,
    home::Home,
    project,
    ssh::{self, SshConnector},
    variables,
};

/// Which coordinator a command uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Route {
    /// The one that `toki coordinator` is running in this home, as its administrator.
    SameHome,
    /// The one that `toki login` saved a credential for.
    Login,
    /// The background process of the machine that `toki login ssh://HOST` named.
    Ssh,
    /// The one that issued `TOKI_TOKEN`.
    Token,
    /// This home's background process, which is started on demand.
    Background,
}

impl Route {
    /// Returns the first route that applies. `local` is the option `--local`.
    pub(crate) fn choose(home: &Home, local: bool) -> Self {
        if local {
            Self::Background
        } else if variables::read::<Token>(variables::TOKEN) != Ok(None) {
            Self::Token
        } else if home.coordinator().is_running() {
            Self::SameHome
        } else if ssh::is_logged_in(home) {
            Self::Ssh
        } else if home.login().exists() {
            Self::Login
        } else {
            Self::Background
        }
    }

    /// Refuses an idempotency key if this route was chosen only because the home's coordinator is
    /// down. That may know the key, and the background process would run its command again.
    pub(crate) fn check_key(self, home: &Home, local: bool) -> Result<()> {
        if self != Self::Background || local || !home.coordinator().credential().exists() {
            return Ok(());
        }
        Err(Problem::new(
            Code::CoordinatorUnreachable,
            "this home's coordinator is not running, and may already have a request with this key",
            "start `toki coordinator`, or add --local to run on this machine all the same",
        ))
    }

    /// Returns the credential for this route as it is now, without starting any process.
    pub(crate) fn credential(self, home: &Home) -> Result<Credential> {
        match self {
            Self::SameHome => {
                Credential::load(&home.coordinator().credential())?.ok_or_else(|| {
                    let message = "this home's coordinator is still starting";
                    Problem::new(Code::CoordinatorUnreachable, message, "look at its log")
                })
            }
            Self::Login => Credential::load(&home.login())?.ok_or_else(|| {
                Problem::new(Code::Unauthenticated, "the login is gone", "run `toki login INVITE`")
            }),
            Self::Ssh => ssh::running_tunnel(home),
            Self::Token => {
                let Token(token) =
                    variables::read(variables::TOKEN)?.expect("the route implies a token");
                Ok(Credential::new(token.endpoint, token.secret))
            }
            Self::Background => daemon::running_background(home),
        }
    }
}

/// A [`ReconnectingClient`] for a route.
pub(crate) struct Connection {
    route: Route,
    client: ReconnectingClient,
}

impl Connection {
    /// Creates a connection. Nothing is contacted or started before the first call.
    pub(crate) fn new(home: Home, route: Route, console: Console) -> Self {
        let connector = RouteConnector { home, route, console, ssh: SshConnector::default() };
        Self { route, client: ReconnectingClient::new(connector) }
    }

    /// Creates a connection that prints nothing, on the route that applies at this moment.
    pub(crate) fn quiet(home: &Home, local: bool) -> Self {
        Self::new(home.clone(), Route::choose(home, local), Console { json: false, quiet: true })
    }

    pub(crate) fn route(&self) -> Route {
        self.route
    }

    /// Returns the id of the request that `reference` names: an id, a unique prefix, or `last` for
    /// the current checkout's latest.
    pub(crate) async fn resolve(&self, reference: &str) -> Result<RequestId> {
        if reference != "last" {
            return Ok(self.call(async |client| client.show(reference).await).await?.request);
        }
        let checkout = Some(checkout_key(project::discover()?.root()));
        let query = ListQuery { checkout, limit: Some(1), state: None };
        let latest = self.call(async |client| client.list(&query).await).await?.pop();
        latest.map(|summary| summary.request).ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                "no request has been made from this checkout",
                "see `toki list`",
            )
        })
    }

    /// Returns a handle on the request that `reference` names, as for [`Self::resolve`].
    pub(crate) async fn handle(&self, reference: &str) -> Result<RunHandle<'_>> {
        Ok(RunHandle::new(self, self.resolve(reference).await?))
    }
}

impl Deref for Connection {
    type Target = ReconnectingClient;

    fn deref(&self) -> &ReconnectingClient {
        &self.client
    }
}

/// Finds a route's credential in the home or the environment, and reports outages on the console.
struct RouteConnector {
    home: Home,
    route: Route,
    console: Console,
    ssh: SshConnector,
}

impl Connector for RouteConnector {
    fn credential(&self) -> LocalBoxFuture<'_, Result<Credential>> {
        Box::pin(async {
            match self.route {
                Route::Background => daemon::ensure_background(&self.home).await,
                Route::Ssh => self.ssh.credential(&self.home).await,
                route => route.credential(&self.home),
            }
        })
    }

    fn is_local(&self) -> bool {
        // A tunnel is a process on this machine too, and has another port each time it opens.
        matches!(self.route, Route::SameHome | Route::Background) || self.ssh.has_connected()
    }

    fn reconnect_timeout(&self) -> Result<Duration> {
        let chosen = variables::read(variables::RECONNECT_TIMEOUT)?;
        Ok(chosen.map_or(RECONNECT_TIMEOUT, |Span(timeout)| timeout))
    }

    fn on_outage(&self, problem: &Problem) {
        let Problem { message, .. } = self.explain(problem.clone());
        self.console.note(format_args!("{message}; trying again"));
    }

    fn explain(&self, mut problem: Problem) -> Problem {
        if matches!(self.route, Route::Login | Route::Ssh)
            && problem.code == Code::CoordinatorUnreachable
        {
            problem = self.ssh.explain(&self.home, problem);
            problem.hint += "; --local uses this machine instead";
        }
        problem
    }
}
