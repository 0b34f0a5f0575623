//! Which file a change goes to, and when a file ends.

use testkit::{ddl, insert, table};
use trail::Stored;

use super::{PLAIN, Site, point};
use crate::files::ledger::{FileId, FileState, Role, Unfinished};
use crate::{Occasion, Written};

fn site(properties: &str) -> Site {
    Site::new(0, format!("{PLAIN} fileNameMappingTemplate=${{tableName}}.csv {properties}").trim())
}

fn deliver(properties: &str, transactions: &[&[testkit::TestChange]]) -> Site {
    let site = site(properties);
    let mut run = site.start();
    transactions.iter().for_each(|changes| run.send(changes));
    run.commit(Occasion::Finish).unwrap();
    site
}

#[test]
fn a_full_file_ends_between_changes_or_between_transactions() {
    let table = table("S.T(ID NUMBER)");
    let [one, two, three, four] = ["1", "2", "3", "4"].map(|id| insert(&table, id));
    let transactions: [&[_]; 2] = [&[one, two, three], &[four]];
    let listing = |mode: &str| deliver(&format!("maxFileSize=5 mode={mode}"), &transactions).listing();
    assert_eq!(listing("op"), ["dirout/T.csv: 1 2", "dirout/T_000001.csv: 3 4"]);
    assert_eq!(listing("tx"), ["dirout/T.csv: 1 2 3", "dirout/T_000001.csv: 4"]);
}

#[test]
fn a_file_is_hidden_until_its_age_or_a_pause_ends_it() {
    let table = table("S.T(ID NUMBER)");
    for (timer, ends) in
        [("fileRollInterval=1h", false), ("fileRollInterval=5ms", true), ("inactivityRollInterval=5ms", true)]
    {
        let site = site(timer);
        let mut run = site.start();
        run.send(&[insert(&table, "1")]);
        assert_eq!(run.commit(Occasion::Idle).unwrap(), 1);
        site.disk.let_pass(std::time::Duration::from_millis(5));
        run.commit(Occasion::Idle).unwrap();
        assert_eq!(site.files().len(), usize::from(ends), "{timer}");
        let calls = site.disk.calls();
        run.commit(Occasion::Idle).unwrap();
        assert_eq!(site.disk.calls(), calls, "an idle handler leaves the disk alone");
    }
}

#[test]
fn a_new_definition_begins_a_new_file() {
    let (old, new, other) =
        (table("S.T(A NUMBER)"), table("S.T(A NUMBER, B NUMBER)"), table("S.U(A NUMBER)"));
    let changes = [
        insert(&old, "1"),
        insert(&other, "2"),
        ddl(&new, "alter"),
        insert(&new, "3|3"),
        insert(&other, "4"),
    ];
    for (properties, expected) in [
        ("", &["dirout/T.csv: 1", "dirout/T_000001.csv: 3,3", "dirout/U.csv: 2 4"][..]),
        ("rollOnMetadataChange=false", &["dirout/T.csv: 1 3,3", "dirout/U.csv: 2 4"]),
        (
            "partitionByTable=false fileNameMappingTemplate=all",
            &["dirout/all: 1 2", "dirout/all_000001: 3,3 4"],
        ),
    ] {
        assert_eq!(deliver(properties, &[&changes]).listing(), expected, "{properties}");
    }
}

#[test]
fn files_are_partitioned_by_value_and_by_time() {
    let table = table("S.T(ID NUMBER, AREA CHAR(9))");
    let site = site(
        "pathMappingTemplate=dirout/${columnValue[AREA]}/${opTimestamp[HH/mm]} fileNameMappingTemplate=${csn}",
    );
    let mut run = site.start();
    run.send(&[insert(&table, "1|eu"), insert(&table, "2|../..")]);
    run.send(&[insert(&table, "3|eu")]);
    run.next = 60;
    run.send(&[insert(&table, "4|eu")]);
    run.commit(Occasion::Group).unwrap();
    assert_eq!(site.listing(), ["dirout/eu/10/00/1000: 1,eu 3,eu"]);
    run.commit(Occasion::Stop).unwrap();
    assert_eq!(
        site.listing(),
        [
            "dirout/%2E.%2F../10/00/1000: 2,../..",
            "dirout/eu/10/00/1000: 1,eu 3,eu",
            "dirout/eu/10/01/1600: 4,eu"
        ]
    );
}

#[test]
fn no_more_files_are_open_than_allowed_but_for_one_of_each_table() {
    let [t, u] = ["S.T(A NUMBER)", "S.U(A NUMBER)"].map(table);
    let site = deliver("maxOpenFiles=1", &[&[insert(&t, "1")], &[insert(&u, "2")], &[insert(&t, "3")]]);
    assert_eq!(site.listing(), ["dirout/T.csv: 1 3", "dirout/U.csv: 2"]);
    let site = deliver(
        "maxOpenFiles=1 pathMappingTemplate=o/${columnValue[A]}",
        &[&[insert(&t, "1")], &[insert(&t, "2")], &[insert(&t, "1")]],
    );
    assert_eq!(site.listing(), ["o/1/T.csv: 1", "o/1/T_000001.csv: 1", "o/2/T.csv: 2"]);
}

