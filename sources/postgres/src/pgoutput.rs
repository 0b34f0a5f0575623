//! The messages of `pgoutput`, in version 1 of its protocol. With that the server sends a transaction only once it
//! has committed, so nothing is held here.

use trail::model::UtcTime;

use crate::lsn::Lsn;

/// PostgreSQL counts from 2000.
pub const EPOCH_MICROS: i64 = 946_684_800_000_000;

pub type Oid = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Begin {
    /// Where its commit record begins.
    pub commit: Lsn,
    pub time: UtcTime,
    pub xid: u32,
}

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    Begin(Begin),
    /// With the end of the commit record.
    Commit(Lsn),
    Relation(Relation),
    Change(RowChange<'a>),
    Truncate(Vec<Oid>),
    /// From `pg_logical_emit_message`.
    Custom {
        prefix: &'a str,
        content: &'a [u8],
    },
    /// A type's name, or a transaction's origin.
    Other,
}

/// A table or a partition, as it is for the changes that follow.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    pub logs_whole_rows: bool,
    pub columns: Vec<RelationColumn>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RelationColumn {
    pub is_identity: bool,
    pub name: String,
    pub type_oid: Oid,
    pub modifier: i32,
}

/// An insert has only `new`, and a delete only `old`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowChange<'a> {
    pub relation: Oid,
    pub is_insert: bool,
    /// With whether it is the whole row. Else only the identity's columns mean anything.
    pub old: Option<(Tuple<'a>, bool)>,
    pub new: Option<Tuple<'a>>,
}

/// Its fields are well formed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuple<'a>(Cursor<'a>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field<'a> {
    Null,
    /// A large value that an update has not touched.
    Unchanged,
    Text(&'a [u8]),
}

impl<'a> Iterator for Tuple<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.0.field()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    fn number(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn lsn(&mut self) -> Option<Lsn> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    #[inline]
    pub fn time(&mut self) -> Option<UtcTime> {
        self.array().map(i64::from_be_bytes).map(|micros| UtcTime(micros.saturating_add(EPOCH_MICROS)))
    }

    fn name(&mut self) -> Option<&'a str> {
        let name = std::ffi::CStr::from_bytes_until_nul(self.0).ok()?;
        self.0.split_off(..=name.count_bytes()).and(name.to_str().ok())
    }

    #[inline]
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    #[inline]
    fn field(&mut self) -> Option<Field<'a>> {
        match self.byte()? {
            b'n' => Some(Field::Null),
            b'u' => Some(Field::Unchanged),
            b't' => self.sized().map(Field::Text),
            _ => None,
        }
    }

    #[inline]
    fn tuple(&mut self) -> Option<Tuple<'a>> {
        let (count, start) = (u16::from_be_bytes(self.array()?), self.0);
        (0..count).try_for_each(|_| self.field().map(drop))?;
        Some(Tuple(Self(&start[..start.len() - self.0.len()])))
    }

    fn relation(&mut self) -> Option<Relation> {
        let (oid, schema, name) = (self.number()?, self.name()?.to_owned(), self.name()?.to_owned());
        let (logs_whole_rows, count) = (self.byte()? == b'f', u16::from_be_bytes(self.array()?));
        let column = |_| {
            let (is_identity, name) = (self.byte()? & 1 == 1, self.name()?.to_owned());
            Some(RelationColumn {
                is_identity,
                name,
                type_oid: self.number()?,
                modifier: self.number()?.cast_signed(),
            })
        };
        Some(Relation {
            oid,
            schema,
            name,
            logs_whole_rows,
            columns: (0..count).map(column).collect::<Option<_>>()?,
        })
    }

    #[inline]
    fn change(&mut self, tag: u8) -> Option<RowChange<'a>> {
        let (relation, mut kind, mut old) = (self.number()?, self.byte()?, None);
        if tag != b'I' && matches!(kind, b'K' | b'O') {
            old = Some((self.tuple()?, kind == b'O'));
            if tag == b'D' {
                return Some(RowChange { relation, is_insert: false, old, new: None });
            }
            kind = self.byte()?;
        }
        (tag != b'D' && kind == b'N').then_some(())?;
        Some(RowChange { relation, is_insert: tag == b'I', old, new: Some(self.tuple()?) })
    }

    #[inline]
    pub fn message(mut self) -> Option<Message<'a>> {
        let message = match self.byte()? {
            tag @ (b'I' | b'U' | b'D') => Message::Change(self.change(tag)?),
            b'B' => Message::Begin(Begin { commit: self.lsn()?, time: self.time()?, xid: self.number()? }),
            b'C' => {
                let (_flags, _commit, end, _time) = (self.byte()?, self.lsn()?, self.lsn()?, self.time()?);
                Message::Commit(end)
            }
            b'R' => Message::Relation(self.relation()?),
            b'T' => {
                let (count, _options) = (self.number()?, self.byte()?);
                Message::Truncate((0..count).map(|_| self.number()).collect::<Option<_>>()?)
            }
            b'M' => {
                let (_flags, _lsn) = (self.byte()?, self.lsn()?);
                Message::Custom { prefix: self.name()?, content: self.sized()? }
            }
            b'Y' | b'O' => return Some(Message::Other),
            _ => return None,
        };
        self.0.is_empty().then_some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &[u8] = b"U\0\0\x40\0K\0\x02t\0\0\0\x017nN\0\x02t\0\0\0\x018u";

    #[test]
    fn an_update_has_its_old_key_and_its_new_row() {
        let Some(Message::Change(RowChange {
            relation: 16_384,
            old: Some((old, false)),
            new: Some(new),
            ..
        })) = Cursor(UPDATE).message()
        else {
            panic!("it is no such update");
        };
        assert_eq!(
            old.chain(new).collect::<Vec<_>>(),
            [Field::Text(b"7"), Field::Null, Field::Text(b"8"), Field::Unchanged]
        );
    }

    #[test]
    fn a_message_that_is_cut_or_too_long_is_refused() {
        let relation = b"R\0\0\x40\0public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff";
        for whole in [UPDATE, relation, b"T\0\0\0\x01\0\0\0\x40\0"] {
            assert!(Cursor(whole).message().is_some());
            assert!((0..whole.len()).all(|length| Cursor(&whole[..length]).message().is_none()));
            assert_eq!(Cursor(&[whole, b"n"].concat()).message(), None);
        }
    }
}
