//! Oracle's character sets. Bytes that a set does not define are an error, never a replacement character.

use encoding_rs::Encoding;

use super::BadValue;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scheme {
    Ascii,
    Utf8,
    /// Oracle's `UTF8`, which writes each half of a surrogate pair as three bytes.
    Cesu8,
    Utf16,
    CodePage(&'static Encoding),
    /// As the code page, but 0x80 to 0x9F are control characters.
    Iso(&'static Encoding),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charset {
    pub id: u16,
    pub name: &'static str,
    scheme: Scheme,
}

const fn set(id: u16, name: &'static str, scheme: Scheme) -> Charset {
    Charset { id, name, scheme }
}

static KNOWN: [Charset; 25] = [
    Charset::AL32UTF8,
    Charset::AL16UTF16,
    set(871, "UTF8", Scheme::Cesu8),
    set(1, "US7ASCII", Scheme::Ascii),
    set(31, "WE8ISO8859P1", Scheme::Iso(&encoding_rs::WINDOWS_1252_INIT)),
    set(32, "EE8ISO8859P2", Scheme::Iso(&encoding_rs::ISO_8859_2_INIT)),
    set(33, "SE8ISO8859P3", Scheme::Iso(&encoding_rs::ISO_8859_3_INIT)),
    set(34, "NEE8ISO8859P4", Scheme::Iso(&encoding_rs::ISO_8859_4_INIT)),
    set(35, "CL8ISO8859P5", Scheme::Iso(&encoding_rs::ISO_8859_5_INIT)),
    set(36, "AR8ISO8859P6", Scheme::Iso(&encoding_rs::ISO_8859_6_INIT)),
    set(37, "EL8ISO8859P7", Scheme::Iso(&encoding_rs::ISO_8859_7_INIT)),
    set(38, "IW8ISO8859P8", Scheme::Iso(&encoding_rs::ISO_8859_8_INIT)),
    set(39, "WE8ISO8859P9", Scheme::Iso(&encoding_rs::WINDOWS_1254_INIT)),
    set(46, "WE8ISO8859P15", Scheme::Iso(&encoding_rs::ISO_8859_15_INIT)),
    set(47, "BLT8ISO8859P13", Scheme::Iso(&encoding_rs::ISO_8859_13_INIT)),
    set(41, "TH8TISASCII", Scheme::Iso(&encoding_rs::WINDOWS_874_INIT)),
    set(45, "VN8MSWIN1258", Scheme::CodePage(&encoding_rs::WINDOWS_1258_INIT)),
    set(170, "EE8MSWIN1250", Scheme::CodePage(&encoding_rs::WINDOWS_1250_INIT)),
    set(171, "CL8MSWIN1251", Scheme::CodePage(&encoding_rs::WINDOWS_1251_INIT)),
    set(174, "EL8MSWIN1253", Scheme::CodePage(&encoding_rs::WINDOWS_1253_INIT)),
    set(175, "IW8MSWIN1255", Scheme::CodePage(&encoding_rs::WINDOWS_1255_INIT)),
    set(177, "TR8MSWIN1254", Scheme::CodePage(&encoding_rs::WINDOWS_1254_INIT)),
    set(178, "WE8MSWIN1252", Scheme::CodePage(&encoding_rs::WINDOWS_1252_INIT)),
    set(179, "BLT8MSWIN1257", Scheme::CodePage(&encoding_rs::WINDOWS_1257_INIT)),
    set(560, "AR8MSWIN1256", Scheme::CodePage(&encoding_rs::WINDOWS_1256_INIT)),
];

impl Charset {
    pub const AL32UTF8: Self = set(873, "AL32UTF8", Scheme::Utf8);
    pub const AL16UTF16: Self = set(2000, "AL16UTF16", Scheme::Utf16);

    pub fn all() -> impl Iterator<Item = Self> {
        KNOWN.iter().copied()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|known| known.name.eq_ignore_ascii_case(name))
    }

    /// A CLOB keeps text of varying width as UTF-16.
    pub(super) fn in_lobs(self) -> Self {
        if matches!(self.scheme, Scheme::Utf8 | Scheme::Cesu8) { Self::AL16UTF16 } else { self }
    }

    #[inline]
    pub fn decode<'a>(self, bytes: &'a [u8], scratch: &'a mut String) -> Result<&'a str, BadValue> {
        let invalid = BadValue::NotInCharset(self.name);
        if self.scheme == Scheme::Utf8 || (self.scheme != Scheme::Utf16 && bytes.is_ascii()) {
            return simdutf8::basic::from_utf8(bytes).map_err(|_| invalid);
        }
        scratch.clear();
        let converted = match self.scheme {
            Scheme::Ascii | Scheme::Utf8 => None,
            Scheme::Cesu8 => push_cesu8(bytes, scratch),
            Scheme::Utf16 => push_decoded(encoding_rs::UTF_16BE, bytes, scratch),
            Scheme::CodePage(encoding) => push_decoded(encoding, bytes, scratch),
            Scheme::Iso(encoding) => bytes.split_inclusive(is_control).try_for_each(|run| match run {
                [text @ .., last] if is_control(last) => {
                    push_decoded(encoding, text, scratch).map(|()| scratch.push(char::from(*last)))
                }
                text => push_decoded(encoding, text, scratch),
            }),
        };
        converted.map(|()| scratch.as_str()).ok_or(invalid)
    }
}

fn is_control(byte: &u8) -> bool {
    (0x80..0xA0).contains(byte)
}

fn push_decoded(encoding: &'static Encoding, bytes: &[u8], text: &mut String) -> Option<()> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    text.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len())?);
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, text, true);
    (result == encoding_rs::DecoderResult::InputEmpty).then_some(())
}

fn push_cesu8(mut bytes: &[u8], text: &mut String) -> Option<()> {
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xED, a @ 0xA0..=0xAF, b @ 0x80..=0xBF, 0xED, c @ 0xB0..=0xBF, d @ 0x80..=0xBF, rest @ ..] => {
                let ten_bits = |high: u8, low: u8| u32::from(high & 0xF) << 6 | u32::from(low & 0x3F);
                text.push(char::from_u32(0x10000 + (ten_bits(*a, *b) << 10 | ten_bits(*c, *d)))?);
                rest
            }
            _ => return None,
        };
    }
    Some(())
}
