//! Tests of the language as its users write it.

use std::path::Path;

use trail::TrailPath;
use trail::model::TableName;

use crate::{End, Every, Params, Program, Verdict};

const NO_HOME: &str = "/no-home";

fn parse(program: Program, text: &str) -> Params {
    Params::parse(Path::new(NO_HOME), Path::new("t.prm"), text, program).unwrap()
}

#[track_caller]
fn load(program: Program, text: &str) -> Params {
    let params = parse(program, text);
    params.findings.check().unwrap_or_else(|error| panic!("{error}"));
    params
}

/// What the file refuses, as it is printed.
#[track_caller]
fn refusal(program: Program, text: &str) -> String {
    parse(program, text).findings.check().expect_err("the file is accepted").message().to_owned()
}

#[test]
fn a_one_off_replicat_gives_its_settings() {
    let params = load(
        Program::Replicat,
        "-- a load\nSPECIALRUN\nEND RUNTIME\nEXTFILE ./dirdat/initld\n--\n\
         TARGETDB LIBFILE libggjava.so SET property=dirprm/kafka.props\n\
         ReportCount EVERY 1 MINUTES, RATE\nGROUPTRANSOPS 10000\nMAP ggtest.* ,TARGET bdtest.*;",
    );
    let replicat = params.replicat;
    assert!(replicat.special_run && replicat.selection.selects(&TableName::new("GGTEST", "T")));
    assert_eq!((replicat.end, replicat.group_ops), (Some(End::Runtime), Some(10_000)));
    assert_eq!(replicat.input, Some(TrailPath::Single("/no-home/dirdat/initld".into())));
    assert_eq!(replicat.target.unwrap(), crate::Target::Handlers("/no-home/dirprm/kafka.props".into()));
    assert_eq!(params.report_count.unwrap().every, Every::Time(std::time::Duration::from_secs(60)));
}

#[test]
fn a_table_goes_to_the_trail_above_it() {
    let text = "EXTTRAIL aa, SIZE 64KiB\nTABLE a.*;\nTABLEEXCLUDE a.x\nEXTTRAIL bb\nTABLE b.*; TABLE a.x;";
    let outputs = load(Program::Extract, text).extract.outputs;
    let selected = |index: usize| {
        [("A", "T"), ("A", "X"), ("B", "T")]
            .map(|(owner, name)| outputs[index].selection.selects(&TableName::new(owner, name)))
    };
    assert_eq!([selected(0), selected(1)], [[true, false, false], [false, true, true]]);
    assert_eq!([outputs[0].roll_size, outputs[1].roll_size], [Some(65_536), None]);
}

/// The statements as they were understood.
#[track_caller]
fn understood(text: &str) -> String {
    load(Program::Extract, &format!("EXTTRAIL aa\n{text}")).findings.in_force().replace("EXTTRAIL aa\n", "")
}

#[test]
fn comments_continuations_macros_and_variables_are_resolved() {
    for (text, expected) in [
        ("COMMENT it's one\n-- two &\nTABLE a.b; -- three", "TABLE a.b\n"),
        (
            "DDL &\n INCLUDE MAPPED &\n\n EXCLUDE INSTR '--'\nTABLE a.b, COLS (x,&\n y);",
            "DDL INCLUDE MAPPED  EXCLUDE INSTR '--'\nTABLE a.b, COLS (x, y)\n",
        ),
        (
            "MACRO #t PARAMS (#n, #c) BEGIN TABLE a.#n, COLS (#c); END;\n#T (b, {x, y})",
            "MACRO #t\nTABLE a.b, COLS (x, y)\n",
        ),
        (
            "MACROCHAR $\nMACRO $f BEGIN x = '$f()' END;\nMACRO $g BEGIN WHERE ($f()) END;\nTABLE c##a.b, $g();",
            "MACROCHAR $\nMACRO $f\nMACRO $g\nTABLE c##a.b, WHERE (x = '$f()')\n",
        ),
        (
            "SETENV (OWNER_SID = hr)\nTABLE ${OWNER_SID}.b, WHERE (x = '${OWNER_SID}');",
            "SETENV (OWNER_SID = hr)\nTABLE hr.b, WHERE (x = '${OWNER_SID}')\n",
        ),
    ] {
        assert_eq!(understood(text), expected);
    }
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let text = "-- caf\u{e9}\r\nEXTTRAIL\taa\r\nTABLE a.\"\u{e9}\";\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        let params = load(Program::Extract, &crate::decode_text(&bytes, |line| line.to_string()).unwrap());
        assert!(params.extract.outputs[0].selection.selects(&TableName::new("A", "\u{e9}")));
    }
}

#[test]
fn text_from_a_web_page_or_a_word_processor_is_read_or_its_fault_is_named() {
    let plain = "TABLE a.b, WHERE (x = 'a')\n";
    for text in [
        "\u{a0}\u{a0}TABLE a.b, WHERE (x = 'a');\u{a0}",
        "\u{200b}TABLE a.b, WHERE (x = 'a')\u{200b};\u{200b}",
        "\u{feff}COMMENT of a second file\n\u{c}\nTABLE a.b, WHERE (x = 'a');;",
    ] {
        assert_eq!(understood(text), plain);
    }
    for (text, phrase) in [
        ("EXTTRAIL “dirdat/aa”", "a word processor has changed this quote"),
        ("TABLE a.b, WHERE (x = ‘a’);", "a word processor has changed this quote"),
        ("TABLE “A”.b;", "a word processor has changed this quote"),
        ("– the trail", "comments begin with two hyphens"),
        ("GGSCI (db1) 2> view params ext", "a prompt that was copied"),
    ] {
        let refusal = refusal(Program::Extract, text);
        assert!(refusal.starts_with("t.prm:1") && refusal.contains(phrase), "{refusal}");
    }
}

