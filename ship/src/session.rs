//! A sender's connections. Bytes stream without waiting for acknowledgements, up to a window.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use groups::Run;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::watch;
use tokio::time::{interval, timeout};
use trail::mirror::Newest;
use trail::mirror::{Held, Original};
use trail::{Error, Position, Result, TrailPath, Wait};

use crate::credentials::{HOW_TO_MAKE, is_not_tls};
use crate::feed::{Feed, Item};
use crate::sender::Sender;
use crate::wire::{self, Hello, MAX_CONTROL_BYTES, Reply, Request, Stream};
use crate::{Credentials, Ending, Shipment};

/// Enough to fill 5 Gbit/s at a round trip of 100 ms. The bytes are not kept: the trail has them.
const WINDOW_BYTES: u64 = 64 << 20;
const READ_AHEAD_MESSAGES: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The receiver reads its newest file before it answers, and may need a while for a sync.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const PING_EVERY: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

enum Event {
    /// The connection's trail bytes so far.
    Sent {
        bytes: u64,
        newest: Option<Newest>,
    },
    Idle {
        wait: Wait,
        is_last: bool,
    },
    Ack {
        bytes: u64,
        end: Option<Position>,
    },
}

impl Shipment {
    /// Ships over as many connections as it takes. Returns how far the receiver is known to have got.
    pub fn run(&self, run: &Run, ending: &Ending) -> Result<Option<Position>> {
        let runtime = crate::runtime()?;
        let mut sender = Sender::new(self, run, ending)?;
        let security = self.credentials.as_ref().map_or("no TLS", Credentials::kind);
        tracing::info!("shipping {} to {} ({security})", self.trail, self.destination());
        while let Some(source) = sender.wait_for_files()? {
            let Err(error) = runtime.block_on(ship(&mut sender, source)) else { break };
            if !sender.pause_after(error)? {
                break;
            }
        }
        let acknowledged = sender.finish()?;
        // A name lookup that hangs must not keep the group from stopping.
        runtime.shutdown_background();
        Ok(acknowledged)
    }
}

/// One connection. Returns `Ok` when it is time to end.
async fn ship(sender: &mut Sender<'_>, source: Original) -> Result<()> {
    let (shipment, ending) = (sender.shipment, sender.ending);
    let at_receiver = |error: Error| error.at(format_args!("the receiver at {}", shipment.to));
    let hello = Hello {
        trail: source.trail_id(),
        name: shipment.name.clone(),
        is_single_file: matches!(shipment.trail, TrailPath::Single(_)),
    };
    let (stream, held, idle_limit) = tokio::select! {
        connected = handshake(shipment, hello) => connected.map_err(at_receiver)?,
        () = overdue(sender) => return Ok(()),
    };
    sender.receiver_holds(source.trail_id(), held.map(|held| held.end))?;
    let from = held.map_or(source.position(), |held| held.end);
    tracing::debug!("shipping {} to {} from {from}", shipment.trail, shipment.destination());

    let (items, fed) = mpsc::channel(READ_AHEAD_MESSAGES);
    let feed = Feed { source, shipment: shipment.clone(), ending: ending.clone(), items };
    let feeding = std::thread::Builder::new().spawn(move || feed.run(held));
    feeding.map_err(|cause| Error::no_thread("reading the trail", &cause))?;
    let (mut reading, mut writing) = tokio::io::split(stream);
    let (events, happened) = mpsc::unbounded_channel();
    let (acknowledged, window) = watch::channel(0);
    let ping_every = PING_EVERY.min(idle_limit / 4).max(POLL_INTERVAL);
    let outcome = tokio::select! {
        error = read_replies(&mut reading, &events, acknowledged) => Err(at_receiver(error)),
        error = write_requests(&mut writing, fed, window, &events, ping_every) => Err(error),
        outcome = follow(sender, happened) => outcome,
    };
    // A clean shutdown only saves a line in the receiver's log.
    let _ = timeout(POLL_INTERVAL, writing.shutdown()).await;
    outcome
}

async fn overdue(sender: &Sender<'_>) {
    while !sender.is_overdue() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn handshake(shipment: &Shipment, hello: Hello) -> Result<(Box<dyn Stream>, Option<Held>, Duration)> {
    let connected = timeout(CONNECT_TIMEOUT, connect(shipment)).await;
    let mut stream =
        connected.map_err(|_| Error::unreachable(format!("no connection within {CONNECT_TIMEOUT:?}")))??;
    wire::write(&mut stream, &wire::encode(&Request::Hello(hello))).await?;
    match reply(&mut stream).await? {
        Reply::Holds { held, idle_limit } => Ok((stream, held, idle_limit)),
        _ => Err(out_of_turn()),
    }
}

async fn connect(shipment: &Shipment) -> Result<Box<dyn Stream>> {
    let failed = |cause| Error::unreachable(format!("cannot connect: {cause}"));
    let host = shipment.to.host.as_str();
    let addresses: Vec<SocketAddr> = lookup_host((host, shipment.to.port)).await.map_err(failed)?.collect();
    if shipment.credentials.is_none() && !addresses.iter().all(|address| address.ip().is_loopback()) {
        return Err(Error::usage("shipping to another host needs credentials").hint(HOW_TO_MAKE));
    }
    let socket = TcpStream::connect(&addresses[..]).await.map_err(failed)?;
    socket.set_nodelay(true).map_err(failed)?;
    let Some(credentials) = &shipment.credentials else { return Ok(Box::new(socket)) };
    let (connector, name) = credentials.connector(host)?;
    match connector.connect(name, socket).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) if is_not_tls(&cause) => {
            Err(Error::service("it does not speak TLS, so it has no credentials or is another service")
                .hint("Check the port. Give the receiver its credentials and start it again."))
        }
        Err(cause) => Err(wire::broken(&cause)),
    }
}

