//! A guard. List it before the mods that it protects.

use modhost_sdk::{Error, Event, Load, Manifest, Mod, Result, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

modhost_sdk::export!(Moderator);

#[derive(Deserialize, JsonSchema)]
struct Moderator {
    /// Words that are replaced by stars.
    #[serde(default)]
    mask: Vec<String>,
    /// Words that get a message refused.
    #[serde(default)]
    reject: Vec<String>,
}

impl Mod for Moderator {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.guard("thread.*", Self::review);
        manifest.guard("channel.message.*", Self::review);
    }

    fn load(mut config: Self, _: Load) -> Result<Self> {
        config.mask.iter_mut().chain(&mut config.reject).for_each(|word| *word = word.to_lowercase());
        Ok(config)
    }
}

impl Moderator {
    fn review(&self, _: &Event, mut payload: Value) -> Result<Verdict> {
        let Some(text) = payload["content"]["text"].as_str() else { return Ok(Verdict::pass()) };
        let is_gap = |each: char| !each.is_alphanumeric();
        let mut clean = String::new();
        for part in text.split_inclusive(is_gap) {
            let word = part.trim_end_matches(is_gap);
            if self.reject.contains(&word.to_lowercase()) {
                return Err(Error::forbidden(format!("the word {word:?} is not allowed here")));
            }
            let is_masked = self.mask.contains(&word.to_lowercase());
            clean += &if is_masked { part.replace(word, &"*".repeat(word.chars().count())) } else { part.into() };
        }
        if clean == text {
            return Ok(Verdict::pass());
        }
        payload["content"]["text"] = clean.into();
        Verdict::rewrite(&payload)
    }
}
