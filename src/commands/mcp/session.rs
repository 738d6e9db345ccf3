//! Answers one client's calls, and holds the runs that it has started.

use std::{cell::RefCell, env, path::PathBuf, rc::Rc, time::Duration};

use rmcp::{RoleServer, model::CallToolResult, service::RequestContext};
use serde_json::{Value, json};
use toki_model::{Code, IoContext, Problem, RequestId, Result, Summary};
use tokio::time::timeout;

use super::{
    failures, history, logs, progress,
    run::Run,
    server::Call,
    tools::{self, Reference, read},
};
use crate::{
    commands::run::WIND_DOWN,
    connection::{Connection, Route},
    console::Console,
    home::Home,
};

/// How many entries an answer gives of the lists that a summary does not bound.
const LISTED: usize = 20;

pub(super) struct Session {
    home: Home,
    local: bool,
    /// Found at the start, since an upgrade would take the running file away.
    toki: PathBuf,
    /// Those that have outlasted their call. Dropping one cancels it.
    runs: RefCell<Vec<Rc<Run>>>,
    last: RefCell<Option<RequestId>>,
}

type Caller = RequestContext<RoleServer>;

impl Session {
    pub(super) fn new(home: Home, local: bool) -> Result<Self> {
        let toki = env::current_exe().at("find", "Toki's own executable")?;
        Ok(Self { home, local, toki, runs: RefCell::default(), last: RefCell::default() })
    }

    /// A call that is cancelled is dropped where it stands, and with it the run that it holds.
    pub(super) async fn serve(&self, Call { tool, arguments, caller, answer }: Call) {
        let answered = caller.ct.run_until_cancelled(self.answer(&tool, arguments, &caller)).await;
        _ = answered.map(|answered| {
            answer.send(match answered {
                Ok(document) => CallToolResult::structured(document),
                Err(problem) => CallToolResult::structured_error(json!({ "error": problem })),
            })
        });
    }

    async fn answer(&self, tool: &str, arguments: Value, caller: &Caller) -> Result<Value> {
        // Each call chooses anew, so that a login counts at once, as it does for a command.
        let route = Route::choose(&self.home, self.local);
        let console = Console { json: false, quiet: true };
        let connection = &Connection::new(self.home.clone(), route, console);
        match tool {
            "run" => self.run(connection, read(arguments)?, caller).await,
            "wait" => {
                let tools::Wait { request, wait_seconds } = read(arguments)?;
                let id = self.resolve(connection, &request).await?;
                self.wait(connection, id, wait_seconds.into(), caller).await
            }
            "cancel" => {
                let tools::Cancel { request } = read(arguments)?;
                let id = self.resolve(connection, &request).await?;
                connection.call(async |client| client.cancel(&id).await).await?;
                self.wait(connection, id, WIND_DOWN, caller).await
            }
            "failures" => {
                let tools::Failures { request, from } = read(arguments)?;
                let id = self.resolve(connection, &request).await?;
                failures::page(connection, &id, from.unwrap_or(0)).await
            }
            "logs" => {
                let asked: tools::Logs = read(arguments)?;
                logs::page(connection, self.resolve(connection, &asked.request).await?, &asked)
                    .await
            }
            "test_history" => history::of_test(connection, read(arguments)?).await,
            _ => Err(Problem::internal(format!("the tool {tool} is listed, but does nothing"))),
        }
    }

    async fn resolve(&self, connection: &Connection, request: &Reference) -> Result<RequestId> {
        let last = self.last.borrow().clone();
        match (request.0.as_str(), last) {
            ("", _) => {
                Err(Problem::new(Code::Usage, "`request` is empty", "give an id, or `last`"))
            }
            ("last", Some(last)) => Ok(last),
            (reference, _) => connection.resolve(reference).await,
        }
    }

    async fn run(
        &self,
        connection: &Connection,
        asked: tools::Run,
        caller: &Caller,
    ) -> Result<Value> {
        let run = Rc::new(Run::start(&self.toki, &self.home, self.local, &asked)?);
        let id = run.accepted().await?;
        self.last.replace(Some(id.clone()));
        let answer = outcome(connection, &id, Some(&run), asked.wait_seconds.into(), caller).await;
        if !run.is_reported() {
            self.runs.borrow_mut().push(run);
        }
        answer
    }

    async fn wait(
        &self,
        connection: &Connection,
        id: RequestId,
        patience: Duration,
        caller: &Caller,
    ) -> Result<Value> {
        let run = self.runs.borrow().iter().find(|run| run.requests().contains(&id)).cloned();
        let answer = outcome(connection, &id, run.as_deref(), patience, caller).await;
        // A retry may change the outcome, so only the first to ask hears it from the run itself.
        self.runs.borrow_mut().retain(|run| !run.is_reported());
        answer
    }
}

/// How the request ended, or where it stands once `patience` is over. A `run` of this session's
/// has not ended before it has brought back `Cargo.lock` and its artefacts.
async fn outcome(
    connection: &Connection,
    id: &RequestId,
    run: Option<&Run>,
    patience: Duration,
    caller: &Caller,
) -> Result<Value> {
    let followed = progress::follow(connection, id.clone(), caller);
    let ended = async {
        let Some(run) = run else { return Ok(vec![document(followed.await?)?]) };
        tokio::select! {
            ended = run.ended() => ended,
            _ = followed => run.ended().await,
        }
    };
    let documents = match timeout(patience, ended).await {
        Ok(ended) => ended?.into_iter().map(|it| brief(it, true)).collect::<Result<Vec<_>>>()?,
        Err(_) => {
            let mut documents = Vec::new();
            for id in run.map_or_else(|| vec![id.clone()], Run::requests) {
                let summary =
                    connection.call(async |client| client.show(id.as_str()).await).await?;
                documents.push(brief(document(summary)?, run.is_none())?);
            }
            documents
        }
    };
    Ok(match <[_; 1]>::try_from(documents) {
        Ok([only]) => only,
        Err(several) => json!({ "runs": several }),
    })
}

fn document(summary: Summary) -> Result<Value> {
    serde_json::to_value(summary).map_err(Problem::internal)
}

/// Bounds a summary, and adds the status with which the command line would have exited.
fn brief(mut document: Value, is_delivered: bool) -> Result<Value> {
    let summary: Summary = serde_json::from_value(document.clone()).map_err(Problem::internal)?;
    let has_ended = is_delivered && !summary.state.is_active();
    document["exitStatus"] = has_ended.then(|| summary.exit_status()).into();
    if !has_ended {
        document["hint"] = "it has not ended; call `wait`".into();
    }
    for list in ["changedFiles", "fetched"] {
        if let Some(Value::Array(entries)) = document.get_mut(list)
            && entries.len() > LISTED
        {
            let omitted = entries.split_off(LISTED).len();
            document["omitted"][list] = omitted.into();
        }
    }
    Ok(document)
}
