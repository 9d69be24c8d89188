"""Writes a first corpus for each target, from the example agents and the formats' fixtures."""

import functools
import json
import operator
import re
import sqlite3
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BRIEF = {"purpose": "p" * 20, "task": "t" * 40, "deliverable": "d" * 15}
CALLS: dict[str, dict[str, object]] = {
    "spawn_agent": {"agent": "Echo", "task": "a", "name": "first", "timeout_ms": "185", "key": "k"},
    "send_input": {"id": "$", "input": "a", "key": None},
    "wait_agent": {"ids": '["$"]', "mode": "any", "timeout_ms": 120000.0},
    "close_agent": {"id": "first"},
    "list_agents": {"offset": 1},
    "read_output": {"id": "$", "offset": 3},
    "spawn": {"agent_name": "echo", "input": "a"},
    "send": {"agent_id": "parent", "input": "a"},
    "status": {"agent_id": "$"},
    "finish": {"result": {"n": [1.5]}},
    "spawn_echo": {"message": "a"},
    "send_message_to_agent": {"subagentConversationId": "$", "message": "a"},
    "delegate": {"subagent": "echo", "task": "a"},
    "spawn_subagent": {**BRIEF, "tools": ["re*"], "model": ""},
    "check_subagent": {"id": "$", "timeout_ms": 5},
    "message_subagent": {"id": "$", "message": "a"},
}
OUR_KEYS = b"""description = 'Has the keys that the examples lack'
disallowedTools = 'Bash(git:*), Write'
permissions = { allow = ['re*'], ask = [], deny = 'x' }
limits = { max_depth = 2, grace = '1s' }
envelope = { tools = ['*'], models = ['m'], max_alive = 2 }
result_schema = { type = 'object', properties = { n = { type = 'number', minimum = 0.5 } } }
retry = 3
max_steps = 5
replies = 'forward'
"""
CALL = {"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT = {
    "content": [{"type": "text", "text": "a"}],
    "tool_calls": [CALL],
    "reasoning_details": [{"type": "reasoning.text"}],
}
BLOCKS = [
    {"type": "thinking", "signature": "s"},
    {"type": "text", "text": "a"},
    {"type": "tool_use", "id": "a", "input": {}},
]
ITEMS = [
    {"type": "reasoning", "id": "a", "encrypted_content": None},
    {"type": "message", "phase": "commentary", "content": [{"type": "refusal", "refusal": "no", "text": "a"}]},
    {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
]
PARTS_OF_GEMINI = [{"text": "a"}, {"text": "b", "thought": True}, {"functionCall": {"name": "f", "args": {}}}]
STREAMS: list[list[dict[str, object]]] = [
    [
        {
            "choices": [{"delta": CHAT, "message": CHAT, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "cost": 0.5},
        }
    ]
    * 2,
    [
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": 1}},
            "content": BLOCKS,
            "stop_reason": "refusal",
        },
        *({"type": "content_block_start", "content_block": block} for block in BLOCKS),
        {"type": "content_block_delta", "index": 2, "delta": {"text": "a", "partial_json": "{}"}},
        {"type": "content_block_stop", "index": 2},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    ],
    [
        {"type": "response.output_text.delta", "delta": "a"},
        {"type": "response.output_item.done", "item": ITEMS[1]},
        {
            "type": "response.completed",
            "response": {"status": "completed", "output": ITEMS, "usage": {"input_tokens": 1}},
        },
    ],
    [
        {
            "candidates": [{"content": {"parts": PARTS_OF_GEMINI}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1},
        }
    ]
    * 2,
    [{"type": "error", "error": {"code": "429", "message": "try again in 6m0.5s", "retryDelay": "37s"}}],
]
SERVERS = [
    b"postgres://user:p%40ss@[::1]:5432,host:1/db?sslmode=verify-ca&sslrootcert=ca.pem&connect_timeout=3",
    rb"host=host port = 1 password='a \' b' sslmode=no-verify",
    b'{"mcpServers": {"a": {"command": "${env:HOME}/a", "args": ["${B:-b}"], "env": {"KEY": 123456}, "timeout": 5}}}',
    b'{"servers": {"a": {"type": "http", "url": "a?b", "headers": {"Auth": "Bearer c"}, "startup_timeout_sec": 1.5}}}',
]
COMMAND_LINES = [
    "echo $(cat <<  ",
    "a <<'' $(",
    '<<"" ${ ',
    "X=1 sudo git -C . 'push' -f 2>&1 | tail -1 >out && (cd a; cat {b,c} d* <e)",
    "if [[ -f $a ]]; then eval \"$(git `b` ${c:-$((1+2))})\"; fi; for x in ~ $'a'; do sh -c 'git push'; done",
    "f() { case a in b) xargs git <<<$c;; esac; }; while ! x; do cat <(y) <<-END\n$z\nEND\ndone",
    "git commit -m \"$(cat <<'EOF'\na (b)\nEOF\n)\"",
]
TEXT = {"content": {"type": "text", "text": "a \ud83d"}, "messageId": "m", "_meta": {"reset": True, "retry": True}}
TOOL = {
    "toolCallId": "a",
    "kind": "edit",
    "status": "failed",
    "locations": [{"path": "a"}],
    "content": [{"type": "diff", "path": "b", "newText": ""}],
    "rawInput": {"command": ["sh", "-c", "a"], "files": [{"filePath": "c"}], "url": "d"},
}
UPDATES: list[dict[str, object]] = [
    {"sessionUpdate": "agent_message_chunk", **TEXT},
    {"sessionUpdate": "agent_thought_chunk", **TEXT},
    {"sessionUpdate": "tool_call", **TOOL},
    {"sessionUpdate": "plan", "entries": [{"content": "a", "priority": "low", "status": "pending"}]},
    {"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": 1.5, "currency": "USD"}},
]
ACP: list[dict[str, object]] = [{"method": "session/update", "params": {"update": update}} for update in UPDATES]
ACP += [
    {"method": "a", "params": {"message": {"error": "rate_limit", "attempt": 3, "retry_delay_ms": 9000}}},
    {"id": 1, "method": "a", "params": {"sessionId": "s", "toolCall": TOOL, "options": []}},
    {"id": 2, "error": {"code": 429, "message": "usage limit, resets 4:30pm (Europe/Berlin)"}},
    {"id": 2, "result": {"stopReason": "end_turn", "usage": {"totalTokens": 3, "inputTokens": 1, "outputTokens": 2}}},
]
OPENCODE_LOG = b'message="stream error" small=false error.error="Rate limit. Try again in 1h 2 minutes and 3.5s."'
# In the order of `PLACES` in stored_parts.rs.
PARTS = [
    "SELECT marks FROM recent",
    "SELECT rows FROM recent",
    "SELECT summary FROM roots",
    *(f"SELECT body FROM snapshots WHERE part = {part}" for part in range(3)),
]

TASK_LISTS = [
    b"# Plan\n- [ ] Mend the pager\n  It loses a page.\n- [x] Done\n```\n- [ ] code\n```\n1. [ ] Two\n",
    b'[{"number": 4, "title": "One", "body": "Text"}, {"name": "two", "title": "Two", "after": [4], "agent": "a"}]',
    b'{"name": "one", "title": "One"}\n{"title": "Two", "after": "one"}\n',
    b"One\f---\ntitle: Two\nafter: [task0]\nagent: a\n---\nText\f---\nafter: task1\n---\nThree",
]
HUNKS = '@@ -1,2 +1,2 @@ def a():\n \tb = f"{c} \\"" # é\n-/* `${d}` */ <e f=\'g\'>\r\n+"""1.5\n\\ No newline\n'
EXTENSIONS = ["rs", "py", "ts", "js", "go", "c", "java", "rb", "sh", "html", "css", "md", "yaml", "toml", "sql"]


def example_of(schema: Any, protocol: dict[str, Any]) -> Any:
    """A value that fits a part of the protocol's schema, with all its fields."""
    if not isinstance(schema, dict):
        return {"any": [1.5, None]}
    if "$ref" in schema:
        return example_of(functools.reduce(operator.getitem, schema["$ref"].split("/")[1:], protocol), protocol)
    for choices in (schema.get("anyOf"), schema.get("oneOf")):
        if choices:
            return example_of(choices[0], protocol)
    if "properties" in schema:
        return {name: example_of(part, protocol) for name, part in schema["properties"].items()}
    kind = schema.get("type", "string")
    kind = kind if isinstance(kind, str) else kind[0]
    if kind == "array":
        return [example_of(schema["items"], protocol)]
    if kind == "object":
        return {"name": example_of(schema.get("additionalProperties"), protocol)}
    plain = {"string": "01a2c5c8-314f-733a-9031-c9c411cbad9f", "integer": 3, "number": 0.5, "boolean": True}
    return schema.get("const", plain[kind])


def serve_messages() -> list[bytes]:
    protocol = json.loads((HERE / "../docs/reference/protocol.schema.json").read_text())
    messages = [
        {part: example_of(schema, protocol)}
        for part, schema in [("result", protocol["results"]["JobResult"]), ("error", protocol["client_error"])]
    ]
    for name, method in protocol["client_calls"].items():
        messages.append({"method": name, "params": example_of(method["params"], protocol)})
    return [json.dumps({"jsonrpc": "2.0", "id": 1} | message).encode() for message in messages]


def write(target: str, seeds: list[bytes], first: int = 0) -> None:
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds, first):
        (folder / f"seed-{number}").write_bytes(seed)


