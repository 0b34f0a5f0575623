//! The converters that a producer file names for `type=kafkaconnect`.

use std::path::Path;
use std::sync::Arc;

use super::registry::{Registries, RegistrySettings, URL};
use super::translation::Translation;
use crate::format::{Converter, Converters};

const PARTS: [&str; 2] = ["key.converter", "value.converter"];
const PACKAGES: [&str; 3] =
    ["org.apache.kafka.connect.json.", "org.apache.kafka.connect.storage.", "io.confluent.connect.avro."];

/// Whether the file is one for `type=kafkaconnect`.
pub fn are_named(file: &Translation) -> bool {
    file.scope.keys().iter().any(|key| PARTS.iter().any(|part| key.starts_with(part)))
}

/// For `type=kafka`.
pub fn ignore(file: &mut Translation) {
    ignore_where(file, |key| key.contains("converter"), "only type=kafkaconnect has converters");
}

fn ignore_where(file: &mut Translation, is_meant: impl Fn(&str) -> bool, reason: &str) {
    for key in file.scope.keys().into_iter().filter(|key| is_meant(&key.to_ascii_lowercase())) {
        file.take(&[key]).no_effect(key, reason);
    }
}

pub fn read(file: &mut Translation, home: &Path) -> (Converters, Registries) {
    let shared = RegistrySettings::read(file, "", home).map(Arc::new);
    let [(key, key_registry), (value, value_registry)] =
        PARTS.map(|part| read_one(file, part, &shared, home));
    if value.is_none() {
        file.scope.reject(
            PARTS[1],
            "it would write a struct as Java prints it; use JsonConverter or AvroConverter",
        );
    }
    if ![key, value].contains(&Some(Converter::Avro)) {
        file.scope.no_effect(URL, "no converter is AvroConverter");
    }
    let tunes_java = |key: &str| {
        key.starts_with("internal.") && key.contains("converter")
            || [
                "converter.type",
                "schemas.cache.size",
                "schemas.cache.config",
                "enhanced.avro.schema.support",
            ]
            .iter()
            .any(|end| key.ends_with(end))
    };
    ignore_where(file, tunes_java, "it changes nothing in these messages");
    (Converters { key, value: value.unwrap_or(Converters::default().value) }, [key_registry, value_registry])
}

/// No converter stands for `StringConverter`.
fn read_one(
    file: &mut Translation,
    part: &str,
    shared: &Option<Arc<RegistrySettings>>,
    home: &Path,
) -> (Option<Converter>, Option<Arc<RegistrySettings>>) {
    let (prefix, schemas) = (format!("{part}."), format!("{part}.schemas.enable"));
    let has_schemas = file.take(&[&schemas]).flag(&schemas).unwrap_or(true);
    let class = file.text(part).unwrap_or("JsonConverter");
    let class = PACKAGES.iter().find_map(|package| class.strip_prefix(package)).unwrap_or(class);
    for (key, fixed) in [("decimal.format", "BASE64"), ("connect.meta.data", "true")] {
        let key = format!("{prefix}{key}");
        if file.text(&key).is_some_and(|value| !value.eq_ignore_ascii_case(fixed)) {
            file.scope.refuse(&key, &format!("only {fixed} is written; remove the line"));
        }
    }
    let registry = RegistrySettings::read(file, &prefix, home).map(Arc::new).or(shared.clone());
    if class != "JsonConverter" {
        file.scope.no_effect(&schemas, "it applies to JsonConverter");
    }
    if class != "AvroConverter" {
        file.scope.no_effect(&format!("{prefix}{URL}"), "it applies to AvroConverter");
    }
    let json = Some(Converter::Json { has_schemas, ends_line: false });
    match class {
        "JsonConverter" => (json, None),
        "StringConverter" => (None, None),
        "AvroConverter" => {
            if registry.is_none() {
                file.scope.reject(part, &format!("it needs {prefix}{URL}"));
            }
            (Some(Converter::Avro), registry)
        }
        _ => {
            let reason = format!(
                "{class} is not here, and no Java class is loaded; the nearest are JsonConverter and AvroConverter, and \
                 for a key StringConverter"
            );
            file.scope.refuse(part, &reason);
            (json, None)
        }
    }
}
