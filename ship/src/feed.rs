//! The sender's disk thread: it reads, checks and compresses ahead of the connection.

use std::time::Instant;

use tokio::sync::mpsc::Sender;
use trail::mirror::Newest;
use trail::mirror::{Held, Original, Piece};
use trail::{Error, Position, Rba, Result, Seqno, Wait, Watcher, disk};

use crate::wire::{self, CHUNK_BYTES, Request};
use crate::{Ending, Shipment};

const FIRST_CHUNK_BYTES: usize = 2048;

pub enum Item {
    Message {
        encoded: Vec<u8>,
        trail_bytes: u64,
        newest: Option<Newest>,
    },
    /// The source has no more. `is_last` if this read began after the request to end; then nothing follows.
    Idle {
        wait: Wait,
        is_last: bool,
    },
}

pub struct Feed {
    pub source: Original,
    pub shipment: Shipment,
    pub ending: Ending,
    pub items: Sender<Result<Item>>,
}

impl Feed {
    /// Ends after its last item, or when the connection drops its end of the channel.
    pub fn run(mut self, held: Option<Held>) {
        if let Err(error) = self.feed(held) {
            self.offer(Err(error));
        }
    }

    fn feed(&mut self, held: Option<Held>) -> Result<()> {
        let destination = self.shipment.destination();
        held.map(|held| self.source.resume(&held)).transpose().map_err(|error| error.at(destination))?;
        let start = wire::encode(&Request::Start);
        self.offer(Ok(Item::Message { encoded: start, trail_bytes: 0, newest: None }));
        let mut watcher = Watcher::new([self.shipment.trail.folder()]);
        let (mut announced, mut sent, mut goal) = (None, 0, None);
        while !self.items.is_closed() {
            let looked = Instant::now();
            if goal.is_none() && self.ending.is_requested() {
                goal = Some(self.present_end()?);
            }
            // A busy writer must not keep a sender from ending.
            let has_arrived =
                self.source.is_at_mark() && goal.flatten().is_some_and(|goal| self.source.position() >= goal);
            match if has_arrived { Err(Wait::CaughtUp) } else { self.source.read()? } {
                Ok(piece) => {
                    self.check_tables(&piece)?;
                    self.send(&piece, &mut sent);
                    announced = None;
                }
                Err(wait) if goal.is_some() => {
                    self.offer(Ok(Item::Idle { wait, is_last: true }));
                    break;
                }
                Err(wait) => {
                    if announced.replace(wait.clone()).as_ref() != Some(&wait) {
                        self.offer(Ok(Item::Idle { wait, is_last: false }));
                    }
                    watcher.wait(looked);
                }
            }
        }
        Ok(())
    }

    /// Of a series. A single file ends with its trailer.
    fn present_end(&self) -> Result<Option<Position>> {
        let newest =
            self.shipment.trail.list(&*disk::os())?.pop().filter(|(seqno, _)| *seqno != Seqno::SINGLE);
        // A file that a recovery has just removed gives no position to stop at, so the sender runs to the end.
        Ok(newest.and_then(|(seqno, path)| Some(Position { seqno, rba: Rba(path.metadata().ok()?.len()) })))
    }

    /// A connection's first messages are small, so that one that is soon cut still gets something across.
    fn send(&self, piece: &Piece, sent: &mut usize) {
        let (mut at, mut rest) = (piece.at, &piece.bytes[..]);
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at((*sent / 2).clamp(FIRST_CHUNK_BYTES, CHUNK_BYTES).min(rest.len()));
            let encoded = wire::encode(&Request::data(at, chunk, self.shipment.compress));
            self.offer(Ok(Item::Message { encoded, trail_bytes: chunk.len() as u64, newest: piece.newest }));
            at.rba = at.rba.plus(chunk.len());
            *sent = sent.saturating_add(chunk.len());
        }
    }

    /// A table that the pump does not select must not leave the host just because its bytes are mirrored.
    fn check_tables(&self, piece: &Piece) -> Result<()> {
        let Some(selection) = &self.shipment.only else { return Ok(()) };
        let Some(table) = piece.tables.iter().find(|table| !selection.selects(table)) else { return Ok(()) };
        Err(Error::data(format!(
            "{} holds {table} after {}; PASSTHRU ships the whole trail, but no TABLE statement selects that",
            self.shipment.trail, piece.at
        ))
        .hint("To ship it too, add a TABLE statement for it. To leave it out, remove PASSTHRU and name a new RMTTRAIL."))
    }

    fn offer(&self, item: Result<Item>) {
        // A closed channel means that the connection has ended, and its own error says why.
        let _ = self.items.blocking_send(item);
    }
}
