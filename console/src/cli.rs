//! What the three programs share: `--home`, logging, the printing of errors, and exit statuses.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use groups::{Home, log};
use trail::{Error, Kind, Result};

use crate::out::Out;
use crate::{examples, umask, version};

#[derive(Parser)]
#[command(max_term_width = 110)]
struct Arguments<C: Subcommand> {
    /// The folder that holds dirprm, dirdat and the rest. Relative paths start there [default: the current one]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    home: Option<PathBuf>,
    /// With json, each line on standard error is an object with time, level and message
    #[arg(long, global = true, env = "REDOTRAIL_LOG_FORMAT", value_name = "FORMAT", value_parser = ["text", "json"], default_value = "text", display_order = 101)]
    log_format: String,
    #[command(subcommand)]
    command: C,
}

static VERSION: LazyLock<String> = LazyLock::new(version::in_full);

pub fn command_line<C: Subcommand>(name: &'static str, about: &'static str) -> clap::Command {
    let command = Arguments::<C>::command().name(name).about(about).long_about(None);
    examples::add_to(command.version(version::RELEASE).long_version(VERSION.as_str()))
}

pub fn main<C: Subcommand>(
    command_line: clap::Command,
    execute: fn(C, &Home, &mut Out) -> Result<()>,
) -> ExitCode {
    let matches = command_line.get_matches();
    let Arguments { home, log_format, command } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    log::init(log_format == "json");
    let mut out = Out::stdout();
    let home = home.map_or_else(|| Ok(Home::default()), |folder| Home::enter(&folder));
    let outcome = refuse_urls(&matches).and(home).and_then(|home| {
        umask::close(&home);
        execute(command, &home, &mut out)
    });
    match outcome.and(out.flush()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_error(&error);
            ExitCode::from(if error.kind() == Kind::Usage { 2 } else { 1 })
        }
    }
}

/// A program's command from its words, for the shell.
pub fn parse<'a, C: Subcommand>(words: impl IntoIterator<Item = &'a str>) -> Result<C> {
    let matches = Arguments::<C>::command().try_get_matches_from(words).map_err(misfit)?;
    refuse_urls(&matches)?;
    Arguments::from_arg_matches(&matches).map(|arguments| arguments.command).map_err(misfit)
}

fn misfit(cause: clap::Error) -> Error {
    let text = cause.to_string();
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Error::usage(format!(
        "the options do not fit: {}",
        first.split_whitespace().collect::<Vec<_>>().join(" ")
    ))
}

fn refuse_urls(matches: &ArgMatches) -> Result<()> {
    let mut paths =
        matches.ids().filter_map(|id| matches.try_get_many::<PathBuf>(id.as_str()).ok()?).flatten();
    paths.try_for_each(|path| trail::disk::refuse_url(&path.to_string_lossy()))?;
    matches.subcommand().map_or(Ok(()), |(_, inner)| refuse_urls(inner))
}

pub fn print_error(error: &Error) {
    let text = error.to_string();
    let message = error.next_step().and_then(|hint| text.strip_suffix(hint)?.strip_suffix("\nhint: "));
    log::print(tracing::Level::ERROR, message.unwrap_or(&text), message.and(error.next_step()));
}
