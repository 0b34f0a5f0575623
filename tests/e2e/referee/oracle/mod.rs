//! What `make test-oracle` runs on a real server. Without one, a grammar judges its SQL.

mod questions;
mod server;
mod types;

use std::collections::BTreeMap;

use server::Server;

use super::history::{Action, History, MAILS};
use super::source::Tables;
use super::targets::{Delivery, Target};

/// So that a table that a history creates has its logging from the start.
const LOG_ALL: [&str; 2] = [
    "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
    "ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
];

/// The statements before and after the extract's start, and the tables that they leave.
fn script(seed: u64) -> (History, [Vec<String>; 2], Tables) {
    let mut history = History::of(seed);
    history.steps.retain(|(action, _)| !matches!(action, Action::Unlogged));
    (history.site.logs_all_columns, history.site.has_row_ids) = (true, true);
    let ((tables, source), mut in_bin) = (history.run(), BTreeMap::new());
    let mut as_typed = |sql: &str| {
        let mut sql = sql.to_owned();
        // Only the redo shows the name in the recycle bin.
        if let Some((drop, name)) = sql.clone().split_once(" AS ").filter(|_| sql.starts_with("drop table")) {
            in_bin.insert(name.to_owned(), drop["drop table ".len()..].to_owned());
            sql = drop.to_owned();
        }
        in_bin.iter().for_each(|(binned, name)| sql = sql.replace(binned, name));
        // A history changes one row at a time, so its keys meet on the way.
        if let Some(key) = sql.to_uppercase().find("PRIMARY KEY (") {
            sql.insert_str(key + sql[key..].find(')').unwrap() + 1, " deferrable initially deferred");
        }
        // Oracle takes these clauses only one to a statement.
        let head = sql.split(' ').take(3).collect::<Vec<_>>().join(" ");
        for (end, clause) in [(")", "drop ("), (")", "set unused ("), ("key", "add primary")] {
            sql = sql.replace(&format!("{end} {clause}"), &format!("{end}\n{head} {clause}"));
        }
        sql.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    let first = tables.split_terminator(";\n").flat_map(&mut as_typed).collect();
    let later = source.statements.iter().flat_map(|sql| as_typed(sql)).collect();
    (history, [first, later], source.tables)
}

#[test]
#[ignore = "needs a real Oracle server"]
fn a_real_databases_histories_are_mined_while_they_run() {
    for seed in testkit::seeds(0..6) {
        let (server, (history, [first, later], tables)) = (Server::wiped(), script(seed));
        server.root.run([LOG_ALL[0]]);
        server.app.run(first);
        let home = server.home(&format!("TABLE APP.{MAILS}, FULLROWS (LOBS);\nTABLE APP.*;"));
        home.ok("extract paramfile ext.prm --until-end");
        let following = home.spawn("extract paramfile ext.prm");
        server.app.run(later);
        following.kill();
        let fault_of =
            |line: &str| Some(home.run(line)).filter(|run| run.code != Some(0)).map(|run| run.stderr);
        let judge = |target| {
            let delivery = Delivery::set_up(&home, target, history.site);
            fault_of(&format!("replicat run {} --until-end", delivery.name))
                .or_else(|| delivery.difference(&tables))
        };
        let mut targets =
            Target::all_for(history.site).into_iter().filter(|target| !matches!(target, Target::Topic(_)));
        let fault = fault_of("extract paramfile ext.prm --until-end").or_else(|| targets.find_map(judge));
        server.root.run([LOG_ALL[1]]);
        if let Some(fault) = fault {
            server.fail(&format!("history-{seed}"), &fault);
        }
    }
}

#[test]
fn the_sql_for_a_real_server_is_valid() {
    let histories = (0..6).flat_map(|seed| script(seed).1).flatten();
    let others = [server::statements(), questions::statements(), types::statements()].concat();
    let statements: Vec<_> = histories.chain(others).chain(LOG_ALL.map(str::to_owned)).collect();
    assert_eq!(testkit::refused_as_pl_sql(statements.iter().map(String::as_str)), [].into());
}
