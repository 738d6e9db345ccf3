//! Follows a request's events across broken connections, without losing or repeating any of its log.

use std::io;

use reqwest::{Method, Response};
use toki_model::{Problem, RequestId, Result, RunDetails};
use toki_wire::{Cursor, Event, EventReader, ProgressDetails};

use crate::Client;

/// A reader of one request's events, which reconnects where it left off.
#[derive(Debug)]
pub struct Follower {
    id: RequestId,
    cursor: Cursor,
    stream: Option<EventStream>,
    /// The first event, which [`Follower::from_response`] read to learn the id, until it is returned.
    first: Option<Event>,
    details: RunDetails,
}

/// One open connection to the stream of events.
#[derive(Debug)]
struct EventStream {
    response: Response,
    reader: EventReader,
}

impl Follower {
    /// Creates a follower that starts at `cursor`. It does not connect until [`Follower::next`].
    pub fn new(id: RequestId, cursor: Cursor) -> Self {
        Self { id, cursor, stream: None, first: None, details: RunDetails::default() }
    }

    /// Creates a follower from the response to an attached submission.
    pub(crate) async fn from_response(
        client: &Client,
        response: Response,
        cursor: Cursor,
    ) -> Result<Self> {
        let mut stream = EventStream { response, reader: EventReader::default() };
        let Event::Progress(progress) = stream.next(client).await? else {
            return Err(Problem::internal(
                "a stream of events did not start by naming its request",
            ));
        };
        let id = progress.request.clone();
        let first = Some(Event::Progress(progress));
        Ok(Self { stream: Some(stream), first, ..Self::new(id, cursor) })
    }

    /// Returns the id of the request that is followed.
    pub fn id(&self) -> &RequestId {
        &self.id
    }

    /// Returns the details of the run, which come with [`Event::End`] and are empty before it.
    pub fn details(&self) -> &RunDetails {
        &self.details
    }

    /// Returns the later fields of the [`Event::Progress`] that [`Follower::next`] has just returned.
    pub fn progress_details(&self) -> ProgressDetails {
        self.stream.as_ref().map(|it| it.reader.progress_details().clone()).unwrap_or_default()
    }

    /// Returns the next event. Heartbeats are skipped, and an [`Event::Failure`] becomes the error.
    ///
    /// After an error or a cancelled call, calling again continues from the same byte of the log,
    /// through any coordinator of the fleet.
    pub async fn next(&mut self, client: &Client) -> Result<Event> {
        let event = match self.first.take() {
            Some(first) => first,
            None => {
                let mut stream = match self.stream.take() {
                    Some(stream) => stream,
                    None => self.reopen(client).await?,
                };
                let event = stream.next(client).await?;
                self.details.clone_from(stream.reader.details());
                self.stream = Some(stream);
                event
            }
        };
        match &event {
            Event::Progress(progress) if progress.attempt != self.cursor.attempt => {
                (self.cursor.attempt, self.cursor.offset) = (progress.attempt.clone(), 0);
            }
            Event::Log(bytes) => self.cursor.offset += bytes.len() as u64,
            _ => {}
        }
        Ok(event)
    }

    async fn reopen(&self, client: &Client) -> Result<EventStream> {
        let call = client.call(Method::GET, &["requests", self.id.as_str(), "events"])?;
        let response =
            client.send(call.query(&self.cursor)).await.map_err(|document| document.error)?;
        Ok(EventStream { response, reader: EventReader::default() })
    }
}

impl EventStream {
    async fn next(&mut self, client: &Client) -> Result<Event> {
        loop {
            match self.reader.pop()? {
                Some(Event::Pulse) => {}
                Some(Event::Failure(problem)) => return Err(problem),
                Some(event) => return Ok(event),
                None => match client.with_timeout(self.response.chunk()).await? {
                    Some(bytes) => self.reader.push(&bytes),
                    None => {
                        return Err(client.unreachable(&io::Error::other("it closed the stream")));
                    }
                },
            }
        }
    }
}
