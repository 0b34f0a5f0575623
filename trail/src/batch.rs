//! What one thread hands to the next: a run of steps, and the bytes that their changes borrow.

use std::ops::Range;

use crate::model::{Change, Op, RowId, RowList, SchemaChange, Scn, Transaction};

/// Large enough that handing it over costs little, and small enough to stay in the processor's cache.
const FULL_BYTES: usize = 128 << 10;

/// A change whose images and text lie in a [`Batch`].
pub struct Packed {
    op: Op,
    scn: Scn,
    row_id: Option<RowId>,
    before: Option<u32>,
    after: Option<u32>,
    tokens: Range<u32>,
    ddl: Option<Box<(Option<String>, Vec<SchemaChange>)>>,
}

/// Its buffers are reused, so that a change costs no allocation.
pub struct Batch<Step> {
    pub steps: Vec<Step>,
    rows: RowList,
    text: String,
    tokens: Vec<[Range<usize>; 2]>,
    statement_bytes: usize,
    /// The first `transaction_count` are in use.
    transactions: Vec<Transaction>,
    transaction_count: usize,
}

impl<Step> Default for Batch<Step> {
    fn default() -> Self {
        let (steps, rows, text, tokens, transactions) = Default::default();
        Self { steps, rows, text, tokens, statement_bytes: 0, transactions, transaction_count: 0 }
    }
}

impl<Step> Batch<Step> {
    /// Copies what the change borrows. Put the result in a step of this batch.
    #[inline]
    pub fn pack(&mut self, change: &Change<'_>) -> Packed {
        let Change { op, scn, row_id, before, after, statement, ref schema, ref tokens } = *change;
        let [before, after] = [before, after].map(|image| image.map(|row| self.rows.push(row) as u32));
        let first_token = self.tokens.len() as u32;
        for (name, value) in tokens {
            self.tokens.push([name, value].map(|text| {
                self.text.push_str(text);
                self.text.len() - text.len()..self.text.len()
            }));
        }
        let ddl = (statement.is_some() || op == Op::Ddl).then(|| {
            self.statement_bytes += statement.map_or(0, str::len);
            Box::new((statement.map(str::to_owned), schema.clone()))
        });
        Packed { op, scn, row_id, before, after, tokens: first_token..self.tokens.len() as u32, ddl }
    }

    #[inline]
    pub fn unpack<'a>(&'a self, packed: &'a Packed) -> Change<'a> {
        let image = |index: Option<u32>| index.map(|index| self.rows.get(index as usize));
        let (before, after) = (image(packed.before), image(packed.after));
        let mut change =
            Change { row_id: packed.row_id, before, after, ..Change::new(packed.op, packed.scn) };
        for [name, value] in &self.tokens[packed.tokens.start as usize..packed.tokens.end as usize] {
            change.tokens.push((&self.text[name.clone()], &self.text[value.clone()]));
        }
        if let Some((statement, schema)) = packed.ddl.as_deref() {
            (change.statement, change.schema) = (statement.as_deref(), schema.clone());
        }
        change
    }

    /// Copies it, and returns its number for [`Batch::transaction`].
    #[inline]
    pub fn keep(&mut self, transaction: &Transaction) -> usize {
        match self.transactions.get_mut(self.transaction_count) {
            Some(unused) => unused.clone_from(transaction),
            None => self.transactions.push(transaction.clone()),
        }
        self.transaction_count += 1;
        self.transaction_count - 1
    }

    #[inline]
    pub fn transaction(&self, number: usize) -> &Transaction {
        &self.transactions[number]
    }

    /// About the memory that it uses.
    #[inline]
    pub fn size(&self) -> usize {
        let fixed = size_of_val(&self.steps[..]) + self.transaction_count * size_of::<Transaction>();
        fixed + self.rows.as_bytes().len() + self.text.len() + self.statement_bytes
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.size() >= FULL_BYTES
    }

    /// Empties it for its next use. One that a large row has stretched gives its memory back.
    pub(crate) fn reset(&mut self) {
        if self.size() > 4 * FULL_BYTES {
            *self = Self::default();
        }
        self.steps.clear();
        self.rows.clear();
        self.text.clear();
        self.tokens.clear();
        (self.statement_bytes, self.transaction_count) = (0, 0);
    }
}
