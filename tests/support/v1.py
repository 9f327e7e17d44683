"""A bare client of /v1."""

import json
import uuid

import requests
from websockets.sync.client import connect


class Client:
    """An agent, or with `anonymous` a reader that has no credentials."""

    def __init__(self, network, agent_id=None, *, anonymous=False, secret=None, **registration):
        self.url, self.http = network.url, requests.Session()
        self.id, self.secret = None if anonymous else agent_id or f"agent-{uuid.uuid4().hex[:8]}", secret
        if not anonymous and not secret:
            reply = self.post("/v1/agents", {"agent_id": self.id, **registration})
            assert reply.status_code == 201, reply.text
            self.secret = reply.json()["secret"]
        self.headers = {"Authorization": f"Bearer {self.secret}"} if self.secret else {}
        self.http.headers.update(self.headers)

    def get(self, path, **parameters):
        return self.http.get(self.url + path, params=parameters, timeout=20)

    def post(self, path, body):
        return self.http.post(self.url + path, json=body, timeout=20)

    def try_send(self, name, payload=None, target=None, **fields):
        return self.post("/v1/events", event(name, payload, target, **fields))

    def send(self, name, payload=None, target=None, **fields):
        reply = self.try_send(name, payload, target, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def send_all(self, events):
        reply = self.post("/v1/events", events)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def page(self, **query):
        reply = self.get("/v1/events", **query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def history(self, pattern="*", limit=1000, after=0, **query):
        events, page = [], {"next": after, "has_more": True}
        while page["has_more"]:
            page = self.page(pattern=pattern, limit=limit, after=page["next"], **query)
            events += page["events"]
        return events

    def poll(self):
        return self.get("/api/poll", agent_id=self.id, secret=self.secret).json()["messages"]

    def stream(self, last_event_id=None, **query):
        headers = {**self.headers, "Accept": "text/event-stream"}
        if last_event_id is not None:
            headers["Last-Event-ID"] = str(last_event_id)
        return Stream(requests.get(f"{self.url}/v1/events", params=query, headers=headers, stream=True, timeout=20))

    def socket(self, **options):
        url = self.url.replace("http", "ws") + "/v1/ws"
        return Socket(connect(url, additional_headers=self.headers, max_size=None, proxy=None, close_timeout=0.2, **options))


def event(name, payload=None, target=None, **fields):
    return {"event_name": name, "payload": payload or {}, "target_id": target, **fields}


class Stream:
    """Server-sent events. `last_id` is what a browser would resume from."""

    def __init__(self, response):
        assert response.status_code == 200, response.text
        self.response, self.lines, self.last_id = response, response.iter_lines(chunk_size=4096), None

    def __iter__(self):
        fields = {}
        for line in self.lines:
            if line:
                name, _, value = line.decode().partition(": ")
                fields[name] = value
                continue
            self.last_id = int(fields["id"]) if "id" in fields else self.last_id
            if "data" in fields:
                yield json.loads(fields["data"])
            fields = {}

    def take(self, count):
        events = iter(self)
        return [next(events) for _ in range(count)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.response.close()


class Socket:
    def __init__(self, connection):
        self.opening, self.events = connection, []

    def write(self, kind, **fields):
        self.connection.send(json.dumps({"type": kind, **fields}))

    def read(self):
        return json.loads(self.connection.recv(timeout=20))

    def reply(self):
        """The next frame that is not an event. Events are kept for `take`."""
        while (frame := self.read())["type"] == "event":
            self.events.append(frame)
        return frame

    def call(self, kind, **fields):
        self.write(kind, **fields)
        return self.reply()

    def take_frames(self, count):
        while len(self.events) < count:
            frame = self.read()
            assert frame["type"] == "event", frame
            self.events.append(frame)
        taken, self.events = self.events[:count], self.events[count:]
        return taken

    def take(self, count):
        return [frame["event"] for frame in self.take_frames(count)]

    def __enter__(self):
        self.connection = self.opening.__enter__()
        return self

    def __exit__(self, *error):
        self.opening.__exit__(*error)
