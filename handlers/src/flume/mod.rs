//! `type=flume`: events for an agent's Avro source.
//!
//! Flume can store no position. A commit returns when the agent's channel has taken every event, and the group's
//! checkpoint follows it, so a crash repeats events. Each has its position in a header.

mod client_file;
mod rpc;

use std::sync::Arc;

use client_file::ClientFile;
pub use client_file::{check_rpc_client, is_for_rpc_client};
use foldhash::HashMap;
use params::{Findings, Scope};
use rpc::{Client, Event};
use trail::model::{TableDef, TableName, Transaction};
use trail::{Error, Kind, Position, Result};

use crate::format::{self, Destination, Encoder, Format, Mode, Schema};
use crate::{Context, Handler, Host, Occasion, Operation, Recovered, StoredPosition, TableId, Written};

const CLIENT_FILE: &str = "rpcClientPropertiesFile";
/// A transaction's event is split here, and so many bytes are sent without waiting for a whole batch.
const EVENT_BYTES: usize = 1 << 20;

pub(crate) fn build(
    scope: &Scope<'_>,
    context: &Context<'_>,
    findings: &mut Findings,
) -> Option<Box<dyn Handler>> {
    scope.no_effect("mode", "EventMapsTo says what an event holds");
    ["minGroupSize", "maxGroupSize"]
        .iter()
        .for_each(|key| scope.no_effect(key, "GROUPTRANSOPS and batch-size say what is sent together"));
    let mode = scope.choice("eventMapsTo", &[("op", Mode::Op), ("tx", Mode::Tx)]).unwrap_or(Mode::Op);
    let (host, root, group) =
        (context.host, context.root.clone(), context.host.group.as_deref().unwrap_or_default());
    let destination = Destination::Messages;
    let format = format::read(
        scope,
        &format::Context { root, home: &host.home, group, destination, mode, subjects_need_names: false },
    );
    let sends_schemas = scope.flag("propagateSchema").unwrap_or(false);
    let file = context.companion_file(
        scope,
        (CLIENT_FILE, "default-flume-rpc.properties"),
        "hosts=h1 and hosts.h1=HOST:PORT",
    );
    let file = file.map(|properties| {
        let file = ClientFile::read(&properties);
        findings.extend(properties.finish());
        file
    });
    let format = format?;
    if format.about().keyed {
        scope.reject("format", "its messages need keys, and events have none; use json or avro_op");
    }
    if !format.about().has_schema {
        scope.no_effect("propagateSchema", "this format has no schema");
    }
    let (client, plans, announced, has_shared, open, pending) = Default::default();
    Some(Box::new(Flume {
        file,
        format,
        mode,
        sends_schemas,
        host: host.clone(),
        client,
        plans,
        announced,
        has_shared,
        open,
        last: None,
        pending,
    }))
}

struct Flume {
    /// An error if there is no such file, which matters only at a start.
    file: Result<ClientFile>,
    format: Box<dyn Format>,
    mode: Mode,
    sends_schemas: bool,
    host: Host,
    client: Option<Client>,
    plans: Vec<Box<dyn Encoder>>,
    /// The definition whose schema was last sent for each table.
    announced: HashMap<TableName, TableId>,
    has_shared: bool,
    /// The event of the transaction that is being delivered.
    open: Option<Event>,
    /// The last record's position, and its number there. A key's update or a second `MAP` gives several.
    last: Option<(Position, u32)>,
    /// With their bytes.
    pending: (Vec<Event>, usize),
}

fn table_headers(table: &TableName) -> Vec<(&'static str, String)> {
    let schema: Vec<_> = table.catalog.iter().chain([&table.owner]).map(String::as_str).collect();
    vec![("SCHEMA_NAME", schema.join(".")), ("TABLE_NAME", table.name.clone())]
}

impl Flume {
    fn push(&mut self, event: Event) -> Result<()> {
        let (events, bytes) = &mut self.pending;
        *bytes += event.body.len();
        events.push(event);
        let batch_size = self.client.as_ref().map_or(1, |client| client.batch_size);
        if events.len() >= batch_size || *bytes >= EVENT_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (events, _) = std::mem::take(&mut self.pending);
        self.client.as_mut().expect("recover comes first").append(&events, &self.host)
    }

