//! One test for each way in which live capture begins, goes on or stops.

use extract::group::Begin;
use trail::model::{Scn, UtcTime};
use trail::{CapturedFrom, Seqno, TrailPath};

use super::Site;
use super::doctor::neglected_database;
use super::replay::Values;
use super::simulated::engine::Engine;
use super::simulated::tables::{Table, Type, row_id};
use super::simulated::views::{CONTAINER, time_at};
use super::simulated::{Fault, Simulated};
use crate::live::{DbLogin, LoggedColumns};

pub(super) const ALL: &str = "TABLE RT.*;";

impl Engine {
    pub(super) fn put(&mut self, session: usize, table: &str, id: u32) -> &mut Self {
        let row = Values::from([("ID".into(), id.to_string()), ("NOTE".into(), format!("at {}", self.scn))]);
        self.change(session, self.table(table), id, Some(row));
        self
    }

    pub(super) fn commit(&mut self, session: usize) -> &mut Self {
        self.end(session, true);
        self
    }

    pub(super) fn switch_logs(&mut self, times: usize) -> &mut Self {
        (0..times).for_each(|_| self.archive_all());
        self
    }
}

/// Tables A and B, each with row 1.
pub(super) fn database() -> Simulated {
    let database = Simulated::new(1);
    for name in ["A", "B"] {
        let engine = &mut database.state().engine;
        engine.create(Table::new(name, &[("NOTE", Type::Text)], &["ID"]));
        engine.put(1, name, 1).commit(1);
    }
    database
}

pub(super) fn records(site: &Site) -> Vec<String> {
    site.replay("dirdat/or").records
}

#[test]
fn it_begins_now_with_the_whole_of_each_open_transaction_in_every_kind_of_database() {
    for (is_cdb, login, container) in
        [(false, "SIM", ""), (true, "CDB$ROOT", CONTAINER), (true, CONTAINER, CONTAINER)]
    {
        let (database, site) = (database(), Site::new(&format!("SOURCECATALOG {CONTAINER}\nTABLE RT.A;")));
        database.state().is_cdb = is_cdb;
        database.state().login_container = login;
        database.state().engine.put(2, "A", 2).switch_logs(4).put(1, "A", 3).commit(1);
        site.run(&database);
        database.state().engine.put(2, "B", 4).put(2, "A", 4).commit(2);
        site.run(&database);
        assert_eq!(records(&site), ["insert A 2", "insert A 4"]);
        assert_eq!(site.replay("dirdat/or").containers, [container]);
        assert!(
            database
                .state()
                .statements
                .iter()
                .any(|sql| sql.contains("V$LOGMNR_CONTENTS") && sql.contains("TABLE_NAME LIKE 'A'"))
        );
    }
}

#[test]
fn a_beginning_in_the_past_looks_back_for_the_start_of_what_commits_after_it() {
    let database = database();
    let scn = {
        let engine = &mut database.state().engine;
        let scn = engine.switch_logs(1).put(2, "A", 2).switch_logs(4).put(1, "A", 3).commit(1).scn + 1;
        engine.put(2, "A", 4).commit(2).switch_logs(3);
        scn
    };
    let time = UtcTime::parse(&format!("{}+02:00", time_at(scn)), &jiff::tz::TimeZone::UTC).unwrap();
    for begin in [Begin::Scn(Scn(scn)), Begin::Time(time), Begin::Now(time)] {
        let mut site = Site::new(ALL);
        site.checkpoint.begin = begin;
        site.run(&database);
        assert_eq!(records(&site), ["insert A 2", "insert A 4"], "{begin:?}");
        let trail = TrailPath::Series(site.home().path("dirdat/or"));
        let reach = CapturedFrom::at_first_commit(&*trail::disk::os(), &trail, Seqno(0)).unwrap();
        assert_eq!(reach, matches!(begin, Begin::Scn(_)).then_some(CapturedFrom(Scn(scn))));
    }
    database.state().engine.logs[0][..2].iter_mut().for_each(|log| log.is_deleted = true);
    Site::new(&format!("BEGIN SCN {scn}\n{ALL}"))
        .stops(&database, &["began in a log that is gone", "READFROM"]);
    let site = Site::new(&format!("BEGIN SCN {scn}\nLOGMINER READFROM {}\n{ALL}", scn - 3));
    site.run(&database);
    assert_eq!(records(&site), ["insert A 4"]);
}

