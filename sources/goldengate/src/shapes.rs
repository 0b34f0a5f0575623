//! Notices a table that was altered. Its new definition does not say how, so only added columns pass.

use std::sync::Arc;

use bincode::{Decode, Encode};
use extract::Emitter;
use foldhash::HashMap;
use trail::model::TableDef;
use trail::{Error, Result, Stored};

const NOTE: &str = "shape ";

#[derive(Debug, PartialEq, Encode, Decode)]
struct Shape {
    table: String,
    columns: Vec<String>,
    key: Vec<String>,
}

impl Stored for Shape {
    const NAME: &'static str = "extract's record of a table in a GoldenGate trail";
    const TAG: [u8; 4] = *b"XOGT";
    const VERSION: u16 = 1;
}

impl Shape {
    fn of(table: &TableDef) -> Self {
        let columns: Vec<_> = table.columns.iter().map(|column| column.name.clone()).collect();
        Self {
            table: table.name.to_string(),
            key: table.key.iter().map(|index| columns[*index].clone()).collect(),
            columns,
        }
    }
}

#[derive(Default)]
pub struct Shapes {
    /// Each table's last definition in this run, by its note's key.
    last: HashMap<String, Arc<TableDef>>,
    /// The addresses of those.
    current: foldhash::HashSet<usize>,
    /// The keys that the open transaction has changed.
    changed: Vec<String>,
}

impl Shapes {
    /// For a group that an `alter` has moved forward. Other tables may be altered further on.
    pub fn carry_over(out: &mut Emitter) {
        out.carry_over(NOTE);
    }

    /// Gives what is wrong with this definition after the table's last one, unless that `is_accepted`.
    pub fn check(
        &mut self,
        table: &Arc<TableDef>,
        is_accepted: bool,
        out: &Emitter,
    ) -> Result<Option<Error>> {
        if self.current.contains(&Arc::as_ptr(table).addr()) {
            return Ok(None);
        }
        let (key, now) = (format!("{NOTE}{}", table.name), Shape::of(table));
        let then = match self.last.get(&key) {
            Some(last) => Some(Shape::of(last)),
            None => out.note::<Shape>(&key)?,
        };
        let change =
            then.and_then(|then| match then.columns.iter().find(|name| !now.columns.contains(name)) {
                Some(column) => Some(format!("the column {column} is gone")),
                None => (then.key != now.key).then(|| "the key is another".to_owned()),
            });
        if let Some(change) = change.as_ref().filter(|_| is_accepted) {
            tracing::warn!("{}: {change}; going on as told", table.name);
        } else if let Some(change) = change {
            return Ok(Some(
                Error::data(format!("{change}, and the trail does not say what was done to the table"))
                    .hint("Let the replicats catch up, and alter their targets as the source was altered."),
            ));
        }
        if let Some(last) = self.last.insert(key.clone(), table.clone()) {
            self.current.remove(&Arc::as_ptr(&last).addr());
        }
        self.current.insert(Arc::as_ptr(table).addr());
        self.changed.push(key);
        Ok(None)
    }

    /// After a transaction that was written whole.
    pub fn store(&mut self, out: &mut Emitter) {
        for key in self.changed.drain(..) {
            out.set_note(&key, self.last.get(&key).map(|table| Shape::of(table)).as_ref());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample(
            "goldengate-table-1",
            &[super::Shape::of(&testkit::table("A.B(ID NUMBER KEY, N DATE)"))],
        );
    }
}
