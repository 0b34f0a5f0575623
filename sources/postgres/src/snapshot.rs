//! Reads tables as they were at one position of the log, in ranges of pages and on several connections.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};

use groups::Stop;
use params::SnapshotSettings;
use pg::Server;
use pg::text::{Reader, Scratch};
use trail::model::{Row, RowBuf, RowList, TableDef, UtcTime, Value};
use trail::sql::{literal, quoted};
use trail::{Error, Result};

use crate::catalog::{self, Description, Leaf};
use crate::lsn::Lsn;
use crate::pgoutput::Oid;
use crate::wire::{self, Answer, Connection, Failure, Purpose, STOP_CHECK};

const BATCH_BYTES: usize = 256 << 10;
/// How far each connection reads ahead.
const QUEUED_BATCHES: usize = 8;
/// For a table that has never been analysed.
const USUAL_ROWS_A_PAGE: f64 = 50.0;

/// It has each commit before its position, and no other.
pub struct Snapshot {
    pub position: Lsn,
    pub time: UtcTime,
    /// Its transaction keeps the snapshot alive, and sees the catalog as it was.
    pub connection: Connection,
    name: String,
}

fn open_in(server: &Server, stop: &Stop, snapshot: &str) -> Result<Connection, Failure> {
    let mut connection = Connection::open(server, Purpose::Queries, stop)?;
    connection.run(&format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT {}",
        literal(snapshot)
    ))?;
    Ok(connection)
}

impl Snapshot {
    /// Takes over what a new slot has exported.
    pub fn import(server: &Server, stop: &Stop, (position, exported): (Lsn, String)) -> Result<Self> {
        let mut connection = open_in(server, stop, &exported)?;
        let row =
            connection.one("SELECT pg_export_snapshot(), (extract(epoch FROM now()) * 1000000)::int8")?;
        Ok(Self { position, time: UtcTime(row.get(1)?), connection, name: row.get(0)? })
    }
}

/// Its first page, and but for a leaf's last range the page after it.
type Range<'a> = (&'a Leaf, u64, Option<u64>);

/// One table to read.
pub struct Load<'a> {
    table: &'a Description,
    readers: Vec<Reader>,
    /// For each leaf: its pages, and those of one query.
    sizes: Vec<(u64, u64)>,
}

