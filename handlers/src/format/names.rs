//! Oracle's names as Avro allows them, kept distinct.

use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use params::Scope;
use regex::Regex;
use trail::Error;
use trail::model::TableName;

/// Types that a record of the same name would shadow.
const TYPE_NAMES: [&str; 9] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string", "columns"];

/// A pair of properties: a regular expression, and what takes the place of its matches.
#[derive(Clone)]
pub(super) struct Replacement {
    pub pattern: Regex,
    pub with: String,
}

impl Replacement {
    /// Reads `{prefix}regex` and `{prefix}string`.
    pub fn read(root: &Scope, prefix: &str) -> Option<Self> {
        let (regex, string) = (format!("{prefix}regex"), format!("{prefix}string"));
        let with = root.text(&string).unwrap_or_default().to_owned();
        if !root.has(&regex) {
            root.no_effect(&string, &format!("{regex} is not set"));
        }
        let wrong = |cause: regex::Error| {
            let cause = cause.to_string();
            Error::usage(format!("it is not a regular expression: {}", cause.lines().last().unwrap_or("")))
        };
        let pattern = root.parsed(&regex, |text| Regex::new(text).map_err(wrong))?;
        Some(Self { pattern, with })
    }
}

pub(super) struct Namer {
    replacement: Option<Replacement>,
    /// The table to which each full record name went.
    records: Mutex<HashMap<String, TableName>>,
}

impl Namer {
    pub fn read(root: &Scope) -> Self {
        Self { replacement: Replacement::read(root, "gg.schemareplace"), records: Mutex::default() }
    }

    /// The name after the user's own replacements.
    pub fn replaced(&self, name: &str) -> String {
        match &self.replacement {
            Some(Replacement { pattern, with }) => pattern.replace_all(name, with).into_owned(),
            None => name.to_owned(),
        }
    }

    pub fn avro(&self, name: &str) -> String {
        let legal = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let mut name: String = self.replaced(name).chars().map(legal).collect();
        if !name.starts_with(|c: char| !c.is_ascii_digit()) {
            name.insert(0, '_');
        }
        name
    }

    /// Two tables may share it. It is for keys, which must not depend on the table that a run meets first.
    pub fn steady_avro_record(&self, table: &TableName) -> (String, String) {
        let parts: Vec<_> = table.catalog.iter().chain([&table.owner]).map(|part| self.avro(part)).collect();
        let (namespace, mut name) = (parts.join("."), self.avro(&table.name));
        if TYPE_NAMES.contains(&name.as_str()) {
            name.push('_');
        }
        (namespace, name)
    }

    /// The namespace and name of a table's record.
    pub fn avro_record(&self, table: &TableName) -> (String, String) {
        let (namespace, mut name) = self.steady_avro_record(table);
        let (full, original) = (format!("{namespace}.{name}"), table.to_string());
        let is_changed = full != original;
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        if records.entry(full).or_insert_with(|| table.clone()) != table && is_changed {
            name = format!("{name}_{:08x}", crc32fast::hash(original.as_bytes()));
        }
        (namespace, name)
    }
}

/// A field name for each column. One that `spell` leaves alone keeps its name, and one that would meet
/// another or a `reserved` one gets `_2`, `_3` and so on. Each also claims its name with `companion` after it.
pub(super) fn distinct<'a>(
    columns: impl IntoIterator<Item = &'a str>,
    reserved: impl IntoIterator<Item = &'a str>,
    companion: &str,
    spell: impl Fn(&str) -> String,
) -> Vec<String> {
    let mut taken: HashSet<String> = reserved.into_iter().map(str::to_owned).collect();
    let mut claim = |name: &str| {
        let pair = [name.to_owned(), format!("{name}{companion}")];
        let is_free = !pair.iter().any(|name| taken.contains(name));
        if is_free {
            taken.extend(pair);
        }
        is_free
    };
    let first_pass = |column| {
        let name = spell(column);
        let is_settled = name == column && claim(&name);
        (name, is_settled)
    };
    let names: Vec<_> = columns.into_iter().map(first_pass).collect();
    let settle = |(name, is_settled): (String, bool)| {
        let (mut candidate, mut number) = (name.clone(), 1);
        while !is_settled && !claim(&candidate) {
            number += 1;
            candidate = format!("{name}_{number}");
        }
        candidate
    };
    names.into_iter().map(settle).collect()
}
