//! Decides which file a change goes to, and when a file ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use trail::model::{TableDef, TableName, Transaction};
use trail::{Error, Kind, Result};

use super::framing::{Codec, Framing};
use super::ledger::{FileId, Ledger, Role, split_folder};
use super::open_file::OpenFile;
use super::records::Records;
use super::settings::Settings;
use super::to_parquet;
use crate::format::{self, Container, Encoder, Mode, Schema};
use crate::template::Planned;
use crate::{Handler, Occasion, Operation, Recovered, StoredPosition, TableId, Urgency, Written};

const BLOCK_BYTES: usize = 128 << 10;
/// For the blocks of all files together.
const BUFFERED_BYTES: usize = 16 << 20;
/// A SequenceFile's record holds a transaction, up to about this size.
const JOINED_BYTES: usize = 1 << 20;
/// Readers see nothing before a roll, so under load the disk is synced no more often than this.
const SYNC_PERIOD: Duration = Duration::from_millis(500);
/// File systems allow 255 bytes, and a number and a schema's suffix may be added.
const MAX_NAME_BYTES: usize = 230;

struct TablePlan {
    encoder: Box<dyn Encoder>,
    folder: Planned,
    name: Planned,
    /// Sets this table's files apart from those that the templates name alike.
    identity: Vec<u8>,
    is_announced: bool,
}

/// An open file, and what decides when it ends.
struct Partition {
    file: OpenFile,
    /// The definitions that have records in it.
    tables: Vec<(TableId, Arc<TableDef>)>,
    path: String,
    /// Files of schemas that are finished together with it.
    schemas: Vec<OpenFile>,
    /// The day, hour or minute in its path.
    period: Vec<u8>,
    /// The last transaction that wrote to it.
    transaction: u64,
}

pub(super) struct RollingWriter {
    settings: Settings,
    ledger: Ledger,
    /// Each is planned at its first change.
    tables: Vec<Option<TablePlan>>,
    /// The hasher is fixed, so that the same changes always give the same calls to the disk.
    open: std::collections::HashMap<Vec<u8>, Partition, FixedState>,
    /// They take no more records, and get their names at the next commit.
    ended: Vec<OpenFile>,
    /// The tables that have had a change.
    names: HashSet<TableName>,
    /// Since all blocks were last written.
    buffered: usize,
    transaction: u64,
    synced: Instant,
    records: Records,
    key: Vec<u8>,
    period: Vec<u8>,
    scratch: Vec<u8>,
}

impl RollingWriter {
    pub fn new(settings: Settings, ledger: Ledger) -> Self {
        let (tables, open, ended, names, buffered, transaction, records, key, period, scratch) =
            Default::default();
        let synced = ledger.disk.now();
        Self {
            settings,
            ledger,
            tables,
            open,
            ended,
            names,
            buffered,
            transaction,
            synced,
            records,
            key,
            period,
            scratch,
        }
    }

    fn plan(&self, id: TableId, table: &TableDef) -> Result<TablePlan> {
        let settings = &self.settings;
        let identity = match (settings.is_by_table, settings.rolls_on_new_definition) {
            (true, true) => id.0.to_le_bytes().to_vec(),
            (true, false) => table.name.to_string().into_bytes(),
            (false, _) => Vec::new(),
        };
        let (folder, name) = (settings.folder.plan(table)?, settings.name.plan(table)?);
        let encoder = settings.format.plan(table)?;
        if settings.container == Container::Parquet {
            let head = Framing::new(Container::Parquet, Codec::None, [0; 16]).head(encoder.schema());
            to_parquet::check(&head).map_err(|error| error.at(&table.name))?;
        }
        Ok(TablePlan { encoder, folder, name, identity, is_announced: false })
    }

    fn planned(&self, id: TableId) -> &TablePlan {
        self.tables[id.0].as_ref().expect("a table is planned before its change is placed")
    }

