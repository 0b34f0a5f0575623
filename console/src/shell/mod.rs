//! `trail shell`: GGSCI's commands. Those that `extract` and `replicat` have too are turned into their
//! command lines, so that there is one implementation of each.

mod commands;
mod control;
mod database;
mod define;
mod files;
mod heartbeats;
mod info;
mod prompt;
mod select;
mod stats;
mod words;

use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use groups::text::plural;
use groups::{Home, log};
use trail::{Error, IoContext, Kind, Result};

use crate::cli::print_error;
use crate::out::Out;
use words::Words;

const DEEPEST_OBEY: usize = 16;

#[derive(Args)]
pub struct Options {
    /// Runs this command and exits (may be repeated). Otherwise commands come from the prompt or standard input
    #[arg(long = "command", short = 'c', value_name = "COMMAND")]
    commands: Vec<String>,
}

struct Shell<'a> {
    home: &'a Home,
    out: &'a mut Out,
    /// The commands so far, without their passwords.
    history: Vec<String>,
    /// The start of a command whose line ended in `&`.
    continued: String,
    login: Option<database::LoggedIn>,
    obeying: Vec<PathBuf>,
    failures: Vec<Kind>,
    /// GGSCI would have asked for a confirmation, so a script may hold one.
    may_confirm: bool,
    has_exited: bool,
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let (history, continued, obeying, failures, may_confirm, has_exited) = Default::default();
    let mut shell =
        Shell { home, out, login: None, history, continued, obeying, failures, may_confirm, has_exited };
    if !options.commands.is_empty() {
        shell.script(&options.commands.join("\n"), None);
    } else if io::stdin().is_terminal() {
        return prompt::converse(&mut shell);
    } else {
        shell.standard_input()?;
    }
    match shell.failures[..] {
        [] => Ok(()),
        [kind, ..] => {
            Err(Error::new(kind, format!("{} failed", plural(shell.failures.len() as u64, "command"))))
        }
    }
}

impl Shell<'_> {
    fn prompt(&self) -> String {
        let login = self.login.as_ref().map(|login| format!(" as {}", login.who)).unwrap_or_default();
        format!("GGSCI ({}{login}) {}> ", params::host_name(), self.history.len() + 1)
    }

    /// Line by line, so that another program can drive the shell through pipes.
    fn standard_input(&mut self) -> Result<()> {
        let (mut input, mut bytes, mut lines_read) = (io::stdin().lock(), Vec::new(), 0);
        while !self.has_exited
            && input.read_until(b'\n', &mut bytes).doing("read", Path::new("standard input"))? > 0
        {
            // A line break does not end a line of UTF-16.
            if bytes.contains(&0) {
                io::Read::read_to_end(&mut input, &mut bytes).doing("read", Path::new("standard input"))?;
            }
            let place = |line| format!("standard input:{}", lines_read + line);
            params::decode_text(&std::mem::take(&mut bytes), place)?
                .lines()
                .for_each(|line| self.line(line, None));
            lines_read += 1;
        }
        self.line("", None);
        Ok(())
    }

    fn script(&mut self, text: &str, file: Option<&Path>) {
        for (index, line) in text.lines().chain([""]).enumerate() {
            self.line(line, file.map(|file| format!("{}:{}", file.display(), index + 1)));
        }
    }

    /// A command that fails is reported and counted, and the next one runs, as in GGSCI.
    /// One that has a `place` in a file is echoed first.
    fn line(&mut self, line: &str, place: Option<String>) {
        let line = line.trim();
        if self.has_exited || line.starts_with("--") || line.starts_with('#') {
            return;
        }
        if let Some(start) = line.strip_suffix(" &").or(line.strip_suffix(",&")) {
            self.continued += &format!("{start} ");
            return;
        }
        let line = std::mem::take(&mut self.continued) + line;
        if line.is_empty()
            || std::mem::take(&mut self.may_confirm) && words::expand(&line, &["YES"]).is_some()
        {
            return;
        }
        let shown = words::shown(&line);
        let echoed = place.as_ref().map_or(Ok(()), |_| self.out.line(format!("\n{}{shown}", self.prompt())));
        self.history.push(shown);
        if let Err(error) = echoed.and_then(|()| commands::run(self, &mut Words::split(&line))) {
            self.fail(place.into_iter().fold(error, Error::at));
        }
    }

    fn fail(&mut self, error: Error) {
        print_error(&error);
        self.failures.push(error.kind());
    }

    /// Notes the present command in `ggserr.log`. A full disk must not keep an operator from acting.
    fn record(&self) {
        let command = self.history.last().map_or("", String::as_str);
        let user = std::env::var("USER").map(|user| format!(" ({user})")).unwrap_or_default();
        if let Err(error) = log::record_command(self.home, &format!("GGSCI command{user}: {command}")) {
            tracing::warn!("{}", error.message());
        }
    }

    fn obey(&mut self, words: &mut Words) -> Result<()> {
        let file = self.home.path(words.value("a file")?);
        words.end()?;
        if self.obeying.contains(&file) || self.obeying.len() >= DEEPEST_OBEY {
            return Err(Error::usage(format!(
                "{} obeys itself, or lies too deep in other files",
                file.display()
            )));
        }
        let text = params::read_text(&file)?;
        self.obeying.push(file.clone());
        self.script(&text, Some(&file));
        self.obeying.pop();
        Ok(())
    }
}
