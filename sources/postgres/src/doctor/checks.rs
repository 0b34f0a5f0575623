//! The checks, in the order in which their statements must run.

use std::sync::Arc;

use groups::text::plural;
use mapping::Planning;
use params::{Params, Selection};
use trail::Result;
use trail::model::TableName;
use trail::sql::{literal, quoted};

use super::Finding;
use crate::capture::selections;
use crate::catalog::{self, Description, GENERATED_VERSION, Leaf, MAY_READ};
use crate::login::Names;
use crate::publication::{Maker, Publication, Wanted};
use crate::slot::{self, Slot};
use crate::trigger::{self, Trigger};
use crate::wire::Connection;

pub struct Examination<'a> {
    connection: &'a mut Connection,
    selections: Vec<&'a Selection>,
    user: String,
    tables: Vec<Description>,
    /// Whether the group has captured a table before.
    is_covered: &'a dyn Fn(&TableName) -> bool,
    pub summary: String,
    pub findings: Vec<Finding>,
}

impl<'a> Examination<'a> {
    pub fn run(
        connection: &'a mut Connection,
        params: &'a Params,
        is_load_only: bool,
        is_covered: &'a dyn Fn(&TableName) -> bool,
    ) -> Result<Self> {
        let (selections, user) = (selections(params), connection.one("SELECT current_user")?.get(0)?);
        let tables = catalog::describe_all(connection, |_, name| {
            selections.iter().any(|selection| selection.selects(name))
        })?;
        let summary =
            format!("version {}, {} selected", connection.version, plural(tables.len() as u64, "table"));
        let mut this =
            Self { connection, selections, user, tables, is_covered, summary, findings: Vec::new() };
        let slot = if is_load_only { None } else { Slot::find(this.connection, &Names::of(params)?.slot)? };
        this.summary.extend(slot.as_ref().map(|slot| format!("; the slot {}", slot.summary())));
        this.check_server(if is_load_only || slot.is_some() { 1 } else { 2 }, slot.is_some())?;
        this.check_reading(is_load_only || params.source.snapshot.is_some())?;
        if !is_load_only {
            let names = Names::of(params)?;
            let publication = Publication::find(this.connection, &names)?;
            let has_stored = publication
                .as_ref()
                .map_or(this.connection.version >= GENERATED_VERSION, |found| found.has_stored_columns);
            this.check_tables(has_stored)?;
            this.check_publication(&names, publication.as_ref())?;
            this.check_trigger()?;
            if slot::would_be_synchronous(this.connection)? {
                this.findings.push(
                    Finding::needed(format!("{}.", slot::SYNCHRONOUS.0)).by_hand("name the standbys in it."),
                );
            }
        }
        Ok(this)
    }

    pub fn insist_on_a_table(&mut self) {
        let names: Vec<_> = self.tables.iter().map(Description::table_name).collect();
        let patterns = self.selections.iter().flat_map(|selection| selection.expected_patterns());
        for pattern in patterns.filter(|pattern| !names.iter().any(|name| pattern.matches(name))) {
            let finding = Finding::needed(format!("TABLE {pattern} selects no table."));
            self.findings.push(finding.by_hand("mend the name. A partition is captured with its table. If the table is still to be made, add IFEXISTS."));
        }
    }

    /// A snapshot takes a slot for a moment, beside the group's own.
    fn check_server(&mut self, slots: u64, has_slot: bool) -> Result<()> {
        let row = self.connection.one(
            "SELECT current_setting('wal_level'), current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots), \
             current_setting('max_wal_senders')::int > 1, (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user) \
             OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))",
        )?;
        let (level, free): (String, u64) = (row.get(0)?, row.get(1)?);
        if level != "logical" {
            let finding = Finding::needed(format!("wal_level is {level}, and capturing needs logical."));
            let finding = finding.mend(["ALTER SYSTEM SET wal_level = logical".to_owned()]);
            self.findings.push(finding.by_hand("restart the server after this. A managed service has its own switch, such as rds.logical_replication."));
        }
        if free < slots {
            let text = format!(
                "The server has room for {}, and this group needs {slots}.",
                plural(free, "more replication slot")
            );
            let finding = Finding { is_fatal: free == 0 && !has_slot, ..Finding::advised(text) };
            self.findings.push(finding.by_hand(
                "drop a slot that is not used, or raise max_replication_slots and restart the server.",
            ));
        }
        if !row.is_true(2) {
            self.findings.push(
                Finding::needed("max_wal_senders is below 2.").by_hand("raise it, and restart the server."),
            );
        }
        if !row.is_true(3) {
            let finding = Finding::needed(format!("{} may not read the log.", self.user));
            self.findings.push(finding.mend([format!("ALTER ROLE {} REPLICATION", quoted(&self.user))]));
        }
        Ok(())
    }

