//! All the SQL that the other tests send to the simulation goes before an independent grammar.

use std::process::Command;

use super::simulated::RECORD;

/// They are in Oracle's SQL Language Reference, and not in the grammar.
const MISSING_FROM_GRAMMAR: [&str; 1] = ["ALTER SYSTEM ARCHIVE LOG CURRENT"];

#[test]
fn every_statement_is_valid_pl_sql() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut others = Command::new(std::env::current_exe().unwrap());
    others.args(["live::", "--skip", "grammar"]).env(RECORD, file.path()).env_remove("REDOTRAIL_SEEDS");
    assert!(others.output().unwrap().status.success(), "another test of the live source fails");
    let statements = std::fs::read_to_string(file).unwrap();
    assert!(["START_LOGMNR", "AS OF SCN", "GRANT"].iter().all(|words| statements.contains(words)));
    let refused = testkit::refused_as_pl_sql(statements.split_terminator('\0'));
    assert_eq!(Vec::from_iter(refused), MISSING_FROM_GRAMMAR);
}
