//! The columns of `V$LOGMNR_CONTENTS` that mining needs, as a file or the driver gave them.

use redo::Xid;
use trail::model::{LogAddress, RowId, Scn, Thread};
use trail::{Error, Result};

use super::{Code, Raw, Row};
use crate::assembly::TransactionId;

macro_rules! fields {
    ($($field:ident = $name:literal $(| $alias:literal)*,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field { $($field),* }

        impl Field {
            const NAMES: &[&str] = &[$($name),*];

            fn of_upper_case(name: &str) -> Option<Self> {
                match name { $($name $(| $alias)* => Some(Self::$field),)* _ => None }
            }
        }
    };
}

fields! {
    Scn = "SCN",
    StartScn = "START_SCN",
    Thread = "THREAD#" | "THREAD_NUM" | "THREAD" | "THREAD_",
    Address = "RS_ID",
    Continues = "CSF",
    Xid = "XID",
    UndoSegment = "XIDUSN",
    Slot = "XIDSLT",
    Sequence = "XIDSQN",
    Code = "OPERATION_CODE",
    Operation = "OPERATION",
    IsUndo = "ROLLBACK",
    Status = "STATUS",
    Info = "INFO",
    Owner = "SEG_OWNER",
    Table = "TABLE_NAME",
    Object = "DATA_OBJ#" | "DATA_OBJ_NUM" | "DATA_OBJ" | "DATA_OBJ_",
    // Only the records of a redo-log topic spell it so.
    TopicVersion = "DATA_OBJV_NUM",
    RowId = "ROW_ID",
    Time = "TIMESTAMP",
    User = "USERNAME",
    Container = "SRC_CON_ID",
    ContainerName = "SRC_CON_NAME",
    Sql = "SQL_REDO",
}

impl Field {
    pub const COUNT: usize = Self::NAMES.len();

    /// In any case. `None` for a column that mining does not need.
    #[inline]
    pub fn named(name: &str) -> Option<Self> {
        let is_lower_case = || name.bytes().any(|byte| byte.is_ascii_lowercase());
        Self::of_upper_case(name)
            .or_else(|| is_lower_case().then(|| Self::of_upper_case(&name.to_ascii_uppercase()))?)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// By [`Field`].
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Fields<'a>(pub [Raw<&'a str>; Field::COUNT]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn set(&mut self, field: Field, raw: Raw<&'a str>) {
        self.0[field as usize] = raw;
    }

    #[inline]
    pub fn has(&self, field: Field) -> bool {
        !matches!(self.0[field as usize], Raw::Missing)
    }

    /// Headers and footers have neither an SCN nor an operation.
    pub fn is_row(&self) -> bool {
        matches!(self.number::<u64>(Field::Scn), Ok(Some(_))) || self.code().is_ok()
    }

    pub fn row(&self) -> Result<Row<'a>> {
        let code = self.code()?;
        let address = match self.text(Field::Address) {
            "" => None,
            text => Some(
                redo::parse_address(text)
                    .ok_or_else(|| self.unreadable(Field::Address, "0x000024.00000099.0174"))?,
            ),
        };
        // An index-organized table's may have another form. Only an undo row cannot do without it.
        let row_id = RowId::parse(self.word(Field::RowId));
        if code.has_sql() && !self.has(Field::Sql) {
            return Err(lacks("SQL_REDO"));
        }
        Ok(Row {
            scn: Scn(self.number(Field::Scn)?.ok_or_else(|| lacks("SCN"))?),
            thread: Thread(self.number(Field::Thread)?.unwrap_or(1)),
            // A ROLLBACK row can have an address of zeros.
            address: address.filter(|address| *address != LogAddress::default()),
            id: TransactionId {
                container: self.number(Field::Container)?.unwrap_or(0),
                xid: self.xid(code)?,
            },
            code,
            start_scn: if code == Code::Commit { self.number(Field::StartScn)?.map(Scn) } else { None },
            is_of_topic: self.has(Field::TopicVersion),
            is_undo: self.flag(Field::IsUndo)?,
            has_undo_mark: matches!(self.0[Field::IsUndo as usize], Raw::Number(_))
                || !self.word(Field::IsUndo).is_empty(),
            continues: self.flag(Field::Continues)?,
            status: self.number(Field::Status)?.unwrap_or(0),
            object: self.number(Field::Object)?.filter(|object| *object != 0),
            row_id,
            time: match self.0[Field::Time as usize] {
                Raw::Text(text) => Raw::Text(text.trim_ascii()),
                other => other,
            },
            info: self.text(Field::Info),
            owner: self.word(Field::Owner),
            table: self.word(Field::Table),
            user: Some(self.word(Field::User)).filter(|user| *user != "UNKNOWN").unwrap_or(""),
            container: self.word(Field::ContainerName),
            sql: self.text(Field::Sql),
        })
    }

    #[inline]
    fn text(&self, field: Field) -> &'a str {
        if let Raw::Text(text) = self.0[field as usize] { text } else { "" }
    }

    /// SQL*Plus pads its columns.
    #[inline]
    fn word(&self, field: Field) -> &'a str {
        self.text(field).trim_ascii()
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(&self, field: Field) -> Result<Option<T>> {
        let number = match self.0[field as usize] {
            Raw::Number(number) => Some(number),
            // The drivers give every number so.
            Raw::Text(text) if let Ok(number) = text.parse() => Some(number),
            Raw::Text(text) if !text.trim_ascii().is_empty() => whole_number(text.trim_ascii()),
            _ => return Ok(None),
        };
        number.and_then(|number| T::try_from(number).ok()).map(Some).ok_or_else(|| self.no_number(field))
    }

    #[inline(always)]
    fn flag(&self, field: Field) -> Result<bool> {
        match self.word(field) {
            word if word.eq_ignore_ascii_case("true") => Ok(true),
            word if word.eq_ignore_ascii_case("false") => Ok(false),
            _ => match self.number::<u64>(field)? {
                None | Some(0) => Ok(false),
                Some(1) => Ok(true),
                Some(_) => Err(self.unreadable(field, "0 or 1")),
            },
        }
    }

    fn code(&self) -> Result<Code> {
        if let Some(number) = self.number(Field::Code)? {
            return Ok(Code::of_number(number));
        }
        match self.word(Field::Operation) {
            "" => Err(lacks("OPERATION_CODE or OPERATION")),
            name => Code::of_name(name).ok_or_else(|| self.unreadable(Field::Operation, "INSERT or COMMIT")),
        }
    }

    fn xid(&self, code: Code) -> Result<Xid> {
        let parts =
            (self.number(Field::UndoSegment)?, self.number(Field::Slot)?, self.number(Field::Sequence)?);
        if let (Some(usn), Some(slot), Some(sequence)) = parts {
            return Ok(Xid { usn, slot, sequence });
        }
        // JSON writers take sixteen decimal digits for a number, and drop its leading zeros.
        if let Raw::Number(digits) = self.0[Field::Xid as usize] {
            return parse_xid(&format!("{digits:016}"))
                .ok_or_else(|| self.unreadable(Field::Xid, "0A001C00A8010000"));
        }
        match self.text(Field::Xid) {
            "" if matches!(code, Code::Start | Code::Other | Code::MissingScn) => Ok(Xid::default()),
            "" => Err(lacks("XID, or XIDUSN, XIDSLT and XIDSQN")),
            text => parse_xid(text).ok_or_else(|| self.unreadable(Field::Xid, "0A001C00A8010000").hint(
                "Export XIDUSN, XIDSLT and XIDSQN, or RAWTOHEX(XID) AS XID. A spreadsheet may alter it when it saves.",
            )),
        }
    }

    #[cold]
    fn no_number(&self, field: Field) -> Error {
        let error = self.unreadable(field, "a whole number");
        match self.word(field).to_ascii_uppercase().contains("E+") {
            true => error.hint(
                "It was rounded, and no option can bring its digits back. Export again: in SQL*Plus after \
                 SET NUMWIDTH 20, and from a spreadsheet with the column formatted as text.",
            ),
            false => error,
        }
    }

    #[cold]
    fn unreadable(&self, field: Field, example: &str) -> Error {
        let shown = match &self.0[field as usize] {
            Raw::Number(number) => number.to_string(),
            _ => groups::text::printable(&self.word(field).chars().take(24).collect::<String>()),
        };
        // In a row whose fields have shifted, it may be a part of the statement.
        Error::quoting(shown, |shown| {
            format!("{} is `{shown}`, where something like {example} is expected", field.name())
        })
        .hint("Mend the row, or export it again, and run again: what was mined is not repeated.")
    }
}

