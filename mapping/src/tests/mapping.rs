use super::*;

fn orders() -> Arc<TableDef> {
    table("APP.ORDERS(ID NUMBER(10) KEY, STATE VARCHAR2(9), TOTAL NUMBER(8,2))")
}

#[test]
fn targets_take_the_sources_parts_and_exclusions_win() {
    let selection = replicat(
        "MAPEXCLUDE \"app.tmp*\"\nSCHEMAEXCLUDE hr\nMAP *.*, TARGET dw.x_*;\nMAP app.\"Mixed\", TARGET \"lower\".*;",
    );
    let changes = ["APP.ORDERS", "APP.TMP1", "HR.EMP", "PDB.APP.Mixed"]
        .map(|name| insert(&table(&format!("{name}(A NUMBER)")), "1"));
    assert_eq!(
        map(&selection, &changes),
        ["insert DW.X_ORDERS 1", "insert DW.X_Mixed 1", "insert lower.Mixed 1"]
    );

    let lines = "TABLEEXCLUDE app.*\nTABLE app.*;\nTABLE app.orders;";
    assert_eq!(map(&extract(lines), &changes), [""; 0]);
    assert_eq!(
        map(&extract(&format!("EXCLUDEWILDCARDOBJECTSONLY\n{lines}")), &changes),
        ["insert APP.ORDERS 1"]
    );
}

#[test]
fn a_source_catalog_holds_for_the_names_below_it() {
    let selection =
        extract("SOURCECATALOG one\nTABLE app.a;\nSOURCECATALOG two\nTABLE app.b;\nTABLE one.app.c;");
    let changes = ["ONE.APP.A", "TWO.APP.A", "ONE.APP.B", "TWO.APP.B", "ONE.APP.C"]
        .map(|name| insert(&table(&format!("{name}(A NUMBER)")), "1"));
    assert_eq!(map(&selection, &changes), ["insert ONE.APP.A 1", "insert TWO.APP.B 1", "insert ONE.APP.C 1"]);
}

#[test]
fn a_table_fans_out_but_reaches_each_target_once() {
    let rows = [insert(&orders(), "1|NEW|5"), insert(&orders(), "2|PAID|50"), insert(&orders(), "3|PAID|5")];
    let lines = "MAP app.*, TARGET app.*;\nMAP app.orders, TARGET app.orders, WHERE (total > 10);\n\
                 MAP app.orders, TARGET app.new, WHERE (state = 'NEW');\nMAP app.orders, TARGET app.orders, WHERE (state = 'PAID');";
    let once = ["insert APP.NEW 1|NEW|5", "insert APP.ORDERS 2|PAID|50", "insert APP.ORDERS 3|PAID|5"];
    assert_eq!(map(&replicat(lines), &rows), once);
    assert_eq!(
        map(&replicat(&format!("ALLOWDUPTARGETMAP\n{lines}")), &rows),
        [once[0], once[1], once[1], once[2]]
    );

    let shadowed = load(Program::Extract, "EXTTRAIL aa\nTABLE a.b;\nTABLE a.b, WHERE (c = 1);");
    assert!(shadowed.findings.iter().last().unwrap().reason.contains("line 2 already takes each record"));
}

#[test]
fn columns_are_left_out_of_the_definition_and_of_both_images() {
    for clause in ["COLS (total, id)", "COLS (total id)", "colsexcept (STATE)"] {
        let selection = extract(&format!("TABLE app.orders, {clause}, WHERE (state = 'NEW');"));
        assert_eq!(
            map(&selection, &[update(&orders(), "1|NEW|5", "1|NEW|6")]),
            ["update APP.ORDERS 1|5 > 1|6"]
        );
        assert_eq!(target(&selection, &orders()), table("APP.ORDERS(ID NUMBER(10) KEY, TOTAL NUMBER(8,2))"));
    }
    let row = || insert(&orders(), "1|NEW|5");
    assert!(failure(&extract("TABLE app.orders, COLS (total);"), row()).contains("ID is part of the key"));
    assert!(
        failure(&extract("TABLE app.orders, COLSEXCEPT (totl);"), row())
            .contains("t.prm:2: APP.ORDERS: there is no column TOTL; did you mean TOTAL?")
    );
    assert_eq!(
        map(&extract("TABLE app.*, COLSEXCEPT (notes, total);"), &[row()]),
        ["insert APP.ORDERS 1|NEW"]
    );
}

