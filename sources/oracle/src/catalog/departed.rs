//! The tables that were dropped or renamed: whose name a later table may take, and which may come back.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use ddl::Bin;
use extract::Emitter;
use trail::model::{Scn, TableName};
use trail::{Result, Stored};

use super::Table;

const NOTE_PREFIX: &str = "departed:";
/// Each trail file repeats them, so the oldest are forgotten.
pub(super) const KEPT_NAMES: usize = 1000;
const KEPT_DEFINITIONS: usize = 100;
/// Stands for the SCN of a departure that no trail has had.
pub(crate) const UNHEARD: Scn = Scn(0);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Departure {
    /// Counts up.
    number: u64,
    pub name: TableName,
    /// Of the commit, or [`UNHEARD`].
    pub scn: Scn,
    /// Its name in the recycle bin, which may be empty, and its definition. `None` if it cannot come back.
    recycled: Option<(String, Option<Table>)>,
}

impl Stored for Departure {
    const NAME: &'static str = "extract's record of a dropped or renamed table";
    const TAG: [u8; 4] = *b"XDEP";
    const VERSION: u16 = 1;
}

#[derive(Default)]
pub(crate) struct Departed {
    all: BTreeMap<u64, Departure>,
    changed: BTreeSet<u64>,
}

pub(crate) struct Restored {
    pub from: Departure,
    pub table: Option<Table>,
}

impl Departed {
    pub fn load(out: &Emitter) -> Result<Self> {
        let all =
            out.notes::<Departure>(NOTE_PREFIX)?.into_iter().map(|departure| (departure.number, departure));
        Ok(Self { all: all.collect(), changed: BTreeSet::new() })
    }

    /// Targets still have the rows of these tables when the group has been positioned anew.
    pub fn carry_over(out: &mut Emitter) {
        out.carry_over(NOTE_PREFIX);
    }

    pub fn store(&mut self, out: &mut Emitter) {
        while let Some(number) = self.changed.pop_first() {
            out.set_note(&format!("{NOTE_PREFIX}{number}"), self.all.get(&number));
        }
    }

    /// A renamed table counts as purged.
    pub fn add(&mut self, name: &TableName, scn: Scn, bin: &Bin, table: Option<Table>) {
        let number = self.all.last_key_value().map_or(0, |(last, _)| last + 1);
        // One record is enough to show that the name has been used.
        self.remove(|earlier| earlier.name == *name && earlier.recycled.is_none());
        let recycled = match bin {
            Bin::Purged => None,
            Bin::Named(name) => Some((name.clone(), table)),
            Bin::Unknown => Some((String::new(), table)),
        };
        self.all.insert(number, Departure { number, name: name.clone(), scn, recycled });
        self.changed.insert(number);
        if let Some(&oldest) = self.all.keys().nth_back(KEPT_NAMES) {
            self.remove(|departure| departure.number <= oldest);
        }
        let mut defined =
            self.all.values_mut().filter(|departure| matches!(departure.recycled, Some((_, Some(_)))));
        if let Some(Departure { number, recycled: Some((_, table)), .. }) = defined.nth_back(KEPT_DEFINITIONS)
        {
            *table = None;
            self.changed.insert(*number);
        }
    }

    pub fn forget(&mut self, name: &TableName) {
        self.remove(|departure| departure.name == *name);
    }

    fn remove(&mut self, is_gone: impl Fn(&Departure) -> bool) {
        let gone = self.all.extract_if(.., |_, departure| is_gone(departure));
        self.changed.extend(gone.map(|(number, _)| number));
    }

    /// Whether a table has had this name, and has left it at `since` or later.
    pub fn has_left(&self, name: &TableName, since: Scn) -> bool {
        self.all.values().any(|departure| departure.name == *name && departure.scn >= since)
    }

    /// Takes the table out of the recycle bin that has this name there, or else was the last to be dropped under it.
    pub fn restore(&mut self, name: &TableName) -> Option<Restored> {
        let is_it = |departure: &&Departure| {
            departure.recycled.as_ref().is_some_and(|(in_bin, _)| {
                departure.name == *name
                    || TableName { name: in_bin.clone(), ..departure.name.clone() } == *name
            })
        };
        let number = self.all.values().rfind(is_it)?.number;
        let departure = self.all.get_mut(&number)?;
        let (_, table) = departure.recycled.take()?;
        self.changed.insert(number);
        Some(Restored { from: departure.clone(), table })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let (name, mut departed) = (TableName::new("APP", "T"), Departed::default());
        departed.add(&name, Scn(7), &Bin::Named("BIN$x==$0".into()), Some(Table::empty(name.clone(), false)));
        departed.add(&name, Scn(9), &Bin::Purged, None);
        testkit::assert_sample("extract-departed-1", &departed.all.into_values().collect::<Vec<_>>());
    }

    #[test]
    fn only_the_newest_are_kept() {
        let (name, mut departed) =
            (|number: usize| TableName::new("APP", format!("T{number}")), Departed::default());
        for number in 0..=KEPT_NAMES {
            departed.add(&name(number), Scn(1), &Bin::Unknown, Some(Table::empty(name(number), false)));
        }
        assert_eq!([0, 1].map(|number| departed.has_left(&name(number), Scn(0))), [false, true]);
        let last_undefined = KEPT_NAMES - KEPT_DEFINITIONS;
        let is_defined = |number| departed.restore(&name(number)).unwrap().table.is_some();
        assert_eq!([last_undefined, last_undefined + 1].map(is_defined), [false, true]);
    }
}
