//! `MAP`, `REPERROR` and `DISCARDFILE` in a running replicat.

use serde_json::{Value, json};
use testkit::{Output, Sandbox, TestTrail, delete, insert, json_lines, table, update};

/// Runs a group that writes JSON to a folder of its own, and gives what is there.
fn deliver(home: &Sandbox, group: &str, lines: &str) -> (Output, Vec<Value>) {
    let properties = "gg.handlerlist=f\ngg.handler.f.type=filewriter\ngg.handler.f.format=json\ngg.handler.f.partitionByTable=false\n\
                      gg.handler.f.fileNameMappingTemplate=all.json\ngg.handler.f.pathMappingTemplate=";
    home.write(&format!("dirprm/{group}.properties"), format!("{properties}{group}\n"));
    home.write(
        &format!("dirprm/{group}.prm"),
        format!("REPLICAT {group}\nTARGETDB LIBFILE libggjava.so\n{lines}\n"),
    );
    home.ok(&format!("replicat add {group} --trail dirdat/or"));
    let output = home.run(&format!("replicat run {group} --until-end"));
    (
        output,
        home.list(group).iter().flat_map(|file| json_lines(&home.read(&format!("{group}/{file}")))).collect(),
    )
}

#[test]
fn replicats_share_a_trail_by_key_and_map_its_columns() {
    let (home, orders) = (Sandbox::default(), table("APP.ORDERS(ID NUMBER(9) KEY, NET NUMBER(8,2))"));
    let rows: Vec<_> = (0..20).map(|id| insert(&orders, &format!("{id}|10.1")).token("WHO", "ann")).collect();
    TestTrail::open(home.path("dirdat/or")).commit(&rows);
    let shares = [1, 2].map(|share| {
        let map = format!("MAP app.*, TARGET dw.*, FILTER (@RANGE ({share}, 2)), COLMAP (id = id, gross = net * 1.19, who = @TOKEN ('WHO'));");
        deliver(&home, &format!("r{share}"), &map).1
    });
    let mut all = shares.concat();
    all.sort_by_key(|record| record["after"]["ID"].as_u64());
    let found: Vec<_> = all.iter().map(|record| (record["table"].clone(), record["after"].clone())).collect();
    assert_eq!(
        found,
        Vec::from_iter(
            (0..20).map(|id| (json!("DW.ORDERS"), json!({"ID": id, "GROSS": 12.019, "WHO": "ann"})))
        )
    );
    assert!(shares.iter().all(|share| !share.is_empty()));
}

#[test]
fn new_shares_are_refused_until_their_groups_are_brought_to_one_position() {
    let (home, orders) = (Sandbox::default(), table("APP.ORDERS(ID NUMBER(9) KEY)"));
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    let mut commit = |ids: std::ops::Range<u64>| {
        trail.commit(&Vec::from_iter(ids.map(|id| insert(&orders, &id.to_string()))))
    };
    let run = |share: u32, total: u32| {
        let map = format!("MAP app.*, TARGET app.*, FILTER (@RANGE ({share}, {total}));");
        home.write(
            &format!("dirprm/r{share}.prm"),
            format!("REPLICAT r{share}\nTARGETDB LIBFILE libggjava.so\n{map}\n"),
        );
        let keys = [
            "list=out",
            ".out.type=filewriter",
            ".out.format=json",
            &format!(".out.pathMappingTemplate=out/{share}"),
        ];
        home.write(
            &format!("dirprm/r{share}.properties"),
            keys.map(|key| format!("gg.handler{key}\n")).concat(),
        );
        home.run(&format!("replicat run r{share} --until-end"))
    };
    commit(0..30);
    for share in [1, 2] {
        home.ok(&format!("replicat add r{share} --trail dirdat/or"));
        run(share, 2).expect(0);
    }
    commit(30..60);
    run(1, 2).expect(0);
    run(2, 3).expect(2).says(&[
        "has run with @RANGE (2, 2) for APP.*, and is now to take @RANGE (2, 3)",
        "replicat alter r2 --forget-shares",
    ]);
    home.run("replicat alter r2 --forget-shares")
        .expect(2)
        .says(&["REPLICAT R2 stands at", "REPLICAT R1, which"]);
    // Its target still knows where it was.
    home.ok("replicat delete r2");
    home.ok("replicat add r2 --trail dirdat/or");
    run(2, 3).expect(2).says(&["has run with @RANGE (2, 2)"]);

    run(2, 2).expect(0);
    let info: serde_json::Value = serde_json::from_str(&home.ok("replicat info r2 --json").stdout).unwrap();
    home.ok(&format!(
        "replicat add r3 --trail dirdat/or --pos {}",
        info["position"]["pos"].as_str().unwrap()
    ));
    assert!(home.ok("replicat alter r1 --forget-shares").stdout.contains("R2 still has its earlier share"));
    home.ok("trail shell -c 'alter r2, forgetshares'");
    commit(60..90);
    let mut ids = Vec::new();
    for share in [1, 2, 3] {
        run(share, 3).expect(0);
        for file in home.list(&format!("out/{share}")) {
            let records = testkit::json_lines(&home.read(&format!("out/{share}/{file}")));
            ids.extend(records.iter().map(|record| record["after"]["ID"].as_u64().unwrap()));
        }
    }
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..90));
    run(1, 2).expect(2);
}

