"""Pydantic AI agents in leads. Most leads here end with `run_again`, so each test also covers a replay."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelHTTPError,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    TextPart,
    ToolCallPart,
    UserError,
)
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.exceptions import FallbackExceptionGroup, ModelRateLimitError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from support import DAY, delegate, eventually, is_alive, lines_of, start_program, until_parked

from subagents import App, ChildFailed, Done, Limits, Refused, Retry, StepFailed, Turn
from subagents.pydantic_ai import SubagentsDurability, _runs, idempotency_key
from subagents.testing import in_memory

AT_ONCE = Retry(3, first_pause=0.001)


def says(text, **fields):
    return ModelResponse([TextPart(text)], **fields)


def durable(respond, **options):
    return Agent(FunctionModel(respond), name="bot", capabilities=[SubagentsDurability(**options)])


def echo_model(calls):
    async def respond(messages, info):
        prompt = messages[-1].parts[-1].content
        calls.append(prompt)
        return says(f"{prompt}!")

    return respond


def tool_model(*tool_calls):
    """Makes these calls at once, and then says what they gave."""

    async def respond(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(name, arguments) for name, arguments in tool_calls])
        return says(" ".join(str(part.content) for part in messages[-1].parts))

    return respond


async def run_again(turn):
    await turn.sleep("run again", DAY)


async def in_each_run(app, code, **options):
    """Gives what `code` returned in a lead's first run, once its second run has returned the same."""
    results = []

    @app.agent(**options)
    async def lead(turn: Turn) -> None:
        results.append(await code(turn))
        await run_again(turn)

    async with in_memory(app):
        await delegate(app, lead())
        usage = (await app.operator.diagnostics("test"))["usage"]
    assert len(results) >= 2
    assert all(result == results[0] for result in results)
    return results[0], usage


async def output_of(agent, prompt="go", **options):
    return (await agent.run(prompt, **options)).output


@pytest.fixture
def step_names(monkeypatch):
    names = []
    real_step = Turn.step

    def step(turn, name, *arguments, **options):
        names.append(name)
        return real_step(turn, name, *arguments, **options)

    monkeypatch.setattr(Turn, "step", step)
    return names


async def test_outside_a_turn_the_agent_runs_as_usual():
    agent = durable(tool_model(("shout", {"text": "a"})))
    agent.tool_plain(name="shout")(lambda text: text.upper())
    assert await output_of(agent) == "A"


async def test_a_killed_lead_repeats_no_saved_call():
    Path("hold").touch()
    with start_program("pydantic_ai_lead.py") as program:
        try:
            engine = int(await asyncio.to_thread(program.stdout.readline))
            await eventually(lambda: any(line.startswith("add") for line in lines_of("log")))
            os.kill(engine, signal.SIGKILL)
        finally:
            program.kill()
    await eventually(lambda: not is_alive(engine))
    Path("hold").unlink()

    with start_program("pydantic_ai_lead.py") as program:
        output, _ = await asyncio.to_thread(program.communicate)
    assert output.splitlines()[1] == "14 3"
    log = sorted(lines_of("log"))
    assert log[0] == log[1]
    assert log[2:] == ["model 1", "model 3", "model 5", "square 1", "square 2", "square 3"]


async def test_parallel_tools_run_at_once_and_keep_their_results(app, step_names):
    agent = durable(tool_model(("count", {}), ("count", {}), ("count", {})))
    all_have_begun = asyncio.Barrier(3)
    calls = []

    @agent.tool_plain
    async def count() -> int:
        calls.append(idempotency_key())
        number = len(calls)
        await all_have_begun.wait()
        await asyncio.sleep(0.06 - number * 0.02)
        return number

    output, _ = await in_each_run(app, lambda turn: output_of(agent))
    assert sorted(output.split()) == ["1", "2", "3"]
    assert len(set(calls)) == len(calls) == 3
    tools = {f"bot:1:1.{number}:tool:count" for number in (1, 2, 3)}
    assert set(step_names) == {"bot:1:1:model", *tools, "bot:1:2:model"}