/// Also as a spreadsheet may show it: `4100000.00`, `4,100,000` or `4.100.000`.
fn whole_number(text: &str) -> Option<u64> {
    let grouped = || {
        let whole = match text.rsplit_once(['.', ',']) {
            Some((whole, "0" | "00")) => whole,
            // One, or a thousand.
            Some((whole, "000")) if whole.parse::<u64>().is_ok() => return None,
            _ => text,
        };
        let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
        let is_grouped = groups.len() == 1
            || (1..=3).contains(&groups[0].len())
                && !whole.starts_with('0')
                && groups[1..].iter().all(|group| group.len() == 3);
        groups.concat().parse().ok().filter(|_| is_grouped)
    };
    text.parse().ok().or_else(grouped)
}

/// `10.28.424`, or the RAW of a little-endian server: as hex, as base 64, or as Avro's JSON writes bytes.
fn parse_xid(text: &str) -> Option<Xid> {
    let word = text.trim_ascii();
    if let Some(xid) =
        Xid::from_hex(word.strip_prefix("0x").unwrap_or(word)).or_else(|| Xid::from_dotted(word))
    {
        return Some(xid);
    }
    let raw = if text.chars().any(char::is_control) && text.chars().count() == 8 {
        text.chars().map(|character| u8::try_from(character).ok()).collect::<Option<_>>()?
    } else {
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, word).ok()?
    };
    raw.try_into().ok().map(Xid::from_raw)
}

#[cold]
fn lacks(column: &str) -> Error {
    Error::data(format!("the row has no {column}")).hint(
        "An export of V$LOGMNR_CONTENTS needs SCN, XID, OPERATION_CODE and SQL_REDO, and should have \
         TIMESTAMP, RS_ID, THREAD#, CSF, ROLLBACK, ROW_ID, STATUS, SEG_OWNER and TABLE_NAME.",
    )
}