async fn reply(stream: &mut (impl tokio::io::AsyncRead + Unpin)) -> Result<Reply> {
    match wire::read(stream, MAX_CONTROL_BYTES, REPLY_TIMEOUT).await? {
        None => Err(Error::unreachable("it closed the connection; if that goes on, its log says why")),
        Some(Reply::Refused { cause, is_final: false, .. }) => Err(Error::unreachable(cause)),
        Some(Reply::Refused { cause, hint, .. }) => {
            Err(hint.into_iter().fold(Error::service(format!("refused: {cause}")), Error::hint))
        }
        Some(reply) => Ok(reply),
    }
}

fn out_of_turn() -> Error {
    Error::unreachable("it answered out of turn")
}

async fn read_replies(
    stream: &mut ReadHalf<Box<dyn Stream>>,
    events: &UnboundedSender<Event>,
    acknowledged: watch::Sender<u64>,
) -> Error {
    loop {
        match reply(stream).await {
            Ok(Reply::Ack { bytes, end }) => {
                acknowledged.send_replace(bytes);
                notify(events, Event::Ack { bytes, end });
            }
            Ok(Reply::Waiting) => {}
            Ok(_) => return out_of_turn(),
            Err(error) => return error,
        }
    }
}

/// Returns only the source's errors. A broken connection is left to [`read_replies`], which may receive the cause.
async fn write_requests(
    stream: &mut WriteHalf<Box<dyn Stream>>,
    mut fed: mpsc::Receiver<Result<Item>>,
    mut window: watch::Receiver<u64>,
    events: &UnboundedSender<Event>,
    ping_every: Duration,
) -> Error {
    let (mut sent, mut has_ended) = (0u64, false);
    loop {
        let next = async {
            let _ = window.wait_for(|acknowledged| sent.saturating_sub(*acknowledged) < WINDOW_BYTES).await;
            if has_ended { std::future::pending().await } else { fed.recv().await }
        };
        let encoded = match timeout(ping_every, next).await {
            Err(_) => wire::encode(&Request::Ping),
            Ok(None) => return Error::new(trail::Kind::Io, "the thread that reads the trail has ended"),
            Ok(Some(Err(error))) => return error,
            Ok(Some(Ok(Item::Idle { wait, is_last }))) => {
                has_ended = is_last;
                notify(events, Event::Idle { wait, is_last });
                continue;
            }
            Ok(Some(Ok(Item::Message { encoded, trail_bytes, newest }))) => {
                sent += trail_bytes;
                notify(events, Event::Sent { bytes: sent, newest });
                encoded
            }
        };
        if wire::write(stream, &encoded).await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

fn notify(events: &UnboundedSender<Event>, event: Event) {
    // The receiving end is dropped together with all senders.
    let _ = events.send(event);
}

/// Publishes progress, and decides when the work is done.
async fn follow(sender: &mut Sender<'_>, mut happened: mpsc::UnboundedReceiver<Event>) -> Result<()> {
    let (mut sent, mut acknowledged, mut idle) = (0, None, None);
    let mut unacknowledged = VecDeque::new();
    let mut poll = interval(POLL_INTERVAL);
    while !sender.is_overdue() {
        let event = tokio::select! {
            Some(event) = happened.recv() => event,
            _ = poll.tick() => continue,
        };
        match event {
            Event::Sent { bytes, newest } => {
                unacknowledged.extend(newest.map(|time| (bytes, time)));
                (sent, idle) = (bytes, None);
            }
            Event::Idle { wait, is_last } => idle = Some((wait, is_last)),
            Event::Ack { bytes, .. } if acknowledged == Some(bytes) => {}
            Event::Ack { bytes, end } => {
                let done = unacknowledged.partition_point(|(through, _)| *through <= bytes);
                sender.acknowledged(
                    end,
                    bytes.saturating_sub(acknowledged.unwrap_or(0)),
                    unacknowledged.drain(..done).next_back().map(|(_, time)| time),
                )?;
                acknowledged = Some(bytes);
                // A receiver whose disk is full still answers, so only stored bytes end an outage.
                if bytes > 0 {
                    sender.note_progress();
                }
                if bytes < sent {
                    sender.working();
                }
            }
        }
        if let Some((wait, is_last)) = idle.as_ref().filter(|_| acknowledged == Some(sent)) {
            sender.note_progress();
            sender.idle(wait);
            if *is_last {
                return sender.end(wait.clone());
            }
        }
    }
    Ok(())
}
