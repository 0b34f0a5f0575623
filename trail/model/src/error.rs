//! The one error type of the suite: a kind, the place and cause, and the next step.
//!
//! A row's values enter an error only through [`Error::quoting`] and [`Error::at_row`], and only `Display`
//! shows them. So a message that is copied to a status or a warning holds none.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What stands for a row's values where they may not be shown.
const WITHHELD: &str = "[withheld]";

/// What went wrong, as far as exit statuses and retries care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A wrong command line, parameter or property.
    Usage,
    /// Input that cannot be delivered correctly.
    Data,
    /// A trail or checkpoint whose bytes are not those that were written.
    Damaged,
    /// A local file operation failed.
    Io,
    /// A service refused, and will refuse again.
    Service,
    /// A service cannot be reached now. Trying again from the checkpoint is safe.
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    kind: Kind,
    message: String,
    /// The message with a row's values in it, if it speaks of any.
    with_values: Option<String>,
    hint: Option<String>,
    collision: Option<Collision>,
}

/// How a target's rows keep it from taking a change. `REPERROR` knows each by Oracle's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collision {
    DuplicateRow = 1,
    MissingRow = 1403,
}

impl Error {
    #[cold]
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            with_values: None,
            hint: None,
            collision: None,
        }))
    }

    /// A fault in the data, whose message `word` makes round `values`.
    #[cold]
    pub fn quoting(values: impl Display, word: impl Fn(&dyn Display) -> String) -> Self {
        let mut error = Self::data(word(&WITHHELD));
        error.0.with_values = Some(word(&values));
        error
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(Kind::Data, message)
    }

    pub fn damaged(message: impl Into<String>) -> Self {
        Self::new(Kind::Damaged, message)
    }

    pub fn service(message: impl Into<String>) -> Self {
        Self::new(Kind::Service, message)
    }

    pub fn unreachable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unreachable, message)
    }

    /// For what needs a Cargo feature that was left out.
    pub fn not_built(feature: &str) -> Self {
        Self::usage(format!("this build lacks the `{feature}` feature"))
            .hint(format!("Build it again with `--features {feature}`; `--version` lists those that it has."))
    }

    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let hint = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "Free some space and start again. Work resumes from the last durable position."
            }
            io::ErrorKind::PermissionDenied => "Give this user access to it, or run as its owner.",
            io::ErrorKind::NotFound => "Check the path. Relative paths start at the home folder.",
            _ => "Check the path and its disk, then start again.",
        };
        Self::new(Kind::Io, format!("cannot {action} {}: {cause}", path.display())).hint(hint)
    }

    pub fn no_thread(purpose: &str, cause: &io::Error) -> Self {
        Self::new(Kind::Io, format!("cannot start a thread for {purpose}: {cause}"))
            .hint("Raise this user's limit of processes, or free some memory.")
    }

    /// Sets the next step for the user.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Puts the place in front of the cause.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        for text in self.0.with_values.iter_mut().chain([&mut self.0.message]) {
            *text = format!("{place}: {text}");
        }
        self
    }

    /// Like [`Error::at`], for the input that was being worked on. That is not to blame if a disk fails.
    #[must_use]
    pub fn at_input(self, place: impl Display) -> Self {
        if self.kind() == Kind::Io { self } else { self.at(place) }
    }

    /// Like [`Error::at`], for a place that `word` makes round a row's values.
    #[must_use]
    pub fn at_row(mut self, values: impl Display, word: impl Fn(&dyn Display) -> String) -> Self {
        self.0.with_values = Some(format!("{}: {}", word(&values), self.message_with_values()));
        self.0.message = format!("{}: {}", word(&WITHHELD), self.0.message);
        self
    }

    #[must_use]
    pub fn without_values(mut self) -> Self {
        self.0.with_values = None;
        self
    }

    /// Changes the kind, for a cause that means something else to the caller.
    #[must_use]
    pub fn into_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    #[must_use]
    pub fn caused_by(mut self, collision: Collision) -> Self {
        self.0.collision = Some(collision);
        self
    }

    pub fn collision(&self) -> Option<Collision> {
        self.0.collision
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// Without any value of a row.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// For where the row itself may be shown.
    pub fn message_with_values(&self) -> &str {
        self.0.with_values.as_ref().unwrap_or(&self.0.message)
    }

    pub fn next_step(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message_with_values())?;
        self.next_step().map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// Names the action and the file of a failed system call.
pub trait IoContext<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T>;
    /// Like [`IoContext::doing`], but a missing file is `None`.
    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, &cause))
    }

    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some).doing(action, path),
        }
    }
}
