//! Where a table's columns lie in its stored rows, which DDL never rewrites.
//!
//! Each column has a slot for life. A dropped column's slot is never used again, so an old row cannot give
//! its value to a new column of the same name.

use bincode::{Decode, Encode};
use trail::Stored;
use trail::model::{Column, DataType, TableDef, Value};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Layout {
    /// What the keys of the table's rows begin with.
    pub prefix: u64,
    pub slots: Vec<Slot>,
    /// The slots of the key. Empty if rows go by ROWID.
    pub key: Vec<usize>,
}

impl Stored for Layout {
    const NAME: &'static str = "row store's layout of a table";
    const TAG: [u8; 4] = *b"XRLY";
    const VERSION: u16 = 1;
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Slot {
    /// `None` once it is dropped.
    column: Option<(String, DataType)>,
    /// Whether it is NULL in the rows that were stored before it was added. If not, it is unknown there.
    pub began_null: bool,
}

impl Layout {
    pub fn rename_column(&mut self, from: &str, to: &str) {
        if self.slot_named(to).is_none()
            && let Some((name, _)) = self.slot_named(from).and_then(|slot| self.slots[slot].column.as_mut())
        {
            to.clone_into(name);
        }
    }

    pub fn drop_column(&mut self, name: &str) {
        if let Some(slot) = self.slot_named(name) {
            self.slots[slot].column = None;
        }
    }

    fn slot_named(&self, name: &str) -> Option<usize> {
        self.slots.iter().position(|slot| slot.column.as_ref().is_some_and(|(known, _)| known == name))
    }

    /// Takes on `table`'s columns, and gives the slot of each.
    pub fn follow(&mut self, table: &TableDef, is_added_as_null: impl Fn(&Column) -> bool) -> Vec<usize> {
        let mut slots = Vec::new();
        for column in &table.columns {
            // A new length pads the values of a CHAR column anew.
            let keeps_values = |slot: &usize| {
                !matches!(column.data_type, DataType::Char { .. })
                    || self.slots[*slot].column.as_ref().is_some_and(|(_, known)| *known == column.data_type)
            };
            let known = self.slot_named(&column.name);
            let slot = known.filter(keeps_values).unwrap_or(self.slots.len());
            if slot == self.slots.len() {
                self.slots
                    .push(Slot { column: None, began_null: known.is_none() && is_added_as_null(column) });
            }
            self.slots[slot].column = Some((column.name.clone(), column.data_type.clone()));
            slots.push(slot);
        }
        for (_, slot) in self.slots.iter_mut().enumerate().filter(|(index, _)| !slots.contains(index)) {
            slot.column = None;
        }
        slots
    }
}

/// Whether a stored value is of the kind that a column has now. One from before a change of type may not be.
pub(super) fn fits(value: Value<'_>, Column { data_type, native, .. }: &Column) -> bool {
    use DataType as Type;
    match (value, data_type) {
        // A timestamp past the year 9999.
        (Value::Text(_), Type::Timestamp { .. } | Type::TimestampTz { .. }) => native.is_some(),
        (Value::Absent | Value::Null | Value::Unavailable, _) | (_, Type::Unknown) => true,
        (Value::Number(_), _) => matches!(data_type, Type::Number { .. } | Type::Float { .. }),
        (Value::Text(_), _) => data_type.is_text(),
        (Value::NonFinite(_), _) => !data_type.is_text(),
        (Value::Bytes(_), _) => data_type.is_binary(),
        (Value::Date(_), Type::Date)
        | (Value::Timestamp(_), Type::Timestamp { .. } | Type::TimestampLocalTz { .. })
        | (Value::TimestampTz(..), Type::TimestampTz { .. } | Type::TimestampLocalTz { .. })
        | (Value::IntervalYm(_), Type::IntervalYm)
        | (Value::IntervalDs(_), Type::IntervalDs)
        | (Value::Float(_), Type::BinaryFloat)
        | (Value::Double(_), Type::BinaryDouble)
        | (Value::Boolean(_), Type::Boolean) => true,
        _ => false,
    }
}
