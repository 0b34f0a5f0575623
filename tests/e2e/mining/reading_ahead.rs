//! Rows are typed ahead on several threads, and those of a plain JSON Lines file are also decoded there.

use super::file_forms::gzip;
use super::rows::{MINE, NOTES, Rows, changes, row_id};

/// Large enough that definitions change while later rows are already typed. Also gives its changes.
fn rows() -> (Rows, Vec<String>) {
    let mut expected = Vec::new();
    let (mut rows, mut random) = (Rows::default(), fastrand::Rng::with_seed(5));
    for id in 1..=3000 {
        match id {
            2000 => rows.commit().ddl("alter table APP.T modify (NOTE NUMBER)"),
            2500 => rows.commit().ddl("alter table APP.T add (MORE DATE)"),
            _ => &mut rows,
        };
        expected.extend([2000, 2500].contains(&id).then(|| "ddl".to_owned()));
        let note = match random.u16(..1000) {
            _ if id >= 2000 => format!("0{id}.50"),
            0 => "long ".repeat(4000),
            1..50 => "it''s \"\\é\n🎁".to_owned(),
            _ => "x".repeat(random.usize(1..1500)),
        };
        rows.insert(id, &note);
        let (fate, value) =
            (random.u8(..10), if id >= 2000 { format!("{id}.5") } else { note.replace("''", "'") });
        expected.extend((fate > 0).then(|| format!("insert {id}|{value}").trim_end().to_owned()));
        expected.extend((fate == 1).then(|| format!("update {id}|null")));
        match fate {
            0 => rows.undo_insert(id),
            1 => rows.update(id, r#""NOTE" = NULL"#).with("SSN", 0.5),
            2..5 => rows.commit(),
            _ => &mut rows,
        };
    }
    rows.commit();
    (rows, expected)
}

#[test]
fn odd_lines_and_changed_definitions_change_nothing_that_is_typed_ahead() {
    let ((rows, expected), mut random) = (rows(), fastrand::Rng::with_seed(6));
    let line = |row| match random.u16(..1000) {
        0 => format!("{row:#}\n"),
        1 => format!("500 rows selected.\n{row}\n"),
        2 => format!("{row}"),
        3..20 => format!("\n  {row},\r\n"),
        _ => format!("{row}\n"),
    };
    let text: String = rows.rows.iter().map(line).collect();
    let bad = Rows::default()
        .row(1, &row_id(0), "insert into \"APP\".\"T\"(\"ID\") values ('x')")
        .commit()
        .text(..);
    for bytes in [(text.clone() + &bad).into_bytes(), gzip((text.clone() + &bad).as_bytes())] {
        let home = Rows::default().home(NOTES);
        home.write("rows.jsonl", bytes);
        home.run(MINE).expect(1).says(&[&format!("rows.jsonl:{}: ", text.lines().count() + 1)]);
        let found = changes(&home);
        assert!(found == expected, "{:?}", found.iter().zip(&expected).find(|(one, other)| one != other));
    }
}
