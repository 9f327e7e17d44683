"""Short reports as shared artifacts. The mod has no search."""

MOD = "openagents.mods.workspace.shared_artifact"
CONFIG = {}

LISTED_TYPE = "text/csv"


def write(n):
    # OpenAgents has no pages, so only a filter keeps its list the same size: 50 items, all among the first 1,000.
    mime_type = LISTED_TYPE if n < 1000 and n % 20 == 0 else "text/markdown"
    content = f"# Report {n}\n\n" + "Sales rose in every region but the north, where stock ran out.\n" * 15
    return "shared_artifact.create", {"name": f"Report {n}", "content": content, "mime_type": mime_type}


def read(first_reply_data):
    return "shared_artifact.get", {"artifact_id": first_reply_data["artifact_id"]}


def listing():
    return "shared_artifact.list", {"mime_type": LISTED_TYPE}
