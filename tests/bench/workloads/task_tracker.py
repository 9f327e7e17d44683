"""The items are alice's open tasks. The mod has no search, and no request that reads one task. OpenAgents lacks it."""

MOD = "task_tracker"
CONFIG = {}


def write(n):
    return "channel.message.posted", {"content": {"text": f"TODO: review the changes in build {n}"}}


def listing():
    return "task_tracker.list", {"status": "open", "limit": 50}
