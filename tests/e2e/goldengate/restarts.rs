//! Files that grow, roll, repeat and go missing, and kills of the extract.

use std::fs;

use testkit::{OggFile, wait_until};

use super::{ITEMS, Site, insert, items_file};

#[test]
fn a_transaction_spans_files_and_one_that_is_written_again_arrives_once() {
    let (site, mut files) = (Site::new(), [items_file(0), items_file(1), OggFile::new(2)]);
    insert(&mut files[0], 1, 3, 1);
    insert(&mut files[0], 2, 0, 2);
    insert(&mut files[1], 2, 2, 3);
    insert(&mut files[1], 3, 0, 4);
    files[2].restart();
    // An index means something else in each file.
    files[2].define(1, "APP.OTHER", &ITEMS);
    for (scn, trans_ind, id) in [(2, 0, 2), (2, 2, 3), (3, 0, 4), (3, 2, 5)] {
        insert(&mut files[2], scn, trans_ind, id);
    }
    for (seqno, (expected, said)) in (0..).zip([(1, "does not end in"), (3, "does not end in"), (5, "again")])
    {
        site.put(seqno, &files[seqno as usize]);
        site.mine(0).says(&[said]);
        assert_eq!(site.ids(), Vec::from_iter(1..=expected));
    }
    assert_eq!(site.dump("dirdat/or")[4]["table"], "APP.OTHER");
    (0..2).for_each(|seqno| fs::remove_file(site.path(&format!("gg/tr{seqno:09}"))).unwrap());
    site.mine(0).says(&["0 changes"]);
}

#[test]
fn no_transaction_is_passed_over_in_silence() {
    type Fill = fn(&mut OggFile, &mut OggFile);
    let cases: [(Fill, &str, Option<u64>); 7] = [
        // A file that was cut short joins the beginning of one transaction to the end of another.
        (|first, second| _ = [insert(first, 6, 0, 6), insert(second, 7, 2, 7)], "began before it", Some(8)),
        (|_, second| _ = insert(second, 4, 3, 6), "is no repeat", None),
        (|first, _| _ = insert(first, 6, 0, 6), "breaks off", Some(6)),
        (|_, second| _ = insert(second, 6, 2, 6), "began before it", Some(8)),
        (|first, _| first.bytes.extend(b"G\x01\0"), "ends inside a record", Some(8)),
        (|first, _| _ = insert(first, 4, 3, 6), "is no repeat", None),
        // Its last record has a time after all that was read.
        (|_, second| _ = [insert(second, 4, 0, 6), insert(second, 7, 2, 6)], "is no repeat", None),
    ];
    for (fill, what, way_on) in cases {
        let (site, [mut first, mut second]) = (Site::new(), [0, 1].map(items_file));
        insert(&mut first, 5, 3, 5);
        fill(&mut first, &mut second);
        insert(&mut second, 9, 3, 9);
        site.put(0, &first);
        site.put(1, &second);
        site.mine(1);
        let stopped = site.mine(1).says(&[what, "RBA"]);
        assert_eq!(site.ids(), [5]);
        let Some(scn) = way_on else { continue };
        stopped.says(&[&format!("extract alter ogg --after-scn {scn}")]);
        site.ok(&format!("extract alter ogg --after-scn {scn}"));
        site.mine(0);
        assert_eq!(site.ids(), [5, 9], "{what}");
    }
}

#[test]
fn a_file_that_is_missing_or_replaced_stops_the_group_until_it_is_back() {
    let (site, mut files) = (Site::new(), [0, 1, 2].map(items_file));
    (1..).zip(&mut files).for_each(|(id, file)| _ = insert(file, id as u64, 3, id));
    site.put(0, &files[0]);
    site.put(2, &files[2]);
    site.mine(1).says(&["sequence 1 is missing", "MINKEEPDAYS"]);
    site.put(0, &items_file(0));
    site.put(1, &files[1]);
    site.mine(1).says(&["tr000000000 is shorter than what was read"]);
    fs::remove_file(site.path("gg/tr000000000")).unwrap();
    site.mine(1).says(&["sequence 0 is missing"]);
    site.put(0, &files[0]);
    site.mine(0);
    assert_eq!(site.ids(), [1, 2, 3]);
}

