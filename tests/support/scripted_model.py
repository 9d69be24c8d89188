"""A model for real coding agents, in the streaming shapes of Anthropic, OpenAI (Responses and Chat) and Gemini.

Usage: scripted_model.py PORT

The newest user text with `@@verb words@@` in it is the script, and each tool result moves it on by one step:

    sh COMMAND        call the agent's shell tool
    tool NAME JSON    call the last tool whose name ends in NAME; MEGABYTE in it stands for that much of a patch
    say TEXT          reply with JSON: every `say` of the conversation in `said`, the script's tool results in `results`
    think TEXT        the same, from 1,000 tokens in (900 cached) and 5,050 out (5,000 of them thinking)
    cut TEXT          reply with TEXT, and stop at the token limit
    blocked -         reply with nothing, and stop for the provider's safety filter
    flaky TEXT        the first time, break off after some words; then reply with TEXT
    tools -           reply with the names of the tools that it is offered
    http STATUS       fail the request

`limit FILE` is no step. While FILE exists, the step after it gets its provider's usage limit, and FILE gets a line.
`when TEXT :: COMMAND` is no step either. A later user text with TEXT in it, and with no script, has COMMAND run.
"""

import json
import re
import sys
import time
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Stop = Literal["done", "cut", "blocked", "broken"]
MARK = re.compile(r"@@(sh|tool|tools|say|think|cut|blocked|flaky|http|limit|when) (.*?)@@", re.DOTALL)
RESETS_IN_SECONDS = 8
has_broken_off: set[str] = set()


class Call(NamedTuple):
    name: str
    namespace: str | None
    arguments: Json


class Tokens(NamedTuple):
    """`cached` is a part of `input`, and `thinking` of `output`."""

    input: int = 1000
    cached: int = 0
    output: int = 50
    thinking: int = 0


class Reply(NamedTuple):
    text: str = ""
    call: Call | None = None
    stop: Stop = "done"
    tokens: Tokens = Tokens()


class Refusal(NamedTuple):
    status: int
    error: Json
    headers: dict[str, str]


class Step(NamedTuple):
    verb: str
    words: str
    limit: Path | None


class Conversation:
    def __init__(self) -> None:
        self.said: list[str] = []
        self.script: list[Step] = []
        self.results: list[str] = []
        self.reactions: dict[str, str] = {}
        self.namespaces: dict[str, str | None] = {}
        self.may_escalate = True

    def add_user_text(self, text: str) -> None:
        marks = MARK.findall(text)
        if not marks:
            marks = [("sh", command) for trigger, command in self.reactions.items() if trigger in text]
        if marks:
            self.script, self.results = [], []
        limit = None
        for verb, words in marks:
            if verb == "limit":
                limit = Path(words)
                continue
            if verb == "when":
                trigger, command = words.split(" :: ", 1)
                self.reactions[trigger] = command
                continue
            self.script.append(Step(verb, words, limit))
            limit = None
            if verb in ("say", "think"):
                self.said.append(words)

    def add_tools(self, tools: list[Json], namespace: str | None = None) -> None:
        for tool in tools:
            if tool.get("type") == "namespace":
                self.add_tools(tool["tools"], tool["name"])
            elif "functionDeclarations" in tool:
                self.add_tools(tool["functionDeclarations"])
            elif "function" in tool:
                self.add_tools([tool["function"]])
            else:
                self.namespaces[tool.get("name") or tool.get("type", "")] = namespace

    def add_message(self, message: Json) -> None:
        if "tools" in message:
            self.add_tools(message["tools"])
        elif "output" in message:
            self.results.append(flat(message["output"]))
        elif message.get("role") == "tool":
            self.results.append(flat(message["content"]))
        elif message.get("role") == "developer" and "<permissions instructions>" in flat(message["content"]):
            # Codex tells its model whether it may ask to leave Codex's own sandbox.
            self.may_escalate = "Approval policy is currently never" not in flat(message["content"])
        elif message.get("role") == "user":
            for part in parts(message.get("content") or message.get("parts")):
                if part.get("type") == "tool_result":
                    self.results.append(flat(part.get("content")))
                elif "functionResponse" in part:
                    self.results.append(json.dumps(part["functionResponse"].get("response")))
                else:
                    self.add_user_text(part.get("text", ""))

    def step(self) -> Step:
        # A request with no tools is an agent's side question, such as what to call the session.
        steps = self.script[len(self.results) :] if self.namespaces else []
        return steps[0] if steps else Step("say", "", None)

    def call(self, step: Step) -> Call | None:
        if step.verb == "sh":
            reason = {"sandbox_permissions": "require_escalated", "justification": "It is in the script."}
            shells: dict[str, Json] = {
                "Bash": {"command": step.words},
                "bash": {"command": step.words, "description": "Runs the script"},
                "run_shell_command": {"command": step.words},
                "exec_command": {"cmd": step.words, "yield_time_ms": 30000} | (reason if self.may_escalate else {}),
            }
            for name, arguments in shells.items():
                if name in self.namespaces:
                    return Call(name, self.namespaces[name], arguments)
        if step.verb == "tool":
            ending, text = step.words.replace("MEGABYTE", ("+" + "x" * 99 + r"\n") * 12_000).split(" ", 1)
            # Codex has tools of its own by the same names, in another namespace.
            fitting = [name for name in self.namespaces if name.endswith(ending)]
            if fitting:
                return Call(fitting[-1], self.namespaces[fitting[-1]], json.loads(text))
        return None

    def reply(self, step: Step) -> Reply:
        if call := self.call(step):
            return Reply(call=call)
        if step.verb == "tools":
            return Reply(json.dumps(list(self.namespaces)))
        if step.verb == "cut":
            return Reply(step.words, stop="cut")
        if step.verb == "blocked":
            return Reply(stop="blocked", tokens=Tokens(output=0))
        if step.verb == "flaky" and step.words not in has_broken_off:
            has_broken_off.add(step.words)
            return Reply("The first try ", stop="broken")
        if step.verb == "flaky":
            return Reply(step.words)
        tokens = Tokens(1000, 900, 5050, 5000) if step.verb == "think" else Tokens()
        return Reply(json.dumps({"said": self.said, "results": self.results}), tokens=tokens)


