//! The handler: gives each change to its table, and commits the tables and then the group's position.

use std::sync::Arc;
use std::time::{Duration, Instant};

use trail::model::{Op, SchemaChange, TableDef, Transaction};
use trail::{Error, Kind, Result};

use super::apply::{Application, Scratch};
use super::columns::Alteration;
use super::knot::{Knot, When};
use super::lake::Lake;
use super::moves::{self, Intent, Mover};
use super::plan::{self, Plan};
use super::progress::{Progress, ProgressTable, Taken};
use super::settings::Settings;
use super::table::Table;
use super::tables::{self, Tables};
use crate::{
    Blame, Handler, Host, Occasion, Operation, Recovered, StoredPosition, TableId, TablePolicy, Urgency,
    Written,
};

/// Tables that get no changes are looked after this often.
const TIDY_EVERY: Duration = Duration::from_secs(600);

pub struct Iceberg {
    settings: Arc<Settings>,
    host: Host,
    /// Between `peek` and `recover`.
    lake: Option<Lake>,
    session: Option<Session>,
}

struct Session {
    lake: Lake,
    /// `None` in a `SPECIALRUN`.
    progress_table: Option<ProgressTable>,
    tables: Tables,
    /// By `TableId`, as are the policies.
    plans: Vec<Option<Plan>>,
    policies: Vec<TablePolicy>,
    knot: Knot,
    scratch: Scratch,
    /// Of DDL that moves tables, until the position after it is known.
    intent: Option<Intent>,
    /// Of all such DDL since the last commit, with the position after the last.
    deferred: Option<(Intent, StoredPosition)>,
    is_in_transaction: bool,
    /// Where it resumed, or last committed.
    durable: Option<StoredPosition>,
    has_changes: bool,
    /// When changes were last committed, when a position was, and when tables were last tidied.
    changed: Option<Instant>,
    stored: Option<Instant>,
    tidied: Instant,
}

impl Iceberg {
    pub fn new(settings: Settings, host: &Host) -> Self {
        Self { settings: Arc::new(settings), host: host.clone(), lake: None, session: None }
    }

    fn connect(&mut self) -> Result<Lake> {
        self.lake.take().map_or_else(|| Lake::connect(&self.settings, &self.host), Ok)
    }

    #[inline]
    fn in_session<T>(&mut self, call: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let session = self.session.as_mut().expect("recover comes first");
        call(session).map_err(|error| match error.kind() {
            // With no position, a second try would repeat what is committed.
            Kind::Unreachable if session.progress_table.is_none() && session.stored.is_some() => error
                .into_kind(Kind::Service)
                .hint("A SPECIALRUN cannot resume. Drop the tables that it has written, and run it again."),
            _ => error,
        })
    }
}

impl Handler for Iceberg {
    fn describe(&self) -> String {
        format!("Iceberg tables in {}", self.settings.place)
    }

    fn destination(&self) -> String {
        self.settings.namespace.clone().unwrap_or_default()
    }

    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        let Some(writer) = self.settings.writer.clone() else { return Ok(None) };
        let lake = self.connect()?;
        Ok(ProgressTable::peek(self.lake.insert(lake), &writer)?.position)
    }

    fn recover(&mut self) -> Result<Recovered> {
        let mut lake = self.connect()?;
        let (progress_table, progress) = self
            .settings
            .writer
            .as_ref()
            .map(|writer| ProgressTable::take(&mut lake, writer))
            .transpose()?
            .unzip();
        let mut progress: Progress = progress.unwrap_or_default();
        moves::perform(&mut lake, &std::mem::take(&mut progress.moves))?;
        let otherwise = if progress_table.is_some() { Recovered::Nothing } else { Recovered::NotKept };
        let recovered = progress.position.clone().map_or(otherwise, Recovered::At);
        let (plans, policies, scratch, intent, deferred, durable, has_changes, changed, stored) =
            Default::default();
        let (tables, knot, tidied) =
            (Tables::new(progress), Knot::new(self.host.path("dirtmp")), Instant::now());
        self.session = Some(Session {
            lake,
            progress_table,
            tables,
            plans,
            policies,
            knot,
            scratch,
            intent,
            deferred,
            is_in_transaction: false,
            durable,
            has_changes,
            changed,
            stored,
            tidied,
        });
        Ok(recovered)
    }

    fn resume(&mut self, from: &StoredPosition) -> Result<()> {
        self.in_session(|session| {
            session.durable = Some(from.clone());
            session.tables.resume(&mut session.lake, from)
        })
    }

    fn define(&mut self, _: TableId, _: &Arc<TableDef>) -> Result<()> {
        self.in_session(|session| {
            session.plans.push(None);
            session.policies.push(TablePolicy::default());
            Ok(())
        })
    }

    fn set_policy(&mut self, id: TableId, policy: TablePolicy) {
        self.session.iter_mut().for_each(|session| session.policies[id.0] = policy);
    }

    fn follows_schema(&self) -> bool {
        true
    }

    fn logs_truncates(&self) -> bool {
        true
    }

    fn begin(&mut self, _: &Transaction) -> Result<()> {
        self.in_session(|session| {
            session.is_in_transaction = true;
            Ok(())
        })
    }

    fn stale_rows(&mut self, operation: &Operation<'_>) -> Result<Option<String>> {
        self.in_session(|session| session.stale_rows(operation))
    }

    #[inline]
    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.in_session(|session| session.write(operation))
    }

    fn end(&mut self, _: &Transaction) -> Result<()> {
        self.in_session(|session| {
            session.is_in_transaction = false;
            session.untangle(When::Ended)
        })
    }

    fn urgency(&self) -> Urgency {
        match &self.session {
            Some(session) if session.intent.is_some() || session.must_move() => Urgency::Now,
            Some(session) if session.has_changes && !session.is_due() => Urgency::Hold,
            _ => Urgency::Normal,
        }
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition> {
        self.in_session(|session| {
            let wanted_only_position = session.defer_intent(reached) && session.is_in_transaction;
            let is_forced = session.must_move() || matches!(occasion, Occasion::Stop | Occasion::Finish);
            // Inside a transaction, two rows may have one key.
            if session.knot.is_empty() && (is_forced || session.is_due() && !wanted_only_position) {
                session.commit(reached, occasion)?;
            }
            Ok(session.durable.clone().expect("resume comes first"))
        })
    }

    fn blame(&self) -> Option<Blame> {
        self.session.as_ref()?.knot.blame.clone()
    }
}

