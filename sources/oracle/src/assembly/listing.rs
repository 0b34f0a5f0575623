//! What operators are shown of the open transactions.

use std::fmt::Write;

use extract::Uncommitted;
use groups::OpenTransactions;

use super::{Assembler, Origin};

const LISTED_TRANSACTIONS: usize = 100;

impl Uncommitted for Assembler {
    fn totals(&self) -> OpenTransactions {
        OpenTransactions {
            count: self.open.len() as u64,
            oldest: self.open.values().map(|open| open.first.scn).min(),
            spilled_bytes: self.spill.bytes_held(),
        }
    }

    /// The oldest first, in the layout of GGSCI's `SHOWTRANS`.
    fn listing(&self) -> String {
        let mut open: Vec<_> = self.iter().collect();
        open.sort_by_key(|(_, open)| open.first.scn);
        let mut text = format!("{} open transactions hold changes to captured tables.\n", open.len());
        for (id, open) in open.into_iter().take(LISTED_TRANSACTIONS) {
            let Origin { scn, thread, address, .. } = open.first;
            let lines = [
                ("XID", Some(id.xid.to_string())),
                ("Items", Some(open.items().to_string())),
                ("Bytes", Some(open.bytes().to_string())),
                ("User", Some(open.user.clone()).filter(|user| !user.is_empty())),
                ("Redo Thread", Some(thread.to_string())),
                ("Start Time", open.began.map(|time| time.to_string())),
                ("SCN", Some(scn.to_string())),
                ("Redo Seq", address.map(|address| address.sequence.to_string())),
                ("Redo Address", address.map(|address| address.to_string())),
            ];
            text.push_str(&"-".repeat(60));
            for (label, value) in lines.into_iter().filter_map(|(label, value)| Some((label, value?))) {
                write!(text, "\n{:<22}{value}", format!("{label}:")).expect("a string takes any text");
            }
            text.push('\n');
        }
        text
    }
}
