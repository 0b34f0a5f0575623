//! What Parquet files and Iceberg tables share: the types of their columns, and how a Parquet file is written.

mod options;
mod types;

pub use options::ParquetOptions;
pub use types::{ColumnType, TypeRules};
