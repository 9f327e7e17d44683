"""Telegram's Bot API, as far as the bridge uses it."""

import itertools
import threading

from web import WebServer

TOKEN = "123456:telegram-test-token"
BOT = {"id": 999, "is_bot": True, "username": "Test_Bot"}


class Telegram(WebServer):
    """`trouble` has, by method, what the next calls get in place of an answer: a status and a body, or None for a cut connection."""

    def __init__(self):
        super().__init__()
        self.updates, self.sent, self.trouble = [], [], {"getMe": [], "getUpdates": [], "sendMessage": []}
        self.changed, self.ids = threading.Condition(), itertools.count(100)

    def write(self, user, text, chat=None, **fields):
        chat = {"id": chat, "type": "supergroup"} if chat else {"id": user, "type": "private"}
        with self.changed:
            number = next(self.ids)
            self.updates.append(
                {"update_id": number, "message": {"message_id": number, "from": {"id": user}, "chat": chat, "text": text, **fields}}
            )
            self.changed.notify_all()
        return self.updates[-1:]

    def respond(self, exchange):
        token, method = exchange.path.removeprefix("/bot").split("/")
        if token != TOKEN:
            return exchange.reply({"ok": False, "error_code": 401, "description": f"Unauthorized: {token}"}, 401)
        if self.trouble[method]:
            trouble = self.trouble[method].pop(0)
            return trouble and exchange.reply({"ok": False, "error_code": trouble[0], **trouble[1]}, trouble[0])
        request = exchange.json
        if method == "sendMessage":
            if not 1 <= len(request["text"].encode("utf-16-le")) // 2 <= 4096:
                return exchange.reply({"ok": False, "error_code": 400, "description": "Bad Request: message is too long"}, 400)
            self.sent.append(request | {"time": exchange.time})
        exchange.reply({"ok": True, "result": self.poll(request) if method == "getUpdates" else BOT})

    def poll(self, request):
        with self.changed:
            self.updates = [update for update in self.updates if update["update_id"] >= request.get("offset", 0)]
            self.changed.wait_for(lambda: self.updates, request["timeout"])
            return list(self.updates)