    /// Does all that can fail for this change alone, and touches no file. Gives the path of the file
    /// that must be begun for it, if any.
    fn prepare(&mut self, id: TableId, operation: &format::Operation) -> Result<Option<String>> {
        if self.tables[id.0].is_none() {
            self.tables[id.0] = Some(self.plan(id, operation.table)?);
        }
        let Self { tables, records, key, period, settings, .. } = self;
        let plan = tables[id.0].as_mut().expect("it was just planned");
        records.encode(&mut *plan.encoder, operation)?;
        key.clone_from(&plan.identity);
        period.clear();
        plan.folder.partition(operation, key, period)?;
        plan.name.partition(operation, key, period)?;

        let has_room = |open: &Partition| {
            open.file.size() + records.bytes.len() as u64 <= settings.max_size
                || (settings.mode == Mode::Tx && open.transaction == self.transaction)
        };
        let is_current = |open: &Partition| {
            plan.is_announced || !settings.rolls_on_new_definition || !open.has_older(operation.table)
        };
        if self.open.get(key).is_some_and(|open| open.period == *period && has_room(open) && is_current(open))
        {
            return Ok(None);
        }
        let mut name = Vec::new();
        plan.name.render(operation, &mut name)?;
        let name = String::from_utf8_lossy(&name);
        let suffix = if name.ends_with(settings.suffix) { "" } else { settings.suffix };
        path_in(&plan.folder, operation, &format!("{name}{suffix}")).map(Some)
    }

    /// At a definition's first change, the files of the one before end, and its schema is published.
    fn announce(&mut self, id: TableId, operation: &format::Operation) -> Result<()> {
        if !self.names.insert(operation.table.name.clone()) && self.settings.rolls_on_new_definition {
            self.end_files(|open| open.has_older(operation.table));
        }
        if let Some(folder) = &self.settings.schema_folder {
            let folder = folder.plan(operation.table)?;
            for schema in self.schemas_of(id) {
                let file = self.schema_file(
                    path_in(&folder, operation, &schema.file_name())?,
                    &schema,
                    Role::Schema,
                )?;
                self.ended.push(file);
            }
        }
        self.tables[id.0].iter_mut().for_each(|plan| plan.is_announced = true);
        Ok(())
    }

    fn schemas_of(&self, id: TableId) -> Vec<Schema> {
        let own = self.planned(id).encoder.schema();
        own.into_iter().chain(self.settings.format.shared_schema()).cloned().collect()
    }

    fn schema_file(&mut self, path: String, schema: &Schema, role: Role) -> Result<OpenFile> {
        let id = FileId(self.ledger.disk.random_id()?);
        let spool = self.ledger.begin(id, path, role)?;
        let framing = Framing::new(Container::None, Codec::None, id.0);
        self.buffered += schema.text.len();
        Ok(OpenFile::new(id, spool, framing, schema.text.clone().into(), self.ledger.disk.now()))
    }

    fn begin_file(&mut self, table: TableId, path: String) -> Result<()> {
        let key = self.key.clone();
        self.ended.extend(self.open.remove(&key).into_iter().flat_map(Partition::into_files));
        // Else tables that change in turn would each end another's file.
        let one_each = if self.settings.is_by_table { self.names.len() } else { 0 };
        if self.open.len() >= self.settings.max_open.max(one_each) {
            self.end_stalest_files();
        }
        let id = FileId(self.ledger.disk.random_id()?);
        let framing = Framing::new(self.settings.container, self.settings.codec, id.0);
        let head = framing.head(self.planned(table).encoder.schema());
        let role = if self.settings.container == Container::Parquet { Role::Parquet } else { Role::Data };
        let spool = self.ledger.begin(id, path.clone(), role)?;
        self.buffered += head.len();
        let file = OpenFile::new(id, spool, framing, head, self.ledger.disk.now());
        let (tables, schemas, period) = (Vec::new(), Vec::new(), self.period.clone());
        self.open.insert(key, Partition { file, tables, path, schemas, period, transaction: 0 });
        Ok(())
    }

    /// Notes that the open file holds this definition, and puts the schema beside it.
    fn admit(&mut self, id: TableId, table: &Arc<TableDef>) -> Result<()> {
        let mut files = Vec::new();
        let open = &self.open[&self.key];
        let (folder, role) = (split_folder(&open.path).0.to_owned(), Role::SchemaOf(open.file.id));
        // The shared schema comes second, and only once.
        let count = if !self.settings.has_schema_beside {
            0
        } else if open.tables.is_empty() {
            2
        } else {
            1
        };
        for (index, schema) in self.schemas_of(id).iter().enumerate().take(count) {
            let is_own = self.settings.is_by_table && index == 0;
            let name = if is_own { schema.extension().to_owned() } else { schema.file_name() };
            files.push(self.schema_file(format!("{folder}{name}"), schema, role)?);
        }
        let open = self.open.get_mut(&self.key).expect("its file is open");
        open.tables.push((id, table.clone()));
        open.schemas.extend(files);
        Ok(())
    }

