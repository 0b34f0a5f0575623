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
    /// Connect's own, in milliseconds since midnight.
    Time,
    /// Debezium's, for a time with no zone.
    LocalTime(TimeUnit),
    /// Debezium's ISO 8601 text with an offset.
    ZonedTime {
        digits: u8,
    },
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
        /// For a column: it reads the text of each element.
        reader: Option<Reader>,
    },
    /// From strings to strings.
    Map,
    Struct {
        name: Option<String>,
        version: Option<u8>,
        fields: Vec<Field>,
    },
}

/// What `AvroConverter` calls a struct that has no name.
const UNNAMED: &str = "io.confluent.connect.avro.ConnectDefault";

impl Type {
    pub fn named(name: impl Into<String>, fields: &[Field]) -> Self {
        Self::Struct { name: Some(name.into()), version: None, fields: fields.to_vec() }
    }

    pub fn versioned(name: impl Into<String>, version: u8, fields: &[Field]) -> Self {
        Self::Struct { name: Some(name.into()), version: Some(version), fields: fields.to_vec() }
    }

    pub fn unnamed(fields: &[Field]) -> Self {
        Self::Struct { name: None, version: None, fields: fields.to_vec() }
    }

    /// The narrowest integer that holds so many digits.
    pub fn integer(digits: i32) -> Option<Self> {
        [(2, 8), (4, 16), (9, 32), (18, 64)]
            .into_iter()
            .find(|width| digits <= width.0)
            .map(|width| Self::Int(width.1))
    }

    pub fn array(kind: Self, element: &DataType) -> Self {
        Self::Array { items: Box::new(Field::item(kind, true)), reader: Some(Reader::of_element(element)) }
    }

    pub fn list(items: &Field) -> Self {
        Self::Array { items: Box::new(items.clone()), reader: None }
    }

    /// Connect's name of the underlying type, and Avro's.
    fn base(&self) -> (String, &'static str) {
        let (connect, avro) = match self {
            Self::Int(bits) => return (format!("int{bits}"), if *bits == 64 { "long" } else { "int" }),
            Self::Float32 => ("float", "float"),
            Self::Float64 => ("double", "double"),
            Self::Boolean => ("boolean", "boolean"),
            Self::String | Self::ZonedTime { .. } | Self::Interval | Self::ZonedClock | Self::Text { .. } => {
                ("string", "string")
            }
            Self::Bytes | Self::Decimal { .. } | Self::Money { .. } | Self::Bits { .. } => ("bytes", "bytes"),
            Self::Date | Self::Time | Self::Days | Self::Clock(TimeUnit::Millis) => ("int32", "int"),
            Self::Timestamp | Self::LocalTime(_) | Self::MicroDuration | Self::Clock(_) => ("int64", "long"),
            Self::VariableDecimal | Self::Point | Self::Struct { .. } => ("struct", "record"),
            Self::Array { .. } => ("array", "array"),
            Self::Map => ("map", "map"),
        };
        (connect.to_owned(), avro)
    }

    pub fn name(&self) -> Option<&str> {
        Some(match self {
            Self::Decimal { .. } | Self::Money { .. } => "org.apache.kafka.connect.data.Decimal",
            Self::Date => "org.apache.kafka.connect.data.Date",
            Self::Timestamp => "org.apache.kafka.connect.data.Timestamp",
            Self::Time => "org.apache.kafka.connect.data.Time",
            Self::VariableDecimal => "io.debezium.data.VariableScaleDecimal",
            Self::LocalTime(TimeUnit::Millis) => "io.debezium.time.Timestamp",
            Self::LocalTime(TimeUnit::Micros) => "io.debezium.time.MicroTimestamp",
            Self::LocalTime(TimeUnit::Nanos) => "io.debezium.time.NanoTimestamp",
            Self::ZonedTime { .. } => "io.debezium.time.ZonedTimestamp",
            Self::MicroDuration => "io.debezium.time.MicroDuration",
            Self::Interval => "io.debezium.time.Interval",
            Self::Days => "io.debezium.time.Date",
            Self::Clock(TimeUnit::Millis) => "io.debezium.time.Time",
            Self::Clock(_) => "io.debezium.time.MicroTime",
            Self::ZonedClock => "io.debezium.time.ZonedTime",
            Self::Bits { .. } => "io.debezium.data.Bits",
            Self::Point => "io.debezium.data.geometry.Point",
            Self::Text { name, .. } => name,
            Self::Struct { name, .. } => name.as_ref()?,
            _ => return None,
        })
    }

