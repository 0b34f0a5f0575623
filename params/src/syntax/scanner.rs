//! Splits files into statements, with comments removed and macros, variables and included files expanded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trail::{Error, Result};

use super::macros::Macros;
use super::{Char, Role, Statement, is_word_char};
use crate::limits::{MAX_INCLUDE_DEPTH, MAX_INCLUDED_FILES, MAX_STATEMENT_CHARS, MAX_TEXT};
use crate::{Environment, Place, placeholder, read_text};

const LONGEST_PLACEHOLDER: usize = 1024;

/// These end at a semicolon. All others end with their line.
const SPANNING: [&str; 3] = ["TABLE", "MAP", "SEQUENCE"];
/// A byte order mark turns up inside files that were joined, and a zero-width space in text from web pages.
const INVISIBLE: [char; 2] = ['\u{feff}', '\u{200b}'];
const SHOWN_OF_LONG_STATEMENT: usize = 80;

#[derive(Default)]
pub(crate) struct Scanner {
    /// What is still to read, last character first, so that an expansion is pushed in front of it.
    input: Vec<Char>,
    files: Vec<File>,
    macros: Macros,
    /// The file of the last statement.
    current: Option<u16>,
    /// The characters that files, macros and variables have given so far.
    given: usize,
}

struct File {
    path: Arc<Path>,
    identity: PathBuf,
    included_by: Option<u16>,
}

impl Scanner {
    /// Puts a file in front of the remaining input.
    pub fn include(&mut self, path: &Path) -> Result<()> {
        self.include_text(path, &read_text(path)?)
    }

