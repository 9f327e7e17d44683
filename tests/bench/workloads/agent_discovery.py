"""The items are registered agents. A write replaces alice's capabilities, and adds no item."""

MOD = "openagents.mods.discovery.agent_discovery"
CONFIG = {}

LANGUAGES = ["en", "fr", "de", "ja", "pt", "hi", "sw"]
SKILLS = ["translate", "summarize", "review", "plan", "search"]


def capabilities(n):
    return {
        "skills": [{"id": SKILLS[n % 5], "tags": ["text"]}],
        "languages": [LANGUAGES[n % 7], LANGUAGES[(n + 1) % 7]],
        "tier": n % 3,
        "team": f"team-{n // 20}",
    }


def registration(n):
    return {"agent_id": f"agent-{n}", "metadata": {"capabilities": capabilities(n)}}


def write(n):
    # Without a team, alice never joins the answer to the search.
    return "discovery.capabilities.set", {"capabilities": capabilities(n) | {"team": None}}


def read(first_reply_data):
    return "discovery.capabilities.get", {"agent_id": "agent-500"}


def listing():
    # OpenAgents ignores `limit` and lists everyone.
    return "discovery.agents.list", {"limit": 50}


def search():
    return "discovery.agents.search", {"filter": {"team": "team-7", "languages": ["en", "fr", "de"]}}
