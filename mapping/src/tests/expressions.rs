use params::expression::{FUNCTIONS, ITEMS};

use super::*;

fn sample() -> TestChange {
    let table = table(
        "APP.T(ID NUMBER KEY, N NUMBER, S VARCHAR2(20), PAD CHAR(5), NIL VARCHAR2(5), GONE NUMBER, ODD SDO_GEOMETRY, \
         AT TIMESTAMP, F BINARY_FLOAT, R RAW(4), Mixed VARCHAR2(5), Z1 TIMESTAMP WITH TIME ZONE, Z2 TIMESTAMP WITH TIME ZONE)",
    );
    let rest = "Größe 42|ab   |NULL|<absent>|<unavailable>|2024-02-29 13:04:05.25|0.1|C0FF|m|\
                2024-05-01 12:00:00+02:00|2024-05-01 11:00:00+00:00";
    update(&table, &format!("7|10|{rest}"), &format!("7|12.5|{rest}")).token("TKN-A", "x")
}

/// The value of an expression in the after image of [`sample`].
fn value_of(expression: &str) -> trail::Result<String> {
    let selection = replicat(&format!(
        "SETENV (SITE = 'north')\nMAP app.t, TARGET app.t, COLMAP (id = id, v = {expression});"
    ));
    Ok(try_map(&selection, &[sample()])?[0].split_once(" > 7|").unwrap().1.replace(" [TKN-A=x]", ""))
}

