//! What a new user meets first: `trail init`, `--help`, `--version`, completions and man pages.

use std::fs::read_to_string;

use testkit::{Sandbox, repository, services};

/// The commands that `trail init` says to run next.
fn next_steps(printed: &str) -> Vec<&str> {
    let steps = printed.split_once("\nNext:\n").unwrap().1.lines().map(str::trim);
    steps.filter(|step| !step.starts_with('#')).collect()
}

pub fn sample_home(target: &str, edit: impl FnOnce(&Sandbox)) -> Sandbox {
    let home = Sandbox::default();
    let printed = home.ok(&format!("trail init {target} --sample")).stdout;
    edit(&home);
    for step in next_steps(&printed) {
        home.ok(step);
    }
    home
}

fn replace(home: &Sandbox, file: &str, old: &str, new: &str) {
    let text = home.read(file);
    assert!(text.contains(old), "{text}");
    home.write(file, text.replace(old, new));
}

#[test]
fn a_sample_home_delivers_to_files_and_sqlite_by_the_steps_that_init_prints() {
    let home = sample_home("files", |_| ());
    let delivered =
        home.list("dirout/json").into_iter().map(|name| home.read(&format!("dirout/json/{name}")));
    assert_eq!(delivered.collect::<String>().lines().count(), 200);

    let compared = sample_home("sqlite", |_| ()).ok("replicat compare rsqlite").stdout;
    assert!(compared.contains("SHOP.ORDERS: ") && compared.contains("The target matches"), "{compared}");

    let home = sample_home("change-tables", |_| ());
    let database = rusqlite::Connection::open(home.path("dirout/changes.db")).unwrap();
    assert!(
        database.query_row("SELECT count(*) > 0 FROM orders_ct", [], |row| row.get::<_, bool>(0)).unwrap()
    );
}

#[test]
#[cfg(all(feature = "kafka", feature = "postgres"))]
fn a_sample_home_needs_only_its_servers_address() {
    let kafka = &services("start kafka")["KAFKA_BOOTSTRAP"];
    let home = sample_home("kafka", |home| {
        replace(home, "dirprm/custom_kafka_producer.properties", "localhost:9092", kafka);
        // The broker remembers the groups of other tests and of earlier runs.
        let own = format!("=init{}.${{fullyQ", fastrand::u64(..));
        replace(home, "dirprm/topics.props", "=${fullyQ", &own);
    });
    assert!(home.read("dirrpt/RKAFKA.rpt").contains("SHOP.ORDERS"));

    let postgres = &crate::databases::Site::postgres("shared").url;
    let home = sample_home("postgres", |home| {
        replace(home, "dirprm/postgres.props", "postgres://redotrail@localhost:5432/warehouse", postgres);
    });
    home.ok("replicat compare rpostgres");
}

#[test]
#[cfg(feature = "postgres")]
fn a_home_for_a_postgres_source_needs_only_its_address_and_login() {
    // The demo's test has a group of the same name on the usual server.
    let source = crate::databases::Site::postgres("shared");
    source.sql("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE tmp_t (id int); INSERT INTO t VALUES (1, 1)");
    let (home, address) = (&source.home, source.url.rsplit('@').next().unwrap());
    let printed = home.ok("trail init change-tables --source postgres").stdout;
    replace(home, "dirprm/extpg.prm", "localhost:5432/shop", address);
    let [login, doctor, add, _start, add_replicat, deliver] = next_steps(&printed)[..] else {
        panic!("{printed}")
    };
    home.ok(&login.replace("USER", "redotrail password test-secret"));
    [doctor, add, "extract run extpg --until-end"].iter().for_each(|step| drop(home.ok(step)));
    source.sql("UPDATE t SET n = 2");
    let last = [
        "extract run extpg --until-end",
        add_replicat,
        &format!("{deliver} --until-end"),
        "extract delete extpg",
    ];
    last.iter().for_each(|step| drop(home.ok(step)));
    let database = rusqlite::Connection::open(home.path("dirout/changes.db")).unwrap();
    let values: String =
        database.query_row("SELECT group_concat(n) FROM t_ct", [], |row| row.get(0)).unwrap();
    assert_eq!(values, "1,1,2");
}

