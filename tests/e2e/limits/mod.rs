//! What `docs/reference/limits.md` states. `REDOTRAIL_LONG=1` runs the full sizes, and prints their figures.

mod growth;
mod load;
mod refusals;
mod stages;
mod volume;

use testkit::is_long;
