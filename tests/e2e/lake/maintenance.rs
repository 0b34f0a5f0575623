//! Iceberg tables that are left alone stay quick to read, and others may maintain them meanwhile.

use serde_json::json;
use testkit::{TestChange, delete, insert, table, update, wait_until};

use super::Site;

const T: &str = "APP.T(ID NUMBER(9) KEY, A VARCHAR2(9))";
/// A commit for each transaction.
const EAGER: (&str, &str) = ("GROUPTRANSOPS 1", "commitInterval=0s");

/// Inserts a row and updates an earlier one, each time in a commit of its own. Gives the rows that then are.
fn trickle(site: &Site, commits: u32) -> Vec<String> {
    let (t, mut trail, mut rows) = (table(T), site.trail(), std::collections::BTreeMap::new());
    for id in 1..=commits {
        trail.commit(&[
            insert(&t, &format!("{id}|new")),
            update(&t, &id.div_ceil(2).to_string(), &format!("{}|{id}", id.div_ceil(2))),
        ]);
        rows.extend([(id, "new".to_owned()), (id.div_ceil(2), id.to_string())]);
    }
    let mut lines: Vec<_> = rows.iter().map(|(id, a)| format!("{id}|{a}")).collect();
    lines.sort();
    lines
}

/// The names of all files that the table's snapshots need.
const NEEDED: &str = "sorted({path.rsplit('/', 1)[1] for s in table.snapshots() for m in s.manifests(table.io) \
    for path in [s.manifest_list, m.manifest_path, *(entry.data_file.file_path for entry in m.fetch_manifest_entry(table.io))]})";

#[test]
fn many_commits_leave_few_files_manifests_and_snapshots_and_no_orphan() {
    for vectors in [false, true] {
        let site =
            Site::local(EAGER.0, &format!("{} snapshotRetention=0s deletionVectors={vectors}", EAGER.1));
        let rows = trickle(&site, 40);
        assert_eq!(site.delivered()[1..], rows);
        let mut files = [site.home.list("lake/app/t/data"), site.home.list("lake/app/t/metadata")].concat();
        assert!(files.iter().filter(|name| name.ends_with(".metadata.json")).count() <= 22);
        files.retain(|name| !name.ends_with(".metadata.json") && name != "version-hint.text");
        files.sort();
        assert_eq!(json!(files), site.lake.pyiceberg("t", NEEDED));
        assert!(files.len() <= 20, "{files:?}");
    }
}

#[test]
fn old_snapshots_stay_readable_and_those_of_tags_and_other_writers_never_expire() {
    let site = Site::local(EAGER.0, EAGER.1);
    let rows = trickle(&site, 12);
    site.deliver(0);
    let counts = "sorted({len(table.scan(snapshot_id=s.snapshot_id).to_arrow()) for s in table.snapshots()})";
    assert_eq!(site.lake.pyiceberg("t", counts), json!((1..=12).collect::<Vec<_>>()));
    site.lake.pyiceberg("t", "table.manage_snapshots().create_tag(sorted(table.snapshots(), key=lambda s: s.sequence_number)[2].snapshot_id, 'kept').commit()");
    site.lake.java("compact", "t");
    site.configure(EAGER.0, "commitInterval=0s snapshotRetention=0s");
    let mut trail = site.trail();
    trail.last = 12;
    trail.commit(&[delete(&table(T), "1")]);
    assert_eq!(site.delivered().len(), rows.len());
    assert_eq!(site.lake.pyiceberg("t", counts), json!([3, 11, 12]));
}

#[test]
fn a_file_with_many_deleted_rows_is_written_anew_unless_compaction_is_off() {
    for (compaction, deletes) in [(true, "0"), (false, "1500")] {
        let (site, t) = (Site::local("", &format!("compaction={compaction}")), table(T));
        let (mut trail, each) =
            (site.trail(), |ids: std::ops::Range<u32>, change: &dyn Fn(&str) -> TestChange| {
                ids.map(|id| change(&format!("{id}|a"))).collect::<Vec<_>>()
            });
        trail.commit(&each(0..3000, &|row| insert(&t, row)));
        site.deliver(0);
        trail.commit(&each(0..1500, &|row| delete(&t, row)));
        site.deliver(0);
        assert_eq!(
            site.lake.pyiceberg("t", "table.current_snapshot().summary['total-position-deletes']"),
            deletes
        );
        trail.commit(&each(1500..2999, &|row| delete(&t, row)));
        assert_eq!(site.delivered()[1..], ["2999|a"]);
    }
}

#[test]
fn a_compaction_under_changes_that_are_not_yet_committed_loses_none() {
    let (site, t) = (Site::local("", "commitInterval=1h"), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a"), insert(&t, "2|b"), insert(&t, "3|c")]);
    let replicat = site.home.spawn("replicat run rep");
    let info = || site.home.ok("replicat info rep").stdout;
    wait_until("the first commit", || info().contains("caught up"));
    trail.commit(&[delete(&t, "1"), update(&t, "3", "4")]);
    wait_until("the changes to be held", || info().contains("handler h"));
    assert_eq!(site.lake.read("t").len(), 4);
    ["compact", "expire"].iter().for_each(|action| site.lake.java(action, "t"));
    replicat.terminate();
    assert_eq!(site.delivered()[1..], ["2|b", "4|c"]);
}

#[test]
fn vectors_and_partitions_can_be_asked_for_later() {
    if !testkit::has_conda() {
        return;
    }
    let (site, t) = (Site::rest("", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&["1|a", "2|a", "3|b", "4|b"].map(|row| insert(&t, row)));
    site.deliver(0);
    trail.commit(&[delete(&t, "1")]);
    site.deliver(0);
    site.configure("", "deletionVectors=true partitionBy.APP.T=A");
    trail.commit(&[update(&t, "2", "2|c"), insert(&t, "5|b")]);
    assert_eq!(site.delivered()[1..], ["2|c", "3|b", "4|b", "5|b"]);
    let formats = "sorted(e.data_file.file_format.name for m in table.current_snapshot().manifests(table.io) for e in m.fetch_manifest_entry(table.io))";
    assert_eq!(site.lake.pyiceberg("t", formats), json!(["PARQUET", "PARQUET", "PARQUET", "PUFFIN"]));
}

#[test]
fn rows_that_another_writer_adds_are_found_and_a_duplicate_among_them_stops_the_group() {
    let (site, t) = (Site::local("", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a")]);
    site.deliver(0);
    let append = |id: u32| {
        site.lake.pyiceberg(
            "t",
            &format!(
                "table.append(pyarrow.Table.from_pylist([dict(id={id}, a='own')], table.schema().as_arrow()))"
            ),
        )
    };
    append(2);
    trail.commit(&[update(&t, "2", "3")]);
    assert_eq!(site.delivered()[1..], ["1|a", "3|own"]);
    append(1);
    trail.commit(&[delete(&t, "1")]);
    (0..2).for_each(|_| drop(site.deliver(1).says(&["app.t has two rows with id=1"])));
}

#[test]
fn an_expiry_by_pyiceberg_is_no_rollback() {
    let (site, t) = (Site::local("", ""), table("APP.T(ID NUMBER(9) KEY)"));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1")]);
    site.deliver(0);
    site.lake.pyiceberg("t", "table.overwrite(table.scan().to_arrow().cast(table.schema().as_arrow()))");
    let all_but_the_last = "[s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]";
    site.lake
        .pyiceberg("t", &format!("table.maintenance.expire_snapshots().by_ids({all_but_the_last}).commit()"));
    trail.commit(&[update(&t, "1", "2")]);
    assert_eq!(site.delivered()[1..], ["2"]);
}
