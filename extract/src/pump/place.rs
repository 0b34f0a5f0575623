//! A pump's place in its source.

use bincode::{Decode, Encode};
use trail::model::{Transaction, TransactionKind};
use trail::{Bookmark, Error, Missing, Position, Result, Stored, TrailId, TrailPath, codec};

use crate::emitter::Order;

pub(super) const NOTE: &str = "pump";

#[derive(Clone, Encode, Decode)]
pub(super) struct Place {
    /// Between two transactions.
    pub at: Bookmark,
    /// Whether a transaction has reached the time or SCN at which the group was told to begin.
    pub has_begun: bool,
    /// Counts the transactions before it, and in the lower 32 bits the heartbeats since the last. So it means the
    /// same in a source that was mined again. `None` in a place of version 1, whose trails counted by position.
    count: Option<u128>,
}

impl Stored for Place {
    const NAME: &'static str = "pump's place in its source";
    const TAG: [u8; 4] = *b"XPMP";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        if version != 1 {
            return Err(Self::unknown_version(version));
        }
        let (trail, next, has_begun): (TrailId, Position, bool) = codec::decode(body)?;
        Ok(Self { at: Bookmark::new(trail, next.into()), has_begun, count: None })
    }
}

impl Place {
    pub fn new(at: Bookmark) -> Self {
        Self { at, has_begun: false, count: Some(0) }
    }

    /// Of the transaction that comes next, whose first change lies at `position`.
    pub fn order_of(&self, transaction: &Transaction, position: Position) -> Order {
        Order::Counted(self.count_after(transaction).unwrap_or_else(|| by_position(position)))
    }

    fn count_after(&self, transaction: &Transaction) -> Option<u128> {
        let is_heartbeat = transaction.kind == TransactionKind::Heartbeat;
        self.count.map(|count| if is_heartbeat { count + 1 } else { ((count >> 32) + 1) << 32 })
    }

    pub fn count(&mut self, transaction: &Transaction) {
        self.count = self.count_after(transaction);
    }

    /// For when no trail can have been offered anything that lies after it.
    pub fn begin_counting(&mut self) {
        self.count.get_or_insert(by_position(self.at.next));
    }
}

fn by_position(position: Position) -> u128 {
    u128::from(position.seqno.0) << 64 | u128::from(position.rba.0)
}

pub(super) fn not_found(group: &str, source: &TrailPath, at: &Bookmark, missing: &Missing) -> Error {
    let first = match missing {
        Missing::NotReached => {
            "If it was restored or made anew, let it be mined up to there, and start again."
        }
        Missing::Unmarked => {
            "Start the extract or receiver that writes it, which mends that, and start again."
        }
        Missing::BeginsAfter(_) => {
            "Restore its earlier files, or mine the changes again and move the pump to that trail."
        }
        Missing::Differs(..) | Missing::OtherDatabase(_) => {
            "If the files are not this pump's source, put the right ones back."
        }
    };
    Error::data(format!("the pump has got to {at}, and {source} does not lead there: {missing}")).hint(format!(
        "{first} Else load the targets afresh, and go on from the load's SCN: extract alter {group} --after-scn SCN"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_2_is_read() {
        let mut place = Place::new(Bookmark::new(TrailId([7; 16]), Position::default().into()));
        place.at.pass(&testkit::transaction(2), None, "42:607".parse::<Position>().unwrap().into());
        place.count(&testkit::transaction(2));
        testkit::assert_sample("pump-place-2", &[place]);
    }
}
