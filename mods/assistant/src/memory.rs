//! What each user has had the assistant keep: facts, which are found by their words, and values by key.

use modhost_sdk::limit::{ID_LENGTH, Limit, QUERY_LENGTH};
use modhost_sdk::{Cell, Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Assistant;
use crate::requests::{Deleted, Offers, Request};
use crate::roles::User;

const FACTS: Table<(String, u64), String> = Table::new("fact");
const LAST_FACT: Cell<u64> = Cell::new("last_fact");
const VALUES: Table<(String, String), String> = Table::new("value");
/// So that listing keys reads no values.
const KEYS: Table<(String, String), ()> = Table::new("key");

/// Of each kind, for one user.
const MOST: Limit = Limit::of(1_000);
const FACT_LENGTH: Limit = Limit::of(1_000);
/// Of all of one user's facts. It bounds the time that ranking takes.
const FACT_BYTES: Limit = Limit::of(100_000);
const VALUE_LENGTH: Limit = Limit::of(20_000);
const RECALLED: usize = 10;

pub fn offer(offers: &mut impl Offers) {
    let request = |tool, event, route, description| Request { tool, event, route, description };
    offers.offer(
        request(
            "remember",
            "assistant.fact.remember",
            "POST facts",
            "Keep a fact about the user for later conversations.",
        ),
        remember,
    );
    offers.offer(
        request("recall", "assistant.fact.recall", "GET facts", "Find kept facts, the best match first."),
        recall,
    );
    offers.offer(request("forget", "assistant.fact.forget", "DELETE facts/{fact_id}", "Delete a kept fact."), forget);
    offers.offer(request("memory_set", "assistant.memory.set", "PUT memory/{key}", "Keep a value under a key."), set);
    offers.offer(request("memory_get", "assistant.memory.get", "GET memory/{key}", "Read the value under a key."), get);
    offers.offer(request("memory_delete", "assistant.memory.delete", "DELETE memory/{key}", "Delete a key."), delete);
    offers
        .offer(request("memory_list", "assistant.memory.list", "GET memory", "List the keys that have values."), list);
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Fact {
    pub fact_id: u64,
    pub fact: String,
}

#[derive(Deserialize, JsonSchema)]
struct Remember {
    /// One fact, in up to 1,000 characters.
    fact: String,
}

#[derive(Deserialize, JsonSchema)]
struct Recall {
    /// Words to look for. With none, every fact is given, the newest first.
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Forget {
    fact_id: u64,
}

#[derive(Serialize, JsonSchema)]
struct Facts {
    facts: Vec<Fact>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Entry {
    key: String,
    /// Up to 20,000 characters.
    value: String,
}

#[derive(Deserialize, JsonSchema)]
struct Keyed {
    key: String,
}

#[derive(Deserialize, JsonSchema)]
struct Prefixed {
    /// Only keys that start with this.
    prefix: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Keys {
    keys: Vec<String>,
}

/// The newest first.
pub fn facts(user: &User) -> Result<Vec<Fact>> {
    FACTS.under((user.key(),)).reversed().map(|row| row.map(|((_, fact_id), fact)| Fact { fact_id, fact })).collect()
}

pub fn keys(user: &User) -> Result<Vec<String>> {
    KEYS.under((user.key(),)).map(|row| row.map(|((_, key), ())| key)).collect()
}

fn remember(_: &Assistant, user: &User, request: Remember) -> Result<Fact> {
    let (fact, known) = (FACT_LENGTH.trimmed("fact", &request.fact)?, facts(user)?);
    let (count, bytes) = (known.len() as u64, known.iter().map(|each| each.fact.len()).sum::<usize>());
    if let Some(same) = known.into_iter().find(|each| each.fact == fact) {
        return Ok(same);
    }
    MOST.check("facts", count + 1)?;
    FACT_BYTES.check("bytes in all facts", (bytes + fact.len()) as u64)?;
    let fact_id = LAST_FACT.increment()?;
    FACTS.put((user.key(), fact_id), &fact).map(|()| Fact { fact_id, fact })
}

fn recall(_: &Assistant, user: &User, Recall { query }: Recall) -> Result<Facts> {
    let Some(query) = query.filter(|query| !query.trim().is_empty()) else { return Ok(Facts { facts: facts(user)? }) };
    QUERY_LENGTH.check_chars("query", &query)?;
    let matching = ranked(facts(user)?, &query).take_while(|(score, _)| *score > 0.0);
    Ok(Facts { facts: matching.take(RECALLED).map(|(_, fact)| fact).collect() })
}

fn forget(_: &Assistant, user: &User, Forget { fact_id }: Forget) -> Result<Deleted> {
    let deleted = FACTS.contains((user.key(), fact_id));
    FACTS.delete((user.key(), fact_id)).map(|()| Deleted { deleted })
}

/// By BM25, and among equals as they were given. A word of four letters or more also matches its longer forms.
pub fn ranked(facts: Vec<Fact>, query: &str) -> impl Iterator<Item = (f64, Fact)> {
    const QUERY_WORDS: usize = 32;
    let words = |text: &str| {
        text.to_lowercase()
            .split(|each: char| !each.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let is_form = |word: &str, of: &str| {
        word == of
            || (word.len().min(of.len()) >= 4 && (word.starts_with(of) || of.starts_with(word)))
            || (!of.is_ascii() && word.contains(of))
    };
    let texts: Vec<_> = facts.iter().map(|fact| words(&fact.fact)).collect();
    let mean_length = texts.iter().map(Vec::len).sum::<usize>().max(1) as f64 / texts.len().max(1) as f64;
    let mut scores = vec![0.0; texts.len()];
    for wanted in words(query).iter().take(QUERY_WORDS) {
        let counts: Vec<_> =
            texts.iter().map(|text| text.iter().filter(|word| is_form(word, wanted)).count() as f64).collect();
        let holding = counts.iter().filter(|count| **count > 0.0).count() as f64;
        let rarity = (1.0 + (texts.len() as f64 - holding + 0.5) / (holding + 0.5)).ln();
        for ((score, count), text) in scores.iter_mut().zip(counts).zip(&texts) {
            *score += rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * text.len() as f64 / mean_length));
        }
    }
    let mut scored: Vec<_> = scores.into_iter().zip(facts).collect();
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter()
}

fn set(_: &Assistant, user: &User, entry: Entry) -> Result<Entry> {
    let key = (user.key(), ID_LENGTH.trimmed("key", &entry.key)?);
    VALUE_LENGTH.check_chars("value", &entry.value)?;
    if !KEYS.contains(&key) {
        MOST.check("keys", keys(user)?.len() as u64 + 1)?;
        KEYS.put(&key, &())?;
    }
    VALUES.put(&key, &entry.value).map(|()| Entry { key: key.1, ..entry })
}

fn get(_: &Assistant, user: &User, Keyed { key }: Keyed) -> Result<Entry> {
    let value = VALUES.get((user.key(), key.trim()))?;
    Ok(Entry { value: value.ok_or_else(|| Error::not_found("there is no value under that key"))?, key })
}

fn delete(_: &Assistant, user: &User, Keyed { key }: Keyed) -> Result<Deleted> {
    let key = (user.key(), ID_LENGTH.trimmed("key", &key)?);
    let deleted = KEYS.contains(&key);
    KEYS.delete(&key).and(VALUES.delete(&key)).map(|()| Deleted { deleted })
}

fn list(_: &Assistant, user: &User, Prefixed { prefix }: Prefixed) -> Result<Keys> {
    Ok(Keys {
        keys: keys(user)?.into_iter().filter(|key| key.starts_with(prefix.as_deref().unwrap_or_default())).collect(),
    })
}
