//! Finds the keys of a document that its JSON Schema does not know.

use serde_json::Value;

use crate::schema::Shapes;

/// How alike two keys must be for one to be offered in place of the other.
const SIMILAR: f64 = 0.7;

/// Adds each such key's path to `found`, with the nearest known key if there is one.
pub fn find(document: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    walk(document, schema, schema, path, found);
}

fn walk(value: &Value, schema: &Value, root: &Value, path: &str, found: &mut Vec<String>) {
    let shapes = Shapes::of(schema, root);
    match value {
        Value::Array(items) => {
            let Some(schema) = shapes.keyword("items") else { return };
            for (index, item) in items.iter().enumerate() {
                walk(item, schema, root, &format!("{path}[{index}]"), found);
            }
        }
        Value::Object(entries) => {
            let known: Vec<_> = shapes.properties().collect();
            for (key, entry) in entries {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                match shapes.field(key) {
                    Some(schema) => walk(entry, schema, root, &path, found),
                    None if known.is_empty() => {}
                    None => found.push(match nearest(key, known.iter().map(|(name, _)| name.as_str()), entries) {
                        Some(nearest) => format!("{path} (nearest: {nearest})"),
                        None => path,
                    }),
                }
            }
        }
        _ => {}
    }
}

/// A known key that is there as well is not what was meant.
fn nearest<'a>(
    key: &str,
    known: impl Iterator<Item = &'a str>,
    given: &serde_json::Map<String, Value>,
) -> Option<&'a str> {
    let scored = known
        .filter(|name| !given.contains_key(*name))
        .map(|name| (strsim::normalized_damerau_levenshtein(key, name), name));
    scored.filter(|(score, _)| *score >= SIMILAR).max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, name)| name)
}