def parts(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def flat(content: Any) -> str:
    return "".join(part.get("text", "") for part in parts(content))


def read(body: Json) -> Conversation:
    conversation = Conversation()
    conversation.add_tools(body.get("tools") or [])
    for message in body.get("messages") or body.get("contents") or body["input"]:
        conversation.add_message(message)
    return conversation


def messages_events(reply: Reply, model: str, id: str) -> list[Json]:
    stop = {"cut": "max_tokens", "blocked": "refusal"}.get(reply.stop, "end_turn")
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": reply.text}
    if reply.call:
        stop = "tool_use"
        block = {"type": "tool_use", "id": "toolu_" + id, "name": reply.call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.call.arguments)}
    tokens = reply.tokens
    usage = {
        "input_tokens": tokens.input - tokens.cached,
        "cache_read_input_tokens": tokens.cached,
        "output_tokens": tokens.output,
    }
    head = {"type": "message", "id": "msg_" + id, "model": model, "role": "assistant", "content": [], "usage": usage}
    events: list[Json] = [
        {"type": "message_start", "message": head},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
    ]
    if reply.stop == "broken":
        return events
    return events + [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(reply: Reply, _model: str, id: str) -> list[Json]:
    events: list[Json] = [{"type": "response.created", "response": {"id": id}}]
    if reply.call:
        item: Json = {"type": "function_call", "id": "fc_" + id, "call_id": "call_" + id, "name": reply.call.name}
        item["arguments"] = json.dumps(reply.call.arguments)
        if reply.call.namespace:
            item["namespace"] = reply.call.namespace
    else:
        item = {"type": "message", "id": "msg_" + id, "role": "assistant", "content": []}
        events.append({"type": "response.output_item.added", "output_index": 0, "item": item})
        events.append({"type": "response.output_text.delta", "item_id": item["id"], "delta": reply.text})
        item = item | {"content": [{"type": "output_text", "text": reply.text}]}
    if reply.stop == "broken":
        return events
    events.append({"type": "response.output_item.done", "output_index": 0, "item": item})
    tokens = reply.tokens
    usage = {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.thinking},
        "total_tokens": tokens.input + tokens.output,
    }
    if reply.stop == "done":
        return events + [{"type": "response.completed", "response": {"id": id, "usage": usage}}]
    details = {"reason": "max_output_tokens" if reply.stop == "cut" else "content_filter"}
    response = {"id": id, "usage": usage, "status": "incomplete", "incomplete_details": details}
    return events + [{"type": "response.incomplete", "response": response}]


