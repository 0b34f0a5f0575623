//! The histories as real SQL, run by concurrent sessions on PostgreSQL. Each target must end as that database has.

use std::process::Command;
use std::time::Duration;

use regex::Regex;
use testkit::{Running, services, wait_until};

use super::history::{Action, CHILDREN, History, PARENTS, Site};
use super::source::{Table, Tables, Type, Values};
use super::targets::{Delivery, Target, instance};
use crate::postgres_source::Pipeline;

const SESSIONS: u64 = 3;
const ROUNDS: usize = 3;
const SET_UP: &str = "CREATE SCHEMA app; CREATE PROCEDURE drop_key(t regclass) LANGUAGE plpgsql AS $$ BEGIN \
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', t, (SELECT conname FROM pg_constraint WHERE conrelid = t AND contype = 'p')); END $$";

/// From Oracle's SQL, in this order.
const REWRITES: [(&str, &str); 22] = [
    ("\"", ""),
    ("XMIN", "XMAN"),
    (r"TO_DATE\(('[^']*'), '[^']*'\)", "$1"),
    (r"q'\[,\]'", "','"),
    (r"DBMS_LOB.COMPARE\((\w+), TO_CLOB\(([^)]*)\)\) = 0", "$1 = $2"),
    (
        r"^(update|delete from) (\w+)(.*) where (.*) and ROWNUM = 1",
        "$1 $2$3 where ctid = (select ctid from $2 where $4 limit 1)",
    ),
    (r"^(drop table \w+) .*", "$1"),
    (r"^rename ", "alter table "),
    (r"^(alter table \w+) to ", "$1 rename to "),
    (r"modify \((\w+) NUMBER\)$", "alter $1 drop default, alter $1 type NUMBER using $1::NUMBER"),
    (r"modify \((\w+) (.*)\)$", "alter $1 type $2"),
    (r"\) (add|drop|set unused) \(", "), $1 ("),
    (r"(drop|set unused) \((\w+)\)", "drop $2"),
    (r"add \((.*?)\)(, add \(|$)", "add $1$2"),
    (r"add \((.*)\)$", "add $1"),
    (r"^alter table (\w+) drop primary key", "call drop_key('$1'); alter table $1 reset (fillfactor),"),
    (r",$", ""),
    (r"NUMBER\(9\)", "integer"),
    ("NUMBER", "numeric"),
    ("VARCHAR2", "varchar"),
    ("CLOB", "text"),
    (r"\bDATE\b", "timestamp(0)"),
];

/// One session's work, on tables of its own.
struct Session {
    tables: String,
    /// Each part ends with a commit.
    parts: Vec<String>,
    /// What the history expects of them.
    expected: Tables,
}

impl Session {
    fn of(mut history: History, number: u64) -> Self {
        use Action::*;
        // A key that is checked at once is the replica identity. One that rows may pass through needs the whole row.
        let is_deferred = history.site.logs_all_columns;
        history.steps.truncate(60);
        history.steps.retain(|(action, _)| {
            !matches!(action, Flashback)
                && (is_deferred || !matches!(action, Shift | Swap | Reinsert | Savepoint | Family))
        });
        history.site.has_row_ids = true;
        let (tables, source) = history.run();
        let suffix = if number == 0 { String::new() } else { format!("_{number}") };
        let key = if is_deferred { "$0 deferrable initially deferred" } else { "$0" };
        let own =
            [(r"\b(K_\w+|HEAP|MAILS)\b", &*format!("${{1}}{suffix}")), (r"(?i)primary key \(.*?\)", key)]
                .map(|(from, to)| (from, to.to_owned()));
        let rewrites: Vec<_> = REWRITES
            .map(|(from, to)| (from, to.to_owned()))
            .into_iter()
            .chain(own)
            .map(|(from, to)| (Regex::new(from).unwrap(), to))
            .collect();
        let rewritten = |sql: &str| {
            rewrites.iter().fold(sql.to_owned(), |sql, (from, to)| from.replace_all(&sql, to).into_owned())
        };
        let transactions: Vec<String> = source
            .statements
            .split_inclusive(|sql| sql == "commit")
            .map(|all| all.iter().map(|sql| rewritten(sql) + ";\n").collect())
            .collect();
        let part = |all: &[String]| {
            format!("SET search_path = app, public;\n\\set AUTOCOMMIT off\n{}commit;\n", all.concat())
        };
        let renamed = |(name, mut table): (String, Table)| {
            table.columns.iter_mut().for_each(|(name, _)| *name = name.replace("XMIN", "XMAN"));
            table.defaults = table
                .defaults
                .into_iter()
                .map(|(name, value)| (name.replace("XMIN", "XMAN"), value))
                .collect();
            (name + &suffix, table)
        };
        Self {
            tables: tables.lines().map(rewritten).collect(),
            parts: transactions.chunks(transactions.len().div_ceil(ROUNDS)).map(part).collect(),
            expected: source.tables.into_iter().map(renamed).collect(),
        }
    }
}

