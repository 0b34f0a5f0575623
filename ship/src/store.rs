//! A receiver's disk thread for one connection. All that has arrived meanwhile shares one sync.

use std::time::Duration;

use tokio::sync::mpsc::{Receiver, UnboundedSender};
use trail::mirror::Mirror;
use trail::{Error, Position, Result};

use crate::wire::{self, Reply, Request};

const SYNC_BYTES: u64 = 8 << 20;

pub struct Store<P> {
    pub mirror: Mirror,
    pub requests: Receiver<Request>,
    pub replies: UnboundedSender<Reply>,
    /// Told the durable end, and how many bytes it has gained.
    pub progress: P,
}

impl<P: Fn(Option<Position>, u64)> Store<P> {
    /// Ends when the connection drops its end of the channel.
    pub fn run(mut self, idle_limit: Duration) -> Result<()> {
        self.reply(Reply::Holds { held: self.mirror.held(), idle_limit });
        loop {
            match self.requests.blocking_recv() {
                None => return Ok(()),
                Some(Request::Ping) => self.reply(Reply::Waiting),
                Some(Request::Start) => break,
                Some(_) => return Err(out_of_turn()),
            }
        }
        self.mirror.recover()?;
        let (mut end, mut stored, mut acknowledged) = (self.mirror.held().map(|held| held.end), 0, 0);
        let mut is_checkpointed = true;
        loop {
            (self.progress)(end, stored - acknowledged);
            self.reply(Reply::Ack { bytes: stored, end });
            acknowledged = stored;
            let Some(first) = self.requests.blocking_recv() else { return self.mirror.sync_and_checkpoint() };
            stored += self.take(first)?;
            while stored - acknowledged < SYNC_BYTES
                && let Ok(next) = self.requests.try_recv()
            {
                stored += self.take(next)?;
            }
            if stored > acknowledged {
                (end, is_checkpointed) = (self.mirror.sync()?, false);
            } else if !std::mem::replace(&mut is_checkpointed, true) {
                self.mirror.sync_and_checkpoint()?;
            }
        }
    }

    /// Returns how many trail bytes it held.
    fn take(&mut self, request: Request) -> Result<u64> {
        match request {
            Request::Ping => Ok(0),
            Request::Data { at, is_compressed, bytes } => {
                let bytes = if is_compressed { wire::decompress(&bytes)? } else { bytes };
                self.mirror.append(at, &bytes).map(|()| bytes.len() as u64)
            }
            Request::Hello(_) | Request::Start => Err(out_of_turn()),
        }
    }

    fn reply(&self, reply: Reply) {
        // If the connection is gone, the next one reads its position from the files.
        let _ = self.replies.send(reply);
    }
}

pub fn out_of_turn() -> Error {
    Error::service("the sender spoke out of turn")
}
