//! A blocking client with simple queries, whose values are text. No published driver has the replication mode, and
//! this way a snapshot's values are read just as the stream's.

mod failure;
mod login;
mod socket;

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use bytes::BytesMut;
pub use failure::Failure;
use groups::Stop;
pub use login::Purpose;
use postgres_protocol::message::frontend;
use socket::Socket;
use trail::{Error, Result};

use crate::pgoutput::Oid;

const BUFFER_BYTES: usize = 512 << 10;
/// The server allocates no more.
const LONGEST_MESSAGE: usize = 1 << 30;
const HEAD_BYTES: usize = 5;
/// A wait looks this often whether the group is to stop.
pub const STOP_CHECK: Duration = Duration::from_millis(100);

pub struct Connection {
    socket: Socket,
    buffer: Vec<u8>,
    unread: Range<usize>,
    stop: Stop,
    /// For messages.
    server: String,
    /// The major version.
    pub version: u32,
}

/// The body of a message.
pub enum Answer<'a> {
    RowDescription(&'a [u8]),
    DataRow(&'a [u8]),
}

/// One row of a query's answer.
pub struct Row(Vec<Option<String>>);

impl Row {
    pub fn optional<T: FromStr>(&self, index: usize) -> Result<Option<T>> {
        let parse = |text: &String| text.parse().map_err(|_| malformed("a query's answer"));
        self.0.get(index).ok_or_else(|| malformed("a query's answer"))?.as_ref().map(parse).transpose()
    }

    pub fn get<T: FromStr>(&self, index: usize) -> Result<T> {
        self.optional(index)?.ok_or_else(|| malformed("a query's answer"))
    }

    pub fn is_true(&self, index: usize) -> bool {
        self.0.get(index).is_some_and(|field| field.as_deref() == Some("t"))
    }
}

#[cold]
pub fn malformed(what: &str) -> Error {
    Error::service(format!("the server has sent {what} that cannot be read"))
        .hint("Connect to PostgreSQL itself, of version 14 or later, with no pooler between.")
}

const MEND_VALUE: &str = "Mend that value at the source, or leave its table out.";

/// The fields of a `DataRow`.
pub fn fields(body: &[u8]) -> impl Iterator<Item = Result<Option<&str>>> {
    let mut rest = body.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let Ok(length) = usize::try_from(i32::from_be_bytes(*length)) else {
            rest = after;
            return Some(Ok(None));
        };
        let Some((field, later)) = after.split_at_checked(length) else {
            return Some(Err(malformed("a row")));
        };
        rest = later;
        Some(simdutf8::basic::from_utf8(field).map(Some).map_err(|_| {
            Error::data("a value is not UTF-8, as a database in SQL_ASCII allows").hint(MEND_VALUE)
        }))
    })
}

/// For each field of a `RowDescription`, the table and the number of the column that it comes from.
pub fn origins(body: &[u8]) -> Result<Vec<(Oid, i16)>> {
    /// Its table, column, type, size, modifier and format.
    const AFTER_NAME: usize = 18;
    let (mut rest, mut origins) = (body.get(2..).unwrap_or_default(), Vec::new());
    while let Some(end) = rest.iter().position(|byte| *byte == 0) {
        let (&[a, b, c, d, e, f, ..], later) =
            rest[end + 1..].split_first_chunk::<AFTER_NAME>().ok_or_else(|| malformed("a query's answer"))?;
        origins.push((Oid::from_be_bytes([a, b, c, d]), i16::from_be_bytes([e, f])));
        rest = later;
    }
    Ok(origins)
}

impl Connection {
    pub fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<(), Failure> {
        let mut message = BytesMut::new();
        write(&mut message)
            .map_err(|cause| Error::usage(format!("cannot send this to {}: {cause}", self.server)))?;
        self.socket.write(&message).map_err(|cause| Failure::of_network(&self.server, &cause))
    }

    /// The length of the next message with its head, if the head is there.
    #[inline]
    fn next_length(&self) -> Option<usize> {
        let head = self.buffer[self.unread.clone()].first_chunk::<HEAD_BYTES>()?;
        Some((1 + u32::from_be_bytes([head[1], head[2], head[3], head[4]]) as usize).max(HEAD_BYTES))
    }

