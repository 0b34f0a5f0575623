//! Turns a finished Avro container into a Parquet file.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema as ArrowSchema, SchemaRef};
use memchr::memmem;
use parquet::arrow::ArrowWriter;
use serde_json::Value as Json;
use trail::disk::{Access, Disk, DiskFile};
use trail::{Error, IoContext, Kind, Result};

use crate::format::avro::parquet::COLUMN_NAMES;
use crate::lake::ParquetOptions;

/// The spool is decoded in pieces of whole blocks, so that rows with large values make no large batch.
const PIECE_BYTES: usize = 2 << 20;
const BATCH_ROWS: usize = 4096;
/// No reader of Parquet that we know has more.
const DECIMAL_DIGITS: u8 = 38;

/// Fails for a container's `head` whose schema Parquet cannot hold. Later the position has passed the file's changes.
pub(super) fn check(head: &[u8]) -> Result<()> {
    let refusal = |cause: &dyn std::fmt::Display| {
        Error::data(format!("the table cannot be written as Parquet: {cause}"))
            .hint(format!("If a decimal has more than {DECIMAL_DIGITS} digits, set format.maxDecimalPrecision={DECIMAL_DIGITS}. Or use format=parquet, with no event handler."))
    };
    let schema = schema_of(head).map_err(|cause| refusal(&cause))?;
    if schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Decimal256(..))) {
        return Err(refusal(&"a decimal is too wide"));
    }
    ArrowWriter::try_new(io::sink(), schema, None).map(drop).map_err(|cause| refusal(&cause))
}

/// Makes `to` anew, and syncs it. `marker` follows the head and each block of the spool.
pub(super) fn convert(
    disk: &dyn Disk,
    (spool, marker): (&Path, [u8; 16]),
    to: &Path,
    options: &ParquetOptions,
) -> Result<()> {
    let undecodable = |cause: ArrowError| {
        Error::damaged(format!("{} cannot be read: {cause}", spool.display()))
            .hint("Restore it, and start again.")
    };
    let unwritable = |cause| {
        Error::new(Kind::Io, format!("cannot write {}: {cause}", to.display()))
            .hint("Make room there, and start again.")
    };
    let mut pieces = Pieces {
        file: disk.open(spool, Access::Read).doing("open", spool)?,
        offset: 0,
        rest: Vec::new(),
        marker,
    };
    let head = pieces.next(memmem::find).doing("read", spool)?;
    let schema = schema_of(&head).map_err(undecodable)?;
    let mut output = Appender { file: disk.open(to, Access::Create).doing("create", to)?, len: 0 };
    let buffered = BufWriter::with_capacity(1 << 20, &mut output);
    let mut writer = ArrowWriter::try_new_with_options(buffered, schema.clone(), options.for_writer())
        .map_err(unwritable)?;
    std::thread::scope(|scope| {
        let (sender, batches) = sync_channel(4);
        let (head, schema) = (&head, &schema);
        scope.spawn(move || {
            let mut decode = || loop {
                let piece = pieces.next(memmem::rfind).doing("read", spool)?;
                if piece.is_empty() {
                    return Ok(());
                }
                let reader = ReaderBuilder::new().with_batch_size(BATCH_ROWS).build(head.chain(&piece[..]));
                for batch in reader.map_err(undecodable)? {
                    let batch = batch.and_then(|batch| renamed(&batch, schema)).map_err(undecodable)?;
                    if sender.send(Ok(batch)).is_err() {
                        return Ok(());
                    }
                }
            };
            // If nobody listens, the writer has an error of its own.
            decode().unwrap_or_else(|error| drop(sender.send(Err(error))));
        });
        batches
            .into_iter()
            .try_for_each(|batch: Result<RecordBatch>| writer.write(&batch?).map_err(unwritable))
    })?;
    writer.into_inner().map_err(unwritable)?.flush().doing("write", to)?;
    output.file.sync().doing("sync", to)
}

struct Pieces {
    file: Box<dyn DiskFile>,
    offset: u64,
    rest: Vec<u8>,
    marker: [u8; 16],
}

impl Pieces {
    /// Up to the end of the marker that `find` chooses. Empty at the end of the file.
    fn next(&mut self, find: fn(&[u8], &[u8]) -> Option<usize>) -> io::Result<Vec<u8>> {
        loop {
            if let Some(at) = find(&self.rest, &self.marker) {
                let rest = self.rest.split_off(at + self.marker.len());
                return Ok(std::mem::replace(&mut self.rest, rest));
            }
            let held = self.rest.len();
            self.rest.resize(held + PIECE_BYTES.max(held), 0);
            let count = self.file.read_at(self.offset, &mut self.rest[held..])?;
            self.rest.truncate(held + count);
            self.offset += count as u64;
            if count == 0 {
                return if held == 0 {
                    Ok(Vec::new())
                } else {
                    Err(io::Error::other("it ends inside a block"))
                };
            }
        }
    }
}

struct Appender {
    file: Box<dyn DiskFile>,
    len: u64,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(self.len, bytes)?;
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The Parquet file's.
fn schema_of(head: &[u8]) -> Result<SchemaRef, ArrowError> {
    fn rename(fields: &Fields, names: &Json) -> Fields {
        let each = fields.iter().map(|field| {
            let kind = match field.data_type() {
                DataType::Struct(inner) => DataType::Struct(rename(inner, names)),
                kind => kind.clone(),
            };
            Field::new(names[field.name()].as_str().unwrap_or(field.name()), kind, field.is_nullable())
        });
        each.collect()
    }
    let reader = ReaderBuilder::new().build(head)?;
    let avro: Json = serde_json::from_slice(reader.avro_header().get("avro.schema").unwrap_or_default())
        .map_err(|cause| ArrowError::ExternalError(cause.into()))?;
    Ok(Arc::new(ArrowSchema::new(rename(reader.schema().fields(), &avro[COLUMN_NAMES]))))
}

fn renamed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let column = |(array, field): (&ArrayRef, &Arc<Field>)| match (array.as_struct_opt(), field.data_type()) {
        (Some(image), DataType::Struct(fields)) => {
            let (_, columns, nulls) = image.clone().into_parts();
            StructArray::try_new(fields.clone(), columns, nulls).map(|image| Arc::new(image) as ArrayRef)
        }
        _ => Ok(array.clone()),
    };
    let columns = batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )
}
