//! What `docs/reference/limits.md` states. `REDOTRAIL_LONG=1` runs the full sizes, and prints their figures.

mod growth;
mod load;
mod refusals;
mod stages;
mod volume;

fn is_long() -> bool {
    std::env::var_os("REDOTRAIL_LONG").is_some()
}
