//! One `TABLE` or `MAP` statement, and the table of its clauses.

use trail::model::{Op, TableName};

use super::pattern::Name;
use super::{FullRows, Switch, Switches};
use crate::expression::{ColumnName, Expr, Mask, Parser, Slot};
use crate::syntax::{Args, Parsed, is_word_char, names_in};
use crate::{Pattern, Place};

#[derive(Clone, Debug)]
pub struct Rule {
    pub place: Place,
    pub source: Pattern,
    pub switches: Switches,
    pub(super) target: Option<Name>,
    pub columns: Option<ColumnList>,
    pub key: Option<Vec<ColumnName>>,
    pub filters: Vec<Filter>,
    pub column_map: Option<ColumnMap>,
    pub tokens: Vec<(String, Expr)>,
    pub full_rows: Option<FullRows>,
    /// `UNPROTECTED`
    pub is_unprotected: bool,
    /// `IFEXISTS`
    pub may_name_nothing: bool,
    /// The name of each slot of the expressions.
    pub names: Vec<ColumnName>,
}

#[derive(Clone, Debug)]
pub struct ColumnList {
    /// `COLS`, and not `COLSEXCEPT`.
    pub keeps: bool,
    pub names: Vec<ColumnName>,
}

#[derive(Clone, Debug)]
pub struct Filter {
    /// Other operations pass untested.
    pub ops: Vec<Op>,
    pub condition: Expr,
}

#[derive(Clone, Debug, Default)]
pub struct ColumnMap {
    pub uses_defaults: bool,
    pub assignments: Vec<(ColumnName, Expr)>,
}

pub(crate) struct Clause {
    /// Its names, joined by `|`, then a blank and its arguments.
    pub syntax: &'static str,
    pub meaning: &'static str,
    pub fate: ClauseFate,
}

type Parse = fn(&mut Rule, &mut Parser, &str) -> Parsed;

pub(crate) enum ClauseFate {
    /// The parser is given the name that was typed.
    Honoured(Parse),
    NoEffect,
    Refused,
}

const fn honoured(syntax: &'static str, meaning: &'static str, parse: Parse) -> Clause {
    Clause { syntax, meaning, fate: ClauseFate::Honoured(parse) }
}

const fn no_effect(syntax: &'static str, meaning: &'static str) -> Clause {
    Clause { syntax, meaning, fate: ClauseFate::NoEffect }
}

const fn refused(syntax: &'static str, meaning: &'static str) -> Clause {
    Clause { syntax, meaning, fate: ClauseFate::Refused }
}

