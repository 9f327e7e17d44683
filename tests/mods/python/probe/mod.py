"""Runs the Python that a test sends it, in a handler or a job, so that one build serves every test."""

import ast
import asyncio
import collections
import datetime
import decimal
import enum
import random
import re
import uuid
from dataclasses import dataclass

import modhost
from modhost import BaseMod, Forbidden, Rewrite, Table, answer, guard, job, listen, on_job_end, on_report, on_timer

COUNTS = Table("counts")
MODULES = {each.__name__: each for each in (asyncio, collections, datetime, decimal, modhost, random, re, uuid)}
Pair = collections.namedtuple("Pair", "left right")


class Colour(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Point:
    x: int
    tags: tuple = ()


@dataclass
class Code:
    code: str


@dataclass
class Settings:
    greeting: str = "Hello"
    on_load: str = ""
    on_restore: str = ""


async def execute(code, **names):
    """Gives the value that the code leaves in `result`."""
    names = globals() | MODULES | names
    if running := eval(compile(code, "<test>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        await running
    return names.get("result")


class Probe(BaseMod):
    config: Settings
    transient = {"cache"}
    declares = {"probe.typed": Code}
    in_class = []

    async def on_load(self, network):
        self.items, self.heard, self.count, self.cache = [], [], 0, {}
        self.greeting, self.word, self.net = self.config.greeting, re.compile(r"\w+"), network
        await network.subscribe("probe.news", self.hear)
        await execute(self.config.on_load, self=self)

    async def on_restore(self):
        await execute(self.config.on_restore, self=self)

    async def on_unload(self):
        self.items.clear()
        self.logger.warning("unloading")

    async def hear(self, event):
        self.heard.append(event.event_name)

    @answer("probe.run", tool="run_python", route="POST run")
    async def run(self, event, request: Code):
        return {"result": await execute(request.code, self=self, event=event)}

    @listen("probe.listen")
    async def overhear(self, event, request: Code):
        await execute(request.code, self=self)

    @answer("probe.ping")
    def ping(self, event):
        return {"from": event.principal}

    @answer("probe.divide")
    def divide(self, event):
        self.items.append("divided")
        return {"share": 1 / event.payload["by"]}

    @answer("probe.csv")
    def read_csv(self, event):
        import csv

        return {"row": next(csv.reader(["a,b"])), "year": datetime.datetime.strptime("2030", "%Y").year}

    @listen("probe.tick")
    async def tick(self, event):
        self.count += 1
        COUNTS[event.source_id] = COUNTS.get(event.source_id, 0) + 1
        await self.emit_event("probe.ticked", {"count": self.count, **event.payload}, save=False)

    @guard("chat.*")
    def review(self, event):
        if event.payload["text"] == "spam":
            raise Forbidden("no spam", {"word": "spam"})
        return Rewrite({"text": event.payload["text"].upper()})

    @on_timer("probe.due")
    def ring(self, event):
        self.heard.append(event.payload)

    @job
    async def work(self, job, code: str):
        return await execute(code, self=self, job=job)

    @on_report("probe.progress")
    def progress(self, event):
        self.count += 1
        return {"count": self.count}

    @on_job_end(work)
    async def ended(self, event, end):
        await self.emit_event("probe.ended", end)
