//! GoldenGate's templates for topics, keys, paths and file names.
//!
//! A [`Template`] is planned once for each table, which settles all that depends only on the table.

mod key;
#[cfg(feature = "kafka")]
mod key_content;
mod syntax;
#[cfg(test)]
mod tests;
mod time_pattern;

use std::io::Write;

use jiff::tz::TimeZone;
use trail::model::{Op, TableDef, TableName, UtcTime};
use trail::{Error, Result};

pub(crate) use self::key::{KeyColumns, escape};
#[cfg(feature = "kafka")]
pub(crate) use self::key_content::{KeyContent, KeyForm};
pub(crate) use self::syntax::{Piece, pieces, unknown_keyword};
pub(crate) use self::time_pattern::TimePattern;
use crate::operation::Operation;

/// What a template's result names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// The message of one change.
    Operation,
    /// The message of a whole transaction, which may touch many tables and rows.
    Transaction,
    /// A path. What keywords give is escaped, so that it stays within one step of the path.
    File,
}

pub struct Context<'a> {
    pub group: &'a str,
    pub usage: Usage,
}

/// What a keyword needs before it has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    Nothing,
    Transaction,
    Table,
    Change,
}

const KEYWORDS: [(&str, Needs); 22] = [
    ("fullyQualifiedTableName", Needs::Table),
    ("catalogName", Needs::Table),
    ("schemaName", Needs::Table),
    ("tableName", Needs::Table),
    ("staticMap", Needs::Table),
    ("primaryKeys", Needs::Change),
    ("columnValue", Needs::Change),
    ("opType", Needs::Change),
    ("token", Needs::Change),
    ("rowId", Needs::Change),
    ("position", Needs::Transaction),
    ("opTimestamp", Needs::Transaction),
    ("currentTimestamp", Needs::Transaction),
    ("xid", Needs::Transaction),
    ("csn", Needs::Transaction),
    ("databaseName", Needs::Transaction),
    ("groupName", Needs::Nothing),
    ("emptyString", Needs::Nothing),
    ("null", Needs::Nothing),
    ("toLowerCase", Needs::Nothing),
    ("toUpperCase", Needs::Nothing),
    ("custom", Needs::Nothing),
];

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Table(fn(&TableName) -> String),
    StaticMap(Vec<(String, String)>),
    PrimaryKeys(String),
    /// A column's name for each table; an empty table name stands for all.
    ColumnValue(Vec<(String, String)>),
    Case(Case, Vec<Part>),
    Variable(Variable),
}

/// What is left to do for each change.
#[derive(Clone, Debug)]
enum Variable {
    Key(KeyColumns),
    Column(usize),
    OpType,
    Token(String),
    RowId,
    Position,
    CommitTime(TimePattern),
    CurrentTime(TimePattern, TimeZone),
    Xid,
    Csn,
    Database,
}

type Case = fn(&str) -> String;

#[derive(Clone, Debug)]
pub struct Template {
    parts: Vec<Part>,
    is_null: bool,
    usage: Usage,
    escapes_keys: bool,
}

impl Template {
    pub fn parse(text: &str, context: &Context) -> Result<Self> {
        let is_null = text.eq_ignore_ascii_case("${null}") && context.usage != Usage::File;
        let parts = if is_null { Vec::new() } else { parse_parts(text, context)? };
        Ok(Self { parts, is_null, usage: context.usage, escapes_keys: false })
    }

    /// With `escapes`, two keys of a table never give the same `${primaryKeys}`.
    #[must_use]
    pub fn escaping_keys(self, escapes: bool) -> Self {
        Self { escapes_keys: escapes, ..self }
    }

    /// What its keywords give is made fit for a topic's name, as Connect's sources do.
    #[must_use]
    pub fn for_connect_topics(mut self) -> Self {
        let wrap = |part| if let Part::Text(_) = part { part } else { Part::Case(topic_safe, vec![part]) };
        self.parts = self.parts.into_iter().map(wrap).collect();
        self
    }