def history(db: sqlite3.Connection, tree: int) -> bytes:
    pages = db.execute("SELECT body FROM pages WHERE tree = ? ORDER BY first", [tree])
    return re.sub(rb"\t\d+\n", b"\t\n", b"".join(body for (body,) in pages))


agents = [path.read_bytes() for path in sorted((HERE / "../examples/agents").iterdir())]
write("agent_files", [*agents, b"\f".join(agents), OUR_KEYS])
write("tool_arguments", [f"wait_agent\n{name} {json.dumps(call)}".encode() for name, call in CALLS.items()])
write("settings", [b"5,60/1m", b"Edit(docs/**)\tdocs/../a", b"WebFetch(domain:*.a.org)\thttp://b.a.org:1/c"])
write("settings", [f"Bash(git push -f:*)\t{line}".encode() for line in COMMAND_LINES], first=3)
write("acp_messages", ["\n".join(json.dumps({"jsonrpc": "2.0"} | message) for message in ACP).encode(), OPENCODE_LOG])
write("provider_replies", ["\n".join(map(json.dumps, frames)).encode() for frames in STREAMS])
write("server_settings", SERVERS)
write("serve_messages", serve_messages())
write("task_lists", TASK_LISTS)
write("diffs", [f"a.{extension}\n{HUNKS}".encode() for extension in EXTENSIONS])
stores = [
    sqlite3.connect(f"file:{path}?immutable=1", uri=True) for path in sorted(HERE.glob("../tests/fixtures/*.sqlite"))
]
histories = [history(db, tree) for db in stores for (tree,) in db.execute("SELECT tree FROM roots").fetchall()]
write("journal_records", [re.sub(rb"x{300,}", b"x" * 300, records) for records in histories])
parts = [(place, body) for place, query in enumerate(PARTS) for (body,) in stores[-1].execute(query)]
write("stored_parts", [bytes([place]) + body for place, body in parts])
