//! Table names with wildcards.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use regex::{Regex, RegexBuilder};
use trail::model::{Dbms, TableName, upper_case};

use crate::syntax::{Args, Parsed, is_word_char};

/// One part of a name, which is in capitals unless it was quoted.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Part(Vec<Piece>, Quoted);

/// It is neither stored nor compared, since Oracle takes `"A"` and `a` for one name and old trails do not have it.
#[derive(Clone, Copy, Debug, Eq)]
struct Quoted(bool);

impl PartialEq for Quoted {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Encode for Quoted {
    fn encode<E: Encoder>(&self, _: &mut E) -> Result<(), EncodeError> {
        Ok(())
    }
}

impl<C> Decode<C> for Quoted {
    fn decode<D: Decoder<Context = C>>(_: &mut D) -> Result<Self, DecodeError> {
        Ok(Self(false))
    }
}

bincode::impl_borrow_decode!(Quoted);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
enum Piece {
    Char(char),
    AnyOne,
    AnyRun,
}

impl Part {
    pub fn any() -> Self {
        Self(vec![Piece::AnyRun], Quoted(false))
    }

    pub fn parse(args: &mut Args) -> Parsed<Self> {
        let quoted = args.quoted('"')?;
        let is_quoted = Quoted(quoted.is_some());
        let text = match quoted {
            Some(quoted) => quoted,
            None => {
                let rest = args.rest();
                let end = rest.find(|c| !is_word_char(c) && !"*?-".contains(c)).unwrap_or(rest.len());
                if end == 0 {
                    return Err(args.expected("a name"));
                }
                upper_case(args.take(end))
            }
        };
        let (mut pieces, mut chars) = (Vec::new(), text.chars().peekable());
        while let Some(c) = chars.next() {
            pieces.push(match c {
                '*' => Piece::AnyRun,
                '?' => Piece::AnyOne,
                '\\' => Piece::Char(chars.next_if(|next| "*?\\".contains(*next)).unwrap_or(c)),
                _ => Piece::Char(c),
            });
        }
        if pieces.is_empty() { Err(args.wrong("the name is empty")) } else { Ok(Self(pieces, is_quoted)) }
    }

    fn in_capitals(&self) -> Self {
        let capitals = |piece: &Piece| match *piece {
            Piece::Char(c) => upper_case(&c.to_string()).chars().map(Piece::Char).collect(),
            wildcard => vec![wildcard],
        };
        Self(self.0.iter().flat_map(capitals).collect(), Quoted(false))
    }

    fn is_exact(&self) -> bool {
        self.0.iter().all(|piece| matches!(piece, Piece::Char(_)))
    }

    /// The `glob` crate would do, but it slows a start with thousands of statements.
    pub fn matches(&self, name: &str) -> bool {
        let (mut pieces, mut rest) = (&self.0[..], name.chars());
        // Where to go on if the last `*` must take one more character.
        let mut retry = None;
        loop {
            if let [Piece::AnyRun, after @ ..] = pieces {
                if after.is_empty() {
                    return true;
                }
                (pieces, retry) = (after, Some((after, rest.clone())));
                continue;
            }
            match (pieces.first(), rest.next()) {
                (None, None) => return true,
                (Some(Piece::AnyOne), Some(_)) => pieces = &pieces[1..],
                (Some(Piece::Char(wanted)), Some(c)) if *wanted == c => pieces = &pieces[1..],
                _ => {
                    let Some((after, from)) = &mut retry else { return false };
                    if from.next().is_none() {
                        return false;
                    }
                    (pieces, rest) = (after, from.clone());
                }
            }
        }
    }

    /// Without quotes it matches PostgreSQL's names in any case, since many applications quote theirs.
    fn matches_in(&self, dbms: Dbms, name: &str) -> bool {
        self.matches(name) || dbms == Dbms::Postgres && !self.1.0 && self.matches(&upper_case(name))
    }

    /// Whether it matches the name, or would with a slip of the finger mended.
    fn resembles(&self, name: &str) -> bool {
        let tolerance = if name.len() < 6 { 1 } else { 2 };
        self.matches(name)
            || self.matches(&upper_case(name))
            || self.is_exact()
                && self.0.len().abs_diff(name.len()) <= tolerance
                && strsim::osa_distance(&self.fill("").to_uppercase(), &name.to_uppercase()) <= tolerance
    }

