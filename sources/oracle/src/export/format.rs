//! Tells what kind of export a file is, and reads its rows.

use std::ops::ControlFlow;
use std::path::Path;

use trail::{Error, Result};

use super::ahead::Ahead;
use super::csv::{self, Header};
use super::exported::{Ending, Exported, Flow};
use super::json;
use super::text::{Spot, Text, is_chatter};
use crate::assembly::Pretyped;
use crate::logminer::{Field, Row, TypingPool};
use crate::publish::Typing;

/// How many lines of titles and prompts may stand above the rows.
const MAX_PREAMBLE_LINES: u64 = 200;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

enum Format {
    Json { is_wrapped: bool },
    Csv(Header),
}

/// Gives `visit` each row from `from` on, and returns where the next would begin.
/// `is_final` says that nobody is still writing the file. With `typing`, rows may be decoded ahead.
pub(super) fn read_rows(
    path: &Path,
    size: u64,
    from: Spot,
    is_final: bool,
    typing: Option<&Typing>,
    mut visit: impl FnMut(&Exported<'_>, Spot) -> Result<Flow>,
) -> Result<(Ending, Spot)> {
    let mut text = Text::open(path, size)?;
    let format = match recognise(&mut text, is_final)? {
        Ok(format) => format,
        Err(ending) => return Ok((ending, from)),
    };
    if from.offset > text.spot().offset {
        text.seek(from)?;
    }
    let ending = match (typing, &format, text.plain_file()?) {
        // Only here can a thread begin in the middle of the file, and so decode its rows too.
        (Some(typing), Format::Json { is_wrapped }, Some((file, size))) => std::thread::scope(|scope| {
            let start = |from| Ahead::start(scope, &file, from, size, typing);
            json::read(&mut text, *is_wrapped, Some(&start), visit)
        })?,
        (Some(typing), ..) => {
            let mut last_shown = from;
            let typed = TypingPool::run(
                typing.clone(),
                |row: &Row<'_>, (spot, hash), pretyped: Option<Pretyped<'_>>| {
                    last_shown = spot;
                    Ok(match visit(&Exported { row: *row, hash, pretyped }, spot)? {
                        Flow::Next => ControlFlow::Continue(()),
                        Flow::Stop => ControlFlow::Break(()),
                    })
                },
                |push| {
                    format.read(&mut text, is_final, |Exported { row, hash, .. }, spot| {
                        Ok(if push(row, (spot, *hash)).is_break() { Flow::Stop } else { Flow::Next })
                    })
                },
            )?;
            let ControlFlow::Continue(ending) = typed else { return Ok((Ending::Stopped, last_shown)) };
            ending
        }
        (None, ..) => format.read(&mut text, is_final, visit)?,
    };
    Ok((if text.is_cut && ending == Ending::Whole { Ending::Cut } else { ending }, text.spot()))
}

impl Format {
    fn read(
        &self,
        text: &mut Text,
        is_final: bool,
        visit: impl FnMut(&Exported<'_>, Spot) -> Result<Flow>,
    ) -> Result<Ending> {
        match self {
            Self::Json { is_wrapped } => json::read(text, *is_wrapped, None, visit),
            Self::Csv(header) => csv::read(text, header, is_final, visit),
        }
    }
}

/// Moves to the first row. If there is none, it gives the way in which the text ends.
fn recognise(text: &mut Text, is_final: bool) -> Result<Result<Format, Ending>> {
    text.read_more()?;
    if text.rest().starts_with(BYTE_ORDER_MARK) {
        text.consume(BYTE_ORDER_MARK.len());
    }
    if text.rest().iter().take(2).any(|byte| *byte == 0) {
        return Err(text.error(
            Error::data("the line holds zero bytes, as UTF-16 without a byte order mark does")
                .hint("Save it as UTF-8, or convert it with iconv."),
        ));
    }
    let (mut stranger, mut last_title) = (None, (Vec::new(), 0));
    while text.spot().line <= MAX_PREAMBLE_LINES
        && text.skip(|byte| byte == b'\n' || byte == b'\r')?.is_some()
    {
        // All rows may stand on one line, which is then too long to read whole.
        let len = memchr::memchr2(b'\n', b'\r', text.rest());
        let line = &text.rest()[..len.unwrap_or(text.rest().len())];
        if let Some(len) = json::chatter_before_row(line) {
            text.consume(len);
            continue;
        }
        if let Some(len) = json::named_array(text.rest()) {
            text.consume(len);
            return Ok(Ok(Format::Json { is_wrapped: true }));
        }
        if let Some(is_wrapped) = json::starts_here(line, text.rest()) {
            let has_rows = !is_wrapped || json::skip_to_items(text)?;
            return Ok(if has_rows { Ok(Format::Json { is_wrapped }) } else { Err(Ending::Cut) });
        }
        let (len, is_whole) = text.line()?;
        if !is_whole && !is_final {
            return Ok(Err(Ending::Cut));
        }
        let line = &text.rest()[..len];
        if let Some(header) = Header::parse(line) {
            if header.has_row_like(&last_title.0) {
                return Err(text.error(
                    Error::data(format!("line {} is a row, but stands above the first header", last_title.1))
                        .hint("Copy the header to the top of the file, and run again."),
                ));
            }
            text.consume(len);
            return Ok(Ok(Format::Csv(header)));
        }
        if is_aligned_header(line) {
            return Err(text.error(
                Error::data(
                    "the columns are padded with blanks, which loses the blanks and line breaks of SQL_REDO",
                )
                .hint("Export again: in SQL*Plus after SET MARKUP CSV ON, in SQLcl after SET SQLFORMAT CSV."),
            ));
        }
        // A damaged first row must not pass for a title.
        if memchr::memmem::find(line, b"\":").is_some() || line.contains(&0) {
            return Err(text.error(no_export()));
        }
        if !is_chatter(line) {
            last_title = (line.to_vec(), text.spot().line);
            stranger.get_or_insert_with(|| text.error(no_export()));
        }
        text.consume(len);
    }
    match stranger {
        Some(error) if is_final || text.spot().line > MAX_PREAMBLE_LINES => Err(error),
        None if !text.is_cut => Ok(Err(Ending::Whole)),
        _ => Ok(Err(Ending::Cut)),
    }
}

/// SQL*Plus's default layout.
fn is_aligned_header(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let fields: Vec<_> = line.split_ascii_whitespace().filter_map(Field::named).collect();
    fields.len() >= 3 && fields.contains(&Field::Scn) && !line.contains(',')
}

fn no_export() -> Error {
    Error::data("this is no export of V$LOGMNR_CONTENTS: it has neither JSON rows nor a header that names the view's columns")
        .hint("Give JSON Lines, or CSV under a header such as SCN,XID,OPERATION_CODE,SQL_REDO.")
}
