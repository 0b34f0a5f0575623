//! How a schema stands to the one that its subject already has.

use serde_json::Value as Json;

/// What a source may add to an Avro schema without changing a record's bytes or their meaning.
const REMARKS: [&str; 6] =
    ["doc", "default", "precision", "connect.doc", "connect.default", "connect.version"];

/// Whether two Avro schemas differ only in remarks. A key begins with its schema's id, so a new id would take each
/// row to another partition.
pub fn are_written_alike(one: &str, other: &str) -> bool {
    let essence = |text| serde_json::from_str(text).ok().map(without_remarks);
    essence(one).is_some_and(|one| Some(one) == essence(other))
}

fn without_remarks(schema: Json) -> Json {
    match schema {
        Json::Object(mut members) => {
            members.retain(|name, _| !REMARKS.contains(&name.as_str()));
            match members.remove("type") {
                Some(kind) if members.is_empty() => without_remarks(kind),
                kind => {
                    members.extend(kind.map(|kind| ("type".to_owned(), kind)));
                    members.into_iter().map(|(name, member)| (name, without_remarks(member))).collect()
                }
            }
        }
        Json::Array(items) => items.into_iter().map(without_remarks).collect(),
        scalar => scalar,
    }
}

/// A JSON Schema with the properties that only the table's `earlier` one has. Confluent's registry calls it
/// incompatible to take a property from a closed object.
pub fn with_dropped_properties(schema: &str, earlier: &str) -> String {
    let (Ok(own), Ok(earlier)) =
        (serde_json::from_str::<Json>(schema), serde_json::from_str::<Json>(earlier))
    else {
        return schema.to_owned();
    };
    let mut merged = own.clone();
    if own["title"] == earlier["title"] {
        merge(&mut merged, &earlier);
    }
    if merged == own { schema.to_owned() } else { format!("{merged:#}") }
}

fn merge(object: &mut Json, earlier: &Json) {
    let Some(Json::Object(properties)) = object.get_mut("properties") else { return };
    for (name, property) in earlier["properties"].as_object().into_iter().flatten() {
        merge(properties.entry(name).or_insert_with(|| property.clone()), property);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_alike_but_for_their_types_names_and_scales() {
        let key =
            |field: &str| format!(r#"{{"type":"record","name":"Key","fields":[{{"name":"ID",{field}}}]}}"#);
        let plain = key(r#""type":"int""#);
        assert!(are_written_alike(
            &plain,
            &key(r#""type":{"type":"int","connect.default":0},"default":0,"doc":"d""#)
        ));
        for other in [
            key(r#""type":"long""#),
            key(r#""type":["null","int"]"#),
            plain.replace("ID", "NO"),
            String::new(),
        ] {
            assert!(!are_written_alike(&other, &plain), "{other}");
        }
        let decimal = |scale: u8| key(&format!(r#""type":{{"type":"bytes","scale":{scale}}}"#));
        assert!(!are_written_alike(&decimal(1), &decimal(2)));
    }
}
