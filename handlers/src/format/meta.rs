//! The fields that describe a change: GoldenGate's metacolumns.

use jiff::tz::TimeZone;
use params::Scope;
use trail::model::{Op, TableDef};
use trail::{Error, Result};

use super::clock::TimestampWriter;
use super::options::Release;
use super::text::{write_integer, write_shown};
use super::{Clock, KAFKA_CONNECT, Operation, Setup};
use crate::template::{Piece, pieces, unknown_keyword};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Meta {
    ObjectName,
    Catalog,
    Schema,
    Table,
    OpType,
    Timestamp,
    TimestampMicro,
    CurrentTimestamp,
    CurrentTimestampIso,
    CurrentTimestampMicro,
    Position,
    Seqno(Shape),
    Rba(Shape),
    KeyColumns,
    Tokens,
    Token(String),
    Static(String),
    Csn,
    Xid,
    OpSeqno(Shape),
    TxInd,
    RowId,
    UserName,
}

const KEYWORDS: [(&str, Meta); 24] = [
    ("objectname", Meta::ObjectName),
    ("catalog", Meta::Catalog),
    ("schema", Meta::Schema),
    ("table", Meta::Table),
    ("optype", Meta::OpType),
    ("timestamp", Meta::Timestamp),
    ("timestampmicro", Meta::TimestampMicro),
    ("currenttimestamp", Meta::CurrentTimestamp),
    ("currenttimestampiso8601", Meta::CurrentTimestampIso),
    ("currenttimestampmicro", Meta::CurrentTimestampMicro),
    ("position", Meta::Position),
    ("seqno", Meta::Seqno(Shape::Text)),
    ("seqnonumber", Meta::Seqno(Shape::Integer)),
    ("rba", Meta::Rba(Shape::Text)),
    ("rbanumber", Meta::Rba(Shape::Integer)),
    ("primarykeycolumns", Meta::KeyColumns),
    ("alltokens", Meta::Tokens),
    ("csn", Meta::Csn),
    ("xid", Meta::Xid),
    ("opseqno", Meta::OpSeqno(Shape::Text)),
    ("opseqnonumber", Meta::OpSeqno(Shape::Integer)),
    ("txind", Meta::TxInd),
    ("rowid", Meta::RowId),
    ("username", Meta::UserName),
];

/// The classic fields, each with the option that leaves it out.
const CLASSIC: [(&str, Meta, &str); 5] = [
    ("table", Meta::ObjectName, "includeTableName"),
    ("op_type", Meta::OpType, "includeOpType"),
    ("op_ts", Meta::Timestamp, "includeOpTimestamp"),
    ("current_ts", Meta::CurrentTimestamp, "includeCurrentTimestamp"),
    ("pos", Meta::Position, "includePosition"),
];

/// The type of a field, for formats that have types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    Integer,
    Names,
    Tokens,
}

/// Whether a format's classic layout has these two fields even when they were not asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeysAndTokens {
    Always,
    OnRequest,
}

/// A list of metacolumns, such as `${optype[op_type]},${csn}`.
#[derive(Clone)]
pub struct MetaColumns {
    pub(super) fields: Vec<(String, Meta)>,
    /// For an insert, update, delete and truncate.
    op_keys: [String; 4],
    /// Between two tokens, and between a token's name and value.
    pub(super) token_separators: [String; 2],
    fills_tokens: bool,
    is_iso: bool,
    clock: Clock,
    commit_zone: TimeZone,
}

