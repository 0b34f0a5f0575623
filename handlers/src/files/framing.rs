//! What a file puts round its records: Avro's container, Hadoop's SequenceFile, compression.
//!
//! A file is a head, any number of blocks, and a tail. No block depends on a later one, so a file that
//! is cut at the end of a block and given its tail is whole.

use std::io::{self, Write};

use flate2::write::{DeflateEncoder, ZlibEncoder};

use super::records::Records;
use crate::format::avro::binary;
use crate::format::{Container, Schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    None,
    /// gzip round a plain file, and plain deflate in the blocks of a container.
    Deflate,
    Snappy,
    Zstd,
}

const GZIP_HEAD: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty deflate block that is marked as the last.
const DEFLATE_END: [u8; 2] = [3, 0];
/// The two lengths, a `LongWritable` key, and the length of a `BytesWritable`.
const SEQUENCE_RECORD_HEAD: usize = 20;

pub(super) struct Framing {
    container: Container,
    codec: Codec,
    sync: [u8; 16],
    has_blocks: bool,
    /// Of all records, for gzip's tail.
    crc: crc32fast::Hasher,
    plain_len: u32,
}

impl Framing {
    pub fn new(container: Container, codec: Codec, sync: [u8; 16]) -> Self {
        Self { container, codec, sync, has_blocks: false, crc: crc32fast::Hasher::new(), plain_len: 0 }
    }

    pub fn head(&self, schema: Option<&Schema>) -> Vec<u8> {
        let mut head = Vec::new();
        match self.container {
            Container::None if self.codec == Codec::Deflate => head.extend(GZIP_HEAD),
            Container::None => {}
            Container::Avro | Container::Parquet => {
                let codec = match self.codec {
                    Codec::None => "null",
                    Codec::Deflate => "deflate",
                    Codec::Snappy => "snappy",
                    Codec::Zstd => "zstandard",
                };
                let schema = schema.map_or("", |schema| &schema.text);
                head.extend(b"Obj\x01");
                binary::block(&[["avro.schema", schema], ["avro.codec", codec]], &mut head, |pair, out| {
                    pair.iter().for_each(|text| binary::bytes(text.as_bytes(), out));
                });
                head.extend(self.sync);
            }
            Container::Sequence => {
                let is_compressed = self.codec != Codec::None;
                head.extend(b"SEQ\x06");
                hadoop_bytes(b"org.apache.hadoop.io.LongWritable", &mut head);
                hadoop_bytes(b"org.apache.hadoop.io.BytesWritable", &mut head);
                head.extend([u8::from(is_compressed); 2]);
                if is_compressed {
                    hadoop_bytes(b"org.apache.hadoop.io.compress.DefaultCodec", &mut head);
                }
                let metadata_pairs = 0u32;
                head.extend(metadata_pairs.to_be_bytes());
                head.extend(self.sync);
            }
        }
        head
    }

    /// The bytes that stand for `block` in the file. They may be put in `scratch`.
    pub fn seal<'a>(&mut self, block: &'a Records, scratch: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        scratch.clear();
        match (self.container, self.codec) {
            (Container::None, Codec::None) => return Ok(&block.bytes),
            (Container::None, Codec::Deflate) => {
                self.crc.update(&block.bytes);
                self.plain_len = self.plain_len.wrapping_add(block.bytes.len() as u32);
                let mut encoder = DeflateEncoder::new(&mut *scratch, flate2::Compression::default());
                encoder.write_all(&block.bytes)?;
                encoder.flush_finish()?;
            }
            (Container::None, _) => self.compress(&block.bytes, scratch)?,
            (Container::Avro | Container::Parquet, _) => {
                binary::long(block.count() as i64, scratch);
                binary::sized(scratch, |out| self.compress(&block.bytes, out))?;
                scratch.extend(self.sync);
            }
            (Container::Sequence, _) => self.seal_sequence(block, scratch)?,
        }
        self.has_blocks = true;
        Ok(scratch)
    }

    /// What makes the file whole after the blocks so far.
    pub fn tail(&self) -> Vec<u8> {
        if (self.container, self.codec) != (Container::None, Codec::Deflate) {
            return Vec::new();
        }
        [&DEFLATE_END[..], &self.crc.clone().finalize().to_le_bytes(), &self.plain_len.to_le_bytes()].concat()
    }

    fn compress(&self, bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self.codec {
            Codec::None => out.extend_from_slice(bytes),
            Codec::Deflate => {
                let mut encoder = DeflateEncoder::new(out, flate2::Compression::default());
                encoder.write_all(bytes)?;
                encoder.finish()?;
            }
            Codec::Snappy => {
                out.extend(snap::raw::Encoder::new().compress_vec(bytes)?);
                out.extend(crc32fast::hash(bytes).to_be_bytes());
            }
            Codec::Zstd => out.extend(zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }

    /// As Flume does, each record's key is the time of writing in milliseconds.
    fn seal_sequence(&self, block: &Records, out: &mut Vec<u8>) -> io::Result<()> {
        let key = jiff::Timestamp::now().as_millisecond().to_be_bytes();
        let length = |len: usize| u32::try_from(len).map(u32::to_be_bytes).map_err(io::Error::other);
        if self.has_blocks || self.codec != Codec::None {
            out.extend((-1i32).to_be_bytes());
            out.extend(self.sync);
        }
        if self.codec == Codec::None {
            for record in block.iter() {
                out.extend(length(record.len() + SEQUENCE_RECORD_HEAD - 8)?);
                out.extend(length(key.len())?);
                out.extend(key);
                out.extend(length(record.len())?);
                out.extend_from_slice(record);
            }
            return Ok(());
        }
        let [mut key_lengths, mut keys, mut value_lengths, mut values] = [const { Vec::new() }; 4];
        for record in block.iter() {
            hadoop_count(key.len(), &mut key_lengths);
            keys.extend(key);
            hadoop_count(record.len() + 4, &mut value_lengths);
            values.extend(length(record.len())?);
            values.extend_from_slice(record);
        }
        hadoop_count(block.count(), out);
        for part in [key_lengths, keys, value_lengths, values] {
            let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&part)?;
            hadoop_bytes(&encoder.finish()?, out);
        }
        Ok(())
    }
}

/// Hadoop's variable-length integer, for one that is not negative.
fn hadoop_count(count: usize, out: &mut Vec<u8>) {
    if count < 128 {
        return out.push(count as u8);
    }
    let bytes = (count as u64).to_be_bytes();
    let significant = &bytes[(count as u64).leading_zeros() as usize / 8..];
    out.push((-112 - significant.len() as i8).cast_unsigned());
    out.extend_from_slice(significant);
}

fn hadoop_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    hadoop_count(bytes.len(), out);
    out.extend_from_slice(bytes);
}
