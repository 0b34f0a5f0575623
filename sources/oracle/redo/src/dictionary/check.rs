//! Refuses a dictionary that would put a value under the wrong name.

use std::collections::BTreeSet;

use trail::{Error, Result};

use super::{Column, Dictionary, Table};
use crate::decoder::MAX_COLUMNS;
use crate::layout::Encodings;

impl Dictionary {
    pub fn check(&self) -> Result<()> {
        let encodings = self.encodings()?;
        let (mut objects, mut names) = (BTreeSet::new(), BTreeSet::new());
        for table in &self.tables {
            let mut check = || {
                if !names.insert((&table.owner, &table.table)) {
                    return Err("it is listed twice".to_owned());
                }
                let container = self.container.as_ref().map_or(self.tables[0].con_id, |entry| entry.con_id);
                if table.con_id != container {
                    return Err(format!(
                        "its con_id is {}, and the dictionary's is {}",
                        table.con_id.0, container.0
                    ));
                }
                match table.objects().find(|object| !objects.insert(object.obj)) {
                    Some(object) => Err(format!("object number {} is listed twice", object.obj)),
                    None => check_columns(table, &encodings),
                }
            };
            check().map_err(|cause| {
                Error::usage(cause).at(format_args!("table {}.{}", table.owner, table.table))
            })?;
        }
        Ok(())
    }
}

fn check_columns(table: &Table, encodings: &Encodings) -> Result<(), String> {
    let (mut places, mut names) = (BTreeSet::new(), BTreeSet::new());
    for column in &table.columns {
        let Column { name, segcol, charset_id, default_hex, .. } = column;
        let is_known = |id| id == 0 || id == encodings.charset.id || id == encodings.national_charset.id;
        let fault = if !names.insert(name) {
            "is listed twice"
        } else if segcol.is_some_and(|number| number > MAX_COLUMNS || (number > 0 && !places.insert(number)))
        {
            "has a segcol that is too high, or another column's"
        } else if !charset_id.is_none_or(is_known) {
            "has a charset_id that is neither the database's nor the national character set's"
        } else if default_hex.as_ref().is_some_and(|digits| hex::decode(digits).is_err()) {
            "has a default_hex that is not hexadecimal"
        } else if column.key && !column.is_shown() {
            "is part of the key, but hidden or virtual"
        } else {
            continue;
        };
        return Err(format!("column {name} {fault}"));
    }
    if places.is_empty() && !table.index_organized {
        Err("it has no stored column".to_owned())
    } else {
        Ok(())
    }
}
