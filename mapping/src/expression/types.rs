//! The type of a computed column.

use params::expression::Function::*;
use params::expression::date::Format;
use params::expression::{Expr, Kind, Mask, Slot};
use trail::model::{DataType, Value};

pub(crate) const TEXT: DataType = DataType::Varchar { length: 4000, national: false };
const NUMBER: DataType = DataType::Number { precision: None, scale: None };

/// The type of an expression's values. `None` if it gives only NULL or nothing.
pub(crate) fn data_type(expr: &Expr, type_of: &dyn Fn(Slot) -> Option<DataType>) -> Option<DataType> {
    let is_long = |data_type: &DataType| data_type.is_lob() || matches!(data_type, DataType::Long);
    let text = || match expr.revealed().into_iter().filter_map(type_of).any(|found| is_long(&found)) {
        true => DataType::Clob { national: false },
        false => TEXT,
    };
    Some(match &expr.kind {
        Kind::Constant(row) => match row.as_row().get(0) {
            Value::Number(_) => NUMBER,
            Value::Text(_) => TEXT,
            _ => return None,
        },
        Kind::Column(slot, _) => type_of(*slot)?,
        Kind::Choice | Kind::Case => {
            let types: Vec<_> = expr.results().filter_map(|result| data_type(result, type_of)).collect();
            let first = types.first()?;
            if types.iter().all(|other| other == first) {
                first.clone()
            } else if types.iter().all(|other| matches!(other, DataType::Number { .. })) {
                NUMBER
            } else {
                text()
            }
        }
        Kind::Call(DateNow) => DataType::Date,
        Kind::Call(HexToBin) => DataType::Raw { length: 2000 },
        Kind::Call(ValOneOf | StrEq | StrCmp | StrFind | StrLen | NumStr | DateDiff) => NUMBER,
        Kind::Call(_) | Kind::Variable(_) | Kind::Token(_) => text(),
        Kind::Environment(item) if !item.is_number => TEXT,
        Kind::Date(Format::Fields(_), _) => TEXT,
        Kind::Mask(Mask::Hash { .. }) => DataType::Varchar { length: 64, national: false },
        Kind::Mask(_) => data_type(&expr.args[0], type_of)
            .filter(is_long)
            .map_or(TEXT, |_| DataType::Clob { national: false }),
        _ => NUMBER,
    })
}
