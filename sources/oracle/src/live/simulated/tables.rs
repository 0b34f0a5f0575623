//! The simulated database's tables, with their history.

use std::collections::BTreeMap;

/// Rows by table and by ID, without their NULLs.
pub type Contents = BTreeMap<String, BTreeMap<u32, Values>>;
pub type Values = BTreeMap<String, String>;

pub const OWNER: &str = "RT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Number,
    Text,
    Date,
    Clob,
    /// Its values are given as the database stores them, in its own zone.
    LocalTime,
}

impl Type {
    pub fn sql(self) -> &'static str {
        ["NUMBER", "VARCHAR2(200)", "DATE", "CLOB", "TIMESTAMP(6) WITH LOCAL TIME ZONE"][self as usize]
    }

    /// The bytes of a value that SQL_REDO writes so.
    fn stored(self, text: &str) -> Vec<u8> {
        match self {
            Self::Text | Self::Clob => text.into(),
            Self::Date | Self::LocalTime => {
                let parts = text.trim_start_matches([' ', '-']).split([' ', '-', ':', '.']);
                let parts: Vec<i32> = parts.map(|part| part.parse().unwrap()).collect();
                let [year, month, day, hour, minute, second] = parts[..6] else { unreachable!() };
                let year = if text.starts_with('-') { -year } else { year };
                [year / 100 + 100, year % 100 + 100, month, day, hour + 1, minute + 1, second + 1]
                    .map(|byte| byte as u8)
                    .into()
            }
            Self::Number => {
                // In base 100. The workload's have at most two decimal places.
                let hundredths = (text.parse::<f64>().unwrap() * 100.0).round() as i64;
                let mut digits: Vec<u8> =
                    std::iter::successors(Some(hundredths.abs()), |rest| Some(rest / 100))
                        .take_while(|rest| *rest > 0)
                        .map(|rest| (rest % 100) as u8)
                        .collect();
                let exponent = 191 + digits.len() as u8;
                digits.reverse();
                while digits.pop_if(|digit| *digit == 0).is_some() {}
                match hundredths {
                    0 => vec![0x80],
                    1.. => [exponent].into_iter().chain(digits.iter().map(|digit| digit + 1)).collect(),
                    _ => [!exponent]
                        .into_iter()
                        .chain(digits.iter().map(|digit| 101 - digit))
                        .chain([102])
                        .collect(),
                }
            }
        }
    }

    /// As SQL_REDO writes a value that `trail dump` prints so.
    pub fn literal(self, value: Option<&String>) -> String {
        match (self, value) {
            (_, None) => "NULL".to_owned(),
            (Self::Date, Some(date)) => {
                format!("TO_DATE('{}', 'SYYYY-MM-DD HH24:MI:SS')", signed(date))
            }
            (Self::LocalTime, Some(time)) => format!("TO_TIMESTAMP_TZ('{}')", signed(time)),
            (Self::Number, Some(number)) => {
                format!("'{}'", number.strip_prefix('0').filter(|rest| !rest.is_empty()).unwrap_or(number))
            }
            (_, Some(text)) => format!("'{}'", text.replace('\'', "''")),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: String,
    /// The first is ID, which is unique whether or not it is a key.
    pub columns: Vec<(String, Type)>,
    /// The primary key first.
    pub keys: Vec<Vec<String>>,
    /// How many were set unused. Rows store them before the others.
    pub unused_columns: usize,
    pub partitioned_by: Option<String>,
    /// `ALL COLUMN LOGGING`, `PRIMARY KEY LOGGING` or `USER LOG GROUP`, with its name and columns.
    pub log_groups: Vec<(&'static str, String, Vec<String>)>,
    /// Rises with each change of its columns.
    pub version: u32,
    /// Flashback does not reach before this.
    pub altered_at: u64,
    pub is_dropped: bool,
    /// The login has no right to it.
    pub is_hidden: bool,
    /// The object that new rows go to, if not the table itself.
    pub partition: Option<u64>,
    /// Each row's committed states, by their SCN.
    pub history: BTreeMap<u32, Vec<(u64, Option<Values>)>>,
}

impl Table {
    pub fn new(name: &str, columns: &[(&str, Type)], key: &[&str]) -> Self {
        let columns = [("ID", Type::Number)]
            .iter()
            .chain(columns)
            .map(|(name, kind)| (name.to_string(), *kind))
            .collect();
        let keys =
            if key.is_empty() { Vec::new() } else { vec![key.iter().map(ToString::to_string).collect()] };
        let logging = if key.is_empty() { "ALL COLUMN LOGGING" } else { "PRIMARY KEY LOGGING" };
        Self {
            name: name.to_owned(),
            columns,
            keys,
            log_groups: vec![(logging, "SYS_C1".into(), Vec::new())],
            ..Self::default()
        }
    }

    pub fn create_sql(&self) -> String {
        let mut elements: Vec<_> =
            self.columns.iter().map(|(name, kind)| format!("{name} {}", kind.sql())).collect();
        elements.extend(self.keys.first().map(|key| format!("primary key ({})", key.join(", "))));
        elements.push(format!(
            "supplemental log data ({}) columns",
            if self.keys.is_empty() { "all" } else { "primary key" }
        ));
        format!("create table {OWNER}.{} ({})", self.name, elements.join(", "))
    }

    pub fn rows_at(&self, scn: u64) -> BTreeMap<u32, Values> {
        let state =
            |states: &Vec<(u64, Option<Values>)>| states.iter().rfind(|(at, _)| *at <= scn)?.1.clone();
        self.history.iter().filter_map(|(id, states)| Some((*id, state(states)?))).collect()
    }

    /// One of its own statements as LogMiner gives it with no dictionary.
    pub fn unnamed(&self, sql: &str) -> String {
        let (mut text, mut rest, mut waiting) = (String::new(), sql, std::collections::VecDeque::new());
        while let Some(first) = rest.chars().next() {
            let word = ["NULL", "EMPTY_CLOB()"].into_iter().find(|word| rest.starts_with(word));
            let call = ["TO_DATE(", "TO_TIMESTAMP_TZ("].into_iter().find(|call| rest.starts_with(call));
            let length = if let Some(word) = word {
                waiting.pop_front();
                text += word;
                word.len()
            } else if first == '"' {
                let name = rest.split('"').nth(1).unwrap();
                let place = self.columns.iter().position(|(own, _)| own == name).unwrap();
                waiting.push_back(self.columns[place].1);
                text += &format!("\"COL {}\"", 1 + self.unused_columns + place);
                name.len() + 2
            } else if first == '\'' || call.is_some() {
                let start = call.map_or(0, str::len) + 1;
                let end = start + rest[start..].replace("''", "__").find('\'').unwrap();
                let bytes = waiting.pop_front().unwrap().stored(&rest[start..end].replace("''", "'"));
                text += &format!("HEXTORAW('{}')", hex::encode(bytes));
                if call.is_some() { end + rest[end..].find(')').unwrap() + 1 } else { end + 1 }
            } else {
                text.push(first);
                first.len_utf8()
            };
            rest = &rest[length..];
        }
        text
    }

    pub fn is_key(&self, column: &String) -> bool {
        self.keys.first().is_some_and(|key| key.contains(column))
    }

    /// The WHERE clause that supplemental logging gives, with the old values of `changed` too.
    pub fn where_clause(&self, row: &Values, changed: impl Fn(&String) -> bool) -> String {
        let logged = self.columns.iter().filter(|(name, kind)| {
            *kind != Type::Clob && (self.keys.is_empty() || self.is_key(name) || changed(name))
        });
        let term = |(name, kind): &(String, Type)| match row.get(name) {
            None => format!("\"{name}\" IS NULL"),
            value => format!("\"{name}\" = {}", kind.literal(value)),
        };
        logged.map(term).collect::<Vec<_>>().join(" and ")
    }
}

/// As SYYYY prints it.
pub fn signed(time: &str) -> String {
    format!("{}{}", if time.starts_with('-') { "" } else { " " }, time.replace('T', " "))
}

pub fn object_of(table: usize) -> u64 {
    70_000 + table as u64
}

pub fn row_id(table: usize, id: u32) -> String {
    format!("AAA{table:03}AAH{id:09}")
}
