//! What a change is, whatever its source, and the error type of the suite.
//!
//! The types say nothing of how they are stored: `stored` has that, so they may be rearranged freely.

mod change;
mod decimal;
mod error;
mod ids;
mod native;
mod row;
mod schema;
mod stored;
mod table;
mod time;
mod transaction;
mod value;

pub use change::{Change, Op};
pub use decimal::Decimal;
pub use error::{Collision, Error, IoContext, Kind, Result};
pub use ids::{LogAddress, RowId, Scn, Thread, TxId, TxKey};
pub use native::{NativeType, TypeName, TypeShape, UserType};
pub use row::{Cell, Cells, Row, RowBuf, RowList, SparseRow};
pub use schema::{Fill, Projection, SchemaChange, TableRef};
pub use table::{Column, DataType, Dbms, Element, TableDef, TableName, upper_case};
pub use time::{DateTime, IntervalDs, IntervalYm, UtcTime, Zone, parse_time_zone};
pub use transaction::{CommitMark, SourceId, Transaction, TransactionKind};
pub use value::{NonFinite, Value};
