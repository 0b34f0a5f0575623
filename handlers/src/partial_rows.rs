//! Changes that lack a column, where the output cannot tell that from NULL.

use params::Scope;

pub(crate) const MISSING: &str = "missingValueHandling";

/// The advice for a change that lacks a column. Changes that are in the trail already need it too.
pub(crate) const WHOLE_ROWS: &str = "Give this group whole rows, with FULLROWS (LOBS) in an extract or pump before it; \
    logging all columns, as by REPLICA IDENTITY FULL, helps only later changes.";

/// Whether the user takes NULL in place of a missing column.
pub(crate) fn are_accepted(scope: &Scope<'_>) -> bool {
    scope.choice(MISSING, &[("abend", false), ("null", true)]) == Some(true)
}
