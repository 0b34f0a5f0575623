//! A cursor over a statement's arguments. Commas between options are optional, as in GoldenGate.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use trail::model::UtcTime;

use super::{Fault, Parsed, Statement, in_home, is_word_char};
use crate::finding::suggestion;
use crate::{Finding, Place, Secret, Verdict, parse_duration, parse_size};

const CURLY_QUOTES: [char; 5] = ['‘', '’', '“', '”', '„'];

pub(crate) struct Args<'a> {
    statement: &'a Statement,
    home: &'a Path,
    /// The parameter, in upper case.
    name: String,
    at: usize,
    /// Where the last thing taken began.
    last: usize,
    /// The keywords that were looked for since then.
    expected: Vec<&'static str>,
    secrets: Vec<Range<usize>>,
    holds_secret: bool,
    verdict: Verdict,
    remarks: Vec<String>,
}

impl<'a> Args<'a> {
    pub fn new(statement: &'a Statement, home: &'a Path) -> Self {
        let (keyword, (expected, secrets, remarks)) = (statement.keyword(), Default::default());
        let (name, at, verdict) = (keyword.to_uppercase(), keyword.len(), Verdict::Honoured);
        Self { statement, home, name, at, last: 0, expected, secrets, holds_secret: false, verdict, remarks }
    }

