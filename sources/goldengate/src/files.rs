//! The files of one trail, by their sequence numbers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use trail::{Error, Result, Seqno, TrailPath};

use crate::file_header::FileHeader;

#[derive(Clone, Default)]
pub struct Files {
    by_seqno: BTreeMap<Seqno, PathBuf>,
    /// One that is still too short for its header.
    pub headless: Option<PathBuf>,
}

/// The prefix and the number of a file that is named as GoldenGate names them.
fn name_parts(path: &Path) -> Option<(TrailPath, Seqno)> {
    let name = path.file_name()?.to_str()?;
    let number = |digits| name.get(name.len().checked_sub(digits)?..)?.parse().ok().map(Seqno);
    let seqno = number(9).or_else(|| number(6))?;
    Some((TrailPath::series_of(path, seqno)?, seqno))
}

impl Files {
    /// It opens only those that it does not know.
    pub fn refresh(&mut self, paths: &[PathBuf]) -> Result<()> {
        let known: HashMap<_, _> = self.by_seqno.iter().map(|(seqno, path)| (path, *seqno)).collect();
        let (mut found, mut series) = (Self::default(), None::<(TrailPath, &Path)>);
        let two_trails = |one: &Path, other: &Path| {
            Error::usage(format!("{} and {} are not of one trail", one.display(), other.display()))
                .hint("Name the files of one trail, by their prefix: dirdat/tr.")
        };
        for path in paths {
            let seqno = match known.get(path) {
                Some(seqno) => Some(*seqno),
                None => FileHeader::of_file(path)?.map(|header| header.seqno),
            };
            let Some(seqno) = seqno else {
                found.headless.get_or_insert_with(|| path.clone());
                continue;
            };
            if let Some((trail, named)) = name_parts(path) {
                if named != seqno {
                    let cause = format!("{} has the header of sequence {seqno}", path.display());
                    return Err(Error::data(cause).hint("Give the file the name that GoldenGate gave it."));
                }
                let (first, other) = series.get_or_insert_with(|| (trail.clone(), path));
                if first.path().file_name() != trail.path().file_name() {
                    return Err(two_trails(other, path));
                }
            }
            if let Some(other) = found.by_seqno.insert(seqno, path.clone()).filter(|other| other != path) {
                return Err(two_trails(&other, path));
            }
        }
        *self = found;
        Ok(())
    }

    pub fn path(&self, seqno: Seqno) -> Option<&Path> {
        self.by_seqno.get(&seqno).map(PathBuf::as_path)
    }

    pub fn oldest(&self) -> Option<Seqno> {
        self.by_seqno.keys().next().copied()
    }

    pub fn has_after(&self, seqno: Seqno) -> bool {
        self.by_seqno.keys().next_back().is_some_and(|newest| *newest > seqno)
    }
}