const CASES: &[(&str, &str)] = &[
    ("0.1 + 0.2", "0.3"),
    ("n * 1.22 - 1", "14.25"),
    ("@COMPUTE ((1 + 2) * -n)", "-37.5"),
    ("99999999999999999999999999999999999999 + 1", "100000000000000000000000000000000000000"),
    ("2 / 3", "0.66666666666666666666666666666666666667"),
    ("-2 / 3", "-0.66666666666666666666666666666666666667"),
    ("10 / 4", "2.5"),
    ("n \\ 5", "2.5"),
    ("10 - 3 - 2", "5"),
    ("n -1", "11.5"),
    ("n + nil", "NULL"),
    ("'5' * 2", "10"),
    ("n - @BEFORE (n)", "2.5"),
    ("BEFORE.n", "10"),
    ("@AFTER (n)", "12.5"),
    ("n > 9 AND n <= 12.50 AND n <> 1 AND NOT n < '12'", "1"),
    ("n = 1 OR n = 2 AND n = 3 OR n >= 12.5", "1"),
    ("nil = 'x'", "NULL"),
    ("nil = @NULL AND nil = '' AND nil = @PRESENT AND s <> @NULL AND gone = @ABSENT", "1"),
    ("gone = 1 OR n > 0", "1"),
    ("gone = @PRESENT AND gone > 1", "0"),
    ("pad = 'ab' AND f = 0.1 AND r = 'C0FF' AND z1 < z2", "1"),
    ("at > '2024-02-29' AND at < '2024-02-29:13:04:06'", "1"),
    ("@STRCAT (mixed, \"Mixed\", 'it''s', nil, n, ' ', at)", "mmit's12.5 2024-02-29 13:04:05.25"),
    ("gone + 1", "<absent>"),
    ("@STRUP (odd)", "<unavailable>"),
    ("@IF (n > 100, 'big', n)", "12.5"),
    ("@IF (@COLTEST (gone, PRESENT), gone, @COLSTAT (MISSING))", "<absent>"),
    ("@IF (nil > 1, 1, @COLSTAT (NULL))", "NULL"),
    (
        "@COLTEST (nil, NULL) + @COLTEST (gone, NULL, MISSING) + @COLTEST (odd, INVALID) + @COLTEST (nil, PRESENT)",
        "3",
    ),
    ("@EVAL (n > 20, 'a', n > 10, 'b', 'c')", "b"),
    ("@EVAL (n > 20, 'a')", "<absent>"),
    ("@CASE (id, 1, 'one', 7, 'seven', 'many')", "seven"),
    ("@CASE (s, 'x', 1, 0)", "0"),
    ("@VALONEOF (id, 5, 7) * 10 + @VALONEOF (nil, 'a')", "10"),
    ("@STRNCAT (s, 3, pad, 1)", "Gröa"),
    ("@STREQ (pad, 'ab') + @STREQ (nil, '') + @STREQ (s, 'x')", "2"),
    ("@STRCMP ('a', 'b')", "-1"),
    ("@STRNCMP ('abc', 'abd', 2)", "0"),
    ("@STRFIND (s, 'e 4')", "5"),
    ("@STRFIND ('abab', 'ab', 2) + @STRFIND (s, 'x')", "3"),
    ("@STREXT (s, 3, 4)", "öß"),
    ("@STREXT (s, 30, 40)", "NULL"),
    ("@STRLEN (s)", "8"),
    ("@STRUP (s)", "GRÖSSE 42"),
    ("@STRCAT (@STRTRIM (' a '), @STRLTRIM (' b '), @STRRTRIM (' c '), '.')", "ab  c."),
    ("@STRSUB ('abba', 'a', 'b', 'bb', '-')", "b-b"),
    ("@NUMSTR (' 0012.50 ')", "12.5"),
    (
        "@STRCAT (@STRNUM (-7, RIGHTZERO, 4), @STRNUM (7, RIGHT, 2), @STRNUM (7, LEFTSPACE, 2), @STRNUM (n, LEFT))",
        "-007 77 12.5",
    ),
    ("@BINTOHEX ('A')", "41"),
    ("@HEXTOBIN ('c0ff')", "C0FF"),
    (
        "@DATE ('DD-MMM-YY DOWA DOW0 DOW1 DOY HH:MI:SS.FFF', 'YYYY-MM-DD', at)",
        "29-FEB-24 Thu 4 5 060 13:04:05.250",
    ),
    ("@DATE ('YYYY-MM-DD HH', 'YYMMDD', 50102, 'HH', '23')", "2005-01-02 23"),
    ("@DATE ('YYYY-MM-DD', 'CC', 19, 'YYDOY', '04366')", "1904-12-31"),
    ("@DATE ('C', 'YYYY-MM-DD:HH:MI:SS', '2001-09-09 01:46:40')", "1000000000"),
    ("@DATE ('JUL', 'YYYYMMDD', '20000101')", "2451545"),
    ("@DATE ('YYYY-MM-DD HH:MI:SS.FFFFFF', 'JTS', 211813488000000001)", "2000-01-01 12:00:00.000001"),
    ("@DATE ('YYYY', 'YYYY', nil)", "NULL"),
    ("@DATEDIFF ('DD', '2024-02-28 23:00:00', at)", "1"),
    ("@DATEDIFF ('SS', at, '2024-02-29 13:04:00')", "-5"),
    ("@DATENOW () > '2024-01-01'", "1"),
    ("@TOKEN ('tkn-a')", "x"),
    ("@TOKEN (\"NONE\")", "NULL"),
    ("@GETENV ('TOKEN', 'TKN-A')", "x"),
    ("@GETENV ('OSVARIABLE', 'SITE')", "north"),
    ("@GETENV ('GGHEADER', 'COMMITTIMESTAMP')", "2024-05-01 10:00:01.000000"),
    ("@GETENV (\"GGHEADER\", \"OPTYPE\")", "SQL COMPUPDATE"),
    ("@GETENV ('GGHEADER', 'TABLENAME')", "APP.T"),
    ("@GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR')", "AFTER"),
    (
        "@STRCAT (@GETENV ('TRANSACTION', 'XID'), ' ', @GETENV ('TRANSACTION', 'CSN'), ' ', @GETENV ('RECORD', 'RSN'))",
        "1.1.1 1010 1005",
    ),
    ("@STRCAT (@GETENV ('TRANSACTION', 'USERNAME'), @GETENV ('DBENVIRONMENT', 'DBNAME'))", "APPORCL"),
    ("@GETENV ('RECORD', 'FILESEQNO') * 1000 + @GETENV ('RECORD', 'FILERBA')", "41520"),
    ("@GETENV ('GGENVIRONMENT', 'GROUPNAME')", "GROUP1"),
    (
        "@GETENV ('LAG', 'MSEC') > @GETENV ('LAG', 'SEC') AND @GETENV ('LAG', 'SEC') > @GETENV ('LAG', 'MIN')",
        "1",
    ),
    ("@DATE ('CC', 'JTS', @GETENV ('JULIANTIMESTAMP'))", "20"),
    ("@RANGE (1, 1)", "1"),
    ("@MASK (s)", "****e 42"),
    ("@MASK (n, 0, '#')", "####"),
    ("@MASK (mixed)", "*"),
    ("@REDACT (s)", "[REDACTED]"),
    ("@REDACT (nil)", "NULL"),
];

