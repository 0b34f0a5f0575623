//! Foreign keys of the target that cascade. PostgreSQL logs a cascade after its cause, and Oracle before.

use testkit::{TestTrail, ddl, delete, insert, table, update};

use super::{MIRROR, Site};

on_both!(
    a_deleted_parent_that_leaves_no_children_needs_no_spare_value,
    children_stay_with_a_key_that_passes_from_a_deleted_row_to_another,
    a_tree_that_a_cascade_deletes_leaves_its_unique_values_to_new_rows,
    a_cascade_that_the_trail_has_too_is_applied_once,
    a_row_that_no_cascade_explains_is_still_missed,
    a_missing_row_of_another_parent_is_not_taken_for_a_cascade,
    a_part_of_a_transaction_ends_only_where_deferred_keys_hold,
    a_table_with_deferred_checks_waiting_is_altered_and_indexed,
    restrict_lets_one_statement_delete_a_parent_before_its_child,
    a_cascade_does_not_take_along_the_children_of_a_keys_next_holder,
    a_child_that_leaves_a_deleted_parent_keeps_its_own_children,
    a_cascade_into_a_key_under_a_trigger_asks_for_a_foreign_key_with_no_action,
);

const STEPS: &str = "APP.STEPS(ID NUMBER(9) KEY, WHAT VARCHAR2(4000))";
const LINES: &str = "APP.LINES(ID NUMBER(9) KEY, STEP NUMBER(9))";
const ALL_STEPS: &str = "SELECT * FROM steps ORDER BY id";

fn make_tables(site: &Site, sql: &str) {
    site.sql(&format!("{} {sql}", site.pick("", "CREATE SCHEMA app; SET search_path = app;")));
}

/// Delivers two steps with a line each, which goes when its step is deleted.
fn two_steps_with_lines(site: &Site) -> TestTrail {
    let (steps, lines) = (table(STEPS), table(LINES));
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    make_tables(
        site,
        "CREATE TABLE steps (id integer PRIMARY KEY, what text);
         CREATE TABLE lines (id integer PRIMARY KEY, step integer REFERENCES steps ON DELETE CASCADE)",
    );
    let mut trail = site.trail();
    trail.commit(&[
        insert(&steps, "1|a"),
        insert(&steps, "2|b"),
        insert(&lines, "7|1"),
        insert(&lines, "8|2"),
    ]);
    site.deliver(0);
    trail
}

fn a_cascade_that_the_trail_has_too_is_applied_once(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, UP NUMBER(9))");
    // More than a first run holds.
    let tree: Vec<_> = (1..3000).map(|id| format!("{id}|{}", 1.max(id / 2))).collect();
    for (settings, has_trigger) in [("", false), ("", true), ("GROUPTRANSOPS 1\nMAXTRANSOPS 1000\n", false)] {
        let site = site.another();
        site.configure(&format!("{settings}MAP APP.*, TARGET APP.*;"), MIRROR);
        make_tables(
            &site,
            "CREATE TABLE steps (id integer PRIMARY KEY, up integer REFERENCES steps ON DELETE CASCADE);
             CREATE INDEX up ON steps (up)",
        );
        if has_trigger {
            site.add_trigger("steps");
        }
        let mut trail = site.trail();
        trail.commit(&[insert(&steps, "0|0")]);
        trail.commit(&tree.iter().map(|row| insert(&steps, row)).collect::<Vec<_>>());
        site.deliver(0);
        trail.commit(&tree.iter().map(|row| delete(&steps, row)).collect::<Vec<_>>());
        site.deliver(0);
        assert_eq!(site.sql(ALL_STEPS), ["0|0"]);
    }
}

