//! `@HASH`, `@MASK` and `@REDACT`. Each gives text, and leaves NULL as it is.

use params::expression::Mask;
use ring::hmac;
use trail::model::Value;

use super::Context;
use super::text::split;

pub(super) fn apply<'a>(mask: &Mask, value: Value<'a>, context: &Context<'a>) -> Value<'a> {
    if value == Value::Null {
        return value;
    }
    Value::Text(match mask {
        Mask::Hash { key } => {
            let found = context.hash_keys.iter().find(|(name, _)| name == key);
            let (_, key) = found.expect("a plan loads the key of each @HASH");
            let digest = hmac::sign(key, context.text_of(value).as_bytes());
            let digits = context.arena.alloc([0; 64]);
            hex::encode_to_slice(digest, digits).expect("SHA-256 gives 32 bytes");
            str::from_utf8(digits).expect("hexadecimal digits are ASCII")
        }
        Mask::Cover { kept, with } => {
            let (clear, mut covered) = (context.text_of(value), context.string());
            let length = clear.chars().count();
            // Keeping the end of a short value would keep all of it.
            let hidden = if length > *kept { length - kept } else { length };
            covered.extend(std::iter::repeat_n(*with, hidden));
            covered.push_str(split(clear, hidden).1);
            covered.into_bump_str()
        }
        Mask::Redact => "[REDACTED]",
    })
}