#[test]
fn a_file_that_is_completed_late_stops_every_later_run() {
    let (site, mut files) = (Site::new(), [0, 1, 2].map(items_file));
    for (seqno, file) in (0..).zip(&mut files) {
        insert(file, 10 * u64::from(seqno + 1), 3, seqno.into());
        site.put(seqno, file);
    }
    site.mine(0);
    insert(&mut files[0], 15, 3, 15);
    site.put(0, &files[0]);
    (0..2).for_each(|_| _ = site.mine(1).says(&["tr000000000 has grown past RBA"]));
}

#[test]
fn a_beginning_before_the_oldest_file_and_what_an_alter_skips_are_named() {
    let (site, mut file) = (Site::new(), items_file(5));
    (600..603).for_each(|scn| _ = insert(&mut file, scn, 3, scn as i64));
    site.put(5, &file);
    site.ok("extract alter ogg --after-scn 10");
    site.mine(1).says(&["earlier commits may be missing", "--after-scn 599"]);
    site.ok("extract alter ogg --after-scn 599");
    site.mine(0);
    (603..605).for_each(|scn| _ = insert(&mut file, scn, 3, scn as i64));
    site.put(5, &file);
    site.ok("extract alter ogg --after-scn 603");
    let said = site.mine(0).says(&["passing over transaction 1.2.603"]).stderr;
    assert_eq!((site.ids(), said.matches("passing over").count()), (vec![600, 601, 602, 604], 1));
}

#[test]
fn an_extract_waits_for_the_first_file_of_a_prefix() {
    let (site, mut file) = (Site::new(), items_file(0));
    site.write("gg/.keep", "");
    let start = || {
        let running = site.spawn("extract run ogg");
        wait_until("it to wait", || site.ok("extract info ogg").stdout.contains("first file of a trail"));
        running
    };
    start().terminate().expect(0);
    let running = start();
    insert(&mut file, 1, 3, 1);
    site.put(0, &file);
    wait_until("the change", || site.run("trail dump dirdat/or").stdout.contains("ID=1"));
    running.terminate().expect(0);
}

#[test]
fn a_mended_statement_gets_what_its_typo_had_missed() {
    let (site, mut file) = (Site::new(), items_file(0));
    insert(&mut file, 1, 3, 1);
    site.put(0, &file);
    site.select("TABLE APP.ITEM;");
    site.run("extract run ogg --until-end").says(&["APP.ITEM"]);
    site.select("TABLE APP.ITEMS;");
    site.mine(0);
    assert_eq!(site.ids(), [1]);
}

#[test]
fn kills_while_the_files_grow_lose_and_repeat_nothing() {
    let (site, mut random, mut id) = (Site::new(), fastrand::Rng::with_seed(3), 0);
    let mut scn = 1;
    for seqno in 0..4 {
        let mut file = items_file(seqno);
        let header = file.bytes.len();
        for _ in 0..300 {
            let flags: &[u8] = [&[3][..], &[0, 2], &[0, 1, 1, 2]][random.usize(..3)];
            for trans_ind in flags {
                id += 1;
                insert(&mut file, scn, *trans_ind, id);
            }
            scn += 1;
        }
        let name = format!("gg/tr{seqno:09}");
        site.write(&name, &file.bytes[..header]);
        let running = site.spawn("extract run ogg");
        let pieces: Vec<_> = file.bytes[header..].chunks(random.usize(5000..9000)).collect();
        let (early, late) = pieces.split_at(pieces.len() / 2);
        early.iter().for_each(|piece| site.append(&name, piece));
        let is_past =
            |scn: u64| !site.run(&format!("trail dump dirdat/or --json --scn {scn}..")).stdout.is_empty();
        wait_until("a part of the file", || is_past(scn - 290));
        late.iter().for_each(|piece| site.append(&name, piece));
        if seqno == 3 {
            wait_until("the last transaction", || is_past(scn - 1));
        }
        assert_eq!(running.kill().code, None);
    }
    site.mine(0);
    assert_eq!(site.ids(), Vec::from_iter(1..=id));
}

#[test]
fn only_an_earlier_commit_shows_that_the_files_reach_back_to_the_start() {
    for (start, reach) in [(10, None), (605, Some(605))] {
        let (site, mut file) = (Site::new(), items_file(0));
        [600, 610].into_iter().for_each(|scn| _ = insert(&mut file, scn, 3, scn as i64));
        site.put(0, &file);
        site.ok(&format!("extract alter ogg --scn {start}"));
        site.mine(0);
        assert_eq!(site.captured_from("dirdat/or"), reach);
    }
}
