//! One row as `serde_json` reads it, with plain values or with Avro's unions.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::logminer::{Field, Fields, Raw};

pub(super) struct JsonRow<'a>([Raw<Cow<'a, str>>; Field::COUNT]);
struct Key(Option<Field>);
struct JsonValue<'a>(Raw<Cow<'a, str>>);

impl JsonRow<'_> {
    pub fn fields(&self) -> Fields<'_> {
        Fields(self.0.each_ref().map(|raw| raw.map(|text| &**text)))
    }
}

macro_rules! deserialize {
    ($type:ty, $method:ident, $expected:literal, { $($visits:tt)* }) => {
        impl<'de> Deserialize<'de> for $type {
            #[inline]
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Reader;
                impl<'de> Visitor<'de> for Reader {
                    type Value = $type;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expected)
                    }

                    $($visits)*
                }
                deserializer.$method(Reader)
            }
        }
    };
}

deserialize!(JsonRow<'de>, deserialize_map, "a row", {
    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields: [_; Field::COUNT] = Default::default();
        while let Some(Key(field)) = map.next_key()? {
            match field {
                Some(field) => fields[field as usize] = map.next_value::<JsonValue<'_>>()?.0,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(JsonRow(fields))
    }
});

deserialize!(Key, deserialize_str, "a column's name", {
    #[inline]
    fn visit_str<E>(self, name: &str) -> Result<Key, E> {
        Ok(Key(Field::named(name)))
    }
});

deserialize!(JsonValue<'de>, deserialize_any, "a value", {
    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Number(flag.into())))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Number(number)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Text(number.to_string().into())))
    }

    /// Some writers give whole numbers as `1.0`. A larger one than a float holds exactly has lost digits.
    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        let text = if number < 9e15 { number.to_string() } else { format!("{number:E}").replace('E', "E+") };
        Ok(JsonValue(Raw::Text(text.into())))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Text(Cow::Borrowed(text))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(JsonValue(Raw::Text(text.to_owned().into())))
    }

    /// Avro's `{"long": 1}`.
    fn visit_map<A: MapAccess<'de>>(self, mut union: A) -> Result<Self::Value, A::Error> {
        Ok(union.next_entry::<IgnoredAny, _>()?.map_or(JsonValue(Raw::Null), |(_, value)| value))
    }
});
