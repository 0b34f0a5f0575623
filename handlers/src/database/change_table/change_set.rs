//! A change set's own state in the database, and the making of its change tables.

use trail::model::{Column, TableName};
use trail::sql::quoted;
use trail::{Error, Result};

use super::control::Control;
use super::settings::Settings;
use crate::database::batch::quoted_list;
use crate::database::catalog::{TargetTable, install, refuse_if_vanished};
use crate::database::connection::{Connection, whole_number};
use crate::database::relation::Relation;
use crate::database::schema::tables::Places;

const TABLES: &str = include_str!("tables.sql");

/// How far a set's numbering of changes has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rsids {
    pub last: i64,
    /// The last of a transaction that is there whole. No window reaches past it.
    pub complete: i64,
}

/// Makes the set, and the change tables whose types the properties give, unless they exist.
pub fn open(connection: &mut dyn Connection, settings: &Settings) -> Result<Rsids> {
    let dialect = connection.dialect();
    let procedures = dialect.subscription_procedures().unwrap_or("");
    install(connection, "change_sets", &format!("{TABLES}{procedures}"))?;
    let sets = dialect.own("change_sets");
    let load = format!("SELECT last_rsid, complete_rsid FROM {sets} WHERE name = $1");
    let rsids = match connection.first(&load, &[&settings.change_set])? {
        Some(row) => Rsids { last: whole_number(&row[0])?, complete: whole_number(&row[1])? },
        None => {
            let add = format!("INSERT INTO {sets} VALUES ($1, 0, 0) ON CONFLICT DO NOTHING");
            connection.run(&add, &[&settings.change_set]).map(|()| Rsids::default())?
        }
    };
    for (table, layout) in &settings.tables {
        let listed = layout.columns.iter().flatten();
        let columns: Vec<_> =
            listed.filter_map(|(name, kind)| Some(Column::new(name, kind.clone()?))).collect();
        if !columns.is_empty() {
            change_table(connection, settings, table, &columns)?;
        }
    }
    Ok(rsids)
}

pub fn store(connection: &mut dyn Connection, set: &str, stored: Rsids, now: Rsids) -> Result<()> {
    let sql = format!(
        "UPDATE {} SET last_rsid = $1, complete_rsid = $2 WHERE name = $3 AND last_rsid = $4 RETURNING 1",
        connection.dialect().own("change_sets")
    );
    let values = [&*now.last.to_string(), &now.complete.to_string(), set, &stored.last.to_string()];
    connection.first(&sql, &values)?.map(drop).ok_or_else(|| {
        Error::service(format!("another replicat is writing to the change set {set}"))
            .hint("Stop it, or give each its own changeSet.")
    })
}

impl Places for Settings {
    fn find(&self, connection: &mut dyn Connection, source: &TableName) -> Result<TargetTable> {
        let schema = match &self.target.schema {
            None => connection.current_schema()?,
            given => given.clone(),
        };
        let name = self.layout(source).name.clone().map(|name| source.dbms.fold(&name));
        let name = name.unwrap_or_else(|| format!("{}{}", source.name, source.dbms.fold("_CT")));
        let relation = Relation { schema, name: connection.dialect().name(&name, source.dbms)? };
        let target = TargetTable::look_up(connection, relation)?.holding(source);
        if target.exists() && target.column(Control::Rsid.name()).is_none() {
            return Err(Error::data(format!("{} exists, and is no change table", target.sql())).hint(
                format!("Choose another name with the property table.{}.{}.name.", source.owner, source.name),
            ));
        }
        Ok(target)
    }

    fn change_set(&self) -> &str {
        &self.change_set
    }
}

/// The change table of `source`, made or widened so that it has these columns and its control columns.
pub fn change_table(
    connection: &mut dyn Connection,
    settings: &Settings,
    source: &TableName,
    columns: &[Column],
) -> Result<TargetTable> {
    let (dialect, layout) = (connection.dialect(), settings.layout(source));
    let mut target = settings.find(connection, source)?;
    if !target.exists() {
        refuse_if_vanished(connection, std::slice::from_ref(&target.relation), source)?;
    }
    target.claim(connection, source, &settings.change_set)?;
    let name_of = |control: Control| source.dbms.fold(control.name());
    let mut wanted: Vec<_> = layout
        .controls
        .iter()
        .map(|control| (name_of(*control), dialect.column_type(&control.data_type())))
        .collect();
    for column in
        columns.iter().filter(|column| target.column(&column.name).is_none() || column.native.is_some())
    {
        wanted.push((column.name.clone(), connection.unbounded_type(column)?));
    }
    if !target.exists() {
        let line =
            |(name, declared): &(String, _)| Ok(format!("{} {declared}", quoted(&target.column_name(name)?)));
        let mut lines = wanted.iter().map(line).collect::<Result<Vec<_>>>()?;
        let key =
            [target.column_name(&name_of(Control::Rsid))?, target.column_name(&name_of(Control::Operation))?];
        lines.push(format!("PRIMARY KEY ({})", quoted_list(key.iter().map(String::as_str))));
        target.create(connection, &lines)?;
    }
    for (name, declared) in wanted {
        if target.column(&name).is_none() {
            target.add_column(connection, &name, &declared)?;
        }
    }
    Ok(target)
}
