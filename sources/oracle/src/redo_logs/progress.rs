//! Where a restart goes on. It is kept in the trail, with the commits that it accounts for.

use bincode::{Decode, Encode};
use redo::{Incarnation, Origin, TransactionId};
use trail::Stored;
use trail::model::Scn;

use super::decoding::Decoding;
use super::place::ThreadMark;

pub(crate) const NOTE: &str = "redo";

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Progress {
    pub incarnation: Option<Incarnation>,
    pub threads: Vec<ThreadMark>,
    /// The open transactions whose begin was seen, with their users. Their begin need not be read again.
    pub begun: Vec<(TransactionId, Vec<u8>)>,
    /// The newest commit that was published or that stopped the group.
    pub last_commit: Option<Scn>,
}

impl Stored for Progress {
    const NAME: &'static str = "extract's position in the redo logs";
    const TAG: [u8; 4] = *b"XRDO";
    const VERSION: u16 = 1;
}

impl Progress {
    /// While a restart is still reading again, the stored position stands.
    pub fn update(&mut self, Decoding { stream, decoder, .. }: &Decoding) {
        if stream.is_rereading() {
            return;
        }
        self.threads = stream.marks().collect();
        self.begun.clear();
        for (open, user) in decoder.open_transactions() {
            if let Some(origin) = open.needed_from
                && let Some(mark) = self.threads.iter_mut().find(|mark| mark.thread == origin.thread)
            {
                mark.restart = mark.restart.min(origin.into());
            }
            self.begun.extend(open.begin_seen.then(|| (open.id, user.to_vec())));
        }
        self.begun.sort_unstable();
    }

    /// Notes how far the feed has got. The place of a restart stays, as for a transaction that is open.
    #[inline]
    pub fn reach(&mut self, origin: Origin) {
        if let Some(mark) = self.threads.iter_mut().find(|mark| mark.thread == origin.thread) {
            mark.read_to = mark.read_to.max(origin.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::place::Place;
    use super::super::tables::Described;
    use super::*;

    fn sample<T: Stored>(name: &str) -> T {
        T::from_bytes(&std::fs::read(testkit::repository().join("tests/data/formats").join(name)).unwrap())
            .unwrap()
    }

    #[test]
    fn version_1_of_the_notes_can_be_read() {
        let progress: Progress = sample("redo-position-1");
        assert_eq!(
            progress.incarnation,
            Some(Incarnation { dbid: 1_234_567_890, resetlogs_id: 1_167_000_000 })
        );
        let [mark] = progress.threads[..] else { panic!("{progress:?}") };
        assert_eq!((mark.restart.sequence, mark.read_to), (42, Place { sequence: 43, block: 2 }));
        assert_eq!(
            (progress.begun[0].0.xid.to_string(), &progress.begun[0].1[..]),
            ("3.1.700".into(), &b"APP"[..])
        );

        let table: Described = sample("redo-table-1");
        assert_eq!((table.table.def.name.to_string(), table.object), ("APP.T".into(), 74_001));
        assert_eq!(table.storage.columns[2].name.as_deref(), Some("PRICE"));
    }
}
