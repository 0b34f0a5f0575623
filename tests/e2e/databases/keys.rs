//! Rows that pass through one another's keys, or have none. The referee has the small cases.

use testkit::{delete, insert, read, table, update};

use super::{MIRROR, Site};

on_both!(
    a_shift_of_more_rows_than_memory_holds_is_applied_whole,
    a_shift_onto_a_row_that_stays_stops_and_changes_nothing,
    handlecollisions_keeps_every_row_when_a_shift_comes_twice,
    handlecollisions_stops_at_a_partial_shift_that_the_target_has_had,
    rows_that_differ_only_in_a_lob_stop_until_its_old_value_is_known,
    a_trigger_sees_each_change_of_a_hot_row,
    a_key_with_a_null_in_it_shifts,
    with_only_keys_to_go_by_the_older_of_two_rows_moves_on,
);

const STEPS: &str = "APP.STEPS(ID NUMBER(9) KEY, WHAT VARCHAR2(4000))";
const ALL_STEPS: &str = "SELECT * FROM steps ORDER BY id";

fn a_shift_of_more_rows_than_memory_holds_is_applied_whole(site: &Site) {
    let (mut trail, steps, filler) = (site.trail(), table(STEPS), "x".repeat(3900));
    let row = |id: u32, first_id: u32| format!("{id}|{first_id} {filler}");
    site.configure("", MIRROR);
    trail.snapshot(&(0..10_000).map(|id| read(&steps, &row(id, id))).collect::<Vec<_>>());
    trail.commit(&(0..10_000).map(|id| update(&steps, &row(id, id), &row(id + 1, id))).collect::<Vec<_>>());
    site.deliver(0);
    let moved = "SELECT count(*), min(id), max(id) FROM steps WHERE what LIKE (id - 1) || ' %'";
    assert_eq!(site.sql(moved), ["10000|1|10000"]);
    assert_eq!(site.home.list("dirtmp"), [""; 0]);
}

fn a_shift_onto_a_row_that_stays_stops_and_changes_nothing(site: &Site) {
    let (mut trail, steps) = (site.trail(), table(STEPS));
    site.configure("", MIRROR);
    trail.commit(&[insert(&steps, "1|a"), insert(&steps, "2|b")]);
    site.deliver(0);
    site.sql("INSERT INTO steps VALUES (3, 'own')");
    trail.commit(&[update(&steps, "1|a", "2|a"), update(&steps, "2|b", "3|b")]);
    site.deliver(1).says(&["APP.STEPS", "ID=3", "duplicate"]);
    assert_eq!(site.sql(ALL_STEPS), ["1|a", "2|b", "3|own"]);
}

/// The load was taken after the shift, and the trail has it too.
fn after_overlap(site: &Site, image: fn(u32, &str) -> String) {
    let (mut trail, steps) = (site.trail(), table(STEPS));
    site.configure("HANDLECOLLISIONS", MIRROR);
    let rows = [(1, "a"), (2, "b"), (3, "c")];
    trail.snapshot(&rows.map(|(id, what)| read(&steps, &format!("{}|{what}", id + 1))));
    trail.commit(&rows.map(|(id, what)| update(&steps, &image(id, what), &image(id + 1, what))));
}

fn handlecollisions_keeps_every_row_when_a_shift_comes_twice(site: &Site) {
    after_overlap(site, |id, what| format!("{id}|{what}"));
    site.deliver(0);
    assert_eq!(site.sql(ALL_STEPS), ["2|a", "3|b", "4|c"]);
}

fn handlecollisions_stops_at_a_partial_shift_that_the_target_has_had(site: &Site) {
    after_overlap(site, |id, _| id.to_string());
    site.deliver(1).says(&["cannot tell whether the target has had this change", "FULLROWS"]);
    assert_eq!(site.sql(ALL_STEPS), ["2|a", "3|b", "4|c"]);
}

