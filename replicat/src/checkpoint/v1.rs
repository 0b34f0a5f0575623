//! The checkpoint as version 1 stored it.

use bincode::Decode;
use handlers::Epoch;
use trail::model::UtcTime;
use trail::{Position, TrailId};

use super::{Consent, Input, Span};
use crate::origin::Origin;

#[derive(Decode)]
pub struct Checkpoint {
    added: UtcTime,
    placement: Placement,
    undo: Option<Placement>,
}

#[derive(Decode)]
struct Placement {
    input: Input,
    epoch: Epoch,
    origin: Origin,
    trail_id: Option<TrailId>,
    marks: Vec<Mark>,
    repeats_duplicates: bool,
    stuck: Option<Span>,
    skipped: Vec<Span>,
}

#[derive(Decode)]
struct Mark {
    handler: String,
    position: handlers::v1::StoredPosition,
    is_kept: bool,
}

impl From<Checkpoint> for super::Checkpoint {
    fn from(old: Checkpoint) -> Self {
        Self { undo: old.undo.map(Into::into), ..Self::new(old.added, old.placement.into()) }
    }
}

impl From<Placement> for super::Placement {
    fn from(old: Placement) -> Self {
        let Placement { input, epoch, origin, trail_id, repeats_duplicates, stuck, skipped, .. } = old;
        let mark = |Mark { handler, position, is_kept }| super::Mark {
            handler,
            position: position.into(),
            is_kept,
            has_entered: is_kept,
        };
        // A gate that had admitted a transaction moved the origin there.
        let floor = origin.position.filter(|_| trail_id.is_some());
        Self {
            input,
            epoch,
            origin,
            gate_from: Position::default(),
            gated: floor.map(|last| (Span { first: Position::default(), last }, None)),
            loaded_at: None,
            consent: Consent { repeats_duplicates, is_altered: !old.marks.is_empty(), ..Consent::default() },
            trail_id,
            marks: old.marks.into_iter().map(mark).collect(),
            stuck,
            skipped,
        }
    }
}
