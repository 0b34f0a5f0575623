//! What `@GETENV` tells of a record and of the process.

use std::fmt::Display;

use params::expression::date::EPOCH_MICROS;
use params::expression::{Fact, Side};
use trail::model::{Op, TransactionKind, Value};
use trail::{Error, Record};

use super::{Context, date, number, text_value};

pub(super) fn read<'a>(fact: Fact, context: &Context<'a>) -> Value<'a> {
    let (Record { transaction, table, change, position }, process) = (context.record, context.process);
    let address = transaction.address;
    match fact {
        Fact::CommitTime => {
            Value::Text(date::timestamp_text(transaction.commit_time, &transaction.source_zone, context))
        }
        Fact::OpType => operation(context),
        Fact::TableName => Value::Text(context.show(&table.name)),
        Fact::Side => Value::Text(if context.side == Side::Before { "BEFORE" } else { "AFTER" }),
        Fact::LogSequence => optional(address.map(|at| at.sequence), context),
        Fact::LogOffset => {
            optional(address.map(|at| u64::from(at.block) * 512 + u64::from(at.offset)), context)
        }
        Fact::CommitScn => optional(Some(transaction.commit_scn), context),
        Fact::Xid if transaction.kind != TransactionKind::Committed => Value::Null,
        Fact::Xid => Value::Text(context.show(transaction.xid)),
        Fact::User => text_value(&transaction.user),
        Fact::Thread => optional(Some(transaction.thread), context),
        Fact::RowId => change.row_id.map_or(Value::Null, |id| Value::Text(context.show(id))),
        Fact::Scn => optional(Some(change.scn), context),
        Fact::FileSeqno => optional(position.map(|at| at.seqno), context),
        Fact::FileRba => optional(position.map(|at| at.rba), context),
        Fact::Database => text_value(&transaction.source.database),
        Fact::Group => text_value(&process.group),
        Fact::Host => text_value(&process.host),
        Fact::Domain => text_value(process.host.split_once('.').map_or("", |(_, domain)| domain)),
        Fact::OsUser => text_value(&process.user),
        Fact::ProcessId => optional(Some(std::process::id()), context),
        Fact::JulianNow => optional(Some(context.now().0 + EPOCH_MICROS), context),
        Fact::ErrorNumber => optional(
            process.refusal.as_ref().and_then(Error::collision).map(|collision| collision as u32),
            context,
        ),
        Fact::ErrorMessage => {
            process.refusal.as_ref().map_or(Value::Null, |error| text_value(error.message()))
        }
        Fact::ErrorOpType => process.refusal.as_ref().map_or(Value::Null, |_| operation(context)),
        Fact::ErrorType => process.refusal.as_ref().map_or(Value::Null, |_| Value::Text("DB")),
        Fact::Lag(unit) => optional(
            Some(context.now().since(transaction.commit_time).as_millis() / u128::from(unit)),
            context,
        ),
    }
}

fn optional<'a>(number: Option<impl Display>, context: &Context<'a>) -> Value<'a> {
    number.and_then(|number| number::from_display(number, context).ok()).unwrap_or(Value::Null)
}

fn operation<'a>(context: &Context<'a>) -> Value<'a> {
    let (images, table) = (context.images, context.record.table);
    Value::Text(match context.record.change.op {
        Op::Insert | Op::Read => "INSERT",
        Op::Update if table.key.iter().any(|column| images.has_changed(*column)) => "PK UPDATE",
        Op::Update if images.after.contains(&Value::Absent) => "SQL COMPUPDATE",
        Op::Update => "UPDATE",
        Op::Delete => "DELETE",
        Op::Truncate => "TRUNCATE",
        Op::Ddl => "DDL",
    })
}
