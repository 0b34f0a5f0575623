//! The parameters that are in force from their line on.

use trail::model::Op;

use super::{DdlFilter, Part, Responses};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Inserts,
    Updates,
    Deletes,
    Truncates,
    UpdateBefores,
    FilterMoves,
    CompressUpdates,
    CompressDeletes,
    InsertUpdates,
    InsertDeletes,
    InsertAll,
    UpdateInserts,
    UpdateDeletes,
    TrimChars,
    TrimVarchars,
    DuplicateTargets,
    KeepRows,
    UnsharedTargets,
    HandleCollisions,
}

#[derive(Clone, Debug, Default)]
pub struct Switches {
    /// `None` where the file has said nothing.
    set: [Option<bool>; Switch::HandleCollisions as usize + 1],
    /// Whether its history shows truncates and goes with its table, since the target loses no row by that.
    pub history_follows_table: bool,
    pub responses: Responses,
    pub ddl: Option<DdlFilter>,
    pub(crate) excluded_users: Vec<Part>,
}

impl Switches {
    pub fn set(&mut self, switch: Switch, on: bool) {
        self.set[switch as usize] = Some(on);
    }

    #[inline]
    pub fn is_on(&self, switch: Switch) -> bool {
        self.set[switch as usize] == Some(true)
    }

    #[inline]
    pub fn is_off(&self, switch: Switch) -> bool {
        self.set[switch as usize] == Some(false)
    }

    #[inline]
    pub fn excludes_user(&self, name: &str) -> bool {
        self.excluded_users.iter().any(|user| user.matches(name))
    }

    /// What an operation turns into.
    #[inline]
    pub fn op_for(&self, op: Op) -> Op {
        match op {
            Op::Update | Op::Delete if self.is_on(Switch::InsertAll) => Op::Insert,
            Op::Update if self.is_on(Switch::InsertUpdates) => Op::Insert,
            Op::Delete if self.is_on(Switch::InsertDeletes) => Op::Insert,
            Op::Delete if self.is_on(Switch::UpdateDeletes) => Op::Update,
            Op::Insert if self.is_on(Switch::UpdateInserts) && !self.is_on(Switch::InsertAll) => Op::Update,
            _ => op,
        }
    }

    /// With only some kinds of change passing, the target holds no set of rows that a move could add to or take from.
    pub fn has_filter_moves(&self) -> bool {
        use Switch::*;
        ![FilterMoves, Inserts, Updates, Deletes].into_iter().any(|switch| self.is_off(switch))
            && self.op_for(Op::Delete) != Op::Update
    }

    /// A target that keeps deleted rows is a history, which a truncate would wipe out.
    pub fn passes_truncates(&self) -> bool {
        if self.is_history() && !self.history_follows_table {
            self.is_on(Switch::Truncates)
        } else {
            !self.is_off(Switch::Truncates)
        }
    }

    /// Equal for switches that do the same to rows.
    pub(super) fn row_treatment(&self) -> String {
        format!("{:?} {:?}", &self.set[..Switch::DuplicateTargets as usize], self.excluded_users)
    }

    pub fn is_history(&self) -> bool {
        self.op_for(Op::Delete) != Op::Delete
    }

    /// Whether rows keep their operation and all their values.
    pub fn keeps_rows(&self) -> bool {
        use Switch::*;
        Op::ALL.into_iter().all(|op| self.op_for(op) == op)
            && !self.is_off(UpdateBefores)
            && ![CompressUpdates, CompressDeletes, TrimChars, TrimVarchars]
                .into_iter()
                .any(|switch| self.is_on(switch))
    }

    /// Whether every change of rows passes.
    pub fn passes_all_rows(&self) -> bool {
        use Switch::*;
        self.excluded_users.is_empty()
            && ![Inserts, Updates, Deletes, Truncates].into_iter().any(|switch| self.is_off(switch))
    }
}
