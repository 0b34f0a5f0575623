//! Rows that a mirror's database refuses, at once or only at the commit.

use testkit::{TestChange, delete, insert, table, update, wait_until};

use super::Site;

on_both!(
    a_deferred_constraint_names_its_change_and_only_that_is_given_up,
    a_violation_that_its_transaction_mends_is_not_blamed,
    a_duplicate_and_a_missing_row_have_their_own_responses,
    refused_records_go_to_exceptions_tables,
    collisions_are_handled_from_one_send_to_the_next,
    a_table_that_has_vanished_stops_the_group,
    a_second_site_is_refused_unless_it_takes_over,
);

fn row(values: &str) -> TestChange {
    insert(&table("APP.T(ID NUMBER(9) KEY, V NUMBER(9))"), values)
}

fn removal(values: &str) -> TestChange {
    delete(&row(values).table, values)
}

fn create_with_deferred_key(site: &Site) {
    let (create, schema) = (site.pick("", "CREATE SCHEMA app;"), site.pick("", "app."));
    site.sql(&format!(
        "{create} CREATE TABLE {schema}p (id INTEGER PRIMARY KEY); INSERT INTO {schema}p VALUES (1);
         CREATE TABLE {schema}t (id INTEGER PRIMARY KEY, v INTEGER REFERENCES {schema}p DEFERRABLE INITIALLY DEFERRED)"
    ));
}

fn a_violation_that_its_transaction_mends_is_not_blamed(site: &Site) {
    create_with_deferred_key(site);
    let (mut trail, mend) =
        (site.trail(), |id: u32| update(&row("1|1").table, &format!("{id}|9"), &format!("{id}|1")));
    trail.commit(&[row("1|9"), mend(1), row("2|9")]);
    trail.commit(&[row("3|9"), row("4|9"), mend(3)]);
    site.configure("REPERROR (DEFAULT, DISCARD)", &["type=mirror"]);
    // PostgreSQL shows one violation at a time, and the same for both rows of the second transaction.
    site.deliver(site.pick(0, 1))
        .says(site.pick(&[][..], &["an earlier one of its transaction", "transaction 1.1.2"]));
    assert_eq!(site.sql("SELECT id, v FROM t ORDER BY id"), site.pick(&["1|1", "3|1"][..], &["1|1"]));
}

fn a_deferred_constraint_names_its_change_and_only_that_is_given_up(site: &Site) {
    create_with_deferred_key(site);
    let mut trail = site.trail();
    for id in (0..300).step_by(3) {
        let parent = if [120, 210].contains(&id) { 9 } else { 1 };
        let transaction = trail.next_transaction();
        trail.write(
            &transaction,
            &[row(&format!("{id}|1")), row(&format!("{}|{parent}", id + 1)), row(&format!("{}|1", id + 2))],
        );
    }
    trail.sync();
    site.configure("", &["type=mirror"]);
    let pos: trail::Position = site.home.dump("dirdat/or")[121]["pos"].as_str().unwrap().parse().unwrap();
    site.deliver(1).says(&[&format!("APP.T at {pos}"), "transaction 1.1.41", "--skip-transaction"]);
    assert_eq!(site.sql("SELECT count(*), max(id) FROM t"), ["120|119"]);

    site.home.run("replicat run rep --until-end --skip-transaction").expect(1).says(&["transaction 1.1.71"]);
    assert_eq!(site.sql("SELECT count(*), max(id) FROM t"), ["207|209"]);
    site.configure("REPERROR (DEFAULT, DISCARD)", &["type=mirror"]);
    site.deliver(0);
    assert_eq!(
        site.sql("SELECT id FROM t WHERE id BETWEEN 119 AND 123 OR id BETWEEN 210 AND 212 ORDER BY id"),
        ["119", "123", "210", "212"]
    );
    assert_eq!(site.sql("SELECT count(*) FROM t"), ["296"]);
}