    #[inline]
    pub fn has_message(&self) -> bool {
        self.next_length().is_some_and(|length| length <= self.unread.len())
    }

    /// Whether a whole message has come. Each read waits for no longer than `patience`.
    #[inline]
    pub fn poll(&mut self, patience: Duration) -> Result<bool, Failure> {
        while !self.has_message() {
            if !self.read(patience)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read(&mut self, patience: Duration) -> Result<bool, Failure> {
        let needed = self.next_length().unwrap_or(0);
        if needed > LONGEST_MESSAGE {
            return Err(malformed("a message").into());
        }
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        // One large value must not hold its memory for ever.
        self.buffer.resize(needed.max(BUFFER_BYTES), 0);
        self.buffer.shrink_to_fit();
        let read = self.socket.read(&mut self.buffer[self.unread.end..], patience);
        let read = read.map_err(|cause| Failure::of_network(&self.server, &cause))?;
        self.unread.end += read;
        Ok(read > 0)
    }

    /// How much has come and is not yet taken.
    pub fn buffered_bytes(&self) -> usize {
        self.unread.len()
    }

    /// Waits for a whole message, unless the group is to stop.
    fn await_message(&mut self) -> Result<(), Failure> {
        while !self.poll(STOP_CHECK)? {
            self.refuse_if_stopping()?;
        }
        Ok(())
    }

    #[inline]
    pub fn refuse_if_stopping(&self) -> Result<()> {
        if self.stop.is_requested() { Err(Error::unreachable("the group is stopping")) } else { Ok(()) }
    }

    /// The tag and the body of the message that [`Connection::poll`] has found.
    #[inline]
    pub fn peek(&self) -> (u8, &[u8]) {
        let message = &self.buffer[self.unread.start..][..self.next_length().expect("a message has come")];
        (message[0], &message[HEAD_BYTES..])
    }

    /// The same, and an error's is a failure.
    #[inline]
    pub fn take(&mut self) -> Result<(u8, &[u8]), Failure> {
        let start = self.unread.start;
        self.unread.start += self.next_length().expect("a message has come");
        match (self.buffer[start], &self.buffer[start + HEAD_BYTES..self.unread.start]) {
            (b'E', body) => Err(Failure::of_server(&self.server, body)),
            (b'N', body) => Failure::of_notice(&self.server, body).map_or(Ok((b'N', body)), Err),
            message => Ok(message),
        }
    }

    pub fn receive(&mut self) -> Result<(u8, &[u8]), Failure> {
        self.await_message()?;
        self.take()
    }

    /// Runs statements, and gives `take` what they answer. After an error of `take` the connection is of no more use.
    pub fn query(
        &mut self,
        sql: &str,
        mut take: impl FnMut(Answer<'_>) -> Result<()>,
    ) -> Result<(), Failure> {
        self.send(|message| frontend::query(sql, message))?;
        let mut refusal = None;
        loop {
            self.await_message().map_err(|failure| refusal.take().unwrap_or(failure))?;
            match self.take() {
                Ok((b'D', body)) => take(Answer::DataRow(body))?,
                Ok((b'T', body)) => take(Answer::RowDescription(body))?,
                Ok((b'Z', _)) => return refusal.map_or(Ok(()), Err),
                Ok(_) => {}
                Err(failure) => refusal = refusal.or(Some(failure)),
            }
        }
    }

    pub fn rows(&mut self, sql: &str) -> Result<Vec<Row>, Failure> {
        let mut rows = Vec::new();
        self.query(sql, |answer| {
            if let Answer::DataRow(body) = answer {
                let row = fields(body).map(|field| Ok(field?.map(str::to_owned))).collect::<Result<_>>()?;
                rows.push(Row(row));
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// The last row, of which there must be one.
    pub fn one(&mut self, sql: &str) -> Result<Row, Failure> {
        Ok(self.rows(sql)?.pop().ok_or_else(|| malformed("a query's answer"))?)
    }

    pub fn run(&mut self, sql: &str) -> Result<(), Failure> {
        self.query(sql, |_| Ok(()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // It only spares the server's log a complaint.
        let _ = self.socket.write(b"X\0\0\0\x04");
    }
}
