//! Capabilities and filters as terms, such that a filter matches just those agents that have its terms.

use std::collections::BTreeSet;

use modhost_sdk::{Error, Result, json};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::routing;

const MAX_BYTES: usize = 64 << 10;
const MAX_CAPABILITY_TERMS: usize = 2_000;
const MAX_READABLE_BYTES: usize = 128;

/// One fact about an agent. Short ones are readable, such as `"gpu"/"count"/=2`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(String);

/// What an agent must have: at least one term from each of these sets.
pub type Query = Vec<BTreeSet<Term>>;

impl Term {
    /// What every agent has. It is also where the path to a value starts.
    pub fn anyone() -> Self {
        Self(String::new())
    }

    /// A fact that comes from a rule, and not from one place in the capabilities.
    pub fn derived(rule: &str, value: &str) -> Self {
        Self::anyone().then(&format!("{rule}:{value}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path to a key. As a term, it says that an object is there.
    fn at(&self, key: &str) -> Self {
        self.then(&format!("{}/", Value::from(key)))
    }

    fn equals(&self, value: &Value) -> Self {
        self.then(&format!("={}", canonical(value)))
    }

    fn holds(&self, item: &Value) -> Self {
        self.then(&format!("~{}", canonical(item)))
    }

    fn then(&self, more: &str) -> Self {
        let text = [&self.0, more].concat();
        Self(if text.len() > MAX_READABLE_BYTES { digest(&text) } else { text })
    }
}

/// Stands for a text, in a way that no agent can make collide with another's.
pub fn digest(text: &str) -> String {
    let hash: [u8; 32] = Sha256::digest(text).into();
    format!("#{:032x}", u128::from_be_bytes(std::array::from_fn(|at| hash[at])))
}

/// Refuses capabilities that cannot be searched.
pub fn of_capabilities(capabilities: &RawValue) -> Result<BTreeSet<Term>> {
    let capabilities = parse("capabilities", capabilities)?;
    let mut clauses = Query::new();
    collect(&Term::anyone(), &capabilities, &mut clauses);
    let mut terms: BTreeSet<Term> = clauses.into_iter().flatten().collect();
    let offered = routing::terms(&capabilities);
    if terms.len().max(offered.len()) > MAX_CAPABILITY_TERMS {
        return Err(Error::too_large(format!("capabilities: must hold at most {MAX_CAPABILITY_TERMS} values")));
    }
    terms.extend(offered);
    Ok(terms)
}

pub fn of_filter(filter: &RawValue) -> Result<Query> {
    let mut query = Query::new();
    collect(&Term::anyone(), &parse("filter", filter)?, &mut query);
    Ok(query)
}

fn parse(field: &str, object: &RawValue) -> Result<Map<String, Value>> {
    if object.get().len() > MAX_BYTES {
        return Err(Error::too_large(format!("{field}: must be at most {MAX_BYTES} bytes")));
    }
    json::parse(object.get()).map_err(|error| Error::invalid(format!("{field}: {error}")))
}

/// Adds one set for each value. A list gives a term for each item, of which a filter needs any one.
fn collect(path: &Term, object: &Map<String, Value>, clauses: &mut Query) {
    for (key, value) in object {
        let path = path.at(key);
        match value {
            Value::Array(items) => clauses.push(items.iter().map(|item| path.holds(item)).collect()),
            Value::Object(inner) => {
                collect(&path, inner, clauses);
                clauses.push([path].into());
            }
            plain => clauses.push([path.equals(plain)].into()),
        }
    }
}

/// The one form of all equal values: keys sorted, and `2.0` as `2`.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0);
            let integer = whole.and_then(|float| serde_json::Number::from_i128(float as i128));
            integer.map_or_else(|| value.clone(), Value::Number)
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(object) => {
            let mut sorted: Map<_, _> = object.iter().map(|(key, value)| (key.clone(), canonical(value))).collect();
            sorted.sort_keys();
            sorted.into()
        }
        _ => value.clone(),
    }
}