async def test_runs_one_after_another_and_in_rounds_and_steps(app):
    calls = []
    agent = durable(echo_model(calls))

    async def code(turn):
        async def one_round(number: int, text: str) -> str | Done[str]:
            text = await output_of(agent, text)
            await turn.sleep("pause", DAY)
            return Done(text) if number == 1 else text

        first = await agent.run("a")
        second = await output_of(agent, "a", message_history=first.all_messages())
        in_step = await turn.step("inside", output_of, agent, "b")
        return second, in_step, await turn.repeat("rounds", one_round, "c")

    output, usage = await in_each_run(app, code)
    assert output == ("a!", "b!", "c!!")
    assert calls == ["a", "a", "b", "c", "c!"]
    assert usage["calls"] == 5


async def test_runs_in_tasks_keep_their_results_whatever_their_order(app):
    @dataclass
    class Deps:
        user: str
        seen: list[str]

    agent = durable(tool_model(("user", {})))
    calls = []
    orders = [["ann", "bob", "cy"], ["cy", "bob", "ann"]]

    @agent.tool
    async def user(ctx: RunContext[Deps]) -> str:
        calls.append(ctx.deps.user)
        ctx.deps.seen.append(ctx.deps.user)
        return ctx.deps.user

    async def code(turn):
        order = orders.pop(0)

        async def chain(name):
            await asyncio.sleep(order.index(name) * 0.05)
            deps = Deps(name, [])
            return await output_of(agent, deps=deps) + await output_of(agent, "more", deps=deps)

        return await asyncio.gather(chain("ann"), chain("bob"), chain("cy"))

    output, _ = await in_each_run(app, code)
    assert output == ["annann", "bobbob", "cycy"]
    assert len(calls) == 6


async def test_many_equal_runs_at_once_each_get_their_own_result(app):
    calls = []

    async def respond(messages, info):
        calls.append(None)
        return says(str(len(calls)))

    agent = durable(respond)
    output, _ = await in_each_run(app, lambda turn: asyncio.gather(*(output_of(agent) for _ in range(40))))
    assert len(set(output)) == len(calls) == 40


async def test_a_run_that_loses_a_race_does_not_hold_up_later_runs(app):
    calls = []
    agent = durable(echo_model(calls))

    async def code(turn):
        loser = asyncio.create_task(output_of(agent, "loser"))
        await turn.step("winner", turn.now)
        loser.cancel()
        await asyncio.wait([loser])
        return await asyncio.gather(output_of(agent, "a"), output_of(agent, "b"))

    output, _ = await in_each_run(app, code)
    assert output == ["a!", "b!"]


async def test_each_try_of_an_enclosing_step_has_its_own_runs(app):
    calls = []
    agent = durable(echo_model(calls))

    async def flaky() -> str:
        output = await output_of(agent, f"try {len(calls)}")
        if len(calls) == 1:
            raise ConnectionError
        return output

    output, usage = await in_each_run(app, lambda turn: turn.step("flaky", flaky, retry=AT_ONCE))
    assert output == "try 1!"
    assert usage["calls"] == 2


async def test_a_tool_runs_another_agent(app):
    calls = []
    inner = durable(echo_model(calls))
    outer = durable(tool_model(("ask", {"text": "a"}), ("ask", {"text": "b"})))

    @outer.tool_plain
    async def ask(text: str) -> str:
        return await output_of(inner, text)

    output, usage = await in_each_run(app, lambda turn: output_of(outer))
    assert output == "a! b!"
    assert sorted(calls) == ["a", "b"]
    assert usage["calls"] == 4


async def test_any_name_of_an_agent_or_a_tool_will_do(app):
    tool = "ü\n" * 200
    agent = durable(tool_model((tool, {})), name="ö\t" * 200)
    agent.tool_plain(name=tool)(lambda: "fine")
    output, _ = await in_each_run(app, lambda turn: output_of(agent))
    assert output == "fine"


