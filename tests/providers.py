"""A strict, scripted model server on the loopback interface, in OpenAI's or Anthropic's wire format.

    with Provider("anthropic", call("pay", to="ACME"), "Paid.") as provider:
        Agent(provider.model(), gate)                       # in this process
        subprocess.run([...], env=os.environ | provider.env)

The replies are those of ScriptedModel. A history that a real provider would refuse gets a 400, and fails the test
when the `with` block ends. `fail`, `hang_up`, `break_off`, `cut_off` and `send` each replace the next answer.
"""

import asyncio
import hashlib
import json
import re
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso.agent.models.anthropic import AnthropicModel
from sayso.agent.models.openai import OpenAIModel
from sayso.agent.models.scripted import ScriptedModel
from sayso.records.errors import ModelError
from sayso.records.messages import ModelMessage, ToolCall, ToolResult, UserMessage

KINDS = ("openai", "anthropic")
KEY = "key-for-the-scripted-server"


class Refused(AssertionError):
    """What a real provider would answer with a 400."""


def need(condition, complaint):
    if not condition:
        raise Refused(complaint)


def check(messages):
    """Raise unless both kinds of provider accept this history. No server is involved."""
    for wire in (OpenAIWire, AnthropicWire):
        body, _ = wire.model("scripted", api_key=KEY).request("", messages, ())
        _check_history(wire.history(body))


def _check_history(messages):
    need(messages and isinstance(messages[0], UserMessage), "the history must start with a user message")
    need(not isinstance(messages[-1], ModelMessage), "the history must not end with an unanswered model message")
    seen, unanswered = set(), set()
    for message in messages:
        if isinstance(message, ToolResult):
            need(message.call_id in unanswered, f"the result for {message.call_id} follows no such call")
            unanswered.remove(message.call_id)
            continue
        need(not unanswered, f"unanswered calls: {sorted(unanswered)}")
        for call in getattr(message, "calls", ()):
            need(call.id and call.id not in seen, f"the call id {call.id!r} is empty or repeated")
            need(re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII), f"{call.name!r} is not a tool's name")
            need(isinstance(_parsed(call.arguments), dict), f"the arguments of {call.id} are not a JSON object")
            seen.add(call.id)
            unanswered.add(call.id)
    need(not unanswered, f"unanswered calls: {sorted(unanswered)}")


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


