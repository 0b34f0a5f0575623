//! The table of `@` functions. It drives the parser and the reference.

use trail::Key;
use trail::model::Value;

use super::Function::{self, *};
use super::{Expr, ITEMS, Kind, Mask, Parser, Side, State, date};
use crate::Secret;
use crate::finding::suggestion;
use crate::syntax::{Parsed, is_word_char};

const DEFAULT_HASH_KEY: &str = "mask";

pub struct Signature {
    /// The name, a blank and the arguments.
    pub syntax: &'static str,
    pub meaning: &'static str,
    arguments: Arguments,
}

enum Arguments {
    /// Expressions, as many as the test accepts.
    Plain(Function, fn(usize) -> bool),
    /// Reads what stands between the parentheses.
    Special(fn(&mut Parser) -> Parsed<Expr>),
}

const fn plain(
    syntax: &'static str,
    meaning: &'static str,
    function: Function,
    takes: fn(usize) -> bool,
) -> Signature {
    Signature { syntax, meaning, arguments: Arguments::Plain(function, takes) }
}

const fn special(
    syntax: &'static str,
    meaning: &'static str,
    parse: fn(&mut Parser) -> Parsed<Expr>,
) -> Signature {
    Signature { syntax, meaning, arguments: Arguments::Special(parse) }
}

impl Signature {
    pub fn name(&self) -> &'static str {
        self.syntax.split_once(' ').map_or(self.syntax, |(name, _)| name)
    }
}

pub const FUNCTIONS: &[Signature] = &[
    special("@IF (condition, a, b)", "`a` if the condition holds, else `b`", |p| {
        p.node(Kind::Choice, |n| n == 3)
    }),
    special(
        "@EVAL (condition, result [, ...] [, default])",
        "the result of the first condition that holds; with none and no default the column is absent",
        |p| p.node(Kind::Choice, |n| n >= 2),
    ),
    special(
        "@CASE (value, candidate, result [, ...] [, default])",
        "the result of the first candidate that equals the value; with none and no default the column is absent",
        |p| p.node(Kind::Case, |n| n >= 3),
    ),
    plain(
        "@VALONEOF (value, candidate [, ...])",
        "1 if the value equals a candidate, else 0",
        ValOneOf,
        |n| n >= 2,
    ),
    special(
        "@COLTEST (column, PRESENT|NULL|MISSING|INVALID [, ...])",
        "1 if the column has a value, is NULL, was not logged, or could not be decoded",
        column_test,
    ),
    special("@COLSTAT (NULL|MISSING)", "NULL, or an absent column", |p| {
        let is_null = p.keyword(&["NULL", "MISSING"])? == "NULL";
        Ok(Expr::constant(if is_null { Value::Null } else { Value::Absent }))
    }),
    special("@BEFORE (column)", "the value before an update or a delete; also `BEFORE.column`", |p| {
        p.column(Some(Side::Before))
    }),
    special("@AFTER (column)", "the value after an insert or an update", |p| p.column(Some(Side::After))),
    special("@COMPUTE (expression)", "the expression's value", |p| p.expression()),
    plain("@STRCAT (text [, ...])", "the texts joined", StrCat, |n| n >= 1),
    plain("@STRNCAT (text, length [, ...])", "the beginnings of the texts joined", StrNCat, |n| {
        n >= 2 && n % 2 == 0
    }),
    plain("@STREQ (a, b)", "1 if the texts are equal, else 0", StrEq, |n| n == 2),
    plain("@STRCMP (a, b)", "-1, 0 or 1, by code points", StrCmp, |n| n == 2),
    plain("@STRNCMP (a, b, length)", "`@STRCMP` of the beginnings", StrCmp, |n| n == 3),
    plain("@STRFIND (text, wanted [, from])", "the position of the first match, or 0", StrFind, |n| {
        n == 2 || n == 3
    }),
    plain("@STREXT (text, from, to)", "the characters at these positions, both included", StrExt, |n| n == 3),
    plain("@STRLEN (text)", "the number of characters", StrLen, |n| n == 1),
    plain("@STRUP (text)", "the text in upper case", StrUp, |n| n == 1),
    plain("@STRTRIM (text)", "the text without blanks at its ends", StrTrim, |n| n == 1),
    plain("@STRLTRIM (text)", "the text without leading blanks", StrLTrim, |n| n == 1),
    plain("@STRRTRIM (text)", "the text without trailing blanks", StrRTrim, |n| n == 1),
    plain(
        "@STRSUB (text, old, new [, ...])",
        "the text with each `old` replaced, in one pass",
        StrSub,
        |n| n >= 3 && n % 2 == 1,
    ),
    plain("@NUMSTR (text)", "the number that the text spells", NumStr, |n| n == 1),
    special(
        "@STRNUM (number, LEFT|LEFTSPACE|RIGHT|RIGHTZERO [, width])",
        "the number as text, padded to the width",
        number_text,
    ),
    plain("@BINTOHEX (value)", "the bytes as hexadecimal digits", BinToHex, |n| n == 1),
    plain("@HEXTOBIN (text)", "the bytes that the digits spell", HexToBin, |n| n == 1),
    special(
        "@DATE ('output', 'input', value [, 'input', value]...)",
        "a time in another format, made of `YYYY YY CC MM MMM DD DOY DOW0 DOW1 DOWA HH MI SS FFFFFF`; or `JTS` (Julian microseconds), `JUL` (Julian days) or `C` (Unix seconds). No zone is applied",
        date_conversion,
    ),
    special(
        "@DATEDIFF ('DD'|'SS', from, to)",
        "the calendar days or the seconds from one time to another",
        |p| {
            let unit = Expr::constant(Value::Text(p.keyword(&["DD", "SS"])?));
            Ok(Expr::new(Kind::Call(DateDiff), [unit, p.next_argument()?, p.next_argument()?]))
        },
    ),
    plain("@DATENOW ()", "this host's date and time", DateNow, |n| n == 0),
    special(
        "@GETENV ('group', 'item')",
        "a fact from the table below, or with `OSVARIABLE` a variable",
        environment,
    ),
    special("@TOKEN ('name')", "the record's token, or NULL", token),
    special(
        "@RANGE (n, total [, column]...)",
        "1 for the rows whose key, or these columns, hash to share `n` of `total`",
        range,
    ),
    special(
        "@HASH (value [, 'key'])",
        "HMAC-SHA-256 of the value's text, as 64 hexadecimal digits, under a key of `ENCKEYS`: `mask` by default",
        |p| {
            let value = p.masked_value()?;
            let name = if p.args.symbol(",") { p.literal("a key's name")? } else { DEFAULT_HASH_KEY.into() };
            let key = Key::check_name(&name).map_err(|error| p.args.failed(&error))?;
            Ok(Expr::new(Kind::Mask(Mask::Hash { key }), [value]))
        },
    ),
    special(
        "@MASK (value [, kept [, 'character']])",
        "`*` for each character but the last four, or as many as given; a value no longer than that is covered wholly",
        cover,
    ),
    special("@REDACT (value)", "the text `[REDACTED]`", |p| {
        Ok(Expr::new(Kind::Mask(Mask::Redact), [p.masked_value()?]))
    }),
];

