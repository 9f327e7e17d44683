"""The items are posts in one channel. The mod has no search, and no request that reads one message."""

MOD = "openagents.mods.workspace.messaging"
CONFIG = {"default_channels": ["general"]}


def write(n):
    text = f"Build {n} passed on every platform, and is ready for review."
    return "thread.channel_message.post", {"channel": "general", "message_type": "channel_message", "content": {"text": text}}


def listing():
    return "thread.channel_messages.retrieve", {"channel": "general", "limit": 50}