impl MetaColumns {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::of(parse_fields(text)?))
    }

    fn of(fields: Vec<(String, Meta)>) -> Self {
        Self {
            fields,
            op_keys: ["I", "U", "D", "T"].map(String::from),
            token_separators: [",", "="].map(String::from),
            fills_tokens: true,
            is_iso: false,
            clock: Clock::system(),
            commit_zone: TimeZone::UTC,
        }
    }

    /// The fields that a format's options ask for.
    pub(super) fn read(setup: &Setup, extras: KeysAndTokens) -> Self {
        let Setup { scope, options, .. } = setup;
        let has_template = scope.has("metaColumnsTemplate");
        let mut meta = if has_template || options.release == Release::V21 {
            refuse_classic_options(scope, has_template);
            let fields = scope.parsed("metaColumnsTemplate", parse_fields).unwrap_or_default();
            if options.include_tokens && !fields.iter().any(|field| field.1 == Meta::Tokens) {
                setup.ignore_tokens("metaColumnsTemplate must list ${alltokens} for that");
            }
            Self::of(fields)
        } else {
            let wanted = CLASSIC.into_iter().filter(|field| scope.flag(field.2).unwrap_or(true));
            let mut fields: Vec<_> = wanted.map(|(name, meta, _)| (name.to_owned(), meta)).collect();
            let always = extras == KeysAndTokens::Always;
            if scope.flag("includePrimaryKeys").unwrap_or(always) {
                fields.push(("primary_keys".into(), Meta::KeyColumns));
            }
            if always || options.include_tokens {
                fields.push(("tokens".into(), Meta::Tokens));
            }
            Self { fills_tokens: options.include_tokens, ..Self::of(fields) }
        };
        let names = ["insertOpKey", "updateOpKey", "deleteOpKey", "truncateOpKey"];
        for (key, name) in meta.op_keys.iter_mut().zip(names) {
            if let Some(text) = scope.text(name) {
                text.clone_into(key);
            }
        }
        meta.is_iso = scope.flag("iso8601Format").unwrap_or(!has_template && setup.name != KAFKA_CONNECT);
        Self { clock: options.clock.clone(), commit_zone: options.commit_zone.clone(), ..meta }
    }

    /// With each time in microseconds since 1970.
    pub(super) fn with_numeric_times(mut self) -> Self {
        for (_, meta) in &mut self.fields {
            match meta {
                Meta::Timestamp => *meta = Meta::TimestampMicro,
                Meta::CurrentTimestamp | Meta::CurrentTimestampIso => *meta = Meta::CurrentTimestampMicro,
                _ => {}
            }
        }
        self
    }

    pub fn plan(&self, table: &TableDef) -> PlannedMeta {
        let key_name = |index: usize| table.columns[index].name.clone();
        let local = |separator| TimestampWriter::new(self.clock.zone().clone(), separator);
        PlannedMeta {
            object_name: table.name.to_string(),
            key_columns: table.identifying_columns().into_iter().map(key_name).collect(),
            commit: TimestampWriter::new(self.commit_zone.clone(), b' '),
            current: local(if self.is_iso { b'T' } else { b' ' }),
            current_iso: local(b'T'),
            columns: self.clone(),
        }
    }
}

fn refuse_classic_options(scope: &Scope, has_template: bool) {
    for key in CLASSIC.iter().map(|field| field.2).chain(["includePrimaryKeys"]) {
        if has_template {
            scope.no_effect(key, "metaColumnsTemplate lists the fields");
        } else {
            scope.refuse(key, "from 21c on, metaColumnsTemplate lists the fields");
        }
    }
}

fn parse_fields(text: &str) -> Result<Vec<(String, Meta)>> {
    let mut fields: Vec<(String, Meta)> = Vec::new();
    for piece in pieces(text)? {
        let (keyword, name) = match piece {
            Piece::Keyword { name, argument } => (name, argument),
            Piece::Text(text) if text.chars().all(|c| c == ',' || c.is_whitespace()) => continue,
            Piece::Text(text) => {
                return Err(Error::usage(format!("`{text}` is not a metacolumn"))
                    .hint("List them as ${objectname[table]},${optype[op_type]}."));
            }
        };
        let known = KEYWORDS.iter().find(|known| known.0.eq_ignore_ascii_case(keyword));
        let (meta, default_name) = match (known, keyword.split_once('.')) {
            (Some((name, meta)), _) => (meta.clone(), *name),
            (_, Some((head, token))) if head.eq_ignore_ascii_case("token") => {
                (Meta::Token(token.into()), token)
            }
            (_, Some((head, text))) if head.eq_ignore_ascii_case("static") => {
                (Meta::Static(text.into()), head)
            }
            _ => return Err(unknown_keyword(keyword, KEYWORDS.iter().map(|known| known.0))),
        };
        let name = name.filter(|name| !name.is_empty()).unwrap_or(default_name);
        if fields.iter().any(|field| field.0 == name) {
            return Err(Error::usage(format!("two metacolumns are named `{name}`")));
        }
        fields.push((name.to_owned(), meta));
    }
    Ok(fields)
}