    /// The name by which a registry's subject may go.
    pub fn avro_name(&self) -> String {
        match self.base().1 {
            "record" => self.name().unwrap_or(UNNAMED).to_owned(),
            primitive => primitive.to_owned(),
        }
    }

    fn version(&self) -> Option<u8> {
        if let Self::Struct { version, .. } = self { *version } else { self.name().map(|_| 1) }
    }

    /// A key's schema is a part of its bytes, so even this decides its partition.
    fn doc(&self) -> Option<&'static str> {
        match self {
            Self::VariableDecimal => Some("Variable scaled decimal"),
            Self::Point => Some("Geometry (POINT)"),
            _ => None,
        }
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
            put(&mut schema, "default", field.default);
            schema["field"] = json!(field.name);
            schema
        };
        put(&mut schema, "fields", self.fields().map(|fields| fields.iter().map(field).collect::<Json>()));
        match self {
            Self::Array { items, .. } => schema["items"] = items.kind.json_schema(items.is_optional),
            Self::Map => {
                ["keys", "values"].iter().for_each(|part| schema[part] = Self::String.json_schema(false))
            }
            _ => {}
        }
        put(&mut schema, "optional", Some(is_optional));
        put(&mut schema, "name", self.name());
        put(&mut schema, "version", self.version());
        put(&mut schema, "doc", self.doc());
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
            // A bare name takes the namespace round it, since few readers can refer to one that has none.
            let (namespace, name) = full.rsplit_once('.').unzip();
            let field = |field: &Field| {
                let mut schema = json!({"name": field.name, "type": field.avro_type(defined)});
                put(&mut schema, "default", field.is_optional.then_some(field.default));
                schema
            };
            let fields: Json = fields.iter().map(field).collect();
            put(&mut schema, "name", name.or(Some(&full)));
            put(&mut schema, "namespace", namespace);
            put(&mut schema, "fields", Some(fields));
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
            Self::Array { items, .. } => return json!({"type": base, "items": items.avro_type(defined)}),
            Self::Map => return json!({"type": base, "values": "string"}),
            Self::Struct { .. } => None,
            Self::Time => Some("time-millis"),
            Self::Date => Some("date"),
            Self::Timestamp => Some("timestamp-millis"),
            _ if self.name().is_none() => return json!(base),
            _ => None,
        };
        put(&mut schema, "connect.doc", self.doc());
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
    /// Of an optional string that is never null.
    pub default: Option<&'static str>,
    /// Its name as a JSON member.
    pub label: Vec<u8>,
}

impl Field {
    pub fn new(name: &str, kind: Type, is_optional: bool) -> Self {
        Self { name: name.to_owned(), kind, is_optional, default: None, label: label(name) }
    }

    /// Of an array.
    pub fn item(kind: Type, is_optional: bool) -> Self {
        Self { label: Vec::new(), ..Self::new("", kind, is_optional) }
    }

    /// Avro wants a union to begin with the type of its default.
    fn avro_type(&self, defined: &mut HashSet<String>) -> Json {
        let mut kind = self.kind.avro_schema(defined);
        match self.default {
            Some(default) => {
                kind["connect.default"] = json!(default);
                json!([kind, "null"])
            }
            None if self.is_optional => json!(["null", kind]),
            None => kind,
        }
    }

    pub fn required(name: &str, kind: Type) -> Self {
        Self::new(name, kind, false)
    }

    pub fn optional(name: &str, kind: Type) -> Self {
        Self::new(name, kind, true)
    }
}