@pytest.mark.parametrize("change", ["prompt", "instructions", "prompt in a task", "prompt of a failed call"])
async def test_a_changed_call_blocks_the_lead_until_the_old_code_is_back(change, monkeypatch):
    monkeypatch.setattr(_runs, "_SECONDS_FOR_SAVED_RUNS", 0.1)
    calls = []

    async def respond(messages, info):
        calls.append(None)
        if change == "prompt of a failed call":
            raise ModelHTTPError(500, "model")
        return says("answer")

    agent = durable(respond)

    def deploy(text):
        app = App("test.db", drain=0)

        @app.agent
        async def lead(turn: Turn) -> str:
            with contextlib.suppress(ModelHTTPError):
                if change == "instructions":
                    await agent.run("go", instructions=text)
                elif change == "prompt in a task":
                    await asyncio.gather(agent.run(text))
                else:
                    await agent.run(text)
            return await turn.signal("go", str)

        return app, lead

    app, lead = deploy("old")
    async with app:
        session = await app.session("test")
        id = await session.spawn(lead(), key="lead")
        await until_parked(session, id, "signal")
    app, lead = deploy("new")
    async with app:
        session = await app.session("test")
        await session.signal(id, "go", "done")
        await until_parked(session, id, "blocked")
        assert "bot:" in str(await app.operator.diagnostics("test"))
    app, lead = deploy("old")
    async with app:
        assert await (await app.session("test")).delegate(lead(), key="lead") == "done"
    assert len(calls) == 1


async def test_usage_is_recorded_once_with_its_cost(app):
    async def respond(messages, info):
        usage = RequestUsage(input_tokens=100, output_tokens=7, cache_read_tokens=40)
        if messages[0].parts[0].content == "reported":
            usage.cost = Decimal("0.5")
        return says("answer", usage=usage)

    unknown = durable(respond)
    known = Agent(FunctionModel(respond, model_name="gpt-4o"), name="known", capabilities=[SubagentsDurability()])

    async def code(turn):
        await unknown.run("unpriced")
        await unknown.run("reported")
        return (await known.run("priced")).response.cost().total_price

    price, usage = await in_each_run(app, code)
    assert (usage["input_tokens"], usage["output_tokens"], usage["cached_tokens"]) == (300, 21, 120)
    assert (usage["calls"], usage["unpriced_calls"]) == (3, 1)
    assert price > 0
    assert usage["cost_usd"] == pytest.approx(0.5 + float(price))


async def test_a_rejected_response_counts_too(app):
    def model(text):
        async def respond(messages, info):
            return says(text, usage=RequestUsage(input_tokens=10, output_tokens=1))

        return FunctionModel(respond)

    def is_bad(response: ModelResponse) -> bool:
        return response.text == "bad"

    fallback = FallbackModel(model("bad"), model("good"), fallback_on=is_bad)
    agent = Agent(fallback, name="bot", capabilities=[SubagentsDurability()])
    output, usage = await in_each_run(app, lambda turn: output_of(agent))
    assert output == "good"
    assert (usage["calls"], usage["input_tokens"]) == (2, 20)


async def test_a_spent_budget_stops_the_next_call_and_a_larger_one_carries_on(app):
    calls = []
    agent = durable(echo_model(calls), model_retry=AT_ONCE)

    @app.agent
    async def lead(turn: Turn) -> list[str]:
        return [await output_of(agent, prompt) for prompt in "abc"]

    async with app:
        session = await app.session("test", limits=Limits(budget_calls=2))
        with pytest.raises(ChildFailed, match="budget"):
            await session.delegate(lead(), key="lead")
        assert calls == ["a", "b"]
        session = await app.session("test", limits=Limits(budget_calls=3))
        await session.retry(session.id)
        assert await session.delegate(lead(), key="lead") == ["a!", "b!", "c!"]
    assert calls == ["a", "b", "c"]


