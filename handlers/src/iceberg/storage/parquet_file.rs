//! Writes rows to a Parquet file, with the statistics that its manifest entry needs, and reads chosen ones back.

use std::collections::HashMap;
use std::io::BufWriter;
use std::sync::Arc;

use arrow_schema::Schema as ArrowSchema;
use iceberg::spec::DataFile;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Datum};
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder};
use parquet::file::statistics::Statistics;
use roaring::RoaringBitmap;
use trail::model::{Row, RowBuf, Value};
use trail::{Error, Kind, Result};

use super::{Partition, unreadable};
use crate::iceberg::cells::{self, ColumnReader, Field};
use crate::iceberg::warehouse::{NewFile, Warehouse};
use crate::lake::{ColumnType, ParquetOptions};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;
/// As in Iceberg for Java, later columns have no statistics in the manifests.
const MEASURED_COLUMNS: usize = 100;

pub struct Writer {
    writer: ArrowWriter<BufWriter<NewFile>>,
    location: String,
    fields: Arc<[Field]>,
    schema: Arc<ArrowSchema>,
    pub partition: Partition,
    pub rows: u32,
}

fn unwritable(location: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Io, format!("cannot write {location}: {cause}"))
        .hint("Make room there, or for a bucket in dirtmp, and start again.")
}

impl Writer {
    pub fn new(
        file: NewFile,
        fields: Arc<[Field]>,
        partition: Partition,
        options: &ParquetOptions,
    ) -> Result<Self> {
        let (location, schema) = (file.location.clone(), cells::arrow_schema(&fields));
        let writer = ArrowWriter::try_new_with_options(
            BufWriter::with_capacity(256 << 10, file),
            schema.clone(),
            options.for_writer(),
        );
        Ok(Self {
            writer: writer.map_err(|cause| unwritable(&location, cause))?,
            location,
            fields,
            schema,
            partition,
            rows: 0,
        })
    }

    /// Each row has a cell for each field.
    pub fn write(&mut self, mut rows: &[Row<'_>]) -> Result<()> {
        self.rows += rows.len() as u32;
        while !rows.is_empty() {
            let mut bytes = 0;
            let fits = |row: &&Row<'_>| {
                bytes += row.as_bytes().len();
                bytes <= BATCH_BYTES
            };
            let (batch, rest) = rows.split_at(rows.iter().take(BATCH_ROWS).take_while(fits).count().max(1));
            let batch = cells::to_batch(&self.fields, &self.schema, batch)
                .map_err(|cause| unwritable(&self.location, cause))?;
            self.writer.write(&batch).map_err(|cause| unwritable(&self.location, cause))?;
            rows = rest;
        }
        Ok(())
    }

    /// About.
    pub fn bytes(&self) -> u64 {
        (self.writer.bytes_written() + self.writer.in_progress_size()) as u64
    }

    pub fn finish(mut self, warehouse: &Warehouse, content: DataContentType) -> Result<DataFileBuilder> {
        let footer = self.writer.finish().map_err(|cause| unwritable(&self.location, cause))?;
        std::io::Write::flush(self.writer.inner_mut()).map_err(|cause| unwritable(&self.location, cause))?;
        let size = warehouse.finish(self.writer.inner_mut().get_mut())?;
        let starts = footer
            .row_groups()
            .iter()
            .filter_map(|group| Some(group.columns().first()?.byte_range().0 as i64));
        let mut file = DataFileBuilder::default();
        file.content(content)
            .file_path(self.location)
            .file_format(DataFileFormat::Parquet)
            .partition(self.partition.values)
            .partition_spec_id(self.partition.spec_id)
            .record_count(self.rows.into())
            .file_size_in_bytes(size)
            .split_offsets(Some(starts.collect()));
        measure(&footer, &self.fields, &mut file);
        Ok(file)
    }
}

/// Readers skip a file by its bounds, so a column gets them only if each row group with a value has some.
fn measure(footer: &ParquetMetaData, fields: &[Field], file: &mut DataFileBuilder) {
    let [mut sizes, mut values, mut nulls] = [(); 3].map(|()| HashMap::new());
    let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
    for (index, field) in fields.iter().enumerate().take(MEASURED_COLUMNS) {
        let chunks = || footer.row_groups().iter().map(move |group| group.column(index));
        sizes.insert(field.id, chunks().map(|chunk| chunk.compressed_size() as u64).sum());
        values.insert(field.id, chunks().map(|chunk| chunk.num_values() as u64).sum());
        let null_counts: Option<u64> = chunks().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
        nulls.extend(null_counts.map(|count| (field.id, count)));
        let filled = chunks().filter(|chunk| {
            chunk.statistics().and_then(Statistics::null_count_opt) != Some(chunk.num_values() as u64)
        });
        let bounds: Option<Vec<_>> = filled.map(|chunk| bounds(field.kind, chunk.statistics()?)).collect();
        let widest = |(low, high): (Datum, Datum), (other_low, other_high)| {
            (if other_low < low { other_low } else { low }, if other_high > high { other_high } else { high })
        };
        if let Some((low, high)) = bounds.and_then(|bounds| bounds.into_iter().reduce(widest)) {
            lower.insert(field.id, low);
            upper.insert(field.id, high);
        }
    }
    file.column_sizes(sizes)
        .value_counts(values)
        .null_value_counts(nulls)
        .lower_bounds(lower)
        .upper_bounds(upper);
}

