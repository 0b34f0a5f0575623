//! The bytes to and from a server: TCP or a Unix socket, with or without TLS.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::{HandshakeError, SslStream};
use pg::Server;
use socket2::{Domain, SockAddr, TcpKeepalive, Type};
use tokio_postgres::config::{Host, SslMode, SslNegotiation};
use trail::{Error, Result};

use super::Failure;

/// The server sends a TLS record for each change, and each would take two reads.
const TLS_BUFFER_BYTES: usize = 256 << 10;
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// After this long, what we have sent and the host has not acknowledged ends the connection.
const USER_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Socket {
    transport: Transport,
    /// How long a read waits.
    patience: Duration,
}

enum Transport {
    Plain(socket2::Socket),
    Tls(SslStream<Buffered>),
}

#[derive(Debug)]
struct Buffered(BufReader<socket2::Socket>);

impl Read for Buffered {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket {
    /// To the host with that index.
    pub fn open(server: &Server, host: usize) -> Result<Self, Failure> {
        let (config, port, shown) = (&server.config, server.port(host), &server.to_string());
        let patience = config.get_connect_timeout().copied().unwrap_or(USER_TIMEOUT);
        let lost = |cause: io::Error| Failure::of_network(shown, &cause);
        let name = match &config.get_hosts()[host] {
            Host::Tcp(name) => name,
            Host::Unix(folder) => {
                let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None).map_err(lost)?;
                SockAddr::unix(folder.join(format!(".s.PGSQL.{port}")))
                    .and_then(|path| socket.connect(&path))
                    .map_err(lost)?;
                socket.set_read_timeout(Some(patience)).map_err(lost)?;
                return Ok(Self { transport: Transport::Plain(socket), patience });
            }
        };
        let addresses: Vec<_> = match config.get_hostaddrs().get(host) {
            Some(address) => vec![SocketAddr::new(*address, port)],
            None => (&**name, port).to_socket_addrs().map_err(lost)?.collect(),
        };
        let mut socket = Err(io::Error::new(ErrorKind::NotFound, "the host has no address"));
        for address in addresses {
            socket = socket.or_else(|_| connect_tcp(server, address, patience));
        }
        let mut socket = socket.map_err(lost)?;
        if config.get_ssl_negotiation() != SslNegotiation::Postgres {
            return Err(Error::usage("SOURCEDB: sslnegotiation=direct is not supported")
                .hint("Remove it.")
                .into());
        }
        let mut answer = [b'N'];
        if config.get_ssl_mode() != SslMode::Disable {
            socket.write_all(&SSL_REQUEST).and_then(|()| socket.read_exact(&mut answer)).map_err(lost)?;
        }
        let refused = |cause: &dyn std::fmt::Display| {
            Error::service(format!("{shown}: TLS has failed: {cause}"))
                .hint("Check sslmode and sslrootcert in SOURCEDB, and the server's certificate.")
        };
        let transport = match answer {
            [b'S'] => {
                let tls = server.tls()?.configure().map_err(|cause| refused(&cause))?;
                let buffered = Buffered(BufReader::with_capacity(TLS_BUFFER_BYTES, socket));
                Transport::Tls(tls.verify_hostname(server.checks_name()).connect(name, buffered).map_err(
                    |cause| match cause {
                        HandshakeError::Failure(stream)
                            if stream.error().ssl_error().is_none() || is_cut_off(stream.error()) =>
                        {
                            Failure::of_network(shown, stream.error())
                        }
                        HandshakeError::WouldBlock(_) => lost(ErrorKind::TimedOut.into()),
                        other => refused(&other).into(),
                    },
                )?)
            }
            [b'N'] if config.get_ssl_mode() == SslMode::Require => {
                return Err(refused(&"the server does not offer it").into());
            }
            [b'N'] => Transport::Plain(socket),
            _ => return Err(lost(io::Error::other("it does not answer as PostgreSQL does"))),
        };
        Ok(Self { transport, patience })
    }

    /// What ties a SCRAM login to this TLS session, by RFC 5929.
    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        let Transport::Tls(stream) = &self.transport else { return None };
        let certificate = stream.ssl().peer_certificate()?;
        let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            other => MessageDigest::from_nid(other)?,
        };
        certificate.digest(digest).ok().map(|bytes| bytes.to_vec())
    }

    fn set_patience(&mut self, patience: Duration) -> io::Result<()> {
        let socket = match &self.transport {
            Transport::Plain(socket) => socket,
            Transport::Tls(stream) => stream.get_ref().0.get_ref(),
        };
        if patience.is_zero() != self.patience.is_zero() {
            socket.set_nonblocking(patience.is_zero())?;
        }
        if patience != self.patience && !patience.is_zero() {
            socket.set_read_timeout(Some(patience))?;
        }
        self.patience = patience;
        Ok(())
    }

    /// 0 if nothing has come in time.
    pub fn read(&mut self, into: &mut [u8], patience: Duration) -> io::Result<usize> {
        self.set_patience(patience)?;
        let mut filled = 0;
        loop {
            let (read, has_more) = match &mut self.transport {
                Transport::Plain(socket) => (socket.read(&mut into[filled..]), false),
                Transport::Tls(stream) => {
                    (stream.read(&mut into[filled..]), !stream.get_ref().0.buffer().is_empty())
                }
            };
            match read {
                Ok(read @ 1..) => filled += read,
                Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Ok(filled);
                }
                // The server's last words come first. The next read meets the end again.
                _ if filled > 0 => return Ok(filled),
                Ok(_) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the server has closed the connection",
                    ));
                }
                Err(cause) => return Err(cause),
            }
            if !has_more || filled == into.len() {
                return Ok(filled);
            }
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.set_patience(self.patience.max(super::STOP_CHECK))?;
        match &mut self.transport {
            Transport::Plain(socket) => socket.write_all(bytes),
            Transport::Tls(stream) => stream.write_all(bytes),
        }
    }
}

/// OpenSSL 3 reports the end of the connection as a fault of the protocol.
fn is_cut_off(error: &openssl::ssl::Error) -> bool {
    const UNEXPECTED_EOF_WHILE_READING: i32 = 294;
    error.ssl_error().is_some_and(|stack| {
        stack.errors().iter().any(|error| error.reason_code() == UNEXPECTED_EOF_WHILE_READING)
    })
}

fn connect_tcp(server: &Server, address: SocketAddr, patience: Duration) -> io::Result<socket2::Socket> {
    let (config, socket) =
        (&server.config, socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?);
    socket.connect_timeout(&address.into(), patience)?;
    socket.set_read_timeout(Some(patience))?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_user_timeout(Some(config.get_tcp_user_timeout().copied().unwrap_or(USER_TIMEOUT)))?;
    if config.get_keepalives() {
        let keepalive = TcpKeepalive::new().with_time(config.get_keepalives_idle());
        let keepalive =
            keepalive.with_interval(config.get_keepalives_interval().unwrap_or(Duration::from_secs(10)));
        socket.set_tcp_keepalive(&keepalive.with_retries(config.get_keepalives_retries().unwrap_or(3)))?;
    }
    Ok(socket)
}
