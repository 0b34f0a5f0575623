//! An update that takes a row into or out of a filter. Downstream it is a delete or an insert.

use params::Switch;
use params::expression::Side;
use trail::model::{Change, Op, Value};
use trail::{Error, Record, Result};

use crate::expression::{Context, Images};
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// The update is judged as an update.
    None,
    Out,
    In,
}

impl Move {
    /// The change that the update becomes, with its decoded images.
    pub fn change<'a>(self, update: &Change<'a>, images: Images<'a>) -> (Change<'a>, Images<'a>) {
        match self {
            Self::None => (update.clone(), images),
            Self::Out => {
                (Change { op: Op::Delete, after: None, ..update.clone() }, Images { after: &[], ..images })
            }
            Self::In => {
                (Change { op: Op::Insert, before: None, ..update.clone() }, Images { before: &[], ..images })
            }
        }
    }
}

/// What an update is to each of one target's plans. A row belongs to the first that chooses it.
pub(super) fn of_target<'a>(plans: &'a [Plan], context: Context<'a>) -> Vec<Result<Move>> {
    let (mut was_taken, mut is_taken) = (false, false);
    let mut of_plan = |plan: &'a Plan| {
        if !plan.lets_pass(context.record.transaction, context.record.change) {
            return Ok(Move::None);
        }
        let shares = plan.rule.switches.is_on(Switch::DuplicateTargets);
        if was_taken && is_taken && !shares {
            return Ok(Move::None);
        }
        let (was_in, is_in) = plan.has_row_before_and_after(context)?;
        let (was_own, is_own) = (was_in && (shares || !was_taken), is_in && (shares || !is_taken));
        (was_taken, is_taken) = (was_taken || was_in, is_taken || is_in);
        Ok(match (was_own, is_own) {
            (true, false) => Move::Out,
            (false, true) => Move::In,
            _ => Move::None,
        })
    };
    let mut moves: Vec<Result<Move>> = plans.iter().map(&mut of_plan).collect();
    let moved: Vec<_> = (0..plans.len()).filter(|at| !matches!(moves[*at], Ok(Move::None))).collect();
    // From one statement to another that writes the same columns, the row never leaves the target.
    if let [first, second] = moved[..]
        && let (Ok(one), Ok(other)) = (&moves[first], &moves[second])
        && one != other
        && plans[first].writes_rows_like(&plans[second])
    {
        moves.fill(Ok(Move::None));
    }
    moves
}

impl Plan {
    /// Whether the update changes a column by which its filters choose rows.
    pub(super) fn may_move(&self, images: Images<'_>) -> bool {
        self.filtered_columns.iter().any(|column| images.has_changed(*column))
    }

    fn has_row_before_and_after<'a>(&'a self, context: Context<'a>) -> Result<(bool, bool)> {
        let images = context.images;
        if !self.may_move(images) {
            return self.passes(context).map(|is_in| (is_in, is_in));
        }
        let is_unknown =
            |column: &&usize| images.has_changed(**column) && !has_value(images, Side::Before, **column);
        if let Some(column) = self.filtered_columns.iter().find(is_unknown) {
            let name = &context.record.table.columns[*column].name;
            return Err(self.cannot_move(context, &format!("may take the row into or out of the filter, and the redo did not log the old value of {name}")));
        }
        let (was_in, is_in) = (self.has_row(context, images.before)?, self.has_row(context, images.after)?);
        // The filters of updates may ask something else than those of inserts. One that they let pass stays.
        Ok(if was_in && !is_in && self.passes(context)? { (true, true) } else { (was_in, is_in) })
    }

    /// Whether the target has a row with these values: it has if their insert would have passed.
    fn has_row<'a>(&'a self, context: Context<'a>, row: &'a [Value<'a>]) -> Result<bool> {
        let change = &Change { op: Op::Insert, ..context.record.change.clone() };
        let (record, images) = (Record { change, ..context.record }, Images { before: row, after: row });
        self.passes(Context { record, images, ..context })
    }

    /// An insert has every column, and the target has never seen this row.
    pub(super) fn check_whole_row(&self, context: Context<'_>) -> Result<()> {
        let mut inputs = self.sources.iter().flat_map(|source| source.inputs());
        match inputs.find(|column| context.images.get(Side::After, **column) == Value::Absent) {
            Some(column) => {
                let name = &context.record.table.columns[*column].name;
                Err(self.cannot_move(context, &format!("brings the row into the filter, so it becomes an insert, and the redo did not log {name}")))
            }
            None => Ok(()),
        }
    }

    fn writes_rows_like(&self, other: &Self) -> bool {
        self.target == other.target && self.rule.column_map.is_none() && other.rule.column_map.is_none()
    }

    fn cannot_move(&self, context: Context<'_>, cause: &str) -> Error {
        Error::data(format!("{}: an update of {} {cause}", self.rule.place, context.record.table.name)).hint(
            "Give this group whole rows, with FULLROWS (LOBS) in an extract or pump before it; logging all columns \
             helps only later changes. To accept a target that keeps rows which have left the filter and lacks \
             those that came in, put IGNOREFILTERMOVES above the statement.",
        )
    }
}

fn has_value(images: Images<'_>, side: Side, column: usize) -> bool {
    !matches!(images.get(side, column), Value::Absent | Value::Unavailable)
}
