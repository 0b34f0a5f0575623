//! JSON, delimited text and XML.

use std::sync::Arc;

use testkit::{delete, insert, table, truncate, update};
use trail::model::TableDef;

use super::Bench;
use crate::format::Destination;

const BARE: &str = "format.release=21c";

fn people() -> Arc<TableDef> {
    table("S.T(ID NUMBER KEY, N VARCHAR2(9), D DATE)")
}

#[test]
fn json_has_goldengates_members_in_their_order() {
    let change = update(&people(), "1|a", "1|NULL|2024-01-02 03:04:05").token("R", "x\"");
    let head = r#"{"table":"S.T","op_type":"U","op_ts":"2024-05-01 10:00:01.000000","current_ts":"2024-05-01T10:00:05.123000","pos":"00000000430000001500","#;
    for (properties, rest) in [
        ("format=json", r#""before":{"ID":1,"N":"a"},"after":{"ID":1,"N":null,"D":"2024-01-02 03:04:05"}}"#),
        (
            "format=json topicName=t",
            r#""before":{"ID":"1","N":"a"},"after":{"ID":"1","N":null,"D":"2024-01-02:03:04:05"}}"#,
        ),
        (
            "format=json format.flatten=true format.omitNullValues=true format.jsonDelimiter=CDATA[\\n]",
            "\"before.ID\":1,\"before.N\":\"a\",\"after.ID\":1,\"after.D\":\"2024-01-02 03:04:05\"}\n",
        ),
        (
            "format=json_row format.includePrimaryKeys=true includeTokens=true",
            r#""primary_keys":["ID"],"tokens":{"R":"x\""},"ID":1,"N":null,"D":"2024-01-02 03:04:05"}"#,
        ),
    ] {
        assert_eq!(Bench::of(properties).text(&change), format!("{head}{rest}"));
    }
    assert_eq!(Bench::of(&format!("format=json {BARE}")).text(&truncate(&people())), "{}");
}

#[test]
fn every_type_has_an_exact_spelling() {
    let table = table(
        "S.T(A NUMBER, B BINARY_DOUBLE, C BINARY_FLOAT, D TIMESTAMP(3), E TIMESTAMP(6) WITH TIME ZONE, \
         F TIMESTAMP(6) WITH TIME ZONE, G INTERVAL YEAR TO MONTH, H INTERVAL DAY TO SECOND, I BLOB, J BOOLEAN)",
    );
    let row = "1234567890123456789012345678901234567.8|-inf|0.1|2024-01-02 03:04:05.5|2024-01-02 03:04:05 -03:30|\
               2024-01-02 03:04:05 Europe/Berlin|-01-02|+3 04:05:06.7|00FF|true";
    assert_eq!(
        Bench::of(&format!("format=json_row {BARE}")).text(&insert(&table, row)),
        r#"{"A":1234567890123456789012345678901234567.8,"B":"-Infinity","C":0.1,"D":"2024-01-02 03:04:05.500000000","E":"2024-01-02 03:04:05.000000000 -03:30","F":"2024-01-02 03:04:05.000000000 Europe/Berlin","G":"-1-02","H":"+3 04:05:06.700000000","I":"AP8=","J":true}"#
    );
}

#[test]
fn metacolumns_are_named_and_ordered_by_their_template() {
    let bench = Bench::of(
        "format=json goldengate.userexit.timestamp=UTC+5:30 format.deleteOpKey=X format.iso8601Format=false \
         format.metaColumnsTemplate=${OpType[op]},${schema},${timestamp},${currenttimestamp[now]},${csn},${xid},\
         ${opseqnonumber},${rba},${txind},${token.R[r]},${static.eu[site]},${table[before]}",
    );
    assert_eq!(
        bench.text(&delete(&people(), "1").token("R", "x")),
        r#"{"op":"X","schema":"S","timestamp":"2024-05-01 15:30:01.000000","now":"2024-05-01 10:00:05.123000","csn":"1010","xid":"1.1.1","opseqnonumber":0,"rba":"1500","txind":"W","r":"x","site":"eu","before_2":"T","before":{"ID":1}}"#
    );
}

#[test]
fn pretty_json_leaves_strings_alone() {
    let text = Bench::of(&format!("format=json format.prettyPrint=true {BARE}"))
        .text(&insert(&people(), r#"1|{,\"}\"#));
    assert_eq!(text, "{\n    \"after\":{\n        \"ID\":1,\n        \"N\":\"{,\\\\\\\"}\\\\\"\n    }\n}");
}

#[test]
fn a_key_update_is_handled_as_the_user_chose() {
    let moved = update(&people(), "1|a|NULL", "2|a|NULL");
    let bench = |choice: &str| {
        Bench::of(&format!(
            "format.fieldDelimiter=| format.metaColumnsTemplate=${{optype}} format.pkUpdateHandling={choice}"
        ))
    };
    assert_eq!(bench("update").text(&moved), "U|2|a|NULL\n");
    assert_eq!(bench("delete-insert").text(&moved), "D|1|a|NULL\nI|2|a|NULL\n");
    assert!(bench("delete-insert").fault(&update(&people(), "1|a", "2|a")).contains("inserted anew"));
    assert!(bench("abend").fault(&moved).contains("format.pkUpdateHandling to delete-insert"));
    assert_eq!(bench("abend").text(&update(&people(), "1|a", "1|b")), "U|1|b|\n");
}

#[test]
fn delimited_text_has_goldengates_fields() {
    let head = "S.T|2024-05-01 10:00:01.000000|2024-05-01T10:00:05.123000|00000000430000001500";
    let bench = |more: &str| Bench::of(&format!("format.fieldDelimiter=| {more}"));
    let change = insert(&people(), "8|NULL").token("a", "1").token("b", "2");
    assert_eq!(bench("mode=tx").text(&change), format!("I|{head}|8|NULL|\n"));
    assert_eq!(bench("mode=tx").text(&truncate(&people())), format!("T|{head}|||\n"));
    let named =
        bench("includeTokens=true format.includeColumnNames=true format.missingValueRepresentation=?");
    assert_eq!(named.text(&change), format!("I|{head}|a=1,b=2|ID|8|N|NULL|D|?\n"));
    assert_eq!(
        bench("format=delimitedtext_op").text(&update(&people(), "1|a", "1|b")),
        format!("U|{head}|1|1|a|b||\n")
    );
}

#[test]
fn a_delimited_value_is_quoted_only_if_it_would_be_misread() {
    let table = table("S.T(N CLOB)");
    for (options, value, line) in [
        ("mode=op", "a\"b~c", "a\"b~c"),
        ("mode=op", "a~~b", "\"a~~b\""),
        ("mode=op", "a~", "\"a~\""),
        ("mode=op", "a\r\"", "\"a\r\"\"\""),
        ("mode=op", "\"a", "\"\"\"a\""),
        ("mode=op", "", "\"\""),
        ("format.nullValueRepresentation=nil", "nil", "\"nil\""),
        ("format.wrapStringsInQuotes=true", "a", "\"a\""),
        ("format.quoting=none", "a~~b", "a~~b"),
        ("gg.contentreplaceregex=[~\\n] gg.contentreplacestring=CDATA[_]", "a~~\nb", "a___b"),
    ] {
        let bench = Bench::of(&format!("format.fieldDelimiter=~~ {BARE} {options}"));
        assert_eq!(bench.text(&insert(&table, value)), format!("{line}\n"), "{options}");
    }
}

#[test]
fn another_character_set_never_substitutes() {
    let (table, bench) = (table("S.T(N CLOB)"), |name| Bench::of(&format!("format.encoding={name} {BARE}")));
    assert_eq!(bench("ISO-8859-1").encode(&insert(&table, "é")).unwrap(), b"\xe9\n");
    assert_eq!(bench("Shift_JIS").encode(&insert(&table, "あ")).unwrap(), b"\x82\xa0\n");
    assert!(bench("ISO-8859-1").fault(&insert(&table, "€")).contains("no U+20AC"));
    assert!(bench("Shift_JIS").fault(&insert(&table, "😀")).contains("no U+1F600"));
}

#[test]
fn xml_has_goldengates_elements() {
    let bench = Bench::of("format=xml format.prettyPrint=true format.includeProlog=true includeTokens=true");
    let expected = "<?xml version='1.0' encoding='UTF-8'?>
<operation table='S.T' type='U' ts='2024-05-01 10:00:01.000000' current_ts='2024-05-01T10:00:05.123000' pos='00000000430000001500' numCols='3'>
 <col name='ID' index='0'>
   <before missing='true'/>
   <after><![CDATA[1]]></after>
 </col>
 <col name='N' index='1'>
   <before><![CDATA[a]]></before>
   <after isNull='true'/>
 </col>
 <col name='D' index='2'>
   <missing/>
 </col>
 <tokens>
   <token>
     <Name><![CDATA[R]]></Name>
     <Value><![CDATA[x]]></Value>
   </token>
 </tokens>
</operation>";
    assert_eq!(bench.text(&update(&people(), "<absent>|a", "1|NULL").token("R", "x")), expected);
}

#[test]
fn xml_keeps_text_from_becoming_markup() {
    let (bench, table) =
        (Bench::to(Destination::Files, &format!("format=xml {BARE}")), table("S.T(<'& CLOB)"));
    assert_eq!(
        bench.text(&insert(&table, "]]>\r\n")),
        "<operation numCols='1'><col name='&lt;&apos;&amp;' index='0'><before missing='true'/><after><![CDATA[]]]]>\
         <![CDATA[>]]>&#13;<![CDATA[]]>&#10;<![CDATA[]]></after></col></operation>\n"
    );
    assert!(bench.fault(&insert(&table, "a\0")).contains("gg.contentreplaceregex"));
}

#[test]
fn a_templates_current_time_has_a_blank_unless_iso_is_asked_for() {
    let template =
        "format=json format.metaColumnsTemplate=${currenttimestamp[a]},${currenttimestampiso8601[b]}";
    for (option, separator) in [("", ' '), (" format.iso8601Format=true", 'T')] {
        let text = Bench::of(&format!("{template}{option}")).text(&testkit::truncate(&people()));
        assert_eq!(
            text,
            format!(r#"{{"a":"2024-05-01{separator}10:00:05.123000","b":"2024-05-01T10:00:05.123001"}}"#)
        );
    }
}

#[test]
fn gg_format_timestamp_spells_the_times_of_columns() {
    let table = testkit::table("S.T(D DATE, T TIMESTAMP(6), Z TIMESTAMP(0) WITH TIME ZONE, B DATE)");
    let row = testkit::insert(
        &table,
        "2024-05-01 10:00:00|2024-05-01 10:00:00.25|2024-05-01 10:00:00 +02:00|-0044-03-15 00:00:00",
    );
    let text = Bench::of("format=json_row gg.format.timestamp=dd.MM.yyyy'T'HH:mm:ss.SSS").text(&row);
    let expected = r#""D":"01.05.2024T10:00:00.000","T":"01.05.2024T10:00:00.250","Z":"01.05.2024T10:00:00.000 +02:00","B":"-0044-03-15 00:00:00"}"#;
    assert!(text.ends_with(expected), "{text}");
}
