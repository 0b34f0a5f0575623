use super::*;

fn history() -> Vec<TestChange> {
    let t = table("APP.T(ID NUMBER KEY, A CHAR(2), B VARCHAR2(2))");
    vec![insert(&t, "1|x |y "), update(&t, "1|x |y ", "1|x |z"), delete(&t, "1|x |z"), truncate(&t)]
}

#[test]
fn each_switch_has_its_effect() {
    let [i, u, d, t] = ["insert 1|x |y", "update 1|x |y  > 1|x |z", "delete 1|x |z", "truncate"];
    let cases: &[(&str, &[&str])] = &[
        ("", &[i, u, d, t]),
        ("IGNOREINSERTS", &[u, d, t]),
        ("IGNOREUPDATES", &[i, d, t]),
        ("IGNOREDELETES", &[i, u, t]),
        ("IGNORETRUNCATES", &[i, u, d]),
        ("IGNOREINSERTS\nIGNOREUPDATES\nIGNOREDELETES\nGETINSERTS\nGETUPDATES\nGETDELETES", &[i, u, d, t]),
        ("IGNOREUPDATEBEFORES", &[i, "update 1|<absent>|<absent> > 1|x |z", d, t]),
        ("COMPRESSUPDATES", &[i, "update 1|<absent>|y  > 1|<absent>|z", d, t]),
        ("COMPRESSDELETES", &[i, u, "delete 1|<absent>|<absent>", t]),
        ("COMPRESSUPDATES\nCOMPRESSDELETES\nNOCOMPRESSUPDATES\nNOCOMPRESSDELETES", &[i, u, d, t]),
        ("INSERTALLRECORDS", &[i, "insert 1|x |z", "insert 1|x |z"]),
        ("INSERTALLRECORDS\nGETUPDATEBEFORES\nGETTRUNCATES", &[i, i, "insert 1|x |z", "insert 1|x |z", t]),
        ("INSERTUPDATES", &[i, "insert 1|x |z", d, t]),
        ("INSERTDELETES", &[i, u, "insert 1|x |z"]),
        ("UPDATEINSERTS", &["update 1|<absent>|<absent> > 1|x |y", u, d, t]),
        ("UPDATEDELETES", &[i, u, "update 1|<absent>|<absent> > 1|x |z"]),
        ("TRIMSPACES", &["insert 1|x|y", "update 1|x|y  > 1|x|z", "delete 1|x|z", t]),
        ("TRIMVARSPACES", &[i, "update 1|x |y > 1|x |z", d, t]),
        ("TRANLOGOPTIONS EXCLUDEUSER other", &[i, u, d, t]),
        ("TRANLOGOPTIONS EXCLUDEUSER pdb1.ap*", &[]),
    ];
    for (lines, expected) in cases {
        let found = map(&extract(&format!("{lines}\nTABLE app.t;")), &history());
        assert_eq!(
            found.iter().map(|line| line.replace(" APP.T", "")).collect::<Vec<_>>(),
            *expected,
            "{lines}"
        );
    }
    let as_clauses = map(&replicat("MAP app.t, INSERTALLRECORDS, TRIMSPACES;"), &history());
    assert_eq!(as_clauses[1], "insert APP.T 1|x|z");
}

#[test]
fn a_switch_is_in_force_from_its_line_on() {
    let text = "EXTTRAIL aa\nTABLE app.t, TARGET a.a;\nIGNOREINSERTS\nTABLE app.t, TARGET a.b;\nGETINSERTS\nTABLE app.t, TARGET a.c;\nIGNOREINSERTS";
    let params = load(Program::Extract, text);
    assert_eq!(
        map(&params.extract.outputs[0].selection, &history()[..1]),
        ["insert A.A 1|x |y", "insert A.C 1|x |y"]
    );
    assert_eq!(params.findings.iter().last().unwrap().verdict, Verdict::NoEffect);

    let users = "TABLE app.t, TARGET a.a;\nTRANLOGOPTIONS EXCLUDEUSER app\nTABLE app.t, TARGET a.b;";
    assert_eq!(map(&extract(users), &history()[3..]), ["truncate A.A"]);
    assert_eq!(map(&extract("TABLE app.t;\nTRANLOGOPTIONS EXCLUDEUSER app"), &history()), [""; 0]);
}

#[test]
fn collisions_are_handled_for_the_tables_that_ask() {
    let selection = replicat(
        "MAP a.a;\nMAP a.b, HANDLECOLLISIONS;\nHANDLECOLLISIONS\nMAP a.c;\nMAP a.d, NOHANDLECOLLISIONS;",
    );
    let handled = ["A", "B", "C", "D"]
        .map(|name| selection.handles_collisions(&trail::model::TableName::new("A", name)));
    assert_eq!(handled, [false, true, true, false]);
}

#[test]
fn deleted_rows_can_be_marked_instead() {
    let selection = replicat(
        "ALLOWDUPTARGETMAP\nIGNOREDELETES\nMAP app.t, TARGET app.t, COLMAP (id = id, gone = 'N');\n\
         IGNOREINSERTS\nIGNOREUPDATES\nGETDELETES\nUPDATEDELETES\nMAP app.t, TARGET app.t, COLMAP (id = id, gone = 'Y');",
    );
    assert_eq!(
        map(&selection, &history()[..3]),
        ["insert APP.T 1|N", "update APP.T 1|N > 1|N", "update APP.T 1|<absent> > 1|Y"]
    );
}

#[test]
fn ddl_passes_if_it_is_included_and_not_excluded() {
    let (a, b) = (table("APP.A(N NUMBER)"), table("APP.B(N NUMBER)"));
    let statements = [
        ddl(&a, "/* drop */ alter table a add (x date)"),
        ddl(&b, "ALTER TABLE b DROP COLUMN x"),
        ddl(&b, "drop table b"),
    ];
    for (line, expected) in [
        ("", [1, 1, 1]),
        ("DDL", [1, 1, 1]),
        ("DDL INCLUDE ALL, EXCLUDE OBJNAME app.b", [1, 0, 0]),
        ("DDL INCLUDE MAPPED OPTYPE alter", [1, 1, 0]),
        ("DDL &\nINCLUDE MAPPED OBJTYPE 'TABLE' INSTR 'drop' &\nEXCLUDE OBJTYPE SEQUENCE", [0, 1, 1]),
        ("DDL INCLUDE MAPPED EXCLUDE INSTRWORDS 'column drop'", [1, 0, 1]),
        ("DDL EXCLUDE ALL", [0, 0, 0]),
    ] {
        for text in [format!("{line}\nTABLE app.*;"), format!("TABLE app.*;\n{line}")] {
            assert_eq!(
                statements.each_ref().map(|one| map(&extract(&text), std::slice::from_ref(one)).len()),
                expected,
                "{text}"
            );
        }
    }
    assert!(
        refusal(Program::Extract, "EXTTRAIL aa\nDDL INCLUDE UNMAPPED\nTABLE a.b;")
            .contains("only DDL on the selected tables")
    );
}
