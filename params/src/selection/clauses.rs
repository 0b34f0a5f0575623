//! The clauses of `TABLE` and `MAP`. Their table drives the parser and the reference.

use trail::model::Op;

use super::pattern::Name;
use super::rule::{ColumnList, ColumnMap};
use super::{Filter, FullRows, Rule, Switch};
use crate::expression::{ColumnName, Expr, Parser, Slot};
use crate::syntax::{Args, Parsed, is_word_char, names_in};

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
        "REPERROR (DEFAULT|DEFAULT2|1|1403, ABEND|DISCARD|IGNORE|EXCEPTION)",
        "as the parameter, for this statement",
        |rule, parser, _| {
            let is_replicat = parser.args.name() == "MAP";
            if let Some(reason) = rule.switches.responses.read(parser.args, is_replicat)? {
                parser.args.option_has_no_effect("REPERROR", reason);
            }
            Ok(())
        },
    ),
    honoured(
        "EXCEPTIONSONLY",
        "in `MAP`: the statement takes only the records that `REPERROR (..., EXCEPTION)` sends it",
        |rule, parser, _| only_in_map(rule, parser).map(|()| rule.is_exception = true),
    ),
    honoured(
        "MAPEXCEPTION (TARGET name [, clause]...)",
        "in `MAP`: like a second statement for the same tables, with `EXCEPTIONSONLY`",
        map_exception,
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
    honoured("IFEXISTS", "the name is no typo, though the source has shown no such table", |rule, _, _| {
        rule.may_name_nothing = true;
        Ok(())
    }),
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
    refused(
        "COMPARECOLS|RESOLVECONFLICT",
        "conflicts are not resolved by rule; HANDLECOLLISIONS lets the source win, and REPERROR sets a row aside",
    ),
    refused(
        "FETCHCOLS|FETCHCOLSEXCEPT|FETCHMODCOLS|FETCHMODCOLSEXCEPT|FETCHBEFOREFILTER",
        "a fetched value may be newer than its change; log the columns, or use FULLROWS",
    ),
    refused("SQLPREDICATE", "a snapshot reads whole tables; choose rows with WHERE"),
    refused(
        "EVENTACTIONS",
        "records trigger no actions; leave rows out with FILTER, stop at a time with END, or act downstream",
    ),
    refused("DEF|TARGETDEF", "the trail's own definitions are used; shape the target with COLMAP"),
    refused(
        "CHARSET|COLCHARSET",
        "all text is UTF-8; remove it, and give a handler another with format.encoding",
    ),
    refused("EXITPARAM", "it needs a user exit; compute columns with COLMAP, or do it downstream"),
    refused("PARTITIONOBJID|ALTID", "partitions are not told apart; choose rows with WHERE"),
];

impl Rule {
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
        let hidden: Vec<_> = self.masked_slots().map(|Slot(slot)| &self.names[slot].text).collect();
        let mut revealed = self.outputs().flat_map(Expr::revealed).map(|Slot(slot)| &self.names[slot].text);
        match revealed.find(|name| hidden.contains(name)) {
            Some(name) => Err(parser.args.refuse(format!(
                "{name} is masked, but the statement also passes its clear value on; mask each use of it"
            ))),
            None => Ok(()),
        }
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

/// `MAPEXCEPTION (TARGET name, ...)` is a statement of its own for the same tables.
fn map_exception(rule: &mut Rule, parser: &mut Parser, _: &str) -> Parsed {
    once(&rule.exception, parser)?;
    only_in_map(rule, parser)?;
    parser.args.expect_symbol("(")?;
    let mut inner = Rule::new(rule.place.clone(), rule.source.clone(), rule.switches.clone());
    inner.is_exception = true;
    inner.parse_clauses(parser.with_own_slots())?;
    if inner.target.is_none() {
        return Err(parser.args.wrong("MAPEXCEPTION needs a TARGET"));
    }
    rule.exception = Some(Box::new(inner));
    parser.args.symbol(",");
    parser.args.expect_symbol(")")
}

fn only_in_map(rule: &Rule, parser: &mut Parser) -> Parsed {
    if parser.args.name() != "MAP" {
        return Err(parser
            .args
            .refuse("only a replicat's targets refuse rows, so only MAP has exceptions tables"));
    }
    if rule.is_exception || rule.exception.is_some() {
        return Err(parser.args.wrong("an exceptions table cannot have one of its own"));
    }
    Ok(())
}
