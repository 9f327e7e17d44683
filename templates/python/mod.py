from dataclasses import dataclass

from modhost import BaseMod, Event, Invalid, Network, answer


@dataclass
class Hello:
    name: str


@dataclass
class Greeting:
    text: str
    visits: int


class Mod(BaseMod):
    name = "greeter"
    description = "Greets whoever says hello, and counts their visits"
    emits = {"greeter.greeted": Greeting}

    async def on_load(self, network: Network) -> None:
        self.greeting = self.config.get("greeting", "Hello")
        # What a handler leaves in an attribute is still there after a reload or a restart.
        self.visits: dict[str, int] = {}

    @answer("greeter.hello")
    async def greet(self, event: Event, hello: Hello) -> Greeting:
        if not hello.name:
            raise Invalid("name: must not be empty")
        visits = self.visits[event.agent_id] = self.visits.get(event.agent_id, 0) + 1
        greeting = Greeting(f"{self.greeting}, {hello.name}!", visits)
        await self.emit_event(event_name="greeter.greeted", payload=greeting)
        return greeting
