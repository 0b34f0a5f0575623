//! Applies a run's net effect: deletes, updates and inserts in sets, with parents before their children.

use foldhash::HashMap;
use trail::model::Row;
use trail::{Error, Kind as ErrorKind, Result};

use super::cascades::HINT;
use super::courier::Courier;
use super::links::{Links, Standing};
use super::plan::{Plan, Work};
use super::stage::Stage;
use super::statement::Action;
use super::untangle;
use crate::TableId;
use crate::database::batch::Batch;
use crate::database::connection::{Cause, Connection};
use crate::database::refusal::{Refusal, tentatively};
use crate::database::relation::Link;
use crate::net_effect::{Blame, Effect, Kind, NetEffect, collision};
use crate::row_faults;

/// Beyond so many effects, only the transaction is named as the one at fault.
const MOST_SUSPECTS: u64 = 10_000;

pub type Plans = HashMap<TableId, Plan>;

/// A refusal, with the one change that is at fault if that is known.
pub type Fault = (Refusal, Option<(Blame, TableId)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Deletes,
    Updates,
    Inserts,
    /// All go to the table's stage.
    Staging,
}

#[derive(Clone, Copy)]
enum Order {
    OfChanges,
    /// Only the effects of these kinds. Neighbours then meet the same pages of the index and the table.
    OfKeys(fn(Kind) -> bool),
}

pub struct Settlement<'a> {
    pub net: &'a mut NetEffect<()>,
    pub plans: &'a mut Plans,
    pub links: &'a mut Links,
    pub batch: &'a mut Batch,
    /// Whether the run ends with a transaction. Before that, a duplicate may be a row that has still to leave.
    pub is_final: bool,
}

