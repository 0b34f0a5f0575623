//! Change vectors.

use trail::model::UtcTime;
use workload::Xid;

use crate::bytes::{Bytes, STALE, append_padded};
use crate::{Options, V12_1, V19, V23};

pub type Fields = Vec<Vec<u8>>;

/// `OBJ#` and `DATAOBJ#`.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub number: u32,
    pub segment: u32,
}

#[derive(Clone, Debug)]
pub struct Vector {
    pub opcode: (u8, u8),
    pub class: u16,
    pub dba: u32,
    pub segment: u32,
    pub is_encrypted: bool,
    pub fields: Fields,
}

impl Vector {
    pub fn of_block(opcode: (u8, u8), segment: u32, dba: u32, fields: Fields) -> Self {
        Self { opcode, class: 1, dba, segment, is_encrypted: false, fields }
    }

    fn marker(opcode: (u8, u8), fields: Fields) -> Self {
        Self { class: 0, ..Self::of_block(opcode, 0, 0, fields) }
    }

    fn of_undo(code: u8, class: u16, fields: Fields) -> Self {
        Self { class, ..Self::of_block((5, code), u32::MAX, 0x00C0_0080 + u32::from(class), fields) }
    }

    pub fn append_to(&self, record: &mut Vec<u8>, options: &Options) {
        let kind = if self.class == 0 { 6 } else { 0 } | if self.is_encrypted { 0x80 } else { 0 };
        let header = options
            .zeros(32)
            .put(0, &[self.opcode.0, self.opcode.1])
            .u16(2, self.class)
            .u32(4, self.segment & 0xFFFF_0000 | self.dba >> 22)
            .u32(8, self.dba)
            .put(20, &[1, kind])
            .u16(22, self.segment as u16)
            .u16(24, options.container);
        record.extend_from_slice(&header.bytes[..if options.version >= V12_1 { 32 } else { 24 }]);
        let size = 2 + 2 * self.fields.len();
        let lengths =
            self.fields.iter().map(|field| u16::try_from(field.len()).expect("a field fits a block"));
        append_padded(record, &options.zeros(size).u16(0, size as u16).u16s(2, lengths).bytes);
        for field in &self.fields {
            append_padded(record, &if self.is_encrypted { vec![STALE; field.len()] } else { field.clone() });
        }
    }
}

impl Options {
    pub(crate) fn zeros(&self, len: usize) -> Bytes {
        Bytes::zeros(len, self.big_endian)
    }

    pub(crate) fn list(&self, values: impl ExactSizeIterator<Item = u16>) -> Vec<u8> {
        self.zeros(2 * values.len()).u16s(0, values).bytes
    }

    pub(crate) fn container_uid(&self) -> u32 {
        u32::from(self.container) * 1_000_003
    }

    pub(crate) fn begin(&self, xid: Xid) -> Vector {
        let mut fields = vec![self.zeros(32).u16(0, xid.slot).u32(4, xid.sequence).bytes];
        fields.extend((self.container > 0).then(|| self.zeros(4).u32(0, self.container_uid()).bytes));
        Vector::of_undo(2, 15 + 2 * xid.usn, fields)
    }

    pub(crate) fn originator(&self, user: &str) -> Vector {
        let mut fields = vec![Vec::new(); 8];
        fields[0] =
            if self.version >= V19 { self.zeros(8).u32(4, 42) } else { self.zeros(4).u16(0, 42) }.bytes;
        (fields[2], fields[3], fields[4]) =
            (vec![0; 6], self.zeros(4).u32(0, self.version).bytes, vec![0; 4]);
        fields[7] = user.into();
        Vector::marker((5, 20), fields)
    }

