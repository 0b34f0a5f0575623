//! The socket in `dirpcs` through which commands reach a running group. File permissions guard it.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::Builder;
use std::time::Duration;

use bincode::{Decode, Encode};
use trail::{Error, IoContext, Result, Stored};

use crate::lock::running_process;
use crate::{Folder, GroupName, Home, Status};

const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
const TASK_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ASK_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Ask {
    Status,
    Stop,
    /// Write the counts so far to the report.
    Report,
    /// Begin the "Latest" statistics anew.
    ResetLatest,
    Task(Task),
    Collisions(CollisionOrder),
}

/// `SEND ... [NO]HANDLECOLLISIONS`. It overrides the parameter file until the replicat stops.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct CollisionOrder {
    pub are_handled: bool,
    /// By their source's or their target's name.
    pub tables: params::Coverage,
}

/// What only an extract's own loop can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Task {
    /// Begin the next file of each trail.
    Rollover,
    /// List the open transactions.
    ShowTransactions,
}

#[derive(Encode, Decode)]
pub(crate) enum Answer {
    Status(Box<Status>),
    Done(String),
    Failed(String),
}

impl Stored for Ask {
    const NAME: &'static str = "request";
    const TAG: [u8; 4] = *b"CASK";
    const VERSION: u16 = 1;
}

impl Stored for Answer {
    const NAME: &'static str = "group's answer";
    const TAG: [u8; 4] = *b"CANS";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        if version != 1 {
            return Err(Self::unknown_version(version));
        }
        trail::codec::decode(body).or_else(|_| trail::codec::decode(&Status::completed(body)))
    }
}

/// A task that an operator waits for.
pub struct Request {
    pub task: Task,
    answer: SyncSender<Answer>,
}

impl Request {
    pub(crate) fn new(task: Task) -> (Self, Receiver<Answer>) {
        let (answer, answered) = sync_channel(1);
        (Self { task, answer }, answered)
    }

    /// The text is printed to the operator.
    pub fn reply(self, outcome: Result<String>) {
        // The operator may have given up waiting.
        let _ =
            self.answer.send(outcome.map_or_else(|error| Answer::Failed(error.to_string()), Answer::Done));
    }

    pub(crate) fn wait(answered: &Receiver<Answer>) -> Answer {
        answered.recv_timeout(TASK_TIMEOUT).unwrap_or_else(|_| {
            Answer::Failed(
                "it has not got to the request, which stands while it runs; `info` says what it is doing"
                    .into(),
            )
        })
    }
}

/// Asks a running group, and returns its answer for the operator.
pub fn send(home: &Home, name: &GroupName, ask: Ask) -> Result<String> {
    if running_process(home, name)?.is_none() {
        return Err(Error::data(format!("{name} is not currently running")));
    }
    match exchange(home, name, ask, TASK_TIMEOUT + STATUS_TIMEOUT)? {
        Answer::Status(status) => Ok(status.reason()),
        Answer::Done(text) => Ok(text),
        Answer::Failed(cause) => Err(Error::data(cause).at(name)),
    }
}

pub(crate) fn fetch_status(home: &Home, name: &GroupName) -> Result<Status> {
    match exchange(home, name, Ask::Status, STATUS_TIMEOUT)? {
        Answer::Status(status) => Ok(*status),
        Answer::Done(text) | Answer::Failed(text) => Err(Error::data(text).at(name)),
    }
}

fn exchange(home: &Home, name: &GroupName, ask: Ask, timeout: Duration) -> Result<Answer> {
    let path = socket_path(home, name);
    let round_trip = || -> io::Result<Vec<u8>> {
        let mut stream = UnixStream::connect(&path)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.write_all(&ask.to_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes)?;
        if bytes.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    };
    let bytes = round_trip().map_err(|cause| {
        Error::unreachable(format!("{name} does not answer at {}: {cause}", path.display()))
            .hint("Run the command where the group runs, as the user who started it. SIGTERM also stops a group cleanly.")
    })?;
    Answer::from_bytes(&bytes)
}

fn socket_path(home: &Home, name: &GroupName) -> PathBuf {
    home.group_file(Folder::Processes, name, "sock")
}

/// Answers until it is dropped.
pub(crate) struct Server {
    path: PathBuf,
    closed: Arc<AtomicBool>,
}

impl Server {
    /// The caller holds the group's lock, so a socket that is there is a dead process's.
    pub fn start(
        home: &Home,
        name: &GroupName,
        answer: impl Fn(Ask) -> Answer + Clone + Send + 'static,
    ) -> Result<Self> {
        let (path, closed) = (socket_path(home, name), Arc::new(AtomicBool::new(false)));
        std::fs::remove_file(&path).if_present("remove", &path)?;
        let listener = UnixListener::bind(&path).doing("listen at", &path)?;
        let is_closed = Arc::clone(&closed);
        let listen = move || {
            for stream in listener.incoming().take_while(|_| !is_closed.load(Ordering::Relaxed)) {
                let answer = answer.clone();
                // An error in serving means that the caller hung up. A want of files or threads may pass.
                if stream.and_then(|stream| Builder::new().spawn(move || serve(stream, answer))).is_err() {
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        };
        Builder::new().spawn(listen).map_err(|cause| Error::no_thread("answering operators", &cause))?;
        Ok(Self { path, closed })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::Relaxed);
        // The connection wakes the listening thread. If either step fails, the next start clears up.
        let _ = UnixStream::connect(&self.path).and_then(|_| std::fs::remove_file(&self.path));
    }
}

fn serve(mut stream: UnixStream, answer: impl Fn(Ask) -> Answer) -> io::Result<()> {
    stream.set_read_timeout(Some(STATUS_TIMEOUT))?;
    stream.set_write_timeout(Some(STATUS_TIMEOUT))?;
    let mut bytes = Vec::new();
    (&stream).take(MAX_ASK_BYTES).read_to_end(&mut bytes)?;
    let answer = Ask::from_bytes(&bytes).map_or_else(|error| Answer::Failed(error.to_string()), answer);
    stream.write_all(&answer.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After an upgrade, the new shell speaks to groups that still run the old program.
    #[test]
    fn the_messages_of_version_1_are_understood() {
        let tasks = [Task::Rollover, Task::ShowTransactions].map(Ask::Task);
        let asks = [&[Ask::Status, Ask::Stop, Ask::Report, Ask::ResetLatest][..], &tasks].concat();
        testkit::assert_sample("control-requests-1", &asks);
        let status = Status { retries: 3, source: "dirdat/or".into(), ..Status::default() };
        let answers =
            [Answer::Status(Box::new(status)), Answer::Done("done".into()), Answer::Failed("no".into())];
        testkit::assert_sample("control-answers-1", &answers);
    }

    #[test]
    fn the_status_of_version_2_is_read() {
        let (time, heartbeat) = (Some(trail::model::UtcTime(7)), Some(Duration::from_secs(10)));
        let senders =
            [("dirdat/or".to_owned(), crate::Sender { address: "10.0.0.1".into(), is_connected: true })]
                .into();
        let status = Status {
            heartbeat,
            source_time: time,
            stalled: time,
            is_held: true,
            senders,
            ..Status::default()
        };
        testkit::assert_sample("status-2", std::slice::from_ref(&status));
        testkit::assert_sample("control-answers-2", &[Answer::Status(Box::new(status))]);
    }
}
