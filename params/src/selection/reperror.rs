//! `REPERROR`: what becomes of a record that cannot be mapped or delivered.

use trail::Collision;

use crate::syntax::{Args, Parsed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    #[default]
    Abend,
    /// It goes to the table of an `EXCEPTIONSONLY` statement or a `MAPEXCEPTION` clause.
    Exception,
    Discard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Responses {
    default: Response,
    /// `DEFAULT2`
    without_exceptions_table: Response,
    duplicate_row: Option<Response>,
    missing_row: Option<Response>,
}

impl Responses {
    pub fn to(self, collision: Option<Collision>, has_exceptions_table: bool) -> Response {
        let own = collision.and_then(|collision| match collision {
            Collision::DuplicateRow => self.duplicate_row,
            Collision::MissingRow => self.missing_row,
        });
        match own.unwrap_or(self.default) {
            Response::Exception if !has_exceptions_table => self.without_exceptions_table,
            response => response,
        }
    }

    /// For a record that its statement cannot map. It has reached no target, so it is no exception of one.
    pub fn discards_unmapped(self) -> bool {
        self.default == Response::Discard
    }

    /// Reads the arguments of `REPERROR`. Gives the reason if they have no effect.
    pub(crate) fn read(&mut self, args: &mut Args, is_replicat: bool) -> Parsed<Option<&'static str>> {
        const RESPONSES: [&str; 8] = [
            "ABEND",
            "TRANSABEND",
            "DISCARD",
            "IGNORE",
            "EXCEPTION",
            "TRANSDISCARD",
            "TRANSEXCEPTION",
            "RETRYOP",
        ];
        if args.keyword("RESET") {
            *self = Self::default();
            return Ok(None);
        }
        let is_enclosed = args.symbol("(");
        let subject = if args.keyword("DEFAULT") {
            Some(&mut self.default)
        } else if args.keyword("DEFAULT2") {
            Some(&mut self.without_exceptions_table).filter(|_| is_replicat)
        } else {
            // Oracle's errors are also written with a minus, and SQL's own number for "no data found" is 100.
            match args.number::<i64>("DEFAULT or an error's number")?.unsigned_abs() {
                1 if is_replicat => Some(self.duplicate_row.insert(Response::Abend)),
                100 | 1403 if is_replicat => Some(self.missing_row.insert(Response::Abend)),
                _ => None,
            }
        };
        let (word, has_effect) = (args.one_of(&RESPONSES)?, subject.is_some());
        if let Some(subject) = subject {
            *subject = match word {
                "ABEND" | "TRANSABEND" => Response::Abend,
                "DISCARD" | "IGNORE" => Response::Discard,
                "EXCEPTION" if is_replicat => Response::Exception,
                _ => {
                    return Err(args.refuse(format!(
                        "{word} is not supported; a record that fails stops the group (ABEND), goes to the discard \
                         file (DISCARD), or in a replicat to an exceptions table (EXCEPTION)"
                    )));
                }
            };
            if word == "IGNORE" {
                args.note("what is ignored is also counted and written to the discard file");
            }
        }
        if self.without_exceptions_table == Response::Exception {
            return Err(
                args.wrong("DEFAULT2 is for a table with no exceptions table, so it takes ABEND or DISCARD")
            );
        }
        if args.keyword("MAXRETRIES") {
            args.positive("a number of tries")?;
        }
        if is_enclosed {
            args.expect_symbol(")")?;
        }
        Ok((!has_effect).then_some(if is_replicat {
            "only a duplicate row (1) and a missing one (1403) have numbers here; DEFAULT covers all other errors"
        } else {
            "an extract's errors have no numbers, so only REPERROR (DEFAULT, ...) applies"
        }))
    }
}
