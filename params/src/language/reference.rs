//! `docs/reference/parameters.md`, written from the tables that drive the parser.

use super::{ALL, Fate, Parameter};
use crate::expression::{FUNCTIONS, ITEMS, REFUSED_FUNCTIONS};
use crate::selection::{CLAUSES, ClauseFate};
use crate::syntax::names_in;

const INTRODUCTION: &str = "\
# Parameter reference

Every parameter, clause and function that Redotrail knows. Any other word is an error.
[Parameter files](parameter-files.md) gives the syntax, and the rules of selecting and mapping.
`trail checkprm --reference` writes this page from the tables that drive the parser.
";

pub fn reference_page() -> String {
    let mut page = INTRODUCTION.to_owned();
    let row = |parameter: &Parameter, first: String| {
        let programs: Vec<_> = parameter.programs.iter().map(ToString::to_string).collect();
        let files = if parameter.programs == ALL { "all".into() } else { programs.join(", ") };
        let screened = if matches!(parameter.fate, Fate::Screened(_)) {
            "; an option that would change data is refused"
        } else {
            ""
        };
        vec![first, files, format!("{}{screened}", parameter.meaning)]
    };
    for (area, parameters) in super::AREAS {
        let honoured = parameters.iter().filter(|parameter| matches!(parameter.fate, Fate::Honoured(_)));
        let rows = honoured.map(|parameter| row(parameter, code(parameter.syntax)));
        section(&mut page, area, &["parameter", "files", "meaning"], rows);
    }
    let clauses = |is_wanted: fn(&ClauseFate) -> bool, first: fn(&'static str) -> String| {
        CLAUSES
            .iter()
            .filter(move |clause| is_wanted(&clause.fate))
            .map(move |clause| vec![first(clause.syntax), clause.meaning.into()])
    };
    section(
        &mut page,
        "Clauses of TABLE and MAP",
        &["clause", "meaning"],
        clauses(|fate| matches!(fate, ClauseFate::Honoured(_)), code),
    );
    let functions = FUNCTIONS.iter().map(|function| vec![code(function.syntax), function.meaning.into()]);
    section(&mut page, "Functions", &["function", "result"], functions);
    let items = ITEMS.iter().map(|item| vec![names(item.group), names(item.names), item.meaning.into()]);
    section(&mut page, "Items of @GETENV", &["group", "item", "value"], items);

    let with_fate = |is_wanted: fn(&Fate) -> bool| {
        super::parameters()
            .filter(move |parameter| is_wanted(&parameter.fate))
            .map(|parameter| row(parameter, names(parameter.syntax)))
    };
    let heads = ["parameter", "files", "reason"];
    section(
        &mut page,
        "Parameters with no effect",
        &heads,
        with_fate(|fate| matches!(fate, Fate::NoEffect | Fate::Screened(_))),
    );
    section(
        &mut page,
        "Clauses with no effect",
        &["clause", "reason"],
        clauses(|fate| matches!(fate, ClauseFate::NoEffect), names),
    );
    section(&mut page, "Refused parameters", &heads, with_fate(|fate| matches!(fate, Fate::Refused)));
    let functions = REFUSED_FUNCTIONS.iter().map(|(listed, reason)| vec![names(listed), (*reason).into()]);
    let refused = clauses(|fate| matches!(fate, ClauseFate::Refused), names).chain(functions);
    section(&mut page, "Refused clauses and functions", &["name", "reason"], refused);
    page
}

fn code(text: &'static str) -> String {
    format!("`{text}`")
}

fn names(syntax: &'static str) -> String {
    names_in(syntax).filter(|name| !name.is_empty()).map(code).collect::<Vec<_>>().join(", ")
}

/// Writes nothing if there are no rows.
fn section(page: &mut String, title: &str, heads: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let line = |cells: Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
    };
    let body: String = rows.map(line).collect();
    if !body.is_empty() {
        page.push_str(&format!(
            "\n## {title}\n\n| {} |\n|{}\n{body}",
            heads.join(" | "),
            "---|".repeat(heads.len())
        ));
    }
}
