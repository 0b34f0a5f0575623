//! Types statements before their commit, so that other threads can do it.
//!
//! It takes only those whose images depend on nothing but their text and their table's definition. All
//! others, and every faulty one, are left for the commit.

use trail::model::Op;

use super::{Rules, Scratch};
use crate::assembly::Pretyped;
use crate::catalog::SharedCatalog;
use crate::sql_redo::head_of;

/// What statements are typed by.
#[derive(Clone)]
pub(crate) struct Typing {
    pub catalog: SharedCatalog,
    pub rules: Rules,
}

pub(crate) struct Pretyper {
    pub catalog: SharedCatalog,
    scratch: Scratch,
}

impl Pretyper {
    pub fn new(typing: &Typing) -> Self {
        Self { catalog: typing.catalog.clone(), scratch: Scratch::new(&typing.rules) }
    }

    pub fn images_of(&mut self, container: Option<&str>, op: Op, sql: &str) -> Option<Pretyped<'_>> {
        let head = head_of(sql).ok().filter(|head| head.op == op)?;
        let known = self.catalog.get(container, head.owner, head.table).filter(|known| !known.has_lobs)?;
        let Scratch { parser, images, before, after, .. } = &mut self.scratch;
        parser.parse(sql, &mut images.reader(known, true)).ok()?;
        if !images.learnt.is_empty() || !images.unavailable.is_empty() || images.ambiguous_column.is_some() {
            return None;
        }
        let (has_before, has_after) = (op != Op::Insert, op != Op::Delete);
        if has_before {
            images.before(before);
        }
        if has_after {
            images.after(after);
        }
        let (before, after) = (has_before.then(|| before.as_row()), has_after.then(|| after.as_row()));
        Some(Pretyped { revision: known.revision, before, after })
    }
}
