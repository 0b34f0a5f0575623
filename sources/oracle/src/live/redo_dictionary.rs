//! `extract dictionary`: describes the selected tables as the redo numbers and stores them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use groups::text::plural;
use groups::{Folder, Home, Program};
use params::{Params, Selection};
use redo::dictionary::{Column, ContainerEntry, Partition, Table, VERSION};
use redo::{Container, Dictionary};
use trail::disk::{self, folder_of, replace_file};
use trail::model::{DataType, TableDef, TableName};
use trail::{Error, IoContext, Result};

use super::database::{self, Database};
use super::dictionary::{definitions, for_tables, list_tables};
use super::driver::{Bind, Connector};
use super::session::{Record, Session};

const OBJECTS: &str = "SELECT o.OBJECT_NAME, o.OBJECT_TYPE, o.OBJECT_ID, o.DATA_OBJECT_ID, u.USER_ID, t.IOT_TYPE \
    FROM ALL_OBJECTS o JOIN ALL_USERS u ON u.USERNAME = o.OWNER \
    JOIN ALL_TABLES t ON t.OWNER = o.OWNER AND t.TABLE_NAME = o.OBJECT_NAME \
    WHERE o.OWNER = :owner AND o.OBJECT_NAME BETWEEN :low AND :high \
    AND o.OBJECT_TYPE IN ('TABLE', 'TABLE PARTITION', 'TABLE SUBPARTITION') ORDER BY o.OBJECT_ID";

const COLUMNS: &str = "SELECT c.TABLE_NAME, c.COLUMN_NAME, c.SEGMENT_COLUMN_ID, c.DATA_TYPE, c.DEFAULT_LENGTH, e.COLUMN_NAME, \
    c.HIDDEN_COLUMN FROM ALL_TAB_COLS c LEFT JOIN ALL_ENCRYPTED_COLUMNS e \
    ON e.OWNER = c.OWNER AND e.TABLE_NAME = c.TABLE_NAME AND e.COLUMN_NAME = c.COLUMN_NAME \
    WHERE c.OWNER = :owner AND c.TABLE_NAME BETWEEN :low AND :high ORDER BY c.TABLE_NAME, c.INTERNAL_COLUMN_ID";

/// Where a group keeps its dictionary if it names none.
fn default_path(home: &Home, params: &Params) -> PathBuf {
    let name = params.name.as_deref().unwrap_or("redo").to_lowercase();
    home.path(Folder::Definitions.name()).join(format!("{name}.json"))
}

/// Writes the dictionary of a parameter file's tables, and says what it wrote.
pub fn write_redo_dictionary(home: &Home, file: &Path, output: Option<&Path>) -> Result<String> {
    let params = home.read_parameters(Program::Extract, file)?;
    params.findings.check()?;
    let path = match (output, &params.extract.table_defs[..]) {
        (Some(path), _) => path.to_owned(),
        // A script that TABLEDEFS names must not be overwritten.
        (None, [path]) if !path.exists() || crate::redo_logs::is_dictionary(path)? => path.clone(),
        (None, _) => default_path(home, &params),
    };
    write(home, &params, &path)
}

/// The dictionary of a group that has a login and no `TABLEDEFS`. It is written at the first start.
pub(crate) fn kept_for(home: &Home, params: &Params) -> Result<PathBuf> {
    let path = default_path(home, params);
    if !path.exists() {
        tracing::info!("{}", write(home, params, &path)?);
    }
    Ok(path)
}

fn write(home: &Home, params: &Params, path: &Path) -> Result<String> {
    if params.source.login.is_none() {
        return Err(Error::usage("the parameter file has no login to read the dictionary with")
            .hint("Add USERID or USERIDALIAS."));
    }
    let dictionary = read(&super::credentials(home, params)?, &super::selections(params))?;
    std::fs::create_dir_all(folder_of(path)).doing("create", folder_of(path))?;
    replace_file(&*disk::os(), path, dictionary.to_json().as_bytes())?;
    let tables = plural(dictionary.tables.len() as u64, "table");
    Ok(format!("Wrote {tables}, as of SCN {}, to {}.", dictionary.scn, path.display()))
}

