//! The topics that Debezium has beside those of the tables: for DDL, transactions and heartbeats.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use trail::Result;
use trail::model::{Dbms, TableName, Transaction, TxId};

use super::schema_change;
use crate::format::connect::model::{Field, Type};
use crate::format::connect::raw_xid;
use crate::format::connect::wire::{Converter, Datum, Document, Writer};
use crate::format::options::Options;
use crate::format::{Destination, Extra, Operation, Setup};
use crate::template::topic_safe;

const KEYS: [&str; 3] = ["includeSchemaChanges", "provideTransactionMetadata", "heartbeatInterval"];
const COMMON: &str = "io.debezium.connector.common";

pub struct SideTopics {
    options: Arc<Options>,
    prefix: String,
    schema_changes: Option<(Channel, schema_change::Layout)>,
    transactions: Option<(Channel, Vec<Field>)>,
    heartbeats: Option<(Channel, Duration)>,
}

/// A topic whose keys are structs of one string.
struct Channel {
    topic: String,
    key_field: [Field; 1],
    value_fields: Vec<Field>,
    key: Document,
    value: Document,
}

impl Channel {
    fn new(
        converter: Converter,
        topic: &str,
        [key, key_field, value]: [&str; 3],
        value_fields: Vec<Field>,
    ) -> Self {
        let key_field = [Field::required(key_field, Type::String)];
        let plan = |name: &str, fields: &[Field]| {
            let owner = TableName::new("debezium", name.rsplit('.').next().unwrap_or(name));
            Document::plan(converter, &Type::versioned(name, 1, fields), &owner)
                .expect("its schema is fixed and valid")
        };
        Self {
            topic: topic_safe(topic),
            key: plan(key, &key_field),
            value: plan(value, &value_fields),
            key_field,
            value_fields,
        }
    }

    fn message(&self, key: &str, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Extra> {
        let (mut key_bytes, mut value) = (Vec::new(), Vec::new());
        self.key.write(&mut key_bytes, |writer| {
            writer.record(|writer| writer.fields(&self.key_field, [Datum::Text(key)]))
        })?;
        self.value.write(&mut value, |writer| writer.record(write))?;
        Ok(Extra {
            topic: Some(self.topic.clone()),
            key: Some(key_bytes),
            value: Some(value),
            key_schema: self.key.schema.clone(),
            schema: self.value.schema.clone(),
        })
    }
}

impl SideTopics {
    pub(super) fn read(setup: &Setup, converter: Converter, prefix: &str) -> Self {
        let Setup { scope, context, .. } = setup;
        if context.destination == Destination::Files {
            KEYS.iter().for_each(|key| scope.refuse(key, "it makes a topic, so it needs the kafka handler"));
        }
        let (text, long) = (|| Type::String, || Type::Int(64));
        // No mask reaches into a statement's text, so it is sent only on request.
        let schema_changes = scope.flag(KEYS[0]).unwrap_or(false).then(|| {
            let layout = schema_change::Layout::new(prefix);
            (Channel::new(converter, prefix, schema_change::NAMES, layout.fields.clone()), layout)
        });
        let transactions = scope.flag(KEYS[1]).unwrap_or(false).then(|| {
            let counts =
                vec![Field::required("data_collection", text()), Field::required("event_count", long())];
            let item = Field::item(Type::versioned("event.collection", 1, &counts), true);
            let fields = vec![
                Field::required("status", text()),
                Field::required("id", text()),
                Field::optional("event_count", long()),
                Field::optional("data_collections", Type::list(&item)),
                Field::required("ts_ms", long()),
            ];
            let names = [
                &format!("{COMMON}.TransactionMetadataKey"),
                "id",
                &format!("{COMMON}.TransactionMetadataValue"),
            ];
            (
                Channel::new(converter, &format!("{prefix}.transaction"), names, fields),
                [vec![item], counts].concat(),
            )
        });
        let heartbeats = scope.duration(KEYS[2]).filter(|interval| !interval.is_zero()).map(|interval| {
            let names = [&format!("{COMMON}.ServerNameKey"), "serverName", &format!("{COMMON}.Heartbeat")];
            let fields = vec![Field::required("ts_ms", long())];
            (Channel::new(converter, &format!("__debezium-heartbeat.{prefix}"), names, fields), interval)
        });
        Self {
            options: setup.options.clone(),
            prefix: prefix.to_owned(),
            schema_changes,
            transactions,
            heartbeats,
        }
    }

    fn now_ms(&self) -> i64 {
        self.options.clock.now().0 / 1000
    }

    /// Debezium's connector for PostgreSQL has no such topic.
    pub fn schema_change(&self, ddl: &Operation) -> Result<Option<Extra>> {
        let wanted = self.schema_changes.as_ref().filter(|_| ddl.table.name.dbms == Dbms::Oracle);
        let message = |(channel, layout): &(Channel, schema_change::Layout)| {
            channel.message(ddl.database(), |writer| layout.write(ddl, self.now_ms(), writer))
        };
        wanted.map(message).transpose()
    }

    pub fn counts_events(&self) -> bool {
        self.transactions.is_some()
    }

    /// The name under which the table's events are counted.
    pub fn data_collection(operation: &Operation) -> String {
        let TableName { owner, name, dbms, .. } = &operation.table.name;
        match (dbms, operation.database()) {
            (Dbms::Postgres, _) | (_, "") => format!("{owner}.{name}"),
            (Dbms::Oracle, database) => format!("{database}.{owner}.{name}"),
        }
    }

    /// A transaction's beginning, or with its `counts` its end.
    pub fn boundary(
        &self,
        transaction: &Transaction,
        counts: Option<&BTreeMap<String, u64>>,
    ) -> Result<Option<Extra>> {
        let Some((channel, parts)) = &self.transactions else { return Ok(None) };
        let (id, fields) = (transaction_id(transaction), &channel.value_fields);
        let write = |writer: &mut Writer| {
            let total =
                counts.map_or(Datum::Null, |counts| Datum::Int(counts.values().sum::<u64>().cast_signed()));
            let status = if counts.is_some() { "END" } else { "BEGIN" };
            writer.fields(fields, [Datum::Text(status), Datum::Text(&id), total])?;
            match counts {
                None => writer.null(&fields[3])?,
                Some(counts) => writer.field(&fields[3], |writer| {
                    writer.list(counts.iter(), |writer, (table, count)| {
                        let data = [Datum::Text(table), Datum::Int(count.cast_signed())];
                        writer.field(&parts[0], |writer| {
                            writer.record(|writer| writer.fields(&parts[1..], data))
                        })
                    })
                })?,
            }
            writer.fields(&fields[4..], [Datum::Int(transaction.commit_time.0.div_euclid(1000))])
        };
        channel.message(&id, write).map(Some)
    }

    /// `None` unless one is due, so long after the last.
    pub fn heartbeat(&self, since_last: Option<Duration>) -> Result<Option<Extra>> {
        let due = self
            .heartbeats
            .as_ref()
            .filter(|(_, interval)| since_last.is_none_or(|since| since >= *interval));
        let message = |(channel, _): &(Channel, Duration)| {
            channel.message(&self.prefix, |writer| {
                writer.fields(&channel.value_fields, [Datum::Int(self.now_ms())])
            })
        };
        due.map(message).transpose()
    }
}

pub(super) fn transaction_id(transaction: &Transaction) -> String {
    match transaction.xid {
        TxId::Number(xid) => format!("{xid}:{}", transaction.commit_scn.0),
        xid => hex::encode(raw_xid(xid)),
    }
}
