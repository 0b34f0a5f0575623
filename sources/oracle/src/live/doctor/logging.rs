//! The supplemental logging that each table has, and what it needs.

use std::collections::{BTreeMap, BTreeSet};

use mapping::Planning;
use params::{Selection, SourceSettings};
use trail::Result;
use trail::model::{DataType, TableName};

use super::Finding;
use crate::catalog::Table;
use crate::live::dictionary::{definitions, for_tables};
use crate::live::session::{Session, quoted, quoted_table};

const LONGEST_NAME: usize = 30;

/// What the redo holds of an updated row, beside the columns that change.
#[derive(Clone, Default)]
pub(in crate::live) struct Logging {
    pub all: bool,
    pub key: bool,
    /// The columns of log groups that are logged always.
    pub columns: BTreeSet<String>,
    groups: BTreeSet<String>,
}

/// Each table's definition, with what its own settings and the database's log together.
pub(in crate::live) fn read(
    session: &mut Session,
    names: &[TableName],
) -> Result<BTreeMap<TableName, (Table, Logging)>> {
    session.enter(None)?;
    let row =
        session.one("SELECT SUPPLEMENTAL_LOG_DATA_ALL, SUPPLEMENTAL_LOG_DATA_PK FROM V$DATABASE", &[])?;
    let database = Logging { all: row.is(0, "YES"), key: row.is(1, "YES"), ..Logging::default() };
    let mut tables: BTreeMap<_, _> = definitions(session, names)?
        .into_iter()
        .map(|(name, table)| (name, (table, database.clone())))
        .collect();
    // A container's own setting, and a schema's, as GoldenGate's ADD SCHEMATRANDATA makes it, show in no log group.
    let wider = [
        "SELECT NULL, ALL_COLUMN, PRIMARY_KEY FROM DBA_SUPPLEMENTAL_LOGGING",
        "SELECT SCHEMA_NAME, SUPPLEMENTAL_LOG_DATA_ALL, SUPPLEMENTAL_LOG_DATA_PK FROM DBA_CAPTURE_PREPARED_SCHEMAS",
    ];
    for container in BTreeSet::from_iter(names.iter().map(|name| &name.catalog)) {
        session.enter(container.as_deref())?;
        for sql in wider {
            for row in session.rows_if_allowed(sql, &[])?.unwrap_or_default() {
                let is_on = |column| ["YES", "IMPLICIT", "EXPLICIT"].contains(&row.text(column));
                let is_reached =
                    |name: &TableName| name.catalog == *container && ["", &name.owner].contains(&row.text(0));
                for (_, (_, logging)) in tables.iter_mut().filter(|(name, _)| is_reached(name)) {
                    (logging.all, logging.key) = (logging.all || is_on(1), logging.key || is_on(2));
                }
            }
        }
    }
    let sql = "SELECT g.TABLE_NAME, g.LOG_GROUP_NAME, g.LOG_GROUP_TYPE, g.ALWAYS, c.COLUMN_NAME FROM ALL_LOG_GROUPS g \
               LEFT JOIN ALL_LOG_GROUP_COLUMNS c ON c.OWNER = g.OWNER AND c.TABLE_NAME = g.TABLE_NAME AND c.LOG_GROUP_NAME = g.LOG_GROUP_NAME \
               AND c.LOGGING_PROPERTY = 'LOG' WHERE g.OWNER = :owner AND g.TABLE_NAME BETWEEN :low AND :high";
    for_tables(session, &sorted(names), sql, |name, row| {
        let Some((_, logging)) = tables.get_mut(name) else { return Ok(()) };
        logging.groups.insert(row.text(1).to_owned());
        logging.all |= row.is(2, "ALL COLUMN LOGGING");
        logging.key |= row.is(2, "PRIMARY KEY LOGGING");
        logging.columns.extend((row.is(3, "ALWAYS") && !row.is(4, "")).then(|| row.text(4).to_owned()));
        Ok(())
    })?;
    Ok(tables)
}

fn sorted(names: &[TableName]) -> Vec<&TableName> {
    BTreeSet::from_iter(names).into_iter().collect()
}

impl Logging {
    /// With no key, key logging takes all columns. With several unique keys and no primary one, Oracle chooses.
    pub fn logs(&self, table: &Table, column: &str) -> bool {
        let def = &table.def;
        let is_certain = table.keys.len() == 1 || table.keys.iter().any(|key| key.primary);
        let is_key = || {
            def.key.is_empty() || is_certain && def.key.iter().any(|index| def.columns[*index].name == column)
        };
        self.all || self.columns.contains(column) || self.key && is_key()
    }

    pub fn lacking<'a>(&self, table: &Table, columns: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let can_be_logged = |name: &&str| {
            table.def.column_index(name).is_some_and(|index| table.def.columns[index].has_before_value())
        };
        let mut seen = BTreeSet::new();
        columns
            .into_iter()
            .filter(|name| can_be_logged(name) && !self.logs(table, name) && seen.insert(*name))
            .collect()
    }

    /// This and the next two give the statement, and count it as run.
    pub fn add_all(&mut self, table: &TableName) -> String {
        self.all = true;
        format!("ALTER TABLE {} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS", quoted_table(table))
    }

    pub fn add_key(&mut self, table: &TableName) -> String {
        self.key = true;
        format!("ALTER TABLE {} ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS", quoted_table(table))
    }

    pub fn add_group(&mut self, table: &TableName, columns: &[&str]) -> String {
        // A group's name must be unique in its schema, and short.
        let stem = xxhash_rust::xxh3::xxh3_64(table.name.as_bytes()) as u32;
        let name = (1..)
            .map(|number| format!("REDOTRAIL_{stem:08X}_{number}"))
            .find(|name| !self.groups.contains(name))
            .unwrap_or_default();
        self.columns.extend(columns.iter().map(|column| (*column).to_owned()));
        let columns: Vec<_> = columns.iter().map(|column| quoted(column)).collect();
        let sql = format!(
            "ALTER TABLE {} ADD SUPPLEMENTAL LOG GROUP {name} ({}) ALWAYS",
            quoted_table(table),
            columns.join(", ")
        );
        self.groups.insert(name);
        sql
    }
}

