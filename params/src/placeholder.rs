//! `${env:NAME}` and `${file:PATH}`, which keep addresses and secrets out of parameter and property files.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::{Environment, Properties, read_text};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\$\{(env|file):([^}\n]*)(\})?").expect("the pattern is constant"));

/// The value of the placeholder at the start of `text`, and that placeholder's length in characters.
pub(crate) fn at_start(
    text: &str,
    file: &Path,
    environment: &Environment,
) -> Option<Result<(String, usize), String>> {
    let parts = PLACEHOLDER.captures(text).filter(|parts| parts.get_match().start() == 0)?;
    Some(value_of(&parts, file, environment).map(|value| (value, parts[0].chars().count())))
}

pub(crate) fn begins(text: &str) -> bool {
    PLACEHOLDER.find(text).is_some_and(|found| found.start() == 0)
}

/// `None` if it has no placeholder. What one gives is not searched for more.
pub(crate) fn expand(text: &str, file: &Path, environment: &Environment) -> Option<Result<String, String>> {
    let (mut expanded, mut copied) = (String::new(), 0);
    for parts in PLACEHOLDER.captures_iter(text) {
        match value_of(&parts, file, environment) {
            Ok(value) => expanded.extend([&text[copied..parts.get_match().start()], &value]),
            Err(cause) => return Some(Err(cause)),
        }
        copied = parts.get_match().end();
    }
    (copied > 0).then(|| Ok(expanded + &text[copied..]))
}

fn value_of(parts: &regex::Captures<'_>, file: &Path, environment: &Environment) -> Result<String, String> {
    let (kind, name) = (&parts[1], &parts[2]);
    if parts.get(3).is_none() {
        return Err(format!("${{{kind}: has no closing brace"));
    }
    if kind.eq_ignore_ascii_case("env") {
        return environment
            .get(name)
            .filter(|value| !value.is_empty())
            .ok_or_else(|| format!("the environment variable {name} is not set, or empty"));
    }
    let home = file.ancestors().find(|folder| folder.ends_with("dirprm")).and_then(Path::parent);
    let path = |name: &str| home.unwrap_or(Path::new("")).join(name);
    let read = |name: &str| read_text(&path(name)).map_err(|error| error.message().to_owned());
    match name.rsplit_once(':') {
        // As Kafka's FileConfigProvider has it.
        Some((name, key)) => {
            Properties::value_in(&read(name)?, key).ok_or_else(|| format!("{name} has no property {key}"))
        }
        None => read(name).map(|text| text.trim_end_matches('\n').to_owned()),
    }
}