#[test]
fn a_missing_log_stops_the_group_until_it_is_restored() {
    for (is_known_to_be_gone, phrases) in [
        (true, ["thread 1 lacks sequence 2, for SCN", "RESTORE"]),
        (false, ["thread 1, sequence 2", "ORA-01284"]),
    ] {
        let (database, site) = (database(), Site::new(ALL));
        site.run(&database);
        database.state().engine.switch_logs(1).put(1, "A", 2).commit(1).switch_logs(4);
        let set_gone = |is_gone| {
            let log = &mut database.state().engine.logs[0][1];
            (log.is_deleted, log.is_removed) = (is_gone && is_known_to_be_gone, is_gone);
        };
        set_gone(true);
        site.stops(&database, &phrases);
        set_gone(false);
        site.run(&database);
        assert_eq!(records(&site), ["insert A 2"]);
    }
}

#[test]
fn another_database_a_resetlogs_and_a_wrong_password_stop_the_group() {
    let (database, site) = (database(), Site::new(ALL));
    site.run(&database);
    database.state().resetlogs = 77;
    site.stops(&database, &["opened with RESETLOGS", "SCN 77", "extract alter"]);
    database.state().dbid = 5;
    site.stops(&database, &["another database", "DBID 5", "DBID 1234"]);
    let mut attempts = 0;
    database.state().meddler = Some(Box::new(move |_, _| {
        attempts += 1;
        Some(Fault::Error(
            ["ORA-12541: TNS:no listener", "ORA-01017: invalid username/password"][attempts - 1],
        ))
    }));
    site.stops(&database, &["cannot log in as cdc@simulated", "ORA-01017"]);
}

#[test]
fn archived_only_mining_never_opens_an_online_log() {
    let (database, site) = (database(), Site::new(&format!("TRANLOGOPTIONS ARCHIVEDLOGONLY\n{ALL}")));
    site.run(&database);
    database.state().engine.put(1, "A", 2).commit(1).switch_logs(1).put(1, "A", 3).commit(1);
    database.state().statements.clear();
    site.run(&database);
    assert_eq!(records(&site), ["insert A 2"]);
    assert!(!database.state().statements.iter().any(|sql| sql.contains("JOIN V$LOGFILE")));
}

#[test]
fn heartbeats_move_the_position_of_a_quiet_group_past_logs_that_are_then_deleted() {
    let (database, site) =
        (database(), Site::new("HEARTBEAT 0\nLOGMINER SESSIONAGE 0\nTABLE REGEX 'RT\\.[AC]';"));
    site.run(&database);
    let scn = database.state().engine.put(1, "B", 2).commit(1).switch_logs(5).scn;
    site.run(&database);
    assert!(site.replay("dirdat/or").heartbeats.last().unwrap().0 >= scn);
    database.state().engine.logs[0][..5].iter_mut().for_each(|log| log.is_deleted = true);
    database.state().engine.create(Table::new("C", &[("NOTE", Type::Text)], &["ID"]));
    database.state().engine.put(1, "C", 1).commit(1);
    site.run(&database);
    assert_eq!(records(&site), ["ddl C", "insert C 1"]);
}

#[test]
fn an_initial_load_resumes_where_it_was_and_starts_over_only_for_unfinished_tables() {
    for (fault, is_reset) in
        [("ORA-03113: end-of-file on communication channel", false), ("ORA-01555: snapshot too old", true)]
    {
        let (database, site) = (
            database(),
            Site::new(&format!(
                "SOURCEISTABLE\nSNAPSHOT THREADS 1, BATCHSIZE 2\nEXTFILE dirdat/initld\n{ALL}"
            )),
        );
        database.state().settings.clear();
        (2..=5).for_each(|id| _ = database.state().engine.put(1, "B", id).commit(1));
        let mut fault = Some(Fault::Error(fault));
        database.state().meddler = Some(Box::new(move |_, sql| fault.take_if(|_| sql.contains(":key0"))));
        site.run(&database);
        site.run(&database);
        let replay = site.replay("dirdat/initld");
        assert_eq!(replay.tables, database.state().engine.contents());
        assert_eq!(
            [replay.count("read A"), replay.count("truncate"), replay.count("read B")],
            if is_reset { [1, 1, 7] } else { [1, 0, 5] }
        );
    }
}

