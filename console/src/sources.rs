//! The sources that an extract can read, beside a trail.

/// One line for each folder under `sources/`. The first that takes a job runs it.
pub const SOURCES: &[extract::Planner] = &[oracle_source::plan];
