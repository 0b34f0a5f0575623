//! Remembers inputs by their content, so that a renamed, copied or grown file is known again.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};
use extract::Emitter;
use trail::model::Scn;
use trail::{Error, IoContext, Result, Stored};

use super::overlap::Reach;

const NOTE_PREFIX: &str = "input:";
const REPLAY_PREFIX: &str = "replay:";
const SAMPLE_BYTES: u64 = 4096;
/// Inputs whose files are gone are forgotten beyond this many, so that the trail's notes stay small.
const ALWAYS_REMEMBERED: usize = 64;

/// A file's first `size` bytes, by a hash of both their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Fingerprint {
    pub size: u64,
    hash: u64,
}

impl Fingerprint {
    /// `None` if there is no such file, or it is shorter.
    pub fn of(path: &Path, size: u64) -> Result<Option<Self>> {
        let Some(file) = File::open(path).if_present("open", path)? else { return Ok(None) };
        if file.metadata().doing("read", path)?.len() < size {
            return Ok(None);
        }
        let len = size.min(SAMPLE_BYTES);
        let mut ends = vec![0; 2 * len as usize];
        let (head, tail) = ends.split_at_mut(len as usize);
        file.read_exact_at(head, 0)
            .and_then(|()| file.read_exact_at(tail, size - len))
            .doing("read", path)?;
        Ok(Some(Self { size, hash: xxhash_rust::xxh3::xxh3_64(&ends) }))
    }

    pub fn begins(&self, path: &Path) -> Result<bool> {
        Ok(Self::of(path, self.size)? == Some(*self))
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Input {
    pub number: u32,
    /// Where it was last seen.
    pub path: String,
    pub content: Fingerprint,
    pub reach: Reach,
}

impl Stored for Input {
    const NAME: &'static str = "extract's record of an input";
    const TAG: [u8; 4] = *b"XINP";
    const VERSION: u16 = 1;
}

impl Input {
    pub fn load_all(out: &Emitter) -> Result<Vec<Self>> {
        out.notes(NOTE_PREFIX)
    }

    /// The lowest and highest SCN that the trails remember, also from before a new position.
    pub fn scns_read(out: &Emitter) -> Result<Option<(Scn, Scn)>> {
        let inputs = Self::load_all(out)?.into_iter().chain(out.forgotten_notes(NOTE_PREFIX)?);
        Ok(inputs
            .filter_map(|input| input.reach.scns)
            .reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))))
    }

    pub fn store(&self, out: &mut Emitter) {
        out.set_note(&self.key(), Some(self));
    }

    /// The file that holds it now: the one at its old path, or one of `files`.
    pub fn find(&self, files: &[PathBuf]) -> Result<Option<PathBuf>> {
        for path in [Path::new(&self.path)].into_iter().chain(files.iter().map(PathBuf::as_path)) {
            if self.content.begins(path)? {
                return Ok(Some(path.to_owned()));
            }
        }
        Ok(None)
    }

    /// Forgets old inputs before number `needed` whose files are gone.
    pub fn prune(inputs: &mut Vec<Self>, needed: u32, out: &mut Emitter) {
        let old = ..inputs.len().saturating_sub(ALWAYS_REMEMBERED);
        for gone in inputs.extract_if(old, |input| input.number < needed && !Path::new(&input.path).exists())
        {
            out.set_note(&gone.key(), None::<&Self>);
        }
    }

    fn key(&self) -> String {
        format!("{NOTE_PREFIX}{:010}", self.number)
    }
}

/// The inputs that are to be read again for a statement that was mended. Commits are known by their count, so all of
/// them must be, in the same order.
pub(super) struct Replay(BTreeMap<u32, Input>);

impl Replay {
    /// `last` is the input that the run goes on with.
    pub fn load(out: &mut Emitter, last: Option<&Input>, listed: &[PathBuf]) -> Result<Self> {
        let (superseded, stored) = (out.superseded_notes(NOTE_PREFIX)?, out.notes(REPLAY_PREFIX)?);
        let all = [superseded, out.superseded_notes(REPLAY_PREFIX)?, stored].concat();
        let is_due = |input: &Input| {
            last.is_none_or(|last| {
                input.number > last.number || input.number == last.number && input.content != last.content
            })
        };
        let mut inputs: BTreeMap<_, _> =
            all.into_iter().filter(is_due).map(|input: Input| (input.number, input)).collect();
        for input in inputs.values_mut() {
            input.path = input.find(listed)?.ok_or_else(|| gone(&input.path))?.to_string_lossy().into_owned();
        }
        inputs
            .iter()
            .for_each(|(number, input)| out.set_note(&format!("{REPLAY_PREFIX}{number:010}"), Some(input)));
        Ok(Self(inputs))
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.values().map(|input| input.path.clone().into()).collect()
    }

    /// For when they have all been read.
    pub fn end(&mut self, out: &mut Emitter) -> Result<()> {
        self.0.clear();
        for Input { number, .. } in out.notes(REPLAY_PREFIX)? {
            out.set_note(&format!("{REPLAY_PREFIX}{number:010}"), None::<&Input>);
        }
        Ok(())
    }
}

fn gone(path: &str) -> Error {
    Error::data(format!("a mended statement has missed changes in {path}, and that file is gone or has changed")).hint(
        "Put it back, or name it among the inputs if it was moved. If it is lost, load the statement's tables afresh, \
         and mine into a new trail or give the group a position with `extract alter --after-scn`.",
    )
}
