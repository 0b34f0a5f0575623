//! From a parameter file's characters to statements, and from a statement to its arguments.

mod args;
mod fault;
mod macros;
mod scanner;
mod statement;

use std::path::{Path, PathBuf};

pub(crate) use args::Args;
pub(crate) use fault::{Fault, Parsed};
pub(crate) use scanner::Scanner;
pub(crate) use statement::Statement;

/// Whether `c` may be part of a keyword or of an unquoted Oracle name.
pub(crate) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$' | '#')
}

/// A character and where it came from.
#[derive(Clone, Copy, Debug)]
struct Char {
    value: char,
    /// An index of the scanner's files.
    file: u16,
    line: u32,
    /// How many macro calls produced it.
    depth: u8,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Plain,
    /// Within these quotes, or one of them.
    Quoted(u8),
    /// From a variable's value, which never ends a statement or a value.
    Substituted,
}

impl Char {
    fn is(&self, value: char) -> bool {
        self.value == value && self.role == Role::Plain
    }

    fn is_blank(&self) -> bool {
        self.value.is_whitespace() && self.role == Role::Plain
    }
}

fn text_of(chars: &[Char]) -> String {
    chars.iter().map(|c| c.value).collect()
}

/// The names, joined by `|`, with which a row of a table of syntax begins.
pub(crate) fn names_in(syntax: &'static str) -> impl Iterator<Item = &'static str> {
    syntax.split(' ').take(1).flat_map(|names| names.split('|'))
}

/// Joins without a needless `./`, so that messages show the path as users know it.
pub(crate) fn in_home(home: &Path, path: &Path) -> PathBuf {
    let joined = home.join(path);
    let tidy: PathBuf = joined.components().filter(|part| *part != std::path::Component::CurDir).collect();
    if tidy.as_os_str().is_empty() { ".".into() } else { tidy }
}
