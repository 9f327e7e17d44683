//! `modhost types`: TypeScript declarations from JSON Schemas.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::client::{Address, print_line};

#[derive(clap::Args)]
pub struct Types {
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    address: Address,
}

impl Types {
    pub fn execute(self) -> Result<()> {
        let reply = self.address.client()?.get("/v1/schemas", None)?;
        let declarations = declarations(reply["schemas"].as_object().context("the server gave no schemas")?);
        match self.output {
            Some(path) => {
                std::fs::write(&path, declarations + "\n").with_context(|| format!("cannot write {}", path.display()))
            }
            None => print_line(declarations),
        }
    }
}

fn declarations(schemas: &Map<String, Value>) -> String {
    let mut aliases = Aliases::default();
    let mut members = |part: &str| -> String {
        let described = schemas.iter().filter(|(_, described)| !described[part].is_null());
        let member = |(name, described): (&String, &Value)| {
            let root = &described[part];
            let mut writer = Writer { root, owner: format!("{name}.{part}"), aliases: &mut aliases };
            format!("{}    {}: {};\n", comment(root, 2), Value::from(name.as_str()), writer.type_of(root, 2))
        };
        described.map(member).collect()
    };
    let (events, answers) = (members("payload"), members("answer"));
    let aliases: String = aliases.bodies.iter().map(|(name, body)| format!("type {name} = {body};\n\n")).collect();
    format!(
        "// Written by `modhost types`. Run it again when the network's mods or schemas change.\n\
         import \"modhost\";\n\n{aliases}declare module \"modhost\" {{\n  interface Events {{\n{events}  }}\n\n  \
         interface Answers {{\n{answers}  }}\n}}"
    )
}

/// A reference becomes a named type, since it may be recursive.
#[derive(Default)]
struct Aliases {
    /// By the schema that holds the reference, and the reference.
    names: BTreeMap<(String, String), String>,
    bodies: BTreeMap<String, String>,
}

struct Writer<'a> {
    root: &'a Value,
    owner: String,
    aliases: &'a mut Aliases,
}

impl Writer<'_> {
    /// A keyword that TypeScript cannot express is left out, so a type is never narrower than its schema.
    fn type_of(&mut self, schema: &Value, depth: usize) -> String {
        if *schema == false {
            return "never".into();
        }
        let mut parts = Vec::new();
        parts.extend(schema["$ref"].as_str().map(|reference| self.alias(reference)));
        let constants = schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice));
        let kinds: Vec<&str> = match &schema["type"] {
            Value::String(kind) => vec![kind],
            Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
            _ if schema.get("properties").or(schema.get("required")).is_some() => vec!["object"],
            _ => Vec::new(),
        };
        match constants {
            Some(constants) => parts.push(union(constants.iter().map(Value::to_string))),
            None if kinds.is_empty() => {}
            None => parts.push(union(kinds.into_iter().map(|kind| self.of_kind(kind, schema, depth)))),
        }
        for choices in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()) {
            parts.push(union(choices.iter().map(|choice| self.type_of(choice, depth))));
        }
        parts.extend(schema["allOf"].as_array().into_iter().flatten().map(|each| self.type_of(each, depth)));
        match &parts[..] {
            [] => "unknown".into(),
            [only] => only.clone(),
            _ => parts.iter().map(|part| format!("({part})")).collect::<Vec<_>>().join(" & "),
        }
    }

    fn of_kind(&mut self, kind: &str, schema: &Value, depth: usize) -> String {
        match kind {
            "integer" | "number" => "number".into(),
            "string" | "boolean" | "null" => kind.into(),
            "array" if schema.get("prefixItems").is_some() => "unknown[]".into(),
            "array" => format!("Array<{}>", self.type_of(&schema["items"], depth)),
            "object" => self.object(schema, depth),
            _ => "unknown".into(),
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> String {
        let indent = "  ".repeat(depth + 1);
        let required: BTreeSet<_> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let properties =
            schema["properties"].as_object().into_iter().flatten().map(|(name, property)| (name.as_str(), property));
        let only_required =
            required.iter().filter(|name| schema["properties"].get(name).is_none()).map(|name| (*name, &Value::Null));
        let mut members = String::new();
        for (name, property) in properties.chain(only_required) {
            let (optional, kind) = (if required.contains(name) { "" } else { "?" }, self.type_of(property, depth + 1));
            members += &format!("{}{indent}{}{optional}: {kind};\n", comment(property, depth + 1), Value::from(name));
        }
        // An index signature also binds the named members, so beside any it can only be `unknown`.
        let others = match &schema["additionalProperties"] {
            _ if schema.get("patternProperties").is_some() => Some("unknown".into()),
            others if members.is_empty() => Some(self.type_of(others, depth + 1)),
            others => (*others != false).then(|| "unknown".into()),
        };
        members.extend(others.map(|others: String| format!("{indent}[key: string]: {others};\n")));
        format!("{{\n{members}{}}}", "  ".repeat(depth))
    }

    fn alias(&mut self, reference: &str) -> String {
        let Some(target) = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer)) else {
            return "unknown".into();
        };
        let key = (self.owner.clone(), reference.to_owned());
        if let Some(name) = self.aliases.names.get(&key) {
            return name.clone();
        }
        let words = [&self.owner, reference.rsplit('/').next().unwrap_or_default()].join(".");
        let words = words.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        while self.aliases.bodies.contains_key(&name) {
            name.push('_');
        }
        self.aliases.names.insert(key, name.clone());
        self.aliases.bodies.insert(name.clone(), String::new());
        let body = self.type_of(target, 0);
        self.aliases.bodies.insert(name.clone(), body);
        name
    }
}

fn union(choices: impl Iterator<Item = String>) -> String {
    Some(choices.collect::<Vec<_>>().join(" | ")).filter(|union| !union.is_empty()).unwrap_or("never".into())
}

fn comment(schema: &Value, depth: usize) -> String {
    let text = schema["description"]
        .as_str()
        .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ").replace("*/", "*\\/"));
    text.map(|text| format!("{}/** {text} */\n", "  ".repeat(depth))).unwrap_or_default()
}
