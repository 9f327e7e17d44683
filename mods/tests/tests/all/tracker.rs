use std::time::Duration;

use modhost_test::{Network, json};

#[test]
fn a_todo_becomes_a_task_that_keeps_its_times() {
    let network =
        Network::setup_for("task_tracker").preceded_by(json!({ "name": "workspace.messaging" })).at(5_000).start();
    let (author, reader) = (network.agent("author"), network.agent("reader"));
    let todo = json!({ "content": { "text": "TODO: ship it" } });
    author.to("channel:general").send("channel.message.posted", todo.clone()).unwrap();
    author.to("channel:general").with("save", false.into()).send("channel.message.posted", todo).unwrap();
    assert_eq!(reader.seen("task.*"), network.emitted("task.created"));

    network.advance(Duration::from_secs(60));
    let closed = reader.call_tool("close_tracked_task", json!({ "task_id": 1 })).unwrap();
    assert_eq!([&closed["task"]["created_at"], &closed["task"]["closed_at"]], [5_000, 5_060]);
    assert_eq!(reader.call_tool("close_tracked_task", json!({ "task_id": 2 })).unwrap_err().code, "not_found");
}
