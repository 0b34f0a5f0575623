//! A mask, `COLS` or `COLSEXCEPT` never fails open.

use trail::model::TableName;

use super::*;

const PROTECTIONS: [&str; 3] =
    ["COLMAP (USEDEFAULTS, card = @MASK (card))", "COLSEXCEPT (card)", "COLS (id)"];

fn named(name: &str) -> Arc<TableDef> {
    table(&format!("APP.{name}(ID NUMBER KEY, CARD VARCHAR2(20))"))
}

/// After a change of the protected table, so that its statement is known to name one.
fn after_ddl(lines: &str, name: &str, statement: &str) -> trail::Result<Vec<String>> {
    let changes = [
        insert(&named("CARDS"), "1|411111111"),
        ddl(&named(name), statement),
        insert(&named(name), "2|422222222"),
    ];
    try_map(&extract(lines), &changes)
}

#[test]
fn a_table_that_takes_a_protected_tables_rows_needs_its_protection() {
    for protection in PROTECTIONS {
        let lines = format!("DDL EXCLUDE ALL\nTABLE app.*;\nTABLE app.cards, {protection};");
        for (name, statement) in [
            ("OLD", "alter table cards rename to old"),
            ("OLD", r#"ALTER /* why */ TABLE "APP"."CARDS" RENAME TO "OLD";"#),
            ("OLD", "rename Cards to old"),
            ("OLD", "alter table cards rename to old online"),
            ("COPY", "create table copy as select * from app . cards"),
            ("COPY", "create table copy nologging as (select * from orders o, cards c)"),
            ("OLD", "alter table source.cards rename to old"),
            ("CARDS_NEW", "create table cards_new (id number primary key, card varchar2(20))"),
        ] {
            let error = after_ddl(&lines, name, statement).unwrap_err().to_string();
            assert!(
                error.contains("column")
                    && error.contains("is protected at t.prm:4")
                    && error.contains("UNPROTECTED"),
                "{error}"
            );
            let kept =
                after_ddl(&format!("{lines}\nTABLE app.{name}, {protection}, IFEXISTS;"), name, statement)
                    .unwrap();
            assert!(kept.len() == 2 && !kept[1].contains("422222222"), "{kept:?}");
            let given_up =
                after_ddl(&format!("{lines}\nTABLE app.{name}, UNPROTECTED;"), name, statement).unwrap();
            assert!(given_up[1].contains("422222222"));
        }
        assert!(after_ddl(&format!("{lines}\nTABLE app.old;"), "OLD", "rename cards to old").is_err());
        for (name, statement) in [
            ("OTHER", "create table other (id number references cards, card varchar2(20))"),
            ("DISCARDS", "create table discards (id number, card varchar2(20))"),
            ("OLD", "alter table other rename to old"),
        ] {
            assert_eq!(after_ddl(&lines, name, statement).unwrap().len(), 2, "{statement}");
        }
    }
}

#[test]
fn a_protected_column_keeps_its_protection_under_another_name() {
    let renamed = table("APP.CARDS(ID NUMBER KEY, PAN VARCHAR2(20))");
    let rename = || ddl(&renamed, "alter table cards rename column card to pan");
    for lines in [
        "app.cards, COLSEXCEPT (card)",
        "app.*, COLSEXCEPT (card)",
        "app.*, COLMAP (USEDEFAULTS, card = @MASK (card))",
    ] {
        assert!(failure(&extract(&format!("TABLE {lines};")), rename()).contains("CARD"), "{lines}");
    }
    let both = extract("TABLE app.*, COLSEXCEPT (card, pan);");
    assert_eq!(map(&both, &[rename(), insert(&renamed, "1|4")]), ["ddl APP.CARDS", "insert APP.CARDS 1"]);
}

#[test]
fn a_misspelt_name_lets_nothing_through() {
    let row = || insert(&named("CARDS"), "1|411111111");
    for protection in PROTECTIONS {
        let lines = format!("TABLE app.*;\nTABLE app.crads, {protection}");
        assert!(
            failure(&extract(&format!("{lines};")), row())
                .contains("protects APP.CRADS, and the source has shown no such table")
        );
        assert_eq!(map(&extract(&format!("{lines}, IFEXISTS;")), &[row()]).len(), 1);

        let mut mapper = Mapper::new(extract(&format!("TABLE app.crads, {protection};")), "");
        let tables = [TableName::new("APP", "CARDS")];
        assert!(mapper.know_tables(&tables, false).is_ok() && mapper.know_tables(&tables, true).is_err());
        let renaming = format!("TABLE app.cards, {protection};\nTABLE app.later, {protection};");
        Mapper::new(extract(&renaming), "").know_tables(&tables, true).unwrap();
    }
    assert!(failure(&extract("TABLE app.*, COLSEXCEPT (crad);"), row()).contains("did you mean CARD"));
    assert_eq!(map(&extract("TABLE app.*, COLSEXCEPT (notes);"), &[row()]).len(), 1);
}

#[test]
fn no_other_statement_displaces_a_wildcards_protection() {
    let row = || insert(&named("CARDS"), "1|411111111");
    for protection in PROTECTIONS {
        for other in ["TABLE app.cards, WHERE (id > 0)", "TABLE app.c*"] {
            let error = failure(&extract(&format!("{other};\nTABLE app.*, {protection};")), row());
            assert!(error.contains("t.prm:2 passes it on in the clear"), "{error}");
        }
        assert_eq!(
            map(&extract(&format!("TABLE app.*, {protection};\nTABLE app.cards, UNPROTECTED;")), &[row()])
                .len(),
            1
        );
    }
}

#[test]
fn protected_rows_are_followed_through_any_chain_of_ddl() {
    let (columnless, renamed) = (
        Arc::new(TableDef { name: TableName::new("APP", "COPY"), ..TableDef::default() }),
        table("APP.COPY(ID NUMBER KEY, PAN VARCHAR2(20))"),
    );
    let (cards, row) = (named("CARDS"), |table: &Arc<TableDef>| insert(table, "2|422222222"));
    let backup = table("BAK.SAVED(ID NUMBER KEY, CARD VARCHAR2(20))");
    let copy = |query: &str| vec![ddl(&columnless, &format!("create table copy {query}")), row(&renamed)];
    for protection in PROTECTIONS.into_iter().chain(["COLMAP (id = id)"]) {
        let selection =
            extract(&format!("TABLEEXCLUDE app.tmp*\nTABLE *.*;\nTABLE app.cards, {protection};"));
        for mut changes in [
            vec![ddl(&columnless, "create table copy as select * from cards"), row(&named("COPY"))],
            copy("as select id, card as pan from cards"),
            copy("(id, pan) as select * from cards"),
            copy("as select id, q'[it's --]' || card pan from cards"),
            vec![ddl(&named("COPY"), "create table copy as select * from tmp1")],
            vec![ddl(&backup, "create table bak.saved as select * from cards")],
            vec![
                ddl(&cards, "alter table cards exchange partition p1 with table stage"),
                row(&named("STAGE")),
            ],
            vec![ddl(&named("STAGE"), "alter table stage exchange partition p1 with table cards")],
            vec![ddl(&cards, "rename cards to tmp1"), ddl(&named("CLIENTS"), "rename tmp1 to clients")],
            vec![ddl(&cards, "rename cards to tmp1"), ddl(&named("CLIENTS"), "rename tmp2 to clients")],
        ] {
            changes.insert(0, row(&cards));
            let error = try_map(&selection, &changes).unwrap_err().to_string();
            assert!(error.contains("is protected at t.prm:4"), "{error}");
        }
    }
    let harmless =
        [vec![row(&cards)], copy("as select id, count(*) pan from cards group by id")].into_iter().flatten();
    let selection = extract("TABLE app.*;\nTABLE app.cards, COLSEXCEPT (card);");
    assert_eq!(map(&selection, &harmless.collect::<Vec<_>>()).len(), 3);
}

#[test]
fn a_near_miss_is_refused_though_it_names_other_columns_or_lets_nothing_through() {
    for lines in [
        "MAP app.*, TARGET app.*;\nMAP app.crads, TARGET app.*, COLSEXCEPT (card, born);",
        "MAP app.crads, TARGET app.*, COLSEXCEPT (card);",
    ] {
        assert!(failure(&replicat(lines), insert(&named("CARDS"), "1|4")).contains("protects APP.CRADS"));
    }
}

#[test]
fn a_table_that_takes_no_protected_values_passes() {
    let cards = named("CARDS");
    for protection in PROTECTIONS.into_iter().chain(["COLMAP (id = id)", "COLMAP (a = id, b = card)"]) {
        let selection =
            extract(&format!("TABLEEXCLUDE app.tmp*\nTABLE app.*;\nTABLE app.cards, {protection};"));
        for (definition, statement) in [
            ("CARDS_TYPE(ID NUMBER KEY, RANK NUMBER)", "create table cards_type (id number, rank number)"),
            ("IDS(ID NUMBER KEY)", "create table ids as select id from cards"),
            ("IDS(N NUMBER KEY)", "create table ids as select id + 1 n from cards"),
            ("PRICES(N NUMBER KEY)", "rename tmp_prices to prices"),
        ] {
            let other = table(&format!("APP.{definition}"));
            let scratch = ddl(&named("TMP1"), "create table tmp1 as select * from cards");
            let changes = [insert(&cards, "1|4"), scratch, ddl(&other, statement), insert(&other, "1")];
            assert_eq!(map(&selection, &changes).len(), 3, "{protection}: {statement}");
        }
    }
    let copy = [
        ddl(&named("COPY"), "create table copy as select id, card from cards"),
        insert(&named("COPY"), "1|4"),
    ];
    assert_eq!(map(&extract("TABLE app.*, COLSEXCEPT (card);"), &copy)[1], "insert APP.COPY 1");
}

#[test]
fn a_copys_own_statement_must_protect_the_columns_that_it_is_known_to_have() {
    let selection =
        extract("TABLE app.cards, COLSEXCEPT (card);\nTABLE app.copy, COLMAP (id = id, card = card);");
    let copy = ddl(&named("COPY"), "create table copy as select id + 1 id, card from cards");
    assert!(failure(&selection, copy).contains("its column CARD is protected"));
}