#[test]
fn a_rejected_change_leaves_no_trace() {
    let table = table("S.T(A CLOB)");
    let site = site("pathMappingTemplate=out/${columnValue[A]}");
    let mut run = site.start();
    for (value, words) in [("<unavailable>", "could not decode"), (&"x".repeat(231), "more than 230 bytes")] {
        let Ok(Written::Rejected(error)) = run.transaction(&[insert(&table, value)]) else {
            panic!("{value}")
        };
        assert!(error.message().contains(words), "{error}");
    }
    run.commit(Occasion::Finish).unwrap();
    assert_eq!(site.all_files().into_keys().collect::<Vec<_>>(), ["dirchk/REP.h.files"]);
}

#[test]
fn goldengates_ways_to_name_a_file_are_followed() {
    let change = [insert(&table("S.T(A NUMBER)"), "1")];
    for (properties, pattern) in [
        ("rootFilePath=gg fileSuffix=.dat", r"^gg/s\.t/s\.t_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\.\d{3}\.dat$"),
        ("compression=gzip", r"^dirout/S\.T_[-_.\d]+\.txt\.gz$"),
        ("partitionByTable=false fileType=SequenceFile", r"^dirout/REP_[-_.\d]+\.seq$"),
        (
            "finalizeAction=move-rename pathMappingTemplate=a movePathMappingTemplate=b fileRenameMappingTemplate=c",
            "^b/c$",
        ),
    ] {
        let site = Site::new(0, properties);
        let mut run = site.start();
        run.send(&change);
        run.commit(Occasion::Finish).unwrap();
        let names: Vec<_> = site.files().into_keys().collect();
        assert!(
            matches!(&names[..], [name] if regex::Regex::new(pattern).unwrap().is_match(name)),
            "{names:?}"
        );
    }
}

#[test]
fn schemas_lie_beside_bare_avro_and_the_newest_in_their_own_folder() {
    let site =
        Site::new(0, "format=avro_op fileNameMappingTemplate=${tableName}.avro schemaFilePath=schemas");
    let mut run = site.start();
    run.send(&[insert(&table("S.T(A DATE)"), "NULL"), insert(&table("S.T(A DATE, NEW DATE)"), "NULL")]);
    run.commit(Occasion::Finish).unwrap();
    let is_new =
        |(path, bytes): (String, Vec<u8>)| (path, String::from_utf8_lossy(&bytes).contains("NEW_isMissing"));
    let expected = [
        ("dirout/T.avro", false),
        ("dirout/T_000001.avro", false),
        ("dirout/_T.avro.avsc", false),
        ("dirout/_T_000001.avro.avsc", true),
        ("schemas/S.T.avsc", true),
    ];
    assert_eq!(
        site.files().into_iter().map(is_new).collect::<Vec<_>>(),
        expected.map(|(path, new)| (path.to_owned(), new))
    );
}

#[test]
fn a_schema_whose_name_would_be_too_long_gets_a_shorter_one() {
    let data = format!("{}.json", "é".repeat(110));
    let keys = "format=json partitionByTable=false schemaBesideData=true";
    let site = Site::new(0, &format!("{keys} fileNameMappingTemplate={data}"));
    let mut run = site.start();
    run.send(&[1, 2].map(|last| insert(&table(&format!("S.{}{last}(A DATE)", "T".repeat(120))), "NULL")));
    run.commit(Occasion::Finish).unwrap();
    let names: Vec<_> = site.files().into_keys().collect();
    let is_schema =
        |name: &&String| name.starts_with(&format!("dirout/_{data}.S.T")) && name.ends_with(".schema.json");
    assert_eq!((names.len(), names.iter().filter(is_schema).count()), (3, 2), "{names:?}");
}

#[test]
fn properties_that_would_lose_or_garble_data_are_refused() {
    for (properties, words) in [
        ("finalizeAction=delete", "would lose its changes"),
        ("eventHandler=s3", "gg.eventhandler.s3.type"),
        ("format=parquet partitionByTable=false", "one schema"),
        ("format=parquet compression=deflate", "zstd, snappy"),
        ("format=parquet format.columnsAsText=T.A", "OWNER.TABLE.COLUMN"),
        ("finalizeAction=move", "movePathMappingTemplate"),
        ("format=avro_op_ocf partitionByTable=false", "one schema"),
        ("format=avro_op_ocf fileType=SequenceFile", "another kind of file"),
        ("format=redo_log partitionByTable=true", "a commit must follow"),
        ("compression=snappy", "gzip or zstd"),
        ("pathMappingTemplate=${table}", "is not a keyword"),
        ("maxOpenFiles=0", "in range"),
    ] {
        let site = Site::new(0, properties);
        let fault = site.build(Box::new(site.local_store())).err().expect(properties).to_string();
        assert!(fault.contains(words), "{fault}");
    }
}

#[test]
fn each_version_of_the_state_is_read() {
    let file = Unfinished {
        id: FileId([9; 16]),
        path: "out/T.json.gz".into(),
        role: Role::Data,
        len: 300,
        tail: vec![3, 0],
        final_path: Some("out/T_000001.json.gz".into()),
    };
    let expected = FileState { position: Some(point(5)), files: vec![file], ..FileState::default() };
    let path = testkit::repository().join("tests/data/formats/file-handler-1.files");
    assert_eq!(FileState::from_bytes(&std::fs::read(path).unwrap()).unwrap(), expected);
    let with_receipt = FileState {
        store: Some("s3://lake/".into()),
        receipt: [2; 16],
        receipt_before: Some([1; 16]),
        local_receipt: Some("out/.REP.h.receipt".into()),
        last_finished: "out/T.json.gz".into(),
        ..expected
    };
    testkit::assert_sample("file-handler-2", &[with_receipt]);
}
