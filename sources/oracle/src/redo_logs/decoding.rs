//! Decodes the stream on a thread of its own, ahead of the feed.
//!
//! The decoder must know which objects are wanted, and the feed learns that from what is decoded. So after an
//! event that may change the answer, the decoder waits until the feed has taken it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use foldhash::HashSet;
use redo::{
    Container, Decoder, Event, ObjectId, Obstacle, OpenTransaction, Record, Recording, Sink, Stray, Yield,
};
use trail::{Error, Kind, Result};

use super::log_index::LogIndex;
use super::place::Place;
use super::stream::{Halt, Stream};
use super::system_rows;

const FULL_BYTES: usize = 128 << 10;
/// The feed gets its turn after so many, even if none was wanted.
const MOST_RECORDS: u64 = 4096;
const RECORDINGS_AHEAD: usize = 16;

pub(super) struct Decoding {
    pub stream: Stream,
    pub decoder: Decoder,
    /// How many this run has decoded.
    pub records: u64,
    wanted: Wanted,
    spares: Vec<Recording>,
}

struct Wanted {
    container: Container,
    objects: HashSet<u32>,
}

/// The feed's answer to a recording.
pub(super) struct Reply {
    /// Objects that are wanted from now on, or no longer.
    pub wanted: Vec<(u32, bool)>,
    /// The decoder is to stop soon, so that the feed can catch up with it.
    pub pauses: bool,
}

/// The decoder's end of the way to the feed.
struct Recorder<'a> {
    wanted: &'a mut Wanted,
    spares: &'a mut Vec<Recording>,
    recording: Recording,
    recordings: Sender<Recording>,
    replies: Receiver<(Recording, Reply)>,
    unanswered: usize,
    pauses: bool,
}

impl Decoding {
    pub fn new(stream: Stream, decoder: Decoder, container: Container, wanted: Vec<(u32, bool)>) -> Self {
        let mut objects = Wanted { container, objects: HashSet::default() };
        objects.update(wanted);
        Self { stream, decoder, records: 0, wanted: objects, spares: Vec::new() }
    }

    /// Goes on until the stream halts, or with `None` until a checkpoint is due. `feed` has then taken
    /// all that was decoded, also before an error of the logs. After an error of its own it has not.
    pub fn run(
        &mut self,
        index: &LogIndex,
        mut feed: impl FnMut(&Recording) -> Result<Reply>,
    ) -> Result<Option<Halt>> {
        thread::scope(|scope| {
            let ((sender, recordings), (replies, receiver)) = (channel(), channel());
            let decoder = thread::Builder::new()
                .name("redo decoder".into())
                .spawn_scoped(scope, move || self.decode(index, sender, receiver))
                .map_err(|cause| Error::no_thread("decoding redo", &cause))?;
            for recording in recordings {
                let reply = feed(&recording)?;
                // If the thread has panicked, joining it shows that.
                replies.send((recording, reply)).ok();
            }
            decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn decode(
        &mut self,
        index: &LogIndex,
        recordings: Sender<Recording>,
        replies: Receiver<(Recording, Reply)>,
    ) -> Result<Option<Halt>> {
        let Self { stream, decoder, records, wanted, spares } = self;
        let recording = spares.pop().unwrap_or_default();
        let mut recorder =
            Recorder { wanted, spares, recording, recordings, replies, unanswered: 0, pauses: false };
        let (mut writes, was_rereading) = (Vec::new(), stream.is_rereading());
        let mut record_all = || {
            while !recorder.pauses {
                let record = match stream.peek(index)? {
                    Ok(record) => record,
                    Err(halt) => return Ok(Some(halt)),
                };
                let write = (record.origin.thread, Place::from(record.origin));
                if !writes.contains(&write) {
                    writes.retain(|(thread, _)| *thread != write.0);
                    writes.push(write);
                    recorder.push(&record, Yield::Write)?;
                }
                decoder
                    .decode(&record, &mut recorder)
                    .map_err(|error| error.at_input(index.path_of(record.origin).display()))?;
                stream.advance();
                *records += 1;
                // The stored position stands still until then, so a checkpoint is due.
                recorder.pauses |= was_rereading && !stream.is_rereading();
                if records.is_multiple_of(MOST_RECORDS) {
                    recorder.hand_over(RECORDINGS_AHEAD)?;
                }
            }
            Ok(None)
        };
        let outcome = record_all();
        recorder.hand_over(0).and(outcome)
    }
}

impl Wanted {
    fn update(&mut self, changes: Vec<(u32, bool)>) {
        for (object, is_wanted) in changes {
            if is_wanted {
                self.objects.insert(object)
            } else {
                self.objects.remove(&object)
            };
        }
    }
}

impl Recorder<'_> {
    #[inline]
    fn push(&mut self, record: &Record<'_>, yielded: Yield<'_>) -> Result<()> {
        self.recording.push(record, yielded);
        let may_change_wanted = match yielded {
            Yield::Event(_, Event::Change(change)) => system_rows::is_watched(change.object.number),
            Yield::Event(_, Event::Commit(commit)) => commit.has_ddl,
            _ => false,
        };
        // Only one very large row is held at a time.
        if may_change_wanted || is_stretched(&self.recording) {
            self.hand_over(0)
        } else if self.recording.size() >= FULL_BYTES {
            self.hand_over(RECORDINGS_AHEAD)
        } else {
            Ok(())
        }
    }

    /// Sends what is recorded, and waits while it is more than `ahead` recordings ahead of the feed.
    fn hand_over(&mut self, ahead: usize) -> Result<()> {
        // Nobody reads this one: the feed has returned its own.
        let feed_has_failed = || Error::new(Kind::Io, "the feed takes no more");
        let full = std::mem::replace(&mut self.recording, self.spares.pop().unwrap_or_default());
        self.recordings.send(full).map_err(|_| feed_has_failed())?;
        self.unanswered += 1;
        while let Some((mut spent, reply)) = match self.unanswered > ahead {
            true => Some(self.replies.recv().map_err(|_| feed_has_failed())?),
            false => self.replies.try_recv().ok(),
        } {
            self.unanswered -= 1;
            self.pauses |= reply.pauses;
            self.wanted.update(reply.wanted);
            if !is_stretched(&spent) {
                spent.clear();
                self.spares.push(spent);
            }
        }
        Ok(())
    }
}

fn is_stretched(recording: &Recording) -> bool {
    recording.size() > 4 * FULL_BYTES
}

impl Sink for Recorder<'_> {
    #[inline]
    fn wants(&self, ObjectId { container, number }: ObjectId) -> bool {
        container == self.wanted.container
            && (self.wanted.objects.contains(&number) || system_rows::is_watched(number))
    }

    #[inline]
    fn event(&mut self, open: &OpenTransaction, record: &Record<'_>, event: Event<'_>) -> Result<()> {
        self.push(record, Yield::Event(open, event))
    }

    fn stray(&mut self, stray: Stray, obstacle: Obstacle, record: &Record<'_>) -> Result<()> {
        self.push(record, Yield::Stray(stray, obstacle))
    }
}
