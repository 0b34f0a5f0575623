//! Connect's schemas, and their spelling by its two converters.

use foldhash::HashSet;
use pg::text::Reader;
use serde_json::{Value as Json, json};
use trail::model::DataType;

use crate::format::convert::TimeUnit;
use crate::format::json_text::label;

#[derive(Clone, Debug)]
pub enum Type {
    /// Of so many bits.
    Int(u8),
    Float32,
    Float64,
    Boolean,
    String,
    Bytes,
    Decimal {
        precision: i32,
        scale: i32,
    },
    /// Debezium's struct of a scale and an unscaled value.
    VariableDecimal,
    /// Connect's own, in days.
    Date,
    /// Connect's own, in milliseconds and with no zone.
    Timestamp,
    /// Debezium's, for a time with no zone.
    LocalTime(TimeUnit),
    /// Debezium's ISO 8601 text with an offset.
    ZonedTime,
    /// Debezium's microseconds, with an average month.
    MicroDuration,
    /// Debezium's ISO 8601 text.
    Interval,
    /// A decimal with no precision.
    Money {
        scale: i32,
    },
    /// Debezium's date.
    Days,
    /// Debezium's time of day.
    Clock(TimeUnit),
    /// The same as text in UTC.
    ZonedClock,
    Bits {
        length: i32,
    },
    Point,
    /// A string with a name, and for an enum its labels.
    Text {
        name: &'static str,
        allowed: Option<String>,
    },
    Array {
        items: Box<Field>,
        /// For the text of each element.
        reader: Reader,
    },
    Struct {
        name: String,
        fields: Vec<Field>,
    },
}

impl Type {
    /// The narrowest integer that holds so many digits.
    pub fn integer(digits: i32) -> Option<Self> {
        [(2, 8), (4, 16), (9, 32), (18, 64)]
            .into_iter()
            .find(|width| digits <= width.0)
            .map(|width| Self::Int(width.1))
    }

    pub fn array(kind: Self, element: &DataType) -> Self {
        let items = Box::new(Field { name: String::new(), kind, is_optional: true, label: Vec::new() });
        Self::Array { items, reader: Reader::of_element(element) }
    }

    /// Connect's name of the underlying type, and Avro's.
    fn base(&self) -> (String, &'static str) {
        let (connect, avro) = match self {
            Self::Int(bits) => return (format!("int{bits}"), if *bits == 64 { "long" } else { "int" }),
            Self::Float32 => ("float", "float"),
            Self::Float64 => ("double", "double"),
            Self::Boolean => ("boolean", "boolean"),
            Self::String | Self::ZonedTime | Self::Interval | Self::ZonedClock | Self::Text { .. } => {
                ("string", "string")
            }
            Self::Bytes | Self::Decimal { .. } | Self::Money { .. } | Self::Bits { .. } => ("bytes", "bytes"),
            Self::Date | Self::Days | Self::Clock(TimeUnit::Millis) => ("int32", "int"),
            Self::Timestamp | Self::LocalTime(_) | Self::MicroDuration | Self::Clock(_) => ("int64", "long"),
            Self::VariableDecimal | Self::Point | Self::Struct { .. } => ("struct", "record"),
            Self::Array { .. } => ("array", "array"),
        };
        (connect.to_owned(), avro)
    }

    pub fn name(&self) -> Option<&str> {
        Some(match self {
            Self::Decimal { .. } | Self::Money { .. } => "org.apache.kafka.connect.data.Decimal",
            Self::Date => "org.apache.kafka.connect.data.Date",
            Self::Timestamp => "org.apache.kafka.connect.data.Timestamp",
            Self::VariableDecimal => "io.debezium.data.VariableScaleDecimal",
            Self::LocalTime(TimeUnit::Millis) => "io.debezium.time.Timestamp",
            Self::LocalTime(TimeUnit::Micros) => "io.debezium.time.MicroTimestamp",
            Self::LocalTime(TimeUnit::Nanos) => "io.debezium.time.NanoTimestamp",
            Self::ZonedTime => "io.debezium.time.ZonedTimestamp",
            Self::MicroDuration => "io.debezium.time.MicroDuration",
            Self::Interval => "io.debezium.time.Interval",
            Self::Days => "io.debezium.time.Date",
            Self::Clock(TimeUnit::Millis) => "io.debezium.time.Time",
            Self::Clock(_) => "io.debezium.time.MicroTime",
            Self::ZonedClock => "io.debezium.time.ZonedTime",
            Self::Bits { .. } => "io.debezium.data.Bits",
            Self::Point => "io.debezium.data.geometry.Point",
            Self::Text { name, .. } => name,
            Self::Struct { name, .. } => name,
            _ => return None,
        })
    }

