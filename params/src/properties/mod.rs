//! Java property files. Each key gets its verdict from the code that reads it.

mod syntax;

use std::cell::RefCell;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use trail::{Error, Result};

use crate::finding::suggestion;
use crate::limits::MAX_PROPERTIES;
use crate::secret::{HIDDEN, names_secret, without_secrets};
use crate::{Environment, Finding, Findings, Place, Secret, Verdict, parse_duration, parse_size, read_text};

const NO_JVM: &str = "it tunes the Java virtual machine or its logging, and none runs here";
/// Keys, or with a final point their beginnings, that matter only to GoldenGate's Java adapter.
const JVM_KEYS: [&str; 14] = [
    "gg.classpath",
    "gg.log",
    "gg.log.",
    "gg.report.time",
    "javawriter.",
    "jvm.",
    "log.",
    "log4j.",
    "goldengate.log.",
    "goldengate.userexit.writers",
    "goldengate.userexit.nochkpt",
    "goldengate.userexit.chkptprefix",
    "goldengate.userexit.buffertxs",
    "ggjava.",
];

#[derive(Clone)]
pub struct Properties {
    environment: Environment,
    file: Arc<Path>,
    entries: Vec<Entry>,
    /// The last entry of each key, in lower case.
    last: HashMap<String, usize>,
    /// Every key that was asked for, to suggest in place of a misspelt one.
    known: RefCell<Vec<String>>,
    prefixes: RefCell<Vec<String>>,
    missing: RefCell<Vec<Finding>>,
}

#[derive(Clone)]
struct Entry {
    line: u32,
    key: String,
    value: String,
    /// What the file has, if placeholders have made it another value. That is shown in its place.
    written: Option<String>,
    /// Why a placeholder has no value. It matters only if the key is read.
    unresolved: Option<String>,
    state: RefCell<State>,
}

#[derive(Clone, Default)]
struct State {
    fate: Option<(Verdict, String)>,
    is_read: bool,
    is_secret: bool,
    is_malformed: bool,
}

impl Entry {
    /// A refusal is final.
    fn set_verdict(&self, verdict: Verdict, reason: impl Into<String>) {
        let fate = &mut self.state.borrow_mut().fate;
        if !matches!(fate, Some((Verdict::Refused, _))) {
            *fate = Some((verdict, reason.into()));
        }
    }

    fn reject(&self, reason: impl Into<String>) {
        self.set_verdict(Verdict::Refused, reason);
        self.state.borrow_mut().is_malformed = true;
    }

    fn shown_value(&self) -> String {
        let (state, is_flag) = (self.state.borrow(), ["true", "false"].contains(&&*self.value));
        match state.is_secret || !is_flag && names_secret(&self.key, !state.is_read) {
            true => HIDDEN.to_owned(),
            false => without_secrets(self.written.as_ref().unwrap_or(&self.value)),
        }
    }
}

fn after_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|key| key.1)
}