fn rows_that_differ_only_in_a_lob_stop_until_its_old_value_is_known(site: &Site) {
    for (before, status, left) in [("in", 1, &["one", "two"][..]), ("in|two", 0, &["one"])] {
        let (site, mails) = (site.another(), table("APP.MAILS(BOX VARCHAR2(9), BODY CLOB)"));
        let mut trail = site.trail();
        site.configure("", MIRROR);
        trail.commit(&[insert(&mails, "in|one"), insert(&mails, "in|two")]);
        site.deliver(0);
        trail.commit(&[delete(&mails, before)]);
        assert_eq!(site.deliver(status).stderr.contains("rows that differ only in BODY"), status == 1);
        assert_eq!(site.sql("SELECT body FROM mails ORDER BY 1"), left);
    }
}

fn a_trigger_sees_each_change_of_a_hot_row(site: &Site) {
    let (mut trail, steps) = (site.trail(), table(STEPS));
    site.configure("", MIRROR);
    trail.commit(&[insert(&steps, "1|0")]);
    site.deliver(0);
    site.sql("CREATE TABLE seen (what text)");
    site.sql(site.pick(
        "CREATE TRIGGER see AFTER UPDATE ON steps BEGIN INSERT INTO seen VALUES (new.what); END",
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.seen VALUES (new.what); RETURN NULL; END'; \
         CREATE TRIGGER see AFTER UPDATE ON steps FOR EACH ROW EXECUTE FUNCTION see()",
    ));
    trail.commit(&[0, 1, 2].map(|n| update(&steps, &format!("1|{n}"), &format!("1|{}", n + 1))));
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM seen"), ["1", "2", "3"]);
}

fn a_key_with_a_null_in_it_shifts(site: &Site) {
    let (mut trail, steps) =
        (site.trail(), table("APP.STEPS(ID NUMBER(9), PART NUMBER(9), WHAT VARCHAR2(9))"));
    let row = |id: u32, what: u32| format!("{id}|NULL|{what}");
    site.configure("MAP APP.STEPS, TARGET APP.STEPS, KEYCOLS (ID, PART);", MIRROR);
    trail.commit(&[1, 2, 3, 9].map(|id| insert(&steps, &row(id, id))));
    site.deliver(0);
    trail.commit(&[1, 2, 3].map(|id| update(&steps, &row(id, id), &row(id + 1, id))));
    site.deliver(0);
    assert_eq!(site.sql(ALL_STEPS), ["2|NULL|1", "3|NULL|2", "4|NULL|3", "9|NULL|9"]);
    site.home.ok("replicat compare rep");
}

#[test]
fn dates_shift_under_a_trigger_and_an_identity_takes_the_sources_values() {
    let (site, days) = (Site::postgres("shared"), table("APP.DAYS(DAY DATE KEY, N NUMBER(9))"));
    site.sql(
        "CREATE SCHEMA app; CREATE TABLE app.days (day timestamp PRIMARY KEY, n integer); \
         CREATE TABLE app.steps (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, what text); \
         CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END'; \
         CREATE TRIGGER see BEFORE UPDATE ON app.days FOR EACH ROW EXECUTE FUNCTION see()",
    );
    let (mut trail, row) = (site.trail(), |day: u32, n: u32| format!("2024-01-0{day} 10:00:00|{n}"));
    site.configure("", MIRROR);
    trail.commit(&[insert(&table(STEPS), "7|a"), insert(&days, &row(1, 1)), insert(&days, &row(2, 2))]);
    site.deliver(0);
    trail.commit(&[1, 2].map(|day| update(&days, &row(day, day), &row(day + 1, day))));
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM days ORDER BY day"), [row(2, 1), row(3, 2)]);
    assert_eq!(site.sql(ALL_STEPS), ["7|a"]);
}

fn with_only_keys_to_go_by_the_older_of_two_rows_moves_on(site: &Site) {
    let (mut trail, steps) =
        (site.trail(), table("APP.STEPS(ID NUMBER(9) KEY, WHAT VARCHAR2(9), N NUMBER(9))"));
    site.configure("", MIRROR);
    trail.commit(&[insert(&steps, "1|a|0"), insert(&steps, "2|b|0")]);
    site.deliver(0);
    trail.commit(&[
        update(&steps, "2", "1"),
        update(&steps, "1", "0"),
        update(&steps, "1|<absent>|0", "1|<absent>|9"),
    ]);
    site.deliver(0);
    assert_eq!(site.sql(ALL_STEPS), ["0|a|0", "1|b|9"]);
}
