"""A model for real coding agents, in the streaming shapes of Anthropic's Messages and OpenAI's Responses.

Usage: scripted_model.py PORT

The newest user text with `@@verb words@@` in it is the script, and each tool result moves it on by one:
`sh COMMAND`, `tool NAME JSON`, `http STATUS` or `say TEXT`. The last reply is JSON, with every `say` of the
conversation in `said` and the script's tool results in `results`.
"""

import json
import re
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

Json = dict[str, Any]
USAGE = {"input_tokens": 1000, "output_tokens": 50}


class Call(NamedTuple):
    name: str
    namespace: str | None
    arguments: Json


class Conversation:
    def __init__(self) -> None:
        self.said: list[str] = []
        self.script: list[tuple[str, str]] = []
        self.results: list[str] = []
        self.namespaces: dict[str, str | None] = {}

    def add_user_text(self, text: str) -> None:
        if steps := re.findall(r"@@(sh|tool|http|say) (.*?)@@", text, re.DOTALL):
            self.script, self.results = steps, []
            self.said += [words for verb, words in steps if verb == "say"]

    def add_tools(self, tools: list[Json], namespace: str | None = None) -> None:
        for tool in tools:
            if tool.get("type") == "namespace":
                self.add_tools(tool["tools"], tool["name"])
            elif "name" in tool:
                self.namespaces[tool["name"]] = namespace

    def reply(self) -> str | int | Call:
        verb, words = (self.script[len(self.results) :] or [("say", "")])[0]
        if verb == "http":
            return int(words)
        if verb == "sh" and "Bash" in self.namespaces:
            return Call("Bash", None, {"command": words})
        if verb == "sh" and "exec_command" in self.namespaces:
            reason = {"sandbox_permissions": "require_escalated", "justification": "It is in the script."}
            return Call(
                "exec_command", self.namespaces["exec_command"], {"cmd": words, "yield_time_ms": 30000} | reason
            )
        if verb == "tool":
            ending, arguments = words.split(" ", 1)
            # Codex has tools of its own by the same names, in another namespace.
            fitting = [name for name in self.namespaces if name.endswith(ending)]
            if fitting:
                return Call(fitting[-1], self.namespaces[fitting[-1]], json.loads(arguments))
        return json.dumps({"said": self.said, "results": self.results})


def parts(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def flat(content: Any) -> str:
    return "".join(part.get("text", "") for part in parts(content))


def read(body: Json) -> Conversation:
    conversation = Conversation()
    conversation.add_tools(body.get("tools") or [])
    for item in body.get("messages") or body["input"]:
        if "tools" in item:
            conversation.add_tools(item["tools"])
        elif "output" in item:
            conversation.results.append(flat(item["output"]))
        for part in parts(item["content"]) if item.get("role") == "user" else []:
            if part["type"] == "tool_result":
                conversation.results.append(flat(part.get("content")))
            else:
                conversation.add_user_text(part.get("text", ""))
    return conversation


def messages_events(reply: str | Call, model: str, id: str) -> list[tuple[str, Json]]:
    if isinstance(reply, Call):
        stop, block = "tool_use", {"type": "tool_use", "id": "toolu_" + id, "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        stop, block, delta = "end_turn", {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    head = {"type": "message", "id": "msg_" + id, "model": model, "role": "assistant", "content": [], "usage": USAGE}
    return [
        ("message_start", {"message": head}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": stop}, "usage": USAGE}),
        ("message_stop", {}),
    ]


def responses_events(reply: str | Call, _model: str, id: str) -> list[tuple[str, Json]]:
    events: list[tuple[str, Json]] = [("response.created", {"response": {"id": id}})]
    if isinstance(reply, Call):
        item: Json = {"type": "function_call", "id": "fc_" + id, "call_id": "call_" + id, "name": reply.name}
        item |= {"arguments": json.dumps(reply.arguments)} | ({"namespace": reply.namespace} if reply.namespace else {})
    else:
        item = {"type": "message", "id": "msg_" + id, "role": "assistant", "content": []}
        events.append(("response.output_item.added", {"output_index": 0, "item": item}))
        events.append(("response.output_text.delta", {"item_id": item["id"], "delta": reply}))
        item = item | {"content": [{"type": "output_text", "text": reply}]}
    events.append(("response.output_item.done", {"output_index": 0, "item": item}))
    return events + [("response.completed", {"response": {"id": id, "usage": USAGE | {"total_tokens": 1050}}})]


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        shape = {"messages": messages_events, "responses": responses_events}.get(self.path.split("?")[0].split("/")[-1])
        reply = read(body).reply() if shape else 404
        if isinstance(reply, int) or not shape:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": "the script refuses"}}
            return self.answer(int(reply), "application/json", json.dumps(error))
        events = shape(reply, body["model"], uuid.uuid4().hex)
        lines = (f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n" for kind, fields in events)
        self.answer(200, "text/event-stream", "".join(lines))

    def answer(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
