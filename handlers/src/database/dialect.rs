//! What differs between the databases' SQL. Each has its implementation beside its connection.

use trail::Result;
use trail::model::{DataType, TableName};

use super::relation::{Relation, TargetColumn};
use super::storage::Storage;

/// The defaults are those of a database with no schemas and no procedures.
pub trait Dialect: Sync {
    /// The target's name for one of the source's.
    fn name(&self, source: &str) -> Result<String> {
        Ok(source.to_owned())
    }

    /// Where the mirror of a table may lie. If it is nowhere, it is made in the first place.
    fn mirror_relations(&self, _schema: Option<&str>, table: &TableName) -> Result<Vec<Relation>> {
        Ok(vec![Relation::bare(self.name(&table.name)?)])
    }

    /// One of the tables in which the handlers keep their own state.
    fn own_relation(&self, table: &str) -> Relation {
        Relation::bare(format!("redotrail_{table}"))
    }

    /// The same, as it stands in SQL and in messages.
    fn own(&self, table: &str) -> String {
        self.own_relation(table).sql().replace('"', "")
    }

    /// Equal for all spellings of one table's name.
    fn identity(&self, relation: &Relation) -> String {
        relation.sql()
    }

    /// The closest type that holds every value exactly.
    fn column_type(&self, data_type: &DataType) -> String {
        self.unbounded_type(data_type).to_owned()
    }

    /// A type that also holds the values after the source's column is widened.
    fn unbounded_type(&self, data_type: &DataType) -> &'static str;

    /// What a column of this type, given in lower case, does to its values.
    fn storage(&self, declared: &str) -> Storage;

    /// How a column follows the source's to another type. `None` if it need not, or cannot.
    fn retyping(&self, column: &TargetColumn, data_type: &DataType) -> Option<Retyping>;

    /// The hidden column that tells equal rows apart.
    fn row_id(&self) -> &'static str;

    /// The function that spells a value as a literal.
    fn quote_function(&self) -> &'static str;

    /// The script that makes the procedures of `DBMS_CDC_SUBSCRIBE`.
    fn subscription_procedures(&self) -> Option<&'static str> {
        None
    }

    /// Whether it is the database in which `compare` replays a trail, and no user's.
    fn is_scratch(&self) -> bool {
        false
    }
}

pub enum Retyping {
    /// By this action of `ALTER TABLE`.
    InPlace(String),
    /// A new column takes the values, and then the name.
    ByCopy,
}
