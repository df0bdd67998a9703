//! The client's end of a watch.

use std::io;

use serde_json::Value;

use crate::harness::{Connection, Request};
use crate::transcript::is_like;

pub struct Events {
    pub connection: Connection,
    unread: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub kind: String,
    pub id: Option<u64>,
    pub data: Value,
}

impl Events {
    #[track_caller]
    pub fn open(request: Request) -> Self {
        let mut connection = request.begin();
        connection.head().unwrap().meets("200 | Content-Type: text/event-stream");
        Self::after_head(connection)
    }

    pub fn after_head(connection: Connection) -> Self {
        Self { connection, unread: Vec::new() }
    }

    /// `None` at the stream's proper end.
    pub fn try_next(&mut self) -> io::Result<Option<Event>> {
        while !self.unread.ends_with(b"\n\n") {
            let Some(chunk) = self.connection.chunk()? else { return Ok(None) };
            self.unread.extend(chunk);
        }
        let unread = String::from_utf8(std::mem::take(&mut self.unread)).unwrap();
        let (text, rest) = unread.split_once("\n\n").unwrap();
        self.unread = rest.into();
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        Ok(Some(Event {
            kind: field("event: ").unwrap().to_owned(),
            id: field("id: ").map(|id| id.parse().unwrap()),
            data: field("data: ").unwrap().parse().unwrap(),
        }))
    }

    /// Asserts the next events, a line for each: `progress {"version":3}`. The lines leave out the
    /// `time`, which every change must have.
    #[track_caller]
    pub fn expect(&mut self, script: &str) -> &mut Self {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (kind, data) = line.split_once(' ').unwrap();
            let mut event = self.try_next().unwrap().expect(line);
            let time = event.data.as_object_mut().unwrap().remove("time");
            assert_eq!(time.is_some(), event.kind == "change", "{event:?}");
            let data = data.parse().unwrap();
            assert!(event.kind == kind && is_like(&event.data, &data), "{line}, got {event:?}");
            assert_eq!(event.id, event.data["version"].as_u64());
        }
        self
    }

    #[track_caller]
    pub fn expect_end(&mut self) {
        assert_eq!(self.try_next().unwrap(), None);
    }
}
