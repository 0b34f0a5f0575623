//! Takes out of a script what SQL*Plus, SQLcl and the grids of other tools put around and into its SQL.
//!
//! Each line keeps its number, so that messages point into the file as it was saved.

use std::borrow::Cow;
use std::collections::HashSet;

use model::{Error, Result};

use super::scanner::{Scanner, Token, is_word_char};
use super::{data_type_of, split_script};

/// With the names of types, all the words on which a table's columns and keys depend.
const KEYWORDS: &str = "ADD ALTER AS ASC BLOCKCHAIN BYTE CHECK COLUMN CONSTRAINT CREATE CURRENT_SCHEMA DAY DEFAULT \
    DESC DISABLE DOUBLE DROP DUPLICATED EXISTS FOR FOREIGN GENERATED GLOBAL IDENTITY IF IMMUTABLE INDEX INTERVAL \
    INVISIBLE IS KEY LOCAL LOG MODIFY MONTH NATIONAL NOT NULL ON PERIOD PRECISION PRIMARY PRIVATE REF REFERENCES \
    RENAME SCOPE SECOND SESSION SET SHARDED SHARING SUPPLEMENTAL TABLE TEMPORARY TIME TO UNIQUE UNUSED VARYING \
    WITH YEAR ZONE";

/// The SQL in `saved`. `file` is for messages.
pub fn sql_of(file: &str, saved: &str) -> Result<String> {
    let mut lines: Vec<Cow<'_, str>> =
        saved.lines().map(|line| line.trim_start_matches('\u{feff}').into()).collect();
    drop_headings(&mut lines);
    drop_prompts(&mut lines);
    unquote_cells(&mut lines);
    let sql = lines.join("\n") + "\n";
    // The parser passes over words that it does not know, so a cut one could lose a NOT NULL or a key.
    let cut = cut_keyword(&sql).into_iter().chain(split_script(&sql).find_map(cut_name)).min();
    match cut {
        None => Ok(sql),
        Some(line) => Err(Error::usage(format!(
            "{file}:{line}: the line ends inside a name or a keyword, as when SQL*Plus wraps it or cuts it short"
        ))
        .hint("Join it with the next, or spool again after SET LONG 100000000 LONGCHUNKSIZE 32767 LINESIZE 32767.")),
    }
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

/// The first line whose last word makes a keyword with the start of the next line.
fn cut_keyword(sql: &str) -> Option<usize> {
    let (mut tokens, mut is_in_view, mut previous) = (Scanner::new(sql), false, None);
    while let Some((at, token)) = tokens.next() {
        is_in_view = token.word() == "VIEW" || is_in_view && !["CREATE", "ALTER"].contains(&token.word());
        let end = sql[at..].split(|c| !is_word_char(c)).next().unwrap_or_default();
        if let Some((start, end_of_start)) = previous.take().filter(|_| !end.is_empty() && !is_in_view)
            && sql[end_of_start..at].trim().is_empty()
            && sql[..at].ends_with('\n')
        {
            let word = format!("{}{end}", &sql[start..end_of_start]).to_ascii_uppercase();
            if KEYWORDS.split(' ').any(|keyword| keyword == word) || data_type_of(&word).is_ok() {
                return Some(1 + sql[..start].matches('\n').count());
            }
        }
        previous = matches!(token, Token::Word(_)).then_some((at, tokens.at));
    }
    None
}

/// The first line of a table's or key's statement that ends inside a name.
fn cut_name((first_line, sql): (usize, &str)) -> Option<usize> {
    let (_, kind) =
        Scanner::new(sql).take(4).find(|(_, token)| ["TABLE", "UNIQUE"].contains(&token.word()))?;
    // Whether a word that begins a line is the end of the name before it, by what follows that word.
    let mut ends_name: Option<fn(&str) -> bool> = None;
    let (mut tokens, mut depth) = (Scanner::new(sql), 0);
    while let Some((at, token)) = tokens.next() {
        depth += i32::from(token == Token::Symbol('(')) - i32::from(token == Token::Symbol(')'));
        let is_cut = match &token {
            Token::Quoted(name) => name.contains('\n'),
            Token::Word(_) => {
                ends_name.is_some_and(|ends_name| after_break(&sql[tokens.at..]).is_some_and(ends_name))
            }
            _ => false,
        };
        if is_cut {
            return Some(first_line + sql[..at].matches('\n').count());
        }
        ends_name = match (kind.word(), token.word(), &token) {
            ("UNIQUE", _, Token::Symbol(')')) if depth == 0 => return None,
            _ if depth > 1 => None,
            ("UNIQUE", "ON", _) | ("UNIQUE", _, Token::Symbol('(' | ',')) => Some(|_| true),
            (_, "ADD", _) | (.., Token::Symbol('(' | ',')) => Some(|rest| data_type_of(rest).is_ok()),
            (_, "TABLE", _) if creates(sql) => Some(|rest| rest.trim_start().starts_with(['(', '.'])),
            _ => ends_name.filter(|_| token == Token::Symbol('.') || sql[tokens.at..].starts_with('.')),
        };
    }
    None
}

/// The text after the next word, if that word begins a line and is none that may follow a name.
fn after_break(text: &str) -> Option<&str> {
    let next = text.trim_start();
    text[..text.len() - next.len()].strip_suffix('\n')?;
    let (word, rest) = next.split_at(next.find(|c| !is_word_char(c))?);
    let may_follow =
        ["", "AS", "ASC", "DESC", "LONG", "NATIONAL", "WHEN"].contains(&&*word.to_ascii_uppercase());
    (!may_follow).then_some(rest)
}

fn next_filled(lines: &[Cow<'_, str>], after: usize) -> Option<usize> {
    (after + 1..lines.len()).find(|at| !lines[*at].trim().is_empty())
}

fn creates(line: &str) -> bool {
    Scanner::new(line).next().is_some_and(|(_, token)| token.word() == "CREATE")
}
