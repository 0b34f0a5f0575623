//! Writes trail files laid out as the one real file of GoldenGate's is. No program of Oracle's has read them.

/// Microseconds from the Julian epoch to 2024-05-01 10:00:00 UTC.
const START: u64 = 210_866_760_000_000_000 + 1_714_557_600_000_000;

/// A column's name, type, sub type, native type, external length and scale. A name that ends in `*` is of the key.
pub type OggColumn<'a> = (&'a str, u16, u16, u16, u32, u16);

pub struct OggFile {
    pub bytes: Vec<u8>,
    is_little_endian: bool,
}

/// The fields have Logdump's names.
#[derive(Clone, Default)]
pub struct OggRecord {
    pub io_type: u8,
    pub trans_ind: u8,
    pub is_before: bool,
    /// A table's index, or with 0, its name.
    pub table: (u16, &'static str),
    pub data: Vec<u8>,
    /// For a transaction's first record. The commit's time is so many seconds after the start.
    pub scn: u64,
    pub is_continued: bool,
    pub user_tokens: &'static [u8],
}

impl OggFile {
    pub fn new(seqno: u32) -> Self {
        Self::with(seqno, 5, 0, false)
    }

    pub fn with(seqno: u32, format: u16, charset: u32, is_little_endian: bool) -> Self {
        let big = Self { bytes: Vec::new(), is_little_endian: false };
        let trail = [
            big.token(0x30, b"GG\r\nTL\n\r"),
            big.token(0x31, &format.to_be_bytes()),
            big.token(0x33, &(START + u64::from(seqno)).to_be_bytes()),
            big.token(0x38, &seqno.to_be_bytes()),
        ];
        let database = [
            big.token(0x30, &[0, 7]),
            big.token(0x31, &big.text("ORCL")),
            big.token(0x33, &charset.to_be_bytes()),
        ];
        let groups = [big.token(0x30, &trail.concat()), big.token(0x32, &database.concat())].concat();
        Self { bytes: big.framed(*b"F\0", &groups), is_little_endian }
    }

    fn number(&self, number: u64, bytes: usize) -> Vec<u8> {
        let mut digits = number.to_le_bytes()[..bytes].to_vec();
        if !self.is_little_endian {
            digits.reverse();
        }
        digits
    }

    /// With its length.
    pub fn text(&self, text: impl AsRef<[u8]>) -> Vec<u8> {
        [&self.number(text.as_ref().len() as u64, 2), text.as_ref()].concat()
    }

    fn token(&self, id: u8, value: &[u8]) -> Vec<u8> {
        [vec![id, 0], self.text(value)].concat()
    }

    fn long_token(&self, id: u8, value: &[u8]) -> Vec<u8> {
        [&[id, 0x40], &self.number(value.len() as u64, 4)[..], value].concat()
    }

    fn framed(&self, head: [u8; 2], body: &[u8]) -> Vec<u8> {
        let length = self.number(body.len() as u64 + 8, 2);
        [&head, &length[..], body, &[b'Z', head[1]], &length].concat()
    }

    /// Each column's index, and its value unless it is NULL.
    pub fn image(&self, columns: &[(u16, Option<Vec<u8>>)]) -> Vec<u8> {
        let column = |(index, value): &(u16, Option<Vec<u8>>)| {
            let cell = value.as_ref().map_or(vec![0xFF, 0xFF, 0, 0], |value| [&[0, 0], &value[..]].concat());
            [self.number((*index).into(), 2), self.text(cell)].concat()
        };
        columns.iter().flat_map(column).collect()
    }

    /// The data of a unified update.
    pub fn unified(&self, before: &[u8], after: &[u8]) -> Vec<u8> {
        [&self.number(before.len() as u64, 4), before, after].concat()
    }

    pub fn define(&mut self, index: u16, name: &'static str, columns: &[OggColumn<'_>]) {
        let entry = |&(name, kind, sub_type, native, length, scale): &OggColumn<'_>| {
            let flags = 0x22 + u64::from(name.ends_with('*'));
            let fields =
                [(kind.into(), 2), (length.into(), 4), (length.into(), 4), (0, 8), (0, 8), (u64::MAX, 4)];
            let more =
                [(native.into(), 2), (sub_type.into(), 2), (0, 4), (scale.into(), 2), (0, 2), (flags, 2)];
            let fields =
                fields.into_iter().chain(more).flat_map(|(number, bytes)| self.number(number, bytes));
            let described = [self.text(name.trim_end_matches('*')), fields.collect()].concat();
            self.text([self.text(described), self.text([0; 14])].concat())
        };
        let keys = self.number(columns.iter().filter(|column| column.0.ends_with('*')).count() as u64, 2);
        let list = [self.number(columns.len() as u64, 2), columns.iter().flat_map(entry).collect()].concat();
        let parts = [
            self.token(1, &self.number(1, 2)),
            self.token(2, &self.token(1, &self.token(1, &keys))),
            self.long_token(3, &list),
        ];
        self.metadata(2, index, name, self.long_token(0x30, &parts.concat()));
    }

    pub fn metadata(&mut self, kind: u8, index: u16, name: &'static str, data: Vec<u8>) {
        let record = OggRecord { io_type: 170, trans_ind: 3, table: (0, name), data, ..OggRecord::default() };
        self.write(&record, 0, kind, index);
    }

    /// As it is recalled: no listing shows one.
    pub fn restart(&mut self) {
        self.write(&OggRecord { io_type: 150, trans_ind: 3, ..OggRecord::default() }, 0, 0, 0);
    }

    /// Gives its RBA.
    pub fn push(&mut self, record: &OggRecord) -> usize {
        let rba = self.bytes.len();
        self.write(record, if record.table.0 > 0 { 0x0C } else { 0x04 }, 0xFF, 0);
        rba
    }

    fn write(&mut self, record: &OggRecord, partition: u8, orig_node: u8, defined: u16) {
        let OggRecord { io_type, trans_ind, is_before, table, data, scn, is_continued, user_tokens } = record;
        let header = [
            vec![b'E', partition, 0, if *is_before { b'B' } else { b'A' }],
            self.number(data.len() as u64, 2),
            vec![*io_type, orig_node],
            self.number(START + scn * 1_000_000, 8),
            [self.number(0, 8), self.number(1, 2), self.number(defined.into(), 2)].concat(),
            vec![*trans_ind, b'R', 0, 0, u8::from(*is_continued), 1],
            if table.0 > 0 { self.number(table.0.into(), 2) } else { [table.1.as_bytes(), &[0]].concat() },
        ];
        let commit =
            [self.token(b'L', scn.to_string().as_bytes()), self.token(b'6', format!("1.2.{scn}").as_bytes())];
        let commit = if *scn > 0 && matches!(trans_ind, 0 | 3) { commit.concat() } else { Vec::new() };
        let parts = [(b'H', &header.concat()[..]), (b'D', data), (b'T', &commit), (b'U', user_tokens)];
        let parts =
            parts.into_iter().filter(|part| !part.1.is_empty()).flat_map(|(id, part)| self.token(id, part));
        self.bytes.extend(self.framed(*b"G\x01", &parts.collect::<Vec<_>>()));
    }
}