pub(crate) const CLAUSES: &[Clause] = &[
    honoured(
        "TARGET name",
        "the name under which the table goes on; `*` stands for the source's part",
        |rule, parser, _| {
            once(&rule.target, parser)?;
            rule.target = Some(Name::parse_target(parser.args)?);
            Ok(())
        },
    ),
    honoured(
        "COLS|COLSEXCEPT (column, ...)",
        "keeps only these columns, or all but these; the key must stay",
        |rule, parser, name| {
            once(&rule.columns, parser)?;
            rule.columns = Some(ColumnList { keeps: name == "COLS", names: column_list(parser)? });
            Ok(())
        },
    ),
    honoured(
        "KEYCOLS (column, ...)",
        "replaces the key; each update and delete must log these columns",
        |rule, parser, _| {
            once(&rule.key, parser)?;
            rule.key = Some(column_list(parser)?);
            Ok(())
        },
    ),
    honoured("WHERE (condition)", "lets pass the rows for which the condition holds", filter),
    honoured(
        "FILTER ([ON|IGNORE INSERT|UPDATE|DELETE,]... condition)",
        "like `WHERE`, but it may test only some operations, and the others pass",
        filter,
    ),
    honoured(
        "COLMAP ([USEDEFAULTS,] column = expression, ...)",
        "the target's columns: these, and with `USEDEFAULTS` the source's others",
        column_map,
    ),
    honoured(
        "TOKENS (name = expression, ...)",
        "stores text with each record, for `@TOKEN` and the formats",
        tokens,
    ),
    honoured(
        "REPERROR (DEFAULT, ABEND|DISCARD|IGNORE)",
        "as the parameter, for this statement",
        |rule, parser, _| {
            if let Some(reason) = error_rule(parser.args, &mut rule.switches)? {
                parser.args.option_has_no_effect("REPERROR", reason);
            }
            Ok(())
        },
    ),
    honoured(
        "FULLROWS [([LOBS] [, MISSING PARTIAL|FETCH|STOP])]",
        "in `TABLE`: completes the images of updates and deletes from [a store of rows](extract.md#complete-rows)",
        |rule, parser, _| {
            if parser.args.name() == "MAP" {
                return Err(parser.args.refuse(
                    "rows are completed where a trail is written; put FULLROWS in an extract or a pump",
                ));
            }
            FullRows::parse(parser.args).map(|options| rule.full_rows = Some(options))
        },
    ),
    honoured(
        "UNPROTECTED",
        "the table passes as this statement says, though it comes from one that has a mask, `COLS` or `COLSEXCEPT`",
        |rule, _, _| {
            rule.is_unprotected = true;
            Ok(())
        },
    ),
    honoured(
        "IFEXISTS",
        "a statement with a mask, `COLS` or `COLSEXCEPT` may name a table that the source has not shown",
        |rule, _, _| {
            rule.may_name_nothing = true;
            Ok(())
        },
    ),
    honoured("INSERTALLRECORDS", "as the parameter, for this statement", |rule, _, _| {
        rule.switches.set(Switch::InsertAll, true);
        Ok(())
    }),
    honoured(
        "TRIMSPACES|NOTRIMSPACES|TRIMVARSPACES|NOTRIMVARSPACES",
        "as the parameters, for this statement",
        |rule, _, name| {
            let switch = if name.contains("VAR") { Switch::TrimVarchars } else { Switch::TrimChars };
            rule.switches.set(switch, !name.starts_with("NO"));
            Ok(())
        },
    ),
    honoured(
        "HANDLECOLLISIONS|NOHANDLECOLLISIONS",
        "as the parameters, for this statement",
        |rule, _, name| {
            rule.switches.set(Switch::HandleCollisions, !name.starts_with("NO"));
            Ok(())
        },
    ),
    no_effect(
        "THREAD|THREADRANGE|COORDINATED",
        "one replicat delivers in commit order; @RANGE shares a trail among several",
    ),
    no_effect("GETBEFORECOLS", "every old value that the redo logged is kept"),
    no_effect("INSERTAPPEND|NOINSERTAPPEND", "it steers GoldenGate's own SQL on a target database"),
    refused("SQLEXEC", "it needs a database to run SQL in; join downstream"),
    refused("COMPARECOLS|RESOLVECONFLICT", "it needs a database target whose rows can conflict"),
    refused(
        "EXCEPTIONSONLY|MAPEXCEPTION",
        "there are no exception tables; use REPERROR (DEFAULT, DISCARD) and read the discard file",
    ),
    refused(
        "FETCHCOLS|FETCHCOLSEXCEPT|FETCHMODCOLS|FETCHMODCOLSEXCEPT|FETCHBEFOREFILTER",
        "a fetched value may be newer than its change; log the columns, or use FULLROWS",
    ),
    refused("SQLPREDICATE", "a snapshot reads whole tables; choose rows with WHERE"),
    refused("EVENTACTIONS", "records trigger no actions"),
    refused("DEF|TARGETDEF", "the trail's own definitions are used; shape the target with COLMAP"),
    refused("CHARSET|COLCHARSET", "all text is UTF-8"),
    refused("EXITPARAM", "it needs a user exit"),
    refused("PARTITIONOBJID|ALTID", "partitions are not told apart; choose rows with WHERE"),
];

impl Rule {
    pub(crate) fn new(place: Place, source: Pattern, switches: Switches) -> Self {
        let (target, columns, key, filters, column_map, tokens, full_rows, names) = Default::default();
        let (is_unprotected, may_name_nothing) = (false, false);
        Self {
            place,
            source,
            switches,
            target,
            columns,
            key,
            filters,
            column_map,
            tokens,
            full_rows,
            is_unprotected,
            may_name_nothing,
            names,
        }
    }

    pub(crate) fn parse_clauses(&mut self, mut parser: Parser) -> Parsed {
        while let Some((clause, name)) = next_clause(parser.args) {
            match clause.fate {
                ClauseFate::Honoured(parse) => parse(self, &mut parser, name)?,
                ClauseFate::NoEffect => {
                    parser.args.skip_group()?;
                    parser.args.option_has_no_effect(name, clause.meaning);
                }
                ClauseFate::Refused => return Err(parser.args.refuse(format!("{name}: {}", clause.meaning))),
            }
        }
        self.names = parser.names;
        if self.may_name_nothing && !self.withholds_any() {
            parser.args.option_has_no_effect("IFEXISTS", "the statement has no mask, COLS or COLSEXCEPT");
        }
        let hidden: Vec<_> = self.masked_slots().map(|Slot(slot)| &self.names[slot].text).collect();
        let mut revealed = self.outputs().flat_map(Expr::revealed).map(|Slot(slot)| &self.names[slot].text);
        match revealed.find(|name| hidden.contains(name)) {
            Some(name) => Err(parser.args.refuse(format!(
                "{name} is masked, but the statement also passes its clear value on; mask each use of it"
            ))),
            None => Ok(()),
        }
    }

