//! What DDL does to a table. A source parses its own SQL into these, so that nothing after it has to.

use super::{RowBuf, TableName};

/// One effect of a statement. The definition that comes with the statement has the columns' types and the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SchemaChange {
    Create,
    /// Follows [`Self::Create`] if a query has filled the table.
    CopyRows {
        from: Vec<TableRef>,
        projection: Projection,
    },
    Drop,
    RenameTable {
        from: TableRef,
        to: TableRef,
    },
    AddColumn {
        name: String,
        fill: Fill,
    },
    DropColumn(String),
    RenameColumn {
        from: String,
        to: String,
    },
    Retype(String),
    /// The table has another key, or none.
    Rekey,
    /// Rows came or went with no change for each. With `exchanged`, two tables have swapped some.
    RowsChangedWithoutRedo {
        exchanged: Option<[TableRef; 2]>,
    },
    /// The rows are the same, under other row ids.
    RowsMoved,
    /// A statement in a trail of format version 1 that cannot be parsed. It may have done anything.
    Unknown,
}

/// What the rows that exist get in a new column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    Null,
    /// A row of one cell.
    Value(RowBuf),
    /// Only the source can compute it.
    Unknown,
}

/// Under which names a query may have put its sources' columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Projection {
    SameNames,
    /// Only the columns with these names can be in the result, under any name.
    Naming(Vec<String>),
    /// Any column may come under any name.
    Unknown,
}

/// A table that a statement names. It is relative to the statement's own table, which a `TARGET` may have moved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRef {
    /// `None` for the owner of the statement's table. Empty if it may be anyone.
    pub owner: Option<String>,
    pub name: String,
}

impl TableRef {
    /// `table` is the name under which the statement came.
    pub fn beside(&self, table: &TableName) -> TableName {
        let owner = self.owner.as_ref().unwrap_or(&table.owner).clone();
        TableName { catalog: table.catalog.clone(), owner, name: self.name.clone() }
    }
}
