//! Logins, rights, and the care for the source's application.

use testkit::services;

use super::Pipeline;

#[test]
fn nothing_is_published_while_a_table_would_lose_its_updates() {
    let pipeline = Pipeline::with(
        "CREATE TABLE fine (id int PRIMARY KEY); CREATE TABLE heap (a int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); \
         CREATE TABLE denied (id int PRIMARY KEY); ALTER TABLE denied REPLICA IDENTITY NOTHING; \
         CREATE TABLE indexed (a int NOT NULL, id int PRIMARY KEY); CREATE UNIQUE INDEX by_a ON indexed (a) INCLUDE (id); \
         ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_a; CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY); \
         CREATE TABLE parts (a int) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF parts (PRIMARY KEY (a)) DEFAULT",
    );
    let lacks = [
        "with 5 lacks",
        "public.heap has no",
        "public.deferred has no",
        "public.denied has no",
        "public.parts has no",
        "public.scratch is unlogged",
    ];
    pipeline.capture(1).says(&lacks);
    assert!(pipeline.source.sql("SELECT 1 FROM pg_publication").is_empty());
    pipeline.run(&["DROP TABLE scratch"]);
    // What it prints is a script that psql can run.
    pipeline.run(&[&pipeline.home().run(&format!("extract doctor {}", pipeline.file())).expect(1).stdout]);
    assert!(
        pipeline.home().ok(&format!("extract doctor {}", pipeline.file())).stdout.contains("All checks pass")
    );
    pipeline.capture(0);
    let changes = [("heap", "a"), ("deferred", "id"), ("denied", "id"), ("parts", "a"), ("indexed", "a")].map(|(table, column)| {
        let values = if table == "indexed" { "(1, 1), (3, 2)" } else { "(1), (3)" };
        format!("INSERT INTO {table} VALUES {values}; UPDATE {table} SET {column} = {column} + 1; DELETE FROM {table} WHERE {column} = 2;")
    });
    pipeline.run(&[&changes.concat(), "DROP INDEX by_a", "UPDATE indexed SET a = 9"]);
    pipeline.assert_mirrored();
}

#[test]
fn a_login_that_owns_nothing_captures_once_an_administrator_has_run_the_doctor() {
    let pipeline = Pipeline::with(
        "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY); INSERT INTO shop.t VALUES (1); ALTER TABLE shop.t ENABLE ROW LEVEL SECURITY",
    );
    let (user, home) = (&pipeline.name, pipeline.home());
    pipeline.run(&[&format!("CREATE ROLE {user} LOGIN PASSWORD 'hunter2'")]);
    let (place, database) = pipeline.source.url.rsplit('@').next().unwrap().split_once('/').unwrap();
    home.ok(&format!(
        "trail shell -c 'alter credentialstore add user {user}@{place} password hunter2 alias source'"
    ));
    home.ok(&format!("trail shell -c 'alter credentialstore add user {} alias admin'", pipeline.source.url));
    home.write(&pipeline.file(), format!("EXTRACT {user}\nSOURCEDB {database} USERIDALIAS source\nSNAPSHOT\nEXTTRAIL dirdat/or\nTABLE shop.*;"));
    pipeline.capture(1).says(&[
        "may not read the log",
        "may not read shop.t",
        "Row security",
        "only the owner",
    ]);
    home.run(&format!("extract doctor {} --apply", pipeline.file())).expect(1).says(&["--admin-alias"]);
    assert!(
        home.ok(&format!("extract doctor {} --apply --admin-alias admin", pipeline.file()))
            .stdout
            .contains("All checks pass")
    );
    pipeline.capture(0);
    pipeline.run(&["CREATE TABLE shop.later (a int); INSERT INTO shop.later VALUES (1)"]);
    pipeline.assert_mirrored();
    assert!(
        home.ok(&format!("extract delete {user}"))
            .stdout
            .contains("The publication's owner must run: DROP PUBLICATION")
    );
}

#[test]
fn tls_and_scram_are_checked_and_no_output_has_the_password() {
    let pipeline = Pipeline::with("SELECT 1");
    // Only this database asks for SCRAM.
    let (url, authority) = (&pipeline.source.server["POSTGRES_URL"], &pipeline.source.server["POSTGRES_CA"]);
    let wrong_authority = services("start postgres shared")["POSTGRES_CA"].clone();
    for (login, status, phrase) in [
        (
            format!("{url}?sslmode=verify-full&sslrootcert={authority}&channel_binding=require"),
            0,
            "every table is loaded",
        ),
        (format!("{url}?sslmode=disable"), 0, "every table is loaded"),
        (url.replace("@127.0.0.1:", "@127.0.0.1:1,127.0.0.1:"), 0, "every table is loaded"),
        (format!("{url}?sslmode=verify-full&sslrootcert={wrong_authority}"), 1, "TLS has failed"),
        (
            format!("{}?sslmode=verify-full&sslrootcert={authority}", url.replace("127.0.0.1", "localhost")),
            1,
            "TLS has failed",
        ),
        (format!("{url}?sslmode=disable&channel_binding=require"), 1, "offers no channel binding"),
        (url.replace("test-secret", "test-secret-too"), 1, "password authentication failed"),
        (url.replace(":test-secret", ""), 2, "asks for the password"),
        (url.replace("postgres:", "mysql:"), 2, "SOURCEDB"),
        (format!("{url}?nonsense=1"), 2, "SOURCEDB"),
    ] {
        let home = testkit::Sandbox::default();
        home.write("load.prm", format!("EXTRACT load\nSOURCEDB {login}\nSOURCEISTABLE\nEXTFILE dirdat/all\nTABLE public.none, IFEXISTS;"));
        let ended = home.run("extract paramfile load.prm").expect(status).says(&[phrase]);
        let reports: String =
            home.list("dirrpt").iter().map(|name| home.read(&format!("dirrpt/{name}"))).collect();
        let shown = [
            ended.stderr,
            reports,
            home.run("trail checkprm load.prm").stdout,
            home.run("extract info load").stdout,
        ];
        assert!(!shown.concat().contains("test-secret"), "{shown:?}");
    }
}

#[test]
fn settings_that_postgresql_cannot_obey_are_refused() {
    let home = testkit::Sandbox::default();
    let lines = [
        "TRANLOGOPTIONS EXCLUDEUSER app",
        "LOBS IGNORE",
        "ACCEPTLOSS GAPS",
        "SOURCEFILE a.jsonl",
        "LOGMINER FETCHSIZE 5",
        "PGOUTPUT SLOT Big",
    ];
    home.write("e.prm", format!("EXTRACT e\nSOURCEDB shop, USERID cdc@db, PASSWORD p\n{}\nEXTTRAIL dirdat/pg\nTABLE public.*, FULLROWS (MISSING FETCH);", lines.join("\n")));
    let verdicts: Vec<_> = testkit::json_lines(&home.run("trail checkprm e.prm --json").stdout)
        .iter()
        .map(|finding| finding["verdict"].clone())
        .collect();
    assert_eq!(
        verdicts,
        [
            "honoured",
            "honoured",
            "refused",
            "refused",
            "refused",
            "refused",
            "no-effect",
            "refused",
            "honoured",
            "refused"
        ]
    );
}
