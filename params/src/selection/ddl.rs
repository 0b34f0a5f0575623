//! `DDL INCLUDE ... EXCLUDE ...`. A statement passes if an inclusion takes it and no exclusion does.

use trail::model::TableName;

use super::Part;
use crate::Pattern;
use crate::syntax::{Args, Parsed};

const ONLY_SELECTED: &str = "only DDL on the selected tables is carried";

#[derive(Clone, Debug, Default)]
pub struct DdlFilter(Vec<Clause>);

#[derive(Clone, Debug)]
struct Clause {
    includes: bool,
    tests: Vec<Test>,
}

#[derive(Clone, Debug)]
enum Test {
    /// It asks for DDL that is not on a selected table, and there is none.
    Never,
    Catalog(Part),
    Name(Pattern),
    Verb(String),
    Text(String),
    Words(Vec<String>),
}

impl DdlFilter {
    pub(crate) fn parse(args: &mut Args, catalog: Option<&Part>) -> Parsed<Self> {
        let mut clauses = Vec::new();
        while let Some(keyword) = args.any_keyword(&["INCLUDE", "EXCLUDE"]) {
            let mut clause = Clause { includes: keyword == "INCLUDE", tests: Vec::new() };
            clause.parse_tests(args, catalog)?;
            clauses.push(clause);
        }
        Ok(Self(clauses))
    }

    pub fn passes_all(&self) -> bool {
        self.0.iter().all(|clause| clause.includes && clause.tests.is_empty())
    }

    pub fn passes(&self, table: &TableName, statement: &str) -> bool {
        let statement = without_comments(statement).to_uppercase();
        let of_kind = |includes| self.0.iter().filter(move |clause| clause.includes == includes);
        let takes = |clause: &Clause| clause.tests.iter().all(|test| test.holds(table, &statement));
        (of_kind(true).count() == 0 || of_kind(true).any(takes)) && !of_kind(false).any(takes)
    }
}

impl Clause {
    fn parse_tests(&mut self, args: &mut Args, catalog: Option<&Part>) -> Parsed {
        let options = [
            "MAPPED",
            "ALL",
            "UNMAPPED",
            "OTHER",
            "OBJNAME",
            "OBJTYPE",
            "OPTYPE",
            "INSTR",
            "INSTRWORDS",
            "SOURCECATALOG",
            "ALLCATALOGS",
            "INSTRCOMMENTS",
            "INSTRCOMMENTSWORDS",
            "STAYMETADATA",
            "EVENTACTIONS",
        ];
        while let Some(option) = args.any_keyword(&options) {
            let test = match option {
                "ALL" if self.includes => {
                    args.note(ONLY_SELECTED);
                    continue;
                }
                "MAPPED" | "ALL" | "ALLCATALOGS" => continue,
                "UNMAPPED" | "OTHER" => Test::Never,
                "OBJTYPE" if args.value("a type of object")?.eq_ignore_ascii_case("TABLE") => continue,
                "OBJTYPE" => Test::Never,
                "SOURCECATALOG" => Test::Catalog(Part::parse(args)?),
                "OBJNAME" => Test::Name(Pattern::parse(args, catalog)?),
                "OPTYPE" => Test::Verb(args.value("a verb such as ALTER")?.to_uppercase()),
                "INSTR" => Test::Text(args.value("text")?.to_uppercase()),
                "INSTRWORDS" => {
                    Test::Words(words(&args.value("words")?.to_uppercase()).map(Into::into).collect())
                }
                _ => {
                    return Err(
                        args.refuse(format!("{option} is not supported; choose by OBJNAME, OPTYPE or INSTR"))
                    );
                }
            };
            if matches!(test, Test::Never) && self.includes {
                return Err(args.refuse(format!("{ONLY_SELECTED}; write INCLUDE MAPPED")));
            }
            self.tests.push(test);
        }
        Ok(())
    }
}

impl Test {
    fn holds(&self, table: &TableName, statement: &str) -> bool {
        match self {
            Self::Never => false,
            Self::Catalog(part) => table.catalog.as_deref().is_none_or(|catalog| part.matches(catalog)),
            Self::Name(pattern) => pattern.matches(table),
            Self::Verb(verb) => words(statement).next() == Some(verb),
            Self::Text(text) => statement.contains(text),
            Self::Words(wanted) => wanted.iter().all(|word| words(statement).any(|found| found == word)),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !crate::syntax::is_word_char(c)).filter(|word| !word.is_empty())
}

/// SQL with a blank in place of each comment.
pub fn without_comments(statement: &str) -> std::borrow::Cow<'_, str> {
    static QUOTED_OR_COMMENT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"(?s)('[^']*'|"[^"]*")|/\*.*?\*/|--[^\n]*"#).expect("a valid expression")
    });
    QUOTED_OR_COMMENT.replace_all(statement, |found: &regex::Captures| {
        found.get(1).map_or(" ", |quoted| quoted.as_str()).to_owned()
    })
}
