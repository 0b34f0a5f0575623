//! Masks and filters, and the ways by which a protected value could pass a wildcard.

use super::Pipeline;

const CUSTOMERS: &str =
    "CREATE TABLE cust (id int PRIMARY KEY, card text); INSERT INTO cust VALUES (1, 'SECRET')";

fn masking(table: &str, column: &str) -> String {
    format!("TABLE public.{table}, COLMAP (USEDEFAULTS, {column} = @REDACT ({column})), IFEXISTS;\n")
}

fn protect(pipeline: &Pipeline, statements: &[String]) {
    pipeline.configure("SNAPSHOT", &format!("{}TABLE public.*;", statements.concat()));
}

fn started() -> Pipeline {
    let pipeline = Pipeline::with(CUSTOMERS);
    protect(&pipeline, &[masking("cust", "card")]);
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline
}

#[track_caller]
fn assert_secret(pipeline: &Pipeline, changes: usize) {
    let rows: Vec<_> = pipeline.changes().into_iter().filter(|change| change["after"].is_object()).collect();
    assert!(rows.len() == changes && !format!("{rows:?}").contains("SECRET"), "{rows:?}");
}

#[test]
fn a_renamed_tables_backlog_is_protected_under_its_old_name() {
    let pipeline = started();
    pipeline.run(&[
        "INSERT INTO cust VALUES (2, 'SECRET')",
        "ALTER TABLE cust RENAME TO clients",
        "UPDATE clients SET card = 'SECRET!'",
    ]);
    protect(&pipeline, &[masking("clients", "card")]);
    pipeline.capture(2).says(&["still has its changes as public.cust", "IFEXISTS"]);
    protect(&pipeline, &[masking("clients", "card"), masking("cust", "card")]);
    pipeline.capture(0);
    assert_secret(&pipeline, 4);
}

#[test]
fn a_renamed_columns_backlog_is_read_with_the_old_name_or_given_up_for_a_reload() {
    let pipeline = started();
    pipeline.run(&["INSERT INTO cust VALUES (2, 'SECRET')", "ALTER TABLE cust RENAME card TO pan"]);
    protect(&pipeline, &[masking("cust", "pan")]);
    pipeline.capture(2).says(&["no column PAN", "Write it as it was"]);
    protect(&pipeline, &[masking("cust", "card")]);
    pipeline.capture(2).says(&["no column CARD"]);
    protect(&pipeline, &[masking("cust", "pan")]);
    pipeline.capture(0);
    assert_secret(&pipeline, 2);

    pipeline.run(&["INSERT INTO cust VALUES (3, 'SECRET'); ALTER TABLE cust RENAME pan TO number"]);
    protect(&pipeline, &[masking("cust", "number")]);
    pipeline.capture(2).says(&["extract reload"]);
    pipeline.reload("public.cust");
    pipeline.capture(0);
    pipeline.target.deliver(0);
    assert_secret(&pipeline, 5);
    assert_eq!(pipeline.target.sql("SELECT count(number) FROM cust"), ["3"]);
}

#[test]
fn children_and_partial_copies_of_a_protected_table_stop_the_group() {
    let child = "CREATE TABLE us (PRIMARY KEY (id)) INHERITS (cust); INSERT INTO us VALUES (3, 'SECRET')";
    for statement in [child, "CREATE TABLE bak AS SELECT id, card, 1 AS a, 2 AS b, 3 AS c FROM cust"] {
        let pipeline = started();
        pipeline.run(&[statement]);
        pipeline.capture(2).says(&["public.cust", "in the clear"]);
        assert_secret(&pipeline, 1);
    }
    let pipeline = Pipeline::with(&format!("{CUSTOMERS}; {child}"));
    protect(&pipeline, &[masking("cust", "card")]);
    pipeline.capture(2).says(&["public.us takes the rows of public.cust"]);
    protect(&pipeline, &[masking("cust", "card"), masking("us", "card")]);
    pipeline.run(&["CREATE TABLE unrelated AS SELECT 1 AS id, 2 AS a, 3 AS b; ALTER TABLE unrelated ADD PRIMARY KEY (id)"]);
    pipeline.capture(0);
    assert_secret(&pipeline, 3);
}

