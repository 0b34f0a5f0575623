//! The tokens of `SQL_REDO`. Each method first skips white space, and moves on only if it matches.

use trail::model::DateTime;
use trail::{Error, Result};

use super::syntax_error;
use crate::scan::find;

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// The inside of a string literal, with any apostrophes still doubled.
#[derive(Clone, Copy)]
pub(super) struct Quoted<'a> {
    pub raw: &'a str,
}

impl Quoted<'_> {
    pub fn append_to(self, out: &mut String) {
        let mut from = 0;
        while let Some(first_of_two) = find(b'\'', self.raw.as_bytes(), from) {
            out.push_str(&self.raw[from..=first_of_two]);
            from = first_of_two + 2;
        }
        out.push_str(&self.raw[from..]);
    }
}

#[inline]
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'#')
}

fn starts_with_word(text: &[u8], keyword: &str) -> bool {
    text.split_at_checked(keyword.len()).is_some_and(|(word, after)| {
        word.eq_ignore_ascii_case(keyword.as_bytes()) && !after.first().copied().is_some_and(is_word_byte)
    })
}

/// Methods are inlined and errors take a copy, so that a scanner stays in registers.
impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    pub fn rest(&mut self) -> &'a str {
        self.peek();
        &self.text[self.at..]
    }

    pub fn offset(&self) -> usize {
        self.at
    }

    /// Matches these very bytes, and skips no white space. It is the short cut for LogMiner's own spelling.
    #[inline(always)]
    pub fn exactly<const N: usize>(&mut self, wanted: &[u8; N]) -> bool {
        let found = self.text.as_bytes().get(self.at..self.at + N).is_some_and(|next| next == wanted);
        if found {
            self.at += N;
        }
        found
    }

    #[inline(always)]
    pub fn symbol(&mut self, symbol: u8) -> bool {
        let found = self.peek() == Some(symbol);
        if found {
            self.at += 1;
        }
        found
    }

    #[inline]
    pub fn operator(&mut self, operator: &[u8; 2]) -> bool {
        let found =
            self.peek() == Some(operator[0]) && self.text.as_bytes().get(self.at + 1) == Some(&operator[1]);
        self.at += 2 * usize::from(found);
        found
    }

    #[inline(always)]
    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.peek();
        let found = starts_with_word(&self.text.as_bytes()[self.at..], keyword);
        self.at += if found { keyword.len() } else { 0 };
        found
    }

    /// A run of the ASCII bytes that pass `belongs`. It may be empty.
    #[inline(always)]
    pub fn run(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest.bytes().take_while(|byte| byte.is_ascii() && belongs(*byte)).count();
        self.at += len;
        &rest[..len]
    }

    #[inline(always)]
    pub fn word(&mut self) -> &'a str {
        self.run(is_word_byte)
    }

    #[inline(always)]
    pub fn identifier(&mut self) -> Result<&'a str> {
        if !self.symbol(b'"') {
            return Err(self.expected("a quoted name"));
        }
        let Some(end) = find(b'"', self.text.as_bytes(), self.at) else {
            return Err(self.error("a name has no closing quote"));
        };
        Ok(&self.text[std::mem::replace(&mut self.at, end + 1)..end])
    }

    #[inline(always)]
    pub fn table_name(&mut self) -> Result<(&'a str, &'a str)> {
        let owner = self.identifier()?;
        self.expect_symbol(b'.')?;
        Ok((owner, self.identifier()?))
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Quoted<'a>> {
        if !self.symbol(b'\'') {
            return Err(self.expected("a string"));
        }
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut end = start;
        loop {
            let Some(quote) = find(b'\'', bytes, end) else {
                return Err(self.error("a string has no closing quote"));
            };
            end = quote;
            if bytes.get(end + 1) != Some(&b'\'') {
                self.at = end + 1;
                return Ok(Quoted { raw: &self.text[start..end] });
            }
            end += 2;
        }
    }

    /// After the opening quote: a string that holds no apostrophe and is not joined to another.
    #[inline(always)]
    pub fn rest_of_plain_string(&mut self) -> Option<&'a str> {
        let end = find(b'\'', self.text.as_bytes(), self.at)?;
        let text = self.text.get(self.at..end)?;
        self.at = end + 1;
        let mut ahead = *self;
        (!matches!(ahead.peek(), Some(b'\'' | b'|'))).then_some(text)
    }

    /// `YYYY-MM-DD HH24:MI:SS[.FF]`, right here.
    #[inline(always)]
    pub fn time(&mut self) -> Option<DateTime> {
        let (time, rest) = DateTime::parse_prefix(&self.text[self.at..])?;
        self.at = self.text.len() - rest.len();
        Some(time)
    }

    pub fn skip_comment(&mut self) -> Result<()> {
        if self.operator(b"/*") {
            self.at += self.text[self.at..].find("*/").ok_or_else(|| self.error("a comment has no end"))? + 2;
        }
        Ok(())
    }

    /// Skips a table alias, unless the next word is `keyword`.
    #[inline(always)]
    pub fn skip_alias(&mut self, keyword: &str) {
        let mut ahead = *self;
        if !ahead.keyword(keyword) && !ahead.word().is_empty() && ahead.word_or_end(keyword) {
            *self = ahead;
        }
    }

    fn word_or_end(mut self, keyword: &str) -> bool {
        self.keyword(keyword) || matches!(self.peek(), None | Some(b';'))
    }

    /// Skips the `a.` before a column.
    #[inline(always)]
    pub fn skip_qualifier(&mut self) {
        if self.peek() != Some(b'"') {
            let mut ahead = *self;
            if !ahead.word().is_empty() && ahead.symbol(b'.') {
                *self = ahead;
            }
        }
    }

    #[inline(always)]
    pub fn expect_symbol(&mut self, symbol: u8) -> Result<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected_token(&char::from(symbol))) }
    }

    #[inline(always)]
    pub fn expect_keyword(&mut self, keyword: &str) -> Result<()> {
        if self.keyword(keyword) { Ok(()) } else { Err(self.expected_token(&keyword)) }
    }

    #[inline(always)]
    pub fn expect_end(&mut self) -> Result<()> {
        if self.peek().is_none() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    #[cold]
    fn expected_token(self, token: &dyn std::fmt::Display) -> Error {
        self.expected(&format!("`{token}`"))
    }

    #[cold]
    pub fn expected(self, what: &str) -> Error {
        let cut = if self.text[self.at..].trim_ascii().is_empty() { ", but the text ends" } else { "" };
        self.error(&format!("expected {what}{cut}"))
    }

    #[cold]
    pub fn error(self, cause: &str) -> Error {
        syntax_error(self.at, cause)
    }
}