pub(super) fn read(connector: &dyn Connector, selections: &[&Selection]) -> Result<Dictionary> {
    let session = &mut Session::open(connector)?;
    let database = Database::read(session)?;
    // The views cannot be read as of an SCN. What they show both before and after one is true of it.
    let (container, tables) = read_tables(session, &database, selections)?;
    let scn = database::now(session)?.scn.0;
    if read_tables(session, &database, selections)?.1 != tables {
        return Err(
            Error::service("a table was altered while the dictionary was being read").hint("Try again.")
        );
    }
    let mut setting = |name| {
        let sql = "SELECT VALUE FROM NLS_DATABASE_PARAMETERS WHERE PARAMETER = :name";
        session.one(sql, &[("name", Bind::Text(name))]).map(|row| row.text(0).to_owned())
    };
    let (charset, national_charset) = (setting("NLS_CHARACTERSET")?, setting("NLS_NCHAR_CHARACTERSET")?);
    let db_timezone = Some(session.one("SELECT DBTIMEZONE FROM DUAL", &[])?.text(0).to_owned());
    session.enter(None)?;
    let dbid = Some(session.one("SELECT DBID FROM V$DATABASE", &[])?.number(0)?);
    let threads = session.rows("SELECT THREAD# FROM V$THREAD WHERE STATUS = 'OPEN' ORDER BY THREAD#", &[])?;
    let threads = threads.iter().map(|row| row.number(0)).collect::<Result<_>>()?;
    let regions = BTreeMap::new();
    let dictionary = Dictionary {
        version: VERSION,
        scn,
        dbid,
        threads,
        container,
        charset,
        national_charset,
        db_timezone,
        regions,
        tables,
    };
    dictionary.check().map(|()| dictionary)
}

/// It leaves the session in the tables' container.
fn read_tables(
    session: &mut Session,
    database: &Database,
    selections: &[&Selection],
) -> Result<(Option<ContainerEntry>, Vec<Table>)> {
    let containers = database.containers(session, selections)?;
    let listed = list_tables(session, &containers, selections)?;
    let first = listed.first().ok_or_else(|| {
        Error::usage("no table that the login can see matches a TABLE statement")
            .hint("Check the names and the grants.")
    })?;
    if let Some(other) = listed.iter().find(|table| table.container != first.container) {
        return Err(Error::usage(format!("{} and {} are in different containers", first.name, other.name))
            .hint("A dictionary describes one container. Give each an extract of its own."));
    }
    let con_id = Container(first.container as u16);
    let described = definitions(session, listed.iter().map(|table| &table.name))?;
    let names: Vec<&TableName> = described.keys().collect();
    let blank = |name: &&TableName| {
        (
            (*name).clone(),
            Table { con_id, owner: name.owner.clone(), table: name.name.clone(), ..Table::default() },
        )
    };
    let mut tables: BTreeMap<TableName, Table> = names.iter().map(blank).collect();
    for_tables(session, &names, OBJECTS, |name, row| {
        add_object(tables.entry(name.clone()).or_default(), row)
    })?;
    for_tables(session, &names, COLUMNS, |name, row| {
        add_column(tables.entry(name.clone()).or_default(), &described[name].def, row)
    })?;
    let container =
        (con_id.0 > 0).then(|| ContainerEntry { con_id, name: first.name.catalog.clone(), con_uid: None });
    Ok((container, tables.into_values().collect()))
}

fn add_object(table: &mut Table, row: &Record) -> Result<()> {
    let (obj, dataobj) = (row.number(2)?, row.optional(3)?);
    if row.is(1, "TABLE") {
        (table.obj, table.dataobj, table.owner_id) = (obj, dataobj, Some(row.number(4)?));
        table.index_organized = row.is(5, "IOT");
    } else {
        table.partitions.push(Partition { obj, dataobj });
    }
    Ok(())
}

fn add_column(table: &mut Table, def: &TableDef, row: &Record) -> Result<()> {
    let (name, segcol) = (row.text(1).to_owned(), row.optional(2)?);
    let mut column =
        Column { segcol, type_name: row.text(3).to_owned(), nullable: true, ..Column::default() };
    let Some(index) = def.column_index(&name) else {
        table.columns.push(Column { name, hidden: segcol.is_some() || row.is(6, "YES"), ..column });
        return Ok(());
    };
    let shown = &def.columns[index];
    (column.length, column.precision, column.scale) = match shown.data_type {
        DataType::Char { length, .. } | DataType::Varchar { length, .. } | DataType::Raw { length } => {
            (Some(length), None, None)
        }
        DataType::Number { precision, scale } => (None, precision, scale),
        DataType::Float { bits } => (None, Some(bits), None),
        DataType::Timestamp { precision }
        | DataType::TimestampTz { precision }
        | DataType::TimestampLocalTz { precision } => (None, None, Some(precision.cast_signed())),
        _ => (None, None, None),
    };
    // No view says which defaults were added without rewriting rows. A nullable one follows a hidden bitmap.
    let follows_bitmap = table
        .columns
        .iter()
        .any(|earlier| earlier.hidden && earlier.type_name == "RAW" && earlier.segcol.is_some());
    let may_be_unstored =
        row.optional::<u32>(4)?.is_some_and(|length| length > 0) && (!shown.nullable || follows_bitmap);
    table.columns.push(Column {
        name,
        col: Some(index as u16 + 1),
        type_code: Column::type_code_of(&shown.data_type),
        nullable: shown.nullable,
        key: def.key.contains(&index),
        encrypted: !row.text(5).is_empty(),
        default_hex: may_be_unstored.then(String::new),
        ..column
    });
    Ok(())
}
