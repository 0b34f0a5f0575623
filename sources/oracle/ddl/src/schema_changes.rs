//! Says what a statement does, in the terms of the change model.

use model::{Column, DataType, Decimal, Fill, RowBuf, SchemaChange, TableDef, TableRef, Value};

use super::{Alteration, ColumnDefault, Ddl, Name, Statement};

impl Statement {
    /// `table` is the definition after the statement. Any key that comes or goes counts as [`SchemaChange::Rekey`].
    pub fn schema_changes(&self, table: &TableDef) -> Vec<SchemaChange> {
        let own = self.reference(&self.table);
        match &self.ddl {
            Err(_) => vec![SchemaChange::Unknown],
            Ok(Ddl::Create(_)) => [SchemaChange::Create].into_iter().chain(self.copied_rows()).collect(),
            Ok(Ddl::Drop) => vec![SchemaChange::Drop],
            Ok(Ddl::Truncate) => Vec::new(),
            Ok(Ddl::Rename(to)) => {
                vec![SchemaChange::RenameTable { from: own, to: TableRef { owner: None, name: to.clone() } }]
            }
            Ok(Ddl::PartitionRows(other)) => {
                let exchanged = other.as_ref().map(|other| [own, self.reference(other)]);
                vec![SchemaChange::RowsChangedWithoutRedo { exchanged }]
            }
            Ok(Ddl::Alter(alterations)) => {
                let changes = alterations.iter().filter_map(|alteration| altered(alteration, table));
                changes.chain(self.moves_rows.then_some(SchemaChange::RowsMoved)).collect()
            }
        }
    }

    fn reference(&self, Name { owner, name }: &Name) -> TableRef {
        TableRef { owner: owner.clone().filter(|_| *owner != self.table.owner), name: name.clone() }
    }

    fn copied_rows(&self) -> Option<SchemaChange> {
        let (query, mut from) = (self.query.as_ref()?, Vec::new());
        for source in &query.sources {
            from.push(self.reference(source));
            // A bare name is in the session's schema, which need not be the one that the new table names.
            if self.table.owner.is_some() && source.owner.is_none() {
                from.push(TableRef { owner: Some(String::new()), name: source.name.clone() });
            }
        }
        Some(SchemaChange::CopyRows { from, projection: query.projection.clone() })
    }
}

fn altered(alteration: &Alteration, table: &TableDef) -> Option<SchemaChange> {
    Some(match alteration {
        Alteration::AddColumn(spec) if !spec.is_virtual => {
            let column = table.column_index(&spec.name).map(|index| &table.columns[index]);
            let fill = match (&spec.default, column) {
                (ColumnDefault::Null, _) => Fill::Null,
                (ColumnDefault::Number(text), Some(column)) if is_respelt(text, column) => Fill::Unknown,
                (ColumnDefault::Number(text) | ColumnDefault::Text(text), Some(column)) => {
                    exact_value(text, column).map_or(Fill::Unknown, Fill::Value)
                }
                _ => Fill::Unknown,
            };
            SchemaChange::AddColumn { name: spec.name.clone(), fill }
        }
        Alteration::ModifyColumn(spec) if spec.data_type.is_some() => SchemaChange::Retype(spec.name.clone()),
        Alteration::DropColumn(name) => SchemaChange::DropColumn(name.clone()),
        Alteration::RenameColumn { from, to } => {
            SchemaChange::RenameColumn { from: from.clone(), to: to.clone() }
        }
        Alteration::AddKey(_) | Alteration::DropKey(_) => SchemaChange::Rekey,
        Alteration::AddColumn(_) | Alteration::ModifyColumn(_) | Alteration::RenameKey { .. } => return None,
    })
}

/// A text column gets a number in the session's spelling, which is known only for a plain whole one.
fn is_respelt(number: &str, column: &Column) -> bool {
    !matches!(column.data_type, DataType::Number { .. })
        && !number.parse::<i64>().is_ok_and(|whole| whole.to_string() == number)
}

