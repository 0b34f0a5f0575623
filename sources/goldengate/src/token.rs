//! Tokens, of which all else is built: `id u8, info u8, length u16, value`.

/// `TRAILBYTEORDER`. No known token gives it, so each part of a record is read in the order in which it adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Big,
    Little,
}

impl ByteOrder {
    pub fn then_other(self) -> [Self; 2] {
        [self, if self == Self::Big { Self::Little } else { Self::Big }]
    }
}

/// In a table's definition, the `info` of a token whose length has 32 bits.
const LONG: u8 = 0x40;
/// In a file's header, the `info` of a token whose value is not set.
const UNSET: u8 = 0xFF;

/// Each read gives `None` if too little is left.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub rest: &'a [u8],
    pub order: ByteOrder,
}

pub struct Token<'a> {
    pub id: u8,
    info: u8,
    pub value: Bytes<'a>,
}

impl<'a> Bytes<'a> {
    pub fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    pub fn take(&mut self, length: usize) -> Option<Self> {
        self.rest.split_off(..length).map(|rest| Self { rest, ..*self })
    }

    fn big_endian<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes: [u8; N] = self.take(N)?.rest.try_into().ok()?;
        if self.order == ByteOrder::Little {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.big_endian().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.big_endian().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.big_endian().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.big_endian().map(u64::from_be_bytes)
    }

    /// A length of 16 bits, and that many bytes.
    pub fn counted(&mut self) -> Option<Self> {
        let length = self.u16()?;
        self.take(length.into())
    }

    pub fn token(&mut self) -> Option<Token<'a>> {
        let (id, info) = (self.u8()?, self.u8()?);
        let length = if info == LONG { self.u32()? as usize } else { self.u16()?.into() };
        Some(Token { id, info, value: self.take(length)? })
    }

    /// Whether tokens fill it exactly.
    pub fn holds_tokens(mut self) -> bool {
        while !self.rest.is_empty() {
            if self.token().is_none() {
                return false;
            }
        }
        true
    }

    pub fn tokens(mut self) -> impl Iterator<Item = Token<'a>> {
        std::iter::from_fn(move || self.token())
    }

    /// The value of the first token with this id, if it is set.
    pub fn find(self, id: u8) -> Option<Self> {
        self.tokens().find(|token| token.id == id && token.info != UNSET).map(|token| token.value)
    }
}