/// Names joined by `|`, and why they are refused.
pub(crate) const REFUSED_FUNCTIONS: &[(&str, &str)] = &[
    ("@GETVAL", "it reads the result of SQLEXEC, which needs a database; join downstream"),
    (
        "@HIGHVAL|@LOWVAL|@NUMBIN|@BINARY",
        "it works on the bytes of NonStop and COBOL records; compare and cut text with @STRCMP and @STREXT",
    ),
    ("@DDL", "a statement's parts are not kept apart; choose statements with the DDL parameter"),
    ("@OGG_SHA1", "a hash with no key is easily reversed; use @HASH"),
];

impl Parser<'_, '_> {
    pub(super) fn call(&mut self) -> Parsed<Expr> {
        let rest = self.args.rest();
        let length = rest[1..].find(|c| !is_word_char(c)).map_or(rest.len(), |length| length + 1);
        let name = self.args.take(length).to_uppercase();
        if name == "@NULL" {
            return Ok(Expr::constant(Value::Null));
        }
        if let Some((_, reason)) =
            REFUSED_FUNCTIONS.iter().find(|(names, _)| names.split('|').any(|known| known == name))
        {
            return Err(self.args.refuse(format!("{name}: {reason}")));
        }
        let Some(function) = FUNCTIONS.iter().find(|function| function.name() == name) else {
            let known =
                FUNCTIONS.iter().map(|function| function.name()).chain(["@NULL", "@PRESENT", "@ABSENT"]);
            let nearest = suggestion(&name, known.filter(|known| *known != name));
            return Err(self.args.wrong(format!("there is no function {name}{nearest}")));
        };
        self.args.expect_symbol("(")?;
        let call = match function.arguments {
            Arguments::Plain(function, takes) => self.node(Kind::Call(function), takes),
            Arguments::Special(parse) => parse(self),
        };
        let call = call.and_then(|call| self.args.expect_symbol(")").map(|()| call));
        call.map_err(|fault| fault.with_usage(function.syntax))
    }
}

