//! How far a message's key template identifies its row.

use bincode::{Decode, Encode};
use trail::model::{DataType, TableDef};

use super::key::may_hold;
use super::{Part, Planned, Variable};
use crate::operation::Operation;
use crate::text::Spelling;

/// What a key is made of.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyContent {
    pub form: KeyForm,
    /// The columns whose values it holds.
    pub columns: Vec<usize>,
    pub has_row_id: bool,
    /// Whether it may differ between two rows.
    pub varies_by_row: bool,
    /// Whether it may differ between two changes of a row, though none of `columns` does.
    pub varies_by_change: bool,
    /// Whether no two rows of the table have the same, unless one has an [`KeyContent::unescaped_separator`].
    pub identifies_row: bool,
    /// Whether no two changes have the same.
    pub identifies_change: bool,
    /// The columns that are not escaped and could hold the separator that follows them, with its first byte.
    pub unescaped: Vec<(usize, u8)>,
}

/// The text that all of a table's keys have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct KeyForm {
    pub prefix: String,
    /// Between its values, without the separators of `${primaryKeys}`.
    pub middle: String,
    pub suffix: String,
    pub starts_with_number: bool,
    pub ends_with_number: bool,
}

impl KeyForm {
    /// Whether a key of this form could also be one of the other.
    pub fn may_meet(&self, other: &Self) -> bool {
        let may_be_in = |is_number: bool, extra: Option<char>| {
            extra.is_none_or(|extra| !is_number || extra.is_ascii_digit() || "-.".contains(extra))
        };
        let covers_prefix = |short: &Self, long: &Self| {
            long.prefix
                .strip_prefix(&short.prefix)
                .is_some_and(|rest| may_be_in(short.starts_with_number, rest.chars().next()))
        };
        let covers_suffix = |short: &Self, long: &Self| {
            long.suffix
                .strip_suffix(&short.suffix)
                .is_some_and(|rest| may_be_in(short.ends_with_number, rest.chars().last()))
        };
        self.middle == other.middle
            && (covers_prefix(self, other) || covers_prefix(other, self))
            && (covers_suffix(self, other) || covers_suffix(other, self))
    }
}

/// A key, taken apart.
enum Atom<'a> {
    Text(&'a str),
    Separator(&'a str),
    Column { index: usize, is_escaped: bool, is_case_lost: bool },
    Other,
}

impl Planned {
    pub(crate) fn key_content(&self, table: &TableDef) -> KeyContent {
        let (mut key_content, mut atoms) = (KeyContent::default(), Vec::new());
        key_content.take_apart(&self.parts, false, &mut atoms);
        key_content.form = form_of(&atoms, table);
        let type_of = |index: usize| &table.columns[index].data_type;
        let mut is_legible = true;
        for (at, atom) in atoms.iter().enumerate() {
            let &Atom::Column { index, is_escaped, is_case_lost } = atom else { continue };
            key_content.columns.push(index);
            is_legible &= !(is_case_lost && table.key.contains(&index) && may_hold(type_of(index), "a"));
            let mut later = atoms[at + 1..].iter().filter_map(|atom| match atom {
                Atom::Column { index, .. } => Some(*index),
                _ => None,
            });
            match atoms.get(at + 1) {
                Some(Atom::Column { .. }) => is_legible = false,
                // Where no later value can hold the separator, the end of this one is found from the right.
                Some(Atom::Text(text) | Atom::Separator(text))
                    if !is_escaped
                        && may_hold(type_of(index), text)
                        && later.any(|later| may_hold(type_of(later), text)) =>
                {
                    key_content.unescaped.extend(text.bytes().next().map(|byte| (index, byte)));
                }
                _ => {}
            }
        }
        let has_key = !table.key.is_empty() && table.key.iter().all(|key| key_content.columns.contains(key));
        key_content.identifies_row = key_content.has_row_id || has_key && is_legible;
        key_content
    }
}

fn form_of(atoms: &[Atom], table: &TableDef) -> KeyForm {
    let is_value = |atom: &Atom| matches!(atom, Atom::Column { .. } | Atom::Other);
    let first = atoms.iter().position(is_value).unwrap_or(atoms.len());
    let end = atoms.iter().rposition(is_value).map_or(first, |last| last + 1);
    let text = |atoms: &[Atom]| {
        atoms.iter().filter_map(|atom| if let Atom::Text(text) = atom { Some(*text) } else { None }).collect()
    };
    let is_number = |atom: Option<&Atom>| matches!(atom, Some(Atom::Column { index, .. }) if matches!(table.columns[*index].data_type, DataType::Number { .. }));
    KeyForm {
        prefix: text(&atoms[..first]),
        middle: text(&atoms[first..end]),
        suffix: text(&atoms[end..]),
        starts_with_number: is_number(atoms[first..end].first()),
        ends_with_number: is_number(atoms[first..end].last()),
    }
}

impl KeyContent {
    /// The column whose value holds the separator after it, so that another row could have this key.
    pub fn unescaped_separator(&self, operation: &Operation) -> Option<usize> {
        let row = operation.row().filter(|_| !self.has_row_id)?;
        let holds = |(column, separator): &&(usize, u8)| {
            let mut text = Vec::new();
            Spelling::BLANK.write(row.get(*column), &mut text);
            text.contains(separator)
        };
        self.unescaped.iter().find(holds).map(|(column, _)| *column)
    }

    fn take_apart<'a>(&mut self, parts: &'a [Part], is_case_lost: bool, atoms: &mut Vec<Atom<'a>>) {
        for part in parts {
            match part {
                Part::Text(text) => atoms.extend((!text.is_empty()).then_some(Atom::Text(text))),
                Part::Case(_, inner) => self.take_apart(inner, true, atoms),
                Part::Variable(Variable::Database) => {}
                Part::Variable(variable) => self.take_variable(variable, is_case_lost, atoms),
                _ => unreachable!("planning settles all that depends on the table"),
            }
        }
    }

    fn take_variable<'a>(&mut self, variable: &'a Variable, is_case_lost: bool, atoms: &mut Vec<Atom<'a>>) {
        self.varies_by_row = true;
        match variable {
            Variable::Key(key) if key.is_real => {
                for (place, &(index, is_escaped)) in key.columns.iter().enumerate() {
                    atoms.extend(
                        (place > 0 && !key.separator.is_empty()).then_some(Atom::Separator(&key.separator)),
                    );
                    atoms.push(Atom::Column { index, is_escaped, is_case_lost });
                }
                return;
            }
            &Variable::Column(index) => {
                return atoms.push(Atom::Column { index, is_escaped: false, is_case_lost });
            }
            // A ROWID is in Base64, whose case counts.
            Variable::RowId => self.has_row_id |= !is_case_lost,
            Variable::Position => (self.varies_by_change, self.identifies_change) = (true, true),
            _ => self.varies_by_change = true,
        }
        atoms.push(Atom::Other);
    }
}
