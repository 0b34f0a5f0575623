//! What differs between the databases' SQL. Each has its implementation beside its connection.

use trail::Result;
use trail::model::{DataType, Dbms, TableName};

use super::relation::{Relation, TargetColumn};
use super::storage::Storage;

/// The defaults are those of a database with no schemas and no procedures.
pub trait Dialect: Sync {
    /// The target's name for one of the source's.
    fn name(&self, source: &str, _: Dbms) -> Result<String> {
        Ok(source.to_owned())
    }

    fn column_name(&self, source: &str, dbms: Dbms) -> Result<String> {
        self.name(source, dbms)
    }

    /// Where the mirror of a table may lie. If it is nowhere, it is made in the first place.
    fn mirror_relations(&self, _schema: Option<&str>, table: &TableName) -> Result<Vec<Relation>> {
        Ok(vec![Relation::bare(self.name(&table.name, table.dbms)?)])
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

    /// Whether the column must get another type, now that the source's has this one. Oracle changes the kind of a
    /// type only while the column `is_empty`.
    fn must_retype(&self, column: &TargetColumn, data_type: &DataType, is_empty: bool) -> bool;

    /// The action of `ALTER TABLE` that gives a column the `wanted` type, by way of a wider one. `None` if it has none.
    fn retyping(&self, _column: &TargetColumn, _wanted: &str, _through: &str) -> Option<String> {
        None
    }

    /// The placeholder with this number, from 1.
    fn placeholder(&self, number: usize) -> String;

    /// Whether a statement can take an array for each value.
    fn has_arrays(&self) -> bool {
        false
    }

    /// A condition that holds for the first rows that `rest` gives. That begins with `FROM`, and calls the table `t`.
    fn among(&self, rest: &str, has_partitions: bool) -> String;

    /// One short value for all of these, if an index cannot hold long ones.
    fn digest(&self, _values: &[String]) -> Option<String> {
        None
    }

    /// What lets an insert give a value to a column that the database would number.
    fn overriding(&self) -> &'static str {
        ""
    }

    /// The script that makes the procedures of `DBMS_CDC_SUBSCRIBE`.
    fn subscription_procedures(&self) -> Option<&'static str> {
        None
    }
}
