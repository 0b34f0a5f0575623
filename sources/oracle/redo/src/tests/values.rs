use std::collections::BTreeMap;

use super::*;
use crate::value::{BadValue, Charset, Codec, Locator, Regions};

fn shown(codec: Codec, digits: &str) -> Result<String, BadValue> {
    let regions = Regions::with(&BTreeMap::from([(382, "Europe/Paris".into())])).unwrap();
    codec.decode(&hex::decode(digits).unwrap(), &regions, &mut String::new()).map(|value| value.to_string())
}

#[test]
fn every_real_value_decodes_to_what_oracle_showed() {
    let Some(folder) = real_data() else { return };
    let lines = json_lines(&folder.join("values.jsonl"));
    assert_eq!(lines.len(), 82);
    for line in lines {
        let codec = match line["type"].as_str().unwrap() {
            "NUMBER" => Codec::Number,
            "CHAR" => Codec::Text(Charset::AL32UTF8),
            "BINARY_FLOAT" => Codec::Float,
            "BINARY_DOUBLE" => Codec::Double,
            "INTERVAL YEAR TO MONTH" => Codec::IntervalYm,
            "INTERVAL DAY TO SECOND" => Codec::IntervalDs,
            "TIMESTAMP" => Codec::Timestamp,
            "TIMESTAMP WITH TIME ZONE" => Codec::TimestampTz,
            "DATE" => Codec::Date,
            _ => {
                let (bytes, expected) = (unhex(&line["hex"]), &line["value"]);
                let locator = Locator::parse(&bytes).unwrap();
                assert_eq!(locator.lob_id, unhex(&expected["lob_id"]));
                assert_eq!(locator.is_secure_file, expected["securefile"]);
                assert_eq!(locator.contents().unwrap(), unhex(&expected["data_hex"]));
                continue;
            }
        };
        let mut expected = line["value"].as_str().unwrap().to_owned();
        // The data spells a timestamp's fraction with nine digits, and these all have six.
        if matches!(codec, Codec::Timestamp | Codec::TimestampTz) {
            assert_eq!(expected.drain(26..29).as_str(), "000");
        }
        assert_eq!(shown(codec, line["hex"].as_str().unwrap()), Ok(expected));
    }
}

#[test]
fn values_that_no_real_sample_covers_follow_the_description() {
    let text = |name| Codec::Text(Charset::named(name).unwrap());
    let basic_file = "00540001020c00000001".to_owned()
        + &"00".repeat(10)
        + "0014090000000000"
        + "0004000000000001"
        + "006800e9";
    for (codec, digits, expected) in [
        (Codec::Number, "8002", format!("0.{}1", "0".repeat(129)).as_str()),
        (Codec::Date, "35580101010101", "-4712-01-01T00:00:00"),
        (Codec::Float, "407fffff", "-1"),
        (Codec::Double, "fff0000000000000", "Infinity"),
        (Codec::Boolean, "01", "true"),
        (Codec::RowId, "00011c160600000e0000", "AAARwWAAYAAAAAOAAA"),
        (Codec::TimestampTz, "787c030102010100000000111e", "2024-02-29T21:30:00-03:30"),
        (Codec::TimestampTz, "787b0c1f18010100000000195a", "2024-01-01T04:30:00+05:30"),
        (Codec::TimestampTz, "7364021c18010100000000163c", "1500-02-29T01:00:00+02:00"),
        (Codec::TimestampTz, "787c07010d0101000000008190", "2024-07-01T08:00:00 America/New_York"),
        (Codec::TimestampTz, "787c0b03071f01000000008190", "2024-11-03T01:30:00 America/New_York EST"),
        (Codec::TimestampTz, "787c07010d01010000000085f8", "2024-07-01T14:00:00 Europe/Paris"),
        (text("AL16UTF16"), "feff0041d83dde00", "\u{feff}A😀"),
        (text("UTF8"), "41eda0bdedb880c3a9", "A😀é"),
        (text("WE8MSWIN1252"), "80e9", "€é"),
        (text("WE8ISO8859P1"), "e980e9", "é\u{80}é"),
        (text("WE8ISO8859P15"), "a4", "€"),
        (text("CL8MSWIN1251"), "c4e0", "Да"),
        (Codec::Clob(Charset::AL16UTF16), &basic_file, "hé"),
    ] {
        assert_eq!(shown(codec, digits).as_deref(), Ok(expected), "{digits}");
    }
}

#[test]
fn bytes_that_are_no_value_are_refused() {
    let out_of_line = "00540001020800000001".to_owned() + &"00".repeat(10);
    for (codec, digits, expected) in [
        (Codec::Number, "00", BadValue::Infinite),
        (Codec::Number, "ff65", BadValue::Infinite),
        (Codec::Number, "c1", BadValue::NotOfType),
        (Codec::Number, "c165", BadValue::NotOfType),
        (Codec::Date, "787c021e010101", BadValue::NotOfType),
        (Codec::Boolean, "02", BadValue::NotOfType),
        (Codec::TimestampTz, "787c07010d0101000000008194", BadValue::UnknownRegion(101)),
        (Codec::Text(Charset::AL32UTF8), "e9", BadValue::NotInCharset("AL32UTF8")),
        (Codec::Text(Charset::AL16UTF16), "d83d", BadValue::NotInCharset("AL16UTF16")),
        (Codec::Text(Charset::named("US7ASCII").unwrap()), "e9", BadValue::NotInCharset("US7ASCII")),
        (Codec::Blob, &out_of_line, BadValue::OutOfLine),
    ] {
        assert_eq!(shown(codec, digits), Err(expected), "{digits}");
    }
}
