//! Understands as much of Oracle's DDL as bears on a table's name, columns and keys.

mod alter;
mod create;
mod scanner;
mod script;
mod spool;
mod tokens;

pub(crate) use create::data_type_of;
pub(crate) use script::split_script;
pub(crate) use spool::sql_of;
use tokens::Tokens;
use trail::model::DataType;
use trail::{Error, Result};

/// A name as written. Unquoted parts are folded to upper case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub owner: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ddl {
    /// `None` if the statement does not give the columns' types, as `CREATE TABLE ... AS SELECT` does not.
    Create(Option<Vec<Alteration>>),
    Alter(Vec<Alteration>),
    Rename(String),
    Drop,
    Truncate,
    /// Rows came or went with no redo for each: a partition was dropped, truncated or exchanged.
    PartitionRows,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Alteration {
    AddColumn(ColumnSpec),
    ModifyColumn(ColumnSpec),
    DropColumn(String),
    RenameColumn { from: String, to: String },
    AddKey(Key),
    DropKey(KeyName),
    RenameKey { from: String, to: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ColumnSpec {
    pub name: String,
    pub data_type: Option<DataType>,
    pub nullable: Option<bool>,
    /// Computed on reading, so never in the redo.
    pub is_virtual: bool,
}

/// A primary key, a unique constraint or a unique index.
#[derive(Clone, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub(crate) struct Key {
    pub name: Option<String>,
    pub primary: bool,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeyName {
    Primary,
    Named(String),
    Unique(Vec<String>),
}

/// A statement about a table. The table is known even where the rest is not understood.
#[derive(Debug)]
pub(crate) struct Statement {
    pub table: Name,
    pub ddl: Result<Ddl>,
}

/// `None` for a statement that bears on no table's shape or rows: a grant, a comment, a view.
pub(crate) fn parse(sql: &str) -> Result<Option<Statement>> {
    let mut tokens = Tokens::new(sql);
    type Body = fn(&mut Tokens) -> Result<Ddl>;
    let body: Body = if tokens.word("CREATE") {
        if tokens.words(&["UNIQUE", "INDEX"]) {
            return create::unique_index(&mut tokens);
        }
        while tokens.any_word(&[
            "GLOBAL",
            "PRIVATE",
            "TEMPORARY",
            "SHARDED",
            "DUPLICATED",
            "IMMUTABLE",
            "BLOCKCHAIN",
        ]) {}
        if !tokens.word("TABLE") {
            return Ok(None);
        }
        create::table
    } else if tokens.words(&["ALTER", "TABLE"]) {
        alter::table
    } else if tokens.words(&["DROP", "TABLE"]) {
        |_| Ok(Ddl::Drop)
    } else if tokens.words(&["TRUNCATE", "TABLE"]) {
        |_| Ok(Ddl::Truncate)
    } else if tokens.word("RENAME") {
        |tokens| tokens.expect_word("TO").and_then(|()| tokens.name()).map(|to| Ddl::Rename(to.name))
    } else if tokens.words(&["FLASHBACK", "TABLE"]) {
        |_| Err(Error::data("FLASHBACK TABLE brings back rows that the redo does not show"))
    } else if tokens.any_word(&OTHER_VERBS) {
        return Ok(None);
    } else {
        return Err(tokens.expected("a DDL statement"));
    };
    let _ = tokens.words(&["IF", "EXISTS"]) || tokens.words(&["IF", "NOT", "EXISTS"]);
    let table = tokens.name()?;
    Ok(Some(Statement { table, ddl: body(&mut tokens) }))
}

const OTHER_VERBS: [&str; 13] = [
    "ADMINISTER",
    "ALTER",
    "ANALYZE",
    "ASSOCIATE",
    "AUDIT",
    "COMMENT",
    "DISASSOCIATE",
    "DROP",
    "GRANT",
    "LOCK",
    "NOAUDIT",
    "PURGE",
    "REVOKE",
];

/// The schema that `ALTER SESSION SET CURRENT_SCHEMA = X` names.
pub(crate) fn current_schema(sql: &str) -> Option<String> {
    let mut tokens = Tokens::new(sql);
    (tokens.words(&["ALTER", "SESSION", "SET", "CURRENT_SCHEMA"]) && tokens.symbol('='))
        .then(|| tokens.identifier().ok())?
}

/// Whether it is a `CREATE TABLE ... AS SELECT` that logs its rows only under force logging.
pub(crate) fn is_unlogged_load(sql: &str) -> bool {
    if !matches!(parse(sql), Ok(Some(Statement { ddl: Ok(Ddl::Create(_)), .. }))) {
        return false;
    }
    let (mut tokens, mut is_unlogged) = (Tokens::new(sql), false);
    while !tokens.at_end() {
        if tokens.word("AS")
            && (0..4)
                .map(|ahead| tokens.peek_word(ahead))
                .find(|word| !word.is_empty())
                .is_some_and(|word| ["SELECT", "WITH"].contains(&word))
        {
            return is_unlogged;
        }
        is_unlogged |= ["NOLOGGING", "UNRECOVERABLE"].contains(&tokens.peek_word(0));
        tokens.skip();
    }
    false
}
