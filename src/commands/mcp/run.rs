//! A run is `toki --json run` in a process of its own, so it cannot differ from the command line's.

use std::{
    cell::Cell,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    thread,
};

use serde_json::Value;
use toki_model::{Code, IoContext, Problem, RequestId, Result, abridge};
use toki_wire::ErrorDocument;
use tokio::sync::watch;

use super::tools;
use crate::{home::Home, tether, variables};

/// Dropping it cancels the run.
pub(super) struct Run {
    _tether: Option<ChildStdin>,
    news: watch::Receiver<News>,
    is_reported: Cell<bool>,
}

#[derive(Clone, Default)]
struct News {
    /// One for each platform.
    requests: Vec<RequestId>,
    /// What the process printed: a summary for each request.
    ended: Option<Result<Vec<Value>>>,
}

impl Run {
    pub(super) fn start(toki: &Path, home: &Home, local: bool, asked: &tools::Run) -> Result<Self> {
        let directory = asked.directory.as_deref().unwrap_or(Path::new("."));
        // Starting the process would blame the program for a missing folder.
        directory.read_dir().at("enter", directory)?;
        let mut child = Command::new(toki)
            .args(["--json", &format!("--{}", tether::OPTION)])
            .args(local.then_some("--local"))
            .arg("run")
            .args(&asked.options)
            .arg("--")
            .args(&asked.command)
            .current_dir(directory)
            .env(variables::HOME, &home.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .at("start", toki)?;
        let (tell, news) = watch::channel(News::default());
        let _tether = child.stdin.take();
        thread::spawn(move || listen(child, &tell));
        Ok(Self { _tether, news, is_reported: Cell::new(false) })
    }

    /// The first request, or why there is none.
    pub(super) async fn accepted(&self) -> Result<RequestId> {
        let news = self.until(|news| !news.requests.is_empty() || news.ended.is_some()).await?;
        if let Some(first) = news.requests.first() {
            return Ok(first.clone());
        }
        // With --detach it is only in the summary.
        let summaries = news.ended.transpose()?.unwrap_or_default();
        (summaries.first().and_then(|summary| summary["request"].as_str()?.parse().ok()))
            .ok_or_else(|| Problem::internal("a run ended without a request"))
    }

    pub(super) fn requests(&self) -> Vec<RequestId> {
        self.news.borrow().requests.clone()
    }

    pub(super) async fn ended(&self) -> Result<Vec<Value>> {
        let news = self.until(|news| news.ended.is_some()).await?;
        self.is_reported.set(true);
        news.ended.expect("it was waited for")
    }

    /// Whether somebody has heard how it ended.
    pub(super) fn is_reported(&self) -> bool {
        self.is_reported.get()
    }

    async fn until(&self, holds: impl FnMut(&News) -> bool) -> Result<News> {
        self.news.clone().wait_for(holds).await.map(|news| news.clone()).map_err(Problem::internal)
    }
}

fn listen(mut child: Child, tell: &watch::Sender<News>) {
    let stderr = BufReader::new(child.stderr.take().expect("it is piped"));
    let ended = thread::scope(|scope| {
        scope.spawn(|| {
            for id in stderr.lines().map_while(Result::ok).filter_map(|line| line.parse().ok()) {
                tell.send_modify(|news| news.requests.push(id));
            }
        });
        child.wait_with_output().at("wait for", "a run")
    });
    tell.send_modify(|news| news.ended = Some(ended.and_then(|it| summaries(&it.stdout))));
}

fn summaries(printed: &[u8]) -> Result<Vec<Value>> {
    if let Ok(ErrorDocument { error, .. }) = serde_json::from_slice(printed) {
        return Err(error);
    }
    match serde_json::from_slice(printed) {
        Ok(Value::Array(several)) => Ok(several),
        Ok(only) => Ok(vec![only]),
        Err(_) => {
            let printed = abridge(&String::from_utf8_lossy(printed), 4000);
            let message = format!("`toki run` ended without a summary\n{printed}");
            Err(Problem::new(Code::Usage, message, "check `options`, and see `toki list`"))
        }
    }
}