#[test]
fn pumps_keep_their_shares_too() {
    let (home, orders) = (Sandbox::default(), table("APP.ORDERS(ID NUMBER(9) KEY)"));
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    trail.commit(&[insert(&orders, "1")]);
    let run = |pump: u32, clause: &str| {
        let text = format!("EXTRACT p{pump}\nEXTTRAIL dirdat/p{pump}_\nTABLE app.*{clause};\n");
        home.write(&format!("dirprm/p{pump}.prm"), text);
        home.run(&format!("extract run p{pump} --until-end"))
    };
    let halves = [", FILTER (@RANGE (1, 2))", ", FILTER (@RANGE (2, 2))"];
    home.ok("extract add p1 --source-trail dirdat/or");
    run(1, "").expect(0);
    run(1, halves[0]).expect(2).says(&["has run with all rows", "extract alter p1 --forget-shares"]);
    home.ok("extract alter p1 --forget-shares");
    home.ok("extract add p2 --source-trail dirdat/or");
    run(1, halves[0]).expect(0);
    trail.commit(&[insert(&orders, "2")]);
    run(2, halves[1]).expect(0);

    home.run("extract alter p1 --forget-shares").expect(2).says(&["EXTRACT P2, which", "--force"]);
    assert!(home.ok("extract alter p1 --forget-shares --force").stdout.contains("EXTRACT P1 stands at"));
    // Only one of them takes the last row, and both stand after it.
    run(1, halves[0]).expect(0);
    home.ok("extract alter p2 --forget-shares");
    home.run("replicat alter p1 --forget-shares").expect(2).says(&["REPLICAT P1 does not exist"]);
}

#[test]
fn a_record_that_fails_stops_the_group_or_is_discarded_with_its_position_and_cause() {
    let (home, t) = (Sandbox::default(), table("APP.T(ID NUMBER KEY, CARD VARCHAR2(9), N NUMBER)"));
    TestTrail::open(home.path("dirdat/or")).commit(&[
        insert(&t, "1|a|1"),
        update(&t, "1|a", "1|s3cret"),
        delete(&t, "1|b|1"),
    ]);
    let rba = home.dump("dirdat/or")[1]["pos"].as_str().unwrap()[10..].trim_start_matches('0').to_owned();

    let (stopped, delivered) = deliver(&home, "stop", "MAP app.t, TARGET app.t, WHERE (n = 1);");
    let error = stopped.expect(1).stderr;
    assert!(
        delivered.is_empty() && error.contains(&rba) && error.contains("ADD SUPPLEMENTAL LOG"),
        "{error}"
    );

    for (group, clause, shows_values) in
        [("plain", "", true), ("masked", ", COLMAP (USEDEFAULTS, card = @REDACT ())", false)]
    {
        home.write("bad.dsc", "stale");
        let lines = format!(
            "DISCARDFILE bad.dsc, PURGE\nREPERROR (DEFAULT, DISCARD)\nMAP app.t, TARGET app.t, WHERE (n = 1){clause};"
        );
        let (output, delivered) = deliver(&home, group, &lines);
        output.expect(0);
        assert_eq!(
            delivered.iter().map(|record| record["op_type"].as_str().unwrap()).collect::<String>(),
            "ID"
        );
        let discards = home.read("bad.dsc");
        assert!(
            discards.contains(&rba) && discards.contains("the filter needs N") && !discards.contains("stale"),
            "{discards}"
        );
        assert_eq!(discards.contains("s3cret"), shows_values, "{discards}");
    }
}