impl Properties {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_in(path, &Environment::default())
    }

    /// With the variables that a parameter file has set.
    pub fn read_in(path: &Path, environment: &Environment) -> Result<Self> {
        Ok(Self::parse_in(path, &read_text(path)?, environment))
    }

    pub fn parse(file: &Path, text: &str) -> Self {
        Self::parse_in(file, text, &Environment::default())
    }

    fn parse_in(file: &Path, text: &str, environment: &Environment) -> Self {
        let entry = |syntax::Pair { line, key, value }| {
            let is_malformed = value.is_none();
            let value = value.unwrap_or_default();
            let (value, written, unresolved) = match crate::placeholder::expand(&value, file, environment) {
                None => (value, None, None),
                Some(Ok(expanded)) => (expanded, Some(value), None),
                Some(Err(cause)) => (value, None, Some(cause)),
            };
            let entry = Entry { line, key, value, written, unresolved, state: RefCell::default() };
            if is_malformed {
                entry
                    .reject("`\\u` must be followed by four hexadecimal digits; write a backslash as `\\\\`");
            }
            entry
        };
        let mut pairs = syntax::pairs(text);
        let mut entries: Vec<_> = pairs.by_ref().take(MAX_PROPERTIES).map(entry).collect();
        if let Some(excess) = pairs.next().map(entry) {
            excess
                .reject(format!("there are more than {MAX_PROPERTIES} properties, so the rest is not read"));
            excess.state.borrow_mut().is_secret = true;
            entries.push(excess);
        }
        Self { environment: environment.clone(), ..Self::with(file.into(), entries) }
    }

    /// As it is written.
    pub(crate) fn value_in(text: &str, key: &str) -> Option<String> {
        syntax::pairs(text).filter(|pair| pair.key == key).last()?.value
    }

    /// Those that one statement of a parameter file stands for.
    pub(crate) fn of<'v>(place: &Place, pairs: impl Iterator<Item = (String, &'v str)>) -> Self {
        let entry = |(key, value): (String, &str)| Entry {
            line: place.line,
            key,
            value: value.to_owned(),
            written: None,
            unresolved: None,
            state: RefCell::default(),
        };
        Self::with(place.file.clone(), pairs.map(entry).collect())
    }

    fn with(file: Arc<Path>, entries: Vec<Entry>) -> Self {
        let last = entries.iter().map(|entry| entry.key.to_ascii_lowercase()).zip(0..).collect();
        let (known, prefixes, missing) = Default::default();
        Self { environment: Environment::default(), file, entries, last, known, prefixes, missing }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The keys that begin with `prefix`, which is empty or ends in a point.
    pub fn scope(&self, prefix: &str) -> Scope<'_> {
        self.prefixes.borrow_mut().push(prefix.to_owned());
        Scope { properties: self, prefix: prefix.to_owned() }
    }

    /// The verdict on each key. Call it when all readers have taken theirs.
    pub fn finish(&self) -> Findings {
        let mut findings: Vec<_> = self.entries.iter().map(|entry| self.finding(entry)).collect();
        findings.extend(self.missing.borrow().iter().cloned());
        Findings(findings)
    }

    fn find(&self, key: &str) -> Option<&Entry> {
        self.last.get(&key.to_ascii_lowercase()).map(|index| &self.entries[*index])
    }

    fn place(&self, line: u32) -> Place {
        Place { file: self.file.clone(), line }
    }

    fn finding(&self, entry: &Entry) -> Finding {
        let state = entry.state.borrow();
        let (verdict, reason) = state.fate.clone().unwrap_or_else(|| self.fate_of_leftover(entry));
        let mut finding = Finding::new(self.place(entry.line), &entry.key, verdict, reason);
        let value = entry.shown_value();
        let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        finding.shown = format!("{}={}", entry.key, value.chars().map(escape).collect::<String>());
        if verdict == Verdict::Refused {
            let (line, key) = (finding.shown.clone(), entry.key.chars().count());
            finding.point_at(&line, if state.is_malformed { key + 1..line.chars().count() } else { 0..key });
            finding.is_malformed = state.is_malformed;
        }
        finding
    }

    fn fate_of_leftover(&self, entry: &Entry) -> (Verdict, String) {
        let key = entry.key.to_ascii_lowercase();
        let is_jvm = |jvm: &&str| key == *jvm || (jvm.ends_with('.') && key.starts_with(jvm));
        let is_read = |prefix: &String| !prefix.is_empty() && after_prefix(&key, prefix).is_some();
        let is_for_a_handler = key.starts_with("gg.handler.") || key.starts_with("gg.eventhandler.");
        if let Some(last) = self.find(&key).filter(|last| last.line != entry.line) {
            (Verdict::NoEffect, format!("line {} sets it again", last.line))
        } else if JVM_KEYS.iter().any(is_jvm) {
            (Verdict::NoEffect, NO_JVM.into())
        } else if key.starts_with("--") || key.starts_with("//") {
            (Verdict::NoEffect, "the line is taken for a comment".into())
        } else if is_for_a_handler && !self.prefixes.borrow().iter().any(is_read) {
            (Verdict::NoEffect, "it belongs to no handler that is in use".into())
        } else if key.starts_with("gg.mdp.") {
            let reason = "definitions come from the trail, and a mirror reads its target's catalog; shape a target with COLMAP";
            (if self.has_jdbc_handler() { Verdict::NoEffect } else { Verdict::Refused }, reason.into())
        } else if matches!(
            &*key,
            "goldengate.userexit.timestamp" | "gg.includeggtokens" | "gg.format.timestamp"
        ) {
            (Verdict::NoEffect, "no format that is in use writes what it sets".into())
        } else {
            (Verdict::Refused, format!("no such property is known here{}", self.suggestion(&entry.key)))
        }
    }

    fn has_jdbc_handler(&self) -> bool {
        let is_type = |key: &str| {
            after_prefix(key, "gg.handler.").is_some() && key.to_ascii_lowercase().ends_with(".type")
        };
        self.entries.iter().any(|entry| is_type(&entry.key) && entry.value.eq_ignore_ascii_case("jdbc"))
    }

    /// Compares only what follows the longest scope, so that a long prefix does not make all keys alike.
    fn suggestion(&self, key: &str) -> String {
        let (prefixes, known) = (self.prefixes.borrow(), self.known.borrow());
        let scopes = prefixes.iter().filter(|prefix| after_prefix(key, prefix).is_some());
        let prefix = scopes.max_by_key(|prefix| prefix.len()).map_or("", String::as_str);
        suggestion(&key[prefix.len()..], known.iter().filter_map(|known| after_prefix(known, prefix)))
    }
}

