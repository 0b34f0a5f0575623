//! One record: `G`, a header `H`, data `D`, GoldenGate's tokens `T`, and `Z`.

use trail::Result;
use trail::model::{RowId, Scn, TxId, UtcTime};

use crate::token::{ByteOrder, Bytes};
use crate::{damaged, unknown};

/// The two tokens' heads that give a record's length and its byte order.
pub const HEAD_BYTES: usize = 8;
/// From a header with no name to one with the longest.
const HEADER_BYTES: std::ops::RangeInclusive<u16> = 35..=1023;

/// Logdump's IOType.
pub mod io_type {
    pub const DELETE: u8 = 3;
    pub const INSERT: u8 = 5;
    pub const UPDATE: u8 = 10;
    pub const FIELD_COMP: u8 = 15;
    pub const TRUNCATE: u8 = 100;
    pub const KEY_UPDATE: u8 = 115;
    pub const UNIFIED_UPDATE: u8 = 134;
    pub const UNIFIED_KEY_UPDATE: u8 = 135;
    pub const RESTART_ABEND: u8 = 150;
    pub const RESTART_OK: u8 = 151;
    pub const DDL: u8 = 160;
    pub const METADATA: u8 = 170;
}

/// Microseconds on the Julian day count. `None` outside the years 1970 to 2199.
pub fn julian_time(micros: u64) -> Option<UtcTime> {
    const UNIX_EPOCH: u64 = 210_866_760_000_000_000;
    const YEAR_2200: u64 = 7_258_118_400_000_000;
    micros.checked_sub(UNIX_EPOCH).filter(|time| *time < YEAR_2200).map(|time| UtcTime(time.cast_signed()))
}

/// The length of the record that begins so, and the order of its framing.
pub fn framing(head: &[u8; HEAD_BYTES]) -> Result<(usize, ByteOrder)> {
    let read = |order| {
        let pair = |at: usize| Bytes::new(&head[at..], order).u16();
        let (length, header) = (pair(2)?, pair(6)?);
        let fits = HEADER_BYTES.contains(&header) && length >= header + 12;
        (head[0] == b'G' && head[4] == b'H' && fits).then_some((length.into(), order))
    };
    let found = ByteOrder::Big.then_other().into_iter().find_map(read);
    found.ok_or_else(|| damaged(format!("no record begins with the bytes {head:02x?}")))
}

/// The fields have Logdump's names.
pub struct Record<'a> {
    pub partition: u8,
    undo_flag: u8,
    pub before_after: u8,
    pub io_type: u8,
    /// In a metadata record, its kind.
    pub orig_node: u8,
    pub time: UtcTime,
    /// In a metadata record, the indexes of its database and its table.
    pub audit_rba: Bytes<'a>,
    trans_ind: u8,
    format_type: u8,
    /// SyskeyLen, Incomplete and Continued, in an order that is not known.
    segment_flags: &'a [u8],
    /// An index, or a name and a NUL.
    pub table: Bytes<'a>,
    pub data: Bytes<'a>,
    tokens: Bytes<'a>,
    /// The id of a part that is neither `D` nor `T`.
    other_part: Option<u8>,
}

impl<'a> Record<'a> {
    /// `bytes` and `order` are what [`framing`] has found.
    pub fn parse(bytes: &'a [u8], order: ByteOrder) -> Result<Self> {
        let parts = bytes.strip_suffix(&[b'Z', bytes[1], bytes[2], bytes[3]]).and_then(|all| all.get(4..));
        let parts = parts.map(|parts| Bytes::new(parts, order)).filter(|parts| parts.holds_tokens());
        let parts = parts.ok_or_else(|| damaged("the lengths in the record do not add up"))?;
        let (mut data, mut tokens, mut other_part) = (None, None, None);
        for part in parts.tokens().skip(1) {
            match part.id {
                b'D' if data.is_none() => data = Some(part.value.rest),
                b'T' if tokens.is_none() => tokens = Some(part.value.rest),
                id => other_part = Some(id),
            }
        }
        let (data, tokens) = (data.unwrap_or_default(), tokens.unwrap_or_default());
        let tokens = order.then_other().map(|order| Bytes::new(tokens, order));
        let tokens = tokens.into_iter().find(|tokens| tokens.holds_tokens());
        let tokens = tokens.ok_or_else(|| damaged("the lengths of the record's tokens do not add up"))?;
        let read = |order| {
            let mut header = Bytes { order, ..parts.find(b'H')? };
            header.u8().filter(|mark| *mark == b'E')?;
            let (partition, undo_flag, before_after) = (header.u8()?, header.u8()?, header.u8()?);
            header.u16().filter(|length| usize::from(*length) == data.len())?;
            let (io_type, orig_node, time) = (header.u8()?, header.u8()?, julian_time(header.u64()?)?);
            let (_audit_pos, audit_rba) = (header.u64()?, header.take(4)?);
            let (trans_ind, format_type, segment_flags) = (header.u8()?, header.u8()?, header.take(3)?.rest);
            let _rec_count = header.u8()?;
            Some(Self {
                partition,
                undo_flag,
                before_after,
                io_type,
                orig_node,
                time,
                audit_rba,
                trans_ind,
                format_type,
                segment_flags,
                table: header,
                data: Bytes::new(data, order),
                tokens,
                other_part,
            })
        };
        let found = order.then_other().into_iter().find_map(read);
        found.ok_or_else(|| damaged("the record's header has a wrong mark, data length or time"))
    }

    pub fn begins_transaction(&self) -> bool {
        matches!(self.trans_ind, 0 | 3)
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(self.trans_ind, 2 | 3)
    }

    /// No listing confirms these types' numbers, so only a record that can carry no change is taken for one.
    pub fn is_restart(&self) -> bool {
        matches!(self.io_type, io_type::RESTART_ABEND | io_type::RESTART_OK)
            && self.data.rest.is_empty()
            && self.partition == 0
    }

    fn token_text(&self, id: u8) -> Option<&'a str> {
        str::from_utf8(self.tokens.find(id)?.rest).ok()
    }

    /// LOGCSN and TRANID, which a transaction's first record has.
    pub fn commit(&self) -> Option<(Scn, TxId)> {
        Some((Scn(self.token_text(b'L')?.parse().ok()?), self.token_text(b'6')?.parse().ok()?))
    }

    /// ORAROWID
    pub fn row_id(&self) -> Option<RowId> {
        RowId::parse(str::from_utf8(self.tokens.find(b'R')?.rest.get(..18)?).ok()?)
    }

    /// Fails for a flag or a part whose meaning is not known.
    pub fn check_flags(&self) -> Result<()> {
        Err(match *self {
            Self { segment_flags: flags, .. } if flags != [0; 3] => {
                unknown(format_args!("a segment of a LOB or of a long row (flags {flags:02x?})"))
            }
            Self { other_part: Some(b'U'), .. } => unknown("user tokens").hint(
                "Their layout is not known. Have GoldenGate write a trail without TOKENS, and add them here.",
            ),
            Self { other_part: Some(id), .. } => unknown(format_args!("a part with the id {id:#04x}")),
            Self { undo_flag: flag @ 1.., .. } => unknown(format_args!("UndoFlag {flag:#04x}")),
            Self { trans_ind: flag @ 4.., .. } => unknown(format_args!("TransInd {flag:#04x}")),
            Self { format_type: flag, .. } if flag != b'R' => unknown(format_args!("FormatType {flag:#04x}")),
            _ => return Ok(()),
        })
    }
}