    pub fn include_text(&mut self, path: &Path, text: &str) -> Result<()> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let file_at = |index: Option<u16>| index.map(|index| &self.files[usize::from(index)]);
        let open: Vec<_> =
            std::iter::successors(file_at(self.current), |file| file_at(file.included_by)).collect();
        if open.iter().any(|file| file.identity == identity) {
            return Err(Error::usage(format!("{} includes itself", path.display())));
        }
        if open.len() > MAX_INCLUDE_DEPTH {
            return Err(Error::usage(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let file = u16::try_from(self.files.len()).ok().filter(|file| *file <= MAX_INCLUDED_FILES);
        let file = file.ok_or_else(|| {
            Error::usage(self.give_up(format!("more than {MAX_INCLUDED_FILES} files are included")))
        })?;
        self.count(text.chars().count()).map_err(Error::usage)?;
        self.files.push(File { path: path.into(), identity, included_by: self.current });
        let start = self.input.len();
        (1..).zip(text.lines()).for_each(|(line, text)| lex(text, file, line, &mut self.input));
        self.input[start..].reverse();
        Ok(())
    }

    /// Drops what is still to read, and says so after `reason`.
    pub fn give_up(&mut self, reason: impl std::fmt::Display) -> String {
        self.input = Vec::new();
        format!("{reason}, so the rest is not read")
    }

    fn count(&mut self, chars: usize) -> Result<(), String> {
        self.given += chars;
        if self.given > MAX_TEXT {
            let limit = MAX_TEXT >> 20;
            return Err(
                self.give_up(format!("with includes, macros and variables, the file passes {limit} MiB"))
            );
        }
        Ok(())
    }

    /// Says whether a macro's call came next.
    fn expand(&mut self) -> Result<bool, String> {
        let Some(length) = self.macros.expand(&mut self.input)? else { return Ok(false) };
        // An empty expansion counts towards the limit too, since it takes time.
        self.count(length.max(1)).map(|()| true)
    }

    pub fn set_macro_sigil(&mut self, sigil: char) -> Result<()> {
        self.macros.set_sigil(sigil)
    }

    pub fn next(&mut self, environment: &Environment) -> Option<Statement> {
        let (mut chars, mut fault) = (Vec::new(), None);
        let first = loop {
            while self.input.pop_if(|c| c.is_blank() || c.is(';')).is_some() {}
            let first = *self.input.last()?;
            self.current = Some(first.file);
            match self.expand() {
                Ok(true) => continue,
                Ok(false) => {}
                Err(reason) => fault = Some((0, reason)),
            }
            break first;
        };
        let keyword = self.next_word();
        if keyword == "MACRO" {
            let outcome = self.macros.define(&mut self.input, &mut chars);
            fault = outcome.err().map(|reason| (0, reason));
        } else {
            let found = self.take(SPANNING.contains(&&*keyword), environment, &mut chars);
            fault = fault.or(found);
        }
        // Even a statement of which nothing is left has a place.
        chars.extend(chars.is_empty().then_some(first));
        let place = |c: &Char| Place { file: self.files[usize::from(c.file)].path.clone(), line: c.line };
        Some(Statement::new(&chars, place, fault))
    }

    fn upcoming(&self) -> impl Iterator<Item = char> {
        self.input.iter().rev().map(|c| c.value)
    }

    fn next_word(&self) -> String {
        self.upcoming().take_while(|c| is_word_char(*c)).collect::<String>().to_uppercase()
    }

    /// Moves one statement to `chars`, and gives the index and cause of its first fault.
    fn take(
        &mut self,
        spans: bool,
        variables: &Environment,
        chars: &mut Vec<Char>,
    ) -> Option<(usize, String)> {
        let (mut fault, mut is_continued) = (None, false);
        while let Some(&next) = self.input.last() {
            let starts_word = chars.last().is_none_or(|last| !is_word_char(last.value));
            if chars.len() > MAX_STATEMENT_CHARS {
                let limit = MAX_STATEMENT_CHARS >> 20;
                chars.truncate(SHOWN_OF_LONG_STATEMENT);
                return Some((0, self.give_up(format!("the statement is longer than {limit} MiB"))));
            }
            // A statement with a fault is only read to its end, so that each of many faults costs nothing.
            let expanded = match self.substitute(chars.last(), variables) {
                Ok(false) if starts_word && fault.is_none() => self.expand(),
                other => other,
            };
            match expanded {
                Ok(true) => continue,
                Ok(false) => {}
                Err(reason) => fault = fault.or(Some((chars.len(), reason))),
            }
            self.input.pop();
            let ends_line = || self.upcoming().find(|c| *c == '\n' || !c.is_whitespace()) == Some('\n');
            if next.is('&') && ends_line() {
                is_continued = true;
                chars.push(Char { value: ' ', ..next });
                continue;
            }
            if next.is(';') && (spans || ends_line()) || next.is('\n') && !spans && !is_continued {
                return fault;
            }
            if next.is('\n') && spans && self.starts_spanning_statement() {
                break;
            }
            is_continued &= next.is_blank();
            chars.push(next);
        }
        let end = chars.iter().rposition(|c| !c.is_blank()).map_or(0, |last| last + 1);
        fault.or(spans.then(|| (end, "the statement must end with a semicolon".into())))
    }

    /// Whether the next line reads like `TABLE owner.`, so that a lost semicolon costs only one statement.
    fn starts_spanning_statement(&self) -> bool {
        let line: String = self.upcoming().take_while(|c| *c != '\n').collect();
        let mut words = line.split_whitespace();
        words.next().is_some_and(|word| SPANNING.contains(&&*word.to_uppercase()))
            && words.next().is_some_and(|name| name.contains('.'))
    }

    /// Replaces `${NAME}`, `${env:NAME}` or `${file:PATH}` outside single quotes, or `?NAME` at the start of a value, if it comes next.
    fn substitute(&mut self, previous: Option<&Char>, variables: &Environment) -> Result<bool, String> {
        let Some(&first) = self.input.last() else { return Ok(false) };
        let starts_value = previous.is_some_and(|c| c.is_blank() || c.is(',') || c.is('(') || c.is('='));
        if first.value == '$'
            && first.role == Role::Quoted(b'\'')
            && placeholder::begins(&self.upcoming().take(7).collect::<String>())
        {
            return Err(
                "a placeholder is not replaced within single quotes; write double quotes or none".to_owned()
            );
        }
        let is_braced = first.value == '$'
            && matches!(first.role, Role::Plain | Role::Quoted(b'"'))
            && self.upcoming().nth(1) == Some('{');
        if !(is_braced || first.is('?') && starts_value) {
            return Ok(false);
        }
        let ahead = self.upcoming().take(LONGEST_PLACEHOLDER).take_while(|c| is_braced && *c != '\n');
        let file = self.files.get(usize::from(first.file)).map_or(Path::new(""), |file| &file.path);
        if let Some(found) = placeholder::at_start(&ahead.collect::<String>(), file, variables) {
            let (value, length) = found?;
            return self.replace(length, &value, first);
        }
        let opening = 1 + usize::from(is_braced);
        let name: String =
            self.upcoming().skip(opening).take_while(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        if name.is_empty() || is_braced && self.upcoming().nth(opening + name.len()) != Some('}') {
            return Ok(false);
        }
        let value = variables.get(&name).ok_or(format!("the environment variable {name} is not set"))?;
        self.replace(opening + name.len() + usize::from(is_braced), &value, first)
    }

    /// Puts a value in the place of the next `length` characters.
    fn replace(&mut self, length: usize, value: &str, first: Char) -> Result<bool, String> {
        self.count(value.chars().count())?;
        self.input.truncate(self.input.len() - length);
        self.input.extend(value.chars().rev().map(|value| Char { value, role: Role::Substituted, ..first }));
        Ok(true)
    }
}

/// Appends the characters of one line up to its comment, and a newline.
fn lex(text: &str, file: u16, line: u32, chars: &mut Vec<Char>) {
    let text = text.trim_start_matches(INVISIBLE);
    let is_comment = text.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("COMMENT"))
        && !text.trim_start()["COMMENT".len()..].trim_start().starts_with(['=', ',', ')']);
    let text = if is_comment { "" } else { text };
    let (mut quote, mut previous) = (None, ' ');
    for (at, value) in text.char_indices() {
        let mut role = quote.map_or(Role::Plain, Role::Quoted);
        if quote.map(char::from) == Some(value) {
            quote = None;
        } else if quote.is_none() {
            if text[at..].starts_with("--") {
                break;
            }
            // An apostrophe inside a bare value, or one that is never closed, quotes nothing.
            if matches!(value, '\'' | '"') && !is_word_char(previous) && text[at + 1..].contains(value) {
                (quote, role) = (Some(value as u8), Role::Quoted(value as u8));
            }
        }
        previous = if quote.is_none() && INVISIBLE.contains(&value) { ' ' } else { value };
        chars.push(Char { value: previous, file, line, depth: 0, role });
    }
    chars.push(Char { value: '\n', file, line, depth: 0, role: Role::Plain });
}
