//! What DDL does to a table. A source parses its own SQL into these, so that nothing after it has to.

use super::{RowBuf, Scn, TableName};

/// One effect of a statement. The definition that comes with the statement has the columns' types and the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SchemaChange {
    Create,
    /// Follows [`Self::Create`] if a query has filled the table.
    CopyRows {
        from: Vec<TableRef>,
        projection: Projection,
    },
    /// Also follows [`Self::RenameTable`] where the new name is not selected.
    Drop,
    /// The table that was dropped under that name, in the transaction with that commit SCN, is back with its rows.
    Restore {
        from: TableRef,
        dropped_at: Scn,
    },
    /// Follows a creation, renaming or restoring if another table has had the name.
    Replace,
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
    /// Follows [`Self::Retype`]. Each value has got that many blanks, or else as many as fill its new length.
    Pad {
        name: String,
        blanks: Option<u32>,
    },
    /// The table has another key, or none.
    Rekey,
    /// Rows came or went with no change for each. With `exchanged`, two tables have swapped some.
    RowsChangedWithoutRedo {
        exchanged: Option<[TableRef; 2]>,
    },
    /// The table was truncated, and with it those that refer to it, which the source does not name.
    CascadingTruncate,
    /// The user has said that targets keep the rows that they have, though the source's have changed with no redo.
    KeepRows,
    /// The source will load the table again. A replicat adds it where it knows that from the trail.
    ReloadFollows,
    /// The target has other tables' rows too. So what would touch those is left out, which `withholds` tells.
    SharedTarget {
        withholds: bool,
    },
    /// The rows are the same, under other row ids.
    RowsMoved,
    /// A statement in a trail of format version 1 that cannot be parsed. It may have done anything.
    Unknown,
}

impl SchemaChange {
    /// Whether the table's name stands for another table afterwards, or for none.
    pub fn gives_or_takes_name(&self) -> bool {
        matches!(
            self,
            Self::Create | Self::Drop | Self::Replace | Self::RenameTable { .. } | Self::Restore { .. }
        )
    }

    /// What it has done to rows for which the trail has no change, if anything.
    pub fn unlogged_effect(&self) -> Option<String> {
        Some(match self {
            Self::RowsChangedWithoutRedo { .. } => {
                "rows came, went or changed with no record of each".to_owned()
            }
            Self::CascadingTruncate => {
                "the tables that refer to it were emptied too, with no record of that".to_owned()
            }
            Self::AddColumn { name, fill: Fill::Unknown } => {
                format!("the new column {name} has a default that only the source can compute")
            }
            _ => return None,
        })
    }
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
    /// The inverse of [`TableRef::beside`].
    pub fn to(other: &TableName, table: &TableName) -> Self {
        Self { owner: (other.owner != table.owner).then(|| other.owner.clone()), name: other.name.clone() }
    }

    /// `table` is the name under which the statement came.
    pub fn beside(&self, table: &TableName) -> TableName {
        let owner = self.owner.as_ref().unwrap_or(&table.owner).clone();
        TableName { catalog: table.catalog.clone(), owner, name: self.name.clone(), dbms: table.dbms }
    }
}
