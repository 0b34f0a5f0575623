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

/// What a handler delivers to and where, with its templates as people would say them.
pub fn target_name(description: &str) -> (String, String) {
    let plain = readable(description);
    let (kind, place) =
        plain.split_once(" in ").or_else(|| plain.split_once(' ')).unwrap_or((&plain, "target"));
    let first = place.split(", ").next().unwrap_or(place);
    // The kind of database says more than what is kept in it.
    let database =
        ["PostgreSQL ", "SQLite file "].into_iter().find_map(|name| Some((name, first.strip_prefix(name)?)));
    let (kind, place) = database.unwrap_or((kind, first));
    (kind.trim_end().to_owned(), place.to_owned())
}

/// `${fullyQualifiedTableName}` as `‹table›`.
pub fn readable(description: &str) -> String {
    let names = [
        ("fullyQualifiedTableName", "table"),
        ("tableName", "table"),
        ("schemaName", "schema"),
        ("databaseName", "database"),
        ("groupName", "group"),
    ];
    names.into_iter().fold(description.to_owned(), |text, (keyword, word)| {
        text.replace(&format!("${{{keyword}}}"), &format!("‹{word}›"))
    })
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
        _ if seen.problem.is_some() => "bad",
        State::Stopped => "idle",
        State::Running if !seen.is_lag_critical && !seen.observed.status.as_ref().is_some_and(is_stuck) => {
            "good"
        }
        State::Running | State::Starting => "warn",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_target_is_named_by_its_kind_and_its_place() {
        for (description, kind, place) in [
            ("Kafka 127.0.0.1:9092, topic ${fullyQualifiedTableName}", "Kafka", "127.0.0.1:9092"),
            ("files in out/${tableName}", "files", "out/‹table›"),
            ("mirrored tables in SQLite file dirout/a.db", "SQLite file", "dirout/a.db"),
        ] {
            assert_eq!(super::target_name(description), (kind.to_owned(), place.to_owned()));
        }
    }
}
