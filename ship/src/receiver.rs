//! Accepts senders, and gives each trail to the newest connection that asks for it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use groups::{Run, locked};
use params::AccessRule;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::timeout;
use trail::mirror::Mirror;
use trail::{Digits, Error, Kind, Position, Result, TrailId, TrailPath, disk};

use crate::credentials::HOW_TO_MAKE;
use crate::store::{Store, out_of_turn};
use crate::wire::{self, DATA_LIMIT, Hello, MAX_CONTROL_BYTES, Reply, Request, Stream};
use crate::{Credentials, TrailFolder};

/// For the handshake and the first message together.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const QUEUED_MESSAGES: usize = 16;
const TLS_HANDSHAKE: u8 = 0x16;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
const REMEMBERED_WARNINGS: usize = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct ReceiverOptions {
    /// `host:port`
    pub listen: String,
    pub folder: TrailFolder,
    pub credentials: Option<Credentials>,
    pub access_rules: Vec<AccessRule>,
    pub max_connections: usize,
    pub idle_limit: Duration,
    pub digits: Digits,
}

/// A trail that has been received since the start.
#[derive(Clone, Debug)]
pub struct Inbound {
    pub trail: PathBuf,
    pub sender: std::net::IpAddr,
    pub is_connected: bool,
    pub end: Option<Position>,
    pub bytes: u64,
}

/// Clones share one receiver.
#[derive(Clone)]
pub struct Receiver(Arc<Shared>);

struct Shared {
    options: ReceiverOptions,
    listener: std::net::TcpListener,
    address: SocketAddr,
    run: Run,
    claims: Mutex<BTreeMap<PathBuf, Claim>>,
    inbound: Mutex<BTreeMap<PathBuf, Inbound>>,
    warnings: Mutex<BTreeMap<String, Instant>>,
}

