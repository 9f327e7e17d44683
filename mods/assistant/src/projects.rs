//! Projects are named folders of the workspace. A user's current one is the root of the file and shell tools.

use modhost_sdk::limit::{ID_LENGTH, Limit};
use modhost_sdk::{Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Assistant;
use crate::requests::{Nothing, Offers, Request};
use crate::roles::User;
use crate::tools::files::relative;

const PATHS: Table<String, String> = Table::new("project");
const CURRENT: Table<String, String> = Table::new("current_project");
const MOST: Limit = Limit::of(1_000);
/// The whole workspace.
const DEFAULT: &str = "default";

pub const REGISTER: &str = "assistant.project.register";
pub const SWITCH: &str = "assistant.project.switch";

pub fn offer(offers: &mut impl Offers) {
    let request = |tool, event, route, description| Request { tool, event, route, description };
    offers.offer(
        request("project_current", "assistant.project.current", "GET project", "Show the current project."),
        |_, user, Nothing {}| current(user),
    );
    offers.offer(request("project_list", "assistant.project.list", "GET projects", "List the projects."), list);
    offers.offer(
        request("project_switch", SWITCH, "PUT project", "Move the file and shell tools to another project."),
        switch,
    );
    offers.offer(
        request("project_register", REGISTER, "POST projects", "Name a folder of the workspace as a project."),
        register,
    );
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub project_id: String,
    /// From the root of the workspace.
    pub path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Switch {
    project_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    projects: Vec<Project>,
    current: String,
}

fn find(project_id: String) -> Result<Project> {
    let path = PATHS.get(&project_id)?.or((project_id == DEFAULT).then(String::new));
    Ok(Project { path: path.ok_or_else(|| Error::not_found("there is no such project"))?, project_id })
}

pub fn current(user: &User) -> Result<Project> {
    find(CURRENT.get(user.key())?.unwrap_or(DEFAULT.into()))
}

fn list(_: &Assistant, user: &User, _: Nothing) -> Result<Listing> {
    let named = PATHS.rows().map(|row| row.map(|(project_id, path)| Project { project_id, path }));
    Ok(Listing {
        projects: [find(DEFAULT.into())].into_iter().chain(named).collect::<Result<_>>()?,
        current: current(user)?.project_id,
    })
}

fn switch(_: &Assistant, user: &User, Switch { project_id }: Switch) -> Result<Project> {
    let project = find(project_id)?;
    CURRENT.put(user.key(), &project.project_id).map(|()| project)
}

fn register(_: &Assistant, _: &User, project: Project) -> Result<Project> {
    let project = Project {
        project_id: ID_LENGTH.trimmed("project_id", &project.project_id)?,
        path: relative(&project.path)?.to_string_lossy().into(),
    };
    ID_LENGTH.check_chars("path", &project.path)?;
    if project.project_id == DEFAULT {
        return Err(Error::conflict("the project `default` is the whole workspace"));
    }
    MOST.check("projects", PATHS.rows().count() as u64 + 1)?;
    PATHS.put(&project.project_id, &project.path).map(|()| project)
}
