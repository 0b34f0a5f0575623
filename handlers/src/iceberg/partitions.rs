//! How tables are partitioned: what the user asks for, and each row's partition.

use iceberg::spec::{
    Datum, Literal, PartitionField, PartitionSpec, Struct, TableMetadata, Transform, UnboundPartitionSpec,
};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};
use params::{Scope, Selection};
use trail::model::{Cell, Row, TableName};
use trail::{Error, Result};

use super::catalog::plain;
use super::cells::{self, Field};
use super::storage::invalid;
use crate::lake::ColumnType;

const PREFIX: &str = "partitionBy.";
/// Of partition fields, as the specification has it.
const FIRST_ID: i32 = 1000;
const DAY_MICROS: i64 = 86_400_000_000;
const TRANSFORMS: [(&str, Transform); 5] = [
    ("identity", Transform::Identity),
    ("year", Transform::Year),
    ("month", Transform::Month),
    ("day", Transform::Day),
    ("hour", Transform::Hour),
];

struct Rule {
    key: String,
    tables: Selection,
    terms: Vec<(Transform, String)>,
}

/// The `partitionBy.OWNER.TABLE` properties.
pub struct Partitioning(Vec<Rule>);

impl Partitioning {
    pub fn read(scope: &Scope) -> Self {
        let scope = scope.scope(PREFIX);
        let term = |text: &str| {
            let (name, column) =
                text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or(("identity", text));
            let column = column.trim().trim_matches('"');
            let known = TRANSFORMS
                .into_iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name.trim().trim_end_matches(['s', 'S'])));
            known
                .filter(|_| !column.is_empty() && !column.contains(['(', ')']))
                .map(|(_, transform)| (transform, column.to_owned()))
                .ok_or_else(|| {
                    Error::usage(format!("`{text}` is neither a column nor year, month, day or hour of one"))
                        .hint("Write, for example: REGION, day(CREATED)")
                })
        };
        let rule = |key: &str| {
            let terms = scope.list(key)?.into_iter().map(term);
            scope.parsed(key, |_| {
                Ok(Rule {
                    key: scope.full_key(key),
                    tables: Selection::from_patterns(&[key])?,
                    terms: terms.collect::<Result<_>>()?,
                })
            })
        };
        Self(scope.keys().into_iter().filter_map(rule).collect())
    }

    /// By the last property that names the table, if one does. `metadata` is `None` for a table that is to be made.
    pub fn spec_of(
        &self,
        table: &TableName,
        fields: &[Field],
        metadata: Option<&TableMetadata>,
    ) -> Option<Result<UnboundPartitionSpec>> {
        self.0.iter().rfind(|rule| rule.tables.selects(table)).map(|rule| rule.spec(fields, metadata))
    }
}

impl Rule {
    fn spec(&self, fields: &[Field], metadata: Option<&TableMetadata>) -> Result<UnboundPartitionSpec> {
        let earlier: Vec<_> = metadata
            .into_iter()
            .flat_map(TableMetadata::partition_specs_iter)
            .flat_map(|spec| spec.fields())
            .collect();
        let (mut spec, mut last_id) =
            (Vec::new(), metadata.map_or(FIRST_ID - 1, TableMetadata::last_partition_id));
        for (transform, column) in &self.terms {
            let field = self.source(*transform, column, fields)?;
            let known =
                earlier.iter().find(|known| (known.source_id, known.transform) == (field.id, *transform));
            spec.push(known.map(|known| (*known).clone()).unwrap_or_else(|| {
                // With a column's own name it would bar a later column of that name. Avro must allow it too.
                let suffix = if *transform == Transform::Identity {
                    "value".to_owned()
                } else {
                    transform.to_string()
                };
                let mut name = format!("{}_{suffix}", plain(&field.name));
                while name.starts_with(|c: char| c.is_ascii_digit())
                    || earlier.iter().any(|other| other.name == name)
                    || fields.iter().any(|other| other.name == name)
                {
                    name.insert(0, '_');
                }
                last_id += 1;
                PartitionField { source_id: field.id, field_id: last_id, name, transform: *transform }
            }));
        }
        let builder = UnboundPartitionSpec::builder()
            .add_partition_fields(spec.into_iter().map(PartitionField::into_unbound));
        builder.map(|builder| builder.build()).map_err(|cause| self.fault(cause.message()))
    }

    fn source<'a>(&self, transform: Transform, column: &str, fields: &'a [Field]) -> Result<&'a Field> {
        let alike = || fields.iter().find(|field| field.name.to_lowercase() == column.to_lowercase());
        let field = fields.iter().find(|field| field.name == column).or_else(alike);
        let field = field.ok_or_else(|| self.fault(&format!("the table has no such column as {column}")))?;
        match (transform, field.kind) {
            (Transform::Identity, ColumnType::Float | ColumnType::Double | ColumnType::Binary) => {
                Err(self.fault(&format!("the type of {column} makes no partitions")))
            }
            (Transform::Identity, _)
            | (_, ColumnType::Timestamp | ColumnType::TimestampTz)
            | (Transform::Year | Transform::Month | Transform::Day, ColumnType::Date) => Ok(field),
            (_, kind) => Err(self.fault(&format!(
                "{column} is of the type {}, which has no {transform}",
                cells::primitive(kind)
            ))),
        }
    }

    fn fault(&self, cause: &str) -> Error {
        Error::usage(format!("{} does not fit: {cause}", self.key)).hint("Correct that property.")
    }
}

pub struct Partitioner(Vec<(usize, ColumnType, Transform, BoxedTransformFunction)>);

impl Partitioner {
    pub fn new(spec: &PartitionSpec, fields: &[Field]) -> Result<Self> {
        let term = |term: &PartitionField| {
            let column = fields.iter().position(|field| field.id == term.source_id);
            let column = column
                .ok_or_else(|| invalid(format_args!("the partition field {} has no column", term.name)))?;
            Ok((
                column,
                fields[column].kind,
                term.transform,
                create_transform_function(&term.transform).map_err(invalid)?,
            ))
        };
        spec.fields().iter().map(term).collect::<Result<_>>().map(Self)
    }

    pub fn of(&self, row: Row<'_>) -> Result<Struct> {
        let value =
            |(column, kind, transform, function): &(usize, ColumnType, Transform, BoxedTransformFunction)| {
                let cell = row.cells().nth(*column).unwrap_or(Cell::NULL);
                let datum = match (transform, cells::long(cell.value())) {
                    // The crate puts the last second of a day before 1970 into the next.
                    (Transform::Day, Some(micros)) if *kind != ColumnType::Date => {
                        Some(Datum::date(micros.div_euclid(DAY_MICROS) as i32))
                    }
                    _ => cells::datum(*kind, cell)
                        .map(|datum| function.transform_literal(&datum))
                        .transpose()
                        .map_err(invalid)?
                        .flatten(),
                };
                Ok(datum.map(Literal::from))
            };
        self.0.iter().map(value).collect()
    }
}
