//! Follows a request across broken connections, with no byte of its log lost or doubled.

use std::io;

use reqwest::{Method, Response};
use toki_model::{Problem, RequestId, Result};
use toki_wire::{Cursor, Event, EventReader};

use crate::Client;

#[derive(Debug)]
pub struct Follower {
    id: RequestId,
    cursor: Cursor,
    stream: Option<Stream>,
    /// The event that told [`Follower::begin`] the id.
    first: Option<Event>,
}

#[derive(Debug)]
struct Stream {
    response: Response,
    reader: EventReader,
}

impl Follower {
    pub fn new(id: RequestId, cursor: Cursor) -> Self {
        Self { id, cursor, stream: None, first: None }
    }

    pub(crate) async fn begin(client: &Client, response: Response, cursor: Cursor) -> Result<Self> {
        let mut stream = Stream { response, reader: EventReader::default() };
        let Event::Progress(progress) = stream.next(client).await? else {
            return Err(Problem::internal(
                "a stream of events did not start by naming its request",
            ));
        };
        let id = progress.request.clone();
        Ok(Self { id, cursor, stream: Some(stream), first: Some(Event::Progress(progress)) })
    }

    pub fn id(&self) -> &RequestId {
        &self.id
    }

    /// The next event, never a pulse or a failure. After an error or a cancelled call, calling again goes on
    /// from the same byte, through any coordinator of the fleet.
    pub async fn next(&mut self, client: &Client) -> Result<Event> {
        let event = match self.first.take() {
            Some(first) => first,
            None => {
                let mut stream = match self.stream.take() {
                    Some(stream) => stream,
                    None => self.reopen(client).await?,
                };
                let event = stream.next(client).await?;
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

    async fn reopen(&self, client: &Client) -> Result<Stream> {
        let call = client.call(Method::GET, &["requests", self.id.as_str(), "events"])?;
        let response =
            client.send(call.query(&self.cursor)).await.map_err(|document| document.error)?;
        Ok(Stream { response, reader: EventReader::default() })
    }
}

impl Stream {
    async fn next(&mut self, client: &Client) -> Result<Event> {
        loop {
            match self.reader.pop()? {
                Some(Event::Pulse) => {}
                Some(Event::Failure(problem)) => return Err(problem),
                Some(event) => return Ok(event),
                None => match client.patiently(self.response.chunk()).await? {
                    Some(bytes) => self.reader.push(&bytes),
                    None => {
                        return Err(client.unreachable(&io::Error::other("it closed the stream")));
                    }
                },
            }
        }
    }
}
