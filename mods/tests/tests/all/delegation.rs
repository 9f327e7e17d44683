use std::time::Duration;

use modhost_test::{Network, json};

#[test]
fn a_task_times_out_at_its_time_even_after_a_restart_unless_it_is_completed() {
    let network = Network::setup_for("coordination.task_delegation").at(1_000_000).start();
    let (lead, worker) = (network.agent("lead"), network.agent("worker"));
    let delegate = || {
        lead.send(
            "task.delegate",
            json!({ "assignee_id": "worker", "description": "report", "timeout_seconds": 86_400 }),
        )
        .unwrap()
    };
    let (late, done) = (delegate()["task_id"].clone(), delegate()["task_id"].clone());
    worker.send("task.complete", json!({ "task_id": done, "result": {} })).unwrap();

    network.restart();
    network.advance(Duration::from_secs(86_399));
    assert_eq!(network.emitted("task.notification.timeout"), []);
    network.advance(Duration::from_secs(3_600));
    let notices = network.emitted("task.notification.timeout");
    assert!(
        !notices.is_empty()
            && notices.iter().all(|notice| notice.payload["task_id"] == late && notice.timestamp == 1_086_400)
    );
    let status = |id| lead.send("task.get", json!({ "task_id": id })).unwrap()["status"].clone();
    assert_eq!([status(late), status(done)], ["failed", "completed"]);
}
