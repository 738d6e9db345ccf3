//! One page of a request's output. The log streams past, so its size costs no memory.

use std::collections::VecDeque;

use serde_json::{Value, json};
use toki_client::Follower;
use toki_model::{RequestId, Result};
use toki_wire::{Cursor, Event};

use super::{PAGE, lines::Lines, tools::Logs};
use crate::connection::Connection;

pub(super) async fn page(connection: &Connection, id: RequestId, asked: &Logs) -> Result<Value> {
    let mut follower = Follower::new(id, Cursor { snapshot: true, ..Cursor::default() });
    let (mut lines, mut page) = (Lines::default(), Page::new(asked));
    let summary = loop {
        match connection.insist(async |client| follower.next(client).await).await? {
            Event::Progress(progress) if lines.follow(&progress) => page = Page::new(asked),
            Event::Log(bytes) => lines.read(&bytes, |line| page.offer(line)),
            Event::End(summary) => break summary,
            _ => {}
        }
    };
    let mut document = json!({ "request": summary.request, "state": summary.state });
    if summary.state.is_active() {
        // They have no numbers yet, and are often the test that hangs.
        document["unfinished"] = lines.unfinished().into();
        page.next.get_or_insert(page.total + 1);
    } else {
        lines.unfinished().into_iter().for_each(|line| page.offer(line));
    }
    document["totalLines"] = page.total.into();
    document["from"] = page.lines.front().map(|(number, _)| *number).into();
    document["next"] = page.next.into();
    document["text"] = page.lines.into_iter().map(|(_, line)| line).collect::<String>().into();
    Ok(document)
}

struct Page<'a> {
    asked: &'a Logs,
    /// Each with its number, and its line end.
    lines: VecDeque<(usize, String)>,
    bytes: usize,
    total: usize,
    /// The first line that was wanted and did not fit.
    next: Option<usize>,
}

impl<'a> Page<'a> {
    fn new(asked: &'a Logs) -> Self {
        Self { asked, lines: VecDeque::new(), bytes: 0, total: 0, next: None }
    }

    fn offer(&mut self, line: String) {
        self.total += 1;
        let number = self.total;
        if self.next.is_some() || number < self.asked.from.unwrap_or(1) {
            return;
        }
        let line = match &self.asked.contains {
            Some(text) if line.contains(text) => format!("{number}: {line}\n"),
            Some(_) => return,
            None => line + "\n",
        };
        self.bytes += line.len();
        self.lines.push_back((number, line));
        while self.bytes > PAGE || self.lines.len() > self.asked.limit.unwrap_or(PAGE).max(1) {
            let surplus = if self.asked.tail {
                self.lines.pop_front()
            } else {
                self.next = Some(number);
                self.lines.pop_back()
            };
            self.bytes -= surplus.map_or(0, |(_, line)| line.len());
        }
    }
}
