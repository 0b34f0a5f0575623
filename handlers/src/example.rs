//! The handler that `docs/internals/contributing.md` explains: it counts each table's changes, exactly once, in one
//! file. Only tests build it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::{Decode, Encode};
use params::{Findings, Scope};
use trail::model::TableDef;
use trail::{CheckpointFile, Result, Stored, disk};

use crate::{Context, Handler, Occasion, Operation, Recovered, StoredPosition, TableId, Written};

/// The data and the position that it reaches are one record, so no crash can part them.
#[derive(Default, Encode, Decode)]
struct Totals {
    position: Option<StoredPosition>,
    counts: BTreeMap<String, u64>,
}

impl Stored for Totals {
    const NAME: &'static str = "tally";
    const TAG: [u8; 4] = *b"TALY";
    const VERSION: u16 = 1;
}

struct Tally {
    file: CheckpointFile<Totals>,
    /// A `SPECIALRUN` has no group, and must store no position.
    has_group: bool,
    totals: Totals,
    /// By `TableId`: the table's name, and its changes since the last commit.
    pending: Vec<(String, u64)>,
}

pub(crate) fn build(scope: &Scope, context: &Context, _: &mut Findings) -> Option<Box<dyn Handler>> {
    let path = context.host.path(scope.required("file")?);
    Some(Box::new(Tally {
        file: CheckpointFile::new(disk::os(), path),
        has_group: context.host.group.is_some(),
        totals: Totals::default(),
        pending: Vec::new(),
    }))
}

impl Handler for Tally {
    fn describe(&self) -> String {
        format!("counts in {}", self.file.path().display())
    }

    fn recover(&mut self) -> Result<Recovered> {
        self.totals = self.file.load()?.unwrap_or_default();
        Ok(match &self.totals.position {
            _ if !self.has_group => Recovered::NotKept,
            Some(position) => Recovered::At(position.clone()),
            None => Recovered::Nothing,
        })
    }

    fn define(&mut self, _: TableId, table: &Arc<TableDef>) -> Result<()> {
        self.pending.push((table.name.to_string(), 0));
        Ok(())
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.pending[operation.table_id.0].1 += 1;
        Ok(Written::Taken)
    }

    fn commit(&mut self, reached: &StoredPosition, _: Occasion) -> Result<StoredPosition> {
        if self.totals.position.as_ref() != Some(reached) {
            for (table, count) in &mut self.pending {
                *self.totals.counts.entry(table.clone()).or_default() += std::mem::take(count);
            }
            if self.has_group {
                self.totals.position = Some(reached.clone());
            }
            self.file.store(&self.totals)?;
        }
        Ok(reached.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use params::Properties;
    use testkit::{insert, table, transaction};
    use trail::{Position, Rba, TrailId};

    use super::*;
    use crate::{Epoch, Host};

    const PROPERTIES: &str = "gg.handlerlist=t\ngg.handler.t.type=tally\ngg.handler.t.file=dirout/counts\n";

    fn start(home: &Path) -> (Box<dyn Handler>, Recovered) {
        let host = Host { group: Some("REP".into()), home: home.to_owned(), ..Host::default() };
        let (mut handlers, findings) =
            crate::build(&Properties::parse("t.props".as_ref(), PROPERTIES), &host);
        findings.check().unwrap();
        let mut handler = handlers.remove(0).handler;
        let recovered = handler.recover().unwrap();
        handler.define(TableId(0), &table("APP.T(ID NUMBER KEY)")).unwrap();
        (handler, recovered)
    }

    /// Gives the point after the change.
    fn write(handler: &mut dyn Handler, number: u32) -> StoredPosition {
        let (transaction, row) = (transaction(number), insert(&table("APP.T(ID NUMBER KEY)"), "1"));
        let at = |number: u32| Position { rba: Rba(number.into()), ..Position::default() };
        let operation = Operation {
            transaction: &transaction,
            table_id: TableId(0),
            table: &row.table,
            change: &row.at(transaction.commit_scn),
            source_op: row.op,
            position: at(number),
            index: 0,
            is_last: true,
        };
        assert!(matches!(handler.write(&operation), Ok(Written::Taken)));
        StoredPosition::new(TrailId([7; 16]), Epoch(1), at(number + 1))
    }

    #[test]
    fn a_change_that_is_given_again_after_a_crash_counts_once() {
        let home = tempfile::tempdir().unwrap();
        let (mut handler, recovered) = start(home.path());
        assert_eq!(recovered, Recovered::Nothing);
        let first = write(&mut *handler, 1);
        handler.commit(&first, Occasion::Group).unwrap();
        write(&mut *handler, 2);
        drop(handler);

        let (mut handler, recovered) = start(home.path());
        assert_eq!(recovered, Recovered::At(first));
        let second = write(&mut *handler, 2);
        handler.commit(&second, Occasion::Finish).unwrap();

        let file = CheckpointFile::<Totals>::new(disk::os(), home.path().join("dirout/counts"));
        assert_eq!(file.load().unwrap().unwrap().counts, [("APP.T".to_owned(), 2)].into());
    }

    #[test]
    fn a_misspelt_property_is_refused_with_the_right_one() {
        let properties = Properties::parse("t.props".as_ref(), &PROPERTIES.replace(".file=", ".fil="));
        let error = crate::build(&properties, &Host::default()).1.check().unwrap_err().to_string();
        assert!(error.contains("t.props:3") && error.contains("did you mean file?"), "{error}");
    }
}
