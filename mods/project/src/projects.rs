//! Projects and their index.

use modhost_sdk::directory::Agent;
use modhost_sdk::index::{Ordered, View};
use modhost_sdk::{Cell, Error, Result, Table, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::members;

const LAST_NUMBER: Cell<u64> = Cell::new("last_number");
const RUNNING: Cell<u64> = Cell::new("running");
/// By number, which is the order of creation.
const PROJECTS: Table<u64, Project> = Table::new("project");
const NUMBERS: Table<String, u64> = Table::new("number");
/// Numbers, by status and group.
const OF_GROUP: Ordered<u64> = Ordered::new("of_group");
/// Numbers, by status, named member and team. A team is a project's `agent_groups` as JSON. Split in this way,
/// the projects that an agent has through its group as well can be left out, so that none counts twice.
const OF_AGENT: Ordered<u64> = Ordered::new("of_agent");
/// The teams that each agent has in `OF_AGENT`, which are as few as the templates.
const TEAMS: Table<(String, String), ()> = Table::new("team");

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Completed,
    Stopped,
}

impl Status {
    pub const ALL: [Self; 3] = [Self::Running, Self::Completed, Self::Stopped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Stopped => "stopped",
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub project_id: String,
    pub name: String,
    pub goal: String,
    pub template_id: String,
    pub status: Status,
    pub initiator_agent_id: String,
    pub collaborators: Vec<String>,
    /// The template's, when the project started.
    pub agent_groups: Vec<String>,
    /// Unix seconds.
    pub created_timestamp: u64,
    /// The same as `created_timestamp`.
    pub started_timestamp: u64,
    /// When it was completed or stopped, in Unix seconds.
    pub completed_timestamp: Option<u64>,
    /// What was said on completing it.
    pub summary: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Project {
    pub number: u64,
    pub record: Record,
    pub context: String,
}

pub fn running() -> Result<u64> {
    Ok(RUNNING.get()?.unwrap_or(0))
}

/// The numbers of the projects in which an agent is a member.
pub fn numbers(agent: &Agent, status: Status) -> Result<View<u64>> {
    let mut view = OF_GROUP.view(&[status.name(), &agent.group])?;
    for row in TEAMS.under((&agent.id,)) {
        let ((_, team), ()) = row?;
        if !json::parse::<Vec<String>>(&team)?.contains(&agent.group) {
            view = view.and(OF_AGENT.view(&[status.name(), &agent.id, &team])?);
        }
    }
    Ok(view)
}

impl Project {
    pub fn start(record: Record, context: String) -> Result<Self> {
        let project = Self { number: LAST_NUMBER.increment()?, record, context };
        let team = project.team()?;
        members::named(&project.record).try_for_each(|agent| TEAMS.put((agent, &team), &()))?;
        project.change_index(Ordered::insert)?;
        NUMBERS.put(&project.record.project_id, &project.number)?;
        PROJECTS.put(project.number, &project)?;
        RUNNING.increment()?;
        Ok(project)
    }

    pub fn numbered(number: u64) -> Result<Self> {
        PROJECTS.get(number)?.ok_or_else(|| Error::internal(format!("the project numbered {number} is missing")))
    }

    /// Refuses a sender that is not a member. Also gives the sender's id.
    pub fn open(id: &str) -> Result<(Self, String)> {
        let sender = members::sender()?;
        let project = Self::numbered(NUMBERS.get(id)?.ok_or_else(|| Error::not_found("Project not found"))?)?;
        members::admit(&project.record, &sender)?;
        Ok((project, sender.id))
    }

    pub fn end(&mut self, status: Status, at: u64, summary: Option<String>) -> Result {
        if self.record.status != Status::Running {
            return Err(Error::conflict(format!("Project is already {}", self.record.status.name())));
        }
        self.change_index(Ordered::remove)?;
        (self.record.status, self.record.completed_timestamp, self.record.summary) = (status, Some(at), summary);
        self.change_index(Ordered::insert)?;
        RUNNING.set(&(running()? - 1))?;
        PROJECTS.put(self.number, self)
    }

    fn team(&self) -> Result<String> {
        json::to_string(&self.record.agent_groups)
    }

    fn change_index(&self, change: fn(&Ordered<u64>, &[&str], u64) -> Result) -> Result {
        let (status, team) = (self.record.status.name(), self.team()?);
        self.record.agent_groups.iter().try_for_each(|group| change(&OF_GROUP, &[status, group], self.number))?;
        members::named(&self.record).try_for_each(|agent| change(&OF_AGENT, &[status, agent, &team], self.number))
    }
}
