//! How tables are partitioned: what the user asks for, and each row's partition.

use iceberg::spec::{
    Datum, Literal, PartitionSpec, Struct, Transform, UnboundPartitionField, UnboundPartitionSpec,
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

    /// By the last property that names the table, if one does. `earlier` are the specs that the table has had.
    pub fn spec_of(
        &self,
        table: &TableName,
        fields: &[Field],
        earlier: &[&PartitionSpec],
    ) -> Option<Result<UnboundPartitionSpec>> {
        let rule = self.0.iter().rfind(|rule| rule.tables.selects(table))?;
        let term = |(transform, column): &(Transform, String)| {
            let wrong = |cause: &str| {
                Error::usage(format!("{} names {column}, and {cause}", rule.key))
                    .hint("Correct that property.")
            };
            let field = fields
                .iter()
                .find(|field| field.name == *column)
                .or(fields.iter().find(|field| field.name.to_lowercase() == column.to_lowercase()));
            let field = field.ok_or_else(|| wrong("the table has no such column"))?;
            match (transform, field.kind) {
                (Transform::Identity, ColumnType::Float | ColumnType::Double | ColumnType::Binary) => {
                    return Err(wrong("its type makes no partitions"));
                }
                (Transform::Identity, _) | (_, ColumnType::Timestamp | ColumnType::TimestampTz) => {}
                (Transform::Year | Transform::Month | Transform::Day, ColumnType::Date) => {}
                _ => {
                    return Err(wrong(&format!(
                        "its type, {}, has no {transform}",
                        cells::primitive(field.kind)
                    )));
                }
            }
            let known = || earlier.iter().flat_map(|spec| spec.fields());
            let name =
                match known().find(|known| (known.source_id, known.transform) == (field.id, *transform)) {
                    Some(known) => known.name.clone(),
                    None => {
                        // With a column's own name it would bar a later column of that name. Avro must allow it too.
                        let suffix = if *transform == Transform::Identity {
                            "value".to_owned()
                        } else {
                            transform.to_string()
                        };
                        let mut name = format!(
                            "{}{}_{suffix}",
                            if field.name.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" },
                            plain(&field.name)
                        );
                        while known().any(|known| known.name == name)
                            || fields.iter().any(|field| field.name == name)
                        {
                            name.push('_');
                        }
                        name
                    }
                };
            Ok(UnboundPartitionField { source_id: field.id, field_id: None, name, transform: *transform })
        };
        let terms = rule.terms.iter().map(term).collect::<Result<Vec<_>>>();
        let spec = |terms| {
            let builder = UnboundPartitionSpec::builder().add_partition_fields(terms);
            Ok(builder
                .map_err(|cause| Error::usage(format!("{} is wrong: {}", rule.key, cause.message())))?
                .build())
        };
        Some(terms.and_then(spec))
    }
}

pub struct Partitioner(Vec<(usize, ColumnType, Transform, BoxedTransformFunction)>);

impl Partitioner {
    pub fn new(spec: &PartitionSpec, fields: &[Field]) -> Result<Self> {
        let term = |term: &iceberg::spec::PartitionField| {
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