#[test]
fn each_expression_gives_its_value() {
    for (expression, expected) in CASES {
        assert_eq!(
            value_of(expression).map_err(|error| error.to_string()).as_deref(),
            Ok(*expected),
            "{expression}"
        );
    }
    // @HASH needs a key file, and has tests of its own.
    for name in FUNCTIONS.iter().map(|function| function.name()).filter(|name| *name != "@HASH") {
        assert!(
            CASES.iter().any(|(expression, _)| expression.contains(&format!("{name} ("))),
            "{name} has no case"
        );
    }
}

#[test]
fn each_item_of_the_environment_has_the_type_of_its_column() {
    for item in ITEMS {
        let [group, name] = [item.group, item.names].map(|names| names.split('|').next().unwrap());
        let selection = replicat(&format!("MAP app.t, COLMAP (id = id, v = @GETENV ('{group}', '{name}'));"));
        let is_number = target(&selection, &sample().table).columns[1].data_type.to_string() == "NUMBER";
        let value = value_of(&format!("@GETENV ('{group}', '{name}')")).unwrap();
        assert!(!is_number || value == "NULL" || value.parse::<u64>().is_ok(), "{group} {name}: {value}");
    }
}

#[test]
fn a_value_that_does_not_fit_stops_without_being_shown() {
    for (expression, cause) in [
        ("n / (id - 7)", "divided by zero"),
        ("s + 1", "must be a number"),
        ("@STREXT (s, -1, 2)", "whole number"),
        ("@STRNUM (n, RIGHT, 2)", "does not fit"),
        ("@HEXTOBIN (s)", "hexadecimal"),
        ("@DATE ('YYYY', 'YYYYMMDD', '20230229')", "does not fit"),
        ("@DATE ('YYYY', 'YYYYMMDD', s)", "does not fit"),
        ("@DATE ('YYYY', 'C', 99999999999999999)", "does not fit"),
        ("at > s", "must be a time"),
        ("n + gone", "needs GONE, which the redo did not log"),
    ] {
        let error = value_of(expression).unwrap_err().to_string();
        assert!(
            error.starts_with("t.prm:3: update of APP.T: the expression for V") && error.contains(cause),
            "{error}"
        );
        assert!(!error.contains("Größe") && !error.contains("12.5"), "{error}");
    }
}

#[test]
fn a_wrong_expression_is_refused_with_what_was_meant() {
    let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    let long = format!("1{}", " + 1".repeat(5000));
    for (expression, reason) in [
        ("@STRCATT (a, b)", "did you mean @STRCAT?"),
        ("@IF (a, b)", "does not take 2 argument(s) (it is written @IF (condition, a, b))"),
        ("@GETENV ('GGHEADER', 'OPTYP')", "did you mean OPTYPE?"),
        ("@COLTEST (a, PRESNT)", "did you mean PRESENT?"),
        ("@RANGE (3, 2)", "no share 3 of 2"),
        ("@DATE ('YYYY', 'TTS', a)", "`TTS` begins with none of"),
        ("@GETVAL (p.x)", "needs a database"),
        ("a < @NULL", "only with = or <>"),
        ("a +", "expected a column, a number"),
        ("1.2.3", "not a number"),
        (&deep, "levels deep"),
        (&long, "levels deep"),
    ] {
        let refusal = refusal(Program::Extract, &format!("EXTTRAIL aa\nTABLE a.b, FILTER ({expression});"));
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn times_in_the_repeated_hour_are_compared_by_their_abbreviations_and_never_by_a_guess() {
    let times = table("APP.T(ID NUMBER KEY, A TIMESTAMP WITH TIME ZONE, B TIMESTAMP WITH TIME ZONE)");
    let selection = replicat("MAP app.t, TARGET app.t, FILTER (a > b), COLS (id);");
    let passes = |zone: &str| {
        let row = format!("1|2024-10-27 02:10:00 Europe/Berlin{zone}|2024-10-27 00:50:00+00:00");
        try_map(&selection, &[insert(&times, &row)]).map(|changes| changes.len())
    };
    assert_eq!([" CET", " CEST"].map(|zone| passes(zone).unwrap()), [1, 0]);
    assert!(passes("").unwrap_err().message().contains("showed that time twice"));
}
