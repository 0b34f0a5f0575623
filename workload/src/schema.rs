//! The tables, and how the values of their columns are made up.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;
use trail::model::{Column, DataType, DateTime, Decimal, RowBuf, TableDef, TableName, Value};

use crate::Shape;

const NAMES: &[&str] = &[
    "Ada Moreno",
    "Björn Åkesson",
    "Chidi Okafor",
    "Dara O'Neill",
    "Emil Novák",
    "Farah Haddad",
    "佐藤 花",
    "Ines Duarte",
];
const CITIES: &[&str] = &["Leeds", "São Paulo", "Kraków", "Lagos", "Osaka", "L'Aquila", "Lyon", "Pune"];
const STATUSES: &[&str] = &["NEW", "PAID", "PACKED", "SHIPPED", "RETURNED"];
const WORDS: &[&str] = &[
    "blue", "kettle", "large", "oak", "table", "lamp", "wool", "scarf", "steel", "pan", "small", "glass",
    "linen", "shelf", "copper", "basket",
];
const REMARKS: &[&str] = &[
    "Leave it at the door",
    "Gift wrap, please 🎁",
    "Ring twice; ask for \"Sam\"",
    "Don't bend',' it",
    "Flat 2\nBack entrance",
    "Invoice to C:\\accounts\\",
    "NULL",
];

#[derive(Clone, Copy)]
enum Recipe {
    Key,
    Count {
        below: u32,
    },
    Money,
    Choice(&'static [&'static str]),
    Words(usize),
    /// Null, a remark, or now and then nearly 4,000 bytes.
    Note,
    /// Mostly null.
    Remark,
    Date,
    Timestamp,
    Token,
    /// A CLOB that lies in its row.
    Document,
}

pub(crate) struct Table {
    pub definition: Arc<TableDef>,
    recipes: Vec<Recipe>,
}

pub(crate) fn tables(shape: Shape) -> Vec<Table> {
    use Recipe::*;
    match shape {
        Shape::Shop => vec![
            Table::new(
                TableName::new("SHOP", "CUSTOMERS"),
                &[("ID", Key), ("NAME", Choice(NAMES)), ("CITY", Choice(CITIES)), ("JOINED", Date)],
            ),
            Table::new(
                TableName::new("SHOP", "ORDERS"),
                &[
                    ("ID", Key),
                    ("CUSTOMER_ID", Count { below: 500 }),
                    ("STATUS", Choice(STATUSES)),
                    ("TOTAL", Money),
                    ("PLACED", Timestamp),
                    ("NOTE", Note),
                ],
            ),
            Table::new(
                TableName::new("SHOP", "PRODUCTS"),
                &[
                    ("ID", Key),
                    ("TITLE", Words(3)),
                    ("PRICE", Money),
                    ("STOCK", Count { below: 1000 }),
                    ("CODE", Token),
                ],
            ),
        ],
        Shape::Bench { .. } => vec![Table::new(
            TableName::new("BENCH", "ITEMS"),
            &[
                ("ID", Key),
                ("ACCOUNT_ID", Count { below: 100_000_000 }),
                ("QUANTITY", Count { below: 1000 }),
                ("AMOUNT", Money),
                ("STATUS", Choice(STATUSES)),
                ("BUYER", Choice(NAMES)),
                ("TITLE", Words(5)),
                ("DESCRIPTION", Words(16)),
                ("CREATED", Date),
                ("CHANGED", Timestamp),
            ],
        )],
        Shape::Production => (0..200)
            .map(|number| match number % 20 {
                5 => numbered(number, 200, false),
                10 => numbered(number, 8, true),
                _ => numbered(number, 6 + number as usize * 7 % 25, false),
            })
            .collect(),
        Shape::Tables(count) => (0..count).map(|number| numbered(number, 6, false)).collect(),
    }
}

fn numbered(number: u32, width: usize, has_lob: bool) -> Table {
    use Recipe::*;
    let usual = [
        ("REFERENCE", Count { below: 100_000_000 }),
        ("STATUS", Choice(STATUSES)),
        ("AMOUNT", Money),
        ("CHANGED", Timestamp),
        ("TITLE", Words(3)),
        ("REMARK", Remark),
        ("QUANTITY", Count { below: 1000 }),
        ("DUE", Date),
    ];
    let others = (1..width).zip(usual.iter().cycle()).map(|(place, (name, recipe))| match place {
        3 if has_lob => ("BODY".to_owned(), Document),
        _ => (format!("{name}_{place}"), *recipe),
    });
    let columns: Vec<_> = std::iter::once(("ID".to_owned(), Key)).chain(others).collect();
    Table::new(TableName::new("BENCH", format!("T{number}")), &columns)
}

