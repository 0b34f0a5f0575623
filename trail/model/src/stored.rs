//! The stored form of the model: each type's fields in their order, and each variant's tag.
//!
//! Trails and checkpoints hold these bytes. A variant may be added; any other change needs a new version of
//! each format that holds the type.

use bincode::de::{BorrowDecoder, Decoder};
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Decode, Encode};

use crate::*;

macro_rules! record {
    ($name:ident { $($field:tt),* }) => {
        impl Encode for $name {
            #[inline]
            fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
                $(self.$field.encode(encoder)?;)*
                Ok(())
            }
        }

        impl<C> Decode<C> for $name {
            #[inline]
            fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
                Ok(Self { $($field: Decode::decode(decoder)?),* })
            }
        }

        bincode::impl_borrow_decode!($name);
    };
}

macro_rules! variants {
    ($name:ident { $($tag:literal $variant:ident $({ $($field:ident),* })? $(( $($item:ident),* ))?,)* }) => {
        impl Encode for $name {
            #[inline]
            fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
                match self {$(
                    Self::$variant $({ $($field),* })? $(( $($item),* ))? => {
                        <u32 as Encode>::encode(&$tag, encoder)?;
                        $($($field.encode(encoder)?;)*)?
                        $($($item.encode(encoder)?;)*)?
                    }
                )*}
                Ok(())
            }
        }

        impl<C> Decode<C> for $name {
            #[inline]
            fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
                Self::decode_variant(u32::decode(decoder)?, decoder)
            }
        }

        impl $name {
            #[inline]
            #[allow(unused_variables, reason = "some types have no fields")]
            fn decode_variant<D: Decoder>(tag: u32, decoder: &mut D) -> Result<Self, DecodeError> {
                match tag {
                    $($tag => {
                        $($(let $field = Decode::decode(decoder)?;)*)?
                        $($(let $item = Decode::decode(decoder)?;)*)?
                        Ok(Self::$variant $({ $($field),* })? $(( $($item),* ))?)
                    })*
                    _ => Err(DecodeError::Other(concat!("an unknown ", stringify!($name)))),
                }
            }
        }

        bincode::impl_borrow_decode!($name);
    };
}

record!(Scn { 0 });
record!(Thread { 0 });
record!(RowId { 0 });
record!(UtcTime { 0 });
record!(LogAddress { sequence, block, offset });
record!(SourceId { kind, database, database_id, incarnation });
record!(CommitMark { scn, at_scn });
record!(TableRef { owner, name });
record!(TypeName { schema, name, modifier, is_array });
record!(UserType { name, shape });
record!(NativeType { declared, base, delimiter, user_types });
record!(TableDef { name, columns, key });

variants!(Op { 0 Insert, 1 Update, 2 Delete, 3 Truncate, 4 Ddl, 5 Read, });
variants!(TxId { 0 Number(number), 1 Dotted(high, middle, low), });
variants!(TransactionKind { 0 Committed, 1 Snapshot, 2 Heartbeat, });
variants!(Fill { 0 Null, 1 Value(cell), 2 Unknown, });
variants!(Projection { 0 SameNames, 1 Naming(names), 2 Unknown, });
variants!(TypeShape { 0 Enum(labels), 1 Domain(base), 2 Composite(fields), 3 Range(subtype), 4 Opaque(extension), });
variants!(SchemaChange {
    0 Create,
    1 CopyRows { from, projection },
    2 Drop,
    3 RenameTable { from, to },
    4 AddColumn { name, fill },
    5 DropColumn(name),
    6 RenameColumn { from, to },
    7 Retype(name),
    8 Rekey,
    9 RowsChangedWithoutRedo { exchanged },
    10 RowsMoved,
    11 Unknown,
    12 Restore { from, dropped_at },
    13 Replace,
    14 Pad { name, blanks },
    15 CascadingTruncate,
    16 KeepRows,
    17 ReloadFollows,
    18 SharedTarget { withholds },
});
variants!(DataType {
    0 Unknown,
    1 Number { precision, scale },
    2 Float { bits },
    3 BinaryFloat,
    4 BinaryDouble,
    5 Char { length, national },
    6 Varchar { length, national },
    7 Raw { length },
    8 Date,
    9 Timestamp { precision },
    10 TimestampTz { precision },
    11 TimestampLocalTz { precision },
    12 IntervalYm,
    13 IntervalDs,
    14 Clob { national },
    15 Blob,
    16 Long,
    17 LongRaw,
    18 Xml,
    19 RowId,
    20 Boolean,
    21 Unsupported(name),
    22 CalendarDate,
    23 Time { precision, with_zone },
    24 Uuid,
    25 Json,
    26 Array(element),
});