impl<'a> Load<'a> {
    pub fn plan(
        catalog: &mut Connection,
        tables: &[(&'a Description, &TableDef)],
        batch_rows: u32,
    ) -> Result<Vec<Self>> {
        let leaves = catalog::array(tables.iter().flat_map(|(table, _)| &table.leaves).map(|leaf| leaf.oid));
        let query = |pages| {
            format!(
                "SELECT oid, coalesce({pages}, 0), reltuples / nullif(relpages, 0) FROM pg_class WHERE oid = ANY ({leaves})"
            )
        };
        // The last range has no end, so an old figure does if a table is locked.
        let rows = match catalog.rows(&query("pg_relation_size(oid) / current_setting('block_size')::int8")) {
            Err(failure) if failure.is(Failure::LOCK_TIMEOUT) => catalog.rows(&query("relpages"))?,
            rows => rows?,
        };
        let size = |row: &wire::Row| {
            let density = row.optional::<f64>(2)?.filter(|rows| *rows >= 1.0).unwrap_or(USUAL_ROWS_A_PAGE);
            Ok((row.get(0)?, (row.get(1)?, (f64::from(batch_rows) / density).ceil() as u64)))
        };
        let sizes = rows.iter().map(size).collect::<Result<foldhash::HashMap<Oid, (u64, u64)>>>()?;
        let load = |(table, def): &(&'a Description, &TableDef)| Self {
            table,
            readers: def.columns.iter().map(Reader::of).collect(),
            sizes: table.leaves.iter().map(|leaf| sizes.get(&leaf.oid).copied().unwrap_or((0, 1))).collect(),
        };
        Ok(tables.iter().map(load).collect())
    }

    pub fn range_count(&self) -> usize {
        self.ranges().count()
    }

    fn ranges(&self) -> impl Iterator<Item = Range<'_>> {
        self.table.leaves.iter().zip(&self.sizes).flat_map(|(leaf, &(pages, step))| {
            (0..pages.max(1))
                .step_by(step as usize)
                .map(move |first| (leaf, first, Some(first + step).filter(|end| *end < pages)))
        })
    }

    fn query(&self, (leaf, first, end): Range<'_>) -> String {
        let columns: Vec<_> = self.table.columns.iter().map(|column| quoted(&column.name)).collect();
        // The answer names its table only if it has a field.
        let columns = if columns.is_empty() { "ctid".to_owned() } else { columns.join(", ") };
        let below = end.map(|end| format!(" AND ctid < '({end},0)'")).unwrap_or_default();
        // Going back to the savepoint frees the lock, so that the application's DDL waits for one range at most.
        format!(
            "SELECT {columns} FROM ONLY {} WHERE ctid >= '({first},0)'{below}; ROLLBACK TO unlocked",
            leaf.sql()
        )
    }

    /// The numbers of the columns, as of the connection's snapshot. A partition has its own.
    fn column_numbers(&self, connection: &mut Connection, leaf: &Leaf) -> Result<Vec<i16>, Failure> {
        if leaf.oid == self.table.oid {
            return Ok(self.table.columns.iter().map(|column| column.number).collect());
        }
        let rows = connection
            .rows(&format!("SELECT attname, attnum FROM pg_attribute WHERE attrelid = {}", leaf.oid))?;
        let numbers = rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
        let numbers = numbers.collect::<Result<foldhash::HashMap<String, i16>>>()?;
        self.table
            .columns
            .iter()
            .map(|column| numbers.get(&column.name).copied().ok_or_else(Failure::renamed))
            .collect()
    }
}

enum Message {
    Rows(RowList, usize),
    /// The end of a range.
    End(Result<(), Failure>),
}

/// The rows of the loads, in their order. Range `n` is read by connection `n` modulo their number.
pub struct Reading<'a> {
    queues: Vec<Receiver<Message>>,
    next: usize,
    stop: &'a Stop,
    /// The loads before this one are wanted no more.
    current: &'a AtomicUsize,
}

impl Reading<'_> {
    /// Gives `take` the rows of the next range, or until it fails.
    pub fn range(&mut self, mut take: impl FnMut(Row<'_>) -> Result<()>) -> Result<(), Failure> {
        let queue = &self.queues[self.next % self.queues.len()];
        loop {
            match queue.recv_timeout(STOP_CHECK) {
                _ if self.stop.is_requested() => {
                    return Err(Error::unreachable("the group is stopping").into());
                }
                Ok(Message::Rows(rows, count)) => (0..count).try_for_each(|index| take(rows.get(index)))?,
                Ok(Message::End(outcome)) => {
                    self.next += 1;
                    return outcome;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::unreachable("a snapshot's connection has ended").into());
                }
            }
        }
    }

    /// Passes over this many ranges, which are the rest of the load with that index.
    pub fn give_up(&mut self, load: usize, ranges: usize) -> Result<()> {
        self.current.store(load + 1, Ordering::Relaxed);
        (0..ranges).try_for_each(|_| {
            self.range(|_| Ok(()))
                .or_else(|failure| if failure.is_refusal() { Ok(()) } else { Err(failure.into()) })
        })
    }
}

