//! The trail's promises, tested through its public interface on real and simulated disks.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

extern crate redotrail_trail as trail;

mod bookmarks;
mod damage;
mod encryption;
mod reading;
mod samples;
mod shipping;
mod skips;
mod source;
mod writing;
