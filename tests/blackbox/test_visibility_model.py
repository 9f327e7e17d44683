"""Random events and membership changes. Every way of reading must agree with a simple model."""

import contextlib
import itertools
import random
from dataclasses import dataclass, field

import pytest

from v1 import Client

GROUPS = {"red": {"metadata": {"permissions": ["review"]}}, "blue": {"metadata": {"permissions": ["deploy"], "agents": ["a0"]}}}
IDS, CHANNELS = [f"a{number}" for number in range(6)], ["one", "two", "never_made"]
LEVELS = ["public", "network", "channel", "direct", "restricted", "mod_only"]
NAMES, PATTERNS = ["test.alpha", "test.beta"], ["*", "test.*", "test.alpha", "other.*"]


@dataclass
class Member:
    """One registration, and what the model says it has been sent."""

    client: Client
    group: str
    patterns: list = field(default_factory=list)
    may_see: list = field(default_factory=list)
    inbox: list = field(default_factory=list)
    polled: list = field(default_factory=list)
    live: tuple = ()


class World:
    def __init__(self, network, seed, streams):
        self.network, self.chance, self.streams = network, random.Random(seed), streams
        self.members, self.channels, self.public, self.numbers = {}, {}, [], itertools.count()
        self.anonymous = Client(network, anonymous=True)

    def step(self):
        agent_id = self.chance.choice(IDS)
        if agent_id not in self.members:
            return self.register(agent_id)
        actions = [self.send, self.join, self.leave, self.subscribe, self.poll, self.unregister]
        return self.chance.choices(actions, [60, 12, 6, 4, 8, 1])[0](self.members[agent_id])

    def register(self, agent_id):
        group = self.chance.choice(["guest", *GROUPS])
        self.members[agent_id] = member = Member(Client(self.network, agent_id, group=group), group, may_see=list(self.public))
        self.listen(member)

    def listen(self, member):
        """Opens streams that go through history and then stay open while more is sent."""
        live = self.streams.enter_context(member.client.socket(max_queue=None))
        live.call("subscribe", id=1, pattern="test.*", after=0)
        member.live = self.streams.enter_context(member.client.stream(pattern="test.*", after=0)), live

    def unregister(self, member):
        self.poll(member)
        assert member.polled == member.inbox
        member.client.send("system.unregister_agent")
        del self.members[member.client.id]
        for members in self.channels.values():
            members.discard(member.client.id)

    def join(self, member):
        channel = self.chance.choice(CHANNELS[:2])
        member.client.send("system.add_channel_member", {"channel_id": channel, "agent_id": member.client.id})
        self.channels.setdefault(channel, set()).add(member.client.id)

    def leave(self, member):
        channel = self.chance.choice(CHANNELS[:2])
        member.client.try_send("system.remove_channel_member", {"channel_id": channel, "agent_id": member.client.id})
        self.channels.get(channel, set()).discard(member.client.id)

    def subscribe(self, member):
        if member.patterns:
            member.client.send("system.unsubscribe_events")
            member.patterns = []
        else:
            member.patterns = self.chance.sample(PATTERNS, 2)
            member.client.send("system.subscribe_events", {"event_patterns": member.patterns})

    def poll(self, member):
        member.polled += [event["payload"]["n"] for event in member.client.poll() if event["event_name"] in NAMES]

    def send(self, sender):
        pick, source = self.chance.choice, sender.client.id
        kind, name = pick(
            [("none", None), ("all", None), ("agent", pick(IDS)), ("channel", pick(CHANNELS)), ("group", pick(["guest", *GROUPS]))]
        )
        target = {"none": None, "all": "agent:broadcast"}.get(kind, f"{kind}:{name}")
        level, event_name, number, named_channel = pick(LEVELS), pick(NAMES), next(self.numbers), pick([None, *CHANNELS])
        allowed = pick([None, self.chance.sample(IDS, 2)]) if level == "restricted" else None
        permission = pick([None, "review", "deploy"]) if level == "restricted" else None
        payload = {"n": number, "channel": named_channel}
        sender.client.send(event_name, payload, target, visibility=level, allowed_agents=allowed, required_permission=permission)

        def is_addressed(agent_id, member):
            metadata = GROUPS.get(name, {}).get("metadata", {})
            return {
                "none": True,
                "all": True,
                "agent": agent_id == name,
                "channel": agent_id in self.channels.get(name, ()),
                "group": member.group == name or agent_id in metadata.get("agents", ()),
            }[kind]

        def is_allowed(agent_id, member):
            is_target = kind == "agent" and agent_id == name
            has_permission = permission in GROUPS.get(member.group, {}).get("metadata", {}).get("permissions", ())
            return {
                "public": True,
                "network": True,
                "channel": agent_id in self.channels.get(name if kind == "channel" else named_channel, ()),
                "direct": is_target,
                "restricted": (agent_id in (allowed or ()) or has_permission) if allowed or permission else is_target,
                "mod_only": False,
            }[level]

        if level == "public" and kind in ("none", "all"):
            self.public.append(number)
        for agent_id, member in self.members.items():
            is_recipient = is_addressed(agent_id, member) and is_allowed(agent_id, member)
            if is_recipient or (agent_id == source and level != "mod_only"):
                member.may_see.append(number)
            wanted = any(event_name.startswith(p[:-1]) if p.endswith("*") else p == event_name for p in member.patterns)
            if is_recipient and (agent_id != source or kind == "agent") and (wanted or (not member.patterns and kind != "none")):
                member.inbox.append(number)

    def check(self):
        # A last public event marks the end, so that a stream with too much in it fails too.
        last = next(self.numbers)
        sender = next(iter(self.members.values()))
        sender.client.send("test.end", {"n": last}, visibility="public")
        self.public.append(last)

        def numbers(events):
            return [event["payload"]["n"] for event in events]

        for member in self.members.values():
            member.may_see.append(last)
            assert numbers(member.client.history("test.*", limit=37)) == member.may_see
            for live in member.live:
                assert numbers(live.take(len(member.may_see))) == member.may_see
            if self.chance.random() < 0.5:
                self.poll(member)
                assert member.polled == member.inbox
        with self.anonymous.stream(after=0) as stream, self.anonymous.socket() as live:
            live.call("subscribe", id=1, after=0)
            count = len(self.public)
            assert numbers(self.anonymous.history()) == numbers(stream.take(count)) == numbers(live.take(count)) == self.public


@pytest.mark.parametrize(("seed", "engine"), [(1, "fjall"), (2, "fjall"), (3, "sled")])
def test_every_way_of_reading_agrees_with_the_model_before_and_after_restarts(own_network, seed, engine):
    network = own_network(agent_groups=GROUPS, storage={"engine": engine})
    with contextlib.ExitStack() as streams:
        world = World(network, seed, streams)
        for _ in range(3):
            for _ in range(500):
                world.step()
            world.check()
            streams.close()
            network.restart()
            for member in world.members.values():
                world.listen(member)
        world.check()
        for member in world.members.values():
            world.poll(member)
            assert member.polled == member.inbox
        assert len(world.public) > 20 and sum(len(member.inbox) for member in world.members.values()) > 20
