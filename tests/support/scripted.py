"""Drives the `scripted` test mod. See tests/mods/scripted.rs."""

from network import TEST_MODS

SCRIPTED = TEST_MODS / "scripted.wasm"


def scripted(name, config=None, **entry):
    """A network.yaml entry for one copy of the mod."""
    return {"name": name, "path": str(SCRIPTED), "config": {"me": name, **(config or {})}, **entry}


def ask(agent, name, *steps):
    """Runs steps in one copy and returns their results."""
    reply = agent.send("intercept.ask", {name: [*steps, "answer"]}, f"mod:{name}")
    assert reply["success"], reply
    return reply["data"]["results"]


def stored(agent, name, key):
    return ask(agent, name, {"get": key})[0]


def emit(name, to="agent:broadcast", **fields):
    return {"emit": {"name": name, "to": to, **fields}}
