"""Small JSON results in the shared cache. It has no listing and no search."""

import json

MOD = "openagents.mods.core.shared_cache"
CONFIG = {}


def write(n):
    result = {"query": f"weather in city {n}", "temperature": n % 40, "summary": "Cloudy, with rain towards evening. " * 5}
    return "shared_cache.create", {"value": json.dumps(result), "mime_type": "application/json"}


def read(first_reply_data):
    return "shared_cache.get", {"cache_id": first_reply_data["cache_id"]}
