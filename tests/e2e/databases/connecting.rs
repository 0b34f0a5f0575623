//! Urls, passwords, TLS, and the handlers' own stored state.

use testkit::{insert, repository, table};

use super::Site;

fn with_one_row(site: Site) -> Site {
    site.trail().commit(&[insert(&table("APP.T(ID NUMBER KEY)"), "1")]);
    site
}

#[test]
fn a_wrong_url_is_refused_before_anything_runs() {
    let mut site = with_one_row(Site::sqlite());
    for (url, refusal) in [
        ("jdbc:oracle:thin:@db", "no target here, Oracle"),
        ("jdbc:mysql://me:hunter2@db/shop", "no target here, MySQL"),
        ("target.db", "sqlite:FILE or postgres://"),
        ("sqlite:", "must name a file"),
        ("jdbc:sqlite:file::memory:", "must name a file"),
        ("jdbc:sqlite:a.db?journal_mode=WAL", "with no options"),
        ("jdbc:postgresql://127.0.0.1/db?ssl=yes", "ssl must be true or false"),
        ("postgres://me@corp:hunter2@127.0.0.1:port/db", "postgres://USER@HOST:PORT/DATABASE"),
        ("sqlite:s3://bucket/target.db", "begins a URL"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=verify-ca", "sslrootcert=FILE"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=verify-ca&sslrootcert=system", "sslrootcert=FILE"),
        ("postgres://me:hunter2@127.0.0.1/db?sslmode=require&sslrootcert=system", "verify-full"),
        ("postgres://me:hunter2@127.0.0.1:port/db", "postgres://USER@HOST:PORT/DATABASE"),
    ] {
        site.url = url.to_owned();
        site.configure("", &["type=mirror"]);
        assert!(!site.deliver(2).says(&[refusal]).stderr.contains("hunter2"));
    }
}

#[test]
fn two_handlers_of_a_group_cannot_share_a_sqlite_file() {
    let site = with_one_row(Site::sqlite());
    site.configure("", &["type=mirror"]);
    let second =
        "gg.handlerlist=db,ct\ngg.handler.ct.type=changetable\ngg.handler.ct.url=sqlite:./target.db\n";
    site.home.append("dirprm/rep.properties", second);
    site.deliver(2).says(&["one writer at a time"]);
}

#[test]
fn the_default_target_is_a_sqlite_file_and_another_kind_of_file_is_left_alone() {
    let site = with_one_row(Site::sqlite());
    site.configure("", &["type=mirror"]);
    site.home.write("target.db", "not a database, but long enough to be taken for a header".repeat(9));
    site.deliver(1).says(&["target.db", "not a database"]);
    site.home.write("dirprm/rep.properties", "gg.handlerlist=db\ngg.handler.db.type=mirror\n");
    site.deliver(0);
    assert!(site.home.path("dirout/db.db").exists());
}

#[test]
fn a_password_may_stand_apart_and_is_never_shown() {
    let mut site = with_one_row(Site::postgres("shared"));
    site.url = site.server["POSTGRES_URL"].clone();
    site.configure("", &["type=mirror", "password=hunter2"]);
    let refused = site.deliver(1).says(&["password authentication failed"]).stderr;
    let report = site.home.read("dirrpt/REP.rpt");
    assert!([refused, report].iter().all(|text| !text.contains("hunter2") && !text.contains("test-secret")));
    site.url = site.url.replace(":test-secret", "");
    site.configure("", &["type=mirror", "password=test-secret"]);
    site.deliver(0);
}

