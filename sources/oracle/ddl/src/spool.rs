//! Takes out of a script what SQL*Plus, SQLcl and the grids of other tools put around and into its SQL.
//!
//! Each line keeps its number, so that messages point into the file as it was saved.

use std::borrow::Cow;
use std::collections::HashSet;

use super::data_type_of;
use super::scanner::{Scanner, Token, is_word_char};

/// SQL*Plus cuts at 80 columns by default, and a tab takes up to eight of them.
const WRAPPED_FROM_BYTES: usize = 60;

/// With the names of types, all the words on which a table's columns and keys depend.
const KEYWORDS: [&str; 34] = [
    "ADD",
    "ALTER",
    "AS",
    "BYTE",
    "CHECK",
    "CONSTRAINT",
    "CREATE",
    "DAY",
    "DEFAULT",
    "DISABLE",
    "FOREIGN",
    "IDENTITY",
    "INDEX",
    "INTERVAL",
    "KEY",
    "LOCAL",
    "LOG",
    "MODIFY",
    "MONTH",
    "NOT",
    "NULL",
    "ON",
    "PRECISION",
    "PRIMARY",
    "REFERENCES",
    "SECOND",
    "SUPPLEMENTAL",
    "TABLE",
    "TIME",
    "TO",
    "UNIQUE",
    "WITH",
    "YEAR",
    "ZONE",
];

/// The SQL in `saved`.
pub fn sql_of(saved: &str) -> String {
    let mut lines: Vec<Cow<'_, str>> =
        saved.lines().map(|line| line.trim_start_matches('\u{feff}').into()).collect();
    drop_headings(&mut lines);
    drop_prompts(&mut lines);
    unquote_cells(&mut lines);
    join_wrapped(&mut lines);
    lines.join("\n") + "\n"
}

/// A query's heading stands above a ruler, and comes again on each page, in the middle of a statement too.
fn drop_headings(lines: &mut [Cow<'_, str>]) {
    let mut seen = HashSet::new();
    for at in 1..lines.len() {
        let (heading, ruler) = (lines[at - 1].trim_start_matches('\u{c}').trim_end(), lines[at].trim_end());
        if ruler.len() < heading.len().max(3) || ruler.bytes().any(|byte| byte != b'-') {
            continue;
        }
        let is_call = heading.to_ascii_uppercase().contains("DBMS_METADATA.") && !heading.contains(';');
        let is_above_statement = || next_filled(lines, at).is_some_and(|line| creates(&lines[line]));
        let is_alias = !heading.is_empty() && heading.chars().all(is_word_char);
        if is_call || is_alias && (seen.contains(heading) || is_above_statement()) {
            seen.insert(heading.to_owned());
            (lines[at - 1], lines[at]) = Default::default();
        }
    }
}

/// SQL*Plus's own lines are not SQL, and an apostrophe in one opens no string.
fn drop_prompts(lines: &mut [Cow<'_, str>]) {
    // The number that the next line of a typed statement has.
    let mut continuation = None;
    for line in lines {
        let numbered =
            continuation.and_then(|number: u32| line.trim_start().strip_prefix(&format!("{number} ")));
        if let Some(typed) = line.strip_prefix("SQL>") {
            let typed = typed.trim_start();
            // The prompt also ends what was printed above it.
            (*line, continuation) =
                (format!("; {}", if is_remark(typed) { "" } else { typed }).into(), Some(2));
        } else if let Some(typed) = numbered {
            (*line, continuation) = (typed.to_owned().into(), continuation.map(|number| number + 1));
        } else {
            continuation = None;
            if is_remark(line) {
                *line = "".into();
            }
        }
    }
}

/// A column may be called REMARK or PROMPT.
fn is_remark(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or_default();
    ["REM", "REMARK", "PROMPT"].iter().any(|command| first.eq_ignore_ascii_case(command))
        && !line.starts_with([' ', '\t'])
        && words.next().is_none_or(|second| data_type_of(second).is_err())
}

/// A statement that was copied or exported from a grid is in quotes. In CSV, its own are doubled.
fn unquote_cells(lines: &mut [Cow<'_, str>]) {
    // Inside a cell: whether quotes are doubled.
    let mut cell = None;
    for at in 0..lines.len() {
        if let Some(inside) = lines[at].strip_prefix('"').filter(|_| cell.is_none()) {
            let first = if inside.trim().is_empty() {
                next_filled(lines, at).map(|at| &*lines[at])
            } else {
                Some(inside)
            };
            cell = first.filter(|first| creates(first)).map(|first| first.contains("\"\""));
            if cell.is_some() {
                lines[at] = inside.to_owned().into();
            }
        }
        let Some(is_doubled) = cell else { continue };
        let mut line = lines[at].trim_end().to_owned();
        if line.ends_with('"') && line.matches('"').count() % 2 == 1 {
            line.replace_range(line.len() - 1.., ";");
            cell = None;
        }
        lines[at] = if is_doubled { line.replace("\"\"", "\"") } else { line }.into();
    }
}

/// Unless LINESIZE and LONGCHUNKSIZE are raised, a long line is cut anywhere, inside a name or a type too.
fn join_wrapped(lines: &mut [Cow<'_, str>]) {
    for at in 0..lines.len() {
        let line = lines[at].trim_end();
        let Some(next) = (line.len() >= WRAPPED_FROM_BYTES).then(|| next_filled(lines, at)).flatten() else {
            continue;
        };
        if let Some(len) = severed(line, &lines[next]) {
            let (end, rest) = lines[next].split_at(len);
            (lines[at], lines[next]) = (format!("{line}{end}").into(), format!("{:len$}{rest}", "").into());
        }
    }
}

/// How many bytes at the start of `next` belong to the last token of `line`.
fn severed(line: &str, next: &str) -> Option<usize> {
    let (at, last) = Scanner::new(line).last()?;
    let (start, end) = (&line[at..], &next[..next.find(|c| !is_word_char(c)).unwrap_or(next.len())]);
    let is_cut = match last {
        Token::Quoted(_) if !start[1..].contains('"') => return next.find('"').map(|quote| quote + 1),
        Token::Number(digits) => digits == start && end.bytes().all(|byte| byte.is_ascii_digit()),
        Token::Word(_) if start.chars().all(is_word_char) => {
            let whole = format!("{start}{end}").to_ascii_uppercase();
            KEYWORDS.contains(&&*whole) || data_type_of(&whole).is_ok()
        }
        _ => false,
    };
    (is_cut && !end.is_empty()).then_some(end.len())
}

fn next_filled(lines: &[Cow<'_, str>], after: usize) -> Option<usize> {
    (after + 1..lines.len()).find(|at| !lines[*at].trim().is_empty())
}

fn creates(line: &str) -> bool {
    Scanner::new(line).next().is_some_and(|(_, token)| token.word() == "CREATE")
}