fn a_row_that_no_cascade_explains_is_still_missed(site: &Site) {
    let (steps, lines) = (table(STEPS), table(LINES));
    for has_trigger in [false, true] {
        let site = site.another();
        let mut trail = two_steps_with_lines(&site);
        if has_trigger {
            site.add_trigger("steps");
        }
        site.sql("DELETE FROM lines WHERE id = 8");
        trail.commit(&[delete(&steps, "1|a"), delete(&lines, "7|1"), update(&lines, "8|2", "8|NULL")]);
        site.deliver(1).says(&["APP.LINES", "ID=8"]);
        assert_eq!(site.sql(ALL_STEPS), ["1|a", "2|b"]);
        site.sql("INSERT INTO lines VALUES (8, 2)");
        site.deliver(0);
        assert_eq!([site.sql(ALL_STEPS), site.sql("SELECT * FROM lines")], [["2|b"], ["8|NULL"]]);
    }
}

fn a_missing_row_of_another_parent_is_not_taken_for_a_cascade(site: &Site) {
    let (steps, lines) = (table(STEPS), table(LINES));
    let mut trail = two_steps_with_lines(site);
    site.sql("UPDATE lines SET id = 9 WHERE id = 8");
    trail.commit(&[delete(&steps, "1"), delete(&lines, "7"), delete(&lines, "8")]);
    site.deliver(1).says(&["APP.LINES", "ID=8", "missing"]);
    assert_eq!(site.sql(ALL_STEPS), ["1|a", "2|b"]);
}

fn a_part_of_a_transaction_ends_only_where_deferred_keys_hold(site: &Site) {
    make_tables(
        site,
        "CREATE TABLE steps (id integer PRIMARY KEY, what text); CREATE TABLE lines \
         (id integer PRIMARY KEY, step integer REFERENCES steps ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED)",
    );
    site.configure("GROUPTRANSOPS 1\nMAXTRANSOPS 1", MIRROR);
    let (mut trail, steps, lines) = (site.trail(), table(STEPS), table(LINES));
    trail.commit(&[insert(&lines, "7|1"), insert(&steps, "1|a")]);
    trail.commit(&[update(&steps, "1|a", "0|a"), update(&lines, "7|1", "7|0")]);
    site.deliver(0);
    assert_eq!(site.sql("SELECT * FROM steps, lines"), ["0|a|7|0"]);
}

fn a_table_with_deferred_checks_waiting_is_altered_and_indexed(site: &Site) {
    make_tables(
        site,
        "CREATE TABLE steps (id integer PRIMARY KEY, what text);
         CREATE TABLE lines (n integer, step integer REFERENCES steps DEFERRABLE INITIALLY DEFERRED)",
    );
    site.configure("", MIRROR);
    let (mut trail, steps) = (site.trail(), table(STEPS));
    let lines = table("APP.LINES(N NUMBER(9), STEP NUMBER(9))");
    let wider = table("APP.LINES(N NUMBER(9), STEP NUMBER(9), NOTE VARCHAR2(9))");
    trail.commit(&[insert(&steps, "1|a"), insert(&lines, "7|1")]);
    trail.commit(&[ddl(&wider, "alter table lines add note varchar2(9)")]);
    // More than a first run holds, so that they are written before the table needs its index.
    trail.commit(&(100..1200).map(|n| insert(&wider, &format!("{n}|1|x"))).collect::<Vec<_>>());
    trail.commit(&[update(&wider, "7|1|NULL", "7|2|y"), insert(&steps, "2|b")]);
    site.deliver(0).says(&["made an index"]);
    assert_eq!(site.sql("SELECT * FROM lines WHERE n < 100"), ["7|2|y"]);
}

fn restrict_lets_one_statement_delete_a_parent_before_its_child(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, UP NUMBER(9))");
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    make_tables(
        site,
        "CREATE TABLE steps (id integer PRIMARY KEY, up integer REFERENCES steps ON DELETE RESTRICT)",
    );
    let (mut trail, tree) = (site.trail(), ["1|NULL", "2|1"]);
    trail.commit(&tree.map(|row| insert(&steps, row)));
    site.deliver(0);
    trail.commit(&tree.map(|row| delete(&steps, row)));
    site.deliver(0);
    assert_eq!(site.sql(ALL_STEPS), [""; 0]);
}

