//! Tasks and their index.

use modhost_sdk::{Cell, Error, Event, Result, Table, Target, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LAST_ID: Cell<u64> = Cell::new("last_id");
const TASKS: Table<u64, Task> = Table::new("task");
/// Scope, status, id. A scope is the set of agents that may see a task: `channel:NAME` or `agent:ID`.
const INDEX: Table<(String, String, u64), ()> = Table::new("index");
/// The channels that have tasks.
const CHANNELS: Table<String, ()> = Table::new("channel");

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    Closed,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closed => "closed",
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub id: u64,
    pub description: String,
    pub creator: String,
    pub status: Status,
    /// Unix seconds.
    pub created_at: u64,
    /// Where it was posted. Without a channel, only its creator sees it.
    pub channel: Option<String>,
    pub assignee: Option<String>,
    /// Unix seconds.
    pub closed_at: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub struct TaskNews {
    pub task: Task,
}

impl Task {
    pub fn create(post: &Event, description: &str) -> Result<Self> {
        let task = Self {
            id: LAST_ID.increment()?,
            description: description.into(),
            creator: post.source().into(),
            status: Status::Open,
            created_at: post.timestamp(),
            channel: if let Target::Channel(name) = post.target() { Some(name.into()) } else { None },
            assignee: None,
            closed_at: None,
        };
        if let Some(channel) = &task.channel {
            CHANNELS.put(channel, &())?;
        }
        task.save()?;
        Ok(task)
    }

    /// A task that the agent may not see does not exist for it.
    pub fn find(id: u64, agent: &str) -> Result<Self> {
        let task = TASKS.get(id)?.filter(|task| task.is_visible_to(agent));
        task.ok_or_else(|| Error::not_found(format!("there is no task {id}")))
    }

    pub fn is_visible_to(&self, agent: &str) -> bool {
        self.channel.as_ref().map_or(self.creator == agent, |channel| directory::is_member(channel, agent))
    }

    pub fn save(&self) -> Result {
        INDEX.put(self.index_key(), &())?;
        TASKS.put(self.id, self)
    }

    pub fn close(&mut self, at: u64) -> Result {
        INDEX.delete(self.index_key())?;
        (self.status, self.closed_at) = (Status::Closed, Some(at));
        self.save()
    }

    fn index_key(&self) -> (String, &str, u64) {
        (scope(self.channel.as_deref(), &self.creator), self.status.name(), self.id)
    }
}

fn scope(channel: Option<&str>, agent: &str) -> String {
    channel.map_or_else(|| format!("agent:{agent}"), |channel| format!("channel:{channel}"))
}

/// The first `count` ids above `after` among the tasks that the agent may see.
pub fn visible_ids(
    agent: &str,
    channel: Option<String>,
    status: Option<Status>,
    after: u64,
    count: usize,
) -> Result<Vec<u64>> {
    let (mut scopes, channels) = match channel {
        Some(channel) => (Vec::new(), vec![channel]),
        None => (vec![scope(None, agent)], CHANNELS.rows().map(|row| Ok(row?.0)).collect::<Result<_>>()?),
    };
    let joined = channels.iter().filter(|channel| directory::is_member(channel, agent));
    scopes.extend(joined.map(|channel| scope(Some(channel), agent)));

    let mut ids = Vec::new();
    for scope in &scopes {
        for status in [Status::Open, Status::Closed].into_iter().filter(|each| status.is_none_or(|only| only == *each))
        {
            // Once the page is full, only ids below its last can still get in.
            let ceiling = ids.get(count - 1).copied().unwrap_or(u64::MAX);
            let key = |id| (scope, status.name(), id);
            let page = INDEX.rows().after(key(after)).before(key(ceiling)).page(count)?;
            ids.extend(page.rows.into_iter().map(|((_, _, id), ())| id));
            ids.sort_unstable();
            ids.truncate(count);
        }
    }
    Ok(ids)
}