    fn spell(&self, any_run: &str, any_one: &str, escaped: &str) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            match *piece {
                Piece::AnyRun => text.push_str(any_run),
                Piece::AnyOne => text.push_str(any_one),
                Piece::Char(c) => text.extend(escaped.contains(c).then_some('\\').into_iter().chain([c])),
            }
        }
        text
    }

    /// As a target's part: `*` stands for the whole of the source's part.
    fn fill(&self, source: &str) -> String {
        self.spell(source, "?", "")
    }

    /// The same in the case of the source's database. A name that only repeats the source's keeps its spelling.
    fn fill_in(&self, dbms: Dbms, source: &str) -> String {
        if dbms == Dbms::Oracle || self.1.0 {
            return self.fill(source);
        }
        if self.is_exact() && self.matches_in(dbms, source) {
            return source.to_owned();
        }
        let literals = self.0.split(|piece| *piece == Piece::AnyRun);
        literals.map(|text| dbms.fold(&Self(text.to_vec(), self.1).fill(""))).collect::<Vec<_>>().join(source)
    }
}

/// `[container.]owner.table`
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Name {
    catalog: Option<Part>,
    owner: Part,
    table: Part,
}

impl Name {
    pub fn parse(args: &mut Args) -> Parsed<Self> {
        let mut parts = vec![Part::parse(args)?];
        while parts.len() < 3 && args.symbol(".") {
            parts.push(Part::parse(args)?);
        }
        // Before release 12, GoldenGate took a whole name in one pair of quotes, in any case.
        if let [Part(whole, _)] = &parts[..]
            && (1..=2).contains(&whole.iter().filter(|piece| **piece == Piece::Char('.')).count())
        {
            let upper = |piece: &Piece| {
                if let Piece::Char(c) = piece { Piece::Char(c.to_ascii_uppercase()) } else { *piece }
            };
            parts = whole
                .split(|piece| *piece == Piece::Char('.'))
                .map(|part| Part(part.iter().map(upper).collect(), Quoted(false)))
                .collect();
        }
        match (parts.pop(), parts.pop()) {
            (Some(table), Some(owner)) => Ok(Self { catalog: parts.pop(), owner, table }),
            (Some(only), None) if only == Part::any() => Ok(Self::any()),
            _ => Err(args.wrong("a table's name needs its owner, as in APP.ORDERS or APP.*")),
        }
    }

    fn any() -> Self {
        Self { catalog: None, owner: Part::any(), table: Part::any() }
    }

    pub fn parse_target(args: &mut Args) -> Parsed<Self> {
        let name = Self::parse(args)?;
        if name.parts().any(|part| part.0.contains(&Piece::AnyOne)) {
            return Err(args.wrong("a target takes `*`, but not `?`"));
        }
        Ok(name)
    }

    pub fn in_capitals(&self) -> Self {
        let catalog = self.catalog.as_ref().map(Part::in_capitals);
        Self { catalog, owner: self.owner.in_capitals(), table: self.table.in_capitals() }
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.catalog.iter().chain([&self.owner, &self.table])
    }

    /// The name that this target gives to `source`.
    pub fn target_of(&self, source: &TableName) -> TableName {
        let catalog = self.catalog.as_ref().map(|part| part.fill(source.catalog.as_deref().unwrap_or("")));
        TableName {
            catalog: catalog.filter(|catalog| !catalog.is_empty()),
            owner: self.owner.fill_in(source.dbms, &source.owner),
            name: self.table.fill_in(source.dbms, &source.name),
            dbms: source.dbms,
        }
    }
}

/// The tables that a statement names.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Pattern(Form);

/// The same for a pattern in each run, wherever its statement stands in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct PatternId(u32);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
enum Form {
    Name(Name),
    Regex { catalog: Option<Part>, regex: WholeRegex },
}

/// It must match all of a name, in any case.
#[derive(Clone, Debug)]
struct WholeRegex {
    typed: String,
    whole: Regex,
}

