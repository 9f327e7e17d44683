//! `${NAME}` in `network.yaml`.

use serde_json::Value;

/// Shorter values are no secret, and hiding them would garble every message.
const SHORTEST_HIDDEN: usize = 4;

/// Reads variables from the environment, and remembers their values so as to keep them out of messages.
#[derive(Debug, Default)]
pub struct Expander {
    read: Vec<(String, String)>,
}

impl Expander {
    /// Replaces each `${NAME}`. `$${` stands for a plain `${`.
    pub fn text(&mut self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            let reference = after.split_once('}').filter(|(name, _)| is_variable_name(name));
            rest = match reference {
                _ if before.ends_with('$') => {
                    expanded.push('{');
                    after
                }
                Some((name, after)) => {
                    let value =
                        std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?;
                    expanded += &value;
                    self.read.push((name.into(), value));
                    after
                }
                None => {
                    expanded += "${";
                    after
                }
            };
        }
        Ok(expanded + rest)
    }

    pub fn value(&mut self, mut value: Value) -> Result<Value, String> {
        each_string(&mut value, &mut |text| self.text(text).map(|expanded| *text = expanded))?;
        Ok(value)
    }

    /// Puts `${NAME}` back wherever a value that was read shows in a message.
    pub fn hide(&self, mut message: String) -> String {
        for (name, value) in self.read.iter().filter(|(_, value)| value.len() >= SHORTEST_HIDDEN) {
            // Parsers quote what they refuse with escapes.
            for spelling in [value, &value.escape_debug().to_string().replace("\\'", "'")] {
                message = message.replace(spelling, &format!("${{{name}}}"));
            }
        }
        message
    }
}

/// For a value from someone who may not read the environment: expanding the result gives it back.
pub fn escape(mut value: Value) -> Value {
    let Ok(()) = each_string::<std::convert::Infallible>(&mut value, &mut |text| {
        *text = text.replace("${", "$${");
        Ok(())
    });
    value
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
}

fn each_string<E>(value: &mut Value, change: &mut impl FnMut(&mut String) -> Result<(), E>) -> Result<(), E> {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_string(item, change)),
        Value::Object(entries) => entries.values_mut().try_for_each(|item| each_string(item, change)),
        _ => Ok(()),
    }
}
