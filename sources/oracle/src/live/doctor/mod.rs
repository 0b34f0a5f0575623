//! Checks what capturing needs of a database, and gives the SQL that mends each lack.

mod checks;
pub(super) mod logging;

use checks::Examination;
use groups::Home;
use groups::text::{plural, printable};
pub(super) use logging::check_tables;
use params::{Login, Params};
use trail::{Error, Result};

use super::session::{Session, quoted};
use super::{Connector, errors};
use extract::Diagnosis;

pub(super) struct Finding {
    /// Whether changes would be missed or be unusable.
    is_fatal: bool,
    text: String,
    /// What no statement can do.
    by_hand: Option<String>,
    container: Option<String>,
    statements: Vec<String>,
}

impl Finding {
    fn new(is_fatal: bool, text: impl AsRef<str>) -> Self {
        Self {
            is_fatal,
            text: printable(text.as_ref()),
            by_hand: None,
            container: None,
            statements: Vec::new(),
        }
    }

    fn mend(mut self, sql: String) -> Self {
        self.statements.push(sql);
        self
    }

    fn mend_in(self, container: Option<String>, sql: String) -> Self {
        Self { container, ..self.mend(sql) }
    }

    fn by_hand(self, steps: &str) -> Self {
        Self { by_hand: Some(printable(steps)), ..self }
    }

    pub fn advice(&self) -> String {
        let mend: String =
            self.statements.iter().chain(&self.by_hand).map(|step| format!(" To mend it: {step}")).collect();
        format!("{}{mend}", self.text)
    }
}

/// With `apply` it runs the script, as `admin` if one is given, and checks again.
pub fn doctor(home: &Home, params: &Params, apply: bool, admin: Option<&Login>) -> Result<Diagnosis> {
    let credentials = super::credentials(home, params)?;
    let admin = admin.map(|login| super::resolve(home, login, &params.environment)).transpose()?;
    diagnose(params, &credentials, apply.then(|| admin.as_ref().unwrap_or(&credentials) as &dyn Connector))
}

pub(super) fn diagnose(
    params: &Params,
    connector: &dyn Connector,
    mender: Option<&dyn Connector>,
) -> Result<Diagnosis> {
    let (mut report, mut applied) = (String::new(), Vec::new());
    loop {
        // A new session each time, since grants of roles reach only new ones.
        let mut session = match Session::open(connector) {
            Err(error) if matches!(errors::code(&error), Some(1017 | 1045)) => {
                return Ok(Diagnosis { report: creation(&connector.describe(), &error), fatal: 1 });
            }
            other => other?,
        };
        let mut examination = Examination::run(&mut session, params, params.source.is_table)?;
        examination.insist_on_a_table();
        let (script, statements) = script(&examination);
        report += &script;
        let is_new = statements.iter().any(|statement| !applied.contains(statement));
        let Some(mender) = mender.filter(|_| is_new) else {
            return Ok(Diagnosis {
                report,
                fatal: examination.findings.iter().filter(|finding| finding.is_fatal).count(),
            });
        };
        let mut session = Session::open(mender)?;
        for (done, (container, sql)) in statements.iter().enumerate() {
            session.enter(container.as_deref()).and_then(|()| session.execute(sql, &[])).map_err(|error| {
                error.at(format_args!("after {}, `{sql}` failed", plural(done as u64, "statement")))
                    .hint("Give a DBA's login with --admin-alias, and --sysdba for grants on SYS's views. Or have a DBA run what `extract doctor` prints without --apply.")
            })?;
        }
        report += &format!(
            "\n-- Ran {} as {}. Checking again.\n\n",
            plural(statements.len() as u64, "statement"),
            mender.describe()
        );
        applied.extend(statements);
    }
}

/// For a login that is refused. SQL*Plus asks for the password.
fn creation(login: &str, refusal: &Error) -> String {
    let name = login.split('@').next().unwrap_or_default();
    let name = printable(&name.strip_prefix('"').map_or(name.to_uppercase(), |name| name.replace('"', "")));
    let (user, everywhere) = (quoted(&name), if name.starts_with("C##") { " CONTAINER = ALL" } else { "" });
    format!(
        "-- Needed: {}\n-- If the user exists, check its password. If not, run this as SYSDBA, and then the doctor again.\n\
         -- In the root of a CDB its name must begin with C##.\n\
         CREATE USER {user} IDENTIFIED BY \"&password\"{everywhere};\n\
         GRANT CREATE SESSION, SELECT ANY TABLE TO {user}{everywhere};\n",
        printable(refusal.message())
    )
}

/// Also gives its statements, each with its container.
fn script(examination: &Examination<'_>) -> (String, Vec<(Option<String>, String)>) {
    let (mut text, mut statements) = (format!("-- {}\n", printable(&examination.summary)), Vec::new());
    let mut here: Option<String> = None;
    let mut add = |text: &mut String, container: &Option<String>, sql: &String| {
        if *container != here {
            here.clone_from(container);
            *text += &format!(
                "ALTER SESSION SET CONTAINER = {};\n",
                quoted(container.as_deref().unwrap_or("CDB$ROOT"))
            );
        }
        *text += &format!("{sql}{}\n", if sql.ends_with("END;") { "\n/" } else { ";" });
        statements.push((container.clone(), sql.clone()));
    };
    for Finding { is_fatal, text: finding, by_hand, container, statements } in &examination.findings {
        text += &format!("\n-- {}: {finding}\n", if *is_fatal { "Needed" } else { "Advised" });
        text.extend(by_hand.iter().map(|steps| format!("--   By hand, {steps}\n")));
        statements.iter().for_each(|sql| add(&mut text, container, sql));
    }
    let changes_logging = |finding: &Finding| {
        finding.statements.iter().any(|sql| !sql.contains("GRANT") && !sql.contains("grant_sys_object"))
    };
    if examination.findings.iter().any(changes_logging) {
        text += "\n-- Two log switches leave the redo from before these changes behind.\n";
        match &examination.log_switch {
            Some(switch) => (0..2).for_each(|_| add(&mut text, &None, switch)),
            None => {
                text += "--   By hand, twice, in the root once logs are archived: ALTER SYSTEM ARCHIVE LOG CURRENT\n"
            }
        }
    }
    if examination.findings.is_empty() {
        text += "-- All checks pass.\n";
    }
    (text, statements)
}

/// The same checks for a group that starts: it logs what is advised, and fails with what is needed.
pub(super) fn admit(session: &mut Session, params: &Params, is_load_only: bool) -> Result<()> {
    let findings = Examination::run(session, params, is_load_only)?.findings;
    let (fatal, advised): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.is_fatal);
    extract::refuse_lacks(
        fatal.iter().map(|finding| finding.text.clone()).collect(),
        advised.into_iter().map(Finding::advice).collect(),
    )
}
