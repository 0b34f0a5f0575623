//! Evaluates expressions, borrowing from the row and from an arena. No error holds a row's value.
//!
//! Conditions follow SQL's logic of three values, with a fourth outcome: a column was not logged.

mod date;
mod getenv;
mod mask;
mod number;
mod text;
pub(crate) mod types;

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::fmt::Display;

use bumpalo::Bump;
use params::expression::{Comparison, Expr, Fact, Function, Kind, Side, Slot, State};
use ring::hmac;
use trail::Record;
use trail::model::{DataType, UtcTime, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NoValue {
    /// The column, if one is to blame, was not logged.
    Missing(Option<usize>),
    /// The source could not decode the column.
    Unavailable(Option<usize>),
    Invalid(&'static str),
}

pub(crate) type Outcome<T> = Result<T, NoValue>;

/// What an expression looks at, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// Also the table and the process: all that a DDL statement has too.
    Transaction,
    /// The kind of change.
    Operation,
    Row,
}

/// What is the same for all records of one process.
pub(crate) struct Process {
    pub group: String,
    pub host: String,
    pub user: String,
    /// Why a target has refused the record that is being mapped to an exceptions table.
    pub refusal: Option<trail::Error>,
}

impl Process {
    pub fn new(group: &str) -> Self {
        let host = params::host_name();
        let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        Self { group: group.to_owned(), host, user: user.unwrap_or_default(), refusal: None }
    }
}

/// A record's images, decoded: one value for each column, or none for an image that it lacks.
#[derive(Clone, Copy)]
pub(crate) struct Images<'a> {
    pub before: &'a [Value<'a>],
    pub after: &'a [Value<'a>],
}

impl<'a> Images<'a> {
    pub fn get(self, side: Side, column: usize) -> Value<'a> {
        let image = if side == Side::Before { self.before } else { self.after };
        image.get(column).copied().unwrap_or(Value::Absent)
    }

    /// Whether an update gave the column a new value.
    pub fn has_changed(self, column: usize) -> bool {
        let after = self.get(Side::After, column);
        after != Value::Absent && after != self.get(Side::Before, column)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub record: Record<'a>,
    pub images: Images<'a>,
    /// The image that a bare column is read from.
    pub side: Side,
    /// The column of each slot. A definition that was learnt from statements may not have it yet.
    pub bindings: &'a [Option<usize>],
    pub key: &'a [usize],
    pub hash_keys: &'a [(String, hmac::Key)],
    pub process: &'a Process,
    pub now: &'a OnceCell<UtcTime>,
    pub arena: &'a Bump,
    /// How far the arena may grow.
    pub room: usize,
}

impl<'a> Context<'a> {
    /// One moment for the whole record, so that its images agree.
    fn now(&self) -> UtcTime {
        *self.now.get_or_init(UtcTime::now)
    }