/// The metacolumns of one table. Fields are addressed by their place in the list.
pub struct PlannedMeta {
    columns: MetaColumns,
    object_name: String,
    pub(super) key_columns: Vec<String>,
    commit: TimestampWriter,
    current: TimestampWriter,
    current_iso: TimestampWriter,
}

impl PlannedMeta {
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.fields.iter().map(|field| field.0.as_str())
    }

    pub fn count(&self) -> usize {
        self.columns.fields.len()
    }

    #[inline]
    pub(super) fn shape(&self, field: usize) -> Shape {
        match self.columns.fields[field].1 {
            Meta::KeyColumns => Shape::Names,
            Meta::Tokens => Shape::Tokens,
            Meta::TimestampMicro | Meta::CurrentTimestampMicro => Shape::Integer,
            Meta::Seqno(shape) | Meta::Rba(shape) | Meta::OpSeqno(shape) => shape,
            _ => Shape::Text,
        }
    }

    pub(super) fn tokens<'a>(&self, operation: &Operation<'a>) -> &'a [(&'a str, &'a str)] {
        if self.columns.fills_tokens { &operation.change.tokens } else { &[] }
    }

    /// The value of a field of [`Shape::Integer`].
    pub(super) fn integer(&self, field: usize, operation: &Operation) -> i64 {
        match self.columns.fields[field].1 {
            Meta::TimestampMicro => operation.transaction.commit_time.0,
            Meta::CurrentTimestampMicro => self.columns.clock.distinct().0,
            Meta::Seqno(_) => operation.position.seqno.signed(),
            Meta::Rba(_) => operation.position.rba.0.cast_signed(),
            _ => operation.index.cast_signed(),
        }
    }

    /// Appends a field of any shape as text.
    pub fn write(&mut self, field: usize, operation: &Operation, out: &mut Vec<u8>) {
        let Operation { transaction, table, change, .. } = *operation;
        let MetaColumns { fields, op_keys, clock, token_separators: [between, within], .. } = &self.columns;
        let mut push = |text: &str| out.extend_from_slice(text.as_bytes());
        match &fields[field].1 {
            Meta::ObjectName => push(&self.object_name),
            Meta::Catalog => push(table.name.catalog.as_deref().unwrap_or_default()),
            Meta::Schema => push(&table.name.owner),
            Meta::Table => push(&table.name.name),
            Meta::OpType => push(match change.op {
                Op::Insert | Op::Read => &op_keys[0],
                Op::Update => &op_keys[1],
                Op::Delete => &op_keys[2],
                Op::Truncate => &op_keys[3],
                Op::Ddl => "DDL",
            }),
            Meta::Timestamp => self.commit.write(transaction.commit_time, out),
            Meta::CurrentTimestamp => self.current.write(clock.distinct(), out),
            Meta::CurrentTimestampIso => self.current_iso.write(clock.distinct(), out),
            Meta::Position => operation.position.write_pos(out),
            Meta::TimestampMicro
            | Meta::CurrentTimestampMicro
            | Meta::Seqno(_)
            | Meta::Rba(_)
            | Meta::OpSeqno(_) => {
                write_integer(self.integer(field, operation), out);
            }
            Meta::KeyColumns => {
                for (index, name) in self.key_columns.iter().enumerate() {
                    [if index == 0 { "" } else { "," }, name].into_iter().for_each(&mut push);
                }
            }
            Meta::Tokens => {
                for (index, (name, value)) in self.tokens(operation).iter().enumerate() {
                    [if index == 0 { "" } else { between }, name, within, value]
                        .into_iter()
                        .for_each(&mut push);
                }
            }
            Meta::Token(name) => {
                let token = change.tokens.iter().find(|token| token.0.eq_ignore_ascii_case(name));
                push(token.map_or("", |token| token.1));
            }
            Meta::Static(text) => push(text),
            Meta::Csn => write_integer(transaction.commit_scn.0, out),
            Meta::Xid => write_shown(transaction.xid, out),
            Meta::TxInd => push(match (operation.index == 0, operation.is_last) {
                (true, true) => "W",
                (true, false) => "B",
                (false, false) => "M",
                (false, true) => "E",
            }),
            Meta::RowId => push(operation.row_id()),
            Meta::UserName => push(&transaction.user),
        }
    }
}