    fn end_files(&mut self, mut is_due: impl FnMut(&Partition) -> bool) {
        self.ended
            .extend(self.open.extract_if(|_, open| is_due(open)).flat_map(|(_, open)| open.into_files()));
    }

    /// A tenth at once, since finishing files costs two saves of the ledger however many they are.
    fn end_stalest_files(&mut self) {
        let mut files: Vec<_> = self.open.values().map(|open| (open.transaction, open.file.id)).collect();
        files.sort_by_key(|(transaction, _)| *transaction);
        let stalest: HashSet<_> = files.iter().take(files.len().div_ceil(10)).map(|(_, id)| *id).collect();
        self.end_files(|open| stalest.contains(&open.file.id));
    }

    fn write_blocks(&mut self) -> Result<()> {
        let Self { ledger, open, ended, scratch, buffered, .. } = self;
        ledger.make_spools()?;
        *buffered = 0;
        let mut files = open.values_mut().flat_map(Partition::files).chain(ended);
        files.try_for_each(|file| file.release(&*ledger.disk, scratch))
    }

    fn is_due(settings: &Settings, open: &Partition, now: Instant) -> bool {
        let file = &open.file;
        let is_quiet = file.is_synced && file.block.bytes.is_empty();
        file.size() >= settings.max_size
            || settings.max_age.is_some_and(|age| now - file.opened >= age)
            || settings.max_pause.is_some_and(|pause| is_quiet && now - file.active >= pause)
    }

    /// Makes all that was written durable, together with `reached`.
    fn sync(&mut self, reached: &StoredPosition) -> Result<()> {
        self.write_blocks()?;
        let Self { ledger, open, ended, .. } = self;
        let mut grown = HashMap::default();
        for file in open.values_mut().flat_map(Partition::files).chain(ended) {
            if file.sync(&*ledger.disk)? {
                grown.insert(file.id, (file.len, file.framing.tail()));
            }
        }
        self.synced = ledger.disk.now();
        if grown.is_empty() && ledger.state.position.as_ref() == Some(reached) {
            return Ok(());
        }
        for listed in &mut ledger.state.files {
            if let Some(now) = grown.remove(&listed.id) {
                (listed.len, listed.tail) = now;
            }
        }
        ledger.state.position = Some(reached.clone());
        ledger.save()
    }
}

impl Partition {
    fn files(&mut self) -> impl Iterator<Item = &mut OpenFile> {
        self.schemas.iter_mut().chain([&mut self.file])
    }

    fn into_files(self) -> impl Iterator<Item = OpenFile> {
        self.schemas.into_iter().chain([self.file])
    }

    /// Whether it holds records of another definition of that table.
    fn has_older(&self, table: &TableDef) -> bool {
        self.tables.iter().any(|(_, other)| other.name == table.name && **other != *table)
    }
}

fn path_in(folder: &Planned, operation: &format::Operation, name: &str) -> Result<String> {
    let mut rendered = Vec::new();
    folder.render(operation, &mut rendered)?;
    let folder = String::from_utf8_lossy(&rendered);
    let steps: Vec<_> =
        folder.split('/').chain(name.split('/')).filter(|step| !matches!(*step, "" | ".")).collect();
    let path = format!("{}{}", if folder.starts_with('/') { "/" } else { "" }, steps.join("/"));
    let is_nameless = matches!(split_folder(name).1, "" | "." | "..");
    if is_nameless || steps.iter().any(|step| step.len() > MAX_NAME_BYTES) {
        let cause = if is_nameless {
            "has no file name".into()
        } else {
            format!("has a step of more than {MAX_NAME_BYTES} bytes")
        };
        return Err(Error::data(format!("the path `{path}` {cause}"))
            .hint("Change pathMappingTemplate or fileNameMappingTemplate."));
    }
    Ok(path)
}

impl Handler for RollingWriter {
    fn describe(&self) -> String {
        self.ledger.store.describe(&self.settings.folder_text)
    }

