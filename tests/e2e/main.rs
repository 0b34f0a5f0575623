//! Tests that drive the real binaries. They are one program, because each program costs a link.

#![allow(clippy::unwrap_used, reason = "a helper of a test may panic too")]

mod broker;
mod checkprm;
mod compatibility;
mod damage;
mod databases;
mod delivery;
mod demo;
mod exact_values;
mod file_targets;
mod files;
mod finding;
mod flume;
mod formats;
mod goldengate;
mod hdfs;
mod install;
mod kafka;
mod lake;
mod limits;
mod manager;
mod manual;
mod mapping;
mod mining;
mod postgres_source;
mod pumps;
mod readers;
mod redo_log_format;
mod redo_logs;
mod referee;
mod runbook;
mod secrecy;
mod service;
mod shell;
mod shipping;
mod sites;
mod soak;
mod status_page;
mod stores;
mod upgrade;
mod users_files;
