//! The commands that operators use: the command lines of `extract`, `replicat` and `trail`.
//!
//! What this crate guarantees:
//! - Results go to standard output, diagnostics and progress to standard error.
//! - The exit status is 0 when done, 1 when stopped by data or a service, and 2 for wrong usage or parameters.
//! - A reader that closes its pipe early causes no error.

mod checkprm;
mod cli;
mod compare;
mod database_command;
mod demo;
mod dump;
mod examples;
mod extract_command;
mod group;
mod group_options;
mod health;
mod help_files;
mod init;
mod keygen;
mod launch;
mod manager;
mod out;
mod progress;
mod purge;
mod redo_command;
mod replicat_command;
mod service;
mod shares;
mod shell;
mod shipping;
mod skip_damage;
mod sources;
mod trail_command;
mod trail_files;
mod umask;
mod verify;
mod version;

use std::process::ExitCode;

pub fn extract_main() -> ExitCode {
    cli::main(extract_command::command_line(), extract_command::execute)
}

pub fn replicat_main() -> ExitCode {
    cli::main(replicat_command::command_line(), replicat_command::execute)
}

pub fn trail_main() -> ExitCode {
    cli::main(trail_command::command_line(), trail_command::execute)
}

/// The three programs' commands and options, with their help.
pub fn command_lines() -> [clap::Command; 3] {
    [extract_command::command_line(), trail_command::command_line(), replicat_command::command_line()]
}
