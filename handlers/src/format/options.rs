//! The options that all formats share, and the rules that follow from them.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use foldhash::HashSet;
use jiff::tz::TimeZone;
use params::Scope;
use trail::model::{Column, Op, TableDef};
use trail::{Error, Result};

use super::names::Namer;
use super::{Clock, Context, Operation, Spelling};
use crate::partial_rows::{self, MISSING, WHOLE_ROWS};
use crate::template::TimePattern;

/// The GoldenGate release whose layouts are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    V12_2,
    V19,
    V21,
}

const RELEASES: [(&str, Release); 7] = [
    ("12.2", Release::V12_2),
    ("12.3", Release::V19),
    ("19c", Release::V19),
    ("19.1", Release::V19),
    ("21c", Release::V21),
    ("23ai", Release::V21),
    ("26ai", Release::V21),
];

pub(super) const READ_AS_NULL: &str = "this format's consumers would take it for NULL";
pub(super) const ROUNDING: &str = "inexactValueHandling";

/// Handler properties that later releases replaced with templates.
const NAMES_OF_12_2: [&str; 4] = ["topicName", "topicPartitioning", "rootFilePath", "fileSuffix"];

impl Release {
    /// The release, and the words with which the report says how it was chosen.
    fn read(handler: &Scope, format: &Scope) -> (Self, String) {
        let key = format.full_key("release");
        if let Some(release) = format.choice("release", &RELEASES) {
            let name = format.text("release").unwrap_or_default();
            return (release, format!("in GoldenGate {name}'s layout, as {key} says"));
        }
        let keys = handler.keys();
        match NAMES_OF_12_2.into_iter().find(|name| keys.iter().any(|key| key.eq_ignore_ascii_case(name))) {
            Some(name) => (
                Self::V12_2,
                format!("in GoldenGate 12.2's layout, since the handler has {name}; {key} chooses another"),
            ),
            None => (Self::V19, format!("in GoldenGate 19c's layout; {key} chooses another")),
        }
    }
}

pub(super) struct Options {
    pub release: Release,
    pub release_note: String,
    pub spelling: Spelling,
    pub clock: Clock,
    /// The zone in which commit times are shown.
    pub commit_zone: TimeZone,
    pub include_tokens: bool,
    pub namer: Namer,
    unavailable_is_missing: bool,
    /// `missingValueHandling=null`
    pub takes_partial_rows: bool,
    /// `inexactValueHandling=round`
    rounds: bool,
    /// The handler's prefix with `format.`, for messages.
    prefix: String,
    warned: Mutex<HashSet<String>>,
}

impl Options {
    pub fn read(handler: &Scope, format: &Scope, context: &Context, clock: Clock) -> Self {
        let root = &context.root;
        let (release, release_note) = Release::read(handler, format);
        let mut spelling = if release == Release::V12_2 { Spelling::COLON } else { Spelling::BLANK };
        spelling.pattern = root.parsed("gg.format.timestamp", read_pattern);
        let commit_zone = root.parsed("goldengate.userexit.timestamp", |name| read_zone(name, &clock));
        let tokens = [handler.flag("includeTokens"), format.flag("includeTokens")];
        let everywhere = root.flag("gg.includeggtokens");
        Self {
            release,
            release_note,
            spelling,
            commit_zone: commit_zone.unwrap_or(TimeZone::UTC),
            clock,
            include_tokens: tokens[0].or(tokens[1]).or(everywhere).unwrap_or(false),
            namer: Namer::read(root),
            unavailable_is_missing: format
                .choice("unavailableValueHandling", &[("abend", false), ("missing", true)])
                .unwrap_or(false),
            takes_partial_rows: partial_rows::are_accepted(format),
            rounds: format.choice(ROUNDING, &[("abend", false), ("round", true)]) == Some(true),
            prefix: format.full_key(""),
            warned: Mutex::default(),
        }
    }

    /// The full name of one of the format's options.
    pub fn key(&self, option: &str) -> String {
        format!("{}{option}", self.prefix)
    }

    pub fn warn_once(&self, warning: String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if !warned.contains(&warning) {
            tracing::warn!("{warning}");
            warned.insert(warning);
        }
    }

    /// Whether a value that the source could not decode may be written as a missing one.
    #[cold]
    pub fn allow_unavailable(&self, operation: &Operation, column: usize) -> Result<()> {
        let key = self.key("unavailableValueHandling");
        let cause = Error::data("the source could not decode its value");
        let error = operation.in_column(column, cause);
        if !self.unavailable_is_missing {
            return Err(error.hint(format!(
                "Set {key}=missing to deliver it as a column that was not logged, or leave the column out \
                 with COLSEXCEPT or COLMAP."
            )));
        }
        self.warn_once(format!("{}; such values are delivered as missing, as {key} says", error.message()));
        Ok(())
    }

