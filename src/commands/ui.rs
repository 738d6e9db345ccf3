//! `toki ui`: serves the web UI for requests, workers and test history.

use std::sync::Arc;

use serde_json::json;
use toki_client::Client;
use toki_model::{Project, Result};
use toki_web::{Checkout, Settings, Trigger, Ui};
use toki_wire::FailingTest;

use super::Context;
use crate::{home::Home, project::LocalProject, signals::Signals};

/// The checkout that holds the working directory.
struct LocalCheckout {
    home: Home,
    project: Project,
}

impl Checkout for LocalCheckout {
    fn project(&self) -> &Project {
        &self.project
    }

    fn without_abandoned(&self, mut tests: Vec<FailingTest>) -> Vec<FailingTest> {
        if let Ok(here) = LocalProject::find() {
            here.drop_abandoned(&self.home, &mut tests);
        }
        tests
    }
}

impl Context {
    pub(super) async fn ui(&self, request: Option<&str>, port: Option<u16>) -> Result<()> {
        let connect = async |trigger| match trigger {
            Trigger::User => {
                self.connection
                    .call(async |client| client.caller().await.map(|_| client.clone()))
                    .await
            }
            Trigger::Script => Client::new(&self.connection.route().credential(&self.home)?),
        };
        // Report a connection or permission error here, once, instead of on every page.
        connect(Trigger::User).await?.workers().await?;
        let request = match request {
            Some(reference) => Some(self.connection.resolve(reference).await?),
            None => None,
        };
        let project = LocalProject::find().and_then(|here| here.project()).ok();
        let checkout = project
            .map(|project| Arc::new(LocalCheckout { home: self.home.clone(), project }) as _);
        let ui = Ui::bind(Settings { port: port.unwrap_or_default(), request, checkout }).await?;
        let signals = Signals::catch()?;

        let mut link = ui.link();
        let url = link.borrow_and_update().clone();
        self.console.report(&json!({ "url": url }), || url.clone());
        self.console.note("open this link, which works once; Ctrl-C stops the server");
        let announce = async {
            while link.changed().await.is_ok() {
                let next = link.borrow_and_update().clone();
                self.console
                    .note(format_args!("the link was used; for another browser, open {next}"));
            }
        };
        tokio::select! {
            served = ui.serve(connect) => served,
            () = announce => Ok(()),
            () = signals.first.cancelled() => Ok(()),
        }
    }
}