    /// Whether it is `${null}`.
    pub fn is_null(&self) -> bool {
        self.is_null
    }

    /// Its value, if that is the same for all tables and changes.
    pub fn constant(&self) -> Option<&str> {
        constant(&self.parts).filter(|_| !self.is_null)
    }

    pub fn plan(&self, table: &TableDef) -> Result<Planned> {
        let is_path = self.usage == Usage::File;
        let parts = self.plan_parts(&self.parts, table).map_err(|error| error.at(&table.name))?;
        Ok(Planned { parts, is_path })
    }

    fn plan_parts(&self, parts: &[Part], table: &TableDef) -> Result<Vec<Part>> {
        let mut planned = Vec::new();
        for part in parts {
            let part = match part {
                Part::Table(name) if self.usage == Usage::File => Part::Text(path_safe(&name(&table.name))),
                Part::Table(name) => Part::Text(name(&table.name)),
                Part::StaticMap(pairs) => Part::Text(look_up(pairs, &table.name, "staticMap")?.to_owned()),
                Part::PrimaryKeys(separator) => {
                    Part::Variable(Variable::Key(KeyColumns::new(table, separator, self.escapes_keys)))
                }
                Part::ColumnValue(pairs) => {
                    let name = look_up(pairs, &table.name, "columnValue")?;
                    let column =
                        table.column_index(name).or_else(|| table.column_index(&table.name.dbms.fold(name)));
                    let column = column.ok_or_else(|| {
                        Error::data(format!(
                            "`${{columnValue}}` names {name}, and the table has no such column"
                        ))
                        .hint("Name a column for each table: ${columnValue[S.T1=C1,S.T2=C2]}.")
                    })?;
                    Part::Variable(Variable::Column(column))
                }
                Part::Case(case, inner) => Part::Case(*case, self.plan_parts(inner, table)?),
                Part::Text(_) | Part::Variable(_) => part.clone(),
            };
            push(&mut planned, part);
        }
        Ok(planned)
    }
}

fn constant(parts: &[Part]) -> Option<&str> {
    match parts {
        [] => Some(""),
        [Part::Text(text)] => Some(text),
        _ => None,
    }
}

/// Appends a part, folding what is constant.
fn push(parts: &mut Vec<Part>, part: Part) {
    let part = match &part {
        Part::Case(case, inner) => constant(inner).map(|text| Part::Text(case(text))).unwrap_or(part),
        _ => part,
    };
    match (parts.last_mut(), part) {
        (Some(Part::Text(last)), Part::Text(text)) => last.push_str(&text),
        (_, part) => parts.push(part),
    }
}

fn parse_parts(text: &str, context: &Context) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for piece in pieces(text)? {
        let part = match piece {
            Piece::Text(text) => Part::Text(text.to_owned()),
            Piece::Keyword { name, argument } => parse_keyword(name, argument, context)?,
        };
        push(&mut parts, part);
    }
    Ok(parts)
}

