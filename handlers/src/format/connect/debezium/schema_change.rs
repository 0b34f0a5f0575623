//! The value of a message on Debezium's schema-change topic: a statement, and its table as it leaves it.

use trail::Result;
use trail::model::{Column, DataType, Dbms, SchemaChange, TableName};

use super::Source;
use crate::format::Operation;
use crate::format::connect::model::{Field, Type};
use crate::format::connect::wire::{Datum, Writer};

/// Of the key, of its field, and of the value.
pub const NAMES: [&str; 3] = [
    "io.debezium.connector.oracle.SchemaChangeKey",
    "databaseName",
    "io.debezium.connector.oracle.SchemaChangeValue",
];

/// The fields of the value, and of each struct within it.
pub struct Layout {
    source: Source,
    pub fields: Vec<Field>,
    change: Struct,
    table: Vec<Field>,
    column: Struct,
}

/// As the element of an array.
struct Struct {
    item: Field,
    fields: Vec<Field>,
}

impl Struct {
    fn new(name: &str, fields: Vec<Field>) -> Self {
        Self { item: Field::item(named(name, &fields), false), fields }
    }
}

fn named(name: &str, fields: &[Field]) -> Type {
    Type::versioned(format!("io.debezium.connector.schema.{name}"), 1, fields)
}

impl Layout {
    pub fn new(prefix: &str) -> Self {
        let text = |name| Field::optional(name, Type::String);
        let int = |name| Field::optional(name, Type::Int(32));
        let flag = |name| Field::optional(name, Type::Boolean);
        let names = |name| Field::optional(name, Type::list(&Field::item(Type::String, false)));
        let required = |field: Field| Field { is_optional: false, ..field };
        let column = Struct::new(
            "Column",
            vec![
                required(text("name")),
                required(int("jdbcType")),
                int("nativeType"),
                required(text("typeName")),
                text("typeExpression"),
                text("charsetName"),
                int("length"),
                int("scale"),
                required(int("position")),
                flag("optional"),
                flag("autoIncremented"),
                flag("generated"),
                text("comment"),
                text("defaultValueExpression"),
                names("enumValues"),
            ],
        );
        let columns = Field::required("columns", Type::list(&column.item));
        let table =
            vec![text("defaultCharsetName"), names("primaryKeyColumnNames"), columns, text("comment")];
        let change = vec![
            required(text("type")),
            required(text("id")),
            Field::optional("table", named("Table", &table)),
        ];
        let (change, source) = (Struct::new("Change", change), Source::new(Dbms::Oracle, prefix));
        let fields = vec![
            source.field.clone(),
            Field::required("ts_ms", Type::Int(64)),
            text("databaseName"),
            text("schemaName"),
            text("ddl"),
            Field::required("tableChanges", Type::list(&change.item)),
        ];
        Self { source, fields, change, table, column }
    }

    pub fn write(&self, ddl: &Operation, now_ms: i64, writer: &mut Writer) -> Result<()> {
        let (name, has) = (&ddl.table.name, |marker| ddl.change.schema.contains(&marker));
        let is_restored =
            ddl.change.schema.iter().any(|change| matches!(change, SchemaChange::Restore { .. }));
        let kind = match has(SchemaChange::Drop) {
            true => "DROP",
            false if has(SchemaChange::Create) || is_restored => "CREATE",
            false => "ALTER",
        };
        let statement = ddl.change.statement.map_or(Datum::Null, Datum::Text);
        self.source.write(ddl, writer)?;
        writer.fields(
            &self.fields[1..],
            [Datum::Int(now_ms), Datum::Text(ddl.database()), Datum::Text(&name.owner), statement],
        )?;
        let (id, fields) = (quoted_id(ddl.database(), name), &self.change.fields);
        let change = |writer: &mut Writer| {
            writer.fields(fields, [Datum::Text(kind), Datum::Text(&id)])?;
            match kind {
                "DROP" => writer.null(&fields[2]),
                _ => writer.field(&fields[2], |writer| writer.record(|writer| self.write_table(ddl, writer))),
            }
        };
        writer.field(&self.fields[5], |writer| {
            writer.list([change].into_iter(), |writer, change| {
                writer.field(&self.change.item, |writer| writer.record(change))
            })
        })
    }

    fn write_table(&self, Operation { table, .. }: &Operation, writer: &mut Writer) -> Result<()> {
        writer.null(&self.table[0])?;
        writer.field(&self.table[1], |writer| {
            writer.strings(table.key.iter().map(|index| &*table.columns[*index].name))
        })?;
        writer.field(&self.table[2], |writer| {
            writer.list(table.columns.iter().enumerate(), |writer, (index, column)| {
                writer.field(&self.column.item, |writer| {
                    writer.record(|writer| self.write_column(index, column, writer))
                })
            })
        })?;
        writer.null(&self.table[3])
    }

    fn write_column(&self, index: usize, column: &Column, writer: &mut Writer) -> Result<()> {
        let ((jdbc_type, length, scale), spelt) =
            (jdbc_type(&column.data_type), column.data_type.to_string());
        // The size stands apart, even from the middle of a name.
        let type_name: String = spelt.split(['(', ')']).step_by(2).collect();
        let number = |number: Option<i64>| number.map_or(Datum::Null, Datum::Int);
        let data = [
            Datum::Text(&column.name),
            Datum::Int(jdbc_type),
            Datum::Null,
            Datum::Text(&type_name),
            Datum::Text(&type_name),
            Datum::Null,
            number(length),
            number(scale),
            Datum::Int(index as i64 + 1),
            Datum::Boolean(column.nullable),
            Datum::Boolean(false),
            Datum::Boolean(false),
        ];
        writer.fields(&self.column.fields, data.into_iter().chain([Datum::Null; 3]))
    }
}

fn quoted_id(database: &str, table: &TableName) -> String {
    let parts = [database, &table.owner, &table.name].into_iter().filter(|part| !part.is_empty());
    parts.map(trail::sql::quoted).collect::<Vec<_>>().join(".")
}

/// Its number in `java.sql.Types` or Oracle's driver, its length and its scale.
fn jdbc_type(data_type: &DataType) -> (i64, Option<i64>, Option<i64>) {
    let sized = |code, length: u32| (code, Some(length.into()), None);
    let bare = |code| (code, None, None);
    match *data_type {
        DataType::Number { precision, scale } => {
            (2, Some(precision.unwrap_or(38).into()), scale.map(i64::from).or(precision.and(Some(0))))
        }
        DataType::Float { bits } => sized(6, bits.into()),
        DataType::BinaryFloat => bare(100),
        DataType::BinaryDouble => bare(101),
        DataType::Char { length, national } => sized(if national { -15 } else { 1 }, length),
        DataType::Varchar { length, national } => sized(if national { -9 } else { 12 }, length),
        DataType::Raw { length } => sized(-2, length),
        DataType::Date => bare(93),
        DataType::Timestamp { precision } => sized(93, precision.into()),
        DataType::TimestampTz { precision } => sized(-101, precision.into()),
        DataType::TimestampLocalTz { precision } => sized(-102, precision.into()),
        DataType::IntervalYm => bare(-103),
        DataType::IntervalDs => bare(-104),
        DataType::Clob { national } => bare(if national { 2011 } else { 2005 }),
        DataType::Blob => bare(2004),
        DataType::Xml => bare(2009),
        DataType::RowId => bare(12),
        DataType::Boolean => bare(16),
        _ => bare(1111),
    }
}
