//! The records of a series of files, in order.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use trail::{Error, IoContext, Position, Rba, Result, Seqno};

use crate::file_header::FileHeader;
use crate::files::Files;
use crate::record::{self, HEAD_BYTES, Record};
use crate::token::ByteOrder;

const BUFFER_BYTES: usize = 256 << 10;

/// Why there is no further record for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The newest file is read to its end, or to a record that is still being written.
    CaughtUp,
    /// A later file exists, but this one has changed a moment ago, so it may still be being copied.
    Growing(PathBuf),
    /// The file with this number is not there, or not with its header.
    Missing(Seqno),
}

impl Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CaughtUp => f.write_str("the next record"),
            Self::Growing(path) => write!(f, "the rest of {}", path.display()),
            Self::Missing(seqno) => write!(f, "the trail's file with sequence {seqno}"),
        }
    }
}

pub enum Step {
    /// [`Records::record`] gives it.
    Record,
    /// A file begins.
    File,
    /// A file ends inside a record, and a later one exists.
    Torn(Error),
    Halt(Halt),
}

pub struct OpenFile {
    pub path: PathBuf,
    pub header: FileHeader,
    /// `None` after a halt, since a copying tool may put a longer file in its place.
    input: Option<BufReader<File>>,
}

pub struct Records {
    /// Of the next record.
    next: Position,
    /// Of the last one.
    pub at: Position,
    pub file: Option<OpenFile>,
    /// Where the file before this one ended.
    pub left: Option<Position>,
    /// Whether the files may still be written.
    follows: bool,
    bytes: Vec<u8>,
    order: ByteOrder,
}

impl Records {
    pub fn new(first: Seqno, follows: bool) -> Self {
        let (next, bytes) = (Position::start_of(first), Vec::new());
        Self { next, at: next, file: None, left: None, follows, bytes, order: ByteOrder::Big }
    }

    pub fn next_position(&self) -> Position {
        self.next
    }

    pub fn path(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(""), |file| &file.path)
    }

    /// Of the last record, for messages.
    pub fn place(&self) -> String {
        format!("{}, RBA {}", self.path().display(), self.at.rba)
    }

    pub fn record(&self) -> Result<Record<'_>> {
        Record::parse(&self.bytes, self.order).map_err(|error| error.at(self.place()))
    }

    /// `files` must have been listed before the call: only then is a file with a successor read to its end.
    pub fn step(&mut self, files: &Files) -> Result<Step> {
        if self.file.as_ref().is_none_or(|file| file.header.seqno != self.next.seqno) {
            return self.enter_file(files);
        }
        self.at = self.next;
        if self.read_record()? {
            self.next.rba = self.at.rba.plus(self.bytes.len());
            return Ok(Step::Record);
        }
        self.file.iter_mut().for_each(|file| file.input = None);
        if !files.has_after(self.at.seqno) {
            return Ok(Step::Halt(Halt::CaughtUp));
        }
        let path = self.path().to_owned();
        let facts = path.metadata().doing("read", &path)?;
        let (length, is_torn) = (Rba(facts.len()), facts.len() > self.at.rba.0);
        let patience = if is_torn { extract::GAP_PATIENCE } else { Duration::from_secs(1) };
        let age = facts.modified().doing("read", &path)?.elapsed();
        if self.follows && age.is_ok_and(|age| age < patience) {
            return Ok(Step::Halt(Halt::Growing(path)));
        }
        (self.next, self.left) =
            (Position::start_of(self.at.seqno.next()), Some(Position { rba: length, ..self.at }));
        if is_torn {
            let fault = crate::damaged("the file ends inside a record, though a later file exists");
            return Ok(Step::Torn(fault.at(self.place())));
        }
        self.enter_file(files)
    }

    fn enter_file(&mut self, files: &Files) -> Result<Step> {
        let missing = Ok(Step::Halt(Halt::Missing(self.next.seqno)));
        let Some(path) = files.path(self.next.seqno) else { return missing };
        let Some(header) = FileHeader::of_file(path)? else { return missing };
        if header.seqno != self.next.seqno {
            return Err(replaced(path));
        }
        (self.at, self.next.rba) = (self.next, header.end);
        self.file = Some(OpenFile { path: path.to_owned(), header, input: None });
        Ok(Step::File)
    }

    /// Says whether a whole one was there.
    fn read_record(&mut self) -> Result<bool> {
        let OpenFile { path, header, input } = self.file.as_mut().expect("it is in a file");
        let input = match input {
            Some(input) => input,
            None => {
                let mut file = File::open(&*path).doing("open", path)?;
                let is_same = FileHeader::read(&file, path)?.is_some_and(|now| now.created == header.created);
                if !is_same || file.metadata().doing("read", path)?.len() < self.at.rba.0 {
                    return Err(replaced(path));
                }
                file.seek(SeekFrom::Start(self.at.rba.0)).doing("read", path)?;
                input.insert(BufReader::with_capacity(BUFFER_BYTES, file))
            }
        };
        let mut fill = |bytes: &mut [u8]| match input.read_exact(bytes) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(false),
            read => read.doing("read", path).map(|()| true),
        };
        let mut head = [0; HEAD_BYTES];
        if !fill(&mut head)? {
            return Ok(false);
        }
        let (length, order) = record::framing(&head)
            .map_err(|error| error.at(format_args!("{}, RBA {}", path.display(), self.at.rba)))?;
        self.order = order;
        self.bytes.clear();
        self.bytes.extend(head);
        self.bytes.resize(length, 0);
        fill(&mut self.bytes[HEAD_BYTES..])
    }
}

pub fn replaced(path: &Path) -> Error {
    Error::data(format!("{} is shorter than what was read of it, or is another file", path.display()))
        .hint("Put the whole file back.")
}
