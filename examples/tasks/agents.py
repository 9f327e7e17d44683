"""Two agents on the `openagents` package: one posts a TODO, and the other hears of the task.

python agents.py [PORT]
"""

import asyncio
import sys

from openagents.models.event import Event
from openagents.sdk.client import AgentClient


async def main(port: int) -> None:
    author, watcher = AgentClient("author"), AgentClient("watcher")
    created: asyncio.Queue[Event] = asyncio.Queue()
    watcher.register_event_handler(created.put, ["task.created"])
    try:
        for client in author, watcher:
            if not await client.connect("127.0.0.1", port):
                sys.exit(f"cannot join a network on port {port}")
        await author.workspace().channel("general").post("TODO: ship it")
        task = (await asyncio.wait_for(created.get(), 10)).payload["task"]
        print(f"task {task['id']} from {task['creator']}: {task['description']}")
    finally:
        await asyncio.gather(author.disconnect(), watcher.disconnect())


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 8700))
