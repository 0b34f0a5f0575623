//! Values as PostgreSQL writes them.

use pg::text::{Reader, Scratch};

const TEXTS: [&str; 12] = [
    "t",
    "-12345.67800",
    "-$1,234.50",
    "1.5e-300",
    r"\x00ff7f",
    "2024-02-29 23:59:59.999999",
    "4713-01-01 00:00:00+00 BC",
    "294276-12-31 23:59:59+00",
    "-infinity",
    r#"{1,NULL,"a \"b\"\\"}"#,
    "[0:1][-1:0]={{a,b},{c,d}}",
    "{$1.00,-$2.50}",
];

pub fn values() -> Vec<Vec<u8>> {
    TEXTS.map(Vec::from).into()
}

pub fn read_value(input: &[u8]) -> bool {
    let (text, scratch) = (String::from_utf8_lossy(input), &mut Scratch::default());
    if let Some(json) = pg::array::to_json(&text, b',', &Some) {
        let written =
            pg::array::from_json(&json.to_string(), b',').expect("an array that was read can be written");
        assert_eq!(pg::array::to_json(&written, b',', &Some), Some(json));
    }
    let readers = [
        Reader::Boolean,
        Reader::Number,
        Reader::Money { scale: 2 },
        Reader::Float,
        Reader::Double,
        Reader::Bytes,
        Reader::Timestamp,
        Reader::TimestampTz,
        Reader::Array { delimiter: b',', money_scale: Some(2) },
    ];
    // The two for timestamps take anything, as text.
    readers.iter().filter_map(|reader| reader.read(&text, scratch).map(super::assert_storable)).count() > 2
}