/// Reads ahead of `consume`.
pub fn read<T>(
    (server, stop, snapshot): (&Server, &Stop, &Snapshot),
    loads: &[Load<'_>],
    settings: SnapshotSettings,
    consume: impl FnOnce(Reading<'_>) -> Result<T>,
) -> Result<T> {
    let count = settings.threads.min(loads.iter().map(Load::range_count).sum());
    let open = |_| {
        let mut connection = open_in(server, stop, &snapshot.name)?;
        connection
            .run("SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0; SAVEPOINT unlocked")
            .map(|()| connection)
    };
    let (connections, current) =
        ((0..count).map(open).collect::<Result<Vec<_>, Failure>>()?, &AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let start = |(number, mut connection): (usize, Connection)| {
            let (sender, queue) = sync_channel(QUEUED_BATCHES);
            scope.spawn(move || {
                let ranges = loads
                    .iter()
                    .enumerate()
                    .flat_map(|(index, load)| load.ranges().map(move |range| (index, load, range)));
                for (index, load, range) in ranges.skip(number).step_by(count) {
                    let is_wanted = index >= current.load(Ordering::Relaxed);
                    let outcome =
                        if is_wanted { read_range(&mut connection, load, range, &sender) } else { Ok(()) };
                    let goes_on = outcome.as_ref().err().is_none_or(|failure| {
                        failure.is_refusal() && connection.run("ROLLBACK TO unlocked").is_ok()
                    });
                    if sender.send(Message::End(outcome)).is_err() || !goes_on {
                        return;
                    }
                }
            });
            queue
        };
        consume(Reading {
            queues: connections.into_iter().enumerate().map(start).collect(),
            next: 0,
            stop,
            current,
        })
    })
}

fn read_range(
    connection: &mut Connection,
    load: &Load<'_>,
    range: Range<'_>,
    sender: &SyncSender<Message>,
) -> Result<(), Failure> {
    let (mut batch, mut row, scratch) = ((RowList::default(), 0), RowBuf::default(), &mut Scratch::default());
    let send = |(rows, count)| {
        sender
            .send(Message::Rows(rows, count))
            .map_err(|_| Error::unreachable("the snapshot has been given up"))
    };
    let (leaf, numbers) = (range.0.oid, load.column_numbers(connection, range.0)?);
    // The rest of the answer is passed over, since the connection must live to load the other tables.
    let mut failure = None;
    connection.query(&load.query(range), |answer| match answer {
        // Names are looked up in today's catalog, where others may have them for just this range.
        Answer::RowDescription(body) => {
            let origins = wire::origins(body)?;
            let is_same = origins.iter().all(|(table, _)| *table == leaf)
                && origins.iter().zip(&numbers).all(|((_, found), wanted)| found == wanted);
            failure = (!is_same).then(Failure::renamed);
            Ok(())
        }
        Answer::DataRow(_) if failure.is_some() => Ok(()),
        Answer::DataRow(body) => {
            row.clear();
            for (field, reader) in wire::fields(body).zip(&load.readers) {
                let Some(value) = field?.map_or(Some(Value::Null), |text| reader.read(text, scratch)) else {
                    failure = Some(Failure::misfit());
                    return Ok(());
                };
                row.push(value);
            }
            batch.1 = batch.0.push(row.as_row()) + 1;
            if batch.0.heap_bytes() < BATCH_BYTES { Ok(()) } else { send(std::mem::take(&mut batch)) }
        }
    })?;
    failure.map_or_else(|| Ok(send(batch)?), Err)
}

/// Whether a query of the table gives what the snapshot has. After a truncate or a rewrite it would give no rows, and
/// after a renaming perhaps another column's.
pub fn is_readable(then: &Description, now: &Description) -> bool {
    let has_column = |old: &catalog::Attribute| {
        now.column(old.number).is_some_and(|new| {
            (&new.name, new.type_oid, new.modifier) == (&old.name, old.type_oid, old.modifier)
        })
    };
    let has_leaf = |old: &Leaf| {
        now.leaf(old.oid)
            .is_some_and(|new| (&new.schema, &new.name, new.file) == (&old.schema, &old.name, old.file))
    };
    let is_respelt = now.types.iter().any(|kind| {
        catalog::Types(&then.types).get(kind.oid).is_some_and(|old| kind.respells_values_of(old))
    });
    then.columns.iter().all(has_column) && then.leaves.iter().all(has_leaf) && !is_respelt
}
