//! `trail checkprm`

use std::collections::BTreeSet;

use testkit::{Sandbox, TestTrail, insert, json_lines, outside_data, repository, table};

const REPLICAT: &str = "REPLICAT out\nTARGETDB LIBFILE libggjava.so SET property=dirprm/out.props\n";
const FILES: &str = "gg.handlerlist=f\ngg.handler.f.type=filewriter\ngg.handler.f.format=json\n";

#[test]
fn a_folder_is_checked_where_it_lies_with_all_that_its_files_refer_to() {
    let home = Sandbox::default();
    home.write("old/GLOBALS", "GGSCHEMA gg\n");
    home.write("old/dirprm/out.prm", format!("INCLUDE dirprm/shared.prm\n{REPLICAT}MAP a.*, TARGET b.*;\n"));
    home.write("old/dirprm/shared.prm", "BATCHSQL\n");
    home.write("old/dirprm/out.props", format!("{FILES}gg.handler.f.maxFileSiz=1m\n"));
    home.write(
        "old/dirprm/ext.prm",
        "EXTRACT ext\nUSERID gg, PASSWORD hunter2\nENCRYPTTRAIL\nEXTTRAIL dirdat/aa\nTABLE a.*;\n",
    );
    home.write("old/dirprm/MGR.prm", "PORT 7809\n");

    let report = home.run("trail checkprm old").expect(2).stdout;
    for expected in [
        "old/dirprm/MGR.prm (manager): 1 honoured",
        "old/dirprm/shared.prm:1: BATCHSQL has no effect",
        "  for old/GLOBALS, see above",
        "did you mean maxFileSize?",
        "warning: old/dirprm/ext.prm:3: old/ENCKEYS has no key named trail",
        "4 of 5 files have nothing refused",
        "change gg.handler.f.maxFileSiz at old/dirprm/out.props:4",
    ] {
        assert!(report.contains(expected), "no `{expected}` in:\n{report}");
    }
    assert!(!report.contains("hunter2") && report.matches("GGSCHEMA").count() == 1, "{report}");
    assert_eq!(home.list("old"), ["GLOBALS", "dirprm"]);

    let verdicts = json_lines(&home.run("trail checkprm old/dirprm/out.prm --json").expect(2).stdout);
    let brief = |found: &serde_json::Value| {
        format!("{}:{} {} {}", found["file"], found["line"], found["name"], found["verdict"]).replace('"', "")
    };
    let verdicts: Vec<_> = verdicts.iter().map(brief).collect();
    assert_eq!(verdicts.len(), 10, "{verdicts:?}");
    assert_eq!(
        verdicts[2..4],
        ["old/dirprm/shared.prm:1 BATCHSQL no-effect", "old/dirprm/out.prm:2 REPLICAT honoured"]
    );
    assert_eq!(verdicts[9], "old/dirprm/out.props:4 gg.handler.f.maxFileSiz refused");
    home.ok("trail checkprm old/dirprm/ext.prm");
    assert!(home.run("trail checkprm absent.prm").expect(2).stderr.contains("cannot read absent.prm"));
}

#[test]
fn with_a_trail_it_shows_what_each_map_matches() {
    let home = Sandbox::default();
    let rows = ["APP.A", "APP.B", "HR.C"].map(|name| insert(&table(&format!("{name}(ID NUMBER KEY)")), "1"));
    TestTrail::open(home.path("dirdat/or")).commit(&rows);
    home.write("dirprm/out.props", FILES);
    home.write("dirprm/out.prm", format!("{REPLICAT}MAP app.*, TARGET dw.*;\nMAP ap.*, TARGET dw.*;\nMAP app.b, TARGET dw.b, WHERE (idd = 1);\n"));
    let report = home.run("trail checkprm dirprm/out.prm --trail dirdat/or").expect(2).stdout;
    let expected = "  dirprm/out.prm:3: APP.* matches\n    APP.A -> DW.A\n  dirprm/out.prm:4: AP.* matches no table\n  \
                    dirprm/out.prm:5: APP.B matches\n    APP.B does not fit: dirprm/out.prm:5: APP.B: there is no column IDD; did you mean ID?\n  \
                    no statement selects HR.C\n";
    assert!(report.contains(expected), "{report}");
}

#[test]
fn the_reference_page_is_what_the_parser_knows() {
    let page = std::fs::read_to_string(repository().join("docs/reference/parameters.md")).unwrap();
    let written = Sandbox::default().ok("trail checkprm --reference").stdout;
    assert!(page == written, "run: trail checkprm --reference > docs/reference/parameters.md");
}

/// `docs/tasks/migration.md` gives these figures.
#[test]
fn real_users_files_are_understood() {
    let Some(folder) = outside_data("data/dirprm") else { return };
    let verdicts = json_lines(
        &Sandbox::default().run(&format!("trail checkprm '{}' --json", folder.display())).expect(2).stdout,
    );
    let files = |is_wanted: &dyn Fn(&serde_json::Value) -> bool| -> BTreeSet<String> {
        let name = |found: &serde_json::Value| {
            found["file"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
        };
        verdicts.iter().filter(|found| is_wanted(found)).map(name).collect()
    };
    let refused = files(&|found| found["verdict"] == "refused");
    let needs_what_is_not_here = files(&|found| {
        let reason = found["reason"].as_str().unwrap();
        ["it needs a database", "it needs a handler"].iter().any(|cause| reason.starts_with(cause))
    });
    // It lacks the address of HBase's gateway.
    assert_eq!(files(&|found| found["malformed"] == true), ["hbase-01.props".to_owned()].into());
    assert_eq!((files(&|_| true).len(), needs_what_is_not_here.len()), (58, 10));
    let others: Vec<_> = refused.difference(&needs_what_is_not_here).collect();
    assert_eq!(
        others,
        ["extract-01.prm", "extract-07.prm", "extract-15.prm", "hbase-01.props", "replicat-11.prm"]
    );
}