async def test_large_and_awkward_values_come_back_as_they_were(app):
    text = "é" * (3 * 2**19)
    deep = "bottom"
    for _ in range(80):
        deep = [deep]
    value = {"z": 2**70, "a": deep, "image": BinaryContent(b"\xff\x00", media_type="image/png"), "text": text}
    calls = []

    async def respond(messages, info):
        calls.append(None)
        return ModelResponse([ToolCallPart("fetch")]) if len(messages) == 1 else says(text)

    agent = durable(respond)
    agent.tool_plain(name="fetch")(lambda: value)

    async def code(turn):
        result = await agent.run(text)
        fetched = result.all_messages()[2].parts[0].content
        same = [fetched[name] == value[name] for name in ("z", "a", "text")]
        return result.output == text, list(fetched), same, fetched["image"].data

    output, _ = await in_each_run(app, code)
    assert output == (True, list(value), [True] * 3, b"\xff\x00")
    assert len(calls) == 2


@pytest.mark.parametrize("way", ["run_stream", "handler"])
async def test_text_and_tools_are_shown_as_they_come_and_only_once(app, way):
    is_shown = asyncio.Event()
    events = []

    async def stream(messages, info):
        if len(messages) == 1:
            yield {0: DeltaToolCall("look", "{}")}
            return
        yield "one "
        await is_shown.wait()
        yield "two"

    async def handler(ctx, stream):
        events.extend([event.event_kind async for event in stream])

    durability = SubagentsDurability(event_stream_handler=handler if way == "handler" else None)
    agent = Agent(FunctionModel(stream_function=stream), name="bot", capabilities=[durability])
    agent.tool_plain(name="look")(lambda: "seen")

    @app.agent
    async def lead(turn: Turn) -> str:
        if way == "handler":
            output = await output_of(agent)
        else:
            async with agent.run_stream("go") as result:
                output = await result.get_output()
        await turn.signal("go")
        turn.emit("end")
        return output

    async with app:
        session = await app.session("test")
        shown = []
        async with session.activity() as feed:
            id = await session.spawn(lead(), key="lead")
            async for piece in feed:
                shown.append(piece.text or f"{piece.tool} {piece.state}")
                if piece.text == "one ":
                    is_shown.set()
                    await until_parked(session, id, "signal")
                    await session.signal(id, "go")
                if piece.text == "end":
                    break
        assert await session.delegate(lead(), key="lead") == "one two"
    assert shown == ["look started", "look completed", "one ", "two", "end"]
    assert events.count("function_tool_result") == events.count("part_delta") == (way == "handler")


@pytest.mark.parametrize("is_step", [True, False])
async def test_a_tool_uses_the_turn(app, is_step):
    agent = durable(tool_model(("send", {"to": "ann"}), ("send", {"to": "bob"})))

    @app.agent
    async def courier(turn: Turn, to: str) -> str:
        return f"sent to {to}"

    @agent.tool_plain(durable=None if is_step else False)
    async def send(to: str) -> str:
        turn = Turn.current()
        suffix = "" if is_step else to
        try:
            await turn.approve(f"send{suffix}", to)
        except Refused:
            return "refused"
        await turn.sleep(f"pause{suffix}", 0.01)
        return await turn.call(f"courier{suffix}", courier(to))

    @app.agent
    async def lead(turn: Turn) -> str:
        output = await output_of(agent)
        await run_again(turn)
        return output

    async with in_memory(app):
        session = await app.session("test")
        await session.spawn(lead(), key="lead")
        async with session.watch_asks() as asks:
            for _ in range(2):
                ask = await anext(asks)
                await (session.approve(ask) if ask.subject == "ann" else session.refuse(ask))
        assert await session.delegate(lead(), key="lead") == "sent to ann refused"