fn a_cascade_does_not_take_along_the_children_of_a_keys_next_holder(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, CODE VARCHAR2(36), UP VARCHAR2(36))");
    let [a, b, c] = [1, 2, 3].map(|last| format!("00000000-0000-0000-0000-00000000000{last}"));
    // No spare value can be made up for a UUID.
    for kind in site.pick(&["text"][..], &["text", "uuid"]) {
        let site = site.another();
        site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
        make_tables(
            &site,
            &format!(
                "CREATE TABLE steps (id integer PRIMARY KEY, code {kind} UNIQUE, up {kind} REFERENCES steps (code) ON UPDATE CASCADE)"
            ),
        );
        let (mut trail, row) = (site.trail(), |id: u32, code: &str| format!("{id}|{code}|NULL"));
        trail.commit(&[insert(&steps, &row(1, &b)), insert(&steps, &row(2, &c))]);
        site.deliver(0);
        let child = format!("3|NULL|{b}");
        trail.commit(&[update(&steps, &row(1, &b), &row(1, &a))]);
        trail.commit(&[update(&steps, &row(2, &c), &row(2, &b)), insert(&steps, &child)]);
        site.deliver(0);
        assert_eq!(site.sql(ALL_STEPS), [row(1, &a), row(2, &b), child]);
    }
}

fn a_child_that_leaves_a_deleted_parent_keeps_its_own_children(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, UP NUMBER(9))");
    for constraint in ["", "NOT NULL"] {
        let site = site.another();
        site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
        make_tables(
            &site,
            &format!(
                "CREATE TABLE steps (id integer PRIMARY KEY, up integer {constraint} REFERENCES steps ON DELETE CASCADE DEFERRABLE)"
            ),
        );
        let mut trail = site.trail();
        trail.commit(&["1|1", "2|1", "3|2", "4|3", "8|1", "9|4"].map(|row| insert(&steps, row)));
        site.deliver(0);
        // The swap has the rest of its transaction applied at once.
        trail.commit(&[
            update(&steps, "8|1", "9|1"),
            update(&steps, "9|4", "8|4"),
            insert(&steps, "5|1"),
            update(&steps, "3|2", "3|5"),
            delete(&steps, "2|1"),
        ]);
        site.deliver(0);
        assert_eq!(site.sql(ALL_STEPS), ["1|1", "3|5", "4|3", "5|1", "8|4", "9|1"]);
    }
}

fn a_cascade_into_a_key_under_a_trigger_asks_for_a_foreign_key_with_no_action(site: &Site) {
    let (steps, lines) = (table(STEPS), table("APP.LINES(STEP NUMBER(9) KEY, N NUMBER(9) KEY)"));
    let lines_with = |action: &str| {
        format!(
            "CREATE TABLE lines (step integer REFERENCES steps ON UPDATE {action}, n integer, PRIMARY KEY (step, n))"
        )
    };
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    make_tables(
        site,
        &format!("CREATE TABLE steps (id integer PRIMARY KEY, what text); {}", lines_with("CASCADE")),
    );
    site.add_trigger("steps");
    let mut trail = site.trail();
    trail.commit(&[insert(&steps, "1|a"), insert(&lines, "1|7")]);
    site.deliver(0);
    trail.commit(&[update(&steps, "1|a", "2|a"), update(&lines, "1|7", "2|7")]);
    let advice = "NO ACTION DEFERRABLE INITIALLY DEFERRED";
    site.deliver(1).says(&["APP.LINES", advice]);
    let schema = site.pick("", "SET search_path = app;");
    site.sql(&format!("{schema} DROP TABLE lines; {}; INSERT INTO lines VALUES (1, 7)", lines_with(advice)));
    site.deliver(0);
    assert_eq!([site.sql(ALL_STEPS), site.sql("SELECT * FROM lines")], [["2|a"], ["2|7"]]);
}

