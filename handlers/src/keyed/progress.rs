//! What a store keeps of a handler's progress.

use std::collections::VecDeque;

use bincode::{Decode, Encode};
use trail::{Result, Stored};

use super::guards::Reshaping;
use super::jobs::Job;
use crate::StoredPosition;

#[derive(Default, Encode, Decode)]
pub struct Progress {
    /// A record of its own, since its format has its own versions.
    position: Option<Vec<u8>>,
    /// At how many keys rows wait.
    pub crowded: u64,
    /// What is left to do for the changes before the position.
    pub jobs: VecDeque<Job>,
    /// The last key that the first job has done.
    pub done_to: Option<String>,
    /// Oldest first.
    pub reshapings: Vec<Reshaping>,
}

impl Stored for Progress {
    const NAME: &'static str = "record of progress in a store";
    const TAG: [u8; 4] = *b"KPRG";
    const VERSION: u16 = 1;
}

impl Progress {
    pub fn read(record: Option<Vec<u8>>) -> Result<Self> {
        record.map_or_else(|| Ok(Self::default()), |bytes| Self::from_bytes(&bytes))
    }

    pub fn position(&self) -> Result<Option<StoredPosition>> {
        self.position.as_deref().map(StoredPosition::from_bytes).transpose()
    }

    pub fn reach(&mut self, position: &StoredPosition) {
        self.position = Some(position.to_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::super::field::{Field, KeyShape};
    use super::super::jobs::Edit;
    use super::super::store::Name;
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let (table, text) = (testkit::table("APP.T(A VARCHAR2(5) KEY, B RAW(2) KEY)"), || "A".to_owned());
        let name = || Name::of(&table.name);
        let edits = vec![
            Edit::Set(text(), Field::Integer(1)),
            Edit::Remove(text()),
            Edit::Rename { from: text(), to: text() },
            Edit::Retype(table.columns[0].clone()),
            Edit::Pad { column: text(), blanks: 1, length: 2 },
        ];
        let jobs = [
            Job::Empty(name()),
            Job::Edit(name(), edits),
            Job::Move { from: name(), to: name(), shape: KeyShape::of(&table, ":") },
            Job::Rename { from: name(), to: name() },
            Job::SetAside { table: name(), name: text() },
        ];
        let reshapings =
            vec![Reshaping { table: name(), scn: trail::model::Scn(7), xid: (1, 2, 3), index: 4 }];
        let progress = Progress {
            position: Some(vec![7]),
            crowded: 2,
            jobs: jobs.into(),
            done_to: Some(text()),
            reshapings,
        };
        testkit::assert_sample("store-progress-1", &[progress]);
    }
}