impl Settlement<'_> {
    /// Unless it `must_survive`, a refusal may leave the transaction of no use.
    pub fn apply(
        &mut self,
        connection: &mut dyn Connection,
        must_survive: bool,
    ) -> Result<Result<(), Fault>> {
        let mut tangled = Vec::new();
        for table in self.net.tables().collect::<Vec<_>>() {
            if self.net.has_moves(table) || self.net.is_crowded() || must_survive {
                match self.survey(table)? {
                    Ok(is_tangled) => tangled.extend(is_tangled.then_some(table)),
                    Err(fault) => return Ok(Err(fault)),
                }
            }
            tangled.extend(self.may_move_written_rows(table).then_some(table));
        }
        let may_be_entangled =
            self.net.changes() > 1 && self.net.tables().any(|table| self.is_entangled(table));
        let outcome = match tangled.is_empty() {
            true if must_survive || may_be_entangled => {
                tentatively(connection, |connection| self.in_order(connection))?
            }
            true => self.in_order(connection),
            false => Err(Refusal::Duplicate(Error::data("rows take one another's keys"))),
        };
        let outcome = match outcome {
            Err(refusal)
                if (refusal.may_pass() || self.may_be_cascaded(&refusal))
                    && (may_be_entangled || !tangled.is_empty()) =>
            {
                // A cascade that was added meanwhile must not meet a row that is only lifted out.
                *self.links = Links::read(connection)?;
                tentatively(connection, |connection| self.at_once(connection, &tangled))?
            }
            other => other,
        };
        match outcome {
            Err(refusal) if refusal.error().kind() != ErrorKind::Data => Err(refusal.into_error()),
            other => Ok(other.map_err(|refusal| (refusal, None))),
        }
    }

    /// Whether a row may be missing only because a foreign key's action has met it first.
    fn may_be_cascaded(&self, refusal: &Refusal) -> bool {
        matches!(refusal, Refusal::Missing(_)) && self.has_actions()
    }

    fn has_actions(&self) -> bool {
        self.net.tables().any(|table| self.standing(table).has_actions)
    }

    /// Whether `ON UPDATE` may act on children that are written before their parent, as in a table that refers to
    /// itself. If the parent's old key has passed to another row, the action would take that row's children along.
    fn may_move_written_rows(&self, table: TableId) -> bool {
        let (plan, rank) = (&self.plans[&table], self.standing(table).rank);
        let is_key = |name: &String| plan.identifying().any(|(_, column)| column.name == *name);
        let may_move = |(child, link): &(String, Link)| {
            link.on_update.changes_rows()
                && self.links.of(child).rank <= rank
                && (self.net.has_moves(table) || !link.columns.iter().all(|(_, referred)| is_key(referred)))
        };
        self.net.changes() > 1 && plan.identity.has_key() && self.links.to(&plan.name).iter().any(may_move)
    }

    /// Says whether the table has a tangled move, unless two of its rows are left on one key.
    fn survey(&mut self, table: TableId) -> Result<Result<bool, Fault>> {
        let (mut is_tangled, mut clash) = (false, None);
        self.each(table, Order::OfChanges, |plan, effect| {
            is_tangled |= effect.kind == Kind::Move { is_tangled: true };
            if effect.kind == Kind::Clash && clash.is_none() {
                let cause =
                    Cause::Duplicate(Error::data("another row has that key when its transaction ends"));
                let refusal = plan.refusal(effect.after.unwrap_or_default(), cause);
                let refusal = if plan.policy.handles_collisions {
                    Refusal::Duplicate(collision(refusal.into_error()))
                } else {
                    refusal
                };
                clash = Some((refusal, Some((Blame { is_only_change: true, ..effect.blame }, table))));
            }
            Ok(())
        })?;
        Ok(clash.map_or(Ok(is_tangled), Err))
    }

    fn each(
        &mut self,
        table: TableId,
        order: Order,
        mut take: impl FnMut(&mut Plan, &Effect<'_>) -> Result<()>,
    ) -> Result<()> {
        let plan = self.plans.get_mut(&table).expect("a run has only planned tables");
        let (may_overwrite, width) = (self.is_final && plan.policy.handles_collisions, plan.columns.len());
        let overwrites =
            |image: Row<'_>| may_overwrite && image.cells().filter(|cell| !cell.is_absent()).count() >= width;
        self.net.effects(table, &overwrites, |effects| {
            if let Order::OfKeys(is_wanted) = order {
                effects.retain(|effect| is_wanted(effect.kind));
                // The shorter of two whole numbers is the smaller.
                effects.sort_unstable_by_key(|effect| {
                    effect.before.map(Row::as_bytes).map(|key| (key.len(), key))
                });
            }
            effects.iter().try_for_each(|effect| take(plan, effect))
        })
    }

    fn standing(&self, table: TableId) -> Standing {
        self.links.of(&self.plans[&table].name)
    }

    /// Whether its rows may stand in one another's way otherwise than by their keys.
    fn is_entangled(&self, table: TableId) -> bool {
        let (plan, standing) = (&self.plans[&table], self.standing(table));
        plan.identity.has_key() && (plan.has_other_unique_keys() || standing.is_child || standing.is_parent)
    }

    fn parents_first(&self) -> Vec<TableId> {
        let mut tables: Vec<_> = self.net.tables().collect();
        tables.sort_by_cached_key(|table| self.standing(*table).rank);
        tables
    }

    fn in_order(&mut self, connection: &mut dyn Connection) -> Result<(), Refusal> {
        let tables = self.parents_first();
        self.around(connection, &tables, |_, _| Ok(()))
    }

    /// Applies the effects of these tables, with `between` after the deletes of rows that nothing refers to.
    fn around(
        &mut self,
        connection: &mut dyn Connection,
        tables: &[TableId],
        between: impl FnOnce(&mut Self, &mut Courier<'_, '_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.batch.clear();
        std::thread::scope(|scope| {
            let courier = &mut Courier::new(scope, connection);
            let (parents, leaves): (Vec<_>, Vec<_>) =
                tables.iter().partition(|table| self.standing(**table).is_parent);
            leaves.into_iter().try_for_each(|table| self.queue(courier, table, Phase::Deletes, None))?;
            between(self, courier)?;
            for table in tables {
                // An update may free a unique value for an insert, or refer to a new row of its own table.
                let mut phases = [Phase::Updates, Phase::Inserts];
                phases.rotate_left(self.standing(*table).refers_to_itself.into());
                phases.into_iter().try_for_each(|phase| self.queue(courier, *table, phase, None))?;
            }
            parents
                .into_iter()
                .rev()
                .try_for_each(|table| self.queue(courier, table, Phase::Deletes, None))?;
            Refusal::check(courier.connection()?, self.batch)
        })
    }

    fn at_once(&mut self, connection: &mut dyn Connection, tangled: &[TableId]) -> Result<(), Refusal> {
        let is_staged = |table: &TableId| tangled.contains(table) || self.is_entangled(*table);
        let (staged, others): (Vec<_>, Vec<_>) = self.parents_first().into_iter().partition(is_staged);
        self.around(connection, &others, |this, courier| {
            let mut stages = Vec::new();
            for table in &staged {
                let plan = &this.plans[table];
                let mut stage = Stage::create(courier.connection()?, plan, this.links)?;
                this.queue(courier, *table, Phase::Staging, Some(&mut stage))?;
                stages.push(stage);
            }
            let connection = courier.connection()?;
            Refusal::check(connection, this.batch)?;
            untangle::merge(
                connection,
                this.links,
                &staged.iter().map(|table| &this.plans[table]).zip(stages).collect::<Vec<_>>(),
            )
        })
    }

    /// Adds the table's steps of one phase to the batch, and sends that whenever it is large.
    fn queue(
        &mut self,
        courier: &mut Courier<'_, '_>,
        table: TableId,
        phase: Phase,
        mut stage: Option<&mut Stage>,
    ) -> Result<(), Refusal> {
        let rules = Rules { keeps_rows: self.standing(table).is_parent, is_final: self.is_final };
        let (mut batch, mut refused) = (std::mem::take(self.batch), None);
        let mut first = batch.steps.len();
        let order = match phase {
            _ if self.is_entangled(table) || !self.plans[&table].identity.has_key() => Order::OfChanges,
            Phase::Updates => Order::OfKeys(|kind| matches!(kind, Kind::Update | Kind::Move { .. })),
            Phase::Deletes => {
                Order::OfKeys(|kind| matches!(kind, Kind::Delete | Kind::Replace | Kind::Vacant))
            }
            Phase::Inserts | Phase::Staging => Order::OfChanges,
        };
        let queued = self.each(table, order, |plan, effect| {
            let Some((action, mut work)) = rules.step(plan, effect, phase)? else { return Ok(()) };
            if let Some(stage) = &mut stage {
                let count = match action {
                    Action::StageKept => &mut stage.kept,
                    Action::StageGone => &mut stage.gone,
                    _ => &mut 0,
                };
                *count += 1;
                work.number = *count;
            }
            plan.queue(action, work, &mut batch)?;
            if batch.is_large() {
                batch.gather(std::mem::take(&mut first));
                return courier.send(&mut batch).map_err(|refusal| refused.insert(refusal).error().clone());
            }
            Ok(())
        });
        batch.gather(first);
        *self.batch = batch;
        queued.map_err(|error| refused.unwrap_or(Refusal::Other(error)))
    }

    /// After `failure`: applies the effects one by one, each as soon as the target takes it, to see which is left.
    pub fn find_culprit(&mut self, connection: &mut dyn Connection, failure: Refusal) -> Result<Fault> {
        if self.net.changes() > MOST_SUSPECTS || matches!(failure, Refusal::Cascade(_)) {
            return Ok((failure, None));
        }
        let mut suspects = Vec::new();
        for table in self.parents_first() {
            let rules = Rules { keeps_rows: true, is_final: self.is_final };
            self.each(table, Order::OfChanges, |plan, effect| {
                for phase in [Phase::Deletes, Phase::Updates, Phase::Inserts] {
                    let (Some((action, work)), mut batch) =
                        (rules.step(plan, effect, phase)?, Batch::default())
                    else {
                        continue;
                    };
                    plan.queue(action, work, &mut batch)?;
                    suspects.push((effect.blame, table, batch, None));
                }
                Ok(())
            })?;
        }
        suspects.sort_by_key(|(blame, ..)| blame.arrival);
        // A shift goes through in one direction or the other.
        for _ in 0..4 {
            for (.., batch, refusal) in &mut suspects {
                let run = |connection: &mut dyn Connection| {
                    connection.apply(batch).map_err(|failure| Refusal::of(batch, failure))
                };
                *refusal = tentatively(connection, run)?.err();
            }
            suspects.retain(|(.., refusal)| refusal.is_some());
            suspects.reverse();
        }
        let explained = |(blame, table, _, refusal): (Blame, TableId, Batch, Option<Refusal>)| {
            let plan = &self.plans[&table];
            Some(match refusal? {
                // The row was found when its change was held, so only an action can have taken it.
                refusal if self.may_be_cascaded(&refusal) && self.standing(table).is_child => return None,
                Refusal::Missing(_) if plan.identity.has_opaque_columns() => (
                    Refusal::Missing(row_faults::ambiguity(&plan.table)),
                    Some((Blame { is_only_change: true, ..blame }, table)),
                ),
                refusal => (refusal, Some((blame, table))),
            })
        };
        let mut left: Vec<_> = suspects.into_iter().filter_map(explained).collect();
        // Rows that swap their values are refused too, though they are innocent.
        let is_alike = |refusal: &Refusal| {
            refusal.error().message_with_values().ends_with(failure.error().message_with_values())
        };
        let is_alone = left.len() == 1 || left.iter().filter(|(refusal, _)| is_alike(refusal)).count() == 1;
        let is_guilty = |(refusal, _): &Fault| {
            matches!(refusal, Refusal::Other(_) | Refusal::Missing(_))
                || is_alone && (left.len() == 1 || is_alike(refusal))
                || matches!(refusal, Refusal::Reference(_))
                    && matches!(failure, Refusal::Reference(_))
                    && is_alike(refusal)
        };
        Ok(match left.iter().position(is_guilty) {
            Some(index) => left.swap_remove(index),
            None if self.may_be_cascaded(&failure) => {
                (Refusal::Missing(failure.into_error().hint(HINT)), None)
            }
            // No row is at fault, so the foreign key has been checked too early.
            None if matches!(failure, Refusal::Reference(_)) && self.has_actions() => {
                (Refusal::Reference(failure.into_error().hint(HINT)), None)
            }
            None => (failure, None),
        })
    }
}

#[derive(Clone, Copy)]
struct Rules {
    /// Whether other rows may refer to a row that is replaced, so that it must be updated.
    keeps_rows: bool,
    is_final: bool,
}

impl Rules {
    /// What the effect needs in this phase.
    #[inline]
    fn step<'a>(self, plan: &Plan, effect: &Effect<'a>, phase: Phase) -> Result<Option<(Action, Work<'a>)>> {
        let Effect { kind, before: sought, after: written, count: number, blame } = *effect;
        let work = Work { sought, written, number, position: blame.arrival };
        let insert =
            if self.is_final && plan.policy.handles_collisions { Action::Upsert } else { Action::Insert };
        if kind == Kind::Replace {
            plan.check_whole_insert(written)?;
        }
        Ok(Some(match (kind, phase) {
            (Kind::Vacant, Phase::Deletes | Phase::Staging) => (Action::ExpectNone, work),
            (Kind::Insert, Phase::Staging) => (Action::StageNew, work),
            (Kind::Delete, Phase::Staging) => (Action::StageGone, work),
            (_, Phase::Staging) => (Action::StageKept, work),
            (Kind::Insert, Phase::Inserts) => (insert, work),
            (Kind::Delete, Phase::Deletes) => (Action::Delete, work),
            (Kind::Update | Kind::Move { .. }, Phase::Updates) => (Action::Update, work),
            (Kind::Replace, Phase::Updates) if self.keeps_rows => (Action::Update, work),
            (Kind::Replace, Phase::Deletes) if !self.keeps_rows => {
                (Action::Delete, Work { written: None, ..work })
            }
            (Kind::Replace, Phase::Inserts) if !self.keeps_rows => {
                (Action::Insert, Work { sought: None, ..work })
            }
            _ => return Ok(None),
        }))
    }
}