fn children_stay_with_a_key_that_passes_from_a_deleted_row_to_another(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, CODE NUMBER(9))");
    let lines = table(LINES);
    for (referred, swapped, heir) in
        [("steps", ["2|1", "1|2"], "1|2"), ("steps (CODE)", ["1|2", "2|1"], "2|1")]
    {
        for is_heir_new in [false, true] {
            let site = site.another();
            site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
            let mut trail = site.trail();
            make_tables(&site, &format!("CREATE TABLE steps (id integer PRIMARY KEY, code integer UNIQUE);
                 CREATE TABLE lines (id integer PRIMARY KEY, step integer REFERENCES {referred} ON DELETE CASCADE DEFERRABLE)"
            ));
            trail.commit(&[insert(&steps, "1|1"), insert(&lines, "7|1")]);
            site.deliver(0);
            trail.commit(&[insert(&steps, "2|2"), insert(&lines, "8|2")]);
            if !is_heir_new {
                site.deliver(0);
            }
            trail.commit(&[update(&steps, "1|1", swapped[0]), update(&steps, "2|2", swapped[1])]);
            trail.commit(&[delete(&lines, "8|2"), delete(&steps, swapped[0])]);
            site.deliver(0);
            assert_eq!([site.sql("SELECT * FROM steps"), site.sql("SELECT * FROM lines")], [[heir], ["7|1"]]);
        }
    }
}

fn a_deleted_parent_that_leaves_no_children_needs_no_spare_value(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, CODE NUMBER(9))");
    let lines = table(LINES);
    for referred in ["steps", "steps (code)"] {
        let site = site.another();
        site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
        make_tables(&site, &format!("CREATE TABLE steps (id integer PRIMARY KEY, code integer UNIQUE CHECK (code = 1));
             CREATE TABLE lines (id integer PRIMARY KEY, step integer REFERENCES {referred} ON DELETE CASCADE)"
        ));
        let mut trail = site.trail();
        trail.commit(&[insert(&steps, "1|1"), insert(&lines, "7|1")]);
        site.deliver(0);
        // PostgreSQL logs a cascade after its cause.
        trail.commit(&[delete(&steps, "1|1"), delete(&lines, "7|1"), insert(&steps, "3|1")]);
        site.deliver(0);
        assert_eq!(site.sql("SELECT *, (SELECT count(*) FROM lines) FROM steps"), ["3|1|0"]);
    }
}

fn a_tree_that_a_cascade_deletes_leaves_its_unique_values_to_new_rows(site: &Site) {
    let steps = table("APP.STEPS(ID NUMBER(9) KEY, CODE NUMBER(9), UP NUMBER(9))");
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    make_tables(
        site,
        "CREATE TABLE steps (id integer PRIMARY KEY, code integer UNIQUE, up integer REFERENCES steps ON DELETE CASCADE)",
    );
    let (mut trail, tree) = (site.trail(), ["1|10|1", "2|20|1", "3|30|2"]);
    trail.commit(&tree.map(|row| insert(&steps, row)));
    site.deliver(0);
    trail.commit(&tree.map(|row| delete(&steps, row)));
    trail.commit(&[insert(&steps, "4|10|4"), insert(&steps, "5|20|4")]);
    site.deliver(0);
    assert_eq!(site.sql(ALL_STEPS), ["4|10|4", "5|20|4"]);
}

#[test]
fn a_swap_under_a_cascade_asks_for_a_deferrable_foreign_key() {
    let (site, steps) = (Site::postgres("shared"), table(STEPS));
    site.configure("MAP APP.*, TARGET APP.*;", MIRROR);
    site.sql(
        "CREATE SCHEMA app; CREATE TABLE app.steps (id integer PRIMARY KEY, what text);
         CREATE TABLE app.lines (step integer CONSTRAINT own REFERENCES app.steps ON DELETE CASCADE)",
    );
    let mut trail = site.trail();
    trail.commit(&[insert(&steps, "1|a"), insert(&steps, "2|b")]);
    site.deliver(0);
    site.sql("INSERT INTO lines VALUES (1), (2)");
    trail.commit(&[update(&steps, "1|a", "2|a"), update(&steps, "2|b", "1|b")]);
    site.deliver(1).says(&["must be DEFERRABLE", "\"own\""]);
    site.sql("ALTER TABLE lines ALTER CONSTRAINT own DEFERRABLE");
    site.deliver(0);
    assert_eq!(
        [site.sql(ALL_STEPS), site.sql("SELECT * FROM lines ORDER BY 1")],
        [["1|b", "2|a"], ["1", "2"]]
    );
}
