//! What a change is. The order of fields and variants in this module is part of the trail format.

mod change;
mod decimal;
mod ids;
mod row;
mod table;
mod time;
mod value;

pub use change::{Change, CommitMark, Op, Transaction, TransactionKind};
pub use decimal::Decimal;
pub use ids::{RedoAddress, RowId, Scn, Thread, Xid};
pub use row::{Cell, Cells, Row, RowBuf, RowList, SparseRow};
pub use table::{Column, DataType, TableDef, TableName};
pub use time::{DateTime, IntervalDs, IntervalYm, UtcTime, Zone, parse_time_zone};
pub use value::Value;
