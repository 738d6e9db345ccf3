//! The `logs` tool: one page of a request's output. The log is streamed, never held whole.

use std::{collections::VecDeque, mem};

use serde_json::{Value, json};
use toki_model::{RequestId, Result};
use toki_run::{LogMode, RunEvent, RunHandle};

use super::{
    lines::LineReader,
    tools::{LogsArguments, PAGE_BYTES},
};
use crate::connection::Connection;

/// Returns the page of the latest attempt's log that `arguments` select.
pub(super) async fn page(
    connection: &Connection,
    id: RequestId,
    arguments: &LogsArguments,
) -> Result<Value> {
    let (mut lines, mut page) = (LineReader::default(), LogPage::new(arguments));
    let on_event = async |event| match event {
        RunEvent::LogStart(_) => (lines, page) = (LineReader::default(), LogPage::new(arguments)),
        RunEvent::NextShard => page.extend(mem::take(&mut lines).unfinished()),
        RunEvent::Log(entries) => page.extend(lines.read(entries)),
        _ => {}
    };
    let summary = RunHandle::with_log(connection, id, LogMode::SoFar).follow(on_event).await?;

    let mut document = json!({ "request": summary.request, "state": summary.state });
    if summary.state.is_active() {
        // Incomplete lines have no numbers yet, but often name the test that hangs.
        document["unfinished"] = lines.unfinished().into();
        page.next.get_or_insert(page.total + 1);
    } else {
        page.extend(lines.unfinished());
    }
    document["totalLines"] = page.total.into();
    document["from"] = page.lines.front().map(|(number, _)| *number).into();
    document["next"] = page.next.into();
    document["text"] = page.lines.into_iter().map(|(_, line)| line).collect::<String>().into();
    Ok(document)
}

/// A page under construction. It is given every line of the log, and keeps the selected ones.
struct LogPage<'a> {
    arguments: &'a LogsArguments,
    /// The kept lines, each with its number and ending in a newline.
    lines: VecDeque<(usize, String)>,
    /// The size of the kept lines.
    bytes: usize,
    /// How many lines have been seen.
    total: usize,
    /// The number of the first selected line that did not fit.
    next: Option<usize>,
}

impl<'a> LogPage<'a> {
    fn new(arguments: &'a LogsArguments) -> Self {
        Self { arguments, lines: VecDeque::new(), bytes: 0, total: 0, next: None }
    }

    fn extend(&mut self, lines: Vec<String>) {
        for line in lines {
            self.push(line);
        }
    }

    fn push(&mut self, line: String) {
        let LogsArguments { from, limit, tail, contains, .. } = self.arguments;
        self.total += 1;
        let number = self.total;
        if self.next.is_some() || number < from.unwrap_or(1) {
            return;
        }
        let line = match contains {
            Some(text) if line.contains(text) => format!("{number}: {line}\n"),
            Some(_) => return,
            None => line + "\n",
        };
        self.bytes += line.len();
        self.lines.push_back((number, line));
        while self.bytes > PAGE_BYTES || self.lines.len() > limit.unwrap_or(PAGE_BYTES).max(1) {
            let dropped = if *tail {
                self.lines.pop_front()
            } else {
                self.next = Some(number);
                self.lines.pop_back()
            };
            self.bytes -= dropped.map_or(0, |(_, line)| line.len());
        }
    }
}