#[test]
fn included_files_and_globals_are_read_and_a_cycle_is_an_error() {
    let home = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(home.path().join(name), text).unwrap();
    write("GLOBALS", "TRAIL_SEQLEN_9D");
    write("main.prm", "OBEY ./lib.inc\nEXTTRAIL aa\n#all()");
    write("lib.inc", "INCLUDE /old/host/dirprm/macros.mac");
    write("macros.mac", "MACRO #all BEGIN TABLE a.*; END;");
    let load = || Params::load(home.path(), &home.path().join("main.prm"), Program::Extract);
    let params = load().unwrap();
    assert!(params.extract.outputs[0].selection.selects(&TableName::new("A", "B")));
    assert_eq!(params.digits, trail::Digits::Nine);

    write("macros.mac", "\nINCLUDE lib.inc");
    let error = load().err().unwrap().to_string();
    assert!(error.contains("macros.mac:2: INCLUDE") && error.contains("includes itself"), "{error}");
}

#[test]
fn one_run_shows_each_fault_with_its_line_a_caret_and_the_nearest_word() {
    let text = "EXTTRAIL aa\nGETTRUNCATE\nTABLE a.b,\n  COLSEXCPT (x);\nTABLE a.c\nTABLE a.d, SQLEXEC (ID x);\nUSRID me, PASSWORD hunter2";
    assert_eq!(
        refusal(Program::Extract, text),
        "\
t.prm:2: GETTRUNCATE: no such parameter is known; did you mean GETTRUNCATES?
  2 | GETTRUNCATE
    | ^^^^^^^^^^^
t.prm:4: TABLE: expected one of the parameter's options; did you mean COLSEXCEPT?
  4 |   COLSEXCPT (x)
    |   ^^^^^^^^^
t.prm:5: TABLE: the statement must end with a semicolon
  5 | TABLE a.c
    |          ^
t.prm:6: TABLE is refused: SQLEXEC: it needs a database to run SQL in; join downstream
  6 | TABLE a.d, SQLEXEC (ID x)
    |            ^^^^^^^
t.prm:7: USRID: no such parameter is known; did you mean USERID?
  7 | USRID ********
    | ^^^^^"
    );
}

#[test]
fn what_protects_or_selects_data_is_never_passed_over() {
    for (program, text, reason) in [
        (Program::Extract, "EXTTRAIL aa\nENCRYPTTRAIL\nTABLE a.b;", "must stand above the trail"),
        (
            Program::Extract,
            "EXTTRAIL aa\nTRANLOGOPTIONS DBLOGREADER, EXCLUDETAG 00\nTABLE a.b;",
            "use EXCLUDEUSER",
        ),
        (Program::Extract, "EXTTRAIL aa\nDDLOPTIONS REPORT, IGNOREAPPLOPS\nTABLE a.b;", "IGNOREAPPLOPS"),
        (
            Program::Replicat,
            "TARGETDB LIBFILE ggjava.dll\nSOURCEDEFS x.def OVERRIDE\nMAP a.b;",
            "none can replace them",
        ),
        (
            Program::Replicat,
            "TARGETDB LIBFILE ggjava.dll\nREPERROR (DEFAULT, TRANSDISCARD)\nMAP a.b;",
            "TRANSDISCARD is not supported",
        ),
        (Program::Replicat, "USERID me, PASSWORD hunter2\nMAP a.b;", "no target here, Oracle"),
    ] {
        let refusal = refusal(program, text);
        assert!(refusal.contains(reason) && !refusal.contains("hunter2"), "{refusal}");
    }
    let params =
        load(Program::Replicat, "TARGETDB LIBFILE ggjava.dll\nUSERID me, PASSWORD hunter2\nMAP a.b;");
    assert!(params.findings.in_force().contains("USERID me, PASSWORD ********  -- no-effect"));
}

#[test]
fn property_files_follow_javas_rules() {
    let text = "! one\n# two\\\nA.b : x\\\n   y \nc=1\nC 2\nd\\=e=\\u00e9\\t!\nf=CDATA[ \\n]\ngg.classpath=x\nnmae=3";
    let properties = crate::Properties::parse(Path::new("t.props"), text);
    let root = properties.scope("");
    let values = ["a.B", "c", "d=e", "f", "name"].map(|key| root.text(key));
    assert_eq!(values, [Some("xy"), Some("2"), Some("é\t!"), Some(" \n"), None]);
    let findings = properties.finish();
    let idle: Vec<_> = findings
        .iter()
        .filter(|found| found.verdict == Verdict::NoEffect)
        .map(|found| found.place.line)
        .collect();
    assert_eq!(idle, [5, 9]);
    assert!(
        findings
            .check()
            .unwrap_err()
            .message()
            .starts_with("t.props:10: nmae is refused: no such property is known here; did you mean name?")
    );
}

#[test]
fn only_stars_and_question_marks_are_wildcards() {
    for (pattern, matching, other) in [
        ("a**b", "A/.B", "ABC"),
        ("*a?c*", "AAÖC", "AC"),
        (r#""[a-z]*""#, "[a-z]1", "a1"),
        (r#""[!]\**""#, "[!]*1", "[!]1"),
        (r#""a\?\\""#, r"a?\", r"ab\"),
    ] {
        let selection = crate::Selection::from_patterns(&[format!("app.{pattern}")]).unwrap();
        let selected = [matching, other].map(|name| selection.selects(&TableName::new("APP", name)));
        assert_eq!(selected, [true, false], "{pattern}");
    }
}