#[test]
fn each_source_and_target_passes_checkprm_or_names_the_feature_that_the_build_lacks() {
    let [oracle, kafka, hdfs, postgres] = [
        cfg!(feature = "oracle"),
        cfg!(feature = "kafka"),
        cfg!(feature = "hdfs"),
        cfg!(feature = "postgres"),
    ];
    for (choice, feature, is_built, sample) in [
        ("kafka --source exports", "kafka", kafka, "topics.props"),
        ("hdfs --source redo-logs", "hdfs", hdfs, "hdfs.props"),
        ("postgres --source exports", "postgres", postgres, "postgres.props"),
        ("parquet --source exports", "parquet", cfg!(feature = "parquet"), "parquet.props"),
        ("iceberg --source exports", "iceberg", cfg!(feature = "iceberg"), "iceberg.props"),
        ("files --source postgres", "postgres", postgres, "extpg.prm"),
        ("files", "oracle", oracle, "extora.prm"),
    ] {
        let (home, lack) = (Sandbox::default(), format!("this build lacks the `{feature}` feature"));
        let init = home.run(&format!("trail init {choice} 'a home'"));
        assert_eq!(home.ok("trail --version").stdout.contains(feature), is_built);
        if is_built {
            let printed = init.expect(0).stdout;
            let steps = next_steps(&printed);
            assert_eq!(steps[0], "cd 'a home'");
            steps[1..].iter().for_each(|step| crate::manual::parse(&shlex::split(step).unwrap()).unwrap());
            assert!(!home.ok("trail checkprm 'a home'").stdout.contains("warning"));
            continue;
        }
        init.expect(2).says(&[&lack]);
        assert!(home.list("").is_empty());
        home.write(sample, read_to_string(repository().join("dirprm").join(sample)).unwrap());
        assert!(home.run(&format!("trail checkprm {sample}")).stdout.contains(&lack));
        if feature == "oracle" {
            home.run("extract paramfile extora.prm").expect(2).says(&[&lack]);
        }
    }
}

#[test]
fn init_keeps_what_is_there_and_mixes_no_made_up_rows_into_it() {
    let home = Sandbox::default();
    home.write("dirprm/rfiles.prm", "mine");
    let printed = home.ok("trail init files --source exports").stdout;
    assert!(printed.contains("kept  dirprm/rfiles.prm\nwrote dirprm/files.props"), "{printed}");
    assert_eq!(home.read("dirprm/rfiles.prm"), "mine");

    home.run("trail init files --sample").expect(2).says(&["dirprm has files", "a new folder"]);
    assert!(home.list("dirlog").is_empty());

    home.ok("trail init files play --sample");
    assert!(home.ok("trail init sqlite play --sample").stdout.contains("wrote play/dirprm/rsqlite.prm"));
}

#[test]
fn each_command_has_examples_that_parse_and_each_argument_has_help() {
    for (path, command) in crate::manual::all_commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().map(str::trim).filter(|line| line.starts_with(&path)).collect();
        assert!(!examples.is_empty(), "`{path}` needs a line in console/src/examples.rs");
        examples.iter().for_each(|line| crate::manual::parse(&shlex::split(line).unwrap()).unwrap());
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "`{path}` does not explain {}", argument.get_id());
        }
    }
    assert!(Sandbox::default().ok("replicat alter --help").stdout.contains("replicat alter rkafka --undo"));
}

#[test]
fn bash_completes_with_the_script_and_each_command_has_a_man_page() {
    let home = Sandbox::default();
    home.write("script", home.ok("trail completions bash").stdout);
    let ask = ". ./script; COMP_WORDS=(replicat run --unt); COMP_CWORD=2; _replicat replicat --unt run; echo $COMPREPLY";
    let answer =
        std::process::Command::new("bash").args(["-c", ask]).current_dir(home.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&answer.stdout), "--until-end\n");
    assert!(!home.ok("trail completions zsh --program trail").stdout.contains("#compdef extract"));

    home.ok("trail manpages man");
    for (path, _) in crate::manual::all_commands() {
        assert!(home.read(&format!("man/{}.1", path.replace(' ', "-"))).contains(".SH SYNOPSIS"));
    }
}
