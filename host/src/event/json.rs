use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error as _, IgnoredAny};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Refusal;
use crate::limits;

/// A JSON object, kept as text on one line. It is checked once, on the way in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Json(String);

impl Default for Json {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl Json {
    /// Checks text from a mod. The error finishes a sentence that starts with the text's name.
    pub fn from_mod(text: String) -> Result<Self, String> {
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| format!("is not JSON: {error}"))?;
        Self::from_valid(text, limits::MOD_JSON_DEPTH)
    }

    /// For a value that the host made, which serialises as an object.
    pub fn of(object: &impl Serialize) -> Self {
        Self(serde_json::to_string(object).expect("the host's own values have string keys"))
    }

    fn from_valid(mut text: String, max_depth: usize) -> Result<Self, String> {
        if !text.trim_start().starts_with('{') {
            return Err("must be a JSON object".into());
        }
        let openings = count(&text, *b"{[");
        if openings > max_depth && depth(&text) > max_depth {
            return Err(format!("is nested more than {max_depth} deep"));
        }
        if count(&text, *b"\n\r") > 0 {
            // In valid JSON a raw line break is only ever white space.
            text = text.replace(['\n', '\r'], " ");
        }
        Ok(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As wasmtime's bindings want it.
    pub fn as_string(&self) -> &String {
        &self.0
    }

    /// `None` for `{}`.
    pub fn non_empty(self) -> Option<Self> {
        (self.0 != "{}").then_some(self)
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Refusal> {
        parse_json(self.0.as_bytes())
    }

    pub fn to_value(&self) -> Result<Value, Refusal> {
        self.parse()
    }
}

/// In runs short enough for a byte to count, which the compiler turns into vector instructions.
fn count(text: &str, [one, other]: [u8; 2]) -> usize {
    let in_run = |run: &[u8]| run.iter().fold(0u8, |count, &byte| count + u8::from((byte == one) | (byte == other)));
    text.as_bytes().chunks(224).map(|run| usize::from(in_run(run))).sum()
}

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest) = (0, 0);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                    bytes.next();
                }
            }
            b'{' | b'[' => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    deepest
}

/// Parses what a client sent. The refusal gives the path of the field that is wrong.
pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Refusal> {
    serde_json::from_slice(bytes).map_err(|error| {
        if !error.is_data() {
            return Refusal::invalid(format!("not valid JSON: {error}"));
        }
        // Tracking the path is slow, so only input that has already failed pays for it.
        let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        let cause = error.to_string().replace(&format!(" at line {} column {}", error.line(), error.column()), "");
        match again.err().map(|error| error.path().to_string()) {
            Some(path) if path != "." => Refusal::invalid(format!("{path}: {cause}")),
            _ => Refusal::invalid(cause),
        }
    })
}

/// In JSON it stands as the object itself, and in the log as a string.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serde_json::from_str::<&RawValue>(&self.0).map_err(S::Error::custom)?.serialize(serializer)
        } else {
            serializer.serialize_str(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
            Self::from_valid(text.into(), limits::CLIENT_JSON_DEPTH).map_err(D::Error::custom)
        } else {
            String::deserialize(deserializer).map(Self)
        }
    }
}

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Object".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object" })
    }
}