    /// The name by which a registry's subject may go.
    pub fn avro_name(&self) -> String {
        match self.base().1 {
            "record" => self.name().unwrap_or_default().to_owned(),
            primitive => primitive.to_owned(),
        }
    }

    fn version(&self) -> Option<u8> {
        self.name().filter(|_| !matches!(self, Self::Struct { .. })).map(|_| 1)
    }

    fn parameters(&self) -> Option<Json> {
        Some(match self {
            Self::Decimal { precision, scale } => {
                json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()})
            }
            Self::Money { scale } => json!({"scale": scale.to_string()}),
            Self::Bits { length } => json!({"length": length.to_string()}),
            Self::Text { allowed: Some(allowed), .. } => json!({"allowed": allowed}),
            _ => return None,
        })
    }

    pub fn fields(&self) -> Option<Vec<Field>> {
        match self {
            Self::Struct { fields, .. } => Some(fields.clone()),
            Self::VariableDecimal => {
                Some(vec![Field::required("scale", Self::Int(32)), Field::required("value", Self::Bytes)])
            }
            Self::Point => Some(vec![
                Field::required("x", Self::Float64),
                Field::required("y", Self::Float64),
                Field::optional("wkb", Self::Bytes),
                Field::optional("srid", Self::Int(32)),
            ]),
            _ => None,
        }
    }

    /// The `schema` member of `JsonConverter`'s envelope.
    pub fn json_schema(&self, is_optional: bool) -> Json {
        let mut schema = json!({"type": self.base().0});
        let field = |field: &Field| {
            let mut schema = field.kind.json_schema(field.is_optional);
            schema["field"] = json!(field.name);
            schema
        };
        put(&mut schema, "fields", self.fields().map(|fields| fields.iter().map(field).collect::<Json>()));
        if let Self::Array { items, .. } = self {
            schema["items"] = items.kind.json_schema(items.is_optional);
        }
        put(&mut schema, "optional", Some(is_optional));
        put(&mut schema, "name", self.name());
        put(&mut schema, "version", self.version());
        put(&mut schema, "parameters", self.parameters());
        schema
    }

    /// `defined` has the records that Avro wants named, not repeated.
    pub fn avro_schema(&self, defined: &mut HashSet<String>) -> Json {
        let base = self.base().1;
        let mut schema = json!({"type": base});
        if let Some(fields) = self.fields() {
            let full = self.avro_name();
            if !defined.insert(full.clone()) {
                return json!(full);
            }
            let (namespace, name) = full.rsplit_once('.').unwrap_or(("", &full));
            let field = |field: &Field| match (field.is_optional, field.kind.avro_schema(defined)) {
                (true, kind) => json!({"name": field.name, "type": ["null", kind], "default": null}),
                (false, kind) => json!({"name": field.name, "type": kind}),
            };
            let fields: Json = fields.iter().map(field).collect();
            schema = json!({"type": base, "name": name, "namespace": namespace, "fields": fields});
        }
        let logical = match self {
            Self::Int(bits @ (8 | 16)) => return json!({"type": base, "connect.type": format!("int{bits}")}),
            Self::Decimal { precision, scale } => {
                put(&mut schema, "scale", Some(*scale));
                put(&mut schema, "precision", Some(*precision));
                Some("decimal")
            }
            Self::Money { scale } => {
                put(&mut schema, "scale", Some(*scale));
                // What `AvroConverter` gives a decimal that has none.
                put(&mut schema, "precision", Some(64));
                Some("decimal")
            }
            Self::Array { items, .. } => {
                return json!({"type": base, "items": ["null", items.kind.avro_schema(defined)]});
            }
            Self::Date => Some("date"),
            Self::Timestamp => Some("timestamp-millis"),
            _ if self.name().is_none() => return json!(base),
            _ => None,
        };
        put(&mut schema, "connect.version", self.version());
        put(&mut schema, "connect.parameters", self.parameters());
        put(&mut schema, "connect.name", self.name());
        put(&mut schema, "logicalType", logical);
        schema
    }
}

fn put(object: &mut Json, key: &str, value: Option<impl Into<Json>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    pub is_optional: bool,
    /// Its name as a JSON member.
    pub label: Vec<u8>,
}

impl Field {
    pub fn new(name: &str, kind: Type, is_optional: bool) -> Self {
        Self { name: name.to_owned(), kind, is_optional, label: label(name) }
    }

    pub fn required(name: &str, kind: Type) -> Self {
        Self::new(name, kind, false)
    }

    pub fn optional(name: &str, kind: Type) -> Self {
        Self::new(name, kind, true)
    }
}
