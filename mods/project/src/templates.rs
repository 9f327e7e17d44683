//! The templates in the config.

use modhost_sdk::{Error, Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Projects;

pub const LIST: &str = "project.template.list";

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.answer(LIST, list);
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Configured {
    /// The template's id if absent.
    name: Option<String>,
    description: Option<String>,
    /// The groups whose agents are members of each project started from it.
    agent_groups: Option<Vec<String>>,
    /// Instructions that the members are given when such a project starts.
    context: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Template {
    pub template_id: String,
    name: String,
    description: String,
    pub agent_groups: Vec<String>,
    pub context: String,
}

/// Lists the templates that a project can be started from.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTemplates {}

#[derive(Serialize, JsonSchema)]
struct Templates {
    /// In order of id.
    templates: Vec<Template>,
}

impl Template {
    fn new((id, configured): (&String, &Option<Configured>)) -> Self {
        let configured = configured.clone().unwrap_or_default();
        Self {
            template_id: id.clone(),
            name: configured.name.unwrap_or_else(|| id.clone()),
            description: configured.description.unwrap_or_default(),
            agent_groups: configured.agent_groups.unwrap_or_default(),
            context: configured.context.unwrap_or_default(),
        }
    }
}

impl Projects {
    pub fn template(&self, id: &str) -> Result<Template> {
        let found = self.project_templates.as_ref().and_then(|templates| templates.get_key_value(id));
        found.map(Template::new).ok_or_else(|| Error::not_found("Template not found"))
    }
}

fn list(config: &Projects, _: &Event, _: ListTemplates) -> Result<Templates> {
    Ok(Templates { templates: config.project_templates.iter().flatten().map(Template::new).collect() })
}