    /// Whether a change that lacks this column may go where it will be taken for NULL. `why` says how that comes.
    #[cold]
    pub fn allow_partial_row(
        &self,
        operation: &Operation,
        column: usize,
        why: &str,
        has_warned: &Cell<bool>,
    ) -> Result<()> {
        if has_warned.get() {
            return Ok(());
        }
        let (key, op) = (self.key(MISSING), operation.change.op);
        let error = operation
            .in_column(column, Error::data(format!("the source did not log it for this {op}, and {why}")));
        if !self.takes_partial_rows {
            return Err(error.hint(format!("{WHOLE_ROWS} To accept NULL in its place, set {key}=null.")));
        }
        has_warned.set(true);
        self.warn_once(format!("{}; such changes are delivered, as {key} says", error.message()));
        Ok(())
    }

    /// For a column whose type in the layout is narrower than its own: whether the user has accepted the loss,
    /// for all columns or by the option `chosen`.
    pub fn accepts_rounding(&self, table: &TableDef, column: &Column, chosen: Option<&str>) -> bool {
        let Some(option) = chosen.or(self.rounds.then_some(ROUNDING)) else { return false };
        let (table, Column { name, data_type, .. }, key) = (&table.name, column, self.key(option));
        self.warn_once(format!(
            "column {table}.{name} is {data_type}, and what its type in this layout cannot hold is lost, as {key} says"
        ));
        true
    }

    /// `remedy` is the option, with its value, that keeps the value exact.
    pub fn rounding_advice(&self, remedy: &str) -> String {
        format!(
            "To keep it exact, set {}. To accept the loss, set {}=round.",
            self.key(remedy),
            self.key(ROUNDING)
        )
    }
}

fn read_pattern(text: &str) -> Result<TimePattern> {
    let pattern = TimePattern::parse(text)?;
    match pattern.shows_zone || text.is_empty() {
        true => {
            Err(Error::usage("it must be a pattern with no zone; a value that has one is followed by it"))
        }
        false => Ok(pattern),
    }
}

fn read_zone(name: &str, clock: &Clock) -> Result<TimeZone> {
    let lower = name.to_ascii_lowercase();
    let offset = lower.strip_prefix("utc").or_else(|| lower.strip_prefix("gmt"));
    let zone = match offset {
        _ if lower == "local" => Some(clock.zone().clone()),
        Some("") => Some(TimeZone::UTC),
        Some(offset) => fixed_zone(offset),
        None => TimeZone::get(name).ok(),
    };
    zone.ok_or_else(|| Error::usage("it must be utc, local, an offset such as UTC+8, or a zone's name"))
}

fn fixed_zone(offset: &str) -> Option<TimeZone> {
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
    let (hours, minutes) = (hours.parse::<i8>().ok()?, minutes.parse::<u8>().ok().filter(|m| *m < 60)?);
    let seconds = i32::from(hours).abs() * 3600 + i32::from(minutes) * 60;
    let signed = if offset.starts_with('-') { -seconds } else { seconds };
    jiff::tz::Offset::from_seconds(signed).ok().map(TimeZone::fixed)
}

/// What a format with one image does with an update of the primary key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyUpdates {
    Abend,
    Update,
    DeleteInsert,
}

impl KeyUpdates {
    /// A format with both images needs no choice.
    pub fn read(format: &Scope, has_both_images: bool) -> Self {
        let choices =
            [("abend", Self::Abend), ("update", Self::Update), ("delete-insert", Self::DeleteInsert)];
        let chosen = format.choice("pkUpdateHandling", &choices);
        if has_both_images {
            format.no_effect("pkUpdateHandling", "this format shows the old key beside the new one");
            return Self::Update;
        }
        chosen.unwrap_or(Self::Abend)
    }

    /// For a layout of our own, where no consumer expects GoldenGate's stop.
    pub fn read_or_split(format: &Scope, has_both_images: bool) -> Self {
        match Self::read(format, has_both_images) {
            Self::Abend if !format.has("pkUpdateHandling") => Self::DeleteInsert,
            chosen => chosen,
        }
    }

    pub fn must_split(self, operation: &Operation, options: &Options) -> Result<bool> {
        let is_moved = self != Self::Update
            && operation.change.op == Op::Update
            && operation.moves_row(&operation.table.key);
        if is_moved && self == Self::Abend {
            let cause = "an update changes the primary key, and this format shows only the new row";
            return Err(Error::data(cause).at(&operation.table.name).hint(format!(
                "Set {} to delete-insert for two records, or to update for the new row alone.",
                options.key("pkUpdateHandling")
            )));
        }
        Ok(is_moved)
    }
}