    /// The parameter, in upper case.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn place(&self) -> Place {
        self.statement.place(0)
    }

    /// What is left after blanks.
    pub fn rest(&mut self) -> &'a str {
        let rest = self.statement.text[self.at..].trim_start();
        self.at = self.statement.text.len() - rest.len();
        rest
    }

    /// Takes the first `bytes` of [`Args::rest`].
    pub fn take(&mut self, bytes: usize) -> &'a str {
        let taken = &self.rest()[..bytes];
        (self.last, self.at) = (self.at, self.at + bytes);
        self.expected.clear();
        taken
    }

    /// Takes this punctuation if it comes next.
    pub fn symbol(&mut self, symbol: &str) -> bool {
        self.rest().starts_with(symbol) && !self.take(symbol.len()).is_empty()
    }

    pub fn expect_symbol(&mut self, symbol: &str) -> Parsed {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn skip_commas(&mut self) {
        while self.rest().starts_with(',') && !self.statement.is_substituted(self.at) {
            self.at += 1;
        }
    }

    pub fn is_done(&mut self) -> bool {
        self.skip_commas();
        self.rest().is_empty()
    }

    /// The word that comes next, which may be empty.
    pub fn peek_word(&mut self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !is_word_char(c)).unwrap_or(rest.len())]
    }

    /// Takes this keyword if it comes next, with no comma before it.
    pub fn word(&mut self, keyword: &'static str) -> bool {
        self.expected.push(keyword);
        let word = self.peek_word();
        let is_name = self.rest()[word.len()..].starts_with(['.', '/']);
        word.eq_ignore_ascii_case(keyword) && !is_name && !self.take(word.len()).is_empty()
    }

    /// Takes this option's keyword if it comes next.
    pub fn keyword(&mut self, keyword: &'static str) -> bool {
        self.skip_commas();
        self.word(keyword)
    }

    /// Takes whichever of the keywords comes next.
    pub fn any_keyword(&mut self, keywords: &[&'static str]) -> Option<&'static str> {
        keywords.iter().copied().find(|keyword| self.keyword(keyword))
    }

    pub fn one_of(&mut self, keywords: &[&'static str]) -> Parsed<&'static str> {
        self.any_keyword(keywords).ok_or_else(|| self.unexpected())
    }

    /// Text in `quote`s, in which a doubled quote stands for one.
    pub fn quoted(&mut self, quote: char) -> Parsed<Option<String>> {
        let Some(inner) = self.rest().strip_prefix(quote) else { return Ok(None) };
        let (mut text, mut chars) = (String::new(), inner.char_indices().peekable());
        while let Some((at, c)) = chars.next().filter(|(_, c)| *c != '\n') {
            let is_quote = c == quote && !self.statement.is_substituted(self.at + 1 + at);
            if is_quote && chars.next_if(|(_, next)| *next == quote).is_none() {
                self.take(at + 2);
                return Ok(Some(text));
            }
            text.push(c);
        }
        Err(Fault::malformed(self.at, "this quote is never closed"))
    }

    /// A value in either kind of quotes, or bare up to a blank or a comma. `what` names it in an error.
    pub fn value(&mut self, what: &str) -> Parsed<String> {
        self.value_until(what, &[])
    }

    /// Like [`Args::value`], but a bare value also ends at any of `ends`.
    pub fn value_until(&mut self, what: &str, ends: &[char]) -> Parsed<String> {
        self.skip_commas();
        let rest = self.rest();
        if let Some(quote @ ('\'' | '"')) =
            rest.chars().next().filter(|_| !self.statement.is_substituted(self.at))
        {
            return self.quoted(quote).map(Option::unwrap_or_default);
        }
        // Taken as it is, it would become a part of a path or a password.
        if rest.starts_with(CURLY_QUOTES) && !self.statement.is_substituted(self.at) {
            return Err(self.expected(what));
        }
        let is_end = |(at, c): &(usize, char)| {
            (c.is_whitespace() || *c == ',' || ends.contains(c))
                && !self.statement.is_substituted(self.at + at)
        };
        match rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at) {
            0 => Err(self.expected(what)),
            length => Ok(self.take(length).to_owned()),
        }
    }

    /// A value that is never shown.
    pub fn secret(&mut self, what: &str) -> Parsed<Secret> {
        self.holds_secret();
        let value = self.value(what)?;
        self.hide_last();
        Ok(Secret::new(value))
    }

    pub fn hide_last(&mut self) {
        self.secrets.push(self.last..self.at);
    }

    /// Says that the statement may hold a password, so that an error shows nothing past the fault.
    pub fn holds_secret(&mut self) {
        self.holds_secret = true;
    }

    /// A value that `parse` makes sense of.
    pub fn parsed<T>(&mut self, what: &str, parse: impl FnOnce(&str) -> trail::Result<T>) -> Parsed<T> {
        let value = self.value_until(what, &[')'])?;
        parse(&value).map_err(|error| self.failed(&error))
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Parsed<T> {
        let value = self.value_until(what, &[')'])?;
        value.parse().map_err(|_| self.wrong(format!("expected {what}, as a whole number in range")))
    }

    pub fn positive(&mut self, what: &str) -> Parsed<u64> {
        Some(self.number(what)?)
            .filter(|number| *number > 0)
            .ok_or_else(|| self.wrong("it must be at least 1"))
    }

    /// The number after `MEGABYTES`, as bytes.
    pub fn megabytes(&mut self) -> Parsed<u64> {
        Ok(self.positive("a number of megabytes")?.saturating_mul(1 << 20))
    }

    /// `4GB` or `4 GB`.
    pub fn size(&mut self) -> Parsed<u64> {
        self.with_unit("a size", parse_size)
    }

    /// `5M` or `5 MINUTES`.
    pub fn duration(&mut self) -> Parsed<Duration> {
        self.with_unit("a length of time", parse_duration)
    }

    fn with_unit<T>(&mut self, what: &str, parse: fn(&str) -> trail::Result<T>) -> Parsed<T> {
        let mut text = self.value_until(what, &[')'])?;
        let unit = self.peek_word();
        if text.ends_with(|c: char| c.is_ascii_digit())
            && unit.starts_with(char::is_alphabetic)
            && parse(&format!("1{unit}")).is_ok()
        {
            text.push_str(self.take(unit.len()));
        }
        parse(&text).map_err(|error| self.failed(&error))
    }

    /// `2024-05-01 [10:00[:00]]`, in this host's zone unless it has an offset.
    pub fn time(&mut self) -> Parsed<UtcTime> {
        let mut text = self.value("a time")?;
        if self.rest().starts_with(|c: char| c.is_ascii_digit()) {
            text = format!("{text} {}", self.value("a time of day")?);
        } else if text.get(10..11) == Some(":") {
            text.replace_range(10..11, " ");
        }
        UtcTime::parse(&text, &jiff::tz::TimeZone::system()).map_err(|error| self.failed(&error))
    }

    /// A path on this host, joined to the home folder.
    pub fn path(&mut self, what: &str) -> Parsed<PathBuf> {
        let value = self.value(what)?;
        self.local_path(&value)
    }

    pub fn local_path(&self, text: &str) -> Parsed<PathBuf> {
        match text.as_bytes() {
            [] => Err(self.wrong("the path is empty")),
            [_, b':', b'\\' | b'/', ..] => {
                Err(self.refuse("this host has no drive letters; give its own path"))
            }
            _ => {
                trail::disk::refuse_url(text).map_err(|error| self.failed(&error))?;
                Ok(in_home(self.home, Path::new(&text.replace('\\', "/"))))
            }
        }
    }

    /// Skips a group in parentheses, if one comes next.
    pub fn skip_group(&mut self) -> Parsed {
        if !self.symbol("(") {
            return Ok(());
        }
        let mut depth = 1u32;
        while depth > 0 {
            match self.rest().chars().next() {
                None => return Err(self.expected("`)`")),
                Some(quote @ ('\'' | '"')) => drop(self.quoted(quote)?),
                Some(c) => {
                    depth = depth + u32::from(c == '(') - u32::from(c == ')');
                    self.take(c.len_utf8());
                }
            }
        }
        Ok(())
    }

    /// The statement is honoured, and this remark is logged once.
    pub fn note(&mut self, remark: impl Into<String>) {
        self.remarks.push(remark.into());
    }

    /// The statement is honoured, but one of its options has no effect.
    pub fn option_has_no_effect(&mut self, option: &str, reason: &str) {
        self.note(format!("{option} has no effect: {reason}"));
    }

    /// The whole statement has no effect. What is left of it is skipped.
    pub fn no_effect(&mut self, reason: &str) -> Parsed {
        (self.verdict, self.remarks, self.at) =
            (Verdict::NoEffect, vec![reason.into()], self.statement.text.len());
        Ok(())
    }

    /// What was taken last is well written, but asks for something that is not done here.
    pub fn refuse(&self, reason: impl Into<String>) -> Fault {
        Fault { at: self.last, reason: reason.into(), is_malformed: false }
    }

    /// What was taken last is written wrongly.
    pub fn wrong(&self, reason: impl Into<String>) -> Fault {
        Fault::malformed(self.last, reason)
    }

    pub fn failed(&self, error: &trail::Error) -> Fault {
        let hint = error.next_step().map(|hint| format!(". {hint}")).unwrap_or_default();
        self.wrong(format!("{}{hint}", error.message()))
    }

    pub fn expected(&mut self, what: &str) -> Fault {
        let word = self.peek_word();
        let nearest = match self.rest().starts_with(CURLY_QUOTES) {
            true => "; a word processor has changed this quote, so type ' or \" in its place".to_owned(),
            false => suggestion(word, self.expected.iter().copied()),
        };
        Fault::malformed(
            self.at.min(self.statement.text.trim_end().len()),
            format!("expected {what}{nearest}"),
        )
    }

    /// What comes next is none of the keywords that were looked for.
    pub fn unexpected(&mut self) -> Fault {
        let mut seen = std::collections::HashSet::new();
        self.expected.retain(|keyword| seen.insert(*keyword));
        match &self.expected[..] {
            [] => self.expected("the end of the statement"),
            [only] => self.expected(only),
            [others @ .., last] if others.len() < 8 => {
                self.expected(&format!("{} or {last}", others.join(", ")))
            }
            _ => self.expected("one of the parameter's options"),
        }
    }

    /// The verdict, given how parsing ended.
    pub fn finish(mut self, outcome: Parsed) -> Finding {
        let outcome = outcome.and_then(|()| if self.is_done() { Ok(()) } else { Err(self.unexpected()) });
        let mut finding = Finding::new(self.place(), &self.name, self.verdict, self.remarks.join("; "));
        let fault = self.statement.fault.clone().or(outcome.err());
        if let Some(Fault { at, reason, is_malformed }) = fault.clone() {
            finding = Finding { verdict: Verdict::Refused, reason, is_malformed, ..finding };
            if self.holds_secret {
                let text = &self.statement.text;
                let unread = text[at.min(self.at).max(self.statement.keyword().len())..].trim_start();
                self.secrets.push(text.len() - unread.len()..text.len());
            }
        }
        self.statement.show(self.secrets, fault.map(|fault| fault.at), &mut finding);
        finding
    }
}
