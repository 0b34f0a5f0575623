//! DDL after which a target would have other rows than the source. The group stops there, unless the user has said
//! to keep the rows, or the trail loads the table again.

use groups::Discard;
use handlers::{Occasion, Written};
use trail::model::{Change, SchemaChange};
use trail::{Batch, Error, Kind, Result};

use super::Lane;
use super::reloads::Outlook;
use crate::step::{Interruption, Mapped, Step};

const SHARED_ADVICE: &str = "If no other table goes to that target, put UNSHAREDTARGETS above the statement whose TARGET \
    names it. Else do the same to this table's rows there by hand, and put UNLOGGEDROWS KEEP above the MAP.";

impl Lane {
    #[cold]
    pub(super) fn write_ddl(
        &mut self,
        (mapped, is_last): (&Mapped, bool),
        batch: &Batch<Step>,
    ) -> Result<(), Interruption> {
        let (mut change, table) = (batch.unpack(&mapped.change), self.tables[mapped.table.0].clone());
        let has = |marker: SchemaChange| change.schema.contains(&marker);
        if self.handler.follows_schema() && !self.open.has_begun {
            self.commit(Occasion::Group)?;
        }
        self.reloads.follow(&table.target.name, &change);
        let stale = self.begin().and_then(|()| {
            self.handler.stale_rows(&mapped.operation(
                &self.open.transaction,
                (mapped.table, &table.target),
                &change,
                is_last,
            ))
        });
        let stale = stale.map_err(|error| self.failure(mapped, error))?;
        let is_shared = has(SchemaChange::SharedTarget { withholds: true })
            && (stale.is_some() || self.handler.follows_schema());
        let sharing = || {
            format!(
                "{} may have other tables' rows too, so this table's are left as they were",
                table.target.name
            )
        };
        if let Some(cause) = is_shared.then(sharing).or(stale) {
            let reason = change
                .statement
                .map_or("it is loaded again".to_owned(), |sql| format!("the source ran: {sql}"));
            let cause = self.in_handler(Error::data(format!("{cause}, as {reason}")));
            let outcome = match has(SchemaChange::KeepRows) {
                true if brings_rows(&change) => "the target gets only its later changes",
                true => "the target keeps its rows",
                false if is_shared => return Err(self.fault(mapped, cause.hint(SHARED_ADVICE))),
                false => match self.outlook(mapped) {
                    Outlook::Reloaded => "the table is loaded again further on",
                    outlook => {
                        let advice = advice(outlook, &change, self.handler.follows_schema());
                        return Err(self.fault(mapped, cause.hint(advice)));
                    }
                },
            };
            self.report_stale(mapped, &format!("{}; {outcome}", cause.message()))?;
        }
        // Stale rows may stand in the way of any DDL up to the reload.
        let position = mapped.place.position;
        let is_untold =
            self.handler.follows_schema() && !change.schema.is_empty() && !has(SchemaChange::ReloadFollows);
        let is_due = self.refusals.before_reload.contains(&position)
            || self.reloads.is_due(&table.target.name, position);
        if is_untold && is_due {
            change.schema.push(SchemaChange::ReloadFollows);
        }
        // A target that only gets changes of rows learns by a truncate that the earlier table's are gone.
        let truncate = (change.starts_anew() && !self.handler.follows_schema()).then(|| change.as_truncate());
        match self.offer(mapped, mapped.table, &change, is_last) {
            Ok(Written::Passed) => self.write_each((mapped, is_last), batch, truncate.as_slice()),
            // An earlier run may have passed what made them stale.
            Err(error) | Ok(Written::Rejected(error))
                if is_untold
                    && !is_due
                    && error.kind() == Kind::Data
                    && self.outlook(mapped) == Outlook::Reloaded =>
            {
                self.refusals.before_reload.insert(position);
                Err(Interruption::Culprit)
            }
            other => self.refuse((mapped, is_last), batch, other),
        }
    }

    fn report_stale(&mut self, mapped: &Mapped, cause: &str) -> Result<()> {
        if !self.refusals.is_new_discard(mapped) {
            return Ok(());
        }
        let (table, place) =
            (&self.tables[mapped.table.0], &self.shared.place(&self.open.transaction, mapped.place.position));
        tracing::warn!("{} at {place}: {cause}", table.source.name);
        self.shared.run.discard(&table.counter, &Discard { place, cause, table: &table.target, change: None })
    }
}

fn brings_rows(change: &Change<'_>) -> bool {
    let is_arrival = |change: &SchemaChange| {
        matches!(change, SchemaChange::RenameTable { .. } | SchemaChange::Restore { .. })
    };
    change.schema.iter().any(is_arrival)
}

fn advice(outlook: Outlook, change: &Change<'_>, holds_rows: bool) -> String {
    let has = |sought| change.schema.contains(&sought);
    // Keeping the rows is no way on then, since they do not fit.
    let is_unfit = holds_rows
        && has(SchemaChange::Rekey)
        && change.schema.iter().all(|change| change.unlogged_effect().is_none());
    let kept = if brings_rows(change) { "only its later changes" } else { "the rows that the target has" };
    let otherwise = match is_unfit {
        true => "To keep the target's rows, mend those that do not fit, and start again.".to_owned(),
        false => format!("To go on with {kept}, put UNLOGGEDROWS KEEP above the MAP."),
    };
    let Outlook::Reloadable(table) = outlook else {
        return format!(
            "No reload can mend that: the table is dropped further on, or its reload does not reach this target. {otherwise}"
        );
    };
    let tables = match has(SchemaChange::CascadingTruncate) {
        true => "each table that refers to it and then this one",
        false => "the table",
    };
    let adds_column = change.schema.iter().any(|change| matches!(change, SchemaChange::AddColumn { .. }));
    let by_hand =
        if adds_column { " In a mirror you may instead add the column and fill it by hand." } else { "" };
    format!(
        "Load {tables} again, with `extract reload NAME {table}` or its name at the source, and start again once the trail \
         has its rows.{by_hand} {otherwise}"
    )
}