#[test]
fn a_table_that_is_added_later_joins_with_a_transaction_that_was_open_all_along() {
    for (snapshot, expected) in [
        ("SNAPSHOT", "read A 1, insert A 2, read B 1, read B 3, insert B 2, insert A 3"),
        ("", "insert A 2, insert B 3, insert B 2, insert A 3"),
    ] {
        let (database, mut site) = (database(), Site::new(&format!("{snapshot}\nTABLE RT.A;")));
        site.run(&database);
        database.state().engine.put(2, "B", 2).switch_logs(4).put(1, "A", 2).commit(1);
        site.run(&database);
        database.state().engine.put(1, "B", 3).commit(1);
        site.parameters += "\nTABLE RT.B;";
        site.run(&database);
        database.state().engine.put(2, "A", 3).commit(2);
        site.run(&database);
        assert_eq!(records(&site).join(", "), expected);
    }
}

#[test]
fn a_database_that_allows_nologging_loads_is_refused_unless_that_is_accepted() {
    let database = database();
    database.state().settings.remove("FORCE");
    Site::new(ALL).stops(&database, &["Force logging is off", "ACCEPTLOSS NOLOGGING", "extract doctor"]);
    let site = Site::new(&format!("ACCEPTLOSS NOLOGGING\n{ALL}"));
    site.run(&database);
    database.state().engine.put(1, "A", 2).commit(1);
    site.run(&database);
    assert_eq!(records(&site), ["insert A 2"]);
}

#[test]
fn a_statement_that_matches_no_table_is_refused_before_any_redo_is_used_up() {
    let (database, mut site) = (database(), Site::new(ALL));
    site.run(&database);
    database.state().engine.put(1, "A", 2).commit(1);
    let right = site.parameters.clone();
    site.parameters = right.replace("TABLE ", "TABLE x");
    site.stops(&database, &["no table that this login can see matches XRT.", "IFEXISTS"]);
    site.parameters = right + "\nTABLE rt.later, IFEXISTS;";
    site.run(&database);
    assert_eq!(records(&site), ["insert A 2"]);
}

#[test]
fn an_undo_that_matches_nothing_stops_the_group_unless_that_is_accepted() {
    let (database, mut site) = (database(), Site::new(ALL));
    site.run(&database);
    {
        let engine = &mut database.state().engine;
        engine.put(1, "A", 2).commit(1).put(1, "A", 3).set_savepoint(1);
        engine.put(1, "A", 5).roll_back_to_savepoint(1);
        engine.commit(1);
        let undo = engine.logs[0][0].records.iter_mut().rfind(|record| record.is_undo).unwrap();
        undo.row_id = row_id(0, 9);
    }
    site.stops(&database, &["table RT.A", "an undo matches none", "ACCEPTLOSS UNDO"]);
    assert_eq!(records(&site), ["insert A 2"]);
    site.parameters += "\nACCEPTLOSS UNDO";
    site.run(&database);
    assert_eq!(records(&site), ["insert A 2", "insert A 3", "insert A 5"]);
}

#[test]
fn trandata_adds_and_shows_a_tables_logging() {
    let mut login = DbLogin::through(&neglected_database()).unwrap();
    assert_eq!(
        login.info_trandata("rt.keyed").unwrap(),
        "Logging of supplemental redo log data is disabled for table RT.KEYED.\n"
    );
    assert!(login.add_trandata("rt.keyed", &LoggedColumns::Named(vec!["NOPE".into()])).is_err());
    assert_eq!(login.add_trandata("rt.*", &LoggedColumns::KeysOnly).unwrap().lines().count(), 3);
    let info = login.info_trandata("rt.*").unwrap();
    assert!(
        info.contains("RT.KEYED: ID, CODE.") && info.contains("RT.HEAP: ID, NOTE, CODE, REGION."),
        "{info}"
    );
}