/// Gives each table the rows that the database has, which must be as many as its history expects.
fn read(pipeline: &Pipeline, mut tables: Tables) -> Tables {
    for (name, table) in &mut tables {
        let spelt = |(column, kind): &(String, Type)| {
            if matches!(kind, Type::Number(_)) { format!("trim_scale({column})") } else { column.clone() }
        };
        let lines = pipeline.source.sql(&format!(
            "SELECT {} FROM app.{name}",
            table.columns.iter().map(spelt).collect::<Vec<_>>().join(", ")
        ));
        assert_eq!(lines.len(), table.rows.len(), "{name}");
        let row = |line: &String| -> Values {
            let fields = table.columns.iter().zip(line.split('|')).filter(|(_, text)| *text != "NULL");
            fields.map(|((column, _), text)| (column.clone(), text.to_owned())).collect()
        };
        table.rows = (0..).zip(lines.iter().map(row)).collect();
    }
    tables
}

fn judge(seed: u64, thread: usize) {
    let instance = instance(thread);
    let (history, mut random) = (History::of(seed), fastrand::Rng::with_seed(seed));
    let site = Site { loads_tables: true, ..history.site };
    // Seeds that differ by three have the same kinds of steps.
    let sessions: Vec<_> = (0..SESSIONS)
        .map(|number| Session::of(History { site, ..History::of(seed + 3000 * number) }, number))
        .collect();
    let pipeline = Pipeline::on(
        &instance,
        &format!("{SET_UP}; {}", sessions.iter().map(|session| &*session.tables).collect::<String>()),
    );
    let home = pipeline.home();
    // Only the mirrors have a foreign key between these two, so no snapshot would know their order.
    pipeline.configure("SNAPSHOT", &format!("TABLE app.{PARENTS};\nTABLE app.{CHILDREN};"));
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline.configure("SNAPSHOT\nUNLOGGEDROWS RELOAD", "TABLE app.*;");
    pipeline.install_trigger();
    let targets = Target::all_for(site);
    let deliveries: Vec<_> = targets.iter().map(|target| Delivery::set_up(home, *target, site)).collect();
    for round in 0..ROUNDS {
        let mut groups: Vec<_> = deliveries
            .iter()
            .map(|delivery| home.spawn(&format!("replicat run {}", delivery.name)))
            .collect();
        groups.insert(random.usize(..groups.len()), pipeline.follow());
        wait_until("the publication", || {
            !pipeline.source.sql("SELECT 1 FROM pg_publication_tables OFFSET 2").is_empty()
        });
        let start = |(number, session): (usize, &Session)| {
            home.write(&format!("session{number}.sql"), session.parts.get(round)?);
            let mut psql = Command::new(&pipeline.source.server["PSQL"]);
            psql.args([
                "-Xq",
                "-v",
                "ON_ERROR_STOP=1",
                "-f",
                &format!("session{number}.sql"),
                &pipeline.source.url,
            ])
            .current_dir(home.path(""));
            Some(Running::start(psql))
        };
        let running: Vec<_> = sessions.iter().enumerate().filter_map(start).collect();
        for psql in running {
            assert!(!psql.wait().expect(0).stderr.contains("Redotrail"), "seed {seed}");
        }
        if random.u8(..3) == 0 {
            services(&format!("restart postgres {instance}"));
        }
        for group in groups {
            // Any instant is as good as another.
            std::thread::sleep(Duration::from_millis(random.u64(..150)));
            let ended = group.kill();
            assert!(ended.code.is_none(), "seed {seed}: {}", ended.stderr);
        }
        deliveries.iter().for_each(|delivery| _ = delivery.compact(&sessions[0].expected));
    }
    pipeline.capture(0);
    let tables = read(&pipeline, sessions.into_iter().flat_map(|session| session.expected).collect());
    for (delivery, target) in deliveries.iter().zip(targets) {
        let ended = home.run(&format!("replicat run {} --until-end", delivery.name));
        let fault = if ended.code == Some(0) { delivery.difference(&tables) } else { Some(ended.stderr) };
        assert!(fault.is_none(), "seed {seed}, {target:?}, {site:?}:\n{}", fault.unwrap());
    }
}

#[test]
fn concurrent_histories_with_kills_and_crashes_leave_every_target_equal_to_the_database() {
    let threads = super::threads(1, 3);
    testkit::for_each_seed(testkit::seeds(0..6), threads, judge);
    (0..threads).for_each(|thread| _ = services(&format!("stop postgres {}", instance(thread))));
}
