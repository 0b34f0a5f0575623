//! Changes that cannot be decoded and name no transaction. They are reported at once.

use super::transaction::Context;
use super::{Obstacle, Sink, Step, Stray};
use crate::record::{ObjectId, SegmentId};
use crate::vector::{Opcode, RowOpKind, Vector};

/// Without supplemental logging, Oracle may gather a transaction's row vectors apart from their undo.
#[inline]
pub(super) fn report_unpaired(
    cx: &mut Context<'_, '_, impl Sink>,
    undo: Option<Vector<'_>>,
    row: Option<Vector<'_>>,
) -> Step {
    if let Some(vector) = undo.filter(|vector| !vector.is_encrypted()) {
        let undo = vector.as_undo()?;
        let object = ObjectId { container: vector.container, number: undo.header.object };
        if undo.header.undoes == Opcode::ROW_UNDO
            && !undo.header.is_temporary()
            && cx.sink.wants(object)
            && undo.row_op()?.kind.map_or(true, RowOpKind::changes_columns)
        {
            cx.sink.stray(Stray::Object(object), Obstacle::NoSupplementalLogging, cx.record)?;
        }
    }
    match row {
        Some(row) if row.is_encrypted() => report_row(cx, &row, Obstacle::Encrypted),
        Some(row) => report_row(cx, &row, Obstacle::NoSupplementalLogging),
        None => Ok(()),
    }
}

/// Locks and carriers alone change nothing.
pub(super) fn report_row(cx: &mut Context<'_, '_, impl Sink>, row: &Vector<'_>, obstacle: Obstacle) -> Step {
    let changes_columns = RowOpKind::from_code(row.opcode.code).is_none_or(RowOpKind::changes_columns);
    if changes_columns { report_by_segment(cx, row, obstacle) } else { Ok(()) }
}

pub(super) fn report_direct_load(cx: &mut Context<'_, '_, impl Sink>, vector: &Vector<'_>) -> Step {
    if vector.opcode == Opcode::INVALID_BLOCKS {
        return report_by_segment(cx, vector, Obstacle::Unlogged);
    }
    if vector.opcode != Opcode::DIRECT_BLOCK || vector.is_encrypted() {
        return report_by_segment(cx, vector, Obstacle::DirectLoad);
    }
    // The page of a LOB is reported with its row, whose locator says that the value lies elsewhere.
    let block = vector.as_direct_block()?;
    if block.holds_rows {
        let segment = SegmentId { container: vector.container, number: block.segment };
        cx.sink.stray(Stray::Segment(segment), Obstacle::DirectLoad, cx.record)?;
    }
    Ok(())
}

/// For a vector of which only the header can be trusted.
fn report_by_segment(cx: &mut Context<'_, '_, impl Sink>, vector: &Vector<'_>, obstacle: Obstacle) -> Step {
    let stray = match vector.segment_number()? {
        Some(number) => Stray::Segment(SegmentId { container: vector.container, number }),
        None if matches!(obstacle, Obstacle::Encrypted | Obstacle::Unlogged) => Stray::Unknown,
        None => return Ok(()),
    };
    Ok(cx.sink.stray(stray, obstacle, cx.record)?)
}