fn bounds(kind: ColumnType, statistics: &Statistics) -> Option<(Datum, Datum)> {
    let datum = |bytes: Option<&[u8]>| {
        let mut bytes = bytes?.to_vec();
        match (kind, statistics) {
            // Their bounds say nothing of NaN.
            (ColumnType::Float | ColumnType::Double, _) => return None,
            (ColumnType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_)) => bytes.reverse(),
            _ => {}
        }
        Datum::try_from_bytes(&bytes, cells::primitive(kind)).ok()
    };
    datum(statistics.min_bytes_opt()).zip(datum(statistics.max_bytes_opt()))
}

/// Which part of a file is read.
pub struct Reading<'a> {
    pub file: &'a DataFile,
    pub fields: &'a [Field],
    /// By the index of a field. The others' cells are absent.
    pub is_wanted: &'a dyn Fn(usize) -> bool,
    pub rows: &'a RoaringBitmap,
}

impl Reading<'_> {
    /// Gives each row with its number, in their order. A field that is younger than the file is NULL.
    pub fn each_row(
        &self,
        warehouse: &Warehouse,
        mut take: impl FnMut(u32, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let location = self.file.file_path();
        let fault = |cause: parquet::errors::ParquetError| unreadable(location, cause);
        let footer = self.footer(warehouse)?;
        let (total, roots) =
            (footer.file_metadata().num_rows(), footer.file_metadata().schema().get_fields());
        if total as u64 != self.file.record_count()
            || !roots.iter().any(|root| root.get_basic_info().has_id())
        {
            return Err(unreadable(location, "it has no field ids, or not the rows that its manifest says"));
        }
        let root_of = |field: &Field| {
            roots
                .iter()
                .position(|root| root.get_basic_info().has_id() && root.get_basic_info().id() == field.id)
        };
        let roots: Vec<_> = self
            .fields
            .iter()
            .enumerate()
            .map(|(index, field)| (self.is_wanted)(index).then(|| root_of(field)))
            .collect();
        let mut projected: Vec<_> = roots.iter().flatten().flatten().copied().collect();
        projected.sort_unstable();
        let row_bytes =
            footer.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
        let mask = ProjectionMask::roots(footer.file_metadata().schema_descr(), projected.iter().copied());
        let selection = RowSelection::from_consecutive_ranges(
            self.rows.iter().map(|row| row as usize..row as usize + 1),
            total as usize,
        );
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetPushDecoderBuilder::try_new_decoder_with_options(Arc::new(footer), options)
            .map_err(fault)?;
        let batch_rows = (BATCH_BYTES / row_bytes.unwrap_or(0).max(1) as usize).clamp(1, BATCH_ROWS);
        let mut decoder = builder
            .with_projection(mask)
            .with_row_selection(selection)
            .with_batch_size(batch_rows)
            .build()
            .map_err(fault)?;
        let (mut numbers, mut row) = (self.rows.iter(), RowBuf::default());
        loop {
            let batch = match decoder.try_decode().map_err(fault)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = warehouse.read_ranges(location, &ranges)?;
                    decoder.push_ranges(ranges, bytes).map_err(fault)?;
                    continue;
                }
                DecodeResult::Data(batch) => batch,
                DecodeResult::Finished if numbers.next().is_some() => {
                    return Err(unreadable(location, "it has too few rows"));
                }
                DecodeResult::Finished => return Ok(()),
            };
            let reader = |(field, root): (&Field, &Option<Option<usize>>)| -> Result<ColumnReader> {
                Ok(match root.map(|root| projected.binary_search(&root?).ok()) {
                    Some(Some(column)) => cells::column_reader(field.kind, batch.column(column))
                        .map_err(|cause| unreadable(location, cause))?,
                    Some(None) => Box::new(|_, row| row.push(Value::Null)),
                    None => Box::new(|_, row| row.push(Value::Absent)),
                })
            };
            let readers = self.fields.iter().zip(&roots).map(reader).collect::<Result<Vec<_>>>()?;
            for (index, number) in (0..batch.num_rows()).zip(numbers.by_ref()) {
                row.clear();
                readers.iter().for_each(|reader| reader(index, &mut row));
                take(number, row.as_row())?;
            }
        }
    }

    fn footer(&self, warehouse: &Warehouse) -> Result<ParquetMetaData> {
        let (location, size) = (self.file.file_path(), self.file.file_size_in_bytes());
        let fault = |cause: parquet::errors::ParquetError| unreadable(location, cause);
        // The index of the pages lets a reader of few rows fetch few pages.
        let decoder = ParquetMetaDataPushDecoder::try_new(size).map_err(fault)?;
        let mut decoder = decoder
            .with_column_index_policy(PageIndexPolicy::Skip)
            .with_offset_index_policy(PageIndexPolicy::Optional);
        loop {
            match decoder.try_decode().map_err(fault)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = warehouse.read_ranges(location, &ranges)?;
                    decoder.push_ranges(ranges, bytes).map_err(fault)?;
                }
                DecodeResult::Data(footer) => return Ok(footer),
                DecodeResult::Finished => return Err(unreadable(location, "it has no footer")),
            }
        }
    }
}