/// Two flags in one byte. Version 1 had only the first, as the tag of an option or as a boolean.
fn encode_flags<E: Encoder>(flags: [bool; 2], encoder: &mut E) -> Result<(), EncodeError> {
    (u8::from(flags[0]) | u8::from(flags[1]) << 1).encode(encoder)
}

fn decode_flags<D: Decoder>(decoder: &mut D) -> Result<[bool; 2], DecodeError> {
    match u8::decode(decoder)? {
        flags @ 0..4 => Ok([flags & 1 != 0, flags & 2 != 0]),
        _ => Err(DecodeError::Other("an unknown flag")),
    }
}

impl Encode for TableName {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        encode_flags([self.catalog.is_some(), self.dbms == Dbms::Postgres], encoder)?;
        self.catalog.iter().chain([&self.owner, &self.name]).try_for_each(|part| part.encode(encoder))
    }
}

impl<C> Decode<C> for TableName {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let [has_catalog, is_postgres] = decode_flags(decoder)?;
        let catalog = has_catalog.then(|| Decode::decode(decoder)).transpose()?;
        let (owner, name) = Decode::decode(decoder)?;
        Ok(Self { catalog, owner, name, dbms: if is_postgres { Dbms::Postgres } else { Dbms::Oracle } })
    }
}

bincode::impl_borrow_decode!(TableName);

impl Encode for Column {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (&self.name, &self.data_type).encode(encoder)?;
        encode_flags([self.nullable, self.native.is_some()], encoder)?;
        self.native.iter().try_for_each(|native| native.encode(encoder))
    }
}

impl<C> Decode<C> for Column {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let ((name, data_type), [nullable, is_native]) = (Decode::decode(decoder)?, decode_flags(decoder)?);
        Ok(Self {
            name,
            data_type,
            nullable,
            native: is_native.then(|| Decode::decode(decoder)).transpose()?,
        })
    }
}

bincode::impl_borrow_decode!(Column);

impl Encode for Element {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.0.encode(encoder)
    }
}

impl<C> Decode<C> for Element {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        match u32::decode(decoder)? {
            // Arrays in arrays without end would overflow the stack.
            26 => Err(DecodeError::Other("an array of arrays")),
            tag => Ok(Self(Box::new(DataType::decode_variant(tag, decoder)?))),
        }
    }
}

const MALFORMED_ROW: DecodeError = DecodeError::Other("a malformed row image");

impl Encode for Row<'_> {
    #[inline]
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.as_bytes().encode(encoder)
    }
}

impl<'de: 'a, 'a, C> BorrowDecode<'de, C> for Row<'a> {
    #[inline]
    fn borrow_decode<D: BorrowDecoder<'de, Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let Some(row) = Self::parse(BorrowDecode::borrow_decode(decoder)?) else { return Err(MALFORMED_ROW) };
        Ok(row)
    }
}

impl Encode for RowBuf {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.as_row().encode(encoder)
    }
}

impl<C> Decode<C> for RowBuf {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Row::parse(&Vec::decode(decoder)?).map(Self::from).ok_or(MALFORMED_ROW)
    }
}

bincode::impl_borrow_decode!(RowBuf);