    pub fn target_of(&self, table: &TableName) -> TableName {
        self.target.as_ref().map_or_else(|| table.clone(), |name| name.target_of(table))
    }

    /// The expressions whose values are passed on.
    pub fn outputs(&self) -> impl Iterator<Item = &Expr> {
        let assignments = self.column_map.iter().flat_map(|map| &map.assignments);
        assignments.map(|(_, expr)| expr).chain(self.tokens.iter().map(|(_, expr)| expr))
    }

    pub fn masked_slots(&self) -> impl Iterator<Item = Slot> {
        self.outputs().flat_map(Expr::masks).flat_map(|(_, slots)| slots)
    }

    pub fn has_masks(&self) -> bool {
        self.outputs().flat_map(Expr::masks).next().is_some()
    }

    /// Whether it keeps some column's values from the target.
    pub fn protects(&self) -> bool {
        self.columns.is_some() || self.has_masks()
    }

    /// A `COLMAP` without `USEDEFAULTS` leaves out the columns that it does not use, and a renaming keeps that too.
    pub fn withholds_any(&self) -> bool {
        self.protects() || self.lacks_defaults()
    }

    pub fn lists_what_it_keeps(&self) -> bool {
        self.lacks_defaults() || self.columns.as_ref().is_some_and(|list| list.keeps)
    }

    fn lacks_defaults(&self) -> bool {
        self.column_map.as_ref().is_some_and(|map| !map.uses_defaults)
    }

    /// Whether it masks a column of this name, or leaves it out.
    pub fn withholds(&self, column: &str) -> bool {
        let is_it = |Slot(slot): Slot| self.names[slot].is(column);
        self.masked_slots().any(is_it)
            || self.lacks_defaults() && !self.outputs().flat_map(Expr::revealed).any(is_it)
            || self
                .columns
                .as_ref()
                .is_some_and(|list| list.keeps != list.names.iter().any(|name| name.is(column)))
    }

    /// The columns that its protection names.
    pub fn protected_names(&self) -> impl Iterator<Item = &ColumnName> {
        let listed = self.columns.iter().flat_map(|list| &list.names);
        self.masked_slots().map(|Slot(slot)| &self.names[slot]).chain(listed)
    }

    pub fn protects_like(&self, other: &Self) -> bool {
        let keeps = |rule: &Self| rule.columns.as_ref().map(|list| list.keeps);
        keeps(self) == keeps(other) && self.protected_names().eq(other.protected_names())
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        let conditions = self.filters.iter().map(|filter| &filter.condition);
        self.outputs().chain(conditions).flat_map(Expr::masks).filter_map(|(mask, _)| match mask {
            Mask::Hash { key } => Some(&**key),
            _ => None,
        })
    }

    /// Whether every change of rows passes, with its operation and its values.
    pub(super) fn passes_rows_unchanged(&self) -> bool {
        self.filters.is_empty()
            && self.columns.is_none()
            && self.column_map.as_ref().is_none_or(|map| map.uses_defaults && map.assignments.is_empty())
            && self.switches.keeps_rows()
            && self.switches.passes_all_rows()
    }

    /// Whether `later` can never get a record, because this one takes them all to the same target.
    pub(crate) fn shadows(&self, later: &Self) -> bool {
        self.target == later.target
            && self.filters.is_empty()
            && self.switches.passes_all_rows()
            && !later.switches.is_on(Switch::DuplicateTargets)
            && self.source.to_string() == later.source.to_string()
    }
}

fn next_clause(args: &mut Args) -> Option<(&'static Clause, &'static str)> {
    let names = |clause: &'static Clause| names_in(clause.syntax).map(move |name| (clause, name));
    CLAUSES.iter().flat_map(names).find(|(_, name)| args.keyword(name))
}

fn once<T>(earlier: &Option<T>, parser: &Parser) -> Parsed {
    if earlier.is_some() { Err(parser.args.wrong("the statement already has such a clause")) } else { Ok(()) }
}

/// Reads `(item, ...)`.
fn each_item(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed) -> Parsed {
    parser.args.expect_symbol("(")?;
    loop {
        item(parser)?;
        let has_comma = parser.args.symbol(",");
        if parser.args.symbol(")") {
            return Ok(());
        }
        if !has_comma && parser.args.peek_word().is_empty() {
            return Err(parser.args.expected("`,` or `)`"));
        }
    }
}

