//! Avro's RPC over a socket, as far as Flume's `appendBatch` needs it.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::LazyLock;
use std::time::Duration;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use trail::{Error, Result};

use super::client_file::ClientFile;
use crate::Host;
use crate::format::avro::binary;

const PROTOCOL: &str = r#"{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":[
{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},
{"type":"record","name":"AvroFlumeEvent","fields":[{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}],
"messages":{"appendBatch":{"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"response":"Status"}}}"#;
/// An agent keeps each client's protocol under these 16 bytes, and does not compute them.
const PROTOCOL_ID: &[u8; 16] = b"redotrail-flume1";
/// An answer has at most the agent's protocol.
const MOST_ANSWER_BYTES: u32 = 1 << 20;
const PAUSE: Duration = Duration::from_millis(100);

/// What begins the first answer, and what begins each.
static PREFACES: LazyLock<[Schema; 2]> = LazyLock::new(|| {
    let handshake = r#"{"type":"record","name":"Handshake","fields":[{"name":"match","type":"int"},{"name":"protocol","type":["null","string"]},
        {"name":"hash","type":["null",{"type":"fixed","name":"Hash","size":16}]},{"name":"meta","type":["null",{"type":"map","values":"bytes"}]}]}"#;
    [handshake, r#"{"type":"map","values":"bytes"}"#]
        .map(|text| Schema::parse_str(text).expect("the schemas are constant"))
});

pub struct Event {
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub struct Client {
    address: String,
    stream: TcpStream,
    calls: u32,
    pub batch_size: usize,
}

impl Client {
    pub fn connect(file: &ClientFile) -> Result<Self> {
        let mut troubles = Vec::new();
        for address in &file.hosts {
            match Self::open(address, file) {
                Ok(client) => return Ok(client),
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                    return Err(failure(address, &cause));
                }
                Err(cause) => troubles.push(format!("{address}: {cause}")),
            }
        }
        Err(Error::unreachable(format!("cannot reach Flume at {}", troubles.join("; "))))
    }

    fn open(address: &str, file: &ClientFile) -> io::Result<Self> {
        let mut stream = Err(io::ErrorKind::NotFound.into());
        for place in address.to_socket_addrs()? {
            stream = stream.or_else(|_: io::Error| TcpStream::connect_timeout(&place, file.connect_timeout));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(file.request_timeout))?;
        stream.set_write_timeout(Some(file.request_timeout))?;
        let mut client = Self { address: address.to_owned(), stream, calls: 0, batch_size: file.batch_size };
        client.call(&[]).map(|_| client)
    }

    /// An agent takes a batch whole or not at all, and does not say whether its channel is full or takes fewer at once.
    pub fn append(&mut self, mut events: &[Event], host: &Host) -> Result<()> {
        let (mut size, mut has_waited) = (self.batch_size, false);
        while !events.is_empty() {
            let count = size.min(events.len());
            if self.call(&events[..count]).map_err(|cause| failure(&self.address, &cause))? {
                events = &events[count..];
            } else if count > 1 {
                size = count / 2;
            } else {
                let reason = format!(
                    "Flume at {} takes no event; its channel is full, or its log says why not",
                    self.address
                );
                if host.should_stop() {
                    return Err(Error::unreachable(reason));
                }
                host.waiting(reason);
                std::thread::sleep(PAUSE);
                (size, has_waited) = (self.batch_size, true);
            }
        }
        if has_waited {
            host.working();
        }
        Ok(())
    }

    /// Says whether the agent has taken them.
    fn call(&mut self, events: &[Event]) -> io::Result<bool> {
        let (mut request, is_first) = (Vec::new(), self.calls == 0);
        self.calls = self.calls.checked_add(1).unwrap_or(1);
        if is_first {
            request.extend(PROTOCOL_ID.iter().chain([&binary::PRESENT]));
            binary::bytes(PROTOCOL.as_bytes(), &mut request);
            request.extend(PROTOCOL_ID.iter().chain([&binary::NULL]));
        }
        // The call has no metadata.
        request.push(0);
        binary::bytes(b"appendBatch", &mut request);
        binary::block(events, &mut request, |Event { headers, body }, out| {
            binary::block(headers, out, |(name, value), out| {
                [name.as_bytes(), value.as_bytes()].iter().for_each(|text| binary::bytes(text, out))
            });
            binary::bytes(body, out);
        });
        let frame =
            [self.calls, 1, u32::try_from(request.len()).map_err(io::Error::other)?].map(u32::to_be_bytes);
        self.stream.write_all(frame.as_flattened())?;
        self.stream.write_all(&request)?;

        let answer = self.answer()?;
        let mut rest = &answer[..];
        for schema in &PREFACES[usize::from(!is_first)..] {
            GenericDatumReader::builder(schema)
                .build()
                .and_then(|reader| reader.read_value(&mut rest))
                .map_err(|_| foreign())?;
        }
        // A flag for an error, and then the status.
        match rest {
            [0, status] => Ok(*status == 0),
            [1, said @ ..] => {
                Err(io::Error::other(String::from_utf8_lossy(said).replace(char::is_control, " ")))
            }
            _ => Err(foreign()),
        }
    }

    fn answer(&mut self) -> io::Result<Vec<u8>> {
        let number = |stream: &mut TcpStream| {
            let mut bytes = [0; 4];
            stream.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
        };
        if number(&mut self.stream)? != self.calls {
            return Err(foreign());
        }
        let mut answer = Vec::new();
        for _ in 0..number(&mut self.stream)? {
            let (start, length) = (answer.len(), number(&mut self.stream)?);
            if length > MOST_ANSWER_BYTES - start as u32 {
                return Err(foreign());
            }
            answer.resize(start + length as usize, 0);
            self.stream.read_exact(&mut answer[start..])?;
        }
        Ok(answer)
    }
}

fn foreign() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it does not answer as an Avro source does")
}

fn failure(address: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData => Error::service(format!("cannot talk to Flume at {address}: {cause}"))
            .hint("Name a source of type avro, with no compression and no TLS."),
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            Error::unreachable(format!("Flume at {address} has not answered within request-timeout"))
        }
        _ => Error::unreachable(format!("the connection to Flume at {address} has failed: {cause}")),
    }
}