/// A view of the keys under one prefix. Lookups ignore case, and the last of two equal keys wins.
///
/// A getter marks its key as honoured. If the value is wrong it marks the key as refused and gives `None`,
/// so that one reading finds all faults: check [`Properties::finish`] before acting on what was read.
#[derive(Clone)]
pub struct Scope<'a> {
    properties: &'a Properties,
    prefix: String,
}

impl<'a> Scope<'a> {
    #[must_use]
    pub fn scope(&self, prefix: &str) -> Self {
        self.properties.scope(&self.full_key(prefix))
    }

    pub fn environment(&self) -> &'a Environment {
        &self.properties.environment
    }

    pub fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// Whether the key is set. This gives it no verdict.
    pub fn has(&self, key: &str) -> bool {
        self.entry(key).is_some()
    }

    /// The keys under the prefix, without it, each once. This gives them no verdict.
    pub fn keys(&self) -> Vec<&'a str> {
        let is_last = |entry: &&Entry| self.properties.find(&entry.key).is_some_and(|e| e.line == entry.line);
        let entries = self.properties.entries.iter().filter(is_last);
        entries.filter_map(|entry| after_prefix(&entry.key, &self.prefix)).collect()
    }

    pub fn place(&self, key: &str) -> Option<Place> {
        self.entry(key).map(|entry| self.properties.place(entry.line))
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        let entry = self.entry(key)?;
        entry.unresolved.iter().for_each(|cause| entry.reject(cause));
        let mut state = entry.state.borrow_mut();
        state.is_read = true;
        state.fate.get_or_insert_with(|| match entry.value.contains("ORACLEWALLET") {
            true => (
                Verdict::Refused,
                "GoldenGate's wallet cannot be read; write ${env:NAME} or ${file:PATH}".to_owned(),
            ),
            false => (Verdict::Honoured, String::new()),
        });
        Some(&entry.value)
    }

    /// Like [`Scope::text`], but a key that is missing or empty is a fault.
    pub fn required(&self, key: &str) -> Option<&'a str> {
        let value = self.text(key).filter(|value| !value.is_empty());
        if value.is_none() {
            self.reject(key, "it must be set");
        }
        value
    }

    pub fn secret(&self, key: &str) -> Option<Secret> {
        self.entry(key)?.state.borrow_mut().is_secret = true;
        self.text(key).map(Secret::new)
    }

    pub fn parsed<T>(&self, key: &str, parse: impl FnOnce(&'a str) -> Result<T>) -> Option<T> {
        let reject = |error: Error| {
            let hint = error.next_step().map(|hint| format!(". {hint}")).unwrap_or_default();
            self.reject(key, &format!("{}{hint}", error.message()));
        };
        parse(self.text(key)?).map_err(reject).ok()
    }

    pub fn choice<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(key, |value| {
            let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
            chosen.map(|(_, choice)| choice.clone()).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                let nearest = suggestion(value, names.iter().copied());
                Error::usage(format!("it must be one of {}{nearest}", names.join(", ")))
            })
        })
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.parsed(key, |value| {
            value.parse().map_err(|_| Error::usage("it must be a whole number in range"))
        })
    }

    pub fn size(&self, key: &str) -> Option<u64> {
        self.parsed(key, parse_size)
    }

    pub fn duration(&self, key: &str) -> Option<Duration> {
        self.parsed(key, parse_duration)
    }

    /// The items of a value that commas separate.
    pub fn list(&self, key: &str) -> Option<Vec<&'a str>> {
        Some(self.text(key)?.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    /// If the key is set, it is honoured with a remark that is logged once.
    pub fn note(&self, key: &str, remark: &str) {
        self.set_verdict(key, Verdict::Honoured, remark);
    }

    /// If the key is set, it has no effect.
    pub fn no_effect(&self, key: &str, reason: &str) {
        self.set_verdict(key, Verdict::NoEffect, reason);
    }

    /// If the key is set, it is refused.
    pub fn refuse(&self, key: &str, reason: &str) {
        self.set_verdict(key, Verdict::Refused, reason);
    }

    /// Records that the key's value, or its absence, is wrong.
    pub fn reject(&self, key: &str, reason: &str) {
        if let Some(entry) = self.entry(key) {
            return entry.reject(reason);
        }
        let Properties { entries, missing, .. } = self.properties;
        let neighbour = entries.iter().find(|entry| after_prefix(&entry.key, &self.prefix).is_some());
        let place = self.properties.place(neighbour.map_or(1, |entry| entry.line));
        let finding = Finding::new(place, &self.full_key(key), Verdict::Refused, reason);
        missing.borrow_mut().push(Finding { is_malformed: true, ..finding });
    }

    fn set_verdict(&self, key: &str, verdict: Verdict, reason: &str) {
        if let Some(entry) = self.entry(key) {
            entry.set_verdict(verdict, reason);
        }
    }

    fn entry(&self, key: &str) -> Option<&'a Entry> {
        let key = self.full_key(key);
        let entry = self.properties.find(&key);
        self.properties.known.borrow_mut().push(key);
        entry
    }
}
