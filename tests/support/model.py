"""An OpenAI-compatible server that says what a test scripts, and refuses what the real one refuses."""

import json
import re
import threading
import uuid

from web import WebServer

KEY = "sk-test-0123456789"


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


class Gate:
    """In a script: the stream stops here until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(10)


# In a script: the connection is cut here.
CUT = object()


class Model(WebServer):
    """`script` has an entry for each request: a text, a call, a list of those and of gates, or a function of the exchange.
    With none left it repeats the last message. `asked` has each request, in the form of Chat Completions."""

    def __init__(self):
        super().__init__()
        self.script, self.asked, self.line_end = [], [], "\n"

    def respond(self, exchange):
        request, is_chat = exchange.json, exchange.path == "/v1/chat/completions"
        if exchange.headers["authorization"] != f"Bearer {KEY}":
            return exchange.reply({"error": {"message": f"Incorrect API key: {exchange.headers['authorization']}"}}, 401)
        assert request["stream"] is True and (is_chat or exchange.path == "/v1/responses")
        request = request if is_chat else as_chat(request)
        self.asked.append(request)
        if problem := problem_with(request):
            return exchange.reply({"error": {"message": problem}}, 400)
        entry = self.script.pop(0) if self.script else f"echo: {request['messages'][-1]['content']}"
        if callable(entry):
            return entry(exchange)
        exchange.begin(content_type="text/event-stream", transfer_encoding="chunked")
        self.send(exchange, ": a comment")
        for part in (stream_chat if is_chat else stream_responses)(entry if isinstance(entry, list) else [entry]):
            if part is CUT:
                return
            if isinstance(part, Gate):
                part.reached.set()
                part.opened.wait(30)
            else:
                self.send(exchange, f"data: {part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)}")
        exchange.chunk("")

    def send(self, exchange, line):
        # In two chunks, which may part in the middle of a character.
        whole = (line + 2 * self.line_end).encode()
        exchange.chunk(whole[: len(whole) // 2])
        exchange.chunk(whole[len(whole) // 2 :])

    def tools(self, number=-1):
        return {tool["function"]["name"] for tool in self.asked[number].get("tools", [])}

    def instructions(self, number=-1):
        return self.asked[number]["messages"][0]["content"]

    def said(self, number=-1):
        return [message["content"] for message in self.asked[number]["messages"][1:]]


def problem_with(request):
    unanswered = []
    for message in request["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a tool message must answer a preceding call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "each call must be followed by a tool message"
        else:
            unanswered = [each["id"] for each in message.get("tool_calls", [])]
    functions = [tool["function"] for tool in request.get("tools", [])]
    if request.get("tools") == [] or len(functions) > 128:
        return "tools must have from 1 to 128 items"
    for function in functions:
        if (
            not re.fullmatch(r"[\w-]{1,64}", function["name"])
            or function["parameters"]["type"] != "object"
            or lacks_items(function["parameters"])
        ):
            return f"invalid function {function['name']}"
    return "each call must be followed by a tool message" if unanswered else None


def lacks_items(schema):
    if isinstance(schema, list):
        return any(map(lacks_items, schema))
    return isinstance(schema, dict) and (
        ("array" in schema.get("type", "") and "items" not in schema) or lacks_items(list(schema.values()))
    )


def as_chat(request):
    messages = [{"role": "system", "content": request["instructions"]}]
    for item in request["input"]:
        if item["type"] == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif item["type"] == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"]})
        else:
            messages.append({"role": item["role"], "content": item["content"][0]["text"]})
    tools = {"tools": [{"function": tool} for tool in request["tools"]]} if "tools" in request else {}
    return {"model": request["model"], "messages": messages, "max_completion_tokens": request["max_output_tokens"], **tools}


def stream_chat(parts):
    def chunk(finish_reason=None, **delta):
        return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    calls = 0
    yield chunk(role="assistant", content=None)
    for part in parts:
        if isinstance(part, str):
            yield from (chunk(content=word) for word in re.findall(r"\S*\s*", part) if word)
        elif isinstance(part, dict):
            yield chunk(
                tool_calls=[{"index": calls, "id": f"call_{uuid.uuid4().hex}", "function": {"name": part["name"], "arguments": ""}}]
            )
            for piece in part["arguments"][:5], part["arguments"][5:]:
                yield chunk(tool_calls=[{"index": calls, "function": {"arguments": piece}}])
            calls += 1
        else:
            yield part
    yield chunk("tool_calls" if calls else "stop")
    yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    yield "[DONE]"


def stream_responses(parts):
    yield {"type": "response.created", "response": {"error": None}}
    for index, part in enumerate(parts):
        if isinstance(part, str):
            yield from ({"type": "response.output_text.delta", "delta": word} for word in re.findall(r"\S*\s*", part) if word)
        elif isinstance(part, dict):
            item = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{uuid.uuid4().hex}", **part}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | {"arguments": ""}}
            yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": part["arguments"]}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        else:
            yield part
    yield {"type": "response.completed", "response": {"error": None, "usage": {"input_tokens": 100, "output_tokens": 10}}}