async def test_the_exceptions_of_tools_steer_every_run_alike(app):
    agent = durable(tool_model(("picky", {}), ("risky", {}), ("remote", {})), tool_retry=AT_ONCE)
    calls = []

    @agent.tool_plain
    async def picky() -> str:
        calls.append("picky")
        raise ModelRetry("not so")

    @agent.tool
    async def risky(ctx: RunContext[None]) -> str:
        calls.append("risky")
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "risk"})
        return "done"

    @agent.tool_plain
    async def remote() -> str:
        calls.append("remote")
        raise CallDeferred

    async def code(turn):
        first = await agent.run("go", output_type=[str, DeferredToolRequests])
        [approval] = first.output.approvals
        [call] = first.output.calls
        results = DeferredToolResults(approvals={approval.tool_call_id: True}, calls={call.tool_call_id: "far"})
        output = await output_of(agent, None, message_history=first.all_messages(), deferred_tool_results=results)
        return first.output.metadata[approval.tool_call_id], output

    (metadata, output), _ = await in_each_run(app, code)
    assert metadata == {"why": "risk"}
    assert all(text in output for text in ("not so", "done", "far"))
    assert sorted(calls) == ["picky", "remote", "risky", "risky"]


def failing_model(calls, make_error):
    async def respond(messages, info):
        calls.append(None)
        raise make_error()

    return respond


@pytest.mark.parametrize(("status", "tries"), [(429, 3), (503, 3), (401, 1)])
async def test_a_models_error_keeps_its_attributes(app, status, tries):
    calls = []
    body = {"code": "no", "text": "é" * 50_000}
    agent = durable(failing_model(calls, lambda: ModelHTTPError(status, "big", body)), model_retry=AT_ONCE)

    async def code(turn):
        with pytest.raises(ModelHTTPError) as caught:
            await agent.run("go")
        return caught.value.status_code, caught.value.model_name, caught.value.body["code"]

    output, _ = await in_each_run(app, code)
    assert output == (status, "big", "no")
    assert len(calls) == tries


async def test_a_fallback_is_chosen_by_the_saved_error(app):
    calls = []

    def limited():
        return ModelHTTPError.for_category(ModelRateLimitError, status_code=429, model_name="big")

    def is_limit(error: Exception) -> bool:
        return isinstance(error, ModelRateLimitError) and error.status_code == 429

    spare = FunctionModel(echo_model(calls))
    capabilities = [ModelFallback(spare, fallback_on=is_limit), SubagentsDurability(models={"spare": spare})]
    agent = Agent(FunctionModel(failing_model(calls, limited)), name="bot", capabilities=capabilities)
    output, _ = await in_each_run(app, lambda turn: output_of(agent))
    assert output == "go!"
    assert calls == [None, "go"]


async def test_a_fallback_model_that_fails_gives_its_group(app):
    calls = []
    first = FunctionModel(failing_model(calls, lambda: ModelHTTPError(500, "first")))
    second = FunctionModel(failing_model(calls, lambda: ModelHTTPError(503, "second")))
    agent = Agent(FallbackModel(first, second), name="bot", capabilities=[SubagentsDurability()])

    async def code(turn):
        with pytest.raises(FallbackExceptionGroup) as caught:
            await agent.run("go")
        return [error.status_code for error in caught.value.exceptions], len(caught.value.attempts)

    output, _ = await in_each_run(app, code)
    assert output == ([500, 503], 2)
    assert len(calls) == 2


async def test_a_stream_that_breaks_is_billed_and_has_no_fallback(app):
    calls = []

    async def stream(messages, info):
        calls.append(None)
        yield "word " * 5000
        raise ModelHTTPError(500, "big")

    spare = FunctionModel(stream_function=stream)
    capabilities = [ModelFallback(spare), SubagentsDurability(models={"spare": spare})]
    agent = Agent(FunctionModel(stream_function=stream), name="bot", capabilities=capabilities)

    async def code(turn):
        with pytest.raises(ModelHTTPError) as caught:
            async with agent.run_stream("go") as result:
                await result.get_output()
        return caught.value.status_code

    output, usage = await in_each_run(app, code)
    assert output == 500
    assert len(calls) == usage["calls"] == 1
    assert usage["output_tokens"] >= 5000


