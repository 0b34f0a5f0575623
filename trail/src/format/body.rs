//! The bodies of frames.
//!
//! Version 2 only appends fields to those of version 1, so each body shows which of the two it is.

use std::sync::Arc;

use bincode::{Decode, Encode};

use super::v1;
use crate::model::{Change, Op, SchemaChange, SourceId, TableDef, Transaction, TxId, TxKey};
use crate::{Result, codec};

/// Stands for a table definition in the change frames that follow it in the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Slot(pub u32);

pub(crate) type DefinitionBody = (Slot, TableDef);

/// The writer's notes that changed (`None`: was removed). A file's first progress frame has them all.
pub(crate) type ProgressBody<'a> = Vec<(&'a str, Option<&'a [u8]>)>;

/// `index` is that of the next change, which is not 0 where a transaction goes on from the file before.
pub(crate) fn encode_begin(index: u64, transaction: &Transaction, out: &mut Vec<u8>) {
    let Transaction {
        kind,
        source,
        container,
        xid,
        commit_scn,
        thread,
        address,
        user,
        commit_time,
        source_zone,
        refilled,
    } = transaction;
    let place = (thread, commit_scn, address);
    codec::encode(
        &(index, kind, &source.database, container, xid.key(), place, user, commit_time, source_zone),
        out,
    );
    codec::encode(
        &(&source.kind, source.database_id, source.incarnation, matches!(xid, TxId::Number(_))),
        out,
    );
    refilled.iter().for_each(|time| codec::encode(time, out));
}

/// Fills `into`, whose strings are reused. Returns the index of the next change.
pub(crate) fn decode_begin(body: &[u8], into: &mut Transaction) -> Result<u64> {
    let ((index, kind, database, container, key, place, user, commit_time, zone), tail) =
        codec::decode_start::<(u64, _, &str, &str, TxKey, _, &str, _, &str)>(body)?;
    let ((source_kind, database_id, incarnation, is_number), tail) =
        if tail.is_empty() { (v1::BEGIN_TAIL, tail) } else { codec::decode_start(tail)? };
    into.refilled = (!tail.is_empty()).then(|| codec::decode(tail)).transpose()?;
    let known = &*into.source;
    if (&*known.kind, &*known.database, known.database_id, known.incarnation)
        != (source_kind, database, database_id, incarnation)
    {
        into.source = Arc::new(SourceId {
            kind: source_kind.into(),
            database: database.into(),
            database_id,
            incarnation,
        });
    }
    into.xid = match key {
        (high, middle, low) if is_number => {
            TxId::Number(u64::from(high) << 48 | u64::from(middle) << 32 | u64::from(low))
        }
        (high, middle, low) => TxId::Dotted(high, middle, low),
    };
    (into.kind, into.commit_time) = (kind, commit_time);
    (into.thread, into.commit_scn, into.address) = place;
    container.clone_into(&mut into.container);
    user.clone_into(&mut into.user);
    zone.clone_into(&mut into.source_zone);
    Ok(index)
}

#[inline]
pub(crate) fn encode_change(table: Slot, index: u64, change: &Change<'_>, out: &mut Vec<u8>) {
    let Change { op, scn, row_id, before, after, statement, schema, tokens } = change;
    codec::encode(&(table, index, op, scn, row_id, before, after, statement, tokens), out);
    if *op == Op::Ddl {
        codec::encode(schema, out);
    }
}

/// Gives the table's slot, the change's index and the change. Of DDL it leaves the rest for [`decode_schema`].
#[inline]
pub(crate) fn decode_change(body: &[u8]) -> Result<(Slot, u64, Change<'_>, &[u8])> {
    let ((table, index, op, scn, row_id, before, after, statement, tokens), rest) =
        codec::decode_start(body)?;
    if op != Op::Ddl {
        codec::expect_end(rest)?;
    }
    Ok((table, index, Change { op, scn, row_id, before, after, statement, schema: Vec::new(), tokens }, rest))
}

#[cold]
pub(crate) fn decode_schema(
    rest: &[u8],
    statement: Option<&str>,
    table: &TableDef,
) -> Result<Vec<SchemaChange>> {
    if rest.is_empty() { Ok(v1::schema_changes(statement.unwrap_or(""), table)) } else { codec::decode(rest) }
}
