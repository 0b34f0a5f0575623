//! Cuts a script into statements.

use super::scanner::{Scanner, Token};

/// Each statement that begins with CREATE, ALTER or DROP, with the line that it starts on.
/// `DBMS_METADATA` prints no terminators, so the start of the next statement ends one too.
pub fn split_script(script: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut scanner = Scanner::new(script);
    let (mut line, mut counted) = (1, 0);
    std::iter::from_fn(move || {
        let start = next_start(script, &mut scanner)?;
        let end = end_of_statement(script, &mut scanner);
        line += script[counted..start].matches('\n').count();
        (counted, scanner.at) = (start, end);
        Some((line, &script[start..end]))
    })
}

fn next_start(script: &str, scanner: &mut Scanner<'_>) -> Option<usize> {
    let mut previous = Token::Symbol(';');
    loop {
        let (at, token) = scanner.next()?;
        if starts_statement(&previous, &token, scanner) {
            return Some(at);
        }
        // Between statements there may be prose, in which the apostrophe of "Bob's" opens no string.
        if token == Token::Text && previous.word() != "N" && script[..at].ends_with(char::is_alphabetic) {
            scanner.at = at + 1;
        }
        previous = token;
    }
}

fn end_of_statement(script: &str, scanner: &mut Scanner<'_>) -> usize {
    let mut previous = Token::Text;
    while let Some((at, token)) = scanner.next() {
        let starts_line = || script[..at].trim_end_matches([' ', '\t']).ends_with('\n');
        let ends_line = || script[scanner.at..].trim_start_matches([' ', '\t']).starts_with('\n');
        let ends = match &token {
            Token::Symbol(';') => true,
            Token::Symbol('/') => starts_line() && ends_line(),
            Token::Word(word) if word == "DROP" => {
                starts_line() && starts_statement(&previous, &token, scanner)
            }
            // Both are reserved words, so no column has such a name.
            Token::Word(word) if word == "ALTER" || word == "GRANT" => true,
            Token::Word(word) if word == "COMMENT" => next_word_is(scanner, &["ON"]),
            _ => starts_statement(&previous, &token, scanner),
        };
        if ends {
            return at;
        }
        previous = token;
    }
    script.len()
}

fn starts_statement(previous: &Token<'_>, token: &Token<'_>, ahead: &Scanner<'_>) -> bool {
    let is_verb = match token.word() {
        "CREATE" => true,
        "ALTER" | "DROP" => next_word_is(ahead, &["TABLE", "SESSION"]),
        _ => false,
    };
    // As in GRANT CREATE VIEW, CREATE TABLE and in USING INDEX (CREATE UNIQUE INDEX ...).
    is_verb
        && !matches!(previous, Token::Symbol(',' | '('))
        && !["GRANT", "REVOKE", "AUDIT", "NOAUDIT"].contains(&previous.word())
}

fn next_word_is(scanner: &Scanner<'_>, words: &[&str]) -> bool {
    scanner.clone().next().is_some_and(|(_, token)| words.contains(&token.word()))
}