impl WholeRegex {
    fn new(typed: String) -> Result<Self, regex::Error> {
        Regex::new(&typed)?;
        let whole = RegexBuilder::new(&format!("^(?:{typed})$")).case_insensitive(true).build()?;
        Ok(Self { typed, whole })
    }
}

impl PartialEq for WholeRegex {
    fn eq(&self, other: &Self) -> bool {
        self.typed == other.typed
    }
}

impl Encode for WholeRegex {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.typed.encode(encoder)
    }
}

impl<C> Decode<C> for WholeRegex {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::new(String::decode(decoder)?).map_err(|cause| DecodeError::OtherString(cause.to_string()))
    }
}

bincode::impl_borrow_decode!(WholeRegex);

impl Pattern {
    pub(crate) fn any() -> Self {
        Self(Form::Name(Name::any()))
    }

    /// `catalog` is the container of a name that gives none.
    pub(crate) fn parse(args: &mut Args, catalog: Option<&Part>) -> Parsed<Self> {
        if args.word("REGEX") {
            let regex = WholeRegex::new(args.value("a regular expression")?).map_err(|cause| {
                let cause = cause.to_string();
                args.wrong(format!("it is no regular expression ({})", cause.lines().last().unwrap_or("")))
            })?;
            return Ok(Self(Form::Regex { catalog: catalog.cloned(), regex }));
        }
        let name = Name::parse(args)?;
        Ok(Self(Form::Name(Name { catalog: name.catalog.or(catalog.cloned()), ..name })))
    }

    /// `[container.]owner`, for all its tables.
    pub(crate) fn parse_owner(args: &mut Args, catalog: Option<&Part>) -> Parsed<Self> {
        let first = Part::parse(args)?;
        let (catalog, owner) =
            if args.symbol(".") { (Some(first), Part::parse(args)?) } else { (catalog.cloned(), first) };
        Ok(Self(Form::Name(Name { catalog, owner, table: Part::any() })))
    }

    fn catalog(&self) -> Option<&Part> {
        let (Form::Name(Name { catalog, .. }) | Form::Regex { catalog, .. }) = &self.0;
        catalog.as_ref()
    }

    pub fn may_match_owner(&self, table: &TableName) -> bool {
        !matches!(&self.0, Form::Name(name) if !name.owner.matches_in(table.dbms, &table.owner))
    }

    pub fn may_match_container(&self, name: &str) -> bool {
        self.catalog().is_none_or(|part| part.matches(name))
    }

    /// Containers are compared only if both the pattern and the table have one.
    pub fn matches(&self, table: &TableName) -> bool {
        self.catalog().zip(table.catalog.as_deref()).is_none_or(|(part, catalog)| part.matches(catalog))
            && match &self.0 {
                Form::Name(name) => {
                    name.table.matches_in(table.dbms, &table.name)
                        && name.owner.matches_in(table.dbms, &table.owner)
                }
                Form::Regex { regex: WholeRegex { whole, .. }, .. } => {
                    whole.is_match(&format!("{}.{}", table.owner, table.name))
                        || table.catalog.is_some() && whole.is_match(&table.to_string())
                }
            }
    }

    pub fn id(&self) -> PatternId {
        let mut bytes = Vec::new();
        trail::codec::encode(self, &mut bytes);
        PatternId(crc32fast::hash(&bytes))
    }

    /// Whether it may be a misspelling of one that matches the table, or name the table with a wrong owner.
    pub fn resembles(&self, table: &TableName) -> bool {
        let Form::Name(Name { owner, table: own, .. }) = &self.0 else { return false };
        own.resembles(&table.name)
            && (owner.resembles(&table.owner) || own.is_exact() && own.matches_in(table.dbms, &table.name))
    }

    /// Like [`Pattern::matches`], but an empty owner stands for any, as in a script that names none.
    pub fn may_match(&self, table: &TableName) -> bool {
        match &self.0 {
            _ if !table.owner.is_empty() => self.matches(table),
            Form::Name(name) => name.table.matches(&table.name),
            Form::Regex { .. } => true,
        }
    }

    /// The owner and the table as operands of `LIKE ... ESCAPE '\'`. A regular expression has none.
    pub fn like(&self) -> Option<(String, String)> {
        let Form::Name(name) = &self.0 else { return None };
        let like = |part: &Part| part.spell("%", "_", "%_\\");
        Some((like(&name.owner), like(&name.table)))
    }

