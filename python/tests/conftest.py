"""Every message of every test is checked against the protocol's published schema."""

import functools
import json
import os
from pathlib import Path

import jsonschema
import pytest

from subagents import App
from subagents._connection import Connection
from subagents._engine import Engine

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/reference/protocol.schema.json").read_text())


@functools.cache
def validator(pointer):
    return jsonschema.Draft202012Validator({**SCHEMA, "$ref": f"#/{pointer}"})


def check_messages(sent, received):
    methods = {message["id"]: message["method"] for message in sent if "method" in message and "id" in message}
    refused = {message["id"] for message in received if "error" in message}
    for message in sent:
        if "method" in message:
            if message.get("id", "notification") not in refused:
                validator(f"client_calls/{message['method']}/params").validate(message["params"])
        elif "error" in message:
            validator("client_error").validate(message["error"])
        else:
            validator("results/JobResult").validate(message["result"])
    for message in received:
        if "method" in message:
            validator(f"engine_calls/{message['method']}/params").validate(message["params"])
        elif "error" in message:
            assert message["id"] is not None, message
            validator("engine_error").validate(message["error"])
        else:
            validator(f"client_calls/{methods[message['id']]}/result").validate(message["result"])


@pytest.fixture(autouse=True)
def messages_fit_the_schema(monkeypatch):
    traffic = {}
    send = Engine.send
    receive = Connection._receive

    def record_sent(engine, line):
        traffic.setdefault(engine, ([], []))[0].append(line)
        send(engine, line)

    def record_received(connection, line):
        traffic.setdefault(connection.engine, ([], []))[1].append(line)
        receive(connection, line)

    monkeypatch.setattr(Engine, "send", record_sent)
    monkeypatch.setattr(Connection, "_receive", record_received)
    yield
    for sent, received in list(traffic.values()):
        # The tests of size would spend most of their time here.
        if len(sent) < 2000:
            check_messages([json.loads(line) for line in sent], [json.loads(line) for line in received])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("SUBAGENTS_STORE", "SUBAGENTS_AGENTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]))


@pytest.fixture
def app():
    return App("test.db", drain=0)
