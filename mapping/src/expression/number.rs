//! Exact arithmetic on decimal numbers.

use std::cmp::Ordering;
use std::fmt::Display;
use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use params::expression::Operator;
use trail::model::{Decimal, Value};

use super::{Context, NoValue, Outcome};

/// Oracle's NUMBER needs 170 at most.
const MAX_OPERAND_CHARS: usize = 1000;
/// As many as Oracle's NUMBER is sure to hold.
const QUOTIENT_DIGITS: NonZeroU64 = NonZeroU64::new(38).expect("it is not zero");
const NOT_A_NUMBER: NoValue = NoValue::Invalid("a value that must be a number is not one");

pub(super) fn calculate<'a>(
    operator: Operator,
    left: Value<'a>,
    right: Value<'a>,
    context: &Context<'a>,
) -> Outcome<Value<'a>> {
    if left == Value::Null || right == Value::Null {
        return Ok(Value::Null);
    }
    let (left, right) = (decimal(left, context)?.as_str(), decimal(right, context)?.as_str());
    if left.len().max(right.len()) > MAX_OPERAND_CHARS {
        return Err(NoValue::Invalid("a number in arithmetic has more than 1,000 digits"));
    }
    let exact = |text: &str| text.parse::<BigDecimal>().map_err(|_| NOT_A_NUMBER);
    let (left, right) = (exact(left)?, exact(right)?);
    let result = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        _ if right.is_zero() => return Err(NoValue::Invalid("a number is divided by zero")),
        Operator::Divide => (left / right).with_precision_round(QUOTIENT_DIGITS, RoundingMode::HalfUp),
        Operator::Remainder => left % right,
    };
    from_display(result.to_plain_string(), context)
}

pub(super) fn flag(truth: bool) -> Value<'static> {
    Decimal::from_plain(if truth { "1" } else { "0" }).map_or(Value::Null, Value::Number)
}

pub(super) fn from_display<'a>(number: impl Display, context: &Context<'a>) -> Outcome<Value<'a>> {
    decimal(Value::Text(context.show(number)), context).map(Value::Number)
}

pub(super) fn decimal<'a>(value: Value<'a>, context: &Context<'a>) -> Outcome<Decimal<'a>> {
    let text = match value {
        Value::Number(number) => return Ok(number),
        Value::Boolean(truth) => return decimal(flag(truth), context),
        Value::Text(_) | Value::Float(_) | Value::Double(_) => context.text_of(value).trim(),
        _ => return Err(NOT_A_NUMBER),
    };
    let rewritten = || Decimal::from_plain(context.show(Decimal::parse(text, &mut String::new())?));
    Decimal::from_plain(text).or_else(rewritten).ok_or(NOT_A_NUMBER)
}

/// Through its shortest decimal form, so that a BINARY_FLOAT of 0.1 equals the literal 0.1.
pub(super) fn float<'a>(value: Value<'a>, context: &Context<'a>) -> Outcome<f64> {
    context.text_of(value).trim().parse().map_err(|_| NOT_A_NUMBER)
}

/// A length or a position.
pub(super) fn count<'a>(value: Value<'a>, context: &Context<'a>) -> Outcome<usize> {
    let count = decimal(value, context)?.as_str().parse();
    count.map_err(|_| NoValue::Invalid("a length or a position is not a whole number from 0 up"))
}

/// Numbers in plain form compare by their digits, with no arithmetic.
pub(super) fn compare(left: Decimal<'_>, right: Decimal<'_>) -> Ordering {
    fn magnitude(digits: &str) -> (usize, &str) {
        (digits.find('.').unwrap_or(digits.len()), digits)
    }
    let (left, right) = (left.as_str(), right.as_str());
    match (left.strip_prefix('-'), right.strip_prefix('-')) {
        (None, None) => magnitude(left).cmp(&magnitude(right)),
        (Some(left), Some(right)) => magnitude(right).cmp(&magnitude(left)),
        (None, Some(_)) => Ordering::Greater,
        (Some(_), None) => Ordering::Less,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparing_digits_agrees_with_the_library() {
        let numbers = ["-100", "-99.5", "-99", "-1", "-0.25", "0", "0.001", "0.01", "1", "1.5", "9.99", "10"];
        for (a, b) in numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b))) {
            let expected = a.parse::<BigDecimal>().unwrap().cmp(&b.parse().unwrap());
            let found = compare(Decimal::from_plain(a).unwrap(), Decimal::from_plain(b).unwrap());
            assert_eq!(found, expected, "{a} and {b}");
        }
    }
}
