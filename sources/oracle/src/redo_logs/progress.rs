//! Where a restart goes on. It is kept in the trail, with the commits that it accounts for.

use bincode::{Decode, Encode};
use redo::{Incarnation, Record, TransactionId};
use trail::model::{Scn, Thread};
use trail::{Result, Stored, codec};

use super::decoding::Decoding;
use super::place::{Place, ThreadMark};

pub(crate) const NOTE: &str = "redo";

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Progress {
    pub incarnation: Option<Incarnation>,
    pub threads: Vec<ThreadMark>,
    /// The open transactions whose begin was seen, by their ids. Their begin need not be read again.
    pub begun: Vec<Begun>,
    /// The newest commit that was published or that stopped the group.
    pub last_commit: Option<Scn>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Begun {
    pub id: TransactionId,
    pub user: Vec<u8>,
    /// Version 1 did not keep it.
    pub at: Option<(Thread, Place)>,
}

impl Stored for Progress {
    const NAME: &'static str = "extract's position in the redo logs";
    const TAG: [u8; 4] = *b"XRDO";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        if version != 1 {
            return Err(Self::unknown_version(version));
        }
        let (incarnation, threads, begun, last_commit): (_, Vec<_>, Vec<_>, _) = codec::decode(body)?;
        let mark = |(thread, first_sequence, restart, read_to, link)| ThreadMark {
            thread,
            first_sequence,
            restart,
            read_to,
            read_below: Scn(0),
            link,
        };
        let begun = begun.into_iter().map(|(id, user)| Begun { id, user, at: None }).collect();
        Ok(Self { incarnation, threads: threads.into_iter().map(mark).collect(), begun, last_commit })
    }
}

impl Progress {
    /// While a restart is still reading again, the stored position stands.
    pub fn update(&mut self, Decoding { stream, decoder, .. }: &Decoding) {
        if stream.is_rereading() {
            return;
        }
        self.threads = stream.marks().collect();
        let earlier = std::mem::take(&mut self.begun);
        for (open, user, began) in decoder.open_transactions() {
            if let Some(origin) = open.needed_from
                && let Some(mark) = self.threads.iter_mut().find(|mark| mark.thread == origin.thread)
            {
                mark.restart = mark.restart.min(origin.into());
            }
            let remembered = || earlier[earlier.binary_search_by_key(&open.id, |begun| begun.id).ok()?].at;
            let at = began.map(|origin| (origin.thread, origin.into())).or_else(remembered);
            self.begun.extend(open.begin_seen.then(|| Begun { id: open.id, user: user.to_vec(), at }));
        }
        self.begun.sort_unstable_by_key(|begun| begun.id);
    }

    /// Notes how far the feed has got. The place of a restart stays, as for a transaction that is open.
    #[inline]
    pub fn reach(&mut self, record: &Record<'_>) {
        for mark in &mut self.threads {
            if mark.thread == record.origin.thread && !mark.has_read(record) {
                (mark.read_to, mark.read_below) = (record.origin.into(), record.scn);
            } else if mark.thread != record.origin.thread && mark.read_below > Scn(0) {
                // That write is at hand, and threads are merged by SCN.
                mark.read_below = mark.read_below.max(record.scn);
            }
        }
    }

    /// In words.
    pub fn first_needed_logs(&self) -> String {
        Vec::from_iter(self.threads.iter().map(|mark| mark.restart_log().to_string())).join(" and ")
    }
}

#[cfg(test)]
mod tests {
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
            (progress.begun[0].id.xid.to_string(), &progress.begun[0].user[..]),
            ("3.1.700".into(), &b"APP"[..])
        );

        let table: Described = sample("redo-table-1");
        assert_eq!((table.table.def.name.to_string(), table.object), ("APP.T".into(), 74_001));
        assert_eq!(table.storage.columns[2].name.as_deref(), Some("PRICE"));
    }

    #[test]
    fn the_sample_of_version_2_is_read() {
        let mut progress: Progress = sample("redo-position-1");
        progress.threads[0].read_below = Scn(4711);
        progress.begun[0].at = Some((Thread(1), Place { sequence: 41, block: 9 }));
        testkit::assert_sample("redo-position-2", &[progress]);
    }
}
