"""Sessions, feeds, gates, budgets, agent files, traces and the operator."""

import asyncio
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from support import DAY, command_json, delegate, eventually, until_parked

from subagents import (
    App,
    BudgetExhausted,
    ChildFailed,
    EngineError,
    Gate,
    KeyConflictError,
    Limits,
    NotFoundError,
    OwnedError,
    Turn,
)
from subagents.testing import in_memory


async def shout(turn: Turn, text: str) -> str:
    """Repeats its input in capital letters."""
    return text.upper()


async def is_completed(app, id):
    return (await app.operator.status(id)).status == "completed"


async def test_a_host_spawns_waits_and_sends_more(app):
    agent = app.agent(shout)
    async with app:
        session = await app.session("test", labels={"team": "a"})
        first = await session.spawn(agent("one").options(labels={"kind": "x"}, name="first"), key="one")
        assert await session.spawn(agent("one").options(labels={"kind": "x"}, name="first"), key="one") == first
        with pytest.raises(KeyConflictError):
            await session.spawn(agent("other"), key="one")
        await eventually(lambda: is_completed(app, first))
        await session.spawn_all([agent("two").options(key="two"), agent("three").options(after=["two"])])
        assert [child.output async for child in session.endings()] == ["ONE", "TWO", "THREE"]
        await session.send(first, agent("again"))
        assert [child.output for child in (await session.wait(first)).completed] == ["AGAIN"]
        assert (await session.wait([])).completed == []
        assert await session.close(first) == "closed"
        assert [child.status for child in await session.children()] == ["closed", "completed", "completed"]

        assert [root["name"] for root in await app.operator.roots(labels={"team": "a"})] == ["test"]
        assert await app.operator.roots(labels={"team": "b"}) == []
        assert await app.operator.tree("test") == command_json("tree", "test")
        assert (await app.operator.tree("test"))["children"][0]["labels"] == {"kind": "x"}
        assert (await app.operator.status("test/first")).output == "AGAIN"
        assert (await anext(app.operator.events("test", after=1)))["number"] == 2
        assert (await anext(app.operator.watch_tree("test")))["id"] == session.id
        with pytest.raises(NotFoundError):
            await app.operator.tree("no such root")

        id = session.id
        del session
        assert await eventually(lambda: app.operator.prune(older_than=0)) == [id]


async def test_an_answer_from_the_command_line_wakes_a_lead_that_no_session_holds(app):
    done = asyncio.Event()

    @app.agent
    async def lead(turn: Turn) -> None:
        await turn.approve("publish", {"title": "Sky"})
        done.set()

    async with app:
        session = await app.session("test")
        await until_parked(session, await session.spawn(lead()), "ask")
    async with app:
        [ask] = await app.operator.asks("test")
        assert command_json("asks", "test")[0]["subject"] == ask.subject == {"title": "Sky"}
        await asyncio.to_thread(command_json, "answer", "test", str(ask.id), "yes")
        await done.wait()


async def test_a_cancelled_read_of_a_feed_loses_nothing(app):
    agent = app.agent(shout)
    async with app:
        session = await app.session("test")
        ids = await session.spawn_all([agent(str(number)) for number in range(40)])
        seen = []
        for passes in range(10_000):
            reading = asyncio.ensure_future(anext(session.endings(), None))
            for _ in range(passes % 100 * 5):
                await asyncio.sleep(0)
            reading.cancel()
            [ended] = await asyncio.gather(reading, return_exceptions=True)
            if ended is None:
                break
            if not reading.cancelled():
                seen.append(ended.id)
        assert sorted(seen) == sorted(ids)


async def test_activity_comes_at_once_from_a_step_and_is_not_repeated(app):
    is_read = asyncio.Event()

    @app.agent
    async def lead(turn: Turn) -> None:
        async def stream() -> None:
            await asyncio.to_thread(turn.emit, "first")
            await is_read.wait()
            turn.emit("😀" * 5000)
            turn.emit_tool("search", "started")

        turn.progress("planning")
        await turn.step("stream", stream)
        await turn.sleep("night", DAY)
        turn.emit("last")

    async with in_memory(app):
        session = await app.session("test")
        async with session.activity() as activity:
            await session.spawn(lead())
            assert (await anext(activity)).text == "first"
            is_read.set()
            pieces = [await anext(activity) for _ in range(4)]
        assert "".join(piece.text or f"[{piece.tool}]" for piece in pieces) == "😀" * 5000 + "[search]last"
        events = []
        async for event in app.operator.events("test"):
            events.append(event["event"])
            if event["event"] == "ended":
                break
        assert events.count("progressed") == 1


