//! Says what a statement does, in the terms of the change model.

use model::{DataType, Fill, SchemaChange, TableDef, TableRef};

use super::{Alteration, ColumnDefault, ColumnSpec, Ddl, Name, Statement};

impl Statement {
    /// `table` is the definition after the statement. What only earlier statements could tell is put cautiously: any key
    /// that comes or goes is a [`SchemaChange::Rekey`], and the rows of a restored table come from nowhere.
    pub fn schema_changes(&self, table: &TableDef) -> Vec<SchemaChange> {
        let own = self.reference(&self.table);
        match &self.ddl {
            Err(_) => vec![SchemaChange::Unknown],
            Ok(Ddl::Create(_)) => [SchemaChange::Create].into_iter().chain(self.copied_rows()).collect(),
            Ok(Ddl::Drop(_)) => vec![SchemaChange::Drop],
            Ok(Ddl::Restore(_)) => vec![SchemaChange::RowsChangedWithoutRedo { exchanged: None }],
            Ok(Ddl::Truncate { cascades }) => {
                cascades.then_some(SchemaChange::CascadingTruncate).into_iter().collect()
            }
            Ok(Ddl::Rename(to)) => {
                vec![SchemaChange::RenameTable { from: own, to: TableRef { owner: None, name: to.clone() } }]
            }
            Ok(Ddl::PartitionRows(other)) => {
                let exchanged = other.as_ref().map(|other| [own, self.reference(other)]);
                vec![SchemaChange::RowsChangedWithoutRedo { exchanged }]
            }
            Ok(Ddl::Alter(alterations)) => {
                let changes = alterations.iter().flat_map(|alteration| altered(alteration, table));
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

fn altered(alteration: &Alteration, table: &TableDef) -> Vec<SchemaChange> {
    vec![match alteration {
        Alteration::AddColumn(spec) if !spec.is_virtual => {
            let column = table.column_index(&spec.name).map(|index| &table.columns[index]);
            let fill = match (&spec.default, column) {
                (ColumnDefault::Null, _) => Fill::Null,
                (ColumnDefault::Constant(constant), Some(column)) => {
                    constant.stored_in(&column.data_type).map_or(Fill::Unknown, Fill::Value)
                }
                _ => Fill::Unknown,
            };
            SchemaChange::AddColumn { name: spec.name.clone(), fill }
        }
        Alteration::ModifyColumn(ColumnSpec { name, data_type: Some(DataType::Char { .. }), .. }) => {
            return vec![
                SchemaChange::Retype(name.clone()),
                SchemaChange::Pad { name: name.clone(), blanks: None },
            ];
        }
        Alteration::ModifyColumn(spec) if spec.data_type.is_some() => SchemaChange::Retype(spec.name.clone()),
        Alteration::DropColumn(name) => SchemaChange::DropColumn(name.clone()),
        Alteration::RenameColumn { from, to } => {
            SchemaChange::RenameColumn { from: from.clone(), to: to.clone() }
        }
        Alteration::AddKey(_) | Alteration::DropKey(_) => SchemaChange::Rekey,
        Alteration::AddColumn(_) | Alteration::ModifyColumn(_) | Alteration::RenameKey { .. } => {
            return Vec::new();
        }
    }]
}

#[cfg(test)]
mod tests {
    use SchemaChange::*;
    use model::{Column, Projection};

    use super::*;

    /// The table has the columns that the statement adds.
    fn changes(sql: &str) -> Vec<SchemaChange> {
        let (statement, mut table) = (crate::parse(sql).unwrap().unwrap(), TableDef::default());
        if let Ok(Ddl::Alter(alterations)) = &statement.ddl {
            for alteration in alterations {
                let Alteration::AddColumn(spec) = alteration else { continue };
                let data_type = spec.data_type.clone().unwrap_or(DataType::Unknown);
                table.columns.push(Column::new(&spec.name, data_type));
            }
        }
        statement.schema_changes(&table)
    }

    fn table(owner: Option<&str>, name: &str) -> TableRef {
        TableRef { owner: owner.map(str::to_owned), name: name.to_owned() }
    }

    #[test]
    fn rows_get_each_default_whose_value_the_text_settles() {
        for (column, expected) in [
            ("number(5,2) default -1.5 not null", "-1.5"),
            ("number default 1e3", "1000"),
            ("/* b */ char(6) default on null 'it''s'", "it's  "),
            ("varchar2(9) default 'a, b' constraint c unique", "a, b"),
            ("clob", "NULL"),
            ("char default ''", "NULL"),
            ("number default null not null", "NULL"),
            ("number references p on delete set null", "NULL"),
            ("number(5,1) default -1.55", "-1.6"),
            ("varchar2(9) default 70", "70"),
            ("varchar2(9) default 007", "7"),
            ("char(9) default 1.50", "?"),
            ("date default sysdate", "?"),
            ("date default '01-JAN-20'", "?"),
            ("number default 1 + 1", "2"),
            ("number default 1+2*3-1/4", "6.75"),
            ("number default 1/3", "?"),
            ("number default 1/0", "?"),
            ("number default (( - 1 /* c */ )) not null", "-1"),
            ("number(3) default '12'", "12"),
            ("number(3,-1) default 15", "20"),
            ("float default .5", "0.5"),
            ("binary_double default 1.5e-3d", "0.0015"),
            ("binary_float default 0.1", "0.1"),
            ("boolean default false", "false"),
            ("raw(4) default hextoraw('aff')", "0AFF"),
            ("raw(4) default '00'", "00"),
            ("clob default empty_clob()", ""),
            ("nchar(3) default n'é'", "é  "),
            ("char(3) default 'é'", "?"),
            ("char(3) default cast(1 as number(2))", "1  "),
            ("date default date '2020-02-29'", "2020-02-29T00:00:00"),
            ("date default to_date('31-dec-9999', 'DD-MON-YYYY')", "9999-12-31T00:00:00"),
            ("date default to_date('20200102 0304', 'yyyymmdd hh24miss')", "2020-01-02T03:04:00"),
            ("date default to_date('01.02.20', 'DD.MM.YY')", "?"),
            ("date default to_date('2020', 'YYYY')", "?"),
            ("timestamp default timestamp '2020-01-02 03:04:05.5'", "2020-01-02T03:04:05.5"),
            ("timestamp(0) default timestamp '2020-01-02 03:04:05.5'", "?"),
            (
                "timestamp with time zone default timestamp '2020-01-02 03:04:05 +01:00'",
                "2020-01-02T03:04:05+01:00",
            ),
            ("timestamp with time zone default timestamp '2020-01-02 03:04:05'", "?"),
            ("timestamp default timestamp '2020-01-02 03:04:05 UTC' at time zone 'CET'", "?"),
            (
                "timestamp with local time zone default timestamp '2020-01-02 03:04:05 +01:00'",
                "2020-01-02T02:04:05",
            ),
            ("interval year to month default interval '14' month", "+1-02"),
            ("interval day to second default interval '-1 02:03' day(3) to minute", "-1 02:03:00.000000000"),
            ("interval day to second default interval '1.5' second not null", "+0 00:00:01.500000000"),
            ("raw(16) default sys_guid()", "?"),
            ("varchar2(30) default user", "?"),
            ("number default s.nextval", "?"),
            ("varchar2(9) default 'a' || 'b'", "ab"),
            ("varchar2(9) default null || 'b'", "b"),
            ("varchar2(9) default q'[a']'", "a'"),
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
