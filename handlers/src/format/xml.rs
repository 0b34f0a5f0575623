//! `xml`: one `operation` element for each change.

use std::sync::Arc;

use trail::model::{TableDef, Value};
use trail::{Error, Result};

use super::meta::{KeysAndTokens, Shape};
use super::options::{KeyUpdates, Options};
use super::{About, Destination, Encoder, Format, MetaColumns, Operation, PlannedMeta, Setup, names};

struct Style {
    options: Arc<Options>,
    prolog: Option<String>,
    is_pretty: bool,
    /// In a file a record ends its line, and unless it is pretty, has no other line break.
    ends_line: bool,
}

struct Xml {
    about: About,
    meta: MetaColumns,
    style: Arc<Style>,
}

pub(super) fn operations(setup: &Setup) -> Box<dyn Format> {
    let scope = &setup.scope;
    if setup.context.destination == Destination::Registry {
        setup.refuse("it has no schema to register");
    }
    KeyUpdates::read(scope, true);
    let mut meta = MetaColumns::read(setup, KeysAndTokens::OnRequest);
    if !scope.has("metaColumnsTemplate") {
        for (name, _) in &mut meta.fields {
            *name = name.trim_start_matches("op_").to_owned();
        }
    }
    let encoding = scope.text("encoding").unwrap_or("UTF-8");
    let has_prolog = scope.flag("includeProlog").unwrap_or(false);
    let style = Style {
        options: setup.options.clone(),
        prolog: has_prolog.then(|| format!("<?xml version='1.0' encoding='{encoding}'?>")),
        is_pretty: scope.flag("prettyPrint").unwrap_or(false),
        ends_line: setup.context.destination == Destination::Files,
    };
    Box::new(Xml { about: About { is_schemaless: true, ..setup.about("xml") }, meta, style: Arc::new(style) })
}

impl Format for Xml {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let (meta, namer) = (self.meta.plan(table), &self.style.options.namer);
        let columns = table.columns.iter().map(|column| column.name.as_str());
        let legal = |name: &str| namer.replaced(name).replace(is_forbidden, "_");
        let tag = |(index, name): (usize, &String)| {
            let mut tag = b"<col name='".to_vec();
            write_attribute(name, &mut tag);
            tag.extend(format!("' index='{index}'>").bytes());
            tag
        };
        Ok(Box::new(XmlEncoder {
            style: self.style.clone(),
            // What Avro allows as a name, XML does too.
            attributes: names::distinct(meta.names(), ["numCols"], "", |name| namer.avro(name)),
            tags: names::distinct(columns, [], "", legal).iter().enumerate().map(tag).collect(),
            meta,
            scratch: Vec::new(),
        }))
    }
}

/// XML 1.0 cannot hold these, not even as references.
fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}')
}

