//! Passes over the rows that an earlier input has given already.
//!
//! Two exports may overlap. A row that lies before the end of the earlier ones is taken for a repeat only
//! if the run of such rows ends in a change that an earlier input ended with. Otherwise it may never have
//! been mined, and that stops the group.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use trail::model::{LogAddress, Scn, Thread};
use trail::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::logminer::Row;

/// How many rows at one address, or lacking addresses at one SCN, can be told apart.
const MAX_TIES: usize = 4096;

/// Stands for a row's content. A statement's later pieces depend on its earlier ones, which may be equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(super) struct RowHash(u64);

impl RowHash {
    pub fn of(row: &Row<'_>, earlier_piece: Self) -> Self {
        let xid = row.id.xid;
        let who = u64::from(xid.usn) << 48 | u64::from(xid.slot) << 32 | u64::from(xid.sequence);
        let row_id = row.row_id.map_or(0, |row_id| xxh3_64_with_seed(row_id.as_bytes(), 0));
        Self(xxh3_64_with_seed(
            row.sql.as_bytes(),
            earlier_piece.0 ^ who ^ row_id ^ row.scn.0.rotate_left(17),
        ))
    }
}

/// What one input adds to those before it.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(super) struct Reach {
    /// The lowest and highest SCN of its new rows.
    pub scns: Option<(Scn, Scn)>,
    last_change: Option<RowHash>,
    /// This and the next cover the earlier inputs too.
    highest_scn: Scn,
    edges: BTreeMap<Thread, Edge>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
struct Edge {
    address: Option<LogAddress>,
    /// The rows at that address, or lacking one at the highest SCN.
    ties: Vec<RowHash>,
}

impl Reach {
    pub fn after(earlier: &Self) -> Self {
        Self { scns: None, last_change: None, ..earlier.clone() }
    }

    /// The last log sequence that its thread has reached, if the row lies beyond the next.
    #[inline]
    pub fn sequence_before_gap(&self, row: &Row<'_>) -> Option<u32> {
        let (reached, sequence) = (self.edges.get(&row.thread)?.address?.sequence, row.address?.sequence);
        // The commit of an empty transaction can have thread 0.
        (sequence.saturating_sub(reached) > 1 && row.thread.0 > 0).then_some(reached)
    }

    pub fn add(&mut self, row: &Row<'_>, hash: RowHash) {
        let edge = self.edges.entry(row.thread).or_default();
        let place = match edge.address.or(row.address) {
            Some(_) => row.address.cmp(&edge.address),
            None => row.scn.cmp(&self.highest_scn),
        };
        if place.is_gt() {
            edge.address = row.address;
            edge.ties.clear();
        }
        if place.is_ge() && edge.ties.len() < MAX_TIES {
            edge.ties.push(hash);
        }
        self.highest_scn = self.highest_scn.max(row.scn);
        self.scns =
            Some(self.scns.map_or((row.scn, row.scn), |(low, high)| (low.min(row.scn), high.max(row.scn))));
        if row.code.is_data() {
            self.last_change = Some(hash);
        }
    }
}

/// Sifts the rows of one input.
pub(super) struct OverlapFilter {
    /// Of the inputs before it, in order.
    earlier: Vec<Reach>,
    has_met_new: bool,
    /// The last change of the present run of old rows, and the line at which that run's changes began.
    unconfirmed: Option<(RowHash, u64)>,
    pub repeats: u64,
}

impl OverlapFilter {
    pub fn new(earlier: Vec<Reach>, has_met_new: bool) -> Self {
        Self { earlier, has_met_new, unconfirmed: None, repeats: 0 }
    }

    /// An error comes with its line.
    pub fn is_new(&mut self, row: &Row<'_>, hash: RowHash, line: u64) -> Result<bool, (Error, u64)> {
        if !self.is_old(row, hash).map_err(|error| (error, line))? {
            self.has_met_new = true;
            return self.confirm().map(|()| true);
        }
        self.repeats += 1;
        if row.code.is_data() {
            if !self
                .earlier
                .iter()
                .rev()
                .filter_map(|reach| reach.scns)
                .any(|(low, high)| (low..=high).contains(&row.scn))
            {
                return Err((self.never_mined(), line));
            }
            self.unconfirmed = Some((hash, self.unconfirmed.map_or(line, |(_, first)| first)));
        }
        Ok(false)
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.unconfirmed
            .is_some_and(|(hash, _)| self.earlier.iter().all(|reach| reach.last_change != Some(hash)))
    }

    /// Call it at the input's end too.
    pub fn confirm(&mut self) -> Result<(), (Error, u64)> {
        match (self.is_unconfirmed(), self.unconfirmed.take()) {
            (true, Some((_, line))) => Err((self.never_mined(), line)),
            _ => Ok(()),
        }
    }

    fn is_old(&self, row: &Row<'_>, hash: RowHash) -> Result<bool> {
        let Some(reach) = self.earlier.last().filter(|reach| row.scn <= reach.highest_scn) else {
            return Ok(false);
        };
        let edge = reach.edges.get(&row.thread);
        let place = match row.address.zip(edge.and_then(|edge| edge.address)) {
            Some((address, edge)) => address.cmp(&edge),
            // SCNs step back now and then, so alone they count only at an input's start.
            None if self.has_met_new => return Ok(false),
            None => row.scn.cmp(&reach.highest_scn),
        };
        let ties = edge.map_or(&[][..], |edge| &edge.ties);
        if place.is_eq() && ties.len() == MAX_TIES && !ties.contains(&hash) {
            return Err(Error::data(format!(
                "too many rows share SCN {} to tell whether this one was mined",
                row.scn
            ))
            .hint("Export RS_ID too, or join the two files into one."));
        }
        Ok(place.is_lt() || place.is_eq() && ties.contains(&hash))
    }

    fn never_mined(&self) -> Error {
        let reached = self.earlier.last().map(|reach| reach.highest_scn).unwrap_or_default();
        Error::data(format!("the trail has reached SCN {reached}; the rows from here on lie before that, and are not those that were mined"))
            .hint("A trail takes one database's rows in their order. Leave this file out, or mine it into another trail.")
    }
}