    fn show(&self, value: impl Display) -> &'a str {
        bumpalo::format!(in self.arena, "{}", value).into_bump_str()
    }

    /// Nested functions can double a text again and again.
    fn check_room(&self) -> Outcome<()> {
        if self.arena.allocated_bytes() > self.room {
            return Err(NoValue::Invalid(
                "the texts that it makes need more than 32 MiB and 16 times the row's size",
            ));
        }
        Ok(())
    }

    fn string(&self) -> bumpalo::collections::String<'a> {
        bumpalo::collections::String::new_in(self.arena)
    }

    /// The value as text. NULL is empty, and a time is as `@DATE` reads it.
    pub fn text_of(&self, value: Value<'a>) -> &'a str {
        match value {
            Value::Text(text) => text,
            Value::Number(number) => number.as_str(),
            Value::Null => "",
            Value::Date(_) | Value::Timestamp(_) | Value::TimestampTz(..) => {
                let (day, time) = self.show(value).split_once('T').unwrap_or_default();
                self.show(format_args!("{day} {time}"))
            }
            _ => self.show(value),
        }
    }

    fn column_of(&self, expr: &Expr) -> Option<usize> {
        if let Kind::Column(Slot(slot), _) = expr.kind { self.bindings[slot] } else { None }
    }

    fn is_padded(&self, expr: &Expr) -> bool {
        matches!(self.column_type(expr), Some(DataType::Char { .. }))
    }

    fn column_type(&self, expr: &Expr) -> Option<&DataType> {
        self.column_of(expr).map(|column| &self.record.table.columns[column].data_type)
    }

    /// A column that was not logged, or `@COLSTAT (MISSING)`, passes as absent where it is the result itself.
    pub fn eval(&self, expr: &'a Expr) -> Outcome<Value<'a>> {
        let args = &expr.args[..];
        Ok(match &expr.kind {
            Kind::Constant(row) => row.as_row().get(0),
            Kind::Column(Slot(slot), side) => self.bindings[*slot]
                .map_or(Value::Absent, |column| self.images.get(side.unwrap_or(self.side), column)),
            Kind::Test(_) | Kind::Compare(_) | Kind::All | Kind::Any | Kind::Not | Kind::Range { .. } => {
                self.truth(expr)?.map_or(Value::Null, number::flag)
            }
            Kind::Arithmetic(operator) => {
                number::calculate(*operator, self.need(&args[0])?, self.need(&args[1])?, self)?
            }
            Kind::Choice | Kind::Case => {
                self.chosen(expr)?.map_or(Ok(Value::Absent), |arm| self.eval(arm))?
            }
            Kind::Call(function) => {
                call(*function, args, self).and_then(|value| self.check_room().map(|()| value))?
            }
            Kind::Environment(item) => getenv::read(item.fact, self),
            Kind::Token(wanted) => {
                let tokens = &self.record.change.tokens;
                let found = tokens.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
                found.map_or(Value::Null, |(_, value)| text_value(value))
            }
            Kind::Variable(value) => value.as_ref().map_or(Value::Null, |value| text_value(value.expose())),
            Kind::Date(output, inputs) => date::convert(output, inputs, args, self)?,
            Kind::Mask(mask) => mask::apply(mask, self.need(&args[0])?, self),
        })
    }

    /// A value or NULL.
    fn need(&self, expr: &'a Expr) -> Outcome<Value<'a>> {
        if matches!(expr.kind, Kind::Choice | Kind::Case) {
            return self.chosen(expr)?.map_or(Ok(Value::Null), |arm| self.need(arm));
        }
        known(self.eval(expr)?, || self.column_of(expr))
    }

    fn text(&self, expr: &'a Expr) -> Outcome<&'a str> {
        self.need(expr).map(|value| self.text_of(value))
    }

    /// The text without the blanks that pad a CHAR column.
    fn unpadded_text(&self, expr: &'a Expr) -> Outcome<&'a str> {
        self.text(expr).map(|text| if self.is_padded(expr) { text.trim_end_matches(' ') } else { text })
    }

    pub fn holds(&self, expr: &'a Expr) -> Outcome<bool> {
        Ok(self.truth(expr)? == Some(true))
    }

    /// Whether it could have the truth `wanted`, whatever the parts that look at more than `known` give.
    pub fn could_be(&self, expr: &'a Expr, wanted: bool, known: Subject) -> Outcome<bool> {
        match expr.kind {
            _ if subject(expr, &self.record.change.tokens) <= known => Ok(self.truth(expr)? == Some(wanted)),
            Kind::Not => self.could_be(&expr.args[0], !wanted, known),
            Kind::All | Kind::Any => {
                let needs_all = matches!(expr.kind, Kind::All) == wanted;
                for arg in &expr.args {
                    if self.could_be(arg, wanted, known)? != needs_all {
                        return Ok(!needs_all);
                    }
                }
                Ok(needs_all)
            }
            _ => Ok(true),
        }
    }

    /// `None` is SQL's unknown.
    fn truth(&self, expr: &'a Expr) -> Outcome<Option<bool>> {
        let args = &expr.args[..];
        Ok(match &expr.kind {
            Kind::Test(states) => Some(states.contains(&self.state(&args[0], states)?)),
            Kind::Compare(comparison) => {
                order(&args[0], &args[1], self)?.map(|order| accepts(*comparison, order))
            }
            Kind::All => combine(args, false, self)?,
            Kind::Any => combine(args, true, self)?,
            Kind::Not => self.truth(&args[0])?.map(|truth| !truth),
            Kind::Range { index, total } => Some(range_hash(args, self)? % total + 1 == *index),
            _ => match self.need(expr)? {
                Value::Null => None,
                value => Some(number::decimal(value, self)?.as_str() != "0"),
            },
        })
    }

    fn state(&self, expr: &'a Expr, asked: &[State]) -> Outcome<State> {
        let asks_only_for_null = asked == [State::Null];
        match self.need(expr) {
            Ok(Value::Null) => Ok(State::Null),
            Ok(_) => Ok(State::Present),
            // Whether a column that was not logged is NULL is not known, and is never guessed.
            Err(stop) if asks_only_for_null => Err(stop),
            Err(NoValue::Missing(_)) => Ok(State::Missing),
            Err(NoValue::Unavailable(_) | NoValue::Invalid(_)) => Ok(State::Invalid),
        }
    }

    fn chosen(&self, expr: &'a Expr) -> Outcome<Option<&'a Expr>> {
        let (subject, arms) = expr.args.split_at(usize::from(matches!(expr.kind, Kind::Case)));
        for arm in arms.chunks(2) {
            let is_chosen = match (arm, subject) {
                ([_default], _) => true,
                (_, [subject]) => order(subject, &arm[0], self)? == Some(Ordering::Equal),
                _ => self.holds(&arm[0])?,
            };
            if is_chosen {
                return Ok(arm.last());
            }
        }
        Ok(None)
    }
}

/// As in Oracle, empty text is NULL.
fn text_value(text: &str) -> Value<'_> {
    if text.is_empty() { Value::Null } else { Value::Text(text) }
}

fn known<'a>(value: Value<'a>, column: impl FnOnce() -> Option<usize>) -> Outcome<Value<'a>> {
    match value {
        Value::Absent => Err(NoValue::Missing(column())),
        Value::Unavailable => Err(NoValue::Unavailable(column())),
        _ => Ok(value),
    }
}

/// A token that is not among `tokens` may come from a row's values, and so counts as one of them.
fn subject(expr: &Expr, tokens: &[(&str, &str)]) -> Subject {
    let of_node = |node: &Expr| match &node.kind {
        Kind::Column(..) => Subject::Row,
        Kind::Range { .. } if node.args.is_empty() => Subject::Row,
        Kind::Token(name) if !tokens.iter().any(|token| token.0.eq_ignore_ascii_case(name)) => Subject::Row,
        Kind::Environment(item) if item.fact == Fact::RowId => Subject::Row,
        Kind::Environment(item) if matches!(item.fact, Fact::OpType | Fact::Side) => Subject::Operation,
        _ => Subject::Transaction,
    };
    expr.nodes().into_iter().map(of_node).max().unwrap_or(Subject::Transaction)
}

fn call<'a>(function: Function, args: &'a [Expr], context: &Context<'a>) -> Outcome<Value<'a>> {
    match function {
        Function::ValOneOf => is_one_of(args, context),
        Function::StrCat => text::concatenate(args, context),
        Function::StrNCat => text::concatenate_heads(args, context),
        Function::StrEq => text::equal(args, context),
        Function::StrCmp => text::compare(args, context),
        Function::StrFind => text::find(args, context),
        Function::StrExt => text::extract(args, context),
        Function::StrLen => text::length(args, context),
        Function::StrUp => text::upper(args, context),
        Function::StrSub => text::substitute(args, context),
        Function::NumStr => text::to_number(args, context),
        Function::StrNum => text::from_number(args, context),
        Function::BinToHex => text::to_hex(args, context),
        Function::HexToBin => text::from_hex(args, context),
        Function::DateDiff => date::difference(args, context),
        Function::DateNow => date::now(context),
        Function::StrTrim => Ok(text_value(context.text(&args[0])?.trim_matches(' '))),
        Function::StrLTrim => Ok(text_value(context.text(&args[0])?.trim_start_matches(' '))),
        Function::StrRTrim => Ok(text_value(context.text(&args[0])?.trim_end_matches(' '))),
    }
}

fn is_one_of<'a>(args: &'a [Expr], context: &Context<'a>) -> Outcome<Value<'a>> {
    for candidate in &args[1..] {
        if order(&args[0], candidate, context)? == Some(Ordering::Equal) {
            return Ok(number::flag(true));
        }
    }
    Ok(number::flag(false))
}

/// AND and OR. An operand that cannot be known does no harm if another one decides.
fn combine<'a>(operands: &'a [Expr], deciding: bool, context: &Context<'a>) -> Outcome<Option<bool>> {
    let mut outcome = Ok(Some(!deciding));
    for operand in operands {
        match context.truth(operand) {
            Ok(Some(truth)) if truth == deciding => return Ok(Some(deciding)),
            Ok(Some(_)) => {}
            undecided if outcome.is_ok() => outcome = undecided,
            _ => {}
        }
    }
    outcome
}

/// `None` if either is NULL. Text beside a number or a time is read as one.
fn order<'a>(left: &'a Expr, right: &'a Expr, context: &Context<'a>) -> Outcome<Option<Ordering>> {
    use Value::*;
    let has = |is_wanted: fn(&DataType) -> bool| {
        [left, right].iter().filter_map(|side| context.column_type(side)).any(is_wanted)
    };
    Ok(match (context.need(left)?, context.need(right)?) {
        (Null, _) | (_, Null) => None,
        (a @ (Text(_) | NonFinite(_)), b) | (a, b @ (Text(_) | NonFinite(_)))
            if has(date::may_be_infinite)
                && let ends = [a, b].map(date::end_of_time)
                && ends != [Ordering::Equal; 2] =>
        {
            Some(ends[0].cmp(&ends[1]))
        }
        (a @ Text(_), b @ Text(_)) if has(|kind| *kind == DataType::CalendarDate) => {
            Some(date::wall_clock(a)?.cmp(&date::wall_clock(b)?))
        }
        (Text(a), Text(b)) if has(|kind| matches!(kind, DataType::Time { .. })) => {
            Some(date::time_of_day(a)?.cmp(&date::time_of_day(b)?))
        }
        (Text(a), Text(b)) if has(|kind| *kind == DataType::Uuid) => {
            let digits = |text: &'a str| {
                text.bytes().filter(u8::is_ascii_hexdigit).map(|digit| digit.to_ascii_lowercase())
            };
            Some(digits(a).cmp(digits(b)))
        }
        (Text(a), Text(b)) if context.is_padded(left) || context.is_padded(right) => {
            Some(a.trim_end_matches(' ').cmp(b.trim_end_matches(' ')))
        }
        (a @ (Float(_) | Double(_)), b) | (a, b @ (Float(_) | Double(_))) => {
            number::float(a, context)?.partial_cmp(&number::float(b, context)?)
        }
        (a @ Number(_), b) | (a, b @ Number(_)) => {
            Some(number::compare(number::decimal(a, context)?, number::decimal(b, context)?))
        }
        (a @ TimestampTz(..), b @ TimestampTz(..)) => Some(date::instant(a)?.cmp(&date::instant(b)?)),
        (a @ (Date(_) | Timestamp(_) | TimestampTz(..)), b)
        | (a, b @ (Date(_) | Timestamp(_) | TimestampTz(..))) => {
            Some(date::wall_clock(a)?.cmp(&date::wall_clock(b)?))
        }
        (Boolean(a), Text(b)) => Some(a.cmp(&truth_of(b)?)),
        (Text(a), Boolean(b)) => Some(truth_of(a)?.cmp(&b)),
        (IntervalYm(a), IntervalYm(b)) => Some(a.months.cmp(&b.months)),
        (IntervalDs(a), IntervalDs(b)) => Some((a.seconds, a.nanos).cmp(&(b.seconds, b.nanos))),
        (a, b) => Some(context.text_of(a).cmp(context.text_of(b))),
    })
}

fn truth_of(text: &str) -> Outcome<bool> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    match (is_among(["t", "true", "y", "yes", "on", "1"]), is_among(["f", "false", "n", "no", "off", "0"])) {
        (false, false) => {
            Err(NoValue::Invalid("a boolean is compared with text that is neither true nor false"))
        }
        (is_true, _) => Ok(is_true),
    }
}

fn accepts(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}

/// Replicats of different releases must agree on this, so it can never change.
fn range_hash<'a>(columns: &'a [Expr], context: &Context<'a>) -> Outcome<u64> {
    let add =
        |hash, value: Outcome<Value<'a>>| Ok(xxh3_64_with_seed(context.text_of(value?).as_bytes(), hash));
    if !columns.is_empty() {
        return columns.iter().map(|column| context.need(column)).try_fold(0, add);
    }
    let value = |column: &usize| known(context.images.get(context.side, *column), || Some(*column));
    context.key.iter().map(value).try_fold(0, add)
}
