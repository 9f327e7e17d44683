//! A form made from a mod's config schema. A field that is left as it was shown changes nothing, so neither a
//! secret, which is never shown, nor a key that the schema does not know is lost.

use maud::{Html, html};
use serde_json::{Map, Value, json};

use crate::config::parse_yaml;
use crate::console::form::Fields;
use crate::console::view::{hidden, items, text, textarea, with_code};
use crate::event::Refusal;
use crate::gateway::identity::Digest;
use crate::gateway::ports::Manifest;
use crate::schema::{Shapes, unquote};
use crate::transport::redacted;

const NESTING: usize = 3;

pub struct ConfigForm {
    config: Map<String, Value>,
    schema: Value,
    settings: Vec<Setting>,
}

struct Setting {
    path: Vec<String>,
    description: String,
    default: String,
    control: Control,
    shown: String,
    /// It has a value, with a secret in it.
    is_hidden: bool,
}

enum Control {
    Line,
    Choice(Vec<String>),
    Yaml,
}

impl ConfigForm {
    pub fn new(manifest: &Manifest, config: Map<String, Value>) -> Self {
        let (schema, whole, mut settings) =
            (manifest.config_schema.clone().unwrap_or_default(), Value::Object(config.clone()), Vec::new());
        gather(&schema, &schema, &[], [&whole, &redacted(&whole)], &mut settings);
        Self { config, schema, settings }
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    pub fn fields(&self) -> Html {
        html! {
            (hidden(&[("shown", &self.digest())]))
            @for (number, Setting { path, description, default, control, shown, is_hidden }) in self.settings.iter().enumerate() {
                @let (name, hint) = (format!("setting{number}"), if *is_hidden { "set, and not shown; leave it empty to keep it" } else { default });
                label.field.setting {
                    span { code { (path.join(".")) } small { (with_code(description)) } }
                    @match control {
                        Control::Line => input name=(name) value=(shown) placeholder=(hint) autocomplete="off";,
                        Control::Yaml => div { (textarea(&name, shown.lines().count().clamp(1, 12) as u8, shown)) small { @if *is_hidden { (hint) } @else { "YAML or JSON" } } },
                        Control::Choice(choices) => select name=(name) {
                            option value="" { "not set" }
                            @for choice in choices { option selected[choice == shown] { (choice) } }
                        },
                    }
                }
            }
        }
    }

    /// Of all that decides which fields there are, and what they show.
    fn digest(&self) -> String {
        let settings = self.settings.iter().map(|setting| (&setting.path, &setting.shown));
        Digest::of(json!(settings.collect::<Vec<_>>()).to_string()).to_string()
    }

    pub fn apply(self, fields: &Fields) -> Result<Map<String, Value>, Refusal> {
        if fields.text("shown") != self.digest() {
            return Err(Refusal::conflict("the mod or its config has changed since this page was opened: reload it"));
        }
        let mut config = Value::Object(self.config);
        for (number, Setting { path, control, shown, .. }) in self.settings.iter().enumerate() {
            let (typed, Some((key, parents))) = (fields.text(&format!("setting{number}")), path.split_last()) else {
                continue;
            };
            if typed == shown {
                continue;
            }
            let parent = parents.iter().fold(&mut config, |value, key| {
                value[key] = Value::Object(value[key].as_object().cloned().unwrap_or_default());
                &mut value[key]
            });
            match control {
                _ if typed.trim().is_empty() => _ = parent.as_object_mut().map(|parent| parent.shift_remove(key)),
                Control::Yaml => {
                    parent[key] = parse_yaml(typed.as_bytes(), &path.join("."))
                        .map_err(|error| Refusal::invalid(error.to_string()))?
                }
                _ => parent[key] = typed.into(),
            }
            // An empty section can mean "on, with its defaults".
            for depth in (1..path.len()).rev() {
                let above = path[..depth - 1].iter().fold(&mut config, |value, key| &mut value[key]);
                if let Some(above) =
                    above.as_object_mut().filter(|above| above.get(&path[depth - 1]) == Some(&json!({})))
                {
                    above.shift_remove(&path[depth - 1]);
                }
            }
        }
        unquote(&mut config, &self.schema);
        Ok(config.as_object().cloned().unwrap_or_default())
    }
}

/// `values` are the config's at this path, whole and without its secrets.
fn gather(schema: &Value, root: &Value, path: &[String], [value, visible]: [&Value; 2], settings: &mut Vec<Setting>) {
    let shapes = Shapes::of(schema, root);
    if shapes.properties().next().is_some() && path.len() < NESTING && !shapes.allows("array") {
        let (mut properties, required) =
            (shapes.properties().collect::<Vec<_>>(), shapes.keyword("required").map(items));
        properties.sort_by_key(|(key, _)| !required.is_some_and(|required| required.iter().any(|each| each == *key)));
        for (key, schema) in properties {
            gather(schema, root, &[path, std::slice::from_ref(key)].concat(), [&value[key], &visible[key]], settings);
        }
        return;
    }
    if path.is_empty() {
        return;
    }
    let (is_hidden, is_plain) = (value != visible, !shapes.allows("array") && !shapes.allows("object"));
    let shown = match visible {
        _ if is_hidden => String::new(),
        Value::Array(_) | Value::Object(_) => format!("{visible:#}"),
        _ if is_plain || visible.is_null() => text(visible).into(),
        _ => visible.to_string(),
    };
    let choices = if shapes.allows("boolean") {
        vec!["true".into(), "false".into()]
    } else {
        shapes.constants().map(|each| text(each).into()).collect()
    };
    let control = match () {
        _ if !choices.is_empty() && (shown.is_empty() || choices.contains(&shown)) => Control::Choice(choices),
        _ if is_plain && !shown.contains('\n') && !visible.is_array() && !visible.is_object() => Control::Line,
        _ => Control::Yaml,
    };
    let shown =
        if matches!(control, Control::Yaml) && visible.is_string() && !is_hidden { visible.to_string() } else { shown };
    let [description, default] =
        ["description", "default"].map(|keyword| shapes.keyword(keyword).map(text).unwrap_or_default().into());
    settings.push(Setting { path: path.into(), description, default, control, shown, is_hidden });
}