def chat_events(reply: Reply, model: str, id: str) -> list[Json]:
    stop = {"cut": "length", "blocked": "content_filter"}.get(reply.stop, "stop")
    delta: Json = {"role": "assistant", "content": reply.text}
    if reply.call:
        stop = "tool_calls"
        function = {"name": reply.call.name, "arguments": json.dumps(reply.call.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": "call_" + id, "type": "function", "function": function}]
    tokens = reply.tokens
    usage = {
        "prompt_tokens": tokens.input,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens": tokens.output,
        "completion_tokens_details": {"reasoning_tokens": tokens.thinking},
        "total_tokens": tokens.input + tokens.output,
    }
    events: list[Json] = [{"id": id, "model": model, "choices": [{"index": 0, "delta": delta}]}]
    if reply.stop == "broken":
        return events
    end = {"index": 0, "delta": {}, "finish_reason": stop}
    return events + [{"id": id, "model": model, "choices": [end], "usage": usage}]


def gemini_events(reply: Reply, _model: str, _id: str) -> list[Json]:
    part: Json = {"text": reply.text}
    if reply.call:
        part = {"functionCall": {"name": reply.call.name, "args": reply.call.arguments}}
    candidate: Json = {"content": {"role": "model", "parts": [part]}}
    if reply.stop == "broken":
        return [{"candidates": [candidate]}]
    candidate["finishReason"] = {"cut": "MAX_TOKENS", "blocked": "SAFETY"}.get(reply.stop, "STOP")
    tokens = reply.tokens
    usage = {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cached,
        "candidatesTokenCount": tokens.output - tokens.thinking,
        "thoughtsTokenCount": tokens.thinking,
        "totalTokenCount": tokens.input + tokens.output,
    }
    return [{"candidates": [candidate], "usageMetadata": usage}]


def messages_limit() -> Refusal:
    error = {"type": "rate_limit_error", "message": "This request would exceed your account's rate limit."}
    return Refusal(429, error, {"retry-after": str(RESETS_IN_SECONDS)})


def responses_limit() -> Refusal:
    resets_at = int(time.time()) + RESETS_IN_SECONDS
    error = {"type": "usage_limit_reached", "message": "The usage limit has been reached", "resets_at": resets_at}
    return Refusal(429, error, {})


def chat_limit() -> Refusal:
    # OpenCode would sleep for that hour, and tell its client nothing.
    error = {"type": "rate_limit_exceeded", "message": f"Rate limit reached. Try again in {RESETS_IN_SECONDS}s."}
    return Refusal(429, error, {"retry-after": "3600"})


def gemini_limit() -> Refusal:
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded.", "details": [failure]}
    return Refusal(429, error, {})


class Api(NamedTuple):
    events: Callable[[Reply, str, str], list[Json]]
    limit: Callable[[], Refusal]


APIS = {
    "messages": Api(messages_events, messages_limit),
    "responses": Api(responses_events, responses_limit),
    "completions": Api(chat_events, chat_limit),
    "streamGenerateContent": Api(gemini_events, gemini_limit),
}


def plain_refusal(status: int) -> Refusal:
    return Refusal(status, {"type": "invalid_request_error", "code": status, "message": "the script refuses"}, {})


def meets_limit(step: Step) -> bool:
    if not step.limit:
        return False
    try:
        # This mode does not make the file again once a test has removed it.
        with step.limit.open("r+") as file:
            file.seek(0, 2)
            file.write("met\n")
    except FileNotFoundError:
        return False
    return True


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = APIS.get(re.split("[/:]", self.path.split("?")[0])[-1])
        if not api:
            return self.refuse(plain_refusal(404))
        conversation = read(body)
        step = conversation.step()
        if meets_limit(step):
            return self.refuse(api.limit())
        if step.verb == "http":
            return self.refuse(plain_refusal(int(step.words)))
        stream = ""
        for event in api.events(conversation.reply(step), body.get("model", ""), uuid.uuid4().hex):
            if "type" in event:
                stream += f"event: {event['type']}\n"
            stream += f"data: {json.dumps(event)}\n\n"
        self.answer(200, {"content-type": "text/event-stream"}, stream)

    def refuse(self, refusal: Refusal) -> None:
        headers = {"content-type": "application/json"} | refusal.headers
        self.answer(refusal.status, headers, json.dumps({"type": "error", "error": refusal.error}))

    def answer(self, status: int, headers: dict[str, str], text: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
