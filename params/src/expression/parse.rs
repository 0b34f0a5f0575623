//! From text to [`Expr`]. From weakest to strongest: OR, AND, NOT, comparisons, `+ -`, `* / \`, signs.

use trail::model::{Decimal, Value};

use super::{ColumnName, Comparison, Expr, Kind, Operator, Side, Slot, State};
use crate::Environment;
use crate::finding::suggestion;
use crate::limits::{MAX_EXPRESSION_DEPTH, MAX_NAMED_COLUMNS};
use crate::syntax::{Args, Parsed, is_word_char};

const COMPARISONS: [(&str, Comparison); 7] = [
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("=", Comparison::Equal),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

/// Reads the clauses of one statement, whose expressions share their slots.
pub(crate) struct Parser<'p, 'a> {
    pub args: &'p mut Args<'a>,
    /// The name of each slot.
    pub names: Vec<ColumnName>,
    /// The column of `COLMAP` whose expression is being read.
    pub target: Option<ColumnName>,
    pub(super) environment: &'p Environment,
    /// Whether double quotes enclose text, as they did before GoldenGate 12c.
    double_quotes_are_text: bool,
    depth: usize,
}

impl<'p, 'a> Parser<'p, 'a> {
    pub fn new(args: &'p mut Args<'a>, environment: &'p Environment, double_quotes_are_text: bool) -> Self {
        Self { args, names: Vec::new(), target: None, environment, double_quotes_are_text, depth: 0 }
    }

    /// For a statement inside this one.
    pub fn with_own_slots(&mut self) -> Parser<'_, 'a> {
        Parser::new(self.args, self.environment, self.double_quotes_are_text)
    }

    pub fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|parser| {
            parser.joined("OR", Kind::Any, |parser| parser.joined("AND", Kind::All, Self::negation))
        })
    }

    pub fn column_name(&mut self) -> Parsed<ColumnName> {
        if let Some(text) = self.args.quoted('"')? {
            return Ok(ColumnName { text, is_quoted: true });
        }
        match self.args.peek_word().len() {
            0 => Err(self.args.expected("a column")),
            length => {
                Ok(ColumnName { text: trail::model::upper_case(self.args.take(length)), is_quoted: false })
            }
        }
    }

    pub(super) fn column(&mut self, side: Option<Side>) -> Parsed<Expr> {
        let name = self.column_name()?;
        if self.args.symbol(".") {
            return Err(self.args.refuse(
                "a name with a point reads the result of SQLEXEC, which needs a database; join downstream",
            ));
        }
        self.reference(name, side)
    }

    fn reference(&mut self, name: ColumnName, side: Option<Side>) -> Parsed<Expr> {
        let slot = self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        });
        if slot == MAX_NAMED_COLUMNS {
            return Err(self
                .args
                .wrong(format!("the statement names more than {MAX_NAMED_COLUMNS} columns")));
        }
        Ok(Expr::new(Kind::Column(Slot(slot), side), []))
    }

    /// The first argument of a mask. Left out, it is the column that is being set.
    pub(super) fn masked_value(&mut self) -> Parsed<Expr> {
        match self.target.clone() {
            Some(target) if self.args.rest().starts_with(')') => self.reference(target, None),
            _ => self.expression(),
        }
    }

    /// Text that cannot be a column, so either quote or none will do.
    pub(super) fn literal(&mut self, what: &str) -> Parsed<String> {
        self.args.value_until(what, &[')'])
    }

    pub(super) fn keyword(&mut self, keywords: &[&'static str]) -> Parsed<&'static str> {
        let choices = keywords.join(" or ");
        let word = self.literal(&choices)?;
        keywords.iter().copied().find(|known| known.eq_ignore_ascii_case(&word)).ok_or_else(|| {
            self.args.wrong(format!("expected {choices}{}", suggestion(&word, keywords.iter().copied())))
        })
    }

    pub(super) fn next_argument(&mut self) -> Parsed<Expr> {
        self.args.expect_symbol(",")?;
        self.expression()
    }

    /// A function whose arguments are all expressions.
    pub(super) fn node(&mut self, kind: Kind, takes: fn(usize) -> bool) -> Parsed<Expr> {
        let mut args = Vec::new();
        while if args.is_empty() { !self.args.rest().starts_with(')') } else { self.args.symbol(",") } {
            args.push(self.expression()?);
        }
        if !takes(args.len()) && self.args.symbol(")") {
            return Err(self.args.wrong(format!("the function does not take {} argument(s)", args.len())));
        }
        Ok(Expr::new(kind, args))
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        let depth = self.depth;
        self.descend()?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    fn descend(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > MAX_EXPRESSION_DEPTH {
            return Err(self
                .args
                .wrong(format!("the expression is more than {MAX_EXPRESSION_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn joined(
        &mut self,
        word: &'static str,
        kind: Kind,
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let mut operands = vec![operand(self)?];
        while self.args.word(word) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { Expr::new(kind, operands) })
    }

    fn negation(&mut self) -> Parsed<Expr> {
        if self.args.word("NOT") {
            return Ok(Expr::new(Kind::Not, [self.nested(Self::negation)?]));
        }
        let left = self.sum()?;
        let Some((_, comparison)) = COMPARISONS.into_iter().find(|(symbol, _)| self.args.symbol(symbol))
        else {
            return Ok(left);
        };
        let Some(states) = self.states() else {
            return Ok(Expr::new(Kind::Compare(comparison), [left, self.sum()?]));
        };
        let test = Expr::new(Kind::Test(states), [left]);
        match comparison {
            Comparison::Equal => Ok(test),
            Comparison::NotEqual => Ok(Expr::new(Kind::Not, [test])),
            _ => Err(self.args.wrong("this is compared only with = or <>")),
        }
    }

    /// `@NULL`, `@PRESENT`, `@ABSENT`, or empty text, which is NULL in Oracle.
    fn states(&mut self) -> Option<Vec<State>> {
        let rest = self.args.rest();
        let length = match rest.strip_prefix('@') {
            Some(name) => 1 + name.find(|c| !is_word_char(c)).unwrap_or(name.len()),
            None if rest.starts_with("''") && !rest.starts_with("'''") => 2,
            None => return None,
        };
        let states = match &*rest[..length].to_uppercase() {
            "@NULL" | "''" => vec![State::Null],
            "@PRESENT" => vec![State::Present, State::Null, State::Invalid],
            "@ABSENT" => vec![State::Missing],
            _ => return None,
        };
        self.args.take(length);
        Some(states)
    }

    fn sum(&mut self) -> Parsed<Expr> {
        self.chain(&[("+", Operator::Add), ("-", Operator::Subtract)], |parser| {
            parser.chain(
                &[("*", Operator::Multiply), ("/", Operator::Divide), ("\\", Operator::Remainder)],
                Self::operand,
            )
        })
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let (depth, mut left) = (self.depth, operand(self)?);
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.args.symbol(symbol)) {
            self.descend()?;
            left = Expr::new(Kind::Arithmetic(*operator), [left, operand(self)?]);
        }
        self.depth = depth;
        Ok(left)
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let rest = self.args.rest();
        let unsigned = rest.strip_prefix(['-', '+']).unwrap_or(rest);
        if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            let digits = unsigned.find(|c| !is_word_char(c) && c != '.').unwrap_or(unsigned.len());
            let (text, mut scratch) = (self.args.take(rest.len() - unsigned.len() + digits), String::new());
            let number =
                Decimal::parse(text, &mut scratch).ok_or_else(|| self.args.wrong("this is not a number"))?;
            return Ok(Expr::constant(Value::Number(number)));
        }
        if self.args.symbol("-") {
            let zero = Expr::constant(Decimal::from_plain("0").map_or(Value::Null, Value::Number));
            return Ok(Expr::new(Kind::Arithmetic(Operator::Subtract), [zero, self.nested(Self::operand)?]));
        }
        if self.args.symbol("(") {
            let inner = self.expression()?;
            return self.args.expect_symbol(")").map(|()| inner);
        }
        let quote = if self.double_quotes_are_text && rest.starts_with('"') { '"' } else { '\'' };
        if let Some(text) = self.args.quoted(quote)? {
            return Ok(Expr::constant(if text.is_empty() { Value::Null } else { Value::Text(&text) }));
        }
        if rest.starts_with('@') {
            return self.call();
        }
        if rest.get(..7).is_some_and(|head| head.eq_ignore_ascii_case("BEFORE.")) {
            self.args.take(7);
            return self.column(Some(Side::Before));
        }
        if !rest.starts_with(|c| is_word_char(c) || c == '"') {
            return Err(self.args.expected("a column, a number, 'text' or a function"));
        }
        self.column(None)
    }
}
