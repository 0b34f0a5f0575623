//! Names and strings in the text of SQL statements.

/// For Oracle, PostgreSQL and SQLite. No name can end its own quotes: Oracle allows none in a name, so there a doubled
/// one can only fail.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A string for PostgreSQL, which reads it alike whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    let escape = if text.contains('\\') { "E" } else { "" };
    format!("{escape}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