/// The newest connection's right to a trail.
#[derive(Clone)]
struct Claim {
    id: TrailId,
    evict: Arc<Notify>,
    /// Held for as long as a disk thread has the trail open.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Receiver {
    pub fn bind(options: ReceiverOptions, run: &Run) -> Result<Self> {
        let listen = &options.listen;
        let addresses = listen.to_socket_addrs().map_err(|cause| {
            Error::usage(format!("`{listen}` is not an address to listen on: {cause}"))
                .hint("Give one such as 127.0.0.1:7809.")
        })?;
        let addresses: Vec<_> = addresses.collect();
        if options.credentials.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::usage(format!(
                "{listen} can be reached from other hosts, so listening there needs credentials for authentication"
            ))
            .hint(HOW_TO_MAKE));
        }
        let bound = std::net::TcpListener::bind(&addresses[..]).and_then(|listener| {
            listener.set_nonblocking(true).and(listener.local_addr()).map(|address| (listener, address))
        });
        let (listener, address) = bound.map_err(|cause| {
            Error::new(Kind::Io, format!("cannot listen on {listen}: {cause}"))
                .hint("Choose another port, or stop what has this one.")
        })?;
        let (claims, inbound, warnings) = Default::default();
        Ok(Self(Arc::new(Shared { options, listener, address, run: run.clone(), claims, inbound, warnings })))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// Where it listens, how, and where it writes.
    pub fn description(&self) -> String {
        let ReceiverOptions { credentials, folder, .. } = &self.0.options;
        let security = credentials.as_ref().map_or("no TLS", Credentials::kind);
        format!("listening on {} ({security}) for trails in {}", self.address(), folder.path().display())
    }

    pub fn inbound(&self) -> Vec<Inbound> {
        locked(&self.0.inbound).values().cloned().collect()
    }

    /// Until the run is told to stop.
    pub async fn serve(&self) -> Result<()> {
        let listener = self.0.listener.try_clone().and_then(TcpListener::from_std);
        let listener = listener.map_err(|cause| Error::new(Kind::Io, format!("cannot listen: {cause}")))?;
        let limit = self.0.options.max_connections;
        let room = Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS)));
        while !self.0.run.should_stop() {
            let (socket, peer) = match timeout(POLL_INTERVAL, listener.accept()).await {
                Err(_) => continue,
                Ok(Ok(accepted)) => accepted,
                Ok(Err(cause)) => {
                    self.warn_rate_limited(format!("cannot accept a connection: {cause}"));
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                }
            };
            let sender = peer.ip().to_canonical();
            if !AccessRule::allow(&self.0.options.access_rules, sender) {
                self.warn_rate_limited(format!("a connection from {sender} is turned away by ACCESSRULE"));
                continue;
            }
            let Ok(place) = room.clone().try_acquire_owned() else {
                self.warn_rate_limited(format!(
                    "a connection from {sender} is turned away: the limit of {limit} is reached"
                ));
                continue;
            };
            let receiver = self.clone();
            tokio::spawn(async move {
                if let Err(error) = receiver.serve_connection(socket, sender).await {
                    receiver.warn_rate_limited(format!("the sender at {sender}: {}", error.message()));
                }
                drop(place);
            });
        }
        Ok(())
    }

    async fn serve_connection(&self, socket: TcpStream, sender: std::net::IpAddr) -> Result<()> {
        let limit = HANDSHAKE_TIMEOUT.min(self.0.options.idle_limit);
        let deadline = tokio::time::Instant::now() + limit;
        let secured = tokio::time::timeout_at(deadline, self.accept_stream(socket)).await;
        let Some(mut stream) = secured.map_err(|_| wire::silent(limit))?? else { return Ok(()) };
        let greeting =
            tokio::time::timeout_at(deadline, wire::read(&mut stream, MAX_CONTROL_BYTES, limit)).await;
        let outcome = match greeting.unwrap_or_else(|_| Err(wire::silent(limit))) {
            Ok(Some(Request::Hello(hello))) => self.receive(&mut stream, hello, sender).await,
            Ok(Some(_)) => Err(out_of_turn()),
            other => other.map(drop),
        };
        if let Err(error) = &outcome {
            close_gracefully(stream, Some(error)).await;
        }
        outcome
    }

    /// `None` if the peer closed without sending anything, as a port check does.
    async fn accept_stream(&self, socket: TcpStream) -> Result<Option<Box<dyn Stream>>> {
        let mut first = [0];
        if socket
            .set_nodelay(true)
            .and(socket.peek(&mut first).await)
            .map_err(|cause| wire::broken(&cause))?
            == 0
        {
            return Ok(None);
        }
        let error = match (&self.0.options.credentials, first == [TLS_HANDSHAKE]) {
            (None, false) => return Ok(Some(Box::new(socket))),
            (None, true) => Error::service("it speaks TLS, but this receiver has no credentials"),
            (Some(_), false) => Error::service("this receiver needs credentials, and the sender has none")
                .hint("Copy the receiver's dircrd/shipping.key to the same place on the sender's host."),
            (Some(credentials), true) => match credentials.acceptor().accept(socket).into_fallible().await {
                Ok(stream) => return Ok(Some(Box::new(stream))),
                Err((cause, socket)) => {
                    close_gracefully(Box::new(socket), None).await;
                    return Err(wire::broken(&cause));
                }
            },
        };
        close_gracefully(Box::new(socket), Some(&error)).await;
        Err(error)
    }

    async fn receive(
        &self,
        stream: &mut Box<dyn Stream>,
        hello: Hello,
        sender: std::net::IpAddr,
    ) -> Result<()> {
        let ReceiverOptions { folder, idle_limit, digits, .. } = &self.0.options;
        let (path, idle_limit, digits) = (folder.admit(&hello.name)?, *idle_limit, *digits);
        let claim = self.claim(&path, hello.trail)?;
        let turn = claim.turn.clone().lock_owned().await;
        let (requests, arrived) = mpsc::channel(QUEUED_MESSAGES);
        let (replies, mut due) = mpsc::unbounded_channel();
        let (receiver, evict) = (self.clone(), claim.evict.clone());
        let stored = tokio::task::spawn_blocking(move || {
            let trail = if hello.is_single_file {
                TrailPath::Single(path.clone())
            } else {
                TrailPath::Series(path.clone())
            };
            let progress = |end, bytes| receiver.record(&path, sender, end, bytes);
            let outcome = Mirror::open(disk::os(), trail, hello.trail, digits)
                .and_then(|mirror| Store { mirror, requests: arrived, replies, progress }.run(idle_limit));
            receiver.release(&path, &claim);
            drop(turn);
            outcome
        });
        let (mut reading, mut writing) = tokio::io::split(stream);
        let answer = async {
            while let Some(reply) = due.recv().await {
                let written = timeout(idle_limit, wire::write(&mut writing, &wire::encode(&reply))).await;
                written.map_err(|_| wire::silent(idle_limit))??;
            }
            Ok(())
        };
        let conversed = tokio::select! {
            outcome = forward(&mut reading, requests, idle_limit) => outcome,
            outcome = answer => outcome,
            () = evict.notified() => Err(Error::unreachable("a newer connection has taken over the trail")),
        };
        stored
            .await
            .map_err(|cause| Error::new(Kind::Io, format!("the trail's writer failed: {cause}")))?
            .and(conversed)
    }

    /// A sender that lost its connection comes back before the old one has timed out.
    fn claim(&self, path: &Path, id: TrailId) -> Result<Claim> {
        let mut claims = locked(&self.0.claims);
        let older = claims.get(path);
        if let Some(older) = older {
            if older.id != id {
                return Err(Error::data(format!(
                    "{} belongs to another trail, which is being received now",
                    path.display()
                ))
                .hint("Ship to another name."));
            }
            older.evict.notify_one();
        }
        let claim = Claim {
            id,
            evict: Arc::default(),
            turn: older.map(|older| older.turn.clone()).unwrap_or_default(),
        };
        claims.insert(path.to_owned(), claim.clone());
        Ok(claim)
    }

    fn release(&self, path: &Path, claim: &Claim) {
        let mut claims = locked(&self.0.claims);
        if claims.get(path).is_some_and(|newest| Arc::ptr_eq(&newest.evict, &claim.evict)) {
            claims.remove(path);
        }
        if let Some(inbound) = locked(&self.0.inbound).get_mut(path) {
            inbound.is_connected = false;
        }
    }

    fn record(&self, path: &Path, sender: std::net::IpAddr, end: Option<Position>, bytes: u64) {
        let mut all = locked(&self.0.inbound);
        let known = all.get(path);
        if !known.is_some_and(|known| known.is_connected) {
            let from = end.map_or("its start".to_owned(), |end| end.to_string());
            tracing::info!("receiving {} from {sender}, at {from}", path.display());
        }
        let bytes = bytes + known.map_or(0, |known| known.bytes);
        all.insert(
            path.to_owned(),
            Inbound { trail: path.to_owned(), sender, is_connected: true, end, bytes },
        );
    }

    /// Unknown peers and senders that retry must not fill the log.
    fn warn_rate_limited(&self, text: String) {
        let mut warnings = locked(&self.0.warnings);
        warnings.retain(|_, made| made.elapsed() < WARNING_INTERVAL);
        if warnings.len() < REMEMBERED_WARNINGS && !warnings.contains_key(&text) {
            tracing::warn!("{text}");
            warnings.insert(text, Instant::now());
        }
    }
}

async fn forward(
    stream: &mut (impl AsyncRead + Unpin),
    requests: mpsc::Sender<Request>,
    idle_limit: Duration,
) -> Result<()> {
    while let Some(request) = wire::read(stream, DATA_LIMIT, idle_limit).await? {
        if requests.send(request).await.is_err() {
            // The disk thread has failed. Its last replies are still to be written.
            std::future::pending::<()>().await;
        }
    }
    Ok(())
}

/// Closing with bytes unread would reset the connection, and the peer might never see why.
async fn close_gracefully(mut stream: Box<dyn Stream>, error: Option<&Error>) {
    let farewell = async {
        if let Some(error) = error {
            stream.write_all(&wire::encode(&Reply::refusal(error))).await?;
        }
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    // The cause is logged here whether or not the peer receives it.
    let _ = timeout(CLOSE_TIMEOUT, farewell).await;
}