impl Session {
    /// A `SPECIALRUN` commits at its end, so that a failure leaves its tables as they were.
    fn is_due(&self) -> bool {
        let last = if self.has_changes { self.changed } else { self.stored };
        self.progress_table.is_some()
            && last.is_none_or(|last| last.elapsed() >= self.lake.settings.commit_interval)
    }

    #[inline]
    fn untangle(&mut self, when: When) -> Result<()> {
        if self.knot.is_empty() {
            Ok(())
        } else {
            self.knot.untangle(&mut self.lake, (&mut self.tables, &self.plans), when)
        }
    }

    /// Before DDL or a truncate.
    fn untangle_for(&mut self, operation: &Operation<'_>) -> Result<()> {
        for name in moves::names_in(&self.lake.settings, operation) {
            if let Some(slot) = self.tables.find(&mut self.lake, &name)? {
                self.untangle(When::Altered(slot))?;
            }
        }
        Ok(())
    }

    fn must_move(&self) -> bool {
        self.deferred.is_some() && !self.is_in_transaction
    }

    /// Says whether there was one.
    fn defer_intent(&mut self, reached: &StoredPosition) -> bool {
        let Some(later) = self.intent.take() else { return false };
        let mut intent = self.deferred.take().map(|(intent, _)| intent).unwrap_or_default();
        intent.extend(later);
        self.deferred = Some((intent, reached.clone()));
        true
    }

    /// Moves the tables now if the operation needs one of their names. Other tables are then ahead of the position.
    #[cold]
    fn move_for(&mut self, operation: &Operation<'_>) -> Result<()> {
        let Some((intent, position)) = &self.deferred else { return Ok(()) };
        if !moves::names_in(&self.lake.settings, operation).iter().any(|name| intent.names.contains(name)) {
            return Ok(());
        }
        let position = position.clone();
        self.untangle(When::Parted)?;
        self.commit(&position, Occasion::Group)
    }

    /// Whether the table had the operation before the start.
    fn holds(table: &mut Table, from: Option<&StoredPosition>, operation: &Operation<'_>) -> bool {
        let Some((ahead, from)) = table.ahead.as_ref().zip(from) else { return false };
        let holds = ahead.holds(from, operation);
        if holds.is_none() {
            let cause = format!(
                "the table {} has changes up to SCN {} that the group's position lacks, from another trail",
                table.storage.name, ahead.change.0
            );
            (table.fault, table.ahead) =
                (Some(tables::fault(cause, "Finish the earlier trail first, or")), None);
        }
        holds == Some(true)
    }

    fn stale_rows(&mut self, operation: &Operation<'_>) -> Result<Option<String>> {
        self.move_for(operation)?;
        self.untangle_for(operation)?;
        let (lake, tables, policy) = (&mut self.lake, &mut self.tables, self.policies[operation.table_id.0]);
        let found = tables.find(lake, &lake.settings.table_of(&operation.table.name))?;
        if found.is_some_and(|slot| Self::holds(tables.get(slot), self.durable.as_ref(), operation)) {
            return Ok(None);
        }
        let stale = match found {
            Some(slot) => Alteration { lake, table: tables.get(slot), operation, policy }.stale_values()?,
            None => operation
                .change
                .schema
                .iter()
                .filter(|change| !matches!(change, SchemaChange::AddColumn { .. }))
                .find_map(SchemaChange::unlogged_effect),
        };
        if stale.is_some() { Ok(stale) } else { Mover { lake, tables, operation }.lost_rows() }
    }

