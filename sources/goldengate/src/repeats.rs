//! Looks in the earlier files for a transaction that seems to have been written again.

use trail::model::Transaction;
use trail::{Position, Result};

use crate::reader::{Next, Reader};

pub enum Verdict {
    Repeated,
    /// The files that would hold it are there, and do not.
    New,
    /// They are gone.
    Unknown,
}

/// Repeats come in the order of their originals, so one pass finds a whole run of them.
#[derive(Default)]
pub struct Repeats {
    search: Option<Reader>,
    has_doubt: bool,
}

impl Repeats {
    /// `transaction` is the one that `reader` has just found.
    pub fn judge(&mut self, transaction: &Transaction, reader: &Reader) -> Result<Verdict> {
        if let Some(search) = &mut self.search
            && matches!(find(search, transaction, reader.position(), true)?, Verdict::Repeated)
        {
            return Ok(Verdict::Repeated);
        }
        find(self.search.insert(reader.rewound()), transaction, reader.position(), false)
    }

    pub fn is_running(&self) -> bool {
        self.search.is_some()
    }

    /// Whether no repeat of this run was unproven before.
    pub fn is_first_doubt(&mut self) -> bool {
        !std::mem::replace(&mut self.has_doubt, true)
    }

    pub fn end_run(&mut self) {
        (self.search, self.has_doubt) = (None, false);
    }
}

fn find(search: &mut Reader, sought: &Transaction, end: Position, mut has_earlier: bool) -> Result<Verdict> {
    loop {
        match search.advance()? {
            Next::Whole(_) if search.position() >= end && has_earlier => return Ok(Verdict::New),
            Next::Whole(_) if search.position() >= end => return Ok(Verdict::Unknown),
            Next::Whole(met) if (met.commit_scn, met.xid) == (sought.commit_scn, sought.xid) => {
                return Ok(Verdict::Repeated);
            }
            Next::Whole(met) if met.commit_scn > sought.commit_scn && !has_earlier => {
                return Ok(Verdict::Unknown);
            }
            Next::Whole(met) => has_earlier |= met.commit_scn < sought.commit_scn,
            Next::File { after: None } if search.position().seqno.0 == 0 => has_earlier = true,
            Next::Halt(_) => return Ok(Verdict::Unknown),
            _ => {}
        }
    }
}