fn write_attribute(text: &str, out: &mut Vec<u8>) {
    for c in text.chars() {
        match c {
            '&' => out.extend_from_slice(b"&amp;"),
            '<' => out.extend_from_slice(b"&lt;"),
            '\'' => out.extend_from_slice(b"&apos;"),
            '\t' | '\n' | '\r' => out.extend(format!("&#{};", u32::from(c)).bytes()),
            _ if is_forbidden(c) => out.extend(format!("_x{:04X}_", u32::from(c)).bytes()),
            _ => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

impl Style {
    fn put(&self, depth: usize, markup: &[u8], out: &mut Vec<u8>) {
        if self.is_pretty {
            out.push(b'\n');
            out.resize(out.len() + (depth * 2).saturating_sub(1), b' ');
        }
        out.extend_from_slice(markup);
    }

    fn put_text(&self, depth: usize, element: &str, text: &str, out: &mut Vec<u8>) -> Result<()> {
        self.put(depth, b"<", out);
        let mut push = |text: &str| out.extend_from_slice(text.as_bytes());
        [element, "><![CDATA["].into_iter().for_each(&mut push);
        let mut done = 0;
        for (at, found) in text.match_indices(|c| c < ' ' || c == '>' || is_forbidden(c)) {
            let spelling = match found {
                ">" if text[..at].ends_with("]]") => "]]><![CDATA[>",
                // A parser would turn a bare carriage return into a line feed.
                "\r" => "]]>&#13;<![CDATA[",
                "\n" if self.ends_line && !self.is_pretty => "]]>&#10;<![CDATA[",
                ">" | "\n" | "\t" => continue,
                _ => {
                    return Err(Error::quoting(format_args!("{found:?}"), |found| {
                        format!("XML cannot hold the character {found}")
                    })
                    .hint("Replace it with gg.contentreplaceregex, or use another format."));
                }
            };
            [&text[done..at], spelling].into_iter().for_each(&mut push);
            done = at + found.len();
        }
        [&text[done..], "]]></", element, ">"].into_iter().for_each(push);
        Ok(())
    }
}

struct XmlEncoder {
    style: Arc<Style>,
    meta: PlannedMeta,
    attributes: Vec<String>,
    /// The start tag of each column.
    tags: Vec<Vec<u8>>,
    scratch: Vec<u8>,
}

impl XmlEncoder {
    fn write_columns(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let (style, change) = (&*self.style, operation.change);
        let values =
            change.before.unwrap_or_default().values().zip(change.after.unwrap_or_default().values());
        for (column, (tag, (old, new))) in self.tags.iter().zip(values).enumerate() {
            if old == Value::Unavailable || new == Value::Unavailable {
                style.options.allow_unavailable(operation, column)?;
            }
            let is_missing = |value| matches!(value, Value::Absent | Value::Unavailable);
            style.put(1, tag, out);
            if is_missing(old) && is_missing(new) {
                style.put(2, b"<missing/>", out);
            } else {
                for (element, value) in [("before", old), ("after", new)] {
                    if is_missing(value) || value == Value::Null {
                        let flag =
                            if value == Value::Null { " isNull='true'/>" } else { " missing='true'/>" };
                        style.put(2, b"<", out);
                        out.extend(element.bytes().chain(flag.bytes()));
                        continue;
                    }
                    self.scratch.clear();
                    style.options.spelling.write(value, &mut self.scratch);
                    style
                        .put_text(2, element, &String::from_utf8_lossy(&self.scratch), out)
                        .map_err(|error| operation.in_column(column, error))?;
                }
            }
            style.put(1, b"</col>", out);
        }
        Ok(())
    }

    fn write_tokens(&self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let style = &*self.style;
        style.put(1, b"<tokens>", out);
        for (name, value) in self.meta.tokens(operation) {
            style.put(2, b"<token>", out);
            style.put_text(3, "Name", name, out)?;
            style.put_text(3, "Value", value, out).map_err(|error| error.at(format_args!("token {name}")))?;
            style.put(2, b"</token>", out);
        }
        style.put(1, b"</tokens>", out);
        Ok(())
    }
}

impl Encoder for XmlEncoder {
    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        if let Some(prolog) = &self.style.prolog {
            out.extend_from_slice(prolog.as_bytes());
            self.style.put(0, b"", out);
        }
        out.extend_from_slice(b"<operation");
        let mut has_tokens = false;
        for (field, name) in self.attributes.iter().enumerate() {
            if self.meta.shape(field) == Shape::Tokens {
                has_tokens = true;
                continue;
            }
            self.scratch.clear();
            self.meta.write(field, operation, &mut self.scratch);
            [" ", name, "='"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
            write_attribute(&String::from_utf8_lossy(&self.scratch), out);
            out.push(b'\'');
        }
        let has_row = operation.row().is_some();
        out.extend_from_slice(b" numCols='");
        super::text::write_integer(if has_row { self.tags.len() } else { 0 }, out);
        out.extend_from_slice(b"'>");
        if has_row {
            self.write_columns(operation, out)?;
        }
        if has_tokens {
            self.write_tokens(operation, out)?;
        }
        self.style.put(0, b"</operation>", out);
        out.extend(self.style.ends_line.then_some(b'\n'));
        Ok(())
    }
}