    pub(crate) fn end(&self, xid: Xid, rolled_back: bool, time: UtcTime) -> Vector {
        let flags = if rolled_back { 0x04 } else { 0 };
        let mut fields = vec![self.zeros(20).u16(0, xid.slot).u32(4, xid.sequence).u8(16, flags).bytes];
        fields.extend((self.version >= V23).then(|| self.zeros(4).u32(0, (time.0 / 1_000_000) as u32).bytes));
        Vector::of_undo(4, 15 + 2 * xid.usn, fields)
    }

    fn undo_header(&self, xid: Xid, object: Object, undoes: (u8, u8), flags: u16) -> Vec<u8> {
        let header = self.zeros(24).u32(0, object.number).u32(4, object.segment).u32(8, 4);
        header.put(16, &[undoes.0, undoes.1, xid.slot as u8]).u16(20, flags).bytes
    }

    pub(crate) fn undo(
        &self,
        xid: Xid,
        object: Object,
        undoes: (u8, u8),
        flags: u16,
        body: &[Vec<u8>],
    ) -> Vector {
        let head = [self.zeros(20).xid(8, xid).bytes, self.undo_header(xid, object, undoes, flags)];
        Vector::of_undo(1, 16 + 2 * xid.usn, [&head, body].concat())
    }

    /// The parts of a row's undo in the order in which they are logged: the end first, and the head last.
    pub(crate) fn split_undo(
        &self,
        xid: Xid,
        object: Object,
        body: &[Vec<u8>],
        part_bytes: usize,
    ) -> Vec<Vector> {
        let (mut parts, mut room) = (vec![(Fields::new(), 0)], part_bytes);
        for field in body {
            let mut rest = field.as_slice();
            loop {
                let now;
                (now, rest) = rest.split_at(rest.len().min(room));
                room -= now.len();
                let (fields, flags) = parts.last_mut().expect("there is one from the start");
                fields.push(now.to_vec());
                if rest.is_empty() {
                    break;
                }
                (*flags, room) = (0x04, part_bytes);
                parts.push((Fields::new(), 0));
            }
        }
        let place = |index: usize| match (index == 0, index + 1 == parts.len()) {
            (true, true) => 0,
            (true, false) => 0x01,
            (false, false) => 0x100,
            (false, true) => 0x02,
        };
        let part = |(index, (fields, cut)): (usize, &(Fields, u16))| {
            self.undo(xid, object, (11, 1), cut | place(index), fields)
        };
        parts.iter().enumerate().rev().map(part).collect()
    }

    pub(crate) fn undo_applied(&self, xid: Xid, object: Object) -> Vector {
        Vector::of_undo(6, 16 + 2 * xid.usn, vec![self.undo_header(xid, object, (11, 1), 0x10), vec![0; 8]])
    }

    pub(crate) fn ddl(&self, xid: Xid, schema: &str, object: u32, text: &str) -> Vec<Vector> {
        let commands = [("CREATE TABLE", 1), ("DROP TABLE", 12), ("TRUNCATE", 85)];
        let command = commands.into_iter().find(|(verb, _)| text.to_uppercase().starts_with(verb));
        let chunks: Vec<_> = text.as_bytes().chunks(4000).collect();
        let vector = |(number, chunk): (u16, &&[u8])| {
            let head = self.zeros(24).xid(4, xid).u16(12, command.map_or(15, |(_, code)| code));
            let mut fields =
                vec![head.u16s(18, [number, chunks.len() as u16]).bytes, [*chunk, &[0]].concat()];
            if number == 1 {
                fields.resize(12, Vec::new());
                fields.swap(1, 7);
                (fields[1], fields[11]) = (schema.into(), self.zeros(8).u32(0, object).bytes);
            }
            Vector::marker((24, 1), fields)
        };
        (1..).zip(&chunks).map(vector).collect()
    }

    pub(crate) fn direct_block(&self, segment: u32) -> Vector {
        Vector::of_block(
            (19, 1),
            segment,
            0x01C0_0100,
            vec![self.zeros(8168).u8(0, 1).u32(4, segment).bytes, vec![6]],
        )
    }
}
