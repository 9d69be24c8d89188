"""`subagents serve`, spoken to without the package."""

import json
import subprocess

import pytest
from conftest import SCHEMA
from support import ENGINE


class Client:
    def __init__(self, process):
        self.process = process

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, method, **params):
        self.send(id=method, method=method, params=params)
        return self.read()

    def start(self):
        assert self.call("initialize", protocol=1, agents=[{"name": "echo", "description": "Echoes"}])["result"]
        return self.call("open", root="test")["result"]["handle"]


@pytest.fixture
def client():
    with subprocess.Popen([ENGINE, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Client(process)
    assert process.returncode == 0


def test_the_published_schema_is_the_engines():
    assert json.loads(subprocess.check_output([ENGINE, "serve", "--schema"])) == SCHEMA


def test_calls_before_initialize_and_other_versions_are_refused(client):
    assert "initialize" in client.call("open", root="test")["error"]["message"]
    assert "speaks protocol 2" in client.call("initialize", protocol=2)["error"]["message"]
    client.start()
    assert "already" in client.call("initialize", protocol=1)["error"]["message"]
    assert client.call("shutdown") == {"jsonrpc": "2.0", "id": "shutdown", "result": None}


def test_a_malformed_or_oversized_message_gets_an_error_and_the_engine_stays_up(client):
    session = client.start()
    call = b'{"jsonrpc":"2.0","id":7,"method":"%s","params":%s}'
    for line, id, code, said in [
        (b"hello", None, -32700, "not JSON"),
        (b'{"method": "\xff"}', None, -32700, "not JSON"),
        (b"[]", None, -32600, "batches"),
        (b"3", None, -32600, "invalid type"),
        (b'{"id": 7, "method": "open"}', 7, -32600, "2.0"),
        (b'{"jsonrpc": "2.0", "id": 7}', 7, -32600, "no method"),
        (b'{"jsonrpc": "2.0", "method": "open", "params": {"root": "a"}}', None, -32600, "give it an id"),
        (call % (b"session.fly", b"{}"), 7, -32601, "session.fly"),
        (call % (b"open", b'{"root": 3}'), 7, -32602, "open.root"),
        (call % (b"open", b'{"root": "a", "limts": {}}'), 7, -32602, "limts"),
        (call % (b"open", b'{"root": ' + b"[" * 9999 + b"]" * 9999 + b"}"), 7, -32602, "recursion"),
        (call % (b"session.list", b"{}"), 7, -32602, "`on`"),
        (call % (b"session.list", b'{"on": 999}'), 7, -32602, "999"),
        (call % (b"yield", b'{"seen": 1}'), 7, -32600, "notification"),
        (call % (b"open", b'{"root": "%s"}' % (b"x" * (128 << 20))), None, -32600, "more than"),
    ]:
        client.write(line)
        response = client.read()
        assert (response["id"], response["error"]["code"]) == (id, code), line[:80]
        assert said in response["error"]["message"]

    client.write(b"\xef\xbb\xbf\r\n\r\n" + call % (b"session.list", b'{"on": %d}' % session) + b"\r")
    assert client.read()["result"] == []


def test_a_client_runs_a_step_and_a_bad_response_fails_only_its_turn(client):
    session = client.start()
    delegate = {"on": session, "child": {"agent": "echo", "input": "hello"}}

    client.send(id=1, method="session.delegate", params=delegate)
    client.send(id=client.read()["id"], result=None)
    assert "cannot read the client's response" in client.read()["error"]["message"]

    client.send(id=2, method="session.delegate", params=delegate)
    run = client.read()
    client.send(id=3, method="turn.step", params={"on": run["id"], "name": "shout"})
    work = client.read()
    assert (work["method"], work["params"]["call"]) == ("work", 3)
    client.send(id=work["id"], result={"value": "HELLO"})
    client.send(method="yield", params={"on": run["id"], "seen": 2})
    assert client.read() == {"jsonrpc": "2.0", "id": 3, "result": "HELLO"}
    client.send(id=run["id"], result={"value": "HELLO!"})
    assert client.read()["result"]["output"] == "HELLO!"
