//! NUMBER: a sign and exponent byte, then up to 20 digits in base 100.

use trail::model::Decimal;

use super::BadValue;

const ZERO: u8 = 0x80;
/// Ends a negative number of fewer than 20 digits, so that the bytes sort as the numbers do.
const END_OF_NEGATIVE: u8 = 102;

#[inline]
pub fn decode<'a>(bytes: &[u8], text: &'a mut String) -> Result<Decimal<'a>, BadValue> {
    text.clear();
    match bytes {
        [ZERO] => text.push('0'),
        [0] | [0xFF, 101] => return Err(BadValue::Infinite),
        [head @ ZERO..=u8::MAX, digits @ ..] => {
            write(i32::from(*head) - 193, digits, |byte| byte.wrapping_sub(1), text)?
        }
        [head, digits @ ..] => {
            text.push('-');
            let digits = digits.strip_suffix(&[END_OF_NEGATIVE]).unwrap_or(digits);
            write(62 - i32::from(*head), digits, |byte| 101u8.wrapping_sub(byte), text)?;
        }
        [] => {}
    }
    Decimal::from_plain(text).ok_or(BadValue::NotOfType)
}

/// The first digit weighs 100 to the power of `exponent`.
#[inline]
fn write(
    exponent: i32,
    digits: &[u8],
    value_of: impl Fn(u8) -> u8,
    text: &mut String,
) -> Result<(), BadValue> {
    if digits.is_empty() || digits.len() > 20 {
        return Err(BadValue::NotOfType);
    }
    if exponent < 0 {
        text.push_str("0.");
        (exponent..-1).for_each(|_| text.push_str("00"));
    }
    let mut weight = exponent;
    for byte in digits {
        let digit @ 0..100 = value_of(*byte) else { return Err(BadValue::NotOfType) };
        if weight == -1 && exponent >= 0 {
            text.push('.');
        }
        if digit >= 10 || weight != exponent || exponent < 0 {
            text.push(char::from(b'0' + digit / 10));
        }
        text.push(char::from(b'0' + digit % 10));
        weight -= 1;
    }
    (0..=weight).for_each(|_| text.push_str("00"));
    if weight < -1 && text.ends_with('0') {
        text.pop();
    }
    Ok(())
}
