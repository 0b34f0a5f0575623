//! Reads the stream, a transaction at a time.

use std::time::Duration;

use extract::{Emitter, Losses, Order, Poll};
use groups::text::size;
use trail::model::{Scn, Transaction, TransactionKind, TxId};
use trail::{Error, Kind, Result};

use super::follower::Follower;
use super::rows::{Binding, Decoder, Fate, Surprise};
use super::{Capture, Catalog, Link};
use crate::lsn::Lsn;
use crate::pgoutput::{Begin, Message, Oid, RowChange};
use crate::slot::Slot;
use crate::stream::{Event, Stream};
use crate::tables::Followed;
use crate::trigger::PREFIX;
use crate::wire::malformed;

/// A commit that is this old when it is sent is part of a backlog. The next is then waited for, rather than this synced.
const BACKLOG: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(20));
/// A stream that is short of the log's end for this long is not called caught up.
const SLOW: Duration = Duration::from_secs(3);

impl Capture<'_> {
    pub(super) fn read(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Poll> {
        if link.stream.is_none() {
            let stream = Stream::start(
                self.open_replication()?,
                &self.job.names,
                (self.progress.position, self.confirmed),
            )?;
            // Now that it is ours, no one can move it any more.
            Slot::require(&mut link.catalog.connection, &self.job.names.slot, self.progress.position)?;
            (link.stream, link.decoder) = (Some(stream), Decoder::default());
            self.job.run.working();
        }
        let Link { stream: Some(stream), catalog, decoder, watch, snapshot, reopens_at, source } = link
        else {
            return Ok(Poll::More);
        };
        stream.confirm(self.confirmed);
        let halt =
            snapshot.iter().map(|snapshot| snapshot.position).chain(*reopens_at).min().unwrap_or(Lsn::NEVER);
        let mut transaction = Transaction { source: source.clone(), ..Transaction::default() };
        let poll = loop {
            if !stream.poll(if stream.is_in_backlog { BACKLOG.1 } else { Duration::ZERO })? {
                stream.is_in_backlog = false;
                break match watch.delay().filter(|(delay, _)| *delay >= SLOW) {
                    Some((_, end)) => Poll::Waiting(format!(
                        "for the server to decode {} of its log",
                        size(end.0.saturating_sub(self.progress.position.0))
                    )),
                    None => Poll::CaughtUp,
                };
            }
            match stream.next()? {
                Event::Keepalive { end, wants_reply } => {
                    self.progress.position = end.min(halt).max(self.progress.position);
                    // A server that shuts down waits until all that it has sent is confirmed.
                    self.must_save |= wants_reply;
                    if wants_reply {
                        stream.tell();
                    }
                }
                Event::Message(Message::Begin(begin), ..) if begin.commit >= halt => {
                    self.progress.position = halt
                }
                Event::Message(Message::Begin(begin), _, sent) => {
                    stream.is_in_backlog = sent.since(begin.time) >= BACKLOG.0;
                    (transaction.kind, transaction.xid) =
                        (TransactionKind::Committed, TxId::Number(begin.xid.into()));
                    (transaction.commit_scn, transaction.commit_time) = (Scn(begin.commit.0), begin.time);
                    if stream.is_in_backlog {
                        self.job.run.working();
                    }
                    self.read_transaction(out, (stream, catalog, decoder), &transaction, begin)?;
                }
                // They come outside transactions too.
                Event::Message(Message::Custom { .. } | Message::Other, ..) => {}
                Event::Message(..) => return Err(malformed("a change outside a transaction")),
            }
            let position = self.progress.position;
            if position >= halt
                || watch.is_reached(position)
                || out.is_sync_due()
                || self.job.run.should_stop()
            {
                break Poll::More;
            }
        };
        Ok(poll)
    }

    fn read_transaction(
        &mut self,
        out: &mut Emitter,
        (stream, catalog, decoder): (&mut Stream, &mut Catalog, &mut Decoder),
        transaction: &Transaction,
        begin: Begin,
    ) -> Result<()> {
        // Version 14 sends one for each commit in the database, also of other tables.
        if let Some(end) = stream.take_commit()? {
            self.progress.position = end;
            return Ok(());
        }
        let follower = Follower { job: &self.job, tables: &mut self.tables, scn: transaction.commit_scn };
        let mut reader =
            Reader { follower, catalog, decoder, losses: &mut self.losses, begin, has_learnt_labels: false };
        let mut end = Lsn::default();
        let written = out.write(transaction, Order::Counted(begin.commit.0.into()), |out| {
            reader.read(out, stream).map(|found| end = found)
        });
        written.map_err(|error| {
            if error.kind() == Kind::Unreachable { error } else { error.at_input(transaction) }
        })?;
        self.progress.position = end;
        self.note_written(out);
        Ok(())
    }
}

/// Of one transaction.
struct Reader<'a> {
    follower: Follower<'a>,
    catalog: &'a mut Catalog,
    decoder: &'a mut Decoder,
    losses: &'a mut Losses,
    begin: Begin,
    has_learnt_labels: bool,
}

