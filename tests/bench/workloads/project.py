"""The items are projects. The mod has no search."""

MOD = "openagents.mods.workspace.project"
CONFIG = {
    "max_concurrent_projects": 100_000_000,
    "project_templates": {"research": {"name": "Research", "context": "Gather sources, then write a one-page brief."}},
}


def write(n):
    goal = f"Compare the three offers for region {n} and recommend one, with its risks."
    return "project.start", {"template_id": "research", "name": f"Review {n}", "goal": goal, "collaborators": [f"agent-{n % 100}"]}


def read(first_reply_data):
    return "project.get", {"project_id": first_reply_data["project_id"]}


def listing():
    # OpenAgents ignores `limit` and lists every project.
    return "project.list", {"limit": 50}