    /// With no `SNAPSHOT`, a table is still read when it is reloaded.
    fn check_reading(&mut self, is_needed: bool) -> Result<()> {
        let (user, leaves) = (
            quoted(&self.user),
            catalog::array(self.tables.iter().flat_map(|table| &table.leaves).map(|leaf| leaf.oid)),
        );
        let query = format!(
            "SELECT oid::regclass, relnamespace::regnamespace, {MAY_READ}, \
             row_security_active(oid), oid FROM pg_class WHERE oid = ANY ({leaves}) ORDER BY relname"
        );
        for row in self.connection.rows(&query)? {
            let (table, schema): (String, String) = (row.get(0)?, row.get(1)?);
            if row.is_true(2) && !row.is_true(3) {
                continue;
            }
            let oid = row.get(4)?;
            let owner = self.tables.iter().filter(|table| table.leaf(oid).is_some());
            let owner: Vec<_> = owner.map(Description::table_name).collect();
            let finding = |text: String| {
                Finding { is_fatal: is_needed, ..Finding::advised(text) }.delaying(owner.clone())
            };
            if !row.is_true(2) {
                let grant =
                    format!("GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT ON {table} TO {user}");
                self.findings.push(
                    finding(format!("{} may not read {table}, as a snapshot must.", self.user)).mend([grant]),
                );
            }
            if row.is_true(3) {
                let finding = finding(format!("Row security would hide rows of {table} from a snapshot."));
                self.findings.push(finding.mend([format!("ALTER ROLE {user} BYPASSRLS")]));
            }
        }
        Ok(())
    }

    fn check_tables(&mut self, has_stored_columns: bool) -> Result<()> {
        for table in &self.tables {
            let (name, published) = (table.table_name(), table.clone().into_published(has_stored_columns));
            let exclude = format!("TABLEEXCLUDE {}", table.sql());
            if let Some(leaf) = table.leaves.iter().find(|leaf| !leaf.is_logged) {
                let finding = Finding::needed(format!(
                    "{}.{} is unlogged or foreign, so the log has none of its changes.",
                    leaf.schema, leaf.name
                ));
                self.findings.push(
                    finding
                        .delaying([name])
                        .by_hand(&format!("run ALTER TABLE {} SET LOGGED, or add {exclude}.", leaf.sql())),
                );
                continue;
            }
            let left_out: Vec<_> = table
                .columns
                .iter()
                .filter(|column| published.column(column.number).is_none())
                .map(|column| &*column.name)
                .collect();
            if !left_out.is_empty() {
                let text = format!(
                    "The server does not publish generated columns, so {name} is captured without {}.",
                    left_out.join(", ")
                );
                self.findings.push(
                    Finding::advised(text).by_hand("give a target the same expressions, if it needs them."),
                );
            }
            let def = Arc::new(published.definition(0)?);
            let logged = match self
                .selections
                .iter()
                .map(|selection| selection.logged_columns(&def))
                .collect::<Result<Vec<_>>>()
            {
                // The statement may be right for the changes that the log still has.
                Err(_) if (self.is_covered)(&name) => Vec::new(),
                logged => logged?.concat(),
            };
            let is_lacking = |leaf: &&Leaf| {
                !leaf.has_identity || !leaf.logs_whole_rows && (def.key.is_empty() || !logged.is_empty())
            };
            let lacking: Vec<_> = table.leaves.iter().filter(is_lacking).collect();
            let finding = match logged.first() {
                _ if lacking.is_empty() => continue,
                Some(column) if table.is_publishable() => Finding::needed(format!(
                    "The statement for {name} needs the old value of {}, which its updates and deletes do not log.",
                    def.columns[*column].name
                )),
                _ => Finding::needed(format!(
                    "{name} has no replica identity, so publishing it would make its updates and deletes fail."
                )).delaying([name]),
            };
            // With a virtual column, not even the whole row is one.
            if table.columns.iter().any(|column| column.generated == "v") {
                self.findings.push(finding.by_hand(&format!("give it a primary key that is not deferrable and REPLICA IDENTITY DEFAULT, or add {exclude}.")));
            } else {
                self.findings.push(finding.mend(
                    lacking.iter().map(|leaf| format!("ALTER TABLE {} REPLICA IDENTITY FULL", leaf.sql())),
                ));
            }
        }
        Ok(())
    }

