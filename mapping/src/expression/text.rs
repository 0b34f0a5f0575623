//! The string functions. They count characters from 1, and read NULL as empty text.

use std::cmp::Ordering;

use params::expression::Expr;
use trail::model::Value;

use super::{Context, NoValue, Outcome, number, text_value};

type Evaluated<'a> = Outcome<Value<'a>>;

const MAX_PADDED_CHARS: usize = 4000;

fn count<'a>(arg: &'a Expr, context: &Context<'a>) -> Outcome<usize> {
    number::count(context.need(arg)?, context)
}

/// The first `chars` characters, and the rest.
pub(super) fn split(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at))
}

fn joined<'a>(parts: impl Iterator<Item = Outcome<&'a str>>, context: &Context<'a>) -> Evaluated<'a> {
    let mut text = context.string();
    for part in parts {
        text.push_str(part?);
        context.check_room()?;
    }
    Ok(text_value(text.into_bump_str()))
}

pub(super) fn concatenate<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    joined(args.iter().map(|arg| context.text(arg)), context)
}

pub(super) fn concatenate_heads<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    joined(
        args.chunks(2).map(|pair| Ok(split(context.text(&pair[0])?, count(&pair[1], context)?).0)),
        context,
    )
}

fn order<'a>(args: &'a [Expr], context: &Context<'a>) -> Outcome<Ordering> {
    let limit = args.get(2).map_or(Ok(usize::MAX), |limit| count(limit, context))?;
    let head = |arg: &'a Expr| Ok(context.unpadded_text(arg)?.chars().take(limit));
    Ok(head(&args[0])?.cmp(head(&args[1])?))
}

pub(super) fn equal<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    Ok(number::flag(order(args, context)?.is_eq()))
}

pub(super) fn compare<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    number::from_display(order(args, context)? as i8, context)
}

pub(super) fn find<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let skipped = args.get(2).map_or(Ok(1), |from| count(from, context))?.saturating_sub(1);
    let (rest, wanted) = (split(context.text(&args[0])?, skipped).1, context.text(&args[1])?);
    let found = rest.find(wanted).filter(|_| !wanted.is_empty());
    number::from_display(found.map_or(0, |at| skipped + rest[..at].chars().count() + 1), context)
}

pub(super) fn extract<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let head = split(context.text(&args[0])?, count(&args[2], context)?).0;
    Ok(text_value(split(head, count(&args[1], context)?.saturating_sub(1)).1))
}

pub(super) fn length<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    number::from_display(context.text(&args[0])?.chars().count(), context)
}

pub(super) fn upper<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let mut text = context.string();
    text.extend(context.text(&args[0])?.chars().flat_map(char::to_uppercase));
    Ok(text_value(text.into_bump_str()))
}

/// One pass from left to right, so what was put in is not replaced again.
pub(super) fn substitute<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let mut pairs = bumpalo::collections::Vec::new_in(context.arena);
    for pair in args[1..].chunks(2) {
        pairs.push((context.text(&pair[0])?, context.text(&pair[1])?));
    }
    let (mut rest, mut text) = (context.text(&args[0])?, context.string());
    while !rest.is_empty() {
        let first = split(rest, 1).0;
        let found = pairs.iter().find(|(old, _)| !old.is_empty() && rest.starts_with(old));
        let (old, new) = found.copied().unwrap_or((first, first));
        text.push_str(new);
        context.check_room()?;
        rest = &rest[old.len()..];
    }
    Ok(text_value(text.into_bump_str()))
}

pub(super) fn to_number<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    match context.need(&args[0])? {
        Value::Null => Ok(Value::Null),
        value => number::decimal(value, context).map(Value::Number),
    }
}

/// The arguments are the number, the keyword as text, and perhaps the width.
pub(super) fn from_number<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let Value::Number(number) = to_number(args, context)? else { return Ok(Value::Null) };
    let (digits, width) = (number.as_str(), args.get(2).map_or(Ok(0), |width| count(width, context))?);
    if width > MAX_PADDED_CHARS || (1..digits.len()).contains(&width) {
        return Err(NoValue::Invalid("a number does not fit the width in @STRNUM, which is at most 4000"));
    }
    Ok(Value::Text(match (context.text(&args[1])?, digits.strip_prefix('-')) {
        ("LEFTSPACE", _) => context.show(format_args!("{digits:<width$}")),
        ("RIGHT", _) => context.show(format_args!("{digits:>width$}")),
        ("RIGHTZERO", None) => context.show(format_args!("{digits:0>width$}")),
        ("RIGHTZERO", Some(digits)) => context.show(format_args!("-{digits:0>0$}", width.saturating_sub(1))),
        _ => digits,
    }))
}

pub(super) fn to_hex<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let bytes = match context.need(&args[0])? {
        Value::Bytes(bytes) => bytes,
        value => context.text_of(value).as_bytes(),
    };
    Ok(text_value(context.text_of(Value::Bytes(bytes))))
}

pub(super) fn from_hex<'a>(args: &'a [Expr], context: &Context<'a>) -> Evaluated<'a> {
    let digits = context.text(&args[0])?;
    let bytes = context.arena.alloc_slice_fill_copy(digits.len() / 2, 0);
    hex::decode_to_slice(digits, bytes)
        .map_err(|_| NoValue::Invalid("@HEXTOBIN needs pairs of hexadecimal digits"))?;
    Ok(if bytes.is_empty() { Value::Null } else { Value::Bytes(bytes) })
}
