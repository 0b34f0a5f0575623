//! What the page's HTML and SVG share: escaping, short forms and colours.

use groups::{Activity, State, Status};

use crate::manager::survey::GroupState;

/// Safe as an element's content and as a quoted attribute.
pub fn escaped(text: impl ToString) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.into_iter().fold(text.to_string(), |text, (sign, entity)| text.replace(sign, entity))
}

/// At most `limit` characters. Paths differ at their ends, so it is the middle that goes.
pub fn shortened(text: &str, limit: usize) -> String {
    let chars: Vec<char> = text.chars().collect();
    if chars.len() <= limit {
        return text.to_owned();
    }
    let (head, tail) = (&chars[..(limit - 1) / 2], &chars[chars.len() - limit / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

/// `950`, `12.3k`, `4.0M`
pub fn compact(number: f64) -> String {
    match [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| number >= *unit) {
        Some((unit, sign)) => format!("{:.1}{sign}", number / unit),
        None => format!("{number:.0}"),
    }
}

/// The class that colours a group.
pub fn css_class(seen: &GroupState) -> &'static str {
    let is_stuck =
        |status: &Status| matches!(status.activity, Activity::Waiting(_)) || !status.troubles.is_empty();
    match seen.observed.state() {
        State::Abended => "bad",
        State::Stopped => "idle",
        State::Running if !seen.is_lag_critical && !seen.observed.status.as_ref().is_some_and(is_stuck) => {
            "good"
        }
        State::Running | State::Starting => "warn",
    }
}
