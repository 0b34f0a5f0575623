//! Arrays, between PostgreSQL's text and the JSON of [`trail::model::DataType::Array`].

use std::fmt::Write;

use serde_json::{Value as Json, json};

/// PostgreSQL's limit.
const MOST_DIMENSIONS: usize = 6;

/// Reads what the server writes, such as `{1,NULL}` or `[0:1]={"a b",c}`. `respell` may rewrite each element.
pub fn to_json(text: &str, delimiter: u8, respell: &dyn Fn(String) -> Option<String>) -> Option<Json> {
    let (bounds, rest) = if text.starts_with('[') { text.split_once('=')? } else { ("", text) };
    let mut parser = Parser { rest, delimiter: delimiter.into(), respell };
    let elements = parser.list(1).filter(|_| parser.rest.is_empty())?;
    if bounds.is_empty() {
        return Some(elements);
    }
    let lower = |bound: &str| bound.strip_prefix('[')?.split_once(':')?.0.parse::<i32>().ok();
    let lower = bounds.split_terminator(']').map(lower).collect::<Option<Vec<_>>>()?;
    let dimensions = std::iter::successors(Some(&elements), |level| level.get(0)).count() - 1;
    (lower.len() == dimensions
        && elements.pointer(&"/0".repeat(dimensions)).is_some_and(|first| !first.is_array()))
    .then(|| json!({"lower": lower, "elements": elements}))
}

struct Parser<'a> {
    rest: &'a str,
    delimiter: char,
    respell: &'a dyn Fn(String) -> Option<String>,
}

impl Parser<'_> {
    fn takes(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn list(&mut self, depth: usize) -> Option<Json> {
        (depth <= MOST_DIMENSIONS && self.takes('{')).then_some(())?;
        let mut items = Vec::new();
        while !self.takes('}') {
            (items.is_empty() || self.takes(self.delimiter)).then_some(())?;
            items.push(if self.rest.starts_with('{') { self.list(depth + 1) } else { self.element() }?);
        }
        Some(Json::Array(items))
    }

    fn element(&mut self) -> Option<Json> {
        if !self.takes('"') {
            let bare;
            (bare, self.rest) = self.rest.split_at(self.rest.find([self.delimiter, '}'])?);
            return if bare == "NULL" {
                Some(Json::Null)
            } else {
                (self.respell)(bare.to_owned()).map(Json::String)
            };
        }
        let (mut text, mut letters) = (String::new(), self.rest.chars());
        loop {
            match letters.next()? {
                '"' => break,
                '\\' => text.push(letters.next()?),
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        (self.respell)(text).map(Json::String)
    }
}

/// The text that the server reads as the same array. `None` if the JSON is not that of one.
pub fn from_json(json: &str, delimiter: u8) -> Option<String> {
    let (array, mut text) = (serde_json::from_str::<Json>(json).ok()?, String::with_capacity(json.len()));
    let elements = array.get("elements").unwrap_or(&array);
    if let Some(lower) = array.get("lower") {
        let mut level = elements;
        for lower in lower.as_array()? {
            let (lower, items) = (lower.as_i64()?, level.as_array()?);
            write!(text, "[{lower}:{}]", lower.checked_add(items.len() as i64 - 1)?).ok()?;
            level = items.first()?;
        }
        text.push('=');
    }
    write_list(elements.as_array()?, delimiter.into(), &mut text).map(|()| text)
}

fn write_list(items: &[Json], delimiter: char, text: &mut String) -> Option<()> {
    text.push('{');
    for (index, item) in items.iter().enumerate() {
        text.extend((index > 0).then_some(delimiter));
        match item {
            Json::Null => text.push_str("NULL"),
            Json::Array(items) => write_list(items, delimiter, text)?,
            Json::String(element) => {
                text.push('"');
                element.chars().for_each(|letter| {
                    text.extend(matches!(letter, '"' | '\\').then_some('\\').into_iter().chain([letter]))
                });
                text.push('"');
            }
            _ => return None,
        }
    }
    text.push('}');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_keeps_its_nulls_quotes_dimensions_and_bounds() {
        for (text, delimiter, json, back) in [
            ("{}", b',', "[]", "{}"),
            (
                r#"{1,NULL,"NULL","","a\"\\ }"}"#,
                b',',
                r#"["1",null,"NULL","","a\"\\ }"]"#,
                r#"{"1",NULL,"NULL","","a\"\\ }"}"#,
            ),
            (
                "{(1,1),(0,0);(2,2),(1,1)}",
                b';',
                r#"["(1,1),(0,0)","(2,2),(1,1)"]"#,
                r#"{"(1,1),(0,0)";"(2,2),(1,1)"}"#,
            ),
            (
                "[-1:0][1:1]={{é},{b}}",
                b',',
                r#"{"lower":[-1,1],"elements":[["é"],["b"]]}"#,
                r#"[-1:0][1:1]={{"é"},{"b"}}"#,
            ),
        ] {
            assert_eq!(to_json(text, delimiter, &Some).unwrap().to_string(), json);
            assert_eq!(from_json(json, delimiter).unwrap(), back);
        }
        for text in ["", "{", "{a", "{\"a}", "{a}b", "{{{{{{{1}}}}}}}", "[x]={1}"] {
            assert_eq!(to_json(text, b',', &Some), None, "{text}");
        }
        assert_eq!(["1", "[1]", "{}"].map(|json| from_json(json, b',')), [None, None, None]);
    }
}
