//! Guards against a dictionary that is newer than the logs.
//!
//! It describes the older rows too, unless DDL came between. So the logs up to its SCN are searched for
//! such DDL before any of their rows is published.

use std::path::Path;

use redo::{Decoder, Event, ObjectId, Obstacle, OpenTransaction, Record, Sink, Stray, TransactionId};
use trail::model::Scn;
use trail::{Error, Result};

use super::feed::Feed;
use super::follow_ddl::Statement;
use super::log_index::LogIndex;
use super::stream::Stream;

struct Search<'a> {
    feed: &'a Feed,
    open: Vec<(TransactionId, Statement)>,
}

pub(super) fn check(index: &LogIndex, mut stream: Stream, feed: &Feed, spill_folder: &Path) -> Result<()> {
    let (dictionary_scn, run) = (feed.tables.dictionary_scn, &feed.capture.run);
    let (mut decoder, mut search) =
        (Decoder::new(spill_folder.to_owned()), Search { feed, open: Vec::new() });
    while !run.should_stop() {
        // Mining meets a fault of the logs again, and reports it once all before it is published.
        let Ok(Ok(record)) = stream.peek(index) else { break };
        if record.scn > dictionary_scn {
            return Ok(());
        }
        if let Err(error) = decoder.decode(&record, &mut search) {
            return if error.kind() == trail::Kind::Usage { Err(error) } else { Ok(()) };
        }
        stream.advance();
    }
    Ok(())
}

pub(super) fn fault(end: Scn, dictionary_scn: Scn) -> Error {
    Error::data(format!(
        "the logs end at SCN {end}, before the dictionary's SCN {dictionary_scn}, so nothing shows that it describes their rows"
    ))
    .hint("Give the logs up to that SCN too; ALTER SYSTEM ARCHIVE LOG CURRENT archives the newest.")
}

impl Sink for Search<'_> {
    fn wants(&self, _: ObjectId) -> bool {
        false
    }

    fn event(&mut self, transaction: &OpenTransaction, record: &Record<'_>, event: Event<'_>) -> Result<()> {
        let (id, tables) = (transaction.id, &self.feed.tables);
        match event {
            Event::Ddl(logged) if id.container == tables.container => {
                self.open.extend(Statement::read(logged, tables).map(|statement| (id, statement)));
            }
            Event::Commit(_) | Event::Rollback => {
                let ended = self.open.extract_if(.., |(open, _)| *open == id).collect::<Vec<_>>();
                for (_, statement) in ended.iter().filter(|_| matches!(event, Event::Commit(_))) {
                    self.feed.check_against_dictionary(statement, record.scn)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn stray(&mut self, _: Stray, _: Obstacle, _: &Record<'_>) -> Result<()> {
        Ok(())
    }
}
