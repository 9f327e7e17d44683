//! JSON that agents have had a hand in, as a tree that a page can read.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

const VALUES: usize = 200_000;
const PARTS: usize = 10_000;
const DEPTH: usize = 8;

/// A part that is too large for its share, or that no `Value` can hold, such as `1e400`, costs only itself.
pub fn readable(json: &str) -> Value {
    within(json, VALUES, DEPTH)
}

fn within(json: &str, values: usize, depth: usize) -> Value {
    let is_small = !json.trim_start().starts_with(['[', '{']) || json.matches(',').nth(values).is_none();
    if let Some(value) = is_small.then(|| serde_json::from_str(json).ok()).flatten() {
        return value;
    }
    let start = Parts { most: PARTS.min(values), found: Vec::new() };
    let Some(parts) =
        (depth > 0).then(|| serde_json::Deserializer::from_str(json).deserialize_any(start).ok()).flatten()
    else {
        return Value::Null;
    };
    let share = values / parts.len().max(1);
    let parts = parts.into_iter().map(|(key, part)| (key, within(part.get(), share, depth - 1)));
    if json.trim_start().starts_with('[') {
        parts.map(|(_, value)| value).collect()
    } else {
        Value::Object(parts.collect())
    }
}

/// The first items of a list, or fields of an object.
struct Parts<'a> {
    most: usize,
    found: Vec<(String, &'a RawValue)>,
}

impl<'a> Visitor<'a> for Parts<'a> {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self::Value, A::Error> {
        while self.found.len() < self.most
            && let Some(item) = items.next_element()?
        {
            self.found.push((String::new(), item));
        }
        IgnoredAny::deserialize(serde::de::value::SeqAccessDeserializer::new(items)).map(|_| self.found)
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut fields: A) -> Result<Self::Value, A::Error> {
        while self.found.len() < self.most
            && let Some(field) = fields.next_entry()?
        {
            self.found.push(field);
        }
        IgnoredAny::deserialize(serde::de::value::MapAccessDeserializer::new(fields)).map(|_| self.found)
    }
}