async def test_a_gate_limits_turns_and_a_usage_limit_delays_them():
    app = App("test.db", gates={"api": Gate(at_once=2)})
    inside = []
    most = []
    calls = []

    @app.agent
    async def caller(turn: Turn) -> None:
        async with turn.enter("api"):
            inside.append(1)
            most.append(len(inside))
            await asyncio.sleep(0.02)
            inside.pop()

    @app.agent
    async def translator(turn: Turn) -> int:
        while True:
            async with turn.enter("translation", service=True) as permit:
                calls.append(await turn.now())
                if len(calls) > 1:
                    return (calls[1] - calls[0]).seconds // 60
                permit.limited("no quota", resets_in=600)

    async with in_memory(app):
        session = await app.session("test")
        await session.spawn_all([caller()] * 6)
        assert (await session.wait()).complete
        assert max(most) == 2
        assert await session.delegate(translator()) == 10


async def test_a_budget_stops_calls_and_a_larger_one_carries_on(app):
    calls = []

    @app.agent
    async def lead(turn: Turn) -> None:
        def call_model() -> None:
            calls.append(1)
            turn.record_usage(input_tokens=10, output_tokens=5, cost_usd=1)

        for number in range(4):
            await turn.check_budget()
            await turn.step(f"call {number}", call_model)

    async with app:
        session = await app.session("test", limits=Limits(budget_usd=2))
        id = await session.spawn(lead())
        [child] = (await session.wait()).failed
        assert (child.stop_reason, child.usage.cost_usd, child.usage.input_tokens) == ("budget_exhausted", 2, 20)
        with pytest.raises(BudgetExhausted):
            await session.spawn(lead())
        session = await app.session("test", limits=Limits(budget_usd=10))
        assert (await session.wait(id)).complete
    assert len(calls) == 4


class Count(BaseModel):
    lines: int


async def test_an_agent_file_is_a_child_with_a_type():
    Path("agents").mkdir()
    Path("agents/sh.toml").write_text('description = "Runs its input in a shell"\ncommand = ["sh"]\n')
    app = App("test.db", agent_files="agents")
    shell = app.agent_file("sh", returns=Count)

    @app.agent
    async def lead(turn: Turn) -> list[Count]:
        return await turn.group("count", [shell("echo many"), shell("""sleep 0.1; echo '{"lines": 3}'""")]).first_ok(1)

    async with app:
        assert await delegate(app, lead()) == [Count(lines=3)]
        with pytest.raises(ChildFailed, match="exit status: 3") as raised:
            await delegate(app, shell("exit 3"))
    assert raised.value.type_name is None

    app.agent_file("missing")
    with pytest.raises(EngineError, match='has the name "missing"'):
        await app.__aenter__()


async def test_a_stand_in_replaces_an_agent_in_a_test(app):
    agent = app.agent(shout)

    async def whisper(turn, text):
        return text.lower()

    async with in_memory(app, replace={agent: whisper}):
        assert await delegate(app, agent("Hello")) == "hello"
    assert not Path("test.db").exists()


async def test_a_root_that_another_app_holds_is_refused_by_name(app):
    async with app, App("test.db") as other:
        session = await app.session("test")
        with pytest.raises(OwnedError, match='"test"'):
            await other.session("test")
        assert await session.children() == []


async def test_a_piece_of_work_is_one_trace(app, monkeypatch):
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    child = app.agent(shout)

    @app.agent
    async def lead(turn: Turn) -> str:
        await turn.step("plan", lambda: turn.record_usage(input_tokens=3, output_tokens=4))
        await turn.sleep("night", DAY)
        return await turn.call("shout", child("hello"))

    async with in_memory(app):
        with provider.get_tracer("test").start_as_current_span("request"):
            await delegate(app, lead())

    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
    assert sorted((span.name, span.parent and spans[span.parent.span_id].name) for span in spans.values()) == [
        ("invoke_agent lead", "request"),
        ("invoke_agent lead", "request"),
        ("invoke_agent shout", "invoke_agent lead"),
        ("request", None),
        ("step plan", "invoke_agent lead"),
    ]
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in spans.values() if span.name == "step plan"] == [3]