    /// The owner and the table as operands of `LIKE`, each with whether it matches PostgreSQL's names in any case.
    pub fn like_in_any_case(&self) -> Option<[(String, bool); 2]> {
        let (Form::Name(name), Some((owner, table))) = (&self.0, self.like()) else { return None };
        Some([(owner, !name.owner.1.0), (table, !name.table.1.0)])
    }

    /// The table, if it has no wildcard.
    pub(crate) fn as_name(&self) -> Option<TableName> {
        let Form::Name(name) = &self.0 else { return None };
        name.parts().all(Part::is_exact).then(|| name.target_of(&TableName::default()))
    }

    /// If neither has a wildcard.
    pub fn owner_and_table(&self) -> Option<(String, String)> {
        let Form::Name(name) = &self.0 else { return None };
        self.is_exact().then(|| (name.owner.fill(""), name.table.fill("")))
    }

    /// Other tables that it may match, each as much like this one as a `TARGET` could make it.
    pub(crate) fn neighbours_of(&self, table: &TableName) -> Vec<TableName> {
        let like = |part: Option<&Part>, own: &str| match part {
            Some(part) if part.is_exact() => vec![part.fill_in(table.dbms, own)],
            Some(part) if !part.matches_in(table.dbms, own) => vec![format!("{own}_")],
            _ => vec![own.to_owned(), format!("{own}_")],
        };
        let name = if let Form::Name(name) = &self.0 { Some(name) } else { None };
        let catalog = self.catalog().filter(|part| part.is_exact() && table.catalog.is_some());
        let catalog = catalog.map(|part| part.fill("")).or_else(|| table.catalog.clone());
        // What a regular expression may match is not known, so only its table's name is varied.
        let owners = name.map_or(vec![table.owner.clone()], |name| like(Some(&name.owner), &table.owner));
        let tables = like(name.map(|name| &name.table), &table.name);
        let pairs =
            owners.iter().flat_map(|owner| tables.iter().map(move |name| TableName::new(owner, name)));
        pairs
            .map(|other| TableName { catalog: catalog.clone(), dbms: table.dbms, ..other })
            .filter(|other| other != table)
            .collect()
    }

    pub(crate) fn in_capitals(&self) -> Self {
        match &self.0 {
            Form::Name(name) => Self(Form::Name(name.in_capitals())),
            Form::Regex { .. } => self.clone(),
        }
    }

    /// A table for each pattern, in whose name a wildcard stands for itself, and one where an owner's wildcard meets
    /// another pattern. A regular expression has none.
    pub(crate) fn examples<'a>(patterns: impl Iterator<Item = &'a Self>) -> BTreeSet<TableName> {
        let example = |Name { catalog, owner, table }: &Name| TableName {
            catalog: catalog.as_ref().map(|part| part.fill("*")),
            ..TableName::new(owner.fill("*"), table.fill("*"))
        };
        let names =
            patterns.filter_map(|pattern| if let Form::Name(name) = &pattern.0 { Some(name) } else { None });
        let names = Vec::from_iter(names);
        let owners: BTreeSet<_> = names.iter().map(|name| name.owner.fill("*")).collect();
        let mut tables: BTreeSet<_> = names.iter().copied().map(example).collect();
        for name in names.iter().filter(|name| !name.owner.is_exact()) {
            let owners = owners.iter().filter(|owner| name.owner.matches(owner));
            tables.extend(owners.map(|owner| TableName { owner: owner.clone(), ..example(name) }));
        }
        tables
    }

    pub(crate) fn is_regex(&self) -> bool {
        matches!(self.0, Form::Regex { .. })
    }

    /// Whether it names one owner and table, with no wildcard.
    pub fn is_exact(&self) -> bool {
        matches!(&self.0, Form::Name(name) if name.owner.is_exact() && name.table.is_exact())
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Name(name) => f.write_str(
                &name.parts().map(|part| part.spell("*", "?", "*?")).collect::<Vec<_>>().join("."),
            ),
            Form::Regex { regex, .. } => write!(f, "REGEX '{}'", regex.typed),
        }
    }
}