/// The sample is a trail whose extract was stopped within the snapshot of B. `REDOTRAIL_WRITE_SAMPLE` writes it if it is missing.
#[test]
fn a_stored_trail_of_format_1_goes_on() {
    let (database, site) = (database(), Site::new(&format!("SNAPSHOT THREADS 1, BATCHSIZE 2\n{ALL}")));
    (2..=5).for_each(|id| _ = database.state().engine.put(1, "B", id).commit(1));
    let (sample, trail) = (
        testkit::repository().join("tests/data/formats/extract-live-1"),
        site.home().path("dirdat/or000000"),
    );
    if std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() && !sample.exists() {
        database.state().meddler =
            Some(Box::new(|_, sql| sql.contains(":key0").then_some(Fault::Error("ORA-00001"))));
        site.stops(&database, &["ORA-00001"]);
        std::fs::copy(&trail, &sample).unwrap();
        return;
    }
    std::fs::create_dir(site.home().path("dirdat")).unwrap();
    std::fs::copy(sample, trail).unwrap();
    database.state().engine.scn += 100;
    database.state().engine.put(1, "A", 2).commit(1);
    site.run(&database);
    assert_eq!(
        records(&site).join(", "),
        "read A 1, read B 1, read B 2, read B 3, read B 4, read B 5, insert A 2"
    );
}

#[test]
fn a_statement_that_protects_no_table_of_the_database_is_refused() {
    let (database, misspelt) = (database(), format!("{ALL}\nTABLE RT.AA, COLSEXCEPT (NOTE)"));
    Site::new(&format!("{misspelt};")).stops(&database, &["protects RT.AA", "IFEXISTS"]);
    Site::new(&format!("{misspelt}, IFEXISTS;")).run(&database);
    Site::new(&format!("{ALL}\nTABLE RT.A, COLSEXCEPT (NOTE);")).run(&database);
}

#[test]
fn a_big_table_is_read_in_ranges_that_survive_a_lost_connection() {
    let (database, site) = (database(), Site::new("SNAPSHOT THREADS 3, BATCHSIZE 4\nTABLE RT.B;"));
    (2..=40).for_each(|id| _ = database.state().engine.put(1, "B", id).commit(1));
    let mut queries = 0..;
    database.state().meddler = Some(Box::new(move |state, sql| {
        let is_due = sql.contains("CHARTOROWID") && queries.next() == Some(2);
        is_due.then(|| state.engine.put(1, "B", 41).commit(1)).map(|_| Fault::Error("ORA-03113"))
    }));
    site.run(&database);
    let replay = site.replay("dirdat/or");
    assert_eq!((replay.count("read B"), &replay.tables["B"]), (40, &database.state().engine.contents()["B"]));
    let statements = &database.state().statements;
    assert!(statements.iter().filter(|sql| sql.contains("CHARTOROWID")).count() >= 5);
    assert!(statements.iter().all(|sql| !sql.contains(":key0")));
}

#[test]
fn a_rollback_that_names_only_its_slot_loses_nothing_that_commits() {
    let (database, site) = (database(), Site::new(ALL));
    site.run(&database);
    database.state().engine.put(1, "A", 2).set_savepoint(1);
    database.state().engine.put(1, "A", 3).roll_back_to_savepoint(1);
    site.run(&database);
    database.state().engine.put(1, "A", 4).commit(1);
    site.run(&database);
    assert_eq!(records(&site), ["insert A 2", "insert A 4"]);
}

#[test]
fn a_wildcard_passes_over_oracles_own_tables_in_a_schema() {
    for (tables, expected) in
        [(ALL, &["read A 1", "read B 1"][..]), ("TABLE RT.MLOG$_*;", &["read MLOG$_A 1", "insert MLOG$_A 2"])]
    {
        let (database, site) = (database(), Site::new(&format!("SNAPSHOT THREADS 1\n{tables}")));
        database.state().engine.create(Table::new("MLOG$_A", &[("NOTE", Type::Text)], &["ID"]));
        database.state().engine.put(1, "MLOG$_A", 1).commit(1);
        site.run(&database);
        database.state().engine.create(Table::new("CMP3$70000", &[("NOTE", Type::Text)], &[]));
        database.state().engine.put(1, "CMP3$70000", 1).put(1, "MLOG$_A", 2).commit(1);
        site.run(&database);
        assert_eq!(records(&site), expected);
    }
}
