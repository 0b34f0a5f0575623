//! GGSCI's commands that need a database: `DBLOGIN`, `REGISTER EXTRACT`, and `ADD` and `INFO TRANDATA`.

use groups::Home;
use params::{Environment, Login, Selection};
use trail::model::TableName;
use trail::{Error, Result};

use super::database::{self, Database};
use super::doctor::logging;
use super::session::Session;
use super::{Connector, dictionary};

/// What `ADD TRANDATA` logs beside the table's keys.
#[derive(Clone, Debug, Default)]
pub enum LoggedColumns {
    #[default]
    KeysOnly,
    All,
    /// As the dictionary spells them.
    Named(Vec<String>),
}

/// Its methods return the text for the operator. `tables` is a pattern such as `APP.*`.
pub struct DbLogin {
    session: Session,
    database: Database,
}

impl DbLogin {
    pub fn new(home: &Home, login: &Login) -> Result<Self> {
        Self::through(&super::resolve(home, login, &Environment::default())?)
    }

    pub(super) fn through(connector: &dyn Connector) -> Result<Self> {
        let mut session = Session::open(connector)?;
        Ok(Self { database: Database::read(&mut session)?, session })
    }

    pub fn register(&mut self, group: &str) -> Result<String> {
        self.session.enter(None)?;
        let scn = database::now(&mut self.session)?.scn;
        Ok(format!(
            "Extract {group} needs no registration; the database is at SCN {scn}. RMAN does not know of the group, so keep \
             archived logs for longer than its longest outage."
        ))
    }

    pub fn add_trandata(&mut self, tables: &str, columns: &LoggedColumns) -> Result<String> {
        let (names, mut reply) = (self.tables(tables)?, String::new());
        for (name, (table, mut logging)) in logging::read(&mut self.session, &names)? {
            let named = if let LoggedColumns::Named(named) = columns { &named[..] } else { &[] };
            if let Some(unknown) = named.iter().find(|column| table.def.column_index(column).is_none()) {
                return Err(Error::usage(format!("{name} has no column {unknown}")));
            }
            let mut statements = Vec::new();
            if !logging.all && (matches!(columns, LoggedColumns::All) || table.def.key.is_empty()) {
                statements.push(logging.add_all(&name));
            } else if !logging.all && !logging.key {
                statements.push(logging.add_key(&name));
            }
            let lacking = logging.lacking(
                &table,
                table.keys.iter().flat_map(|key| &key.columns).chain(named).map(String::as_str),
            );
            statements.extend((!lacking.is_empty()).then(|| logging.add_group(&name, &lacking)));
            self.session.enter(name.catalog.as_deref())?;
            statements
                .iter()
                .try_for_each(|sql| self.session.execute(sql, &[]))
                .map_err(|error| error.at(&name))?;
            reply += &format!("Logging of supplemental redo data enabled for table {name}.\n");
        }
        Ok(reply)
    }

    pub fn info_trandata(&mut self, tables: &str) -> Result<String> {
        let (names, mut reply) = (self.tables(tables)?, String::new());
        for (name, (table, logging)) in logging::read(&mut self.session, &names)? {
            let columns = table
                .def
                .columns
                .iter()
                .filter(|column| column.has_before_value())
                .map(|column| column.name.as_str());
            let logged: Vec<_> = columns.filter(|column| logging.logs(&table, column)).collect();
            let state = if logged.is_empty() { "disabled" } else { "enabled" };
            reply += &format!("Logging of supplemental redo log data is {state} for table {name}.\n");
            reply.extend((!logged.is_empty()).then(|| {
                format!("Columns supplementally logged for table {name}: {}.\n", logged.join(", "))
            }));
        }
        Ok(reply)
    }

    fn tables(&mut self, pattern: &str) -> Result<Vec<TableName>> {
        let selection = Selection::from_patterns(&[pattern])?;
        let containers = self.database.containers(&mut self.session, &[&selection])?;
        let tables = dictionary::list_tables(&mut self.session, &containers, &[&selection])?;
        if tables.is_empty() {
            return Err(Error::usage(format!("no table that this login can see matches {pattern}"))
                .hint("Write it as [container.]owner.table."));
        }
        Ok(tables.into_iter().map(|table| table.name).collect())
    }
}
