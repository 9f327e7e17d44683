"""The items are open tasks. The mod has no search."""

MOD = "openagents.mods.coordination.task_delegation"
CONFIG = {}


def write(n):
    return "task.delegate", {
        "assignee_id": f"agent-{n % 100}",
        "description": f"Summarize report {n} for the weekly review",
        "payload": {"report": n, "language": "en", "max_words": 200},
        "timeout_seconds": 86_400,
    }


def read(first_reply_data):
    return "task.get", {"task_id": first_reply_data["task_id"]}


def listing():
    return "task.list", {"filter": {"status": ["submitted", "working"]}, "limit": 50}
