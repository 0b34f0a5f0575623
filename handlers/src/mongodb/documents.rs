//! Rows as BSON documents.

use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Decimal128, Document, doc};
use params::Scope;
use trail::model::{Column, DataType, Decimal, Value};
use trail::{Error, Result};

use crate::format::convert::{self, TimeUnit, misfit};
use crate::keyed::{Double, Field, Fields, Layout, Name, Row, size_of};
use crate::text::Spelling;

pub const ID: &str = "_id";
const MISFITS: &str = "misfitValueHandling";
/// BSON's limit, less what a command puts round a document.
const MOST_BYTES: usize = (16 << 20) - (16 << 10);

pub struct Documents {
    /// The property that makes text of a value which its BSON type cannot hold, if it is not set.
    misfit_key: Option<String>,
}

impl Documents {
    pub fn read(scope: &Scope<'_>) -> Self {
        let has_text = scope.choice(MISFITS, &[("abend", false), ("string", true)]) == Some(true);
        Self { misfit_key: (!has_text).then(|| scope.full_key(MISFITS)) }
    }
}

fn text(value: Value<'_>) -> Field {
    let mut text = Vec::new();
    Spelling::BLANK.write(value, &mut text);
    Field::Text(String::from_utf8_lossy(&text).into_owned())
}

impl Layout for Documents {
    fn separator(&self) -> &str {
        ":"
    }

    fn check_name(&self, name @ Name { namespace, table }: &Name) -> Result<()> {
        let is_its_own = ["admin", "local", "config"].iter().any(|own| own.eq_ignore_ascii_case(namespace));
        let cause = if is_its_own || table.starts_with("system.") {
            "keeps that name for itself"
        } else if namespace.contains(['/', '\\', '.', ' ', '"', '$', '\0']) || table.contains(['$', '\0']) {
            "allows no $ in a name, and in a database's no blank, point, slash or quote"
        } else if namespace.len() > 63 || name.to_string().len() > 220 {
            "allows no name that long"
        } else {
            return Ok(());
        };
        Err(Error::data(format!("{name} cannot be a collection, as MongoDB {cause}"))
            .hint("Give the table another name with TARGET."))
    }

    fn field(&self, column: &Column, value: Value<'_>) -> Result<Option<Field>> {
        let typed = match (value, &column.data_type) {
            (Value::Null, _) => Ok(Field::Null),
            (Value::Text(text), _) => Ok(Field::Text(text.to_owned())),
            (Value::Number(_), _) if column.is_integer() => convert::integer(value).map(Field::Integer),
            (Value::Number(_), _) | (Value::NonFinite(_), DataType::Number { .. }) => {
                let digits = value.to_string();
                digits
                    .parse::<Decimal128>()
                    .map(|_| Field::Decimal(digits))
                    .map_err(|_| misfit(value, "a decimal of 34 digits"))
            }
            (Value::Bytes(bytes), _) => Ok(Field::Bytes(bytes.to_vec())),
            // A float's own digits, and not those of its nearest double.
            (Value::Float(float), _) => {
                Ok(Field::Double(Double(float.to_string().parse().unwrap_or(float.into()))))
            }
            (Value::Double(double), _) => Ok(Field::Double(Double(double))),
            (Value::Boolean(boolean), _) => Ok(Field::Boolean(boolean)),
            (_, DataType::Date | DataType::Timestamp { precision: ..=3 }) => {
                convert::epoch(value, TimeUnit::Millis).map(Field::Time)
            }
            _ => Ok(text(value)),
        };
        match (typed, &self.misfit_key) {
            (Ok(field), _) => Ok(Some(field)),
            (Err(_), None) => Ok(Some(text(value))),
            (Err(error), Some(key)) => {
                Err(error.hint(format!("To keep such values exact, as text, set {key}=string.")))
            }
        }
    }

    fn check_row(&self, key: &str, fields: &Fields) -> Result<()> {
        if let Some(name) =
            fields.keys().find(|name| *name == ID || name.starts_with('$') || name.contains('\0'))
        {
            return Err(Error::data(format!("MongoDB keeps a field's name such as {name} for itself"))
                .hint("Rename the column with COLMAP."));
        }
        if size_of(fields) + 2 * key.len() > MOST_BYTES {
            return Err(Error::data("the row is larger than the 16 MiB of a document")
                .hint("Leave its large columns out with COLSEXCEPT, or such changes with REPERROR (DEFAULT, DISCARD)."));
        }
        Ok(())
    }
}

pub fn document(key: &str, fields: &Fields) -> Document {
    let bson = |field: &Field| match field {
        Field::Null => Bson::Null,
        Field::Text(text) => text.into(),
        Field::Bytes(bytes) => Binary { subtype: BinarySubtype::Generic, bytes: bytes.clone() }.into(),
        Field::Integer(integer) => Bson::Int64(*integer),
        Field::Decimal(digits) => digits.parse().map_or_else(|_| digits.into(), Bson::Decimal128),
        Field::Double(double) => Bson::Double(double.0),
        Field::Boolean(boolean) => Bson::Boolean(*boolean),
        Field::Time(millis) => DateTime::from_millis(*millis).into(),
        Field::Foreign(bytes) => Document::from_reader(&bytes[..])
            .ok()
            .and_then(|mut wrapper| wrapper.remove("v"))
            .expect("`row` has wrapped it"),
    };
    [(ID.to_owned(), key.into())]
        .into_iter()
        .chain(fields.iter().map(|(name, field)| (name.clone(), bson(field))))
        .collect()
}

pub fn row(mut document: Document) -> Result<Row> {
    let field = |bson: Bson| {
        Ok(match bson {
            Bson::Null => Field::Null,
            Bson::String(text) => Field::Text(text),
            Bson::Binary(Binary { subtype: BinarySubtype::Generic, bytes }) => Field::Bytes(bytes),
            Bson::Int64(integer) => Field::Integer(integer),
            Bson::Decimal128(decimal) => {
                let digits = decimal.to_string();
                Field::Decimal(
                    Decimal::parse(&digits, &mut String::new())
                        .map_or(digits.clone(), |plain| plain.to_string()),
                )
            }
            Bson::Double(double) => Field::Double(Double(double)),
            Bson::Boolean(boolean) => Field::Boolean(boolean),
            Bson::DateTime(time) => Field::Time(time.timestamp_millis()),
            other => Field::Foreign(
                doc! {"v": other}
                    .to_vec()
                    .map_err(|cause| Error::data(format!("a document cannot be kept as it is: {cause}")))?,
            ),
        })
    };
    let key = document.remove(ID).and_then(|id| id.as_str().map(str::to_owned)).unwrap_or_default();
    Ok((key, document.into_iter().map(|(name, bson)| Ok((name, field(bson)?))).collect::<Result<_>>()?))
}
