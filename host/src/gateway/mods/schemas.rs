//! Typed channels: the schemas that `network.yaml` and the mods' manifests give to event names.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::RunningMod;
use crate::event::{Code, Event, Json, Name, Refusal};
use crate::gateway::ports::SchemaRole;

#[derive(Default)]
pub struct Schemas {
    /// By event name. Where several describe one name, the one that binds senders most stands.
    pub described: BTreeMap<Name, Described>,
    validators: HashMap<Name, Vec<Validator>>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Described {
    pub role: SchemaRole,
    /// The mod whose manifest has it. Null if `network.yaml` does.
    #[serde(rename = "mod")]
    #[schemars(with = "Option<String>")]
    pub owner: Option<Name>,
    /// A JSON Schema for the payload.
    pub payload: Value,
    /// A JSON Schema for the data of the answer.
    pub answer: Option<Value>,
}

/// References to other files or addresses are refused: nothing is fetched.
pub fn compile_schema(schema: &Value) -> Result<Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| match error.instance_path().as_str() {
        "" => format!("not a valid JSON Schema: {error}"),
        path => format!("not a valid JSON Schema, at {path}: {error}"),
    })
}

impl Schemas {
    pub(super) fn new(filed: &BTreeMap<Name, Value>, mods: &[Arc<RunningMod>]) -> Result<Self, Refusal> {
        let filed = filed.iter().map(|(name, schema)| {
            (name, Described { role: SchemaRole::Declared, owner: None, payload: schema.clone(), answer: None })
        });
        let of_mods = mods.iter().flat_map(|running| {
            running.manifest().events.iter().map(|event| {
                let (payload, answer) = (event.payload.clone(), event.answer.clone());
                (&event.name, Described { role: event.role, owner: Some(running.spec.name.clone()), payload, answer })
            })
        });
        let mut schemas = Self::default();
        for (name, described) in filed.chain(of_mods) {
            if described.role == SchemaRole::Declared {
                let owner = described.owner.as_deref().unwrap_or("network.yaml");
                let validator = compile_schema(&described.payload).map_err(|problem| {
                    Refusal::invalid(format!("the schema that {owner} declares for {name} is {problem}"))
                })?;
                schemas.validators.entry(name.clone()).or_default().push(validator);
            }
            if schemas.described.get(name).is_none_or(|earlier| described.role < earlier.role) {
                schemas.described.insert(name.clone(), described);
            }
        }
        Ok(schemas)
    }

    /// The payload is parsed only if its name is declared.
    pub fn check(&self, event: &Event) -> Result<(), Refusal> {
        let Some(validators) = self.validators.get(&event.name) else { return Ok(()) };
        let payload = event.payload.to_value()?;
        let Some(error) = validators.iter().find_map(|validator| validator.validate(&payload).err()) else {
            return Ok(());
        };
        let path = match error.kind() {
            ValidationErrorKind::Required { property: Value::String(field) } => error.instance_path().join(field),
            ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
                error.instance_path().join(&unexpected[0])
            }
            _ => error.instance_path().clone(),
        };
        // Masked, since the value can be as large as the payload.
        let message =
            format!("{} does not fit its schema at payload{path}: {}", event.name, error.masked_with("the value"));
        let data = Some(Json::of(&json!({ "path": path.as_str() })));
        Err(Refusal { data, ..Refusal::new(Code::SchemaMismatch, message) })
    }
}
