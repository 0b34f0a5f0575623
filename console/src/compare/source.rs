//! `replicat compare --source`: the source's own rows, after the extract's `TABLE` and the replicat's `MAP`.

use std::sync::Arc;

use groups::{GroupName, Home, Program};
use handlers::database::Comparison;
use mapping::Mapper;
use oracle_source::live::{RowReceiver, rows_at};
use params::{Output, Params};
use trail::model::{Change, Op, Row, RowId, Scn, TableDef, TableName, Transaction, TransactionKind};
use trail::{Error, Record, Result, TrailPath};

const NAME_IT: &str = "Name the extract that has the login, or its parameter file: --source NAME.";

/// The parameters of the extract that is `named`, or else of the one that writes the trail.
pub fn extract(home: &Home, named: Option<&str>, trail: &TrailPath) -> Result<Params> {
    let params = match named.map(|name| (name, name.parse::<GroupName>())) {
        Some((_, Ok(group))) if home.parameter_file(&group).exists() => {
            home.parameters_of(Program::Extract, &group)?
        }
        Some((file, _)) => home.read_parameters(Program::Extract, &home.path(file))?,
        None => {
            let extracts = home.groups()?.into_iter().filter(|(program, _)| *program == Program::Extract);
            let all = extracts
                .map(|(program, name)| home.parameters_of(program, &name))
                .collect::<Result<Vec<_>>>()?;
            let writer = all
                .into_iter()
                .find(|params| params.extract.outputs.iter().any(|output| output.trail == *trail));
            writer.ok_or_else(|| {
                Error::usage(format!("no extract of this home writes {trail}")).hint(NAME_IT)
            })?
        }
    };
    params.findings.check()?;
    if params.source.postgres.database.is_some() {
        return Err(Error::usage("PostgreSQL cannot show its rows as of the target's last commit")
            .hint("Compare with the trail, by leaving --source out."));
    }
    if params.source.login.is_none() {
        let name = params.name.as_deref().unwrap_or("that extract");
        return Err(Error::usage(format!("{name} has no login to a database")).hint(NAME_IT));
    }
    Ok(params)
}

/// Gives the comparison the source's rows as of the target's last commit, and returns that one's SCN.
pub fn read(
    home: &Home,
    extract: &Params,
    trail: &TrailPath,
    mapper: &mut Mapper,
    comparison: &mut Comparison,
) -> Result<Scn> {
    let position = comparison.position();
    let is_midway = position.at.last().is_some_and(|last| last.part.is_some());
    let Some((commit_scn, commit_time)) = position.last_commit.filter(|_| !is_midway) else {
        return Err(Error::data("the target stands at no commit of the source")
            .hint("Let the group deliver its transaction, and compare again."));
    };
    let has_its_name = |output: &&Output| output.trail.path().file_name() == trail.path().file_name();
    let output = match &extract.extract.outputs[..] {
        [only] => only,
        several => several.iter().find(has_its_name).ok_or_else(|| {
            Error::usage(format!("the extract writes several trails, and none has the name of {trail}")).hint(
                "Give --source a parameter file with the login and the TABLE statements of the right one.",
            )
        })?,
    };
    let captured = Mapper::new(output.selection.clone(), extract.name.as_deref().unwrap_or_default());
    let transaction =
        Transaction { kind: TransactionKind::Snapshot, commit_scn, commit_time, ..Transaction::default() };
    rows_at(home, extract, commit_scn, &mut Feed { captured, mapper, comparison, transaction })?;
    Ok(commit_scn)
}

struct Feed<'a> {
    captured: Mapper,
    mapper: &'a mut Mapper,
    comparison: &'a mut Comparison,
    transaction: Transaction,
}

impl Feed<'_> {
    fn pass(&mut self, table: &Arc<TableDef>, change: &Change<'_>) -> Result<()> {
        let record = Record { transaction: &self.transaction, table, change, position: None };
        let deliver = |table: &_, change: &Change<'_>| {
            super::take(self.mapper, self.comparison, Record { table, change, ..record })
        };
        self.captured.map(record, deliver).map(drop)
    }
}

impl RowReceiver for Feed<'_> {
    fn choose(&mut self, mut tables: Vec<TableName>) -> Result<Vec<TableName>> {
        self.captured.know_tables(&tables, false)?;
        tables.retain(|table| {
            let rules = self.captured.selection().rules_for(table);
            rules.iter().any(|rule| self.mapper.selection().selects(&rule.target_of(table)))
        });
        Ok(tables)
    }

    /// A statement that does nothing makes a table with no rows known.
    fn table(&mut self, table: &Arc<TableDef>) -> Result<()> {
        self.pass(table, &Change { statement: Some(""), ..Change::new(Op::Ddl, self.transaction.commit_scn) })
    }

    fn row(&mut self, table: &Arc<TableDef>, row: Row<'_>, row_id: Option<RowId>) -> Result<()> {
        self.pass(
            table,
            &Change { row_id, after: Some(row), ..Change::new(Op::Read, self.transaction.commit_scn) },
        )
    }
}
