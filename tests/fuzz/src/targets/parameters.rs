//! Parameter files, and the expressions in them run on rows of every type.

use std::path::Path;
use std::sync::LazyLock;

use mapping::Mapper;
use params::{Params, Program, Selection};
use testkit::{TestChange, ddl, delete, insert, table, truncate, update};
use trail::Record;
use trail::model::Scn;

use super::assert_readable;
use crate::contents_in;

const TABLE: &str = "A.T(N NUMBER KEY, S VARCHAR2(40), C CHAR(4), D DATE, T TIMESTAMP(9), \
    Z TIMESTAMP(6) WITH TIME ZONE, F BINARY_DOUBLE, R RAW(9), Y INTERVAL YEAR TO MONTH, I INTERVAL DAY TO SECOND, \
    B BOOLEAN, L CLOB)";
const USUAL: &str = "12.5|240229é|ab  |2024-02-29 10:00:00|2024-05-01 10:00:00.123456789|\
    2024-05-01 10:00:00 +05:30|0.1|00ff|+01-02|+01 02:03:04.5|true|text";
const EXTREME: &str = "-1e125|9999-12-31 23:59:59|NULL|0001-01-01 00:00:00|9999-12-31 23:59:59.999999999|\
    2024-11-03 01:30:00 America/New_York|NaN|<unavailable>|-99-11|<absent>|false|<absent>";

pub(super) static CHANGES: LazyLock<[TestChange; 5]> = LazyLock::new(|| {
    let table = table(TABLE);
    [
        insert(&table, USUAL).token("TK", "1"),
        update(&table, USUAL, EXTREME),
        delete(&table, EXTREME),
        ddl(&table, "ALTER TABLE a.t ADD (x DATE)"),
        truncate(&table),
    ]
});

const FILES: [&str; 3] = [
    "EXTRACT e\nSETENV (A='b')\nMACRO #m PARAMS (#a) BEGIN n + #a END;\nENCRYPTTRAIL KEYNAME k\nEXTTRAIL aa, SIZE 1M\n\
     DDL INCLUDE OBJNAME a.* &\nEXCLUDE INSTR 'é'\nREPERROR (DEFAULT, DISCARD)\nTABLEEXCLUDE REGEX 'A\\.X[0-9]+'\n\
     TABLE \"A\".t*, TARGET b.*, KEYCOLS (n), FILTER (ON INSERT, #m(1) > 0 OR s = @NULL), TOKENS (t = '${A}');",
    "EXTRACT p\nRMTHOST h, MGRPORT 7809, COMPRESS\nRMTTRAIL ./dirdat/rt, MEGABYTES 5\nLOBS MAXSIZE 1 MB\n\
     REPORTCOUNT EVERY 5 MINUTES, RATE\nINSERTALLRECORDS\nTRIMSPACES\nTABLE a.t, COLSEXCEPT (l), WHERE (n > ?A);",
    "PORT 7809\nAUTORESTART ER *, RETRIES 3, WAITMINUTES 2\nPURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPDAYS 3\n\
     ACCESSRULE, PROG *, IPADDR 10.0.*, ALLOW\nLAGCRITICALMINUTES 5",
];

const EXPRESSIONS: [&str; 16] = [
    "@IF (n > 1 AND NOT s = @NULL OR f <> 0.1, -n * 3 / 7, n \\ 2 + 1e3)",
    "@EVAL (d < t, d, z >= '2024-01-01', t, BEFORE.d)",
    "@CASE (c, 'ab', y, 'c', i, @COLSTAT (MISSING))",
    "@VALONEOF (n, 1, 2) + @COLTEST (l, PRESENT, MISSING) + @RANGE (1, 3, s, z)",
    "@STRCAT (@BEFORE (s), @AFTER (z), r, b, @STRNCAT (s, 7, l, 1))",
    "@STREQ (s, c) + @STRCMP (s, l) + @STRNCMP (s, c, 2) + @STRFIND (s, 'é', 2) + @STRLEN (l)",
    "@STRUP (@STRTRIM (@STRSUB (@STREXT (s, 2, 7), '0', 'ßß', 'é', c)))",
    "@STRNUM (@NUMSTR ('-1.50'), RIGHTZERO, 9)",
    "@HEXTOBIN (@BINTOHEX (r))",
    "@DATE ('YY-DOY.FFFFFF DOWA DOW0 MMM CC', 'YYYY-MM-DD HH:MI:SS', d)",
    "@DATE ('JTS', 'YYMMDD', '240229', 'HHMISS', '235959')",
    "@DATE ('YYYY-MM-DD HH:MI:SS', 'JTS', 212581180800000000)",
    "@STRCAT (@DATE ('JUL', 'C', 86400), @DATE ('C', 'JUL', 2460432), @DATE ('DD', 'YYYYDOY', '2024366'))",
    "@DATEDIFF ('SS', d, t) + @DATEDIFF ('DD', z, '2024-05-01')",
    "@STRCAT (@GETENV ('GGHEADER', 'COMMITTIMESTAMP'), @GETENV ('TRANSACTION', 'CSN'), @TOKEN ('TK'))",
    "@STRCAT (@MASK (s, 2, 'é'), @REDACT (l))",
];

pub fn files() -> Vec<Vec<u8>> {
    let mut files = contents_in(&testkit::repository().join("dirprm"), "prm");
    files.extend(FILES.map(Vec::from));
    files.extend(testkit::outside_data("data/dirprm").iter().flat_map(|folder| contents_in(folder, "prm")));
    files
}

pub fn expressions() -> Vec<Vec<u8>> {
    EXPRESSIONS.map(Vec::from).into()
}

fn parse(text: &str, program: Program) -> Params {
    Params::parse(Path::new("/no-home"), Path::new("/no-home/f.prm"), text, program).unwrap()
}

pub fn read(input: &[u8]) -> bool {
    let mut text = params::decode_text(input, |line| line.to_string())
        .unwrap_or_else(|_| String::from_utf8_lossy(input).into_owned());
    // No input may lead to a file of this host.
    let upper = text.to_uppercase();
    if upper.contains("INCLUDE") || upper.contains("OBEY") {
        text = text.replace(['/', '\\'], "_");
    }
    let accepts = |program| {
        let params = parse(&text, program);
        params.findings.in_force();
        let selections = params.extract.outputs.iter().map(|output| &output.selection);
        selections.chain([&params.replicat.selection]).for_each(|selection| _ = map(selection));
        params.findings.check().is_ok()
    };
    [Program::Extract, Program::Replicat, Program::Manager].map(accepts).contains(&true)
}

pub fn evaluate(input: &[u8]) -> bool {
    let expression = String::from_utf8_lossy(input).replace([';', '\n'], " ");
    let text = format!("EXTTRAIL aa\nTABLE a.t, COLMAP (n = n, x = {expression});");
    let params = parse(&text, Program::Extract);
    params.findings.check().is_ok() && map(&params.extract.outputs[0].selection)
}

/// Says whether any change was handed on.
fn map(selection: &Selection) -> bool {
    let (mut mapper, transaction) = (Mapper::new(selection.clone(), "GROUP1"), testkit::transaction(1));
    let mut is_mapped = false;
    for given in &*CHANGES {
        let change = given.at(Scn(1005));
        let record =
            Record { transaction: &transaction, table: &given.table, change: &change, position: None };
        let mapped = mapper.map(record, |_, change| {
            change.before.into_iter().chain(change.after).for_each(assert_readable);
            Ok(())
        });
        is_mapped |= mapped.is_ok();
    }
    is_mapped
}
