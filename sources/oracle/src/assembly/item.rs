//! What an open transaction holds, as its source gave it. A fault in it counts only at the commit,
//! since it may yet be undone.

use bincode::{BorrowDecode, Decode, Encode};
use redo::Xid;
use trail::model::{LogAddress, Op, Row, RowId, Scn, Thread};

use crate::catalog::{Revision, TableId};

/// Two pluggable databases can use one XID at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct TransactionId {
    pub container: u32,
    pub xid: Xid,
}

/// Where a record lies in its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Origin {
    pub scn: Scn,
    pub thread: Thread,
    pub address: Option<LogAddress>,
    /// If it is an exported row.
    pub in_export: Option<ExportPlace>,
}

/// The start of an exported row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct ExportPlace {
    pub line: Line,
    /// In the file's text, after any decompression.
    pub offset: u64,
    /// How many COMMIT rows all inputs hold before it. Unlike an offset, mending a row leaves it true.
    pub commits: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Line {
    /// Inputs are numbered in the order of their mining.
    pub input: u32,
    pub number: u64,
}

pub(crate) type Item<'a> = ItemOf<&'a str, Row<'a>>;
pub(crate) type Body<'a> = BodyOf<&'a str, Row<'a>>;
pub(crate) type Pretyped<'a> = PretypedOf<Row<'a>>;

#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(crate) struct ItemOf<Text, Image> {
    pub table: TableId,
    /// Insert, update or delete. `None` for what is no such change, or does not say which it is.
    pub op: Option<Op>,
    pub scn: Scn,
    pub row_id: Option<RowId>,
    pub line: Option<Line>,
    pub body: BodyOf<Text, Image>,
}

#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(crate) enum BodyOf<Text, Image> {
    /// An insert, update or delete.
    Sql(Text),
    /// The same, with the images that it gives if its table still has that definition at the commit.
    Pretyped { sql: Text, images: PretypedOf<Image> },
    /// One that its source has typed by the table's present definition.
    Images { before: Option<Image>, after: Option<Image> },
    /// A PL/SQL fragment that selects or edits a LOB.
    Lob(Text),
    /// The next piece of an XML document, with no SQL around it.
    BareXml(Text),
    /// The undo row that took back some of the LOB fragments before it.
    LobUndone(Text),
    /// The index among its transaction's statements.
    Ddl(usize),
    /// LogMiner's dictionary could not name the columns.
    Unnamed,
    /// An undo that matched no change.
    StrayUndo,
    /// A row of a dropped table that may have been a captured one.
    Dropped,
    /// The change before it has a value in the hour that clocks repeat, in the column of this name.
    AmbiguousTime(Text),
    /// LogMiner's `UNSUPPORTED`, with its INFO.
    Unsupported(Text),
    /// Stops the group if it is committed.
    Fault { cause: Text, hint: Text },
}

/// The images of a statement that was typed before its commit.
#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(crate) struct PretypedOf<Image> {
    pub revision: Revision,
    pub before: Option<Image>,
    pub after: Option<Image>,
}

impl Item<'_> {
    pub fn real_row_id(&self) -> Option<RowId> {
        self.row_id.filter(|row_id| !redo::is_placeholder(*row_id))
    }

    pub fn is_lob_piece(&self) -> bool {
        matches!(self.body, Body::Lob(_) | Body::BareXml(_) | Body::LobUndone(_))
    }
}

impl<Text, Image> ItemOf<Text, Image> {
    /// The same item with its text and images kept in another way.
    #[inline]
    pub fn map<T, I>(
        self,
        mut text: impl FnMut(Text) -> T,
        mut image: impl FnMut(Image) -> I,
    ) -> ItemOf<T, I> {
        let Self { table, op, scn, row_id, line, body } = self;
        let body = match body {
            BodyOf::Sql(sql) => BodyOf::Sql(text(sql)),
            BodyOf::Pretyped { sql, images } => {
                BodyOf::Pretyped { sql: text(sql), images: images.map(image) }
            }
            BodyOf::Images { before, after } => {
                BodyOf::Images { before: before.map(&mut image), after: after.map(image) }
            }
            BodyOf::Lob(fragment) => BodyOf::Lob(text(fragment)),
            BodyOf::BareXml(piece) => BodyOf::BareXml(text(piece)),
            BodyOf::LobUndone(sql) => BodyOf::LobUndone(text(sql)),
            BodyOf::Ddl(index) => BodyOf::Ddl(index),
            BodyOf::Unnamed => BodyOf::Unnamed,
            BodyOf::StrayUndo => BodyOf::StrayUndo,
            BodyOf::Dropped => BodyOf::Dropped,
            BodyOf::AmbiguousTime(column) => BodyOf::AmbiguousTime(text(column)),
            BodyOf::Unsupported(info) => BodyOf::Unsupported(text(info)),
            BodyOf::Fault { cause, hint } => BodyOf::Fault { cause: text(cause), hint: text(hint) },
        };
        ItemOf { table, op, scn, row_id, line, body }
    }
}

impl<Image> PretypedOf<Image> {
    #[inline]
    pub fn map<I>(self, mut image: impl FnMut(Image) -> I) -> PretypedOf<I> {
        PretypedOf {
            revision: self.revision,
            before: self.before.map(&mut image),
            after: self.after.map(image),
        }
    }
}