    fn close_event(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |event| self.push(event))
    }

    /// Sends the table's schema, unless it is the last that the table had.
    fn announce(&mut self, id: TableId, table: &TableName) -> Result<()> {
        let (last, schema) = (self.announced.get(table).copied(), self.plans[id.0].schema());
        if !self.sends_schemas || last == Some(id) {
            return Ok(());
        }
        self.announced.insert(table.clone(), id);
        let event = |schema: &Schema, mut headers: Vec<_>, is_wrapper: bool| {
            headers.extend([
                ("SCHEMA_EVENT", "TRUE".to_owned()),
                ("GENERIC_WRAPPER", is_wrapper.to_string().to_uppercase()),
            ]);
            Event { headers, body: schema.text.clone().into_bytes() }
        };
        let shared = self.format.shared_schema().filter(|_| !std::mem::replace(&mut self.has_shared, true));
        let own = schema.filter(|_| last.is_none_or(|last| self.plans[last.0].schema() != schema));
        let events = [
            shared.map(|schema| event(schema, Vec::new(), true)),
            own.map(|schema| event(schema, table_headers(table), false)),
        ];
        events.into_iter().flatten().try_for_each(|event| self.push(event))
    }

    /// The records that an operation becomes.
    fn encode(&mut self, operation: &Operation<'_>) -> Result<Vec<Vec<u8>>> {
        let (encoder, formatted) =
            (&mut self.plans[operation.table_id.0], format::Operation::from(operation));
        let halves = encoder.must_split(&formatted)?.then(|| operation.change.halves());
        let changes = halves.as_ref().map_or(std::slice::from_ref(operation.change), |halves| &halves[..]);
        let record = |change| {
            let mut body = Vec::new();
            encoder.encode(&formatted.with(change), &mut body).map(|()| body)
        };
        changes.iter().map(record).collect()
    }
}

impl Handler for Flume {
    fn describe(&self) -> String {
        format!("Flume {}", self.file.as_ref().map_or("?".to_owned(), |file| file.hosts.join(",")))
    }

    fn recover(&mut self) -> Result<Recovered> {
        self.client = Some(Client::connect(self.file.as_ref().map_err(Error::clone)?)?);
        tracing::info!("{}: {}", self.describe(), self.format.about().description);
        tracing::info!(
            "delivery to Flume is at least once, as an agent keeps no position: after a crash or an outage, events may be \
             repeated, with the same `pos`"
        );
        Ok(Recovered::NotKept)
    }

    fn define(&mut self, _: TableId, table: &Arc<TableDef>) -> Result<()> {
        self.format.plan(table).map(|encoder| self.plans.push(encoder))
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        if !self.format.carries(operation.change.op) {
            return Ok(Written::Passed);
        }
        let records = match self.encode(operation) {
            Ok(records) => records,
            Err(error) if error.kind() == Kind::Io => return Err(error),
            Err(error) => return Ok(Written::Rejected(error)),
        };
        self.announce(operation.table_id, &operation.table.name)?;
        let pos = || ("pos", operation.position.pos());
        for body in records {
            let index = self.last.filter(|last| last.0 == operation.position).map_or(0, |last| last.1 + 1);
            self.last = Some((operation.position, index));
            match self.mode {
                Mode::Op => self.push(Event {
                    headers: [
                        table_headers(&operation.table.name),
                        vec![pos(), ("index", index.to_string())],
                    ]
                    .concat(),
                    body,
                })?,
                Mode::Tx => self
                    .open
                    .get_or_insert_with(|| Event { headers: vec![pos()], body: Vec::new() })
                    .body
                    .extend(body),
            }
        }
        if self.open.as_ref().is_some_and(|event| event.body.len() >= EVENT_BYTES) {
            self.close_event()?;
        }
        Ok(Written::Taken)
    }

    fn end(&mut self, _: &Transaction) -> Result<()> {
        self.close_event()
    }

    fn commit(&mut self, reached: &StoredPosition, _: Occasion) -> Result<StoredPosition> {
        self.close_event()?;
        self.flush().map(|()| reached.clone())
    }
}
