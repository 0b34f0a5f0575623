use super::*;

fn sample() -> String {
    std::fs::read_to_string(testkit::repository().join("tests/data/formats/redo-dictionary-v1.json")).unwrap()
}

#[test]
fn version_1_gives_the_visible_columns_and_their_stored_places() {
    let dictionary = Dictionary::parse(sample().as_bytes()).unwrap();
    let table = dictionary.tables[0].definition(dictionary.container_name(Container(3)));
    let columns: Vec<_> =
        table.columns.iter().map(|column| format!("{} {}", column.name, column.data_type)).collect();
    assert_eq!(table.name.to_string(), "SHOPPDB.SHOP.ORDERS");
    assert_eq!(columns, ["ID NUMBER(10)", "NOTES LONG", "STATE NVARCHAR2(8)"]);
    assert_eq!(table.key, [0]);
    let storage = dictionary.tables[0].storage();
    let stored: Vec<_> = storage.columns.iter().map(|column| column.name.as_deref()).collect();
    assert_eq!(stored, [Some("ID"), None, Some("STATE"), Some("NOTES")]);
    assert_eq!(Dictionary::parse(dictionary.to_json().as_bytes()).unwrap(), dictionary);
}

#[test]
fn it_is_read_as_windows_saves_it() {
    let text = "\u{feff}".to_owned() + &sample().replace('\n', "\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(Dictionary::parse(bytes).unwrap(), Dictionary::parse(sample().as_bytes()).unwrap());
    }
}

#[test]
fn a_dictionary_that_would_misname_values_is_refused() {
    for (right, wrong, message) in [
        (r#""segcol": 4"#, r#""segcol": 1"#, "table SHOP.ORDERS: column ID has a segcol"),
        (r#""segcol": 4, "#, "", "missing field `segcol` at line 10"),
        (r#""obj": 73003"#, r#""obj": 73001"#, "object number 73001 is listed twice"),
        (r#""partitions""#, r#""partition""#, "unknown field `partition`"),
        (r#""version": 1"#, r#""version": 2, "more": 1"#, "has version 2"),
        (r#""con_id": 3, "owner""#, r#""owner""#, "its con_id is 0, and the dictionary's is 3"),
        ("AL32UTF8", "JA16SJIS", "character set `JA16SJIS`"),
        ("2000", "178", "column STATE has a charset_id"),
        ("004e", "N", "column STATE has a default_hex"),
        ("Europe/Paris", "Europe/Pariss", "Europe/Pariss"),
    ] {
        let error = Dictionary::parse(sample().replace(right, wrong).as_bytes()).unwrap_err();
        assert!(error.message().contains(message) && error.next_step().is_some(), "{error}");
    }
}
