//! Tasks and their index.

use modhost_sdk::index::{Ordered, View};
use modhost_sdk::{Cell, Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

const LAST_NUMBER: Cell<u64> = Cell::new("last_number");
/// By number, which is the order of creation.
const TASKS: Table<u64, Task> = Table::new("task");
const NUMBERS: Table<String, u64> = Table::new("number");
/// Numbers, by agent, role and status.
const INDEX: Ordered<u64> = Ordered::new("index");

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Submitted,
    Working,
    Completed,
    Failed,
    Rejected,
    Canceled,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Submitted, Self::Working, Self::Completed, Self::Failed, Self::Rejected, Self::Canceled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Canceled => "canceled",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Submitted | Self::Working)
    }
}

/// What an agent is to a task. It has one role, so no two of its lists overlap.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Delegator,
    Assignee,
    Both,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Delegator => "delegator",
            Self::Assignee => "assignee",
            Self::Both => "both",
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub task_id: String,
    pub delegator_id: String,
    pub assignee_id: String,
    pub description: String,
    pub status: Status,
    pub timeout_seconds: Number,
    /// Unix seconds.
    pub created_at: f64,
}

/// What is large, or grows, is kept in [`crate::history`].
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub number: u64,
    pub summary: Summary,
    pub context_id: String,
    pub completed_at: Option<f64>,
    pub is_timeout: bool,
    pub reports: u64,
    pub report_bytes: usize,
}

/// Unix seconds.
pub fn now() -> f64 {
    modhost_sdk::now() as f64 / 1e6
}

pub fn numbers(agent: &str, role: Role, status: Status) -> Result<View<u64>> {
    INDEX.view(&[agent, role.name(), status.name()])
}

impl Task {
    pub fn create(summary: Summary) -> Result<Self> {
        let task = Self {
            number: LAST_NUMBER.increment()?,
            summary,
            context_id: modhost_sdk::uuid(),
            completed_at: None,
            is_timeout: false,
            reports: 0,
            report_bytes: 0,
        };
        NUMBERS.put(&task.summary.task_id, &task.number)?;
        task.partitions().try_for_each(|partition| INDEX.insert(&partition, task.number))?;
        TASKS.put(task.number, &task)?;
        Ok(task)
    }

    pub fn numbered(number: u64) -> Result<Self> {
        TASKS.get(number)?.ok_or_else(|| Error::internal(format!("the task numbered {number} is missing")))
    }

    /// Also gives the agent's role. To anyone without one, the task does not exist.
    pub fn find(id: &str, agent: &str) -> Result<(Self, Role)> {
        let task = NUMBERS.get(id)?.map(Self::numbered).transpose()?;
        let role = task.iter().flat_map(Self::parties).find(|(party, _)| *party == agent).map(|(_, role)| role);
        task.zip(role).ok_or_else(|| Error::not_found("Task not found"))
    }

    /// Stores the task with this status, and with whatever else has changed in it.
    pub fn save(&mut self, status: Status) -> Result {
        if status != self.summary.status {
            self.partitions().try_for_each(|partition| INDEX.remove(&partition, self.number))?;
            self.summary.status = status;
            self.partitions().try_for_each(|partition| INDEX.insert(&partition, self.number))?;
        }
        TASKS.put(self.number, self)
    }

    fn parties(&self) -> Vec<(&str, Role)> {
        match (&*self.summary.delegator_id, &*self.summary.assignee_id) {
            (delegator, assignee) if delegator == assignee => vec![(delegator, Role::Both)],
            (delegator, assignee) => vec![(delegator, Role::Delegator), (assignee, Role::Assignee)],
        }
    }

    fn partitions(&self) -> impl Iterator<Item = [&str; 3]> {
        self.parties().into_iter().map(|(agent, role)| [agent, role.name(), self.summary.status.name()])
    }
}
