//! The verdict on each statement and property.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use trail::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<Path>,
    /// Counted from 1.
    pub line: u32,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Honoured,
    NoEffect,
    Refused,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Honoured => "honoured",
            Self::NoEffect => "no-effect",
            Self::Refused => "refused",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub place: Place,
    /// The parameter in upper case, or the property's key as typed.
    pub name: String,
    pub verdict: Verdict,
    /// Why it has no effect or is refused. If it is honoured, a remark or nothing.
    pub reason: String,
    /// Whether it is refused because it is written wrongly, and not for what it asks.
    pub is_malformed: bool,
    /// The whole of it on one line, with secrets hidden. Empty for something that is missing.
    pub(crate) shown: String,
    /// The faulty line, and a caret under the fault.
    pub(crate) excerpt: String,
}

impl Finding {
    pub(crate) fn new(place: Place, name: &str, verdict: Verdict, reason: impl Into<String>) -> Self {
        let (name, reason, none) = (name.to_owned(), reason.into(), String::new);
        Self { place, name, verdict, reason, is_malformed: false, shown: none(), excerpt: none() }
    }

    /// Shows `line`, or that part of a long one, with carets under the characters in `columns`.
    pub(crate) fn point_at(&mut self, line: &str, columns: std::ops::Range<usize>) {
        const AROUND: usize = 200;
        let skipped = columns.start.saturating_sub(AROUND);
        let line: String = line.chars().skip(skipped).take(2 * AROUND).collect();
        let columns = columns.start - skipped..(columns.end - skipped).min(2 * AROUND);
        let number = self.place.line.to_string();
        let (margin, indent) = (" ".repeat(number.len()), " ".repeat(columns.start));
        let (line, carets) = (line.replace(char::is_control, " "), "^".repeat(columns.len().max(1)));
        self.excerpt = format!("\n  {number} | {}\n  {margin} | {indent}{carets}", line.trim_end());
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate = match self.verdict {
            Verdict::NoEffect => " has no effect",
            Verdict::Refused if !self.is_malformed => " is refused",
            _ => "",
        };
        write!(f, "{}: {}{fate}: {}{}", self.place, self.name, self.reason, self.excerpt)
    }
}

/// The findings of one or more files, in the order of their lines.
#[derive(Clone, Debug, Default)]
pub struct Findings(pub(crate) Vec<Finding>);

impl Findings {
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter()
    }

    #[must_use]
    pub fn only_refused(self) -> Self {
        Self(self.refused().cloned().collect())
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn refused(&self) -> impl Iterator<Item = &Finding> {
        self.iter().filter(|finding| finding.verdict == Verdict::Refused)
    }

    /// Fails with all that was refused.
    pub fn check(&self) -> Result<()> {
        let faults: Vec<_> = self.refused().map(Finding::to_string).collect();
        if faults.is_empty() {
            return Ok(());
        }
        Err(Error::usage(faults.join("\n"))
            .hint("Mend or remove these lines. `trail checkprm FILE` checks a file without running it."))
    }

    /// Logs what has no effect, and the remarks on what is honoured. A name and reason appear once.
    pub fn log_notices(&self) {
        let mut seen = std::collections::HashSet::new();
        for finding in self.iter().filter(|finding| finding.verdict != Verdict::Refused) {
            if !finding.reason.is_empty() && seen.insert((&finding.name, &finding.reason)) {
                tracing::info!("{finding}");
            }
        }
    }

    /// The statements and properties as they were understood, one a line, with secrets hidden.
    pub fn in_force(&self) -> String {
        let line = |finding: &Finding| match finding.verdict {
            Verdict::Honoured => format!("{}\n", finding.shown),
            verdict => format!("{}  -- {verdict}\n", finding.shown),
        };
        self.iter().filter(|finding| !finding.shown.is_empty()).map(line).collect()
    }
}

/// The known word that `word` is most likely a misspelling of, if any is close. Case does not count.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = word.len().div_ceil(3).min(4);
    let of_like_length = known.into_iter().filter(|known| known.len().abs_diff(word.len()) <= 2 * tolerance);
    let distances = of_like_length.map(|known| (strsim::osa_distance(&word, &known.to_lowercase()), known));
    let (distance, best) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= tolerance).then_some(best)
}

/// A sentence to append to a reason, or nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|known| format!("; did you mean {known}?")).unwrap_or_default()
}

/// Whether two names differ by no more than a typo.
pub fn is_near(one: &str, other: &str) -> bool {
    let tolerance = (one.len().max(other.len()) / 4).min(2);
    strsim::osa_distance(&one.to_uppercase(), &other.to_uppercase()) <= tolerance
}
