"""Discord's gateway and REST API, as far as the bridge uses them."""

import itertools
import json
import threading
import time
from contextlib import ExitStack, suppress

from websockets.exceptions import ConnectionClosed

from web import WebServer, socket_server

TOKEN = "discord-test-token"
BOT = "999"


class Discord(WebServer):
    """`greetings` has each Identify and Resume. A route takes two messages, and then none for 0.4 s."""

    def __init__(self):
        super().__init__()
        self.stack, self.lock, self.ids = ExitStack(), threading.Lock(), itertools.count(100)
        self.gateway = self.stack.enter_context(socket_server(self.converse))
        self.socket_of_bot, self.session, self.dispatched, self.acknowledges = None, None, [], True
        self.greetings, self.beats, self.sent, self.refused, self.trouble, self.bucket = [], [], [], 0, [], (0, 0)

    def __exit__(self, *error):
        if self.socket_of_bot:
            self.socket_of_bot.close()
        self.stack.close()
        super().__exit__(*error)

    def write(self, user, text, channel="7000", guild=None, bot=False):
        mentions = [{"id": BOT}] if f"<@{BOT}>" in text else []
        message = {
            "id": str(next(self.ids)),
            "author": {"id": user, "bot": bot},
            "channel_id": channel,
            "content": text,
            "mentions": mentions,
        }
        self.dispatch("MESSAGE_CREATE", message | ({"guild_id": guild} if guild else {}))
        return message["id"]

    def dispatch(self, kind, data):
        with self.lock:
            self.dispatched.append({"op": 0, "t": kind, "s": len(self.dispatched) + 1, "d": data})
            self.tell(self.dispatched[-1])

    def tell(self, frame):
        with suppress(ConnectionClosed):
            self.socket_of_bot.send(json.dumps(frame))

    def converse(self, socket):
        assert socket.request.path.endswith("?v=10&encoding=json")
        socket.send(json.dumps({"op": 10, "d": {"heartbeat_interval": 300}}))
        with suppress(ConnectionClosed):
            for frame in map(json.loads, socket):
                if frame["op"] == 1:
                    self.beats.append(frame["d"])
                    if self.acknowledges:
                        socket.send(json.dumps({"op": 11}))
                elif frame["d"]["token"] != TOKEN:
                    socket.close(4004)
                else:
                    self.greet(socket, frame)
        if socket.close_code in (1000, 1001):
            self.session = None

    def greet(self, socket, frame):
        if frame["op"] == 2:
            self.socket_of_bot, self.session, self.dispatched = socket, f"session-{next(self.ids)}", []
            self.dispatch("READY", {"session_id": self.session, "resume_gateway_url": f"ws://{self.gateway}/resume", "user": {"id": BOT}})
        elif frame["d"]["session_id"] != self.session or not socket.request.path.startswith("/resume"):
            socket.send(json.dumps({"op": 9, "d": False}))
        else:
            with self.lock:
                self.socket_of_bot = socket
                for missed in self.dispatched[frame["d"]["seq"] :]:
                    self.tell(missed)
            self.dispatch("RESUMED", {})
        self.greetings.append({2: "identify", 6: "resume"}[frame["op"]])

    def respond(self, exchange):
        if exchange.headers["authorization"] != f"Bot {TOKEN}" or not exchange.headers["user-agent"].startswith("DiscordBot ("):
            return exchange.reply({"message": "401: Unauthorized"}, 401)
        if exchange.path == "/gateway/bot":
            return exchange.reply({"url": f"ws://{self.gateway}"})
        if exchange.path == "/users/@me/channels":
            return exchange.reply({"id": "7" + exchange.json["recipient_id"]})
        if self.trouble:
            return exchange.reply(*self.trouble.pop(0))
        used, reset = self.bucket if time.monotonic() < self.bucket[1] else (0, time.monotonic() + 0.4)
        self.bucket = (used + 1, reset)
        if used >= 2 or len(exchange.json["content"]) > 2000:
            self.refused += 1
            return exchange.reply({"message": "refused", "retry_after": 0.4}, 429 if used >= 2 else 400)
        self.sent.append(exchange.json | {"channel": exchange.path.split("/")[2], "time": exchange.time})
        exchange.reply({"id": "1"}, x_ratelimit_remaining=1 - used, x_ratelimit_reset_after=f"{reset - time.monotonic() + 0.001:.3f}")