impl Reader<'_> {
    /// Returns the end of its commit.
    #[inline]
    fn read(&mut self, out: &mut Emitter, stream: &mut Stream) -> Result<Lsn> {
        loop {
            let (message, lsn) = match stream.next()? {
                Event::Message(message, lsn, _) => (message, lsn),
                Event::Keepalive { .. } => {
                    stream.tell();
                    continue;
                }
            };
            match message {
                Message::Change(change) => {
                    let version = self.follower.tables.version;
                    match self.change(out, change, Scn(lsn.0)) {
                        // Else it may be DDL that has failed, and targets need that.
                        Err(error) if version == self.follower.tables.version => {
                            self.refused(change.relation, error)?
                        }
                        outcome => outcome?,
                    }
                }
                Message::Commit(end) => return Ok(end),
                Message::Relation(relation) => {
                    self.decoder.fates.remove(&relation.oid);
                    self.decoder.relations.insert(relation.oid, (relation, true));
                }
                Message::Truncate(leaves) => {
                    leaves.iter().try_for_each(|leaf| self.bind(out, *leaf))?;
                    self.follower.truncate(out, self.catalog, &leaves, Scn(lsn.0))?;
                }
                Message::Custom { prefix: PREFIX, content: content @ [_, ..] } => {
                    match self.catalog.trigger.key.open(content, self.begin.xid) {
                        Some(report) => {
                            self.follower.follow_report(out, report, self.catalog.has_stored_columns)?
                        }
                        None => tracing::warn!(
                            "transaction {} has a report of DDL that the event trigger has not signed; it is ignored",
                            self.begin.xid
                        ),
                    }
                }
                Message::Custom { .. } | Message::Other => {}
                Message::Begin(_) => return Err(malformed("a transaction in a transaction")),
            }
        }
    }

    #[inline]
    fn change(&mut self, out: &mut Emitter, change: RowChange<'_>, scn: Scn) -> Result<()> {
        loop {
            let Decoder { fates, version, images, .. } = &mut *self.decoder;
            let binding =
                match fates.get(&change.relation).filter(|_| *version == self.follower.tables.version) {
                    Some(Fate::Bound(binding)) => binding,
                    Some(Fate::PassedOver(until)) if self.begin.commit < *until => return Ok(()),
                    _ => {
                        self.bind(out, change.relation)?;
                        continue;
                    }
                };
            images.decode(binding, change)?;
            match images.surprise {
                Some(Surprise::Null(column)) => {
                    self.follower
                        .tables
                        .amend(binding.table, |table| table.description.columns[column].is_nullable = true)?;
                }
                // If the catalog does not have it either, it has been renamed since.
                Some(Surprise::Label) if !std::mem::replace(&mut self.has_learnt_labels, true) => {
                    let table =
                        self.follower.tables.get(binding.table).map(|known| known.table.description.clone());
                    table.map_or(Ok(()), |table| self.follower.learn_labels(out, self.catalog, table))?;
                    self.has_learnt_labels = self.decoder.version == self.follower.tables.version;
                }
                _ => return out.change(&binding.def, &images.change(change, scn)),
            }
        }
    }

    /// A table that is to be loaded again gives up its changes, rather than hold up that load for ever.
    #[cold]
    fn refused(&mut self, leaf: Oid, error: Error) -> Result<()> {
        let known =
            self.follower.tables.of_leaf(leaf).filter(|_| matches!(error.kind(), Kind::Data | Kind::Usage));
        let Some(Followed { table, def, .. }) = known.cloned() else { return Err(error) };
        let (job, oid) = (self.follower.job, table.description.oid);
        if table.needs_load {
            tracing::warn!(
                "a change of {} is refused, so its changes are passed over until it is loaded",
                def.name
            );
            return self.follower.tables.lapse(oid);
        }
        match self.catalog.describe(oid)?.filter(|_| !job.fits(&table.description)) {
            Some(now) if job.fits(&now) => Err(error.hint(format!(
                "The statement fits the table as it is now, and the log has older changes. Write it as it was, and start again: \
                 the group then stops at the DDL. If it still stops here, write it for the present table, and run {}.",
                job.reload_command(&def.name)
            ))),
            _ => Err(error),
        }
    }

    #[cold]
    fn bind(&mut self, out: &mut Emitter, oid: Oid) -> Result<()> {
        let (relation, is_fresh) =
            self.decoder.relations.get_mut(&oid).ok_or_else(|| malformed("a change before its relation"))?;
        let known =
            self.follower.fit(out, (self.catalog, self.losses), relation, std::mem::take(is_fresh))?;
        let fate = match known {
            Some(known) => {
                Fate::Bound(Binding::new(&known, relation).ok_or_else(|| malformed("a relation"))?)
            }
            None => Fate::PassedOver(
                self.follower.tables.of_leaf(oid).map_or(Lsn::NEVER, |known| known.table.since),
            ),
        };
        if std::mem::replace(&mut self.decoder.version, self.follower.tables.version) != self.decoder.version
        {
            self.decoder.fates.clear();
        }
        self.decoder.fates.insert(oid, fate);
        Ok(())
    }
}
