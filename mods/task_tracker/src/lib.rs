//! Turns channel posts that start with `TODO:` into tasks.

mod requests;
mod tasks;

use modhost_sdk::json::{self, Object};
use modhost_sdk::{Event, Load, Manifest, Mod, Result, Target, Visibility, emit};
use requests::{Assign, Close, List};
use schemars::JsonSchema;
use serde::Deserialize;
use tasks::{Task, TaskNews};

modhost_sdk::export!(TaskTracker);

/// The post keeps the rest.
const DESCRIPTION_CHARS: usize = 10_000;
const LIST: &str = "task_tracker.list";
const ASSIGN: &str = "task_tracker.assign";
const CLOSE: &str = "task_tracker.close";

#[derive(Deserialize, JsonSchema)]
struct TaskTracker {
    /// The channel that hears of tasks, in place of the one that each was posted in.
    notify_channel: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Post {
    #[serde(default)]
    content: Content,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Content {
    text: Option<String>,
}

impl Mod for TaskTracker {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.listen("channel.message.posted", Self::spot_todo);
        manifest.answer(LIST, Self::list);
        manifest.answer(ASSIGN, Self::assign);
        manifest.answer(CLOSE, Self::close);
        for name in ["task.created", "task.assigned", "task.closed"] {
            manifest.emits::<TaskNews>(name);
        }
        manifest.tool(
            "list_tracked_tasks",
            "List the tasks made from `TODO:` posts, oldest first.",
            |_, list: List| Ok(emit(LIST, &list)),
        );
        manifest.tool("assign_tracked_task", "Give an open task to a member of its channel.", |_, assign: Assign| {
            Ok(emit(ASSIGN, &assign))
        });
        manifest.tool("close_tracked_task", "Mark an open task as done.", |_, close: Close| Ok(emit(CLOSE, &close)));
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

impl TaskTracker {
    fn spot_todo(&self, event: &Event, post: Post) -> Result {
        let text = post.content.text.unwrap_or_default();
        let Some(description) = text.strip_prefix("TODO:") else { return Ok(()) };
        // `Content` also parses from an array, which is no post.
        let is_post =
            json::parse::<Object>(event.payload())?.get("content").is_some_and(|raw| raw.get().starts_with('{'));
        // A task would outlast an unsaved post.
        if !is_post || !event.saved() {
            return Ok(());
        }
        match (event.visibility(), event.target()) {
            (Visibility::Public | Visibility::Network, _) | (Visibility::Channel, Target::Channel(_)) => {}
            // A task would show the text to more agents than its sender allowed.
            _ => return Ok(()),
        }
        let task = Task::create(event, &description.trim().chars().take(DESCRIPTION_CHARS).collect::<String>())?;
        let target = self.target_for(&task);
        emit("task.created", &TaskNews { task }).to(target).send()
    }

    fn target_for(&self, task: &Task) -> String {
        match (&task.channel, &self.notify_channel) {
            (Some(_), Some(channel)) | (Some(channel), None) => format!("channel:{channel}"),
            (None, _) => task.creator.clone(),
        }
    }
}
