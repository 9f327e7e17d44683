//! Reads a JSON Schema for what it says of a value's shape.

use serde_json::Value;

/// A schema with every one that it refers to or offers as a choice.
pub struct Shapes<'a>(Vec<&'a Value>);

impl<'a> Shapes<'a> {
    pub fn of(schema: &'a Value, root: &'a Value) -> Self {
        let mut shapes = Self(Vec::new());
        shapes.add(schema, root, 0);
        shapes
    }

    fn add(&mut self, schema: &'a Value, root: &'a Value, depth: usize) {
        // A mod's schema can refer to itself.
        if depth > 8 || self.0.len() > 256 {
            return;
        }
        self.0.push(schema);
        let referred = schema.get("$ref").and_then(|reference| root.pointer(reference.as_str()?.strip_prefix('#')?));
        let choices =
            ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema.get(keyword)?.as_array()).flatten();
        choices.chain(referred).for_each(|next| self.add(next, root, depth + 1));
    }

    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.0.iter().find_map(|shape| shape.get(name)).filter(|schema| **schema != false)
    }

    pub fn properties(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.0.iter().filter_map(|shape| shape.get("properties")?.as_object()).flatten()
    }

    pub fn field(&self, key: &str) -> Option<&'a Value> {
        self.properties()
            .find(|(name, _)| *name == key)
            .map(|(_, schema)| schema)
            .or(self.keyword("additionalProperties"))
    }

    /// The values that it lists by name.
    pub fn constants(&self) -> impl Iterator<Item = &'a Value> {
        let listed = |shape: &&'a Value| {
            shape.get("enum").and_then(Value::as_array).into_iter().flatten().chain(shape.get("const"))
        };
        self.0.iter().flat_map(listed).filter(|value| !value.is_null())
    }

    pub fn allows(&self, kind: &str) -> bool {
        let mut types = self.0.iter().filter_map(|shape| shape.get("type"));
        types.any(|types| types == kind || types.as_array().is_some_and(|types| types.iter().any(|each| each == kind)))
    }
}

/// Turns text into the number or switch that it spells, wherever the schema takes that and no text.
/// `${NAME}` and a URL's query give only text.
pub fn unquote(value: &mut Value, schema: &Value) {
    unquote_part(value, schema, schema);
}

fn unquote_part(value: &mut Value, schema: &Value, root: &Value) {
    let shapes = Shapes::of(schema, root);
    match value {
        Value::Array(items) => {
            let Some(schema) = shapes.keyword("items") else { return };
            items.iter_mut().for_each(|item| unquote_part(item, schema, root));
        }
        Value::Object(entries) => {
            for (key, entry) in entries {
                shapes.field(key).into_iter().for_each(|schema| unquote_part(entry, schema, root));
            }
        }
        Value::String(text) if !shapes.allows("string") => {
            // YAML 1.1, which OpenAgents reads, allows 1_000.
            match serde_json::from_str(&text.replace('_', "").to_ascii_lowercase()) {
                Ok(number @ Value::Number(_)) if shapes.allows("integer") || shapes.allows("number") => *value = number,
                Ok(switch @ Value::Bool(_)) if shapes.allows("boolean") => *value = switch,
                _ => {}
            }
        }
        _ => {}
    }
}
