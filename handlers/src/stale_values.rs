//! DDL that has changed rows in a way that no target can repeat.

use trail::Result;
use trail::model::{DataType, Fill, SchemaChange};

use crate::Operation;

/// What must be known of the target's table.
pub enum Question<'a> {
    /// Whether it has rows, none of which has a value in this column. Its user may have added and filled it.
    IsUnfilled(&'a str),
    /// Whether this column has text in which a character takes several bytes, and does not pad it by itself.
    HasWideText(&'a str),
}

/// Why the table's rows could not be made what the DDL has made of the source's, if so.
pub fn stale_values(
    ddl: &Operation<'_>,
    mut ask: impl FnMut(Question<'_>) -> Result<bool>,
) -> Result<Option<String>> {
    let counts_characters = |name: &str| {
        let column = ddl.table.column_index(name).map(|index| &ddl.table.columns[index].data_type);
        matches!(column, Some(DataType::Char { national: true, .. }))
    };
    for change in &ddl.change.schema {
        let effect = match change {
            SchemaChange::AddColumn { name, fill: Fill::Unknown } if !ask(Question::IsUnfilled(name))? => {
                None
            }
            SchemaChange::Pad { name, blanks: None }
                if !counts_characters(name) && ask(Question::HasWideText(name))? =>
            {
                Some(format!(
                    "the values of {name} got blanks, and their length may count bytes or characters"
                ))
            }
            _ => change.unlogged_effect(),
        };
        if effect.is_some() {
            return Ok(effect);
        }
    }
    Ok(None)
}
