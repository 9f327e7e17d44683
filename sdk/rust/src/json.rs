//! Payloads as JSON.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Error, Result};

/// What a handler can take as its payload, or a mod as its config: any type that derives
/// `Deserialize` and `JsonSchema`, or [`Any`].
pub trait Payload: Sized {
    /// Parses it, or says which field is wrong.
    fn parse(json: &str) -> Result<Self>;
    /// Its JSON Schema, as text.
    fn schema() -> String;
}

impl<T: DeserializeOwned + JsonSchema> Payload for T {
    fn parse(json: &str) -> Result<Self> {
        parse(json)
    }

    fn schema() -> String {
        read_schema::<T>()
    }
}

/// The schema of what parses as a `T`, so with optional fields optional.
pub(crate) fn read_schema<T: JsonSchema>() -> String {
    SchemaGenerator::default().into_root_schema_for::<T>().to_value().to_string()
}

/// Any payload. It is not parsed, so it costs nothing.
#[derive(Debug, Clone, Copy)]
pub struct Any;

impl Payload for Any {
    fn parse(_: &str) -> Result<Self> {
        Ok(Self)
    }

    fn schema() -> String {
        r#"{"type":"object"}"#.into()
    }
}

/// Parses what a sender wrote. The refusal gives the path of the field that is wrong.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        // Tracking the path is slow, so only a payload that has already failed pays for it.
        let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        let position = format!(" at line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&position, "");
        match again.err().map(|error| error.path().to_string()) {
            Some(path) if path != "." => Error::invalid(format!("{path}: {cause}")),
            _ => Error::invalid(cause),
        }
    })
}

/// Writes a value as JSON text.
pub fn to_string(value: &(impl Serialize + ?Sized)) -> Result<String> {
    serde_json::to_string(value).map_err(unwritable)
}

/// Sets one key of an object that is JSON text, leaving the rest as it was written.
pub fn set(object: &mut String, key: &'static str, value: &(impl Serialize + ?Sized)) -> Result {
    // Only an escape could spell the key in another way. Without either, adding it needs no parsing.
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let has = |part: &str| memchr::memmem::find(object.as_bytes(), part.as_bytes()).is_some();
    let may_have_key = has(key) || (memchr::memchr(b'\\', object.as_bytes()).is_some() && has("\\u00"));
    match object.trim_end().strip_suffix('}').filter(|_| is_plain && !may_have_key) {
        Some(open) => {
            let comma = if open.trim_end().ends_with('{') { "" } else { "," };
            *object = [open, comma, "\"", key, "\":", &to_string(value)?, "}"].concat();
        }
        None => {
            let mut parsed: Object = parse(object)?;
            parsed.0.retain(|(name, _)| name != key);
            let value = to_raw(value)?;
            parsed.0.push((key.into(), &value));
            *object = to_string(&parsed)?;
        }
    }
    Ok(())
}

/// Writes a value as JSON text that can be placed in other JSON as it is.
pub fn to_raw(value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(value).map_err(unwritable)
}

fn unwritable(error: serde_json::Error) -> Error {
    Error::internal(format!("cannot write JSON: {error}"))
}

/// A count that may be written `5` or `5.0`, since some clients send every number as a float.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Number")]
pub struct Whole(pub u64);

impl TryFrom<serde_json::Number> for Whole {
    type Error = String;

    fn try_from(number: serde_json::Number) -> Result<Self, String> {
        const EXACT_FLOATS: std::ops::RangeInclusive<f64> = 0.0..=(1u64 << 53) as f64;
        let from_float = || number.as_f64().filter(|float| float.fract() == 0.0 && EXACT_FLOATS.contains(float));
        let whole = number.as_u64().or_else(|| from_float().map(|float| float as u64));
        whole.map(Self).ok_or_else(|| format!("expected a whole number from 0, not {number}"))
    }
}

impl JsonSchema for Whole {
    fn schema_name() -> Cow<'static, str> {
        u64::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        u64::json_schema(generator)
    }
}

/// An object whose values stay JSON text, for passing on keys that the mod does not know, unharmed.
#[derive(Debug, Clone, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Object<'a> {
    /// The value under a key, as JSON.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| *value)
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        // A bare `Cow` always allocates; this borrows a key that has no escapes.
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Entries;

        impl<'a> Visitor<'a> for Entries {
            type Value = Object<'a>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Object<'a>, M::Error> {
                let mut entries = Vec::with_capacity(8);
                while let Some((Key(key), value)) = map.next_entry()? {
                    entries.push((key, value));
                }
                Ok(Object(entries))
            }
        }

        deserializer.deserialize_map(Entries)
    }
}