fn parse_keyword(name: &str, mut argument: Option<&str>, context: &Context) -> Result<Part> {
    let known = KEYWORDS.into_iter().find(|known| known.0.eq_ignore_ascii_case(name));
    let (name, needs) = known.ok_or_else(|| unknown_keyword(name, KEYWORDS.iter().map(|known| known.0)))?;
    if context.usage == Usage::Transaction && needs > Needs::Transaction {
        return Err(Error::usage(format!("`${{{name}}}` can differ within a transaction's message"))
            .hint("Set mode=op, or use another keyword."));
    }
    let lacks_argument = || Error::usage(format!("`${{{name}}}` needs an argument in square brackets"));
    let mut required = || argument.take().filter(|text| !text.is_empty()).ok_or_else(lacks_argument);
    let part = match name {
        "fullyQualifiedTableName" => Part::Table(TableName::to_string),
        "catalogName" => Part::Table(|table| table.catalog.clone().unwrap_or_default()),
        "schemaName" => Part::Table(|table| table.owner.clone()),
        "tableName" => Part::Table(|table| table.name.clone()),
        "staticMap" => Part::StaticMap(parse_pairs(required()?)),
        "columnValue" => Part::ColumnValue(parse_pairs(required()?)),
        "token" => Part::Variable(Variable::Token(required()?.to_owned())),
        "toLowerCase" => Part::Case(str::to_lowercase, parse_parts(required()?, context)?),
        "toUpperCase" => Part::Case(str::to_uppercase, parse_parts(required()?, context)?),
        "primaryKeys" => Part::PrimaryKeys(argument.take().unwrap_or("_").to_owned()),
        "opTimestamp" | "currentTimestamp" => {
            let default = match (context.usage, name) {
                (Usage::File, _) => "yyyy-MM-dd_HH-mm-ss.SSS",
                (_, "opTimestamp") => "yyyy-MM-dd HH:mm:ss.SSSSSS",
                _ => "yyyy-MM-dd HH:mm:ss.SSS",
            };
            let pattern = TimePattern::parse(argument.take().unwrap_or(default))?;
            Part::Variable(match name {
                "opTimestamp" => Variable::CommitTime(pattern),
                _ => Variable::CurrentTime(pattern, TimeZone::system()),
            })
        }
        "opType" => Part::Variable(Variable::OpType),
        "rowId" => Part::Variable(Variable::RowId),
        "position" => Part::Variable(Variable::Position),
        "xid" => Part::Variable(Variable::Xid),
        "csn" => Part::Variable(Variable::Csn),
        "databaseName" => Part::Variable(Variable::Database),
        "groupName" => Part::Text(context.group.to_owned()),
        "emptyString" => Part::Text(String::new()),
        "null" => return Err(Error::usage("`${null}` can only be the whole template of a key")),
        _ => return Err(Error::usage("`${custom}` calls a Java class, and no Java runs here")),
    };
    match argument {
        Some(_) => Err(Error::usage(format!("`${{{name}}}` takes no argument"))),
        None => Ok(part),
    }
}

/// Reads `S.T1=a,S.T2=b`. An item with no table applies to all.
fn parse_pairs(text: &str) -> Vec<(String, String)> {
    let pairs = text.split(',').map(|item| item.split_once('=').unwrap_or(("", item)));
    pairs.map(|(table, value)| (table.trim().to_owned(), value.trim().to_owned())).collect()
}

fn look_up<'a>(pairs: &'a [(String, String)], table: &TableName, keyword: &str) -> Result<&'a str> {
    let names = [table.to_string(), format!("{}.{}", table.owner, table.name), String::new()];
    let found = names.iter().find_map(|name| {
        let exact = pairs.iter().find(|pair| pair.0 == *name);
        exact.or_else(|| pairs.iter().find(|pair| pair.0.eq_ignore_ascii_case(name)))
    });
    found.map(|pair| pair.1.as_str()).ok_or_else(|| {
        Error::data(format!("`${{{keyword}}}` does not list this table"))
            .hint(format!("Add {table}=... to the template."))
    })
}

/// A template for one table.
#[derive(Clone, Debug)]
pub struct Planned {
    parts: Vec<Part>,
    is_path: bool,
}

impl Planned {
    /// Its value, if that is the same for all the table's changes.
    pub fn constant(&self) -> Option<&str> {
        constant(&self.parts)
    }

    /// Appends UTF-8.
    pub fn render(&self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        self.render_parts(&self.parts, operation, out)
    }

    /// Appends what decides which file a change goes to: the values to `key`, and the day, hour or minute
    /// to `period`. Finer times and positions only name a file, after its first change.
    pub(crate) fn partition(
        &self,
        operation: &Operation,
        key: &mut Vec<u8>,
        period: &mut Vec<u8>,
    ) -> Result<()> {
        partition(&self.parts, operation, key, period)
    }