impl Table {
    fn new<Name: AsRef<str>>(name: TableName, columns: &[(Name, Recipe)]) -> Self {
        let column = |(name, recipe): &(Name, Recipe)| Column {
            nullable: !matches!(recipe, Recipe::Key),
            ..Column::new(name.as_ref(), recipe.data_type())
        };
        Self {
            definition: Arc::new(TableDef {
                name,
                columns: columns.iter().map(column).collect(),
                key: vec![0],
            }),
            recipes: columns.iter().map(|(_, recipe)| *recipe).collect(),
        }
    }

    pub fn create_statement(&self) -> String {
        let column = |column: &Column| {
            let constraint = if column.nullable { "" } else { " NOT NULL PRIMARY KEY" };
            format!("  {} {}{constraint}", column.name, column.data_type)
        };
        let columns: Vec<_> = self.definition.columns.iter().map(column).collect();
        format!("CREATE TABLE {} (\n{}\n);\n", self.definition.name, columns.join(",\n"))
    }

    /// Appends a new value for the column. `key` is used if it is the key.
    pub fn push_value(&self, column: usize, key: u64, random: &mut Rng, row: &mut RowBuf) {
        let words = |count: usize, random: &mut Rng| {
            (0..count).map(|_| pick(WORDS, random)).collect::<Vec<_>>().join(" ")
        };
        match self.recipes[column] {
            Recipe::Key => push_number(key, row),
            Recipe::Count { below } => push_number(random.u32(..below), row),
            Recipe::Money => push_number(format_args!("{}e-2", random.u32(..100_000)), row),
            Recipe::Choice(choices) => row.push(Value::Text(pick(choices, random))),
            Recipe::Words(count) => row.push(Value::Text(&words(count, random))),
            Recipe::Note => match random.u8(..100) {
                0 => row.push(Value::Text(&"Don't bend é ".repeat(random.usize(270..=285)))),
                1..40 => row.push(Value::Text(pick(REMARKS, random))),
                _ => row.push(Value::Null),
            },
            Recipe::Remark if random.u8(..4) == 0 => row.push(Value::Text(pick(REMARKS, random))),
            Recipe::Remark => row.push(Value::Null),
            Recipe::Document => row.push(Value::Text(&words(random.usize(20..280), random))),
            Recipe::Date => row.push(Value::Date(time(0, random))),
            Recipe::Timestamp => row.push(Value::Timestamp(time(random.u32(..1_000_000) * 1000, random))),
            Recipe::Token => row.push(Value::Bytes(&random.u64(..).to_le_bytes())),
        }
    }
}

impl Recipe {
    fn data_type(self) -> DataType {
        let text = |length| DataType::Varchar { length, national: false };
        match self {
            Self::Key | Self::Count { .. } => DataType::Number { precision: Some(10), scale: Some(0) },
            Self::Money => DataType::Number { precision: Some(12), scale: Some(2) },
            Self::Choice(_) | Self::Remark => text(40),
            Self::Document => DataType::Clob { national: false },
            Self::Words(count) => text(10 * count as u32),
            Self::Note => text(4000),
            Self::Date => DataType::Date,
            Self::Timestamp => DataType::Timestamp { precision: 6 },
            Self::Token => DataType::Raw { length: 8 },
        }
    }
}

fn pick(choices: &[&'static str], random: &mut Rng) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn push_number(number: impl std::fmt::Display, row: &mut RowBuf) {
    let (mut text, mut scratch) = (String::new(), String::new());
    write!(text, "{number}").expect("writing into memory");
    row.push(Value::Number(Decimal::parse(&text, &mut scratch).expect("it is a number")));
}

fn time(nanos: u32, random: &mut Rng) -> DateTime {
    DateTime {
        year: random.i16(2019..2024),
        month: random.u8(1..=12),
        day: random.u8(1..=28),
        hour: random.u8(..24),
        minute: random.u8(..60),
        second: random.u8(..60),
        nanos,
    }
}
