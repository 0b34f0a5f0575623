//! Turns the prefixes and files that a user names into ranges of trail files.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use groups::Home;
use trail::{Error, Header, Result, Seqno, TrailPath, disk};

pub const WHOLE: RangeInclusive<Seqno> = Seqno(0)..=Seqno::SINGLE;

pub struct FileRange {
    pub trail: TrailPath,
    pub files: RangeInclusive<Seqno>,
}

/// Each file is in one range only, however often and in whatever order it is named.
pub fn file_ranges(home: &Home, paths: &[PathBuf]) -> Result<Vec<FileRange>> {
    let mut named = paths.iter().map(|path| file_range(&home.path(path))).collect::<Result<Vec<_>>>()?;
    let trails: Vec<_> = named.iter().map(|range| range.trail.clone()).collect();
    named.sort_by_key(|range| (trails.iter().position(|trail| *trail == range.trail), *range.files.start()));
    named.dedup_by(|next, kept| {
        let joins = next.trail == kept.trail && *next.files.start() <= kept.files.end().next();
        if joins {
            kept.files = *kept.files.start()..=*kept.files.end().max(next.files.end());
        }
        joins
    });
    Ok(named)
}

pub fn file_range(path: &Path) -> Result<FileRange> {
    if path.is_dir() {
        let example = path.join("or");
        return Err(Error::usage(format!("{} is a folder, not a trail", path.display()))
            .hint(format!("A trail is named by its files' prefix: {0} for {0}000041.", example.display())));
    }
    if !path.exists() {
        return Ok(FileRange { trail: TrailPath::Series(path.to_owned()), files: WHOLE });
    }
    // A file whose header is damaged or has not arrived is placed by its name, and reading it says what is wrong.
    let seqno = Header::of_file(&*disk::os(), path).ok().flatten().map(|header| header.seqno).or_else(|| {
        let name = path.to_str()?;
        name.get(name.len().checked_sub(6)?..)?.parse().ok()
    });
    Ok(match seqno.and_then(|seqno| Some((TrailPath::series_of(path, seqno)?, seqno))) {
        Some((trail, seqno)) => FileRange { trail, files: seqno..=seqno },
        None => FileRange { trail: TrailPath::Single(path.to_owned()), files: WHOLE },
    })
}

impl FileRange {
    /// Its files that exist now, with their sizes.
    pub fn sizes(&self) -> Result<Vec<(Seqno, u64)>> {
        let files =
            self.trail.list(&*disk::os())?.into_iter().filter(|(seqno, _)| self.files.contains(seqno));
        Ok(files.filter_map(|(seqno, path)| Some((seqno, path.metadata().ok()?.len()))).collect())
    }
}

impl std::fmt::Display for FileRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.files.start(), self.files.end()) {
            _ if self.files == WHOLE => self.trail.fmt(f),
            (first, last) if first == last => write!(f, "{}, sequence {first}", self.trail),
            (first, last) => write!(f, "{}, sequences {first} to {last}", self.trail),
        }
    }
}
