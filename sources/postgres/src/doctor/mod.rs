//! Checks what capturing needs of a database, and gives the SQL that mends each lack.

mod checks;

use checks::Examination;
use extract::Diagnosis;
use groups::text::{plural, printable};
use groups::{GroupName, Home, Stop};
use params::{Login, Params};
use trail::model::TableName;
use trail::{Error, Result};

use crate::commands::Holding;
use crate::login::{self, Names};
use crate::wire::{Connection, Purpose};

struct Finding {
    /// Whether changes would be missed, or the application harmed.
    is_fatal: bool,
    text: String,
    /// What no statement can do.
    by_hand: Option<String>,
    statements: Vec<String>,
    /// If it only keeps these tables from being captured for now, and loses nothing.
    delays: Vec<TableName>,
}

impl Finding {
    fn needed(text: impl AsRef<str>) -> Self {
        Self {
            is_fatal: true,
            text: printable(text.as_ref()),
            by_hand: None,
            statements: Vec::new(),
            delays: Vec::new(),
        }
    }

    fn advised(text: impl AsRef<str>) -> Self {
        Self { is_fatal: false, ..Self::needed(text) }
    }

    fn mend(mut self, statements: impl IntoIterator<Item = String>) -> Self {
        self.statements.extend(statements);
        self
    }

    fn delaying(self, tables: impl IntoIterator<Item = TableName>) -> Self {
        Self { delays: tables.into_iter().collect(), ..self }
    }

    fn by_hand(self, steps: &str) -> Self {
        Self { by_hand: Some(printable(steps)), ..self }
    }

    fn script(&self) -> String {
        let by_hand = self.by_hand.iter().map(|steps| format!("--   By hand, {steps}\n"));
        let lines: String = by_hand.chain(self.statements.iter().map(|sql| format!("{sql};\n"))).collect();
        format!("\n-- {}: {}\n{lines}", if self.is_fatal { "Needed" } else { "Advised" }, self.text)
    }
}

/// With `apply` it runs the script, as `admin` if one is given, and checks again.
pub fn doctor(home: &Home, params: &Params, apply: bool, admin: Option<&Login>) -> Result<Diagnosis> {
    let (server, mender) = (login::server(home, params, None)?, login::server(home, params, admin)?);
    let group = params.name.as_deref().map(str::parse::<GroupName>).transpose()?;
    let holding = group.map(|group| Holding::load(home, &group)).transpose()?.flatten();
    let has_slot = holding.is_some_and(|holding| Names::of(params).is_ok_and(|names| names == holding.names));
    let (mut report, mut applied) = (String::new(), Vec::new());
    loop {
        let connection = &mut Connection::open(&server, Purpose::Queries, &Stop::default())?;
        let mut examination = Examination::run(connection, params, params.source.is_table, &|_| false)?;
        examination.insist_on_a_table();
        if !params.source.is_table {
            examination.check_standing(params, has_slot)?;
        }
        let findings = &examination.findings;
        report += &format!("-- {}\n", printable(&format!("{server}: {}", examination.summary)));
        let due: Vec<_> = findings
            .iter()
            .flat_map(|finding| finding.statements.clone())
            .filter(|sql| !applied.contains(sql))
            .collect();
        if !apply || due.is_empty() {
            report.extend(
                findings
                    .iter()
                    .map(Finding::script)
                    .chain(findings.is_empty().then(|| "-- All checks pass.\n".to_owned())),
            );
            return Ok(Diagnosis {
                report,
                fatal: findings.iter().filter(|finding| finding.is_fatal).count(),
            });
        }
        report.extend(findings.iter().map(|finding| format!("-- Mending: {}\n", finding.text)));
        // Its `lock_timeout` keeps a statement that waits for a table from holding up the application behind it.
        let mut connection = Connection::open(&mender, Purpose::Queries, &Stop::default())?;
        for (done, sql) in due.iter().enumerate() {
            connection.run(sql).map_err(|failure| {
                let shown = if sql.contains("EVENT TRIGGER") { "installing the event trigger".to_owned() } else { format!("`{sql}`") };
                Error::from(failure).at(format_args!("after {}, {shown} failed", plural(done as u64, "statement"))).hint(
                    "If a table was in use, run it again. If a right is lacking, give a superuser's login with --admin-alias, or \
                     have one run what `extract doctor` prints without --apply.",
                )
            })?;
        }
        let user = mender.config.get_user().unwrap_or_default();
        report += &format!(
            "\n-- Ran {} as {}. Checking again.\n\n",
            plural(due.len() as u64, "statement"),
            printable(user)
        );
        applied.extend(due);
    }
}

/// The same checks for a group that starts: it logs what is advised, and fails with what is needed.
///
/// A table that the group has captured before does not keep the others from being captured.
pub fn admit(
    connection: &mut Connection,
    params: &Params,
    is_load_only: bool,
    is_covered: &dyn Fn(&TableName) -> bool,
) -> Result<()> {
    let findings = Examination::run(connection, params, is_load_only, is_covered)?.findings;
    let can_wait = |table: &TableName| !is_load_only && is_covered(table);
    let is_fatal = |finding: &Finding| {
        finding.is_fatal && (finding.delays.is_empty() || !finding.delays.iter().all(can_wait))
    };
    let texts = |are_fatal| {
        findings
            .iter()
            .filter(|finding| is_fatal(finding) == are_fatal)
            .map(|finding| finding.text.clone())
            .collect()
    };
    extract::refuse_lacks(texts(true), texts(false))
}
