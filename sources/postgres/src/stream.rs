//! A slot's changes as the server sends them, and our word on how far they are safe.

use std::time::{Duration, Instant};

use bytes::BufMut;
use postgres_protocol::message::frontend;
use trail::model::UtcTime;
use trail::sql::quoted;
use trail::{Error, Result};

use crate::login::Names;
use crate::lsn::Lsn;
use crate::pgoutput::{Cursor, Message};
use crate::wire::{Connection, Failure, STOP_CHECK, malformed};

/// The server's own requests wait behind its changes, so it is told without them, well within `wal_sender_timeout`.
const STATUS_EVERY: Duration = Duration::from_secs(1);
/// For the server to let go of the slot, for us or for a reader that was killed.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);
/// The server sends each change by itself. In a backlog, a pause after a short read spares both sides a wake-up for each.
const GATHERING: (usize, Duration) = (64 << 10, Duration::from_millis(1));

pub enum Event<'a> {
    /// With the place of its record in the log, and when the server sent it.
    Message(Message<'a>, Lsn, UtcTime),
    /// Between transactions, all that has committed before `end` has been sent.
    Keepalive { end: Lsn, wants_reply: bool },
}

pub struct Stream {
    connection: Connection,
    confirmed: Lsn,
    told: Instant,
    /// Whether the server is known to have more.
    pub is_in_backlog: bool,
    was_read_short: bool,
}

impl Stream {
    /// `confirmed` is where the trails durably are, and `from` may be further.
    pub fn start(mut connection: Connection, names: &Names, (from, confirmed): (Lsn, Lsn)) -> Result<Self> {
        let publication = quoted(&names.publication).replace('\'', "''");
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {from} (proto_version '1', publication_names '{publication}', messages 'true')",
            quoted(&names.slot)
        );
        let began = Instant::now();
        connection.send(|message| frontend::query(&command, message))?;
        loop {
            match connection.receive().map(|(tag, _)| tag) {
                Ok(b'W') => break,
                Ok(b'Z') => {
                    std::thread::sleep(Duration::from_millis(20));
                    connection.send(|message| frontend::query(&command, message))?;
                }
                Err(failure) if failure.is(Failure::IN_USE) && began.elapsed() < RELEASE_PATIENCE => {}
                other => drop(other.map_err(explained)?),
            }
        }
        Ok(Self { connection, confirmed, told: began, is_in_backlog: false, was_read_short: false })
    }

    /// Whether an event has come, or does within `patience`.
    #[inline]
    pub fn poll(&mut self, patience: Duration) -> Result<bool> {
        if self.connection.has_message() {
            return Ok(true);
        }
        self.connection.refuse_if_stopping()?;
        if self.told.elapsed() >= STATUS_EVERY {
            self.tell();
        }
        if self.is_in_backlog && self.was_read_short {
            std::thread::sleep(GATHERING.1);
        }
        let has_come = self.connection.poll(patience)?;
        self.was_read_short = self.connection.buffered_bytes() < GATHERING.0;
        Ok(has_come)
    }

    /// Waits for it.
    #[inline]
    pub fn next(&mut self) -> Result<Event<'_>> {
        while !self.poll(STOP_CHECK)? {}
        let mut body = match self.connection.take().map_err(explained)? {
            (b'd', body) => Cursor(body),
            (b'c' | b'C', _) => {
                return Err(Error::unreachable(
                    "the server has ended the stream of changes, as it does when it shuts down",
                ));
            }
            _ => return Ok(Event::Message(Message::Other, Lsn::default(), UtcTime::default())),
        };
        let mut parse = || match (body.byte()?, body.lsn()?) {
            (b'w', lsn) => {
                let (_end, sent) = (body.lsn()?, body.time()?);
                Some(Event::Message(body.message()?, lsn, sent))
            }
            (b'k', end) => {
                body.time().and(body.byte()).map(|reply| Event::Keepalive { end, wants_reply: reply != 0 })
            }
            _ => None,
        };
        parse().ok_or_else(|| malformed("a change"))
    }

    /// Takes the next event if it is a commit, and gives its end.
    #[inline]
    pub fn take_commit(&mut self) -> Result<Option<Lsn>> {
        /// The tag, two places and a time come before a message.
        const HEAD_BYTES: usize = 25;
        while !self.poll(STOP_CHECK)? {}
        if !matches!(self.connection.peek(), (b'd', body @ [b'w', ..]) if body.get(HEAD_BYTES) == Some(&b'C'))
        {
            return Ok(None);
        }
        Ok(if let Event::Message(Message::Commit(end), ..) = self.next()? { Some(end) } else { None })
    }

    /// The server may then remove the log before that position.
    pub fn confirm(&mut self, position: Lsn) {
        if position > self.confirmed {
            self.confirmed = position;
            self.tell();
        }
    }

    pub fn tell(&mut self) {
        self.told = Instant::now();
        let mut status = vec![b'r'];
        // Written, flushed and applied; then a time, which only shows in the server's views, and no wish for a reply.
        (0..3).for_each(|_| status.put_u64(self.confirmed.0));
        status.put_i64(UtcTime::now().0 - crate::pgoutput::EPOCH_MICROS);
        status.put_u8(0);
        // If it fails, so does the next read, and that has the server's reason.
        let _ = self
            .connection
            .send(|message| frontend::CopyData::new(&status[..]).map(|data| data.write(message)));
    }

    /// Gives the server a moment to take our last word and to free the slot. Nothing depends on whether it does.
    pub fn close(mut self) {
        let began = Instant::now();
        let done = self.connection.send(|message| {
            frontend::copy_done(message);
            Ok(())
        });
        while done.is_ok() && began.elapsed() < RELEASE_PATIENCE {
            match self.connection.poll(STOP_CHECK) {
                Ok(true) if self.connection.take().is_ok_and(|(tag, _)| tag != b'Z') => {}
                Ok(false) => {}
                _ => return,
            }
        }
    }
}

/// For what the server says when the slot or the publication cannot give the changes.
fn explained(failure: Failure) -> Error {
    match failure {
        _ if failure.is(Failure::NO_UNICODE) => {
            Error::from(failure).hint(format!("Mend that value at the source. {}", crate::slot::BEGIN_ANEW))
        }
        _ if failure.is(Failure::NO_SUCH_OBJECT) || failure.is(Failure::NOT_IN_STATE) => {
            Error::from(failure).hint(crate::slot::BEGIN_ANEW)
        }
        _ => failure.into(),
    }
}