    /// An extract that has the rights does this by itself.
    fn check_publication(&mut self, names: &Names, present: Option<&Publication>) -> Result<()> {
        let name = &*names.publication;
        if let Some(cause) = present.and_then(|present| self.misfit(name, present)) {
            let finding = Finding::needed(format!("The publication {} {cause}.", literal(name)));
            self.findings.push(finding.by_hand(
                "give this group one of its own, with a new name in PGOUTPUT PUBLICATION and a new slot.",
            ));
            return Ok(());
        }
        let statements = Wanted { names, selections: &self.selections, tables: &self.tables }
            .statements(present, self.connection.version);
        let lacking: Vec<_> = self
            .tables
            .iter()
            .filter(|table| !table.publications.contains_key(name))
            .map(|table| table.oid)
            .collect();
        let query = format!(
            "SELECT has_database_privilege(current_database(), 'CREATE'), count(*) = 0 FROM pg_class WHERE oid = ANY ({}) AND NOT pg_has_role(relowner, 'USAGE')",
            catalog::array(lacking.iter().copied())
        );
        let rights = self.connection.one(&query)?;
        if statements.is_empty()
            || rights.is_true(1) && present.map_or(rights.is_true(0), |present| present.is_alterable)
        {
            return Ok(());
        }
        let delayed = self
            .tables
            .iter()
            .filter(|table| !table.publications.contains_key(name))
            .map(Description::table_name);
        let state = if present.is_some() { "differs from the TABLE statements" } else { "does not exist" };
        let text = format!(
            "The publication {} {state}, and only the owner of it and of the tables may mend that.",
            literal(name)
        );
        self.findings.push(
            Finding { is_fatal: present.is_none() || !lacking.is_empty(), ..Finding::advised(text) }
                .mend(statements)
                .delaying(delayed),
        );
        Ok(())
    }

    /// Why a publication that is not the group's own cannot serve it. Others rely on it, so it is not mended.
    fn misfit(&self, name: &str, present: &Publication) -> Option<String> {
        let is_partial =
            |table: &&Description| present.lists(table.oid) && !table.publications.contains_key(name);
        match &present.maker {
            Maker::ThisGroup => None,
            Maker::OtherGroup(slot) => Some(format!("is that of the extract with the slot {slot}")),
            Maker::Stranger if !present.has_all_changes => {
                Some("leaves a kind of change out, or has publish_via_partition_root".to_owned())
            }
            Maker::Stranger => self
                .tables
                .iter()
                .find(is_partial)
                .map(|table| format!("has only some rows or columns of {}", table.table_name())),
        }
    }

    /// What a group that starts would find of its slot and publication. `has_slot` says whether it has made one.
    pub fn check_standing(&mut self, params: &Params, has_slot: bool) -> Result<()> {
        let names = Names::of(params)?;
        let (slot, is_named) =
            (Slot::find(self.connection, &names.slot)?, params.source.postgres.slot.is_some());
        let (name, anew) = (
            &names.slot,
            "begin anew, with SNAPSHOT and `extract alter NAME --begin now`, unless you just have.",
        );
        match slot {
            Some(slot) if !slot.is_usable || !has_slot && !is_named => {
                // The statements so far may be for another group's publication.
                self.findings.iter_mut().for_each(|finding| {
                    finding
                        .statements
                        .retain(|sql| !sql.starts_with("ALTER PUBLICATION") && !sql.starts_with("COMMENT"))
                });
                let finding =
                    Finding::needed(format!("The slot {name} exists, and this group has not made it."));
                self.findings.push(
                    finding.by_hand("give the group another name, or take the slot over with PGOUTPUT SLOT."),
                );
            }
            Some(slot) if slot.is_lost => self
                .findings
                .push(Finding::needed(format!("The server has given up the slot {name}.")).by_hand(anew)),
            None if has_slot => {
                self.findings.push(Finding::needed(format!("The slot {name} is gone.")).by_hand(anew))
            }
            Some(_)
                if has_slot
                    && Publication::find(self.connection, &names)?
                        .is_none_or(|found| !found.has_all_changes) =>
            {
                let text = format!(
                    "The publication {} is gone, or has left changes out.",
                    literal(&names.publication)
                );
                self.findings.push(Finding::needed(text).by_hand(anew));
            }
            _ => {}
        }
        Ok(())
    }

    fn check_trigger(&mut self) -> Result<()> {
        let (found, grant) = (Trigger::find(self.connection)?, trigger::grant(&self.user));
        if found.reports() {
            return Ok(());
        }
        let loss = "so some DDL stops the group, and a new table is loaded rather than followed from its first row. \
                    `extract doctor --apply` mends that.";
        self.findings.push(match (found.is_current, found.has_key) {
            (true, _) => {
                Finding::advised(format!("{} may not read the event trigger's key, {loss}", self.user))
                    .mend([grant])
            }
            (false, has_key) => Finding::advised(format!(
                "The event trigger is {}, {loss}",
                if has_key { "disabled or of another release" } else { "not installed" }
            ))
            .mend([trigger::installation(self.connection.version), grant]),
        });
        Ok(())
    }
}
