//! Rows as delimited text under a header.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use trail::{Error, Result};

use super::exported::{Ending, Exported, Flow};
use super::text::{Spot, Text, is_chatter, prompt_len};
use crate::logminer::{Field, Fields, Raw};

#[derive(Debug, PartialEq)]
pub(super) struct Header {
    delimiter: u8,
    columns: Vec<Option<Field>>,
}

impl Header {
    pub fn parse(line: &[u8]) -> Option<Self> {
        b",;\t|".iter().find_map(|delimiter| {
            let names = str::from_utf8(&line[prompt_len(line)..]).ok()?.split(char::from(*delimiter));
            let names: Vec<_> = names.map(|name| name.trim().trim_matches(['"', '\''])).collect();
            let columns: Vec<_> = names.iter().map(|name| Field::named(name)).collect();
            // An echoed query names the same columns.
            let is_query = names.iter().any(|name| {
                name.to_ascii_lowercase().split(' ').any(|word| ["select", "from"].contains(&word))
            });
            let is_header = !is_query && columns.iter().flatten().count() >= 3;
            is_header.then_some(Self { delimiter: *delimiter, columns })
        })
    }

    /// Whether a line above the header is no title but a row, as in a spool file that was split.
    pub fn has_row_like(&self, line: &[u8]) -> bool {
        let cells = || {
            line.split(|byte| *byte == self.delimiter).map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty())
        };
        cells().count() >= 4
            && cells().any(|cell| cell.iter().all(|byte| byte.is_ascii_digit() || *byte == b'"'))
    }

    /// SQL*Plus's `SET COLSEP` quotes nothing. A whole statement in the last column is still the rest of its line.
    fn bare_statement<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let rest = line.splitn(self.columns.len(), |byte| *byte == self.delimiter).last()?;
        let is_bare = !line[..line.len() - rest.len()].contains(&b'"') && !rest.starts_with(b"\"");
        (self.columns.last() == Some(&Some(Field::Sql)) && is_bare && rest.ends_with(b";")).then_some(rest)
    }
}

/// With `is_final`, the last row needs no line break.
pub(super) fn read(
    text: &mut Text,
    header: &Header,
    is_final: bool,
    mut visit: impl FnMut(&Exported<'_>, Spot) -> Result<Flow>,
) -> Result<Ending> {
    let mut record = Record {
        reader: ReaderBuilder::new().delimiter(header.delimiter).build(),
        bytes: vec![0; 8192],
        ends: vec![0; 128],
        fields: 0,
    };
    while text.skip(|byte| byte == b'\n' || byte == b'\r')?.is_some() {
        if matches!(text.rest()[0], b'S' | b's' | b' ') && skip_prompt(text, header, &mut record)? {
            continue;
        }
        let len = match record.parse(text.rest()) {
            Some(len) => len,
            None if text.read_more()? => continue,
            None if is_final && !text.is_cut && record.parse(&[text.rest(), b"\n"].concat()).is_some() => {
                text.rest().len()
            }
            None => return Ok(Ending::Cut),
        };
        let line = text.rest()[..len].trim_ascii_end();
        let mut fields = record.fields(header, line);
        let is_row = fields.as_ref().is_ok_and(Fields::is_row);
        if is_row || !is_chatter(line) && Header::parse(line).as_ref() != Some(header) {
            if !is_row && Header::parse(line).is_some() {
                fields = Err(Error::data("a second header has other columns than the first")
                    .hint("Give each export as a file of its own."));
            }
            let row = fields.and_then(|fields| Exported::of(&fields)).map_err(|error| text.error(error))?;
            if visit(&row, text.spot())? == Flow::Stop {
                return Ok(Ending::Stopped);
            }
        }
        text.consume(len);
    }
    Ok(Ending::Whole)
}

/// Passes over a prompt that a row follows, or else its whole line. Says whether there was one.
fn skip_prompt(text: &mut Text, header: &Header, record: &mut Record) -> Result<bool> {
    let (len, is_whole) = text.line()?;
    let prompt = prompt_len(&text.rest()[..len]);
    if prompt == 0 {
        return Ok(false);
    }
    let line = &text.rest()[prompt..len];
    let begins_as_row = line.contains(&header.delimiter)
        && line
            .trim_ascii_start()
            .first()
            .is_some_and(|first| !first.is_ascii_alphabetic() && !b"@-/!".contains(first));
    let is_row = begins_as_row
        || record.parse(&[line, b"\n"].concat()).is_some()
            && record.fields(header, line).is_ok_and(|fields| fields.is_row());
    // The rest of an unfinished line may yet make it a row.
    let is_left = !is_row && !is_whole;
    if !is_left {
        text.consume(if is_row { prompt } else { len });
    }
    Ok(!is_left)
}

struct Record {
    reader: Reader,
    /// The fields without their quotes, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    fields: usize,
}

impl Record {
    /// Returns how many bytes the first record takes, or `None` if the input ends within it.
    fn parse(&mut self, input: &[u8]) -> Option<usize> {
        loop {
            self.reader.reset();
            match self.reader.read_record(input, &mut self.bytes, &mut self.ends) {
                (ReadRecordResult::Record, len, _, fields) => {
                    self.fields = fields;
                    return Some(len);
                }
                (ReadRecordResult::OutputFull, ..) => self.bytes.resize(2 * self.bytes.len(), 0),
                (ReadRecordResult::OutputEndsFull, ..) => self.ends.resize(2 * self.ends.len(), 0),
                (ReadRecordResult::InputEmpty | ReadRecordResult::End, ..) => return None,
            }
        }
    }

    fn fields<'a>(&'a self, header: &Header, line: &'a [u8]) -> Result<Fields<'a>> {
        let (has, wanted) = (self.fields, header.columns.len());
        let bare_statement = (has > wanted).then(|| header.bare_statement(line)).flatten();
        if has != wanted && bare_statement.is_none() {
            return Err(Error::data(format!("the row has {has} columns, but the header has {wanted}"))
                .hint("Export with text in double quotes (in SQL*Plus: SET MARKUP CSV ON). If the line is an error message, the export is incomplete."));
        }
        let (mut fields, mut start) = (Fields::default(), 0);
        for (column, end) in header.columns.iter().zip(&self.ends) {
            let bytes = &self.bytes[std::mem::replace(&mut start, *end)..*end];
            let Some(field) = *column else { continue };
            let bytes = bare_statement.filter(|_| field == Field::Sql).unwrap_or(bytes);
            let raw = match str::from_utf8(bytes) {
                Ok("") => Raw::Null,
                Ok("(null)" | "[NULL]" | "NULL") if !matches!(field, Field::Sql | Field::Table) => Raw::Null,
                Ok(text) => Raw::Text(text),
                Err(_) => {
                    return Err(Error::data(format!("{} is not UTF-8", field.name()))
                        .hint("Export with NLS_LANG=.AL32UTF8, or convert the file with iconv."));
                }
            };
            fields.set(field, raw);
        }
        Ok(fields)
    }
}