/// `None` if Oracle would round or convert the literal.
fn exact_value(text: &str, column: &Column) -> Option<RowBuf> {
    let row = |value: Value<'_>| RowBuf::from_iter([value]);
    match column.data_type {
        DataType::Number { precision, scale } => {
            let mut scratch = String::new();
            let number = Decimal::parse(text, &mut scratch)?;
            let decimals = number.as_str().split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let is_rounded =
                scale.or(precision.map(|_| 0)).is_some_and(|scale| decimals as i64 > scale.into());
            (!is_rounded).then(|| row(Value::Number(number)))
        }
        DataType::Char { length: length @ ..=2000, .. } if text.is_ascii() => {
            Some(row(Value::Text(&format!("{text:0$}", length as usize))))
        }
        DataType::Varchar { .. } | DataType::Clob { .. } => Some(row(Value::Text(text))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use SchemaChange::*;
    use model::Projection;

    use super::*;

    /// The table has the columns that the statement adds.
    fn changes(sql: &str) -> Vec<SchemaChange> {
        let (statement, mut table) = (crate::parse(sql).unwrap().unwrap(), TableDef::default());
        if let Ok(Ddl::Alter(alterations)) = &statement.ddl {
            for alteration in alterations {
                let Alteration::AddColumn(spec) = alteration else { continue };
                let data_type = spec.data_type.clone().unwrap_or(DataType::Unknown);
                table.columns.push(Column { name: spec.name.clone(), data_type, nullable: true });
            }
        }
        statement.schema_changes(&table)
    }

    fn table(owner: Option<&str>, name: &str) -> TableRef {
        TableRef { owner: owner.map(str::to_owned), name: name.to_owned() }
    }

    #[test]
    fn rows_get_a_default_only_if_nothing_is_computed_or_rounded() {
        for (column, expected) in [
            ("number(5,2) default -1.5 not null", "-1.5"),
            ("number default 1e3", "1000"),
            ("/* b */ char(6) default on null 'it''s'", "it's  "),
            ("varchar2(9) default 'a, b' constraint c unique", "a, b"),
            ("clob", "NULL"),
            ("char default ''", "NULL"),
            ("number default null not null", "NULL"),
            ("number references p on delete set null", "NULL"),
            ("number(5,1) default 1.55", "?"),
            ("varchar2(9) default 70", "70"),
            ("varchar2(9) default 007", "?"),
            ("char(9) default 1.50", "?"),
            ("date default sysdate", "?"),
            ("date default '01-JAN-20'", "?"),
            ("number default 1 + 1", "?"),
            ("number default 1+1", "?"),
            ("number default (1)", "?"),
            ("number default s.nextval", "?"),
            ("varchar2(9) default 'a' || 'b'", "?"),
            ("varchar2(9) default null || 'b'", "?"),
            ("varchar2(9) default q'[a]'", "?"),
            ("number generated by default on null as identity", "?"),
            ("number generated always as identity", "?"),
            ("number domain d", "?"),
        ] {
            for sql in
                [format!("alter table t add a {column}"), format!("alter table t add (a {column}, z date)")]
            {
                let shown = match &changes(&sql)[0] {
                    AddColumn { fill: Fill::Null, .. } => "NULL".to_owned(),
                    AddColumn { fill: Fill::Value(cell), .. } => cell.as_row().get(0).to_string(),
                    AddColumn { fill: Fill::Unknown, .. } => "?".to_owned(),
                    other => panic!("{other:?}"),
                };
                assert_eq!(shown, expected, "{sql}");
            }
        }
    }

    #[test]
    fn each_kind_of_statement_has_its_changes() {
        let dropped = |name: &str| DropColumn(name.to_owned());
        let renamed = RenameTable { from: table(None, "T"), to: table(None, "u") };
        let exchanged = Some([table(None, "T"), table(Some("B"), "U")]);
        for (sql, expected) in [
            ("create table t (a number)", vec![Create]),
            ("drop table t purge", vec![Drop]),
            ("alter table a.t rename to \"u\"", vec![renamed.clone()]),
            ("rename t to \"u\"", vec![renamed]),
            ("alter table t drop (a, \"b\") cascade constraints", vec![dropped("A"), dropped("b")]),
            ("alter table t set unused column a", vec![dropped("A")]),
            ("alter table t drop unused columns", vec![]),
            ("alter table t rename column a to b", vec![RenameColumn { from: "A".into(), to: "B".into() }]),
            ("alter table t modify (a number(9), b not null)", vec![Retype("A".into())]),
            ("alter table t add v as (a + 1)", vec![]),
            ("alter table t drop primary key", vec![Rekey]),
            ("alter table t move online", vec![RowsMoved]),
            ("alter table t drop partition p", vec![RowsChangedWithoutRedo { exchanged: None }]),
            (
                "alter table a.t exchange partition for (1) with table b.u",
                vec![RowsChangedWithoutRedo { exchanged }],
            ),
        ] {
            assert_eq!(changes(sql), expected, "{sql}");
        }
    }

    #[test]
    fn a_copy_names_its_sources_and_what_it_may_have_selected() {
        let naming = |names: &str| Projection::Naming(names.split(' ').map(str::to_owned).collect());
        let (own, any) = (table(None, "T"), table(Some(""), "T"));
        for (sql, from, projection) in [
            ("create table u as select * from t", vec![own.clone()], Projection::SameNames),
            (
                "create table a.u as (select distinct x, t.y from t)",
                vec![own.clone(), any],
                Projection::SameNames,
            ),
            ("create table u (p) as select x from t", vec![own.clone()], naming("FROM SELECT T X")),
            (
                "create table u as with function f return date is begin return 1; end; select * from t",
                vec![own.clone()],
                Projection::Unknown,
            ),
            ("create table u as select * from only (t)", vec![own.clone()], Projection::SameNames),
            ("create table u as select * from containers (t)", vec![own.clone()], Projection::SameNames),
            (
                "create table u as select * from b.v cross apply t",
                vec![own.clone(), table(Some("B"), "V")],
                Projection::SameNames,
            ),
            ("create table u as select x y from t", vec![own.clone()], naming("FROM SELECT T X Y")),
            (
                "create table u as select * from (select x from t) join b.v using (x)",
                vec![own, table(Some("B"), "V")],
                Projection::Unknown,
            ),
        ] {
            assert_eq!(changes(sql), [Create, CopyRows { from, projection }], "{sql}");
        }
    }
}