#[test]
fn a_jdbc_handler_and_a_targetdb_are_the_mirror() {
    let site = with_one_row(Site::postgres("shared"));
    let (login, place) = site.url.trim_start_matches("postgres://").split_once('@').unwrap();
    let (user, password) = login.split_once(':').unwrap();
    let keys = format!(
        "type=jdbc driverClass=org.postgresql.Driver userName={user} password={password} \
         connectionURL=jdbc:postgresql://{place}?ssl=false&currentSchema=public"
    );
    crate::file_targets::add_replicat(&site.home, &[("j", keys)]);
    site.deliver(0);
    assert_eq!(site.sql("SELECT id FROM app.t"), ["1"]);

    let (server, database) = place.split_once('/').unwrap();
    let logins = [
        format!("TARGETDB {}", site.url),
        format!("TARGETDB postgres://{place}, USERID {user}, PASSWORD {password}"),
        format!("TARGETDB {database} USERID {user}@{server}, PASSWORD {password}"),
    ];
    for (number, login) in logins.iter().enumerate() {
        let (group, home) = (format!("pg{number}"), &site.home);
        home.write(
            &format!("dirprm/{group}.prm"),
            format!("REPLICAT {group}\n{login}\nMAP app.*, TARGET {group}.*;\n"),
        );
        home.ok(&format!("replicat add {group} --trail dirdat/or"));
        let commands = ["trail checkprm dirprm/G.prm", "replicat run G --until-end", "replicat compare G"];
        let outputs = commands.map(|command| home.ok(&command.replace('G', &group)));
        assert!(outputs[2].stdout.contains("1 row in the trail, 0 differences"), "{}", outputs[2].stdout);
        assert_eq!(site.sql(&format!("SELECT id FROM {group}.t")), ["1"]);
        let printed = outputs.map(|output| output.stdout + &output.stderr).concat();
        assert!(!(printed + &home.read(&format!("dirrpt/PG{number}.rpt"))).contains(password));
    }
}

#[test]
fn the_servers_certificate_is_checked_on_request() {
    let mut site = with_one_row(Site::postgres("shared"));
    let (url, authority) = (site.url.clone(), site.server["POSTGRES_CA"].clone());
    let by_name = url.replace("127.0.0.1", "localhost");
    for (url, status) in [
        (format!("{url}?sslmode=verify-full"), 1),
        (format!("{url}?sslrootcert=system"), 1),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={authority}"), 1),
        (format!("{by_name}?sslmode=verify-ca&sslrootcert={authority}"), 0),
        (format!("{url}?sslmode=verify-full&sslrootcert={authority}"), 0),
    ] {
        site.url = url;
        site.configure("", &["type=mirror"]);
        site.deliver(status).says(if status == 1 { &["certificate"] } else { &[] });
    }
}

/// The sample holds the first transaction of the stored trail, and a subscription.
#[test]
fn a_database_of_format_1_is_taken_up_and_a_later_one_is_refused() {
    let (site, formats) = (Site::sqlite(), repository().join("tests/data/formats"));
    site.sql(&std::fs::read_to_string(formats.join("database-1.sql")).unwrap());
    site.configure(
        "MAP APP.T, TARGET APP.T;",
        &["type=changetable", "missingValueHandling=null", "truncateHandling=discard"],
    );
    site.home.ok(&format!("replicat alter rep --trail {}", formats.join("trail-1/or").display()));
    site.deliver(0);
    site.home.ok("replicat subscription extend-window rep s");
    assert_eq!(site.sql("SELECT operation$ FROM s_t ORDER BY rsid$, 1 DESC"), ["I ", "UO", "UN", "D ", "I "]);
    site.sql("UPDATE redotrail_format SET version = 2");
    site.deliver(1).says(&["version 2; this release knows version 1"]);
}

#[test]
fn what_a_targetdb_would_ignore_is_refused() {
    let home = testkit::Sandbox::default();
    for (lines, refusal) in [
        ("?foo=1", "postgres://USER@HOST:PORT/DATABASE"),
        ("\nTARGETDB postgres://me@127.0.0.1/other", "a replicat has one target"),
        ("\nDBOPTIONS SUPPRESSTRIGGERS", "DISABLE TRIGGER"),
    ] {
        home.write(
            "r.prm",
            format!("REPLICAT r\nTARGETDB postgres://me@127.0.0.1/db{lines}\nMAP a.*, TARGET a.*;\n"),
        );
        let report = home.run("trail checkprm r.prm").expect(2).stdout;
        assert!(report.contains(refusal), "{report}");
    }
}