    #[inline]
    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        if self.deferred.is_some() {
            self.move_for(operation)?;
        }
        let (id, op) = (operation.table_id.0, operation.change.op);
        let is_ready = |plan: &Plan| {
            self.tables.current(plan.slot).is_some_and(|table| {
                Arc::ptr_eq(&table.fields, &plan.fields)
                    && table.fault.is_none()
                    && table.ahead.is_none()
                    && plan.keying.as_ref().is_none_or(|keying| table.is_keyed_by(keying))
            })
        };
        if (matches!(op, Op::Ddl | Op::Truncate) || !self.plans[id].as_ref().is_some_and(is_ready))
            && let Some(written) = self.prepare(operation)?
        {
            return Ok(written);
        }
        let (plan, policy) = (self.plans[id].as_ref().expect("it has just been made"), self.policies[id]);
        let (knot, scratch, from) =
            (&mut self.knot, &mut self.scratch, self.durable.as_ref().expect("resume comes first"));
        let written = self.tables.with_rows(&mut self.lake, plan.slot, |table, lake| {
            let written = Application { lake, table, plan, policy, knot, scratch }.apply(operation)?;
            if matches!(written, Written::Taken) {
                Taken::add(&mut table.taken, from, operation);
            }
            Ok(written)
        })?;
        self.has_changes |= matches!(written, Written::Taken);
        Ok(written)
    }

    /// Finds or makes the operation's table, and does all but apply a row. Gives what became of the operation, unless
    /// that remains.
    #[cold]
    fn prepare(&mut self, operation: &Operation<'_>) -> Result<Option<Written>> {
        let (id, change, source) = (operation.table_id.0, operation.change, &operation.table.name);
        let (name, policy) = (self.lake.settings.table_of(source), self.policies[id]);
        let found = self.tables.find(&mut self.lake, &name)?;
        if found.is_some_and(|slot| Self::holds(self.tables.get(slot), self.durable.as_ref(), operation)) {
            return Ok(Some(Written::Passed));
        }
        let is_planned = |plan: &Plan| {
            Some(plan.slot) == found
                && self
                    .tables
                    .current(plan.slot)
                    .is_some_and(|table| Arc::ptr_eq(&table.fields, &plan.fields))
        };
        let is_planned =
            !matches!(change.op, Op::Ddl | Op::Truncate) && self.plans[id].as_ref().is_some_and(is_planned);
        if matches!(change.op, Op::Ddl | Op::Truncate) {
            self.untangle_for(operation)?;
        }
        if change.op == Op::Ddl
            && (Mover { lake: &mut self.lake, tables: &mut self.tables, operation })
                .decide(policy, &mut self.intent)?
        {
            return Ok(Some(Written::Taken));
        }
        let is_reset = change.op == Op::Truncate || change.schema.contains(&SchemaChange::Create);
        let slot = match found {
            Some(slot) => slot,
            None if !is_reset
                && let Some(fault) =
                    self.tables.vanished(&name).or_else(|| self.tables.elsewhere(&name, source)) =>
            {
                return Ok(Some(Written::Rejected(fault)));
            }
            // The columns of a table that a query has made may be known only from its first row.
            None if operation.table.columns.is_empty() => return Ok(Some(Written::Taken)),
            None => {
                let creation = plan::creation(&self.lake.settings, operation.table, policy)?;
                self.tables.create(&mut self.lake, &name, &creation)?
            }
        };
        self.tables.claim(slot, source)?;
        if let Some(fault) = self.tables.get(slot).fault.clone().filter(|_| change.op != Op::Truncate) {
            return Ok(Some(Written::Rejected(fault)));
        }
        if !is_planned && let Some(refusal) = self.plan(operation, (slot, found.is_none()))? {
            return Ok(Some(Written::Rejected(refusal)));
        }
        if change.op == Op::Ddl || change.op == Op::Truncate && !plan::is_log(policy) {
            Taken::add(
                &mut self.tables.get(slot).taken,
                self.durable.as_ref().expect("resume comes first"),
                operation,
            );
            self.has_changes = true;
            return Ok(Some(Written::Taken));
        }
        let keying = self.plans[id].as_ref().and_then(|plan| plan.keying.clone());
        if let Some(keying) = keying.filter(|keying| !self.tables.get(slot).is_keyed_by(keying)) {
            self.untangle(When::Altered(slot))?;
            self.tables.get(slot).index_by(&mut self.lake, &keying)?;
        }
        Ok(self.tables.get(slot).fault.clone().map(Written::Rejected))
    }

    /// Makes the table fit the operation's definition. Gives the refusal if only a reload can do that.
    fn plan(&mut self, operation: &Operation<'_>, (slot, is_new): (usize, bool)) -> Result<Option<Error>> {
        let (id, op) = (operation.table_id.0, operation.change.op);
        let lacks_column = |table: &Table| {
            operation
                .table
                .columns
                .iter()
                .any(|column| plan::field_for(&table.fields, operation.table, &column.name).is_none())
        };
        if self.knot.has_table(slot) && lacks_column(self.tables.get(slot)) {
            self.untangle(When::Altered(slot))?;
        }
        let (lake, table, policy) = (&mut self.lake, self.tables.get(slot), self.policies[id]);
        match op {
            // A log says that it was truncated, and keeps what it has.
            Op::Truncate if plan::is_log(policy) => table.fault = None,
            Op::Truncate => table.truncate(lake)?,
            _ => {}
        }
        let mut alteration = Alteration { lake, table, operation, policy };
        if op == Op::Ddl && !is_new {
            alteration.follow_ddl()?;
        }
        match alteration.conform() {
            Err(error) if error.collision().is_some() && op != Op::Ddl => return Ok(Some(error)),
            outcome => outcome?,
        }
        self.plans[id] = Some(Plan::new((slot, table), operation.table, policy));
        Ok(None)
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<()> {
        let is_tidy_due = occasion == Occasion::Idle
            && self.tidied.elapsed()
                >= TIDY_EVERY
                    .min(self.lake.settings.snapshot_retention.max(self.lake.settings.commit_interval));
        if self.has_changes
            || self.deferred.is_some()
            || self.tables.progress.position.as_ref() != Some(reached)
        {
            self.commit_changes(reached)?;
        }
        if is_tidy_due {
            self.tidied = Instant::now();
            self.check_fence()?;
            for name in self.tables.names() {
                self.tables.find(&mut self.lake, &name)?;
            }
        }
        if occasion != Occasion::Stop {
            self.tidy()?;
        }
        self.tables.forget_touches();
        Ok(())
    }

    fn check_fence(&mut self) -> Result<()> {
        self.progress_table.as_ref().map_or(Ok(()), |table| table.check_fence(&mut self.lake))
    }

    fn commit_table(&mut self, slot: usize, is_rewrite: bool) -> Result<()> {
        if self.tables.get(slot).commit(&mut self.lake, is_rewrite)? {
            return Ok(());
        }
        self.check_fence()?;
        let name = &self.tables.get(slot).storage.name;
        Err(Error::unreachable(format!(
            "another has committed to {name}, so the group goes on from its last position, with the table as it is now"
        )))
    }

    fn commit_changes(&mut self, reached: &StoredPosition) -> Result<()> {
        self.stored = Some(Instant::now());
        if self.has_changes {
            self.check_fence()?;
        }
        for slot in self.tables.touched.clone() {
            let table = self.tables.get(slot);
            if table.taken.is_some() || table.storage.is_staged() {
                self.commit_table(slot, false)?;
            }
            self.tables.get(slot).save_coverage(&mut self.lake)?;
        }
        self.tables.confirm(reached);
        self.tables.progress.moves.clear();
        if let Some((intent, position)) = self.deferred.take() {
            if !intent.moves.is_empty() {
                self.tables.progress.last_move = Some(position);
            }
            intent.record(&mut self.lake, &mut self.tables)?;
        }
        self.lake.index.commit()?;
        self.tables.progress.position = Some(reached.clone());
        self.progress_table
            .as_mut()
            .map(|table| table.store(&mut self.lake, &self.tables.progress))
            .transpose()?;
        moves::perform(&mut self.lake, &self.tables.progress.moves)?;
        self.changed =
            if std::mem::take(&mut self.has_changes) { Some(Instant::now()) } else { self.changed };
        (self.durable, self.stored) = (Some(reached.clone()), Some(Instant::now()));
        Ok(())
    }

    /// Merges the small files of the tables that have been looked at, each in a snapshot of its own.
    fn tidy(&mut self) -> Result<()> {
        for slot in self.tables.touched.clone() {
            let (lake, table) = (&mut self.lake, self.tables.get(slot));
            if table.fault.is_some() || table.mark.is_none() || lake.host.should_stop() {
                continue;
            }
            // Expiring takes a snapshot, which would be the next to expire.
            if lake.settings.compacts && table.compact(lake)?
                || table.storage.expirable(lake.settings.snapshot_retention)?.len() > 1
            {
                self.commit_table(slot, true)?;
                self.tables.get(slot).save_coverage(&mut self.lake)?;
                self.lake.index.commit()?;
            }
        }
        Ok(())
    }
}