fn a_duplicate_and_a_missing_row_have_their_own_responses(site: &Site) {
    let mut trail = site.trail();
    trail.commit(&[row("1|1"), row("1|2"), row("2|1")]);
    trail.commit(&[removal("7|1"), row("3|1")]);
    site.configure("REPERROR (-1, DISCARD)", &["type=mirror"]);
    site.deliver(1).says(&["is missing"]);
    assert_eq!(site.sql("SELECT id, v FROM t ORDER BY id"), ["1|1", "2|1"]);
    site.configure("REPERROR (1403, DISCARD)", &["type=mirror"]);
    site.deliver(0);
    assert_eq!(site.sql("SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
}

fn refused_records_go_to_exceptions_tables(site: &Site) {
    let facts =
        "COLMAP (USEDEFAULTS, errno = @GETENV ('LASTERR', 'DBERRNUM'), op = @GETENV ('LASTERR', 'OPTYPE'))";
    let mut trail = site.trail();
    for (target, map) in [
        (
            "one",
            format!(
                "MAP app.t, TARGET app.t;\nMAP app.t, TARGET app.one, EXCEPTIONSONLY, INSERTALLRECORDS, {facts};"
            ),
        ),
        (
            "two",
            format!("MAP app.t, TARGET app.t, MAPEXCEPTION (TARGET app.two, INSERTALLRECORDS, {facts});"),
        ),
    ] {
        trail.commit(&[row("1|1"), row("1|2"), removal("7|3"), removal("1|1")]);
        site.configure(&format!("REPERROR (DEFAULT, EXCEPTION)\n{map}"), &["type=mirror"]);
        site.deliver(0);
        assert_eq!(
            site.sql(&format!("SELECT id, v, errno, op FROM {target} ORDER BY id")),
            ["1|2|1|INSERT", "7|3|1403|DELETE"]
        );
        assert_eq!(site.sql("SELECT count(*) FROM t"), ["0"]);
    }
}

fn collisions_are_handled_from_one_send_to_the_next(site: &Site) {
    let mut trail = site.trail();
    trail.commit(&[row("1|1")]);
    site.configure("", &["type=mirror"]);
    let running = site.home.spawn("replicat run rep");
    let holds = |value: &str| {
        wait_until("the row", || site.try_sql("SELECT v FROM t").is_ok_and(|rows| rows == [value]))
    };
    holds("1");
    site.home.ok("trail shell -c 'SEND rep, HANDLECOLLISIONS app.t'");
    trail.commit(&[row("1|2")]);
    holds("2");
    site.home.ok("trail shell -c 'SEND REPLICAT rep, NOHANDLECOLLISIONS'");
    trail.commit(&[row("1|3")]);
    running.wait().expect(1).says(&["is a duplicate"]);
}

fn a_table_that_has_vanished_stops_the_group(site: &Site) {
    let mut trail = site.trail();
    trail.commit(&[row("1|1")]);
    site.configure("", &["type=mirror"]);
    site.deliver(0);
    site.sql("ALTER TABLE t RENAME TO away");
    trail.commit(&[row("2|1")]);
    site.deliver(1).says(&["which held APP.T, is gone"]);
    site.sql("ALTER TABLE away RENAME TO t");
    site.deliver(0);
    assert_eq!(site.sql("SELECT id FROM t ORDER BY id"), ["1", "2"]);

    site.sql("ALTER TABLE t DROP COLUMN v");
    trail.commit(&[row("3|1")]);
    site.deliver(1).says(&["lacks a column for V"]);
    site.sql("DROP TABLE t");
    let stop = site.deliver(1).stderr;
    site.sql(stop.rsplit_once("empty one: ").unwrap().1);
    site.deliver(0);
    assert_eq!(site.sql("SELECT id FROM t"), ["3"]);
}

fn a_second_site_is_refused_unless_it_takes_over(site: &Site) {
    let mut trail = site.trail();
    trail.commit(&[row("1|1")]);
    site.configure("", &["type=mirror"]);
    let running = site.home.spawn("replicat run rep");
    let holds = |count: &str| {
        wait_until("the rows", || site.try_sql("SELECT count(*) FROM t").is_ok_and(|rows| rows == [count]))
    };
    holds("1");

    let url = site.pick(format!("sqlite:{}", site.home.path("target.db").display()), site.url.clone());
    let second = Site { home: Default::default(), url, server: site.server.clone() };
    let mut own = second.trail();
    own.commit(&[row("101|1")]);
    second.configure("MAP app.*, TARGET app.*;", &["type=mirror"]);
    second.deliver(1).says(&["another replicat of this name", "--take-over"]);
    let copy = Site { home: Default::default(), url: second.url.clone(), server: site.server.clone() };
    copy.home.write("dirchk/REP.cpr", std::fs::read(site.home.path("dirchk/REP.cpr")).unwrap());
    copy.home.write("dirdat/or000000", std::fs::read(site.home.path("dirdat/or000000")).unwrap());
    copy.configure("MAP *.*, TARGET *.*, WHERE (v = 2);", &["type=mirror"]);
    copy.deliver(1).says(&["another replicat of this name"]);
    trail.commit(&[row("2|1")]);
    holds("2");
    running.terminate().expect(0);

    second.home.ok("replicat alter rep --take-over");
    second.deliver(1).says(&["does not lead there"]);
    second.home.ok("replicat run rep --until-end --no-filter-duplicates");
    holds("3");
    site.deliver(1).says(&["another replicat of this name"]);
}
