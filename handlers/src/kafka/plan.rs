//! Turns one table's operations into keys, values and headers.

use std::sync::Arc;

use rdkafka::message::{Header, OwnedHeaders};
use trail::model::{Op, TableDef, Value};
use trail::{Error, Result};

use super::link::Message;
use super::order::Order;
use super::registry::PREFIX_BYTES;
use super::settings::{KeyUpdates, Settings};
use super::topics::{Topic, check_name, check_rendered_name};
use crate::format::{About, Encoder, EventOrder, Extra, Mode, Operation, PlannedMeta, Schema, WholeRow};
use crate::template::{KeyContent, KeyForm, Planned};

/// One message that is ready to go. Its buffers are reused.
#[derive(Default)]
pub struct Draft {
    /// Empty for the topic that the table has for all its changes.
    pub topic: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub has_key: bool,
    pub has_value: bool,
    pub headers: Option<OwnedHeaders>,
    /// Those of its key and its value, if they are not the table's.
    pub schemas: Option<[Option<Arc<Schema>>; 2]>,
}

impl Draft {
    /// `prefix` is the room that is left in front of a part that has a schema.
    pub fn fill(&mut self, extra: Extra, prefix: usize) -> Result<()> {
        if let Some(topic) = extra.topic {
            check_rendered_name(&topic)?;
            self.topic = topic.into_bytes();
        }
        let fill = |out: &mut Vec<u8>, bytes: Option<Vec<u8>>, schema: &Option<_>| {
            out.clear();
            out.resize(if schema.is_some() { prefix } else { 0 }, 0);
            bytes.map(|bytes| out.extend(bytes)).is_some()
        };
        self.has_key = fill(&mut self.key, extra.key, &extra.key_schema);
        self.has_value = fill(&mut self.value, extra.value, &extra.schema);
        self.schemas = Some([extra.key_schema, extra.schema]);
        Ok(())
    }

    /// Whether it holds a change's own record.
    pub fn is_event(&self) -> bool {
        self.has_value && self.schemas.is_none()
    }

    pub fn take_message(&mut self) -> Message<'_> {
        let (key, value) = (self.has_key.then_some(&*self.key), self.has_value.then_some(&*self.value));
        Message { partition: None, key, value, headers: self.headers.take() }
    }

    pub fn bytes(&mut self) -> usize {
        let message = self.take_message();
        let (bytes, headers) = (message.bytes(), message.headers);
        self.headers = headers;
        bytes
    }
}

/// All the messages of one operation, so that it is sent whole or not at all.
#[derive(Default)]
pub struct Drafts {
    all: Vec<Draft>,
    len: usize,
}

impl Drafts {
    pub fn as_mut(&mut self) -> &mut [Draft] {
        &mut self.all[..self.len]
    }

    fn next(&mut self) -> &mut Draft {
        self.len += 1;
        self.all.resize_with(self.all.len().max(self.len), Draft::default);
        &mut self.all[self.len - 1]
    }
}

pub struct Plan {
    pub table: Arc<TableDef>,
    pub encoder: Box<dyn Encoder>,
    pub topic: Planned,
    key: Key,
    converts_keys: bool,
    /// `None` for a null key.
    pub key_content: Option<KeyContent>,
    pub order: Order,
    headers: Option<PlannedMeta>,
    /// The room that is left in front of a value for its schema's id.
    prefix: usize,
    tombstones: Option<bool>,
    key_updates: KeyUpdates,
    /// The columns whose update takes a row to another key, and those that take it to another topic.
    key_columns: Vec<usize>,
    topic_columns: Vec<usize>,
    scratch: Vec<u8>,
    extras: Vec<Extra>,
}

enum Key {
    Null,
    Template(Planned),
    Format,
}

impl Plan {
    pub fn new(settings: &Settings, table: &Arc<TableDef>, has_registry: bool) -> Result<Self> {
        let key = match &settings.key {
            Some(template) if !template.is_null() => Key::Template(template.plan(table)?),
            None if settings.format.about().keyed && settings.mode == Mode::Op => Key::Format,
            _ => Key::Null,
        };
        let topic = settings.topic.plan(table)?;
        topic.constant().map(check_name).transpose()?;
        let key_content = match &key {
            Key::Null => None,
            Key::Template(template) => Some(template.key_content(table)),
            Key::Format => key_content_of_format(settings.format.about(), table),
        };
        let is_the_formats = |column: &usize| {
            settings.has_pk_handling
                && settings.key_updates == KeyUpdates::Unset
                && table.key.contains(column)
        };
        let key_columns = key_content
            .iter()
            .flat_map(|key| &key.columns)
            .copied()
            .filter(|column| !is_the_formats(column))
            .collect();
        Ok(Self {
            key_columns,
            converts_keys: settings.format.about().converts_keys,
            topic_columns: topic.key_content(table).columns,
            order: settings.partitioning.plan(table, key_content.as_ref()),
            key_content,
            table: Arc::clone(table),
            encoder: settings.format.plan(table)?,
            headers: settings.headers.as_ref().map(|headers| headers.plan(table)),
            prefix: if has_registry { PREFIX_BYTES } else { 0 },
            tombstones: settings.tombstones,
            key_updates: settings.key_updates,
            scratch: Default::default(),
            extras: Vec::new(),
            topic,
            key,
        })
    }