fn column_test(parser: &mut Parser) -> Parsed<Expr> {
    let (column, mut states) = (parser.expression()?, Vec::new());
    parser.args.expect_symbol(",")?;
    while states.is_empty() || parser.args.symbol(",") {
        states.push(match parser.keyword(&["PRESENT", "NULL", "MISSING", "INVALID"])? {
            "PRESENT" => State::Present,
            "NULL" => State::Null,
            "MISSING" => State::Missing,
            _ => State::Invalid,
        });
    }
    Ok(Expr::new(Kind::Test(states), [column]))
}

fn number_text(parser: &mut Parser) -> Parsed<Expr> {
    let mut args = vec![parser.expression()?];
    parser.args.expect_symbol(",")?;
    args.push(Expr::constant(Value::Text(parser.keyword(&["LEFT", "LEFTSPACE", "RIGHT", "RIGHTZERO"])?)));
    if parser.args.symbol(",") {
        args.push(parser.expression()?);
    }
    Ok(Expr::new(Kind::Call(StrNum), args))
}

fn date_conversion(parser: &mut Parser) -> Parsed<Expr> {
    let format = |parser: &mut Parser| {
        let text = parser.literal("a format in quotes")?;
        date::Format::parse(&text).map_err(|reason| parser.args.wrong(reason))
    };
    let (output, mut inputs, mut args) = (format(parser)?, Vec::new(), Vec::new());
    parser.args.expect_symbol(",")?;
    while inputs.is_empty() || parser.args.symbol(",") {
        inputs.push(format(parser)?);
        args.push(parser.next_argument()?);
    }
    Ok(Expr::new(Kind::Date(output, inputs), args))
}

fn token(parser: &mut Parser) -> Parsed<Expr> {
    Ok(Expr::new(Kind::Token(parser.literal("a token's name")?), []))
}

fn environment(parser: &mut Parser) -> Parsed<Expr> {
    let group = parser.literal("a group such as 'GGHEADER'")?.to_uppercase();
    if group == "TOKEN" {
        parser.args.expect_symbol(",")?;
        return token(parser);
    }
    if group == "OSVARIABLE" {
        parser.args.expect_symbol(",")?;
        let name = parser.literal("a variable's name")?;
        return Ok(Expr::new(Kind::Variable(parser.environment.get(&name).map(Secret::new)), []));
    }
    let items = || ITEMS.iter().filter(|item| item.group.split('|').any(|known| known == group));
    if items().next().is_none() {
        let nearest = suggestion(&group, ITEMS.iter().flat_map(|item| item.group.split('|')));
        return Err(parser.args.refuse(format!("@GETENV has no group {group} here{nearest}")));
    }
    let name =
        if parser.args.symbol(",") { parser.literal("an item")?.to_uppercase() } else { String::new() };
    let item = items().find(|item| item.names.split('|').any(|known| known == name)).ok_or_else(|| {
        let known: Vec<_> = items().flat_map(|item| item.names.split('|')).collect();
        let nearest = suggestion(&name, known.iter().copied());
        parser.args.refuse(format!("of {group}, @GETENV gives only {}{nearest}", known.join(", ")))
    })?;
    Ok(Expr::new(Kind::Environment(item), []))
}

fn range(parser: &mut Parser) -> Parsed<Expr> {
    let (index, total) = (parser.args.positive("this share")?, parser.args.positive("the number of shares")?);
    if index > total {
        return Err(parser.args.wrong(format!("there is no share {index} of {total}")));
    }
    let mut columns = Vec::new();
    while parser.args.symbol(",") {
        columns.push(parser.column(None)?);
    }
    Ok(Expr::new(Kind::Range { index, total }, columns))
}

fn cover(parser: &mut Parser) -> Parsed<Expr> {
    let value = parser.masked_value()?;
    let kept =
        if parser.args.symbol(",") { parser.args.number("the number of characters to keep")? } else { 4 };
    let with = if parser.args.symbol(",") { parser.literal("a character")?.parse() } else { Ok('*') };
    let with = with.map_err(|_| parser.args.wrong("expected one character"))?;
    Ok(Expr::new(Kind::Mask(Mask::Cover { kept, with }), [value]))
}
