//! The only module that configures bincode. The configuration is part of every stored format:
//! little-endian, variable-length integers, fields and variants in declaration order.

use bincode::config::{Configuration, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{BorrowDecode, Encode};

use crate::{Error, Result};

/// The most that one record may hold, before and after deflating.
pub const MAX_BODY_BYTES: usize = 256 << 20;

const CONFIG: Configuration<LittleEndian, Varint> = bincode::config::standard();

// bincode reserves what a count asks for, up to its limit. That counts decoded sizes, which exceed the encoded ones.
const DECODE_LIMIT: usize = 2 * MAX_BODY_BYTES;
const SMALL_BYTES: usize = 256 << 10;
const SMALL_DECODE_LIMIT: usize = 128 * SMALL_BYTES;

/// Appends the encoding of `value` to `out`.
pub fn encode(value: &impl Encode, out: &mut Vec<u8>) {
    bincode::encode_into_writer(value, Appender(out), CONFIG).expect("plain data always encodes into memory");
}

/// Unlike `io::Write`, it cannot fail, so that a small field comes down to a store.
struct Appender<'a>(&'a mut Vec<u8>);

impl Writer for Appender<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Decodes exactly one value that fills `bytes`.
#[inline]
pub fn decode<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<T> {
    let (value, rest) = decode_start(bytes)?;
    expect_end(rest).map(|()| value)
}

/// Also gives the bytes that follow the value.
#[inline]
pub(crate) fn decode_start<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    let decoded = if bytes.len() <= SMALL_BYTES {
        bincode::borrow_decode_from_slice(bytes, CONFIG.with_limit::<SMALL_DECODE_LIMIT>())
    } else {
        bincode::borrow_decode_from_slice(bytes, CONFIG.with_limit::<DECODE_LIMIT>())
    };
    match decoded {
        Ok((value, used)) => Ok((value, &bytes[used..])),
        Err(cause) => Err(Error::damaged(format!("the record does not decode ({cause})"))),
    }
}

#[inline]
pub(crate) fn expect_end(rest: &[u8]) -> Result<()> {
    if rest.is_empty() {
        Ok(())
    } else {
        Err(Error::damaged(format!("{} bytes follow the record", rest.len())))
    }
}
