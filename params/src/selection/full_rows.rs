//! The `FULLROWS` clause.

use crate::syntax::{Args, Parsed};

pub(crate) const NEEDS_EVERY_CHANGE: &str = "FULLROWS needs every change of its table, unaltered; filter, map columns, mask or ignore in a later pump or replicat";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FullRows {
    /// Whether LOB and LONG columns are stored and filled in too.
    pub keeps_lobs: bool,
    pub on_miss: OnMiss,
}

/// What happens to a change of a row that was never seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnMiss {
    #[default]
    StayPartial,
    Fetch,
    Stop,
}

impl FullRows {
    pub(super) fn parse(args: &mut Args) -> Parsed<Self> {
        let mut options = Self::default();
        if args.symbol("(") {
            while !args.symbol(")") {
                match args.one_of(&["LOBS", "MISSING"])? {
                    "LOBS" => options.keeps_lobs = true,
                    _ => {
                        options.on_miss = match args.one_of(&["PARTIAL", "FETCH", "STOP"])? {
                            "FETCH" => OnMiss::Fetch,
                            "STOP" => OnMiss::Stop,
                            _ => OnMiss::StayPartial,
                        }
                    }
                }
            }
        }
        Ok(options)
    }
}
