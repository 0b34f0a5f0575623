//! Parses LogMiner's `SQL_REDO`: inserts, updates and deletes here, and LOB fragments in [`lob`].
//!
//! It knows no table definition and allocates nothing for a column: names and values go to a [`Visitor`].

mod literal;
pub(crate) mod lob;
mod scanner;
#[cfg(test)]
mod tests;

pub use literal::Literal;
use literal::Scratch;
pub(crate) use literal::zoned_timestamp;
use params::Spelling;
use scanner::Scanner;
use trail::model::Op;
use trail::{Error, Result};

pub use crate::scan::is_same_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A term of the WHERE clause.
    Before,
    /// An inserted value, or an item of the SET list.
    After,
}

pub trait Visitor {
    /// Gives the column a number of the visitor's choosing.
    fn column(&mut self, name: &str) -> Result<usize>;
    fn value(&mut self, side: Side, column: usize, literal: Literal<'_>) -> Result<()>;
}

/// What a statement does, and to which table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    pub op: Op,
    pub owner: &'a str,
    pub table: &'a str,
}

/// Keeps its buffers from one statement to the next.
#[derive(Default)]
pub struct Parser {
    scratch: Scratch,
    inserted: Vec<usize>,
}

impl Parser {
    pub(crate) fn new(spelling: Spelling) -> Self {
        Self { scratch: Scratch::new(spelling), inserted: Vec::new() }
    }

    /// Parses exactly one insert, update or delete. On an error, what the visitor was given is of no use.
    pub fn parse<'a>(&mut self, sql: &'a str, visitor: &mut impl Visitor) -> Result<Head<'a>> {
        let mut scanner = Scanner::new(sql);
        let head = head(&mut scanner)?;
        match head.op {
            Op::Insert => self.insert(&mut scanner, visitor)?,
            Op::Update => {
                if !scanner.exactly(b" set ") {
                    scanner.skip_alias("set");
                    scanner.expect_keyword("set")?;
                }
                self.assignments(&mut scanner, visitor)?;
            }
            _ => scanner.skip_alias("where"),
        }
        if head.op != Op::Insert {
            self.where_clause(&mut scanner, visitor)?;
        }
        scanner.symbol(b';');
        scanner.expect_end().map(|()| head)
    }

    #[inline(always)]
    fn insert(&mut self, scanner: &mut Scanner<'_>, visitor: &mut impl Visitor) -> Result<()> {
        self.inserted.clear();
        scanner.expect_symbol(b'(')?;
        loop {
            self.inserted.push(visitor.column(scanner.identifier()?)?);
            if !scanner.symbol(b',') {
                break;
            }
        }
        scanner.expect_symbol(b')')?;
        if !scanner.exactly(b" values ") {
            scanner.expect_keyword("values")?;
        }
        for (index, column) in self.inserted.iter().enumerate() {
            if !scanner.symbol(if index == 0 { b'(' } else { b',' }) {
                return Err(scanner.expected("one value for each column"));
            }
            literal::visit(scanner, &mut self.scratch, visitor, Side::After, *column)?;
        }
        scanner.expect_symbol(b')')
    }

    #[inline(always)]
    fn assignments(&mut self, scanner: &mut Scanner<'_>, visitor: &mut impl Visitor) -> Result<()> {
        loop {
            scanner.skip_qualifier();
            let column = visitor.column(scanner.identifier()?)?;
            if !scanner.exactly(b" = ") {
                scanner.expect_symbol(b'=')?;
            }
            literal::visit(scanner, &mut self.scratch, visitor, Side::After, column)?;
            if !scanner.symbol(b',') {
                return Ok(());
            }
        }
    }

    #[inline(always)]
    fn where_clause(&mut self, scanner: &mut Scanner<'_>, visitor: &mut impl Visitor) -> Result<()> {
        let mut more = scanner.exactly(b" where ") || scanner.keyword("where");
        while more {
            scanner.skip_qualifier();
            if scanner.peek() != Some(b'"') && scanner.keyword("rowid") {
                scanner.expect_symbol(b'=')?;
                scanner.string()?;
                more = scanner.keyword("and");
                continue;
            }
            let column = visitor.column(scanner.identifier()?)?;
            if scanner.exactly(b" = ") || scanner.symbol(b'=') {
                literal::visit(scanner, &mut self.scratch, visitor, Side::Before, column)?;
            } else if scanner.keyword("is") && scanner.keyword("null") {
                visitor.value(Side::Before, column, Literal::NULL)?;
            } else {
                return Err(scanner.expected("`=` or `IS NULL`"));
            }
            more = scanner.exactly(b" and ") || scanner.keyword("and");
        }
        Ok(())
    }
}

/// Reads no further than the table's name.
pub(crate) fn head_of(sql: &str) -> Result<Head<'_>> {
    head(&mut Scanner::new(sql))
}

#[inline(always)]
fn head<'a>(scanner: &mut Scanner<'a>) -> Result<Head<'a>> {
    let op = if scanner.exactly(b"insert into ") {
        Op::Insert
    } else if scanner.exactly(b"update ") || scanner.keyword("update") {
        Op::Update
    } else if scanner.keyword("insert") {
        scanner.expect_keyword("into").map(|()| Op::Insert)?
    } else if scanner.keyword("delete") {
        scanner.expect_keyword("from").map(|()| Op::Delete)?
    } else {
        return Err(scanner.expected("an insert, update or delete"));
    };
    let (owner, table) = scanner.table_name()?;
    Ok(Head { op, owner, table })
}

/// Errors give the place and never the text, which may be a value that the user masks.
fn syntax_error(at: usize, cause: &str) -> Error {
    Error::data(format!("SQL_REDO, byte {}: {cause}", at + 1)).hint(
        "Check that the export holds each statement whole and unchanged, with its CSF column, \
         and was mined without PRINT_PRETTY_SQL.",
    )
}