pub(in crate::live) fn check_tables(
    session: &mut Session,
    names: &[TableName],
    selections: &[&Selection],
    settings: &SourceSettings,
) -> Result<Vec<Finding>> {
    let mut partitioning: BTreeMap<TableName, Vec<String>> = BTreeMap::new();
    let sql = "SELECT NAME, COLUMN_NAME FROM ALL_PART_KEY_COLUMNS WHERE OWNER = :owner AND NAME BETWEEN :low AND :high \
               AND OBJECT_TYPE LIKE 'TABLE%' ORDER BY COLUMN_POSITION";
    for_tables(session, &sorted(names), sql, |name, row| {
        partitioning.entry(name.clone()).or_default().push(row.text(1).to_owned());
        Ok(())
    })?;
    let mut findings = Vec::new();
    let sql = "SELECT PARENT_TABLE_NAME, PARENT_TABLE_COLUMN, 'a nested table' FROM ALL_NESTED_TABLES \
               WHERE OWNER = :owner AND PARENT_TABLE_NAME BETWEEN :low AND :high \
               UNION ALL SELECT TABLE_NAME, COLUMN_NAME, 'a BFILE' FROM ALL_TAB_COLS \
               WHERE OWNER = :owner AND TABLE_NAME BETWEEN :low AND :high AND DATA_TYPE = 'BFILE'";
    for_tables(session, &sorted(names), sql, |name, row| {
        let text = format!(
            "The column {} of {name} is {}. Oracle says that LogMiner may then pass over the whole table, so check that its changes arrive.",
            row.text(1),
            row.text(2)
        );
        findings.push(Finding::new(false, text));
        Ok(())
    })?;
    for (name, (table, logging)) in read(session, names)? {
        findings.extend(check_minable(&table, settings));
        findings.extend(check_logging(
            &table,
            logging,
            partitioning.get(&name).map_or(&[], Vec::as_slice),
            selections,
        )?);
    }
    Ok(findings)
}

fn check_minable(table: &Table, settings: &SourceSettings) -> Option<Finding> {
    let def = &table.def;
    let is_unminable = |data_type: &DataType| match data_type {
        DataType::Unsupported(name) => ["JSON", "VECTOR"].contains(&name.as_str()),
        other => matches!(other, DataType::Boolean | DataType::Json),
    };
    let mut names = def.columns.iter().map(|column| &column.name).chain([&def.name.name]);
    let cause = match def.columns.iter().find(|column| is_unminable(&column.data_type)) {
        Some(column) => format!("its column {} is a {}", column.name, column.data_type),
        None => format!(
            "the name {} is longer than {LONGEST_NAME} characters",
            names.find(|name| name.chars().count() > LONGEST_NAME)?
        ),
    };
    let text = format!(
        "LogMiner cannot give the changes of {}, since {cause}. Exclude it with TABLEEXCLUDE.",
        def.name
    );
    Some(Finding::new(!settings.discards_unsupported, text))
}

fn check_logging(
    table: &Table,
    mut logging: Logging,
    partitioning: &[String],
    selections: &[&Selection],
) -> Result<Vec<Finding>> {
    let (def, name) = (&table.def, &table.def.name);
    let named = |columns: &[usize]| -> Vec<&str> {
        columns.iter().map(|index| def.columns[*index].name.as_str()).collect()
    };
    let selections: Vec<_> = selections.iter().filter(|selection| selection.selects(name)).collect();
    let used = selections
        .iter()
        .map(|selection| selection.logged_columns(def))
        .collect::<Result<Vec<_>>>()?
        .concat();
    let needs_key = selections.iter().any(|selection| selection.needs_own_key(def));
    let mut findings = Vec::new();
    let mut report = |is_fatal, text: String, sql| {
        findings.push(Finding::new(is_fatal, text).mend_in(name.catalog.clone(), sql))
    };

    if needs_key && !logging.lacking(table, named(&def.identifying_columns())).is_empty() {
        if def.key.is_empty() {
            report(
                true,
                format!("{name} has no key, so its updates need all columns logged."),
                logging.add_all(name),
            );
        } else if table.keys.iter().any(|key| key.primary) {
            report(true, format!("Updates of {name} do not log its key."), logging.add_key(name));
        }
    }
    let unique = table
        .keys
        .iter()
        .flat_map(|key| &key.columns)
        .map(String::as_str)
        .filter(|_| needs_key && table.keys.len() > 1);
    let needs = [
        (true, "its key", named(if needs_key { &def.key } else { &[] })),
        (true, "the parameter file's KEYCOLS, filter or column map", named(&used)),
        (false, "its several unique keys", unique.collect()),
        (false, "its partitioning", partitioning.iter().map(String::as_str).filter(|_| needs_key).collect()),
    ];
    for (is_fatal, reason, columns) in needs {
        let lacking = logging.lacking(table, columns);
        if !lacking.is_empty() {
            report(
                is_fatal,
                format!("Updates of {name} do not log {}, needed for {reason}.", lacking.join(", ")),
                logging.add_group(name, &lacking),
            );
        }
    }
    Ok(findings)
}