#[test]
fn a_name_that_fits_two_columns_is_refused() {
    let pipeline = Pipeline::with(r#"CREATE TABLE cust (id int PRIMARY KEY, card text, "Card" text)"#);
    protect(&pipeline, &[masking("cust", "card")]);
    pipeline.capture(2).says(&[r#""card" or for "Card""#]);
}

#[test]
fn filters_compare_dates_times_and_uuids_by_their_values() {
    let pipeline = Pipeline::with(
        "CREATE TABLE t (id int PRIMARY KEY, d date, tm time, ts timestamp, u uuid); INSERT INTO t VALUES \
         (1, '2020-01-01', '10:00', '2020-01-01', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'), (2, 'infinity', '24:00', 'infinity', NULL), \
         (3, '-infinity', '09:59:59.5', '-infinity', NULL)",
    );
    pipeline.capture(0);
    let conditions = [
        "d >= '2020-01-01 00:00:00'",
        "d = '2020-01-01 00:00:00'",
        "d < 'infinity'",
        "tm <= '10:00'",
        "ts = 'infinity'",
        "ts < '2020-01-02'",
        "u = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'",
    ];
    let map = |(number, condition)| format!("MAP public.t, TARGET public.t{number}, WHERE ({condition});\n");
    let maps: String = conditions.iter().enumerate().map(map).collect();
    pipeline.home().write("dirprm/rep.prm", format!("REPLICAT rep\nTARGETDB LIBFILE libggjava.so\n{maps}"));
    pipeline.target.deliver(0);
    for (number, condition) in conditions.iter().enumerate() {
        let expected = pipeline.source.sql(&format!("SELECT id FROM t WHERE {condition} ORDER BY 1"));
        assert_eq!(
            pipeline.target.sql(&format!("SELECT id FROM t{number} ORDER BY 1")),
            expected,
            "{condition}"
        );
    }
}

#[test]
fn neither_attaching_a_protected_table_nor_beginning_anew_gets_round_its_mask() {
    let attach = "CREATE TABLE whole (id int PRIMARY KEY, card text) PARTITION BY RANGE (id); \
        ALTER TABLE whole ATTACH PARTITION cust DEFAULT; INSERT INTO cust VALUES (2, 'SECRET')";
    for (statement, begins_anew) in [
        (attach, false),
        (attach, true),
        ("CREATE TABLE cc AS SELECT * FROM cust", true),
        ("ALTER TABLE cust RENAME TO clients", true),
        ("ALTER TABLE cust RENAME card TO pan; ALTER TABLE cust ADD card text", true),
    ] {
        let pipeline = started();
        pipeline.run(&[statement]);
        if begins_anew {
            pipeline.home().ok(&format!("extract alter {} --begin now", pipeline.name));
        }
        pipeline.capture(2).says(&["in the clear"]);
        assert_secret(&pipeline, 1);
    }
}

#[test]
fn a_masked_column_that_is_replaced_is_got_past_by_a_reload() {
    let pipeline = started();
    let (at_once, in_steps) = (
        "DROP card, ADD card text DEFAULT 'SECRET'",
        "DROP card; ALTER TABLE cust ADD card text DEFAULT 'SECRET'",
    );
    for (round, (clauses, status)) in [(at_once, 1), (in_steps, 2)].into_iter().enumerate() {
        pipeline.run(&[&format!("ALTER TABLE cust {clauses}")]);
        pipeline.capture(status);
        pipeline.reload("public.cust");
        pipeline.capture(0);
        assert_secret(&pipeline, round + 2);
    }
    pipeline.target.deliver(0);
    assert_eq!(pipeline.target.sql("SELECT count(card) FROM cust"), ["1"]);
}

#[test]
fn a_new_column_of_a_protected_table_that_comes_back_after_a_gap_stops_the_group() {
    let renaming = "ALTER TABLE cust RENAME card TO pan; ALTER TABLE cust ADD card text";
    let pipeline = started();
    pipeline.run(&["ALTER TABLE cust DROP card, ADD card text DEFAULT 'SECRET'", renaming]);
    pipeline.reload("public.cust");
    pipeline.capture(2).says(&["pan", "in the clear"]);
    assert_secret(&pipeline, 1);

    let pipeline = started();
    pipeline.configure("SNAPSHOT", "TABLE public.other, IFEXISTS;");
    pipeline.capture(0);
    pipeline.run(&[renaming]);
    protect(&pipeline, &[masking("cust", "card")]);
    pipeline.capture(2).says(&["pan", "in the clear"]);
    assert_secret(&pipeline, 1);
}
