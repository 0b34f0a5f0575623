//! How a Parquet file is written.

use params::Scope;

/// A row group is built in memory, and is what one task of a query reads.
const ROW_GROUP_BYTES: u64 = 64 << 20;
/// A column with more distinct values is better left to the codec, and finding that out late is slow.
const DICTIONARY_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Codec {
    None,
    Gzip,
    Snappy,
    #[default]
    Zstd,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ParquetOptions {
    codec: Codec,
    row_group_bytes: Option<u64>,
    page_bytes: Option<u64>,
    has_dictionaries: Option<bool>,
    has_version_2_pages: bool,
}

impl ParquetOptions {
    /// GoldenGate's event handler has another name for the codec than the handlers have.
    pub fn read(scope: &Scope, codec_key: &str) -> Self {
        let codecs = [
            ("zstd", Codec::Zstd),
            ("snappy", Codec::Snappy),
            ("gzip", Codec::Gzip),
            ("none", Codec::None),
            ("uncompressed", Codec::None),
        ];
        let size = |key| {
            let size = scope.size(key)?;
            if !(1 << 10..=1 << 30).contains(&size) {
                scope.reject(key, "it must lie between 1k and 1g");
            }
            Some(size)
        };
        let versions = [("v1", false), ("PARQUET_1_0", false), ("v2", true), ("PARQUET_2_0", true)];
        Self {
            codec: scope.choice(codec_key, &codecs).unwrap_or_default(),
            row_group_bytes: size("rowGroupSize"),
            page_bytes: size("pageSize"),
            has_dictionaries: scope.flag("dictionaryEncoding"),
            has_version_2_pages: scope.choice("writerVersion", &versions).unwrap_or(false),
        }
    }

    /// For a writer that has other uses for its memory too.
    pub fn with_half_the_memory(self) -> Self {
        Self { row_group_bytes: self.row_group_bytes.or(Some(ROW_GROUP_BYTES / 2)), ..self }
    }

    #[cfg(feature = "parquet")]
    pub fn for_writer(&self) -> parquet::arrow::arrow_writer::ArrowWriterOptions {
        use parquet::basic::Compression;
        use parquet::file::properties::{DEFAULT_PAGE_SIZE, WriterProperties, WriterVersion};

        let properties = WriterProperties::builder()
            .set_compression(match self.codec {
                Codec::None => Compression::UNCOMPRESSED,
                Codec::Gzip => Compression::GZIP(Default::default()),
                Codec::Snappy => Compression::SNAPPY,
                Codec::Zstd => Compression::ZSTD(Default::default()),
            })
            .set_max_row_group_bytes(Some(self.row_group_bytes.unwrap_or(ROW_GROUP_BYTES) as usize))
            .set_data_page_size_limit(self.page_bytes.map_or(DEFAULT_PAGE_SIZE, |bytes| bytes as usize))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_dictionary_enabled(self.has_dictionaries.unwrap_or(true))
            .set_writer_version(match self.has_version_2_pages {
                true => WriterVersion::PARQUET_2_0,
                false => WriterVersion::PARQUET_1_0,
            })
            // Gives the parts of lists and maps the names that Parquet's specification has.
            .set_coerce_types(true);
        parquet::arrow::arrow_writer::ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true)
    }
}