#[test]
fn keycols_replaces_the_key_and_must_be_logged() {
    let selection = extract("TABLE app.orders, KEYCOLS (state, total), COLSEXCEPT (id);");
    assert_eq!(target(&selection, &orders()).key, [0, 1]);
    assert_eq!(selection.logged_columns(&orders()).unwrap(), [1, 2]);
    assert!(
        failure(&selection, delete(&orders(), "1|NEW"))
            .contains("KEYCOLS needs TOTAL, which the redo did not log")
    );
}

#[test]
fn a_column_map_shapes_the_target() {
    let selection = replicat(
        "MAP app.orders, TARGET dw.o, COLMAP (USEDEFAULTS, total = total * 2, side = @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR'));",
    );
    assert_eq!(
        target(&selection, &orders()),
        table("DW.O(ID NUMBER(10) KEY, STATE VARCHAR2(9), TOTAL NUMBER, SIDE VARCHAR2(4000))")
    );
    assert_eq!(
        map(
            &selection,
            &[
                update(&orders(), "1|NEW|5", "1|NEW|6"),
                update(&orders(), "1|NEW", "1|PAID"),
                delete(&orders(), "1")
            ]
        ),
        [
            "update DW.O 1|NEW|10|BEFORE > 1|NEW|12|AFTER",
            "update DW.O 1|NEW|<absent>|BEFORE > 1|PAID|<absent>|AFTER",
            "delete DW.O 1|<absent>|<absent>|BEFORE"
        ]
    );
    let listed =
        replicat("MAP app.orders, TARGET dw.o, COLMAP (\"kind\" = @IF (total > 5, 'big', total), pk = id);");
    assert_eq!(target(&listed, &orders()), table("DW.O(kind VARCHAR2(4000), PK NUMBER(10) KEY)"));
    assert_eq!(map(&listed, &[insert(&orders(), "1|NEW|5")]), ["insert DW.O 5|1"]);
}

#[test]
fn tokens_are_stored_and_read_by_a_later_stage() {
    let selection =
        extract("TABLE app.orders, TOKENS (TKN-OP = @GETENV ('GGHEADER', 'OPTYPE'), old = @BEFORE (state));");
    let changes = [
        update(&orders(), "1|A|5", "1|B|5").token("OLD", "stale"),
        update(&orders(), "1", "2"),
        truncate(&orders()),
    ];
    assert_eq!(
        map(&selection, &changes),
        [
            "update APP.ORDERS 1|A|5 > 1|B|5 [TKN-OP=UPDATE] [old=A]",
            "update APP.ORDERS 1|<absent>|<absent> > 2|<absent>|<absent> [TKN-OP=PK UPDATE]",
            "truncate APP.ORDERS  [TKN-OP=TRUNCATE]"
        ]
    );
}

#[test]
fn a_filter_tests_the_operations_that_it_names() {
    let changes = [
        insert(&orders(), "1|A|5"),
        read(&orders(), "2|A|5"),
        update(&orders(), "3|A|50", "3|A|5"),
        delete(&orders(), "4|A|5"),
        truncate(&orders()),
    ];
    let passed = |filter: &str| {
        let lines = map(&extract(&format!("TABLE app.orders, {filter};")), &changes);
        lines.iter().map(|line| &line[..1]).collect::<String>()
    };
    assert_eq!(passed("WHERE (total > 10)"), "dt");
    assert_eq!(passed("FILTER (ON UPDATE, ON DELETE, total > 10)"), "irt");
    assert_eq!(passed("FILTER (IGNORE DELETE, total > 10)"), "ddt");
    assert_eq!(passed("FILTER (ON UPDATE, @BEFORE (total) > total), FILTER (total > 10, ON INSERT)"), "udt");
}