    /// Those whose ids begin its keys and its values, given a registry.
    pub fn schemas(&self) -> [Option<&Schema>; 2] {
        [
            self.encoder.key_schema().filter(|_| self.has_own_key() || self.converts_keys),
            self.encoder.schema(),
        ]
    }

    pub fn has_own_key(&self) -> bool {
        matches!(self.key, Key::Format)
    }

    /// Whether each row has a key of its own, which an update of the table's key takes it from.
    pub fn keys_rows(&self, settings: &Settings) -> bool {
        let is_split = !self.key_columns.is_empty() || self.has_own_key() || settings.format_splits;
        let identifies_row =
            |key: &KeyContent| key.identifies_row && !key.varies_by_change && !key.has_row_id;
        is_split
            && self.key_updates != KeyUpdates::Update
            && self.key_content.as_ref().is_some_and(identifies_row)
    }

    /// The name of the operation's topic, for a plan whose topic is not constant.
    pub fn topic_name(&self, operation: &Operation) -> Result<String> {
        let mut name = Vec::new();
        self.topic.render(operation, &mut name)?;
        let name = String::from_utf8_lossy(&name).into_owned();
        check_rendered_name(&name).map(|()| name)
    }

    /// An error concerns this operation alone.
    pub fn draft(&mut self, operation: &Operation, topic: &Topic, drafts: &mut Drafts) -> Result<()> {
        drafts.len = 0;
        if self.leaves_its_key(operation, topic)? || self.encoder.must_split(operation)? {
            // Consumers of a format with its own keys count on a tombstone for the key that a row has left.
            let has_tombstone =
                self.tombstones.or(topic.is_compacted) == Some(true) || matches!(self.key, Key::Format);
            return self.draft_halves(operation, has_tombstone, drafts);
        }
        self.draft_one(operation, self.tombstones == Some(true), drafts)
    }

    fn draft_halves(&mut self, update: &Operation, has_tombstone: bool, drafts: &mut Drafts) -> Result<()> {
        let [delete, insert] = update.change.halves();
        let next = |order: EventOrder| EventOrder { total: order.total + 1, in_table: order.in_table + 1 };
        let halves =
            [update.with(&delete), Operation { order: update.order.map(next), ..update.with(&insert) }];
        for (half, other) in halves.iter().zip(halves.iter().rev()) {
            let first = drafts.len;
            self.draft_one(half, has_tombstone, drafts)?;
            let header =
                if self.has_own_key() { self.encoder.key_header(half.change.op, other)? } else { None };
            let Some((key, value)) = header else { continue };
            for draft in &mut drafts.as_mut()[first..] {
                let headers = draft.headers.take().unwrap_or_default();
                draft.headers = Some(headers.insert(Header { key, value: Some(&value) }));
            }
        }
        Ok(())
    }

    fn draft_one(&mut self, operation: &Operation, has_tombstone: bool, drafts: &mut Drafts) -> Result<()> {
        let draft = drafts.next();
        self.address(operation, draft)?;
        draft.value.clear();
        draft
            .value
            .resize(if self.prefix > 0 && self.encoder.schema().is_some() { self.prefix } else { 0 }, 0);
        self.encoder.encode(operation, &mut draft.value)?;
        draft.has_value = true;
        if has_tombstone && draft.has_key && operation.change.op == Op::Delete {
            let tombstone = drafts.next();
            self.address(operation, tombstone)?;
            tombstone.has_value = false;
        }
        let mut extras = std::mem::take(&mut self.extras);
        self.encoder.extras(operation, &mut extras)?;
        for extra in extras.drain(..) {
            let draft = drafts.next();
            self.address(operation, draft)?;
            draft.fill(extra, self.prefix)?;
        }
        self.extras = extras;
        Ok(())
    }

