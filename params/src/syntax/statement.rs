//! One statement after expansion, and how to show it without its secrets.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::{Char, Fault, Role, is_word_char};
use crate::secret::HIDDEN;
use crate::{Finding, Place};

/// Finds passwords by pattern, so that statements that no parser reads to the end are safe to show too.
static SECRETS: LazyLock<Regex> = LazyLock::new(|| {
    let after_keyword = r#"(?:PASSWORD|PASSWD|PWD|SECRET)\w*[\s=]+("[^"]*"|'[^']*'|[^\s,]+)"#;
    let in_login = r"USERID\s+[^\s,/@:]+/([^\s,]+)|://[^\s:/@]*:(\S+)@";
    Regex::new(&format!("(?i){after_keyword}|{in_login}")).expect("a valid expression")
});

pub(crate) struct Statement {
    pub text: String,
    /// Where each run of the text begins, in the text and in the files.
    places: Vec<(usize, Place)>,
    /// The offsets of the characters that variables gave.
    substituted: Vec<usize>,
    /// What went wrong while it was put together.
    pub fault: Option<Fault>,
}

impl Statement {
    pub(super) fn new(
        chars: &[Char],
        place: impl Fn(&Char) -> Place,
        fault: Option<(usize, String)>,
    ) -> Self {
        let (mut text, mut places, mut substituted) = (String::new(), Vec::new(), Vec::new());
        let mut last = None;
        for c in chars {
            if last.replace((c.file, c.line)) != Some((c.file, c.line)) {
                places.push((text.len(), place(c)));
            }
            substituted.extend((c.role == Role::Substituted).then_some(text.len()));
            text.push(c.value);
        }
        let fault = fault.map(|(index, reason)| {
            Fault::malformed(chars[..index].iter().map(|c| c.value.len_utf8()).sum(), reason)
        });
        Self { text, places, substituted, fault }
    }

    /// The first word, or failing one the first character.
    pub fn keyword(&self) -> &str {
        let end = self.text.find(|c| !is_word_char(c)).unwrap_or(self.text.len());
        &self.text[..self.text.ceil_char_boundary(end.max(1))]
    }

    pub fn place(&self, at: usize) -> Place {
        self.places[self.places.partition_point(|(start, _)| *start <= at) - 1].1.clone()
    }

    pub fn is_substituted(&self, at: usize) -> bool {
        self.substituted.binary_search(&at).is_ok()
    }

    /// Puts the statement into its finding, without `secrets` and whatever else looks like a password.
    pub fn show(&self, mut secrets: Vec<Range<usize>>, fault_at: Option<usize>, finding: &mut Finding) {
        if !matches!(&*finding.name, "TABLE" | "MAP") {
            let found = SECRETS.captures_iter(&self.text);
            secrets.extend(found.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range())));
        }
        let mut is_secret = vec![false; self.text.len()];
        secrets.into_iter().for_each(|secret| is_secret[secret].fill(true));
        // A password whose line was wrapped has become a statement of its own.
        if self.is_substituted(0) {
            is_secret.fill(true);
            HIDDEN.clone_into(&mut finding.name);
        }
        let hide = |range: Range<usize>| {
            let mut shown = String::new();
            for (at, c) in self.text[range.clone()].char_indices() {
                if !is_secret[range.start + at] {
                    shown.push(c);
                } else if !shown.ends_with(HIDDEN) {
                    shown.push_str(HIDDEN);
                }
            }
            shown
        };
        let lines: Vec<_> = hide(0..self.text.len()).lines().map(|line| line.trim().to_owned()).collect();
        finding.shown = lines.join(" ");
        if let Some(at) = fault_at {
            let start = self.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
            let end = self.text[at..].find('\n').map_or(self.text.len(), |length| at + length);
            let column = hide(start..at).chars().count();
            let width = hide(at..end).chars().take_while(|c| is_word_char(*c) || *c == '@').count();
            finding.place = self.place(at);
            finding.point_at(&hide(start..end), column..column + width);
        }
    }
}
