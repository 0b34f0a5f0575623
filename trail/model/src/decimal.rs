//! Exact numbers, kept as decimal text.

use std::fmt::{self, Display};

/// A number in plain form: an optional `-`, no exponent, one digit at least before the point, and
/// no needless zeros. Equal numbers therefore have equal text, and the text is a valid JSON number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal<'a> {
    pub(super) plain: &'a str,
    /// The zeros at the end of its fraction that the source keeps, as PostgreSQL's `numeric` does of `1.50`.
    pub(super) zeros: u16,
}

// NUMBER spans 1e-130 to 1e126. The bound keeps a wild exponent from becoming a huge string.
const MAX_EXPONENT: u32 = 400;

impl<'a> Decimal<'a> {
    /// Accepts only text that is already in plain form.
    #[inline]
    pub fn from_plain(text: &'a str) -> Option<Self> {
        is_plain(text.as_bytes()).then_some(Self::plain(text))
    }

    #[inline]
    pub(super) fn plain(plain: &'a str) -> Self {
        Self { plain, zeros: 0 }
    }

    /// Accepts the plain form with any zeros at the end of a fraction, and remembers those.
    #[inline]
    pub fn from_padded(text: &'a str) -> Option<Self> {
        if !text.ends_with('0') || !text.contains('.') {
            return Self::from_plain(text);
        }
        let trimmed = text.trim_end_matches('0');
        let zeros = u16::try_from(text.len() - trimmed.len()).ok()?;
        Some(Self { zeros, ..Self::from_plain(trimmed.strip_suffix('.').unwrap_or(trimmed))? })
    }

    /// The same number, which does not remember its zeros.
    #[must_use]
    pub fn unpadded(self) -> Self {
        Self::plain(self.plain)
    }

    /// What [`Self::from_padded`] has read, if that is not the plain form.
    pub fn padded(self) -> Option<String> {
        let point = if self.plain.contains('.') { "" } else { "." };
        (self.zeros > 0).then(|| format!("{}{point}{}", self.plain, "0".repeat(self.zeros.into())))
    }

    /// Reads any spelling (`.5`, `+1.50`, `1.0E+125`), using `scratch` if it must be rewritten.
    pub fn parse(text: &'a str, scratch: &'a mut String) -> Option<Self> {
        if is_plain(text.as_bytes()) {
            return Some(Self::plain(text));
        }
        let negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.chars().chain(fraction.chars());
        let count = whole.len() + fraction.len();
        if count == 0 || exponent.unsigned_abs() > MAX_EXPONENT || !digits().all(|c| c.is_ascii_digit()) {
            return None;
        }
        let leading = digits().take_while(|c| *c == '0').count();
        if leading == count {
            return Some(Self::plain("0"));
        }
        let significant = count - leading - digits().rev().take_while(|c| *c == '0').count();
        let point = whole.len() as i64 - leading as i64 + i64::from(exponent);
        let zeros = |count: i64| (0..count).map(|_| '0');

        scratch.clear();
        scratch.extend(negative.then_some('-'));
        if point <= 0 {
            scratch.push_str("0.");
            scratch.extend(zeros(-point));
        }
        for (place, digit) in (0..).zip(digits().skip(leading).take(significant)) {
            scratch.extend((place == point && place > 0).then_some('.'));
            scratch.push(digit);
        }
        scratch.extend(zeros(point - significant as i64));
        Some(Self::plain(scratch))
    }

    #[inline]
    pub fn as_str(self) -> &'a str {
        self.plain
    }
}

#[inline]
pub(super) fn is_plain(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if whole == 0 || (whole > 1 && unsigned[0] == b'0') {
        return false;
    }
    match &unsigned[whole..] {
        [] => text != b"-0",
        [b'.', fraction @ .., b'1'..=b'9'] => fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

impl Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_becomes_the_plain_form() {
        for (text, plain) in [
            (".5", "0.5"),
            ("-.5", "-0.5"),
            ("+1.50", "1.5"),
            ("007", "7"),
            ("-0", "0"),
            ("0.000", "0"),
            ("5.", "5"),
            ("100", "100"),
            ("100.0", "100"),
            ("1.0E+5", "100000"),
            ("-6.25E-002", "-0.0625"),
            ("1234.5e-2", "12.345"),
            ("0.00120e3", "1.2"),
            ("99999999999999999999999999999999999999", "99999999999999999999999999999999999999"),
        ] {
            assert_eq!(Decimal::parse(text, &mut String::new()).map(Decimal::as_str), Some(plain), "{text}");
            assert!(Decimal::from_plain(plain).is_some(), "{plain}");
        }
    }

    #[test]
    fn what_is_no_number_is_refused() {
        for text in ["", ".", "-", "1,5", "1e", "e5", "1.2.3", " 1", "--1", "1e999999", "1e-2147483648", "٣"]
        {
            assert_eq!(Decimal::parse(text, &mut String::new()), None, "{text}");
        }
    }
}
