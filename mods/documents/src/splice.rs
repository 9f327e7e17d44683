//! Saves and edits, each as the replacement of one stretch of text.

use std::ops::Range;

use modhost_sdk::json::Whole;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One change to the text. Positions and lengths count Unicode characters.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    #[serde(rename = "type")]
    kind: Kind,
    /// From 0, the default. A line past the last means the end of the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<Whole>,
    /// From 0, the default. A column past the line's end means its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<Whole>,
    /// What `insert` and `replace` put in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// How much `delete` and `replace` take out. It may cross lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<Whole>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Insert,
    Delete,
    Replace,
}

pub struct Splice<'a> {
    /// Bytes of the old text.
    pub removed: Range<usize>,
    pub inserted: &'a str,
}

impl<'a> Splice<'a> {
    pub fn of(operation: &'a Operation, text: &str) -> Self {
        let line_start: usize = text.split_inclusive('\n').take(count(operation.line)).map(str::len).sum();
        let line = text[line_start..].split('\n').next().unwrap_or_default();
        let start = line_start + bytes_of_first(count(operation.column), line);
        let length = if operation.kind == Kind::Insert { 0 } else { count(operation.length) };
        let inserted = operation.text.as_deref().filter(|_| operation.kind != Kind::Delete).unwrap_or_default();
        Self { removed: start..start + bytes_of_first(length, &text[start..]), inserted }
    }

    /// Leaves the start and end that two texts share alone, so that concurrent edits there keep their places.
    pub fn between(old: &str, new: &'a str) -> Self {
        let head = shared_bytes(old.chars(), new.chars());
        let tail = shared_bytes(old[head..].chars().rev(), new[head..].chars().rev());
        Self { removed: head..old.len() - tail, inserted: &new[head..new.len() - tail] }
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.inserted.is_empty()
    }

    pub fn applied_to(&self, text: &str) -> String {
        [&text[..self.removed.start], self.inserted, &text[self.removed.end..]].concat()
    }
}

fn count(number: Option<Whole>) -> usize {
    usize::try_from(number.unwrap_or_default().0).unwrap_or(usize::MAX)
}

fn bytes_of_first(characters: usize, text: &str) -> usize {
    text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at)
}

fn shared_bytes(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).map(|(shared, _)| shared.len_utf8()).sum()
}