#[test]
fn a_filter_on_a_column_that_was_not_logged_stops_unless_the_file_says_what_to_do() {
    let partial = || update(&orders(), "1|A", "1|B");
    let selection = extract("TABLE app.orders, WHERE (total > 10);");
    let error = failure(&selection, partial());
    assert!(
        error.contains(
            r#"ALTER TABLE "APP"."ORDERS" ADD SUPPLEMENTAL LOG GROUP "ORDERS_TOTAL_LOG" ("TOTAL") ALWAYS;"#
        ),
        "{error}"
    );
    assert_eq!(selection.logged_columns(&orders()).unwrap(), [2]);
    assert!(failure(&extract("TABLE app.orders, WHERE (total = @NULL);"), partial()).contains("needs TOTAL"));

    for (clause, passed) in [
        ("WHERE (total = @PRESENT AND total > 10)", 0),
        ("FILTER (@COLTEST (total, MISSING) OR total > 10)", 1),
    ] {
        let selection = extract(&format!("TABLE app.orders, {clause};"));
        assert_eq!(
            (map(&selection, &[partial()]).len(), selection.logged_columns(&orders()).unwrap()),
            (passed, vec![])
        );
    }
}

#[test]
fn reperror_sets_aside_what_fails_from_its_line_on() {
    let lines = "MAP app.a, FILTER (1 / n);\nREPERROR (DEFAULT, DISCARD)\nMAP app.b, FILTER (1 / n);\n\
                 MAP app.c, FILTER (1 / n), REPERROR (DEFAULT, ABEND);\nreperror default ignore\nMAP app.d, FILTER (1 / n);\n\
                 REPERROR RESET\nREPERROR (1403, DISCARD)\nMAP app.e, FILTER (1 / n);";
    let selection = replicat(lines);
    for (name, is_discarded) in [("A", false), ("B", true), ("C", false), ("D", true), ("E", false)] {
        let table = table(&format!("APP.{name}(N NUMBER)"));
        let outcome = try_map(&selection, &[insert(&table, "0"), insert(&table, "1")]);
        assert_eq!(
            (
                outcome.is_ok(),
                selection.responses(&table.name, &table.name)[0].to(None, false) == params::Response::Discard
            ),
            (is_discarded, is_discarded),
            "{name}"
        );
        assert!(
            outcome
                .iter()
                .all(|lines| lines[0].contains("divided by zero") && lines[1].starts_with("insert"))
        );
    }
}

#[test]
fn ranges_share_the_rows_by_key_and_never_change() {
    let rows: Vec<_> = (0..300).map(|id| insert(&orders(), &format!("{id}|A|1"))).collect();
    let share = |range: &str| map(&replicat(&format!("MAP app.orders, FILTER (@RANGE ({range}));")), &rows);
    let shares = ["1, 3", "2, 3", "3, 3"].map(share);
    let mut all = shares.concat();
    all.sort();
    all.dedup();
    assert_eq!((all.len(), shares.each_ref().map(Vec::len)), (300, [100, 110, 90]));
    assert_eq!(share("2, 3, id"), shares[1]);
    assert_eq!([share("1, 2, state").len(), share("2, 2, state").len()].iter().max(), Some(&300));
}

#[test]
fn a_definition_that_was_learnt_may_lack_a_column_until_an_insert_shows_all() {
    let (narrow, wide) = (table("APP.T(ID unknown)"), table("APP.T(ID unknown, N unknown)"));
    let selection = extract("TABLE app.t, WHERE (n = @ABSENT OR n > 9);");
    let passed = map(&selection, &[delete(&narrow, "1"), insert(&wide, "2|10"), insert(&wide, "3|9")]);
    assert_eq!(passed, ["delete APP.T 1", "insert APP.T 2|10"]);
    assert!(failure(&selection, insert(&narrow, "1")).contains("there is no column N"));
}

#[test]
fn double_quotes_enclose_text_if_globals_says_so() {
    let (home, text) =
        (tempfile::tempdir().unwrap(), "EXTTRAIL aa\nTABLE app.orders, WHERE (state = \"NEW\");");
    let selection = || {
        Params::parse(home.path(), Path::new("t.prm"), text, Program::Extract)
            .unwrap()
            .extract
            .outputs
            .remove(0)
            .selection
    };
    assert!(failure(&selection(), insert(&orders(), "1|NEW")).contains("NOUSEANSISQLQUOTES"));
    std::fs::write(home.path().join("GLOBALS"), "NOUSEANSISQLQUOTES\nGGSCHEMA gg").unwrap();
    assert_eq!(map(&selection(), &[insert(&orders(), "1|NEW"), insert(&orders(), "2|OLD")]).len(), 1);
}
