//! Finds a trail's damage, and the transactions that cannot be delivered because of it.

use std::collections::BTreeSet;

use super::{Skips, Stretch};
use crate::disk::SharedDisk;
use crate::format::{
    Cipher, Cursor, DefinitionBody, Digest, FrameKind, KeyBody, Scan, decode_begin, decode_change,
};
use crate::horizon::{self, Opened};
use crate::model::Transaction;
use crate::{Digits, Error, KeyFile, Kind, Position, Rba, Result, Seqno, TrailId, TrailPath, Wait, codec};

pub enum Finding<'a> {
    Damage(Error),
    Lost(Loss<'a>),
}

pub enum Loss<'a> {
    /// A part of it is damaged, or the definition or key that one of its changes needs.
    Named(&'a Transaction),
    /// The damage may have taken the starts of transactions, and with them their names. They lay between these.
    Unnamed { after: Option<&'a Transaction>, before: Option<&'a Transaction> },
}

/// Reads the whole trail up to its last mark, and tells of each damage and loss in their order. Nothing changes
/// before [`Skips::put_in_force`]. `keys` are needed only where damage may have taken a definition or a key frame.
pub fn skip_damage(
    disk: &SharedDisk,
    trail: &TrailPath,
    keys: &KeyFile,
    tell: &mut dyn FnMut(Finding<'_>) -> Result<()>,
) -> Result<Skips> {
    let files: Vec<_> = trail.list(&**disk)?.into_iter().map(|(seqno, _)| seqno).collect();
    let Some(&first) = files.first() else {
        return Wait::NoFiles { trail: trail.path().to_owned() }.into_end().map(|()| Skips::default());
    };
    let Some((id, end)) = last_mark(disk, trail, &files)? else { return Ok(Skips::default()) };
    let mut search = Search {
        keys,
        tell,
        stretches: Vec::new(),
        pending: Stretch { from: Position::start_of(first), ..Stretch::default() },
        is_lost: false,
        has_unnamed: false,
        open: None,
        last: None,
        sealed: None,
    };
    let mut expected = first;
    for seqno in files.into_iter().take_while(|seqno| *seqno <= end.seqno) {
        if seqno != expected {
            let [from, to] = [expected, Seqno(seqno.0 - 1)].map(|seqno| trail.file(seqno, Digits::Six));
            let cause = match from == to {
                true => format!("trail file {} is missing", from.display()),
                false => format!("trail files {} to {} are missing", from.display(), to.display()),
            };
            search.damage(Error::damaged(cause), None)?;
        }
        expected = seqno.next();
        match open(disk, trail, Some(id), seqno)? {
            Ok(mut cursor) => search.file(&mut cursor, (seqno == end.seqno).then_some(end.rba))?,
            Err(damage) => search.damage(damage, None)?,
        }
    }
    search.tell_unnamed(None)?;
    Ok(Skips { trail: Some(id), stretches: search.stretches })
}

/// The inner error is damage that makes the whole file unreadable.
fn open(
    disk: &SharedDisk,
    trail: &TrailPath,
    id: Option<TrailId>,
    seqno: Seqno,
) -> Result<Result<Box<Cursor>>> {
    match horizon::open(&**disk, trail, id, seqno) {
        Ok(Opened::File(cursor)) => Ok(Ok(cursor)),
        Ok(Opened::Nothing(_)) => {
            let path = trail.file(seqno, Digits::Six);
            Ok(Err(Error::damaged(format!("trail file {} ends inside its header", path.display()))))
        }
        Err(error) if error.kind() == Kind::Damaged => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

/// What follows it is a write or a copy that may still be under way.
fn last_mark(disk: &SharedDisk, trail: &TrailPath, files: &[Seqno]) -> Result<Option<(TrailId, Position)>> {
    for &seqno in files.iter().rev() {
        if let Ok(cursor) = open(disk, trail, None, seqno)?
            && let Some(rba) = cursor.last_mark(cursor.position().rba..Rba(cursor.stamp()?.len))?
        {
            return Ok(Some((cursor.header.trail, Position { seqno, rba })));
        }
    }
    Ok(None)
}

struct Search<'a> {
    keys: &'a KeyFile,
    tell: &'a mut dyn FnMut(Finding<'_>) -> Result<()>,
    stretches: Vec<Stretch>,
    /// What lies between the last point between two transactions and here, and whether it must be given up.
    pending: Stretch,
    is_lost: bool,
    /// Nameless transactions may have been lost since `last` began.
    has_unnamed: bool,
    /// Whether `last` is told of as lost. `None` after its commit.
    open: Option<bool>,
    /// The last transaction whose start was intact.
    last: Option<Transaction>,
    /// The digest in the trailer of the file before, if that is intact.
    sealed: Option<Digest>,
}

/// What the changes of one file need.
#[derive(Default)]
struct Needs {
    /// Set by damage that may have taken a definition or a key frame.
    are_in_doubt: bool,
    slots: BTreeSet<u32>,
    key: Option<(KeyBody, Option<Cipher>)>,
}

impl Search<'_> {
    /// Reads to the trailer, or to `end`.
    fn file(&mut self, cursor: &mut Cursor, end: Option<Rba>) -> Result<()> {
        let path = cursor.path().display().to_string();
        if self.sealed.take().is_some_and(|digest| cursor.header.previous != Some(digest)) {
            return Err(Error::damaged(format!(
                "{path} and the file before it are from different runs of the extract"
            ))
            .hint("Copy both again from the source. Neither can be trusted as it is."));
        }
        (self.pending.definitions, self.pending.key) = Default::default();
        let (limit, mut needs) = (end.unwrap_or(Rba(cursor.stamp()?.len)), Needs::default());
        let mut ends_in_damage = false;
        loop {
            let at = cursor.position();
            match cursor.next(limit)? {
                Scan::Frame(FrameKind::Trailer) => {
                    self.sealed = cursor.trailer(cursor.position().rba.0)?;
                    return Ok(());
                }
                Scan::Frame(kind) => {
                    ends_in_damage = false;
                    self.frame(kind, at, cursor, &mut needs)?;
                }
                Scan::End if end.is_some() || ends_in_damage => return Ok(()),
                Scan::End => {
                    return self.damage(
                        Error::damaged(format!("trail file {path} is cut short at RBA {limit}")),
                        None,
                    );
                }
                Scan::Broken(cause) => {
                    let next = cursor.next_intact_head()?;
                    let kind = cursor.kind_of_frame_up_to(next)?;
                    ends_in_damage = kind.is_none_or(|kind| kind == FrameKind::Trailer);
                    needs.are_in_doubt |= matches!(kind, None | Some(FrameKind::Definition | FrameKind::Key));
                    self.damage(cursor.corruption(cause)?, kind)?;
                    cursor.jump(next);
                }
            }
        }
    }

    /// `kind` is known if the damage lies within the body of one frame.
    fn damage(&mut self, damage: Error, kind: Option<FrameKind>) -> Result<()> {
        (self.tell)(Finding::Damage(damage))?;
        self.has_unnamed |= matches!(kind, None | Some(FrameKind::Begin));
        self.sealed = None;
        self.lose()
    }

    fn lose(&mut self) -> Result<()> {
        self.is_lost = true;
        match (&self.last, &mut self.open) {
            (Some(transaction), Some(is_told @ false)) => {
                *is_told = true;
                (self.tell)(Finding::Lost(Loss::Named(transaction)))
            }
            _ => Ok(()),
        }
    }

    fn tell_unnamed(&mut self, before: Option<&Transaction>) -> Result<()> {
        if !std::mem::take(&mut self.has_unnamed) {
            return Ok(());
        }
        (self.tell)(Finding::Lost(Loss::Unnamed { after: self.last.as_ref(), before }))
    }

    fn frame(&mut self, kind: FrameKind, at: Position, cursor: &mut Cursor, needs: &mut Needs) -> Result<()> {
        let malformed = |error| cursor.malformed(at.rba, error);
        match kind {
            FrameKind::Begin => {
                let mut transaction = Transaction::default();
                let index = decode_begin(cursor.body(), &mut transaction).map_err(malformed)?;
                if index > 0 && self.last.as_ref() == Some(&transaction) {
                    // All the damage since its start lay inside it.
                    self.has_unnamed = false;
                    return Ok(());
                }
                self.tell_unnamed(Some(&transaction))?;
                if index == 0 && self.is_lost {
                    self.pass(at);
                }
                (self.last, self.open) = (Some(transaction), Some(false));
                if self.is_lost {
                    self.lose()?;
                }
            }
            FrameKind::Definition => {
                let definition: DefinitionBody = codec::decode(cursor.body()).map_err(malformed)?;
                needs.slots.insert(definition.0.0);
                self.pending.definitions.push(definition);
            }
            FrameKind::Key => {
                let key: KeyBody = codec::decode(cursor.body()).map_err(malformed)?;
                (needs.key, self.pending.key) = (Some((key.clone(), None)), Some(key));
            }
            FrameKind::Change if !self.is_lost && !needs.are_met(cursor, at.rba, self.keys)? => {
                self.lose()?
            }
            FrameKind::Commit if !self.is_lost => self.pass(cursor.position()),
            FrameKind::Commit => self.open = None,
            FrameKind::Progress | FrameKind::Mark => {
                self.pass(at);
                self.pass(cursor.position());
            }
            FrameKind::Change | FrameKind::Trailer => {}
        }
        Ok(())
    }

    /// `at` lies between two transactions. If something before it was lost, an intact frame starts there.
    fn pass(&mut self, at: Position) {
        let passed = std::mem::replace(&mut self.pending, Stretch { from: at, ..Stretch::default() });
        self.open = None;
        if std::mem::take(&mut self.is_lost) {
            self.stretches.push(Stretch { to: at, ..passed });
        }
    }
}

impl Needs {
    /// For the change that the cursor has just stepped over.
    fn are_met(&mut self, cursor: &mut Cursor, at: Rba, keys: &KeyFile) -> Result<bool> {
        if !self.are_in_doubt {
            return Ok(true);
        }
        if cursor.is_encrypted() {
            let Some((key, cipher)) = &mut self.key else { return Ok(false) };
            let cipher = match cipher {
                Some(cipher) => cipher,
                None => cipher.insert(Cipher::resume(keys, key, &cursor.header)?),
            };
            // It fails if the key frame that was in force is lost.
            if cursor.decrypt(at, cipher).is_err() {
                return Ok(false);
            }
        }
        let (table, ..) = decode_change(cursor.body()).map_err(|error| cursor.malformed(at, error))?;
        Ok(self.slots.contains(&table.0))
    }
}
