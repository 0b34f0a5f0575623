//! How much a user's files may hold. `docs/reference/limits.md` states these.

/// Of one parameter or property file, in bytes. Also of all that one parameter file expands to, in characters.
pub(crate) const MAX_TEXT: usize = 8 << 20;
/// Also of what one call of a macro gives.
pub(crate) const MAX_STATEMENT_CHARS: usize = 1 << 20;
pub(crate) const MAX_STATEMENTS: usize = 200_000;
pub(crate) const MAX_PROPERTIES: usize = 10_000;
/// A file with more mistakes than this is some other kind of file.
pub(crate) const MAX_MISTAKES: usize = 500;
pub(crate) const MAX_INCLUDE_DEPTH: usize = 32;
pub(crate) const MAX_INCLUDED_FILES: u16 = 50_000;
pub(crate) const MAX_MACRO_DEPTH: u8 = 32;
/// Bounds the recursion of parsing and of evaluation.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 100;
/// The different columns that one statement's expressions name.
pub(crate) const MAX_NAMED_COLUMNS: usize = 8192;
