//! Where the rows of `CREATE TABLE ... AS SELECT` come from. In doubt it names too many sources and columns,
//! since masks follow it.

use std::collections::BTreeSet;

use model::Projection;

use super::Name;
use super::scanner::{Scanner, Token};
use super::tokens::Tokens;

#[derive(Clone, Debug)]
pub struct Query {
    pub sources: Vec<Name>,
    pub projection: Projection,
    /// Whether its rows are logged only under force logging.
    pub is_unlogged: bool,
}

impl Query {
    /// `definition` follows the new table's name.
    pub(super) fn read(definition: &str) -> Option<Self> {
        let (mut tokens, mut is_unlogged) = (Tokens::new(definition), false);
        let has_own_names = tokens.peek_symbol(0, '(');
        while !tokens.at_end() {
            if tokens.word("AS") {
                while tokens.symbol('(') {}
                if ["SELECT", "WITH"].contains(&tokens.peek_word(0)) {
                    let query = tokens.rest();
                    let keeps_names = !has_own_names && lists_columns(query) && has_one_list(query);
                    let projection = if keeps_names { Projection::SameNames } else { named_columns(query) };
                    return Some(Self { sources: sources(query), projection, is_unlogged });
                }
            } else {
                is_unlogged |= ["NOLOGGING", "UNRECOVERABLE"].contains(&tokens.peek_word(0));
                tokens.skip();
            }
        }
        None
    }
}

/// Whether it selects only `*` and bare columns.
fn lists_columns(query: &str) -> bool {
    let mut tokens = Tokens::new(query);
    if !tokens.word("SELECT") {
        return false;
    }
    tokens.word("DISTINCT");
    while tokens.symbol('*') || tokens.identifier().is_ok() {
        if !tokens.symbol(',') && !tokens.symbol('.') {
            return tokens.word("FROM");
        }
    }
    false
}

fn has_one_list(query: &str) -> bool {
    let tokens = || Scanner::new(query).map(|(_, token)| token);
    // A subquery after WHERE only chooses rows.
    let head = tokens().take_while(|token| token.word() != "WHERE");
    head.filter(|token| token.word() == "SELECT").count() == 1
        && !tokens().any(|token| ["UNION", "PIVOT", "UNPIVOT"].contains(&token.word()))
}

fn named_columns(query: &str) -> Projection {
    let (mut names, mut starts_item) = (BTreeSet::new(), false);
    for (_, token) in Scanner::new(query) {
        match &token {
            Token::Symbol('*') if starts_item => return Projection::Unknown,
            Token::Word(word) => names.insert(word.to_string()),
            Token::Quoted(name) => names.insert((*name).to_owned()),
            _ => false,
        };
        starts_item = matches!(token, Token::Symbol('.' | ','))
            || ["SELECT", "DISTINCT", "UNIQUE", "ALL"].contains(&token.word());
    }
    Projection::Naming(names.into_iter().collect())
}

/// Each name that follows FROM, JOIN, APPLY or a later comma.
fn sources(query: &str) -> Vec<Name> {
    const BEFORE_A_NAME: [&str; 5] = ["ONLY", "CONTAINERS", "SHARDS", "LATERAL", "TABLE"];
    let (mut found, mut is_past_from) = (BTreeSet::new(), false);
    // `Tokens` would end at a semicolon, and a WITH clause may hold functions.
    let mut scanner = Scanner::new(query);
    while let Some((_, token)) = scanner.next() {
        is_past_from |= token.word() == "FROM";
        if is_past_from && (["FROM", "JOIN", "APPLY"].contains(&token.word()) || token == Token::Symbol(','))
        {
            let mut tokens = Tokens::new(&query[scanner.at..]);
            while tokens.symbol('(') || tokens.peek_symbol(1, '(') && tokens.any_word(&BEFORE_A_NAME) {}
            if !tokens.word("SELECT") {
                found.extend(tokens.name().ok());
            }
        }
    }
    found.into_iter().collect()
}