    fn destination(&self) -> String {
        self.settings.folder_text.clone()
    }

    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        self.ledger.local_state()?;
        Ok(self.ledger.read_receipt()?.and_then(|receipt| receipt.position))
    }

    fn recover(&mut self) -> Result<Recovered> {
        self.ledger.recover(&super::receipt::folder_above(&self.settings.folder_text))?;
        let about = self.settings.format.about();
        let is_converted =
            self.settings.container == Container::Parquet && about.container != Container::Parquet;
        tracing::info!(
            "{}: {}{}",
            self.describe(),
            if is_converted { "Parquet from " } else { "" },
            about.description
        );
        if self.settings.max_age.or(self.settings.max_pause).is_none() && self.ledger.file.is_some() {
            tracing::info!(
                "{}: a file appears when it is full or the replicat stops; fileRollInterval makes it sooner",
                self.describe()
            );
        }
        Ok(self.ledger.state.position.clone().map_or(Recovered::Nothing, Recovered::At))
    }

    fn resume(&mut self, from: &StoredPosition) -> Result<()> {
        self.sync(from)
    }

    fn define(&mut self, id: TableId, _table: &Arc<TableDef>) -> Result<()> {
        self.tables.resize_with(self.tables.len().max(id.0 + 1), || None);
        Ok(())
    }

    fn is_applied_by_key(&self, _id: TableId) -> bool {
        self.settings.format.about().is_read_by_key
    }

    fn may_split(&self, insert: &Operation<'_>) -> bool {
        format::Operation::from(insert).unlogged_columns().next().is_none()
    }

    fn begin(&mut self, _transaction: &Transaction) -> Result<()> {
        self.transaction += 1;
        Ok(())
    }

    fn write(&mut self, given: &Operation<'_>) -> Result<Written> {
        let (id, operation) = (given.table_id, format::Operation::from(given));
        if !self.settings.format.carries(operation.change.op) {
            return Ok(Written::Passed);
        }
        let new_path = match self.prepare(id, &operation) {
            Err(error) if error.kind() == Kind::Data => return Ok(Written::Rejected(error)),
            other => other?,
        };
        if !self.planned(id).is_announced {
            self.announce(id, &operation)?;
        }
        if let Some(path) = new_path {
            self.begin_file(id, path)?;
        }
        let mut open = self.open.get_mut(&self.key).expect("its file is open");
        if !open.tables.iter().any(|(known, _)| *known == id) {
            self.admit(id, given.table)?;
            open = self.open.get_mut(&self.key).expect("its file is open");
        }

        // As Flume stores them, a SequenceFile's records are whole messages.
        let is_joined = self.settings.mode == Mode::Tx && self.settings.container == Container::Sequence;
        let joins = is_joined && open.transaction == self.transaction;
        open.transaction = self.transaction;
        if open.file.block.bytes.len() >= if joins { JOINED_BYTES } else { BLOCK_BYTES } {
            self.ledger.make_spools()?;
            open.file.flush(&*self.ledger.disk, &mut self.scratch)?;
        }
        for (index, record) in self.records.iter().enumerate() {
            open.file.block.push(record, joins || (is_joined && index > 0));
        }
        self.buffered += self.records.bytes.len();
        // A transaction that is one record is not cut for this until it is large itself.
        if self.buffered >= BUFFERED_BYTES * if is_joined && !given.is_last { 2 } else { 1 } {
            self.write_blocks()?;
        }
        Ok(Written::Taken)
    }

    fn urgency(&self) -> Urgency {
        if self.ended.is_empty() { Urgency::Normal } else { Urgency::Soon }
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition> {
        let is_last = matches!(occasion, Occasion::Stop | Occasion::Finish);
        let now = self.ledger.disk.now();
        let due = self.open.extract_if(|_, open| is_last || Self::is_due(&self.settings, open, now));
        self.ended.extend(due.flat_map(|(_, open)| open.into_files()));
        let may_wait =
            occasion == Occasion::Group && self.ended.is_empty() && now - self.synced < SYNC_PERIOD;
        if let Some(durable) = self.ledger.state.position.as_ref().filter(|_| may_wait) {
            return Ok(durable.clone());
        }
        self.sync(reached)?;
        let ended: Vec<_> = self.ended.drain(..).map(|file| file.id).collect();
        self.ledger.publish(&ended)?;
        Ok(reached.clone())
    }
}