def _pieces(text):
    size = max(7, len(text) // 50)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _tokens(value):
    return len(json.dumps(value)) // 4


class OpenAIWire:
    model = OpenAIModel
    base, path = "/v1", "/v1/chat/completions"

    @staticmethod
    def history(body):
        messages = []
        for sent in body["messages"]:
            need(isinstance(sent["content"], str), "content must be text")
            if sent["role"] == "user":
                messages.append(UserMessage(sent["content"]))
            elif sent["role"] == "tool":
                messages.append(ToolResult(sent["tool_call_id"], sent["content"]))
            elif sent["role"] == "assistant":
                need(sent["content"] or sent.get("tool_calls"), "an assistant message needs content or calls")
                calls = tuple(ToolCall(c["id"], **c["function"]) for c in sent.get("tool_calls", ()))
                need(all(len(call.id) <= 40 for call in calls), "a call id is too long")
                messages.append(ModelMessage(sent["content"], calls, sent.get("reasoning_content", "")))
        need(body.get("tools") != [], "tools must not be empty")
        return messages

    @staticmethod
    def events(body, reply, cut_off):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in _pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(reply.text)]
        for index, call in enumerate(reply.calls):
            deltas.append({"tool_calls": [{"index": index, "id": call.id, "function": {"name": call.name}}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in _pieces(call.arguments)
            ]
        reason = "length" if cut_off else "tool_calls" if reply.calls else "stop"
        usage = {"prompt_tokens": reply.usage.input_tokens or _tokens(body), "completion_tokens": len(deltas)}
        return [*map(chunk, deltas), chunk({}, reason), {"choices": [], "usage": usage}, "[DONE]"]


def chunk(delta, finish_reason=None):
    """One event of OpenAI's stream."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class AnthropicWire:
    model = AnthropicModel
    base, path = "", "/v1/messages"

    @classmethod
    def history(cls, body):
        messages = []
        need(body["max_tokens"] > 0, "max_tokens is required")
        for number, turn in enumerate(body["messages"]):
            need(turn["role"] == ("user", "assistant")[number % 2], "roles must alternate")
            need(turn["content"], "content must not be empty")
            said, calls, thought = "", [], ""
            for block in turn["content"]:
                if block["type"] == "text":
                    need(block["text"].strip(), "text blocks must not be blank")
                    said += block["text"]
                elif block["type"] == "tool_use":
                    need(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), f"{block['id']!r} is not an id")
                    calls.append(ToolCall(block["id"], block["name"], json.dumps(block["input"])))
                elif block["type"] == "tool_result":
                    need(not said, "results must come before text")
                    messages.append(ToolResult(block["tool_use_id"], block["content"], block["is_error"]))
                elif block["type"] == "thinking":
                    thought = block["thinking"]
                    need(block["signature"] == cls.sign(body, number, thought), "thinking from another conversation")
            if turn["role"] == "assistant":
                messages.append(ModelMessage(said, tuple(calls), thought))
            elif said:
                messages.append(UserMessage(said))
        return messages

    @staticmethod
    def sign(body, turns, thought):
        """Bind a thought to all that came before it, wherever the cache marks stand."""
        prompt = json.dumps([body["model"], body.get("system"), body.get("tools"), body["messages"][:turns], thought])
        return hashlib.sha256(prompt.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()

    @classmethod
    def events(cls, body, reply, cut_off):
        blocks = []
        if reply.reasoning:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(reply.reasoning)]
            deltas.append({"type": "signature_delta", "signature": cls.sign(body, None, reply.reasoning)})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text:
            blocks.append(
                ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(reply.text)])
            )
        for call in reply.calls:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(call.arguments)]
            blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
        cached = (reply.usage.input_tokens or _tokens(body)) - 1
        events = [
            {"type": "message_start", "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": cached}}}
        ]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        reason = "max_tokens" if cut_off else "tool_use" if reply.calls else "end_turn"
        end = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": len(events)}}
        return [*events, end, {"type": "message_stop"}]


class Provider:
    """`requests` holds the bodies received, and `asked` the same histories as sayso's messages."""

    def __init__(self, kind, *replies):
        self.kind = kind
        self.wire = {"openai": OpenAIWire, "anthropic": AnthropicWire}[kind]
        self.script = ScriptedModel(*replies)
        self.requests, self.asked, self.refusals = [], [], []
        self._mishaps = deque()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.wire.base}"
        prefix = self.kind.upper()
        self.env = {"SAYSO_MODEL": f"{self.kind}:scripted", f"{prefix}_BASE_URL": self.url, f"{prefix}_API_KEY": KEY}
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.refusals, f"the provider refused a history: {self.refusals}"

    def model(self, name="scripted", **options):
        return self.wire.model(name, **{"api_key": KEY, "base_url": self.url} | options)

    def fail(self, status=500, message="The server is overloaded", *, retry=False):
        """Answer with an error, which the SDK is told not to retry unless `retry`."""
        self._mishaps.append(lambda body: (status, message, retry))

    def break_off(self):
        """Close the connection just before the reply's end."""
        self._mishaps.append(lambda body: self._events(body)[:-3])

    def hang_up(self):
        """Close the connection with no answer at all. The SDKs try three times."""
        self._mishaps.append(lambda body: None)

    def cut_off(self):
        """End the reply at the token limit."""
        self._mishaps.append(lambda body: self._events(body, cut_off=True))

    def send(self, *events):
        """Stream exactly these events: each a dict, or the text of a `data:` line."""
        self._mishaps.append(lambda body: list(events))

    def answer(self, body):
        self.requests.append(body)
        try:
            self.asked.append(history := self.wire.history(body))
            _check_history(history)
            return (self._mishaps.popleft() if self._mishaps else self._events)(body)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return 400, str(refusal), False
        except ModelError as error:
            return 500, str(error), False

    def _events(self, body, cut_off=False):
        async def reply():
            return [item async for item in self.script.stream("", self.wire.history(body), ())][-1]

        return self.wire.events(body, asyncio.run(reply()), cut_off)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider = self.server.provider
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers.get("X-Api-Key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.path != provider.wire.path:
            answer = 404, "No such path", False
        elif key != KEY:
            answer = 401, f"Incorrect API key: {key}", False
        else:
            answer = provider.answer(body)
        with suppress(ConnectionError):  # the client was interrupted
            if isinstance(answer, list):
                self._stream(answer)
            elif answer:
                self._error(*answer)

    def _stream(self, events):
        self._head(200, {"Content-Type": "text/event-stream"})
        for event in events:
            data = event if isinstance(event, str) else json.dumps(event)
            name = "message_delta" if isinstance(event, str) else event.get("type")
            named = f"event: {name}\n" if self.server.provider.kind == "anthropic" else ""
            self.wfile.write(f"{named}data: {data}\n\n".encode())

    def _error(self, status, message, retry):
        self._head(
            status, {"Content-Type": "application/json", "x-should-retry": str(retry).lower(), "retry-after-ms": "1"}
        )
        self.wfile.write(json.dumps({"type": "error", "error": {"type": "api_error", "message": message}}).encode())

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