fn column_list(parser: &mut Parser) -> Parsed<Vec<ColumnName>> {
    let mut names = Vec::new();
    each_item(parser, |parser| {
        let name = parser.column_name()?;
        if names.contains(&name) {
            return Err(parser.args.wrong("the column is already in the list"));
        }
        names.push(name);
        Ok(())
    })?;
    Ok(names)
}

fn filter(rule: &mut Rule, parser: &mut Parser, _: &str) -> Parsed {
    parser.args.expect_symbol("(")?;
    let (mut listed, mut ignored) = (Vec::new(), Vec::new());
    let mut read_scopes = |args: &mut Args| -> Parsed {
        while let Some(keyword) = args.any_keyword(&["ON", "IGNORE", "RAISEERROR"]) {
            if keyword == "RAISEERROR" {
                return Err(args.refuse("a row that fails a filter raises no error; remove RAISEERROR"));
            }
            let ops: &[Op] = match args.one_of(&["INSERT", "UPDATE", "DELETE"])? {
                "INSERT" => &[Op::Insert, Op::Read],
                "UPDATE" => &[Op::Update],
                _ => &[Op::Delete],
            };
            if keyword == "ON" { &mut listed } else { &mut ignored }.extend(ops);
        }
        Ok(())
    };
    read_scopes(parser.args)?;
    let condition = parser.expression()?;
    if parser.args.symbol(",") {
        read_scopes(parser.args)?;
    }
    let mut ops = if listed.is_empty() { vec![Op::Insert, Op::Read, Op::Update, Op::Delete] } else { listed };
    ops.retain(|op| !ignored.contains(op));
    rule.filters.push(Filter { ops, condition });
    parser.args.expect_symbol(")")
}

fn column_map(rule: &mut Rule, parser: &mut Parser, _: &str) -> Parsed {
    once(&rule.column_map, parser)?;
    let map = rule.column_map.insert(ColumnMap::default());
    each_item(parser, |parser| {
        if parser.args.word("USEDEFAULTS") {
            map.uses_defaults = true;
            return Ok(());
        }
        let name = parser.column_name()?;
        if map.assignments.iter().any(|(earlier, _)| earlier.text == name.text) {
            return Err(parser.args.wrong("the column is already set"));
        }
        if !parser.args.symbol("=") {
            let nearest = crate::finding::suggestion(&name.text, ["USEDEFAULTS"]);
            return Err(parser
                .args
                .wrong(format!("expected `=` and an expression after this column{nearest}")));
        }
        parser.target = Some(name.clone());
        map.assignments.push((name, parser.expression()?));
        parser.target = None;
        Ok(())
    })
}

fn tokens(rule: &mut Rule, parser: &mut Parser, _: &str) -> Parsed {
    each_item(parser, |parser| {
        let name = parser.args.value_until("a token's name", &['=', ')'])?;
        if !name.chars().all(|c| is_word_char(c) || "-.".contains(c)) {
            return Err(parser.args.wrong("a token's name has only letters, digits, `_`, `-` and `.`"));
        }
        if rule.tokens.iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(&name)) {
            return Err(parser.args.wrong("the token is already set"));
        }
        parser.args.expect_symbol("=")?;
        rule.tokens.push((name, parser.expression()?));
        Ok(())
    })
}

/// Reads the arguments of `REPERROR`. Gives the reason if they have no effect.
pub(crate) fn error_rule(args: &mut Args, switches: &mut Switches) -> Parsed<Option<&'static str>> {
    if args.keyword("RESET") {
        switches.set(Switch::DiscardErrors, false);
        return Ok(None);
    }
    let is_enclosed = args.symbol("(");
    let is_default = args.keyword("DEFAULT");
    if !is_default && !args.keyword("DEFAULT2") {
        args.number::<i64>("DEFAULT or an error's number")?;
    }
    let responses = [
        "ABEND",
        "TRANSABEND",
        "DISCARD",
        "IGNORE",
        "EXCEPTION",
        "TRANSDISCARD",
        "TRANSEXCEPTION",
        "RETRYOP",
    ];
    let response = args.one_of(&responses)?;
    match response {
        _ if !is_default => {}
        "ABEND" | "TRANSABEND" | "DISCARD" | "IGNORE" => switches.set(Switch::DiscardErrors, !response.ends_with("ABEND")),
        _ => return Err(args.refuse(format!("{response} is not supported; a record that fails stops the group (ABEND) or goes to the discard file (DISCARD)"))),
    }
    if is_default && response == "IGNORE" {
        args.note("what is ignored is also counted and written to the discard file");
    }
    if args.keyword("MAXRETRIES") {
        args.positive("a number of tries")?;
    }
    if is_enclosed {
        args.expect_symbol(")")?;
    }
    Ok((!is_default)
        .then_some("errors here have no database numbers, so only REPERROR (DEFAULT, ...) applies"))
}
