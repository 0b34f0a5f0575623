//! What a DDL statement says of where a table's rows or a column come from.

use std::sync::LazyLock;

use params::without_comments;
use regex::{Captures, Regex};
use trail::model::TableName;

const NAME: &str = r#"(?:"[^"]+"|[\w$#]+)"#;

/// A static expression, in which `NAME_` is an identifier, `ITEM_` a bare column or `*`, and `TABLE_` captures an
/// owner and a table.
macro_rules! expression {
    ($text:literal) => {{
        static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
            let text = $text
                .replace("ITEM_", r"(?:NAME_\s*\.\s*)?(?:NAME_|\*)")
                .replace("TABLE_", r"(?:(NAME_)\s*\.\s*)?(NAME_)")
                .replace("NAME_", NAME);
            Regex::new(&format!("(?is){text}")).expect("a valid expression")
        });
        &*EXPRESSION
    }};
}

fn unquoted(name: &str) -> String {
    name.strip_prefix('"').map_or_else(|| name.to_uppercase(), |rest| rest.trim_end_matches('"').to_owned())
}

pub(super) enum Lineage {
    Rename {
        old: TableName,
        new: TableName,
    },
    /// A partition and a table swap their rows.
    Exchange(TableName, TableName),
    /// `CREATE TABLE … AS SELECT`. A source with an empty owner may be in any schema.
    Copy {
        sources: Vec<TableName>,
        query: Query,
    },
    Create,
    RenameColumn {
        old: String,
        new: String,
    },
    Other,
}

pub(super) enum Query {
    /// It selects `*` or bare columns, so they keep their names.
    SameNames,
    /// Any column may come under any name.
    Unknown,
    /// Only the columns among these identifiers may, under any name.
    Naming(Vec<String>),
}

impl Lineage {
    /// `table` is the name under which the statement came.
    pub fn read(table: &TableName, statement: &str) -> Self {
        // In a q'[…]' literal, a quote or a comment's mark means nothing.
        let statement = if expression!(r"\bn?q'").is_match(statement) {
            statement.to_owned()
        } else {
            without_comments(statement).to_string()
        };
        let Some(subject) = expression!(r"(?:^\s*RENAME|\bTABLE(?:\s+IF(?:\s+NOT)?\s+EXISTS)?)\b\s*TABLE_")
            .captures(&statement)
        else {
            return Self::Other;
        };
        let (own_owner, rest) =
            (subject.get(1).map(|owner| unquoted(owner.as_str())), &statement[subject.get_match().end()..]);
        // An earlier stage may have mapped the statement's own schema to another.
        let name = |found: &Captures| {
            let owner = found
                .get(1)
                .map(|owner| unquoted(owner.as_str()))
                .filter(|owner| Some(owner) != own_owner.as_ref());
            TableName {
                owner: owner.unwrap_or_else(|| table.owner.clone()),
                name: unquoted(&found[2]),
                ..table.clone()
            }
        };
        if expression!(r"^\s*CREATE\b").is_match(&statement) {
            let Some(start) = expression!(r"\bAS[\s(]*(?:SELECT|WITH)\b").find(rest) else {
                return Self::Create;
            };
            let from = expression!(r"\bFROM\b")
                .find_at(rest, start.start())
                .map_or("", |from| &rest[from.start()..]);
            let mut sources = Vec::new();
            for found in expression!(r"(?:\bFROM\b|\bJOIN\b|,)[\s(]*(?:SELECT\b|TABLE_)").captures_iter(from)
            {
                sources.extend(found.get(2).map(|_| name(&found)));
                // A bare name is in the session's schema, which need not be the one that the new table names.
                if own_owner.is_some() && found.get(1).is_none() {
                    sources.extend(found.get(2).map(|_| TableName { owner: String::new(), ..name(&found) }));
                }
            }
            Self::Copy { sources, query: Query::read(rest, start.start()) }
        } else if let Some(found) = expression!(r"\bRENAME\s+COLUMN\s*(NAME_)\s*TO\s*(NAME_)").captures(rest)
        {
            Self::RenameColumn { old: unquoted(&found[1]), new: unquoted(&found[2]) }
        } else if let Some(found) = expression!(r"\bEXCHANGE\b.*\bWITH\s+TABLE\b\s*TABLE_").captures(rest) {
            Self::Exchange(name(&subject), name(&found))
        } else if let Some(found) = expression!(r"^(?:.*\bRENAME\s+TO|\s*TO)\b\s*TABLE_").captures(rest) {
            Self::Rename { old: name(&subject), new: name(&found) }
        } else {
            Self::Other
        }
    }
}

impl Query {
    /// `definition` follows the new table's name, and has its query from `start` on.
    fn read(definition: &str, start: usize) -> Self {
        let (has_own_names, query) = (definition.trim_start().starts_with('('), &definition[start..]);
        let lists_columns =
            expression!(r"^AS[\s(]*SELECT\s*(?:DISTINCT\s+)?(?:ITEM_\s*,\s*)*ITEM_\s*\bFROM\b");
        // A subquery after WHERE only chooses rows.
        let head = expression!(r"\bWHERE\b").split(query).next().unwrap_or(query);
        let has_one_list = expression!(r"\bSELECT\b").find_iter(head).count() == 1
            && !expression!(r"\b(?:UNION|PIVOT|UNPIVOT)\b").is_match(query);
        if !has_own_names && has_one_list && lists_columns.is_match(query) {
            Self::SameNames
        } else if expression!(r"(?:\bSELECT|\bDISTINCT|\bUNIQUE|\bALL|[.,])\s*\*").is_match(query) {
            Self::Unknown
        } else {
            Self::Naming(expression!("NAME_").find_iter(query).map(|name| unquoted(name.as_str())).collect())
        }
    }
}