@pytest.mark.parametrize("has_neighbour", [False, True])
async def test_a_retry_of_the_turn_tries_only_the_failed_call_again(app, has_neighbour):
    calls = []
    respond = tool_model(("look", {}))

    async def flaky(messages, info):
        calls.append(len(messages))
        if calls == [1, 3]:
            raise ModelHTTPError(503, "big")
        return await respond(messages, info)

    agent = durable(flaky)
    agent.tool_plain(name="look")(lambda: "seen")
    neighbour = durable(echo_model([]))

    async def keep_busy():
        for number in range(8):
            await neighbour.run(str(number))

    async def code(turn):
        if has_neighbour:
            return (await asyncio.gather(output_of(agent), keep_busy()))[0]
        return await output_of(agent)

    output, _ = await in_each_run(app, code, retry=AT_ONCE)
    assert output == "seen"
    assert calls == [1, 3, 3]


async def test_a_tool_is_tried_again_and_its_last_failure_is_saved(app):
    agent = durable(tool_model(("slow", {})), tool_retry=AT_ONCE, tool_timeout=0.2)
    keys = []

    @agent.tool_plain
    async def slow() -> str:
        keys.append(idempotency_key())
        if len(keys) == 1:
            await asyncio.Event().wait()
        raise KeyError("gone")

    async def code(turn):
        with pytest.raises(KeyError) as caught:
            await agent.run("go")
        return isinstance(caught.value, StepFailed)

    output, _ = await in_each_run(app, code)
    assert output is True
    assert keys == [keys[0]] * 3


async def test_a_model_call_times_out(app):
    async def respond(messages, info):
        await asyncio.Event().wait()

    agent = durable(respond, model_timeout=0.05)

    async def code(turn):
        with pytest.raises(TimeoutError) as caught:
            await agent.run("go")
        return caught.value.step

    output, _ = await in_each_run(app, code)
    assert output == "bot:1:1:model"


async def test_a_result_that_cannot_be_stored_fails_at_once(app):
    agent = durable(tool_model(("odd", {})), tool_retry=AT_ONCE)
    calls = []

    @agent.tool_plain
    async def odd():
        calls.append(None)
        return object()

    async def code(turn):
        with pytest.raises(StepFailed, match="cannot be stored"):
            await agent.run("go")

    await in_each_run(app, code)
    assert len(calls) == 1


async def test_tools_that_would_not_be_steps_are_refused(app):
    agent = durable(echo_model([]))

    async def code(turn):
        with pytest.raises(UserError, match="runtime"):
            await agent.run("go", toolsets=[FunctionToolset([os.getcwd])])

    await in_each_run(app, code)


async def test_a_suspended_response_is_polled_after_a_saved_sleep(app, step_names):
    class Slow(FunctionModel):
        def continuation_delay(self, response):
            return 0.01

    calls = []

    async def respond(messages, info):
        calls.append(None)
        return says("part", state="suspended" if len(calls) == 1 else "complete")

    agent = Agent(Slow(respond), name="bot", capabilities=[SubagentsDurability()])
    await in_each_run(app, lambda turn: output_of(agent))
    assert len(calls) == 2
    assert set(step_names) == {"bot:1:1:model", "bot:1:1:model#2"}


async def test_run_sync_in_a_steps_thread_is_saved_as_a_whole(app):
    calls = []
    agent = durable(echo_model(calls))

    def work() -> str:
        with contextlib.closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            return agent.run_sync("go").output

    output, _ = await in_each_run(app, lambda turn: turn.step("whole", work))
    assert output == "go!"
    assert calls == ["go"]