    fn render_parts(&self, parts: &[Part], operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let rewrite = |start: usize, change: Case, out: &mut Vec<u8>| {
            let changed = change(&String::from_utf8_lossy(&out[start..]));
            out.truncate(start);
            out.extend_from_slice(changed.as_bytes());
        };
        for part in parts {
            let start = out.len();
            match part {
                Part::Text(text) => out.extend_from_slice(text.as_bytes()),
                Part::Case(case, inner) => {
                    self.render_parts(inner, operation, out)?;
                    rewrite(start, *case, out);
                }
                Part::Variable(variable) => {
                    variable.write(operation, out)?;
                    // A time pattern is the user's own text, and may hold slashes on purpose.
                    let is_data = !matches!(variable, Variable::CommitTime(_) | Variable::CurrentTime(..));
                    if self.is_path && is_data && !out[start..].iter().all(u8::is_ascii_alphanumeric) {
                        rewrite(start, path_safe, out);
                    }
                }
                _ => unreachable!("planning settles all that depends on the table"),
            }
        }
        Ok(())
    }
}

fn partition(parts: &[Part], operation: &Operation, key: &mut Vec<u8>, period: &mut Vec<u8>) -> Result<()> {
    for part in parts {
        match part {
            Part::Text(text) => key.extend_from_slice(text.as_bytes()),
            Part::Case(_, inner) => partition(inner, operation, key, period)?,
            Part::Variable(time @ (Variable::CommitTime(pattern) | Variable::CurrentTime(pattern, _))) => {
                if !pattern.shows_seconds {
                    time.write(operation, period)?;
                }
            }
            Part::Variable(Variable::Position | Variable::Xid | Variable::Csn | Variable::RowId) => {}
            Part::Variable(value) => value.write(operation, key)?,
            _ => unreachable!("planning settles all that depends on the table"),
        }
        key.push(0);
    }
    Ok(())
}

impl Variable {
    fn write(&self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let Operation { transaction, change, .. } = *operation;
        let mut push = |text: &str| out.extend_from_slice(text.as_bytes());
        match self {
            Self::Key(key) => return key.write(operation, out),
            Self::Column(column) => return key::write_column(*column, true, operation, out),
            Self::OpType => push(match change.op {
                Op::Insert | Op::Read => "INSERT",
                Op::Update => "UPDATE",
                Op::Delete => "DELETE",
                Op::Truncate => "TRUNCATE",
                Op::Ddl => "DDL",
            }),
            Self::Token(name) => {
                let token = change.tokens.iter().find(|token| token.0.eq_ignore_ascii_case(name));
                push(token.map_or("", |token| token.1));
            }
            Self::RowId => push(operation.row_id()),
            Self::Position => operation.position.write_pos(out),
            Self::CommitTime(pattern) => pattern.write(transaction.commit_time, &TimeZone::UTC, out),
            Self::CurrentTime(pattern, zone) => pattern.write(UtcTime::now(), zone, out),
            Self::Xid => write!(out, "{}", transaction.xid).expect("a vector takes all that is written"),
            Self::Csn => push(itoa::Buffer::new().format(transaction.commit_scn.0)),
            Self::Database => push(operation.database()),
        }
        Ok(())
    }
}

/// `name` as one step of a path. `%XX` stands for separators, for what HDFS forbids, and for a first
/// character that could lead out of the folder or would hide the file from Hadoop's readers.
pub(crate) fn path_safe(name: &str) -> String {
    let mut safe = String::with_capacity(name.len());
    for (at, c) in name.char_indices() {
        if c.is_ascii_control() || matches!(c, '/' | '\\' | ':' | '%') || (at == 0 && matches!(c, '.' | '_'))
        {
            safe.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// With `_` for each character that Kafka allows in no topic's name.
pub(crate) fn topic_safe(name: &str) -> String {
    let safe = |unit: u16| u8::try_from(unit).ok().filter(|c| c.is_ascii_alphanumeric() || b".-".contains(c));
    name.encode_utf16().map(|unit| char::from(safe(unit).unwrap_or(b'_'))).collect()
}
