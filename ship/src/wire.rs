//! The messages. Each is a big-endian `u32` length, then a [`Stored`] record with its version and checksum.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use bincode::{Decode, Encode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use trail::mirror::Held;
use trail::{Error, Kind, Position, Result, Stored, TrailId};

/// The most trail bytes in one message. Larger records are split.
pub const CHUNK_BYTES: usize = 512 << 10;
pub const DATA_LIMIT: usize = CHUNK_BYTES + 4096;
/// For all messages but those that carry trail bytes.
pub const MAX_CONTROL_BYTES: usize = 16 << 10;
const COMPRESSION_LEVEL: i32 = 1;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// What the copy is to be called. The receiver decides whether it may be.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum RemoteName {
    /// Below the receiver's trail folder: `or`.
    InFolder(String),
    /// As `RMTTRAIL` has it, absolute or from the receiver's home: `./dirdat/or`.
    Path(String),
}

impl Display for RemoteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InFolder(name) | Self::Path(name)) = self;
        f.write_str(name.strip_prefix("./").unwrap_or(name))
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Hello {
    pub trail: TrailId,
    pub name: RemoteName,
    pub is_single_file: bool,
}

#[derive(Debug, Encode, Decode)]
pub enum Request {
    Hello(Hello),
    /// What the receiver holds is the same as the sender's.
    Start,
    Data {
        at: Position,
        is_compressed: bool,
        bytes: Vec<u8>,
    },
    Ping,
}

#[derive(Debug, Encode, Decode)]
pub enum Reply {
    Holds {
        held: Option<Held>,
        idle_limit: Duration,
    },
    /// The whole frames in this many of the connection's trail bytes are durable. They reach `end`.
    Ack {
        bytes: u64,
        end: Option<Position>,
    },
    /// Answers a ping before [`Request::Start`].
    Waiting,
    Refused {
        cause: String,
        hint: Option<String>,
        is_final: bool,
    },
}

impl Stored for Request {
    const NAME: &'static str = "sender's message";
    const TAG: [u8; 4] = *b"SREQ";
    const VERSION: u16 = 1;
}

impl Stored for Reply {
    const NAME: &'static str = "receiver's message";
    const TAG: [u8; 4] = *b"SREP";
    const VERSION: u16 = 1;
}

impl Request {
    pub fn data(at: Position, bytes: &[u8], compress: bool) -> Self {
        let compressed = compress.then(|| zstd::bulk::compress(bytes, COMPRESSION_LEVEL).ok()).flatten();
        let compressed = compressed.filter(|compressed| compressed.len() < bytes.len());
        Self::Data {
            at,
            is_compressed: compressed.is_some(),
            bytes: compressed.unwrap_or_else(|| bytes.to_vec()),
        }
    }
}

impl Reply {
    /// A full disk, a lock and bytes corrupted in transit are transient. The rest will be refused again.
    pub fn refusal(error: &Error) -> Self {
        Self::Refused {
            cause: error.message().to_owned(),
            hint: error.next_step().map(str::to_owned),
            is_final: !matches!(error.kind(), Kind::Io | Kind::Damaged | Kind::Unreachable),
        }
    }
}

pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>> {
    zstd::bulk::decompress(bytes, CHUNK_BYTES)
        .map_err(|cause| Error::damaged(format!("a message does not decompress within the limit: {cause}")))
}

pub fn encode(message: &impl Stored) -> Vec<u8> {
    let mut encoded = vec![0; 4];
    message.append_to(&mut encoded);
    let length = (encoded.len() - 4) as u32;
    encoded[..4].copy_from_slice(&length.to_be_bytes());
    encoded
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), encoded: &[u8]) -> Result<()> {
    stream.write_all(encoded).await.and(stream.flush().await).map_err(|cause| broken(&cause))
}

/// `None` if the peer has closed the connection between two messages. Only silence counts towards
/// `idle_limit`, so a slow link can carry a large message.
pub async fn read<T: Stored>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
    idle_limit: Duration,
) -> Result<Option<T>> {
    let mut length = [0; 4];
    if !fill(stream, &mut length, idle_limit).await? {
        return Ok(None);
    }
    let length = u32::from_be_bytes(length) as usize;
    if length > limit {
        return Err(Error::unreachable(format!(
            "the peer announced a message of {length} bytes, and the limit is {limit}: is it Redotrail?"
        )));
    }
    let mut record = vec![0; length];
    if !fill(stream, &mut record, idle_limit).await? {
        return Err(Error::unreachable("the connection was closed inside a message"));
    }
    T::from_bytes(&record).map(Some).map_err(|error| match error.kind() {
        Kind::Damaged => Error::unreachable(error.message()),
        _ => error,
    })
}

async fn fill(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut [u8],
    idle_limit: Duration,
) -> Result<bool> {
    let mut filled = 0;
    while filled < buffer.len() {
        match timeout(idle_limit, stream.read(&mut buffer[filled..])).await {
            Err(_) => return Err(silent(idle_limit)),
            Ok(Ok(0)) => return Ok(false),
            // TLS reports in this way a peer that closed without `close_notify`.
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            Ok(Err(cause)) => return Err(broken(&cause)),
            Ok(Ok(count)) => filled += count,
        }
    }
    Ok(true)
}

pub fn silent(limit: Duration) -> Error {
    Error::unreachable(format!("the peer was silent for {limit:?}"))
}

pub fn broken(cause: &io::Error) -> Error {
    crate::credentials::rejection(cause)
        .unwrap_or_else(|| Error::unreachable(format!("the connection broke: {cause}")))
}

#[cfg(test)]
mod tests {
    use trail::{Rba, Seqno};

    use super::*;

    #[test]
    fn the_replies_of_version_1_are_understood() {
        let replies = [
            Reply::Holds { held: None, idle_limit: Duration::from_secs(60) },
            Reply::Ack { bytes: 300, end: Some(Position { seqno: Seqno(41), rba: Rba(230) }) },
            Reply::Waiting,
            Reply::refusal(&Error::usage("another trail").hint("Choose another name.")),
        ];
        testkit::assert_sample("receiver-replies-1", &replies);
    }
}