    fn address(&mut self, operation: &Operation, draft: &mut Draft) -> Result<()> {
        draft.topic.clear();
        draft.schemas = None;
        if self.topic.constant().is_none() {
            self.topic.render(operation, &mut draft.topic)?;
            check_rendered_name(&String::from_utf8_lossy(&draft.topic))?;
        }
        draft.has_key = self.write_key(operation, &mut draft.key)?;
        let value = &mut self.scratch;
        draft.headers = self.headers.as_mut().map(|meta| {
            (0..meta.count()).fold(OwnedHeaders::new_with_capacity(meta.count()), |headers, field| {
                value.clear();
                meta.write(field, operation, value);
                headers
                    .insert(Header { key: meta.names().nth(field).unwrap_or_default(), value: Some(&*value) })
            })
        });
        Ok(())
    }

    fn write_key(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<bool> {
        out.clear();
        out.resize(if self.prefix > 0 && self.schemas()[0].is_some() { self.prefix } else { 0 }, 0);
        match &self.key {
            Key::Null => Ok(false),
            Key::Template(_)
                if self.key_content.as_ref().is_some_and(|key| key.has_row_id)
                    && operation.row().is_some()
                    && operation.row_id().is_empty() =>
            {
                Err(Error::data(
                    "the message's key needs the ROWID, and the source gave none for this change",
                )
                .hint("Export ROW_ID too, or name a key with KEYCOLS and use ${primaryKeys}."))
            }
            Key::Template(template) if self.converts_keys => {
                self.scratch.clear();
                template.render(operation, &mut self.scratch)?;
                self.encoder.convert_key(&String::from_utf8_lossy(&self.scratch), out).map(|()| true)
            }
            Key::Template(template) => template.render(operation, out).map(|()| true),
            Key::Format => self.encoder.encode_key(operation, out),
        }
    }

    /// Whether it is an update that must become a delete under its old key and an insert under its new one.
    fn leaves_its_key(&self, operation: &Operation, topic: &Topic) -> Result<bool> {
        let is_steady = self.key_content.as_ref().is_some_and(|key| !key.identifies_change);
        if operation.change.op != Op::Update || self.key_updates == KeyUpdates::Update || !is_steady {
            return Ok(false);
        }
        let is_compacted = topic.is_compacted == Some(true);
        let columns = || self.key_columns.iter().chain(self.topic_columns.iter().filter(|_| is_compacted));
        // One partition that keeps all its messages has the update in its order, and the row's other columns before it.
        let may_stay =
            self.key_updates == KeyUpdates::Unset && !is_compacted && self.order.has_one_partition(topic);
        let or_stay = |error: Error| {
            let hint = format!(
                "{} keyUpdateHandling=update sends it as one update, under its new key.",
                error.next_step().unwrap_or_default()
            );
            error.hint(hint)
        };
        let (before, after) =
            (operation.change.before.unwrap_or_default(), operation.change.after.unwrap_or_default());
        let is_unknown = |column: &&usize| {
            !operation.table.key.contains(column)
                && before.get(**column) == Value::Absent
                && after.get(**column) != Value::Absent
        };
        if let Some(column) = columns().find(is_unknown).filter(|_| !may_stay) {
            let error =
                Error::data("the update lacks its old value, so the row may be left under an old key")
                    .hint("Keep the old values: log the column, and remove IGNOREUPDATEBEFORES.");
            return Err(or_stay(operation.in_column(*column, error)));
        }
        let moves = operation.moves_row(&self.key_columns)
            || is_compacted && operation.moves_row(&self.topic_columns);
        if !moves || may_stay && operation.unlogged_columns().next().is_some() {
            return Ok(false);
        }
        self.encoder.check_whole_row(operation, WholeRow::ForInsert).map(|()| true).map_err(or_stay)
    }
}

/// What the key of a format that has its own is made of. `None` if it is null.
fn key_content_of_format(about: &About, table: &TableDef) -> Option<KeyContent> {
    if about.is_one_stream {
        return Some(KeyContent::default());
    }
    // As the key's schema spells it.
    let spelt = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = about
        .keys_name_their_table
        .then(|| format!("{}.{}\0", spelt(&table.name.owner), spelt(&table.name.name)));
    let prefix = name.unwrap_or_default();
    let key_content = KeyContent {
        form: KeyForm { prefix, ..KeyForm::default() },
        varies_by_row: true,
        identifies_row: true,
        ..KeyContent::default()
    };
    (!table.key.is_empty() || about.keys_by_row_id).then_some(key_content)
}
