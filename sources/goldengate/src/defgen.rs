//! The definitions that GoldenGate's DEFGEN writes, for trails that hold none.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use trail::model::TableName;
use trail::{Error, Result};

use crate::columns::{Attributes, Charset};
use crate::definitions::{Table, table_name};

#[derive(Default)]
pub struct Defgen(HashMap<TableName, Arc<Table>>);

impl Defgen {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut this = Self::default();
        for path in paths {
            let text = params::read_text(path)?;
            this.take_in(&text).map_err(|error| error.at(path.display()))?;
        }
        Ok(this)
    }

    pub(crate) fn table(&self, name: &TableName) -> Option<Arc<Table>> {
        self.0.get(name).cloned()
    }

    fn take_in(&mut self, text: &str) -> Result<()> {
        let fault = |number: usize, cause: &str| {
            Error::usage(format!("line {number}: {cause}"))
                .hint("For a GoldenGate trail, give the file as DEFGEN 11.2 or later has written it.")
        };
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('*'));
        let mut has_table = false;
        while let Some((number, line)) = lines.next() {
            let Some(name) = line.strip_prefix("Definition for table ") else { continue };
            // A change of such a table stops at its own name.
            let Ok(name) = table_name(name.trim()) else { continue };
            let count = lines
                .by_ref()
                .take(3)
                .find_map(|(_, line)| line.strip_prefix("Columns:")?.trim().parse().ok());
            let count: usize = count.ok_or_else(|| fault(number, "no count of columns follows"))?;
            let columns = lines.by_ref().take(count);
            let columns =
                columns.map(|(number, line)| column(line).ok_or_else(|| fault(number, "it is no column")));
            let table = Arc::new(Table::new(name.clone(), columns.collect::<Result<_>>()?)?);
            if lines.next().is_none_or(|(_, line)| !line.starts_with("End of definition")) {
                return Err(fault(number, &format!("the definition does not end after {count} columns")));
            }
            if self.0.insert(name.clone(), table.clone()).is_some_and(|other| other != table) {
                return Err(fault(number, &format!("{name} has another definition already")));
            }
            has_table = true;
        }
        if has_table { Ok(()) } else { Err(fault(1, "the file has no `Definition for table`")) }
    }
}

fn column(line: &str) -> Option<(String, Attributes)> {
    let mut words = line.split_whitespace();
    let name = words.next().filter(|name| !name.contains('"'))?;
    let numbers: Vec<i32> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    // As the file's own comment numbers the fields.
    let field = |number: usize| numbers.get(number - 2).copied();
    let small = |number| u16::try_from(field(number)?).ok();
    let attributes = Attributes {
        gg_type: small(2)?,
        length: field(3)?.try_into().ok()?,
        // A negative one belongs to no known encoding.
        scale: small(5).unwrap_or(u16::MAX),
        is_key: field(18)? != 0,
        sub_type: small(19)?,
        native_type: small(20).unwrap_or(u16::MAX),
        charset: Charset(field(21)?.cast_unsigned()),
    };
    Some((name.to_owned(), attributes))
}
