//! Learns new partitions and segments from Oracle's changes to its own dictionary.
//!
//! An interval partition comes with no DDL, and no DDL gives a segment's number. Numbers are not used
//! twice, so what is learnt is kept at once, whether or not its transaction commits.

use redo::value::Codec;
use redo::{Image, RowChange};
use trail::model::{Op, Value};

use super::tables::Tables;
use crate::capture::Capture;

/// `SYS.OBJ$` and `SYS.TAB$` have these numbers in every database.
const OBJECTS: u32 = 18;
const TABLES: u32 = 4;

/// Both begin with `OBJ#` and `DATAOBJ#`. The other columns are those of `OBJ$`.
const OBJECT: u16 = 1;
const SEGMENT: u16 = 2;
const OWNER: u16 = 3;
const NAME: u16 = 4;
const KIND: u16 = 7;

const TABLE_KIND: u32 = 2;
const PARTITION_KINDS: [u32; 2] = [19, 34];

pub(super) fn is_watched(object: u32) -> bool {
    object == OBJECTS || object == TABLES
}

pub(super) fn learn(change: &RowChange<'_>, tables: &mut Tables, capture: &mut Capture) {
    let Some(after) = change.after else { return };
    let (object, segment) = (number(after, OBJECT, tables), number(after, SEGMENT, tables));
    let by_object = object.and_then(|object| {
        tables.of_object(object).filter(|entry| entry.described.objects.contains(&object))
    });
    let by_segment =
        || tables.of_segment(number(change.before?, SEGMENT, tables)?).filter(|_| object.is_none());
    let known = by_object.or_else(by_segment).map(|entry| entry.described.object);
    if let Some(table) = known.filter(|_| segment.is_some()) {
        tables.amend(table, capture, |described| {
            described.segments.extend(segment);
            (described.has_system_rows, described.has_unknown_segment) = (true, false);
        });
    }
    let is_named_anew = change.before.is_none_or(|before| before.get(NAME) != after.get(NAME));
    if let Some(object) = object.filter(|_| change.object.number == OBJECTS && is_named_anew) {
        learn_namesake(change, after, (object, segment), tables, capture);
    }
}

/// An object has taken the name of a table: it is a partition of it, its successor, or another schema's.
fn learn_namesake(
    change: &RowChange<'_>,
    row: Image<'_>,
    (object, segment): (u32, Option<u32>),
    tables: &mut Tables,
    capture: &mut Capture,
) {
    let (owner, kind, mut scratch) = (number(row, OWNER, tables), number(row, KIND, tables), String::new());
    let Ok(name) = tables.encodings.charset.decode(row.get(NAME).unwrap_or_default(), &mut scratch) else {
        return;
    };
    let is_partition = kind.is_some_and(|kind| PARTITION_KINDS.contains(&kind));
    if !is_partition && kind.is_some_and(|kind| kind != TABLE_KIND) {
        return;
    }
    let is_after_dictionary = change.scn > tables.dictionary_scn;
    let namesakes: Vec<_> =
        tables.called(name).map(|entry| (entry.described.object, entry.described.owner_id)).collect();
    for (table, owner_id) in namesakes {
        let is_same_owner = owner.zip(owner_id).map(|(one, other)| one == other);
        tables.amend(table, capture, |described| {
            if is_same_owner == Some(false) || described.objects.contains(&object) {
                return;
            }
            let is_own = is_partition && is_same_owner == Some(true) && change.op == Op::Insert;
            if is_own {
                described.objects.insert(object);
            } else if is_after_dictionary {
                described.doubtful.insert(object, change.scn);
            } else {
                return;
            }
            described.segments.extend(segment.filter(|_| is_partition));
            described.has_system_rows = true;
        });
    }
}

fn number(row: Image<'_>, column: u16, tables: &Tables) -> Option<u32> {
    match Codec::Number.decode(row.get(column)?, &tables.encodings.regions, &mut String::new()) {
        Ok(Value::Number(number)) => number.as_str().parse().ok(),
        _ => None,
    }
}
