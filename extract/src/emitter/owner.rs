//! Which source has written a trail. Another's changes would be skipped or repeated there, since positions of two
//! sources do not compare.

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::{Decode, Encode};
use trail::model::SourceId;
use trail::{Error, Result, Stored};

pub(super) const NOTE: &str = "source";

/// One way of capturing, with a kind of position of its own.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    /// It is stored, so it never changes.
    pub name: &'static str,
    /// Ends the sentence "the trail was mined from".
    pub words: &'static str,
    /// Whether it passes on what another extract has captured. That one checks the database.
    pub relays: bool,
    pub unselected: Unselected,
}

/// What becomes of the changes that no statement selects, should one turn out to have a typo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unselected {
    /// The source names their tables with [`super::Emitter::pass_over`], and can read them again from earlier notes.
    Named,
    /// It can read them again, but does not look at them.
    Unseen,
    /// They are gone, so the source checks the statements first, with [`super::Emitter::refuse_idle_statements`].
    Gone,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Owner {
    method: String,
    words: String,
    relays: bool,
    /// `None` until the first transaction, with which the note is first stored.
    source: Option<Arc<SourceId>>,
}

impl Stored for Owner {
    const NAME: &'static str = "trail's record of its source";
    const TAG: [u8; 4] = *b"XSRC";
    const VERSION: u16 = 1;
}

impl Owner {
    /// Fails if the trail with these notes was written in another way.
    pub fn claim(notes: &BTreeMap<String, Vec<u8>>, method: Method) -> Result<Self> {
        let owner = match notes.get(NOTE) {
            Some(bytes) => Self::from_bytes(bytes)?,
            None => {
                let (name, words) = trail::v1::capture_method(notes).unwrap_or((method.name, method.words));
                Self { method: name.into(), words: words.into(), relays: method.relays, source: None }
            }
        };
        if owner.method != method.name {
            let cause =
                format!("the trail was mined from {}, and this is another kind of source", owner.words);
            return Err(Error::usage(cause).hint(
                "Give the group a position with `extract alter --after-scn`, or write to another trail.",
            ));
        }
        Ok(owner)
    }

    /// Fails for a transaction of another database. Says whether it has learnt more of its own.
    #[inline]
    pub fn admit(&mut self, source: &Arc<SourceId>) -> Result<bool> {
        let Some(known) = &self.source else {
            self.source = Some(source.clone());
            return Ok(true);
        };
        if self.relays || Arc::ptr_eq(known, source) {
            return Ok(false);
        }
        if !known.may_be(source) {
            return Err(Error::data(format!("it comes from {source}, but the trail was mined from {known}")).hint(
                "Write each database to a trail of its own. If this one has replaced the other, give the group a \
                 position with `extract alter --after-scn`.",
            ));
        }
        let merged = SourceId {
            kind: source.kind.clone(),
            database: if source.database.is_empty() { &known.database } else { &source.database }.clone(),
            database_id: source.database_id.or(known.database_id),
            incarnation: source.incarnation.or(known.incarnation),
        };
        let has_changed = merged != **known;
        // If they are equal, the next transaction then compares by address.
        self.source = Some(if merged == **source { source.clone() } else { Arc::new(merged) });
        Ok(has_changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(database: &str, database_id: Option<u64>, incarnation: Option<u64>) -> Arc<SourceId> {
        Arc::new(SourceId { kind: "oracle".into(), database: database.into(), database_id, incarnation })
    }

    #[test]
    fn the_sample_of_version_1_is_read() {
        let source = Some(source("ORCL", Some(7), Some(1)));
        testkit::assert_sample(
            "extract-source-1",
            &[Owner { method: "redo".into(), words: "redo logs".into(), relays: false, source }],
        );
    }

    #[test]
    fn what_was_once_known_of_the_source_keeps_others_out() {
        let mut owner = Owner::default();
        let learns = [source("", None, None), source("A", None, None), source("", None, None)];
        assert_eq!(learns.map(|source| owner.admit(&source).unwrap()), [true, true, false]);
        assert!(owner.admit(&source("B", None, None)).is_err());
        assert!(owner.admit(&source("A", Some(7), Some(1))).unwrap());
        assert!(owner.admit(&source("RENAMED", Some(7), Some(1))).unwrap());
        assert!(owner.admit(&source("RENAMED", Some(8), Some(1))).is_err());
        assert!(owner.admit(&source("RENAMED", Some(7), Some(2))).is_err());
        assert!(owner.admit(&Arc::new(SourceId { kind: "other".into(), ..SourceId::default() })).is_err());
    }
}
