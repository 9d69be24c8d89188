"""Steps, groups, waits and loops."""

import asyncio
import threading
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel
from support import DAY, delegate, until_parked

from subagents import (
    Answer,
    ChildFailed,
    Done,
    Expired,
    Interrupted,
    InvalidError,
    Message,
    QuorumUnreachable,
    Refused,
    Signal,
    Turn,
    TypeMismatch,
)
from subagents.testing import in_memory


class Finding(BaseModel):
    text: str


async def test_a_lead_plans_fans_out_asks_and_does_nothing_twice(app):
    done = []

    def make_plan(question: str) -> list[str]:
        done.append(threading.current_thread().name)
        return [f"{place}: {question}" for place in ("web", "down", "books", "news")]

    async def write_up(findings: list[Finding]) -> str:
        done.append("write")
        return "; ".join(sorted(finding.text for finding in findings))

    @app.agent
    async def search(turn: Turn, query: str) -> Finding:
        """Looks one query up in one place."""
        if query.startswith("down"):
            raise ConnectionError("it is down")
        done.append("search")
        return Finding(text=query)

    @app.agent
    async def research(turn: Turn, question: str) -> str:
        """Answers a question from several sources."""
        done.append("run")
        plan = await turn.step("plan", make_plan, question)
        findings = await turn.group("search", [search(query) for query in plan]).first_ok(3)
        await turn.approve("publish", findings)
        return await turn.step("write", write_up, findings)

    async with app:
        session = await app.session("chat-42")
        id = await session.spawn(research("sky"), key="sky")
        await until_parked(session, id, "ask")
    async with app:
        session = await app.session("chat-42")
        ask = await anext(session.watch_asks())
        assert (ask.name, len(ask.subject), ask.agent) == ("publish", 3, id)
        await session.approve(ask)
        assert await session.delegate(research("sky"), key="sky") == "books: sky; news: sky; web: sky"
    assert done == ["run", "subagents step_0", "search", "search", "search", "run", "write"]


async def test_each_way_to_read_a_group(app):
    @app.agent
    async def half(turn: Turn, number: int) -> int:
        await turn.sleep("pause", number * 60)
        if number % 2:
            raise ValueError(f"{number} is odd")
        return number // 2

    @app.agent
    async def lead(turn: Turn) -> list[object]:
        seen = [await turn.group("all", [half(4), half(2)]).all(), await turn.call("one", half(8))]
        seen.append(await turn.group("first", [half(6), half(1), half(2), half(1000)]).first_ok(2))
        outcome = await turn.group("settled", [half(2), half(3)]).settled()
        seen.append([outcome.complete, half.output(outcome.completed[0]), len(outcome.failed)])
        async for ended in turn.group("stream", [half(4).options(key="four"), half(3)]):
            seen.append([ended.key, ended.error.message if ended.error else ended.result()])
        with pytest.raises(QuorumUnreachable):
            await turn.group("quorum", [half(1), half(2)]).first_ok(2)
        early = await turn.group("early", [half(1000)])
        await early.cancel()
        with pytest.raises(InvalidError, match="read twice"):
            await early.all()
        seen.append((await turn.session.status(early.ids[0])).status)
        assert await turn.group("none", []).all() == []
        await turn.sleep("all of that is done again", DAY)
        return seen

    async with in_memory(app):
        seen = await delegate(app, lead())
    assert seen == [[2, 1], 4, [1, 3], [False, 1, 1], ["1", "3 is odd"], ["four", 2], "cancelled"]


async def test_an_approval_returns_only_after_a_yes(app):
    @app.agent
    async def publish(turn: Turn, draft: str) -> str:
        try:
            await turn.approve("publish", draft, timeout=2 * DAY, or_message=True)
        except Expired:
            return "expired"
        except Interrupted as interrupted:
            return f"change: {interrupted.message.text}"
        except Refused as refusal:
            return f"refused: {refusal.why}"
        return "published"

    async with in_memory(app) as clock:
        root = await app.session("blog", agent=publish)
        asks = root.watch_asks()
        for act, output in [
            (root.approve, "published"),
            (root.refuse, "refused: None"),
            (lambda ask: root.refuse(ask, "too long"), "refused: too long"),
            (lambda ask: root.tell("shorter"), "change: shorter"),
            (lambda ask: clock.advance(DAY + timedelta(seconds=1)), "expired"),
        ]:
            await root.tell("a draft")
            ask = await anext(asks)
            await clock.advance(DAY)
            await act(ask)
            assert (await root.settled()).output == output


async def test_signals_questions_and_the_first_of_several(app):
    @app.agent
    async def order(turn: Turn) -> list[object]:
        seen = [await turn.signal("paid", int), await turn.question("size", "Which size?", Literal["S", "L"])]
        for number in range(4):
            match await turn.wait_for(
                f"next {number}", signals={"found": Finding}, message=True, question="Go on?", timeout=DAY
            ):
                case Signal(name, Finding(text=text)):
                    seen.append([name, text])
                case Message(text=text) | Answer(text):
                    seen.append(text)
                case None:
                    seen.append(None)
        with pytest.raises(TimeoutError):
            await turn.signal("paid", int, timeout=DAY)
        return seen

    async with in_memory(app):
        session = await app.session("shop")
        asks = session.watch_asks()
        id = await session.spawn(order())
        await until_parked(session, id, "signal")
        with pytest.raises(TypeMismatch):
            await session.signal(id, "paid", "much")
        for _ in range(2):
            await session.signal(id, "paid", 1250, key="delivery")
        size = await anext(asks)
        with pytest.raises(TypeMismatch):
            await session.answer(size, "XL")
        await session.answer(size, "L")
        await anext(asks)
        await app.operator.signal(id, "found", Finding(text="it"))
        await anext(asks)
        await session.send(id, "hurry")
        await app.operator.answer(await anext(asks), "yes")
        [child] = (await session.wait()).completed
    assert order.output(child) == [1250, "L", ["found", "it"], "hurry", "yes", None]


async def test_a_loop_wakes_at_its_last_round_and_does_not_drift(app):
    rounds = []

    @app.agent
    async def daily(turn: Turn) -> list[int]:
        start = await turn.step("start", turn.now)

        async def one_day(number: int, days: list[int]) -> list[int] | Done[tuple[int, ...]]:
            rounds.append(number)
            await turn.sleep_until("morning", start + DAY * (number + 1))
            days.append((await turn.step("now", turn.now) - start).days)
            return Done(tuple(days)) if number == 29 else days

        return list(await turn.repeat("days", one_day, []))

    async with in_memory(app):
        assert await delegate(app, daily()) == list(range(1, 31))
    assert rounds == sorted(list(range(30)) * 2)


async def test_a_rounds_exception_reaches_the_lead_as_it_is(app):
    @app.agent
    async def lead(turn: Turn) -> int:
        async def failing(number: int, state: None) -> None:
            raise OSError(5, "no")

        try:
            await turn.repeat("loop", failing, None)
        except OSError as error:
            return error.errno

    async with app:
        assert await delegate(app, lead()) == 5


async def test_names_inside_a_step_are_its_own_and_its_key_is_the_same_in_each_try(app):
    keys = []

    @app.agent
    async def lead(turn: Turn) -> list[str]:
        def inner() -> str:
            keys.append((turn.key("outer"), turn.key("inner")))
            return Turn.current().agent_id

        async def outer() -> str:
            id = await turn.step("inner", inner)
            if len(keys) < 3:
                raise ConnectionError
            return id

        with pytest.raises(InvalidError, match="only inside"):
            turn.key("outer")
        return [await turn.step("outer", outer, retry=3), await turn.step("inner", lambda: turn.agent_id)]

    async with in_memory(app):
        first, second = await delegate(app, lead())
    assert first == second
    assert len(keys) == 3 and len(set(keys)) == 1 and keys[0][0] != keys[0][1]
    assert Turn.current() is None


async def test_messages_that_a_lead_takes_are_the_same_in_a_later_run(app):
    @app.agent
    async def lead(turn: Turn) -> list[str]:
        await turn.signal("go")
        messages = await turn.take_messages("inbox")
        await turn.sleep("night", DAY)
        return [message.text for message in messages]

    async with in_memory(app):
        session = await app.session("test")
        id = await session.spawn(lead(), key="lead")
        await session.send(id, "one")
        await session.send(id, "two")
        await session.signal(id, "go")
        assert await session.delegate(lead(), key="lead") == ["one", "two"]


async def test_the_usual_slips_say_what_to_write(app):
    @app.agent
    async def slip(turn: Turn, which: str) -> None:
        if which == "awaits a call":
            await slip("")
        if which == "calls the work":
            await turn.step("nap", asyncio.sleep(0))
        for _ in range(2):
            await turn.sleep("twice", 0)

    async with app:
        for which, advice in [
            ("awaits a call", "turn.call"),
            ("calls the work", "takes a function"),
            ("", "used twice"),
        ]:
            with pytest.raises(ChildFailed, match=advice):
                await delegate(app, slip(which))
        with pytest.raises(TypeError, match="calling an agent"):
            await delegate(app, slip)
        with pytest.raises(InvalidError, match="before `async with app`"):
            app.agent(name="late")(slip.function)
    with pytest.raises(InvalidError, match="async def"):
        app.agent(lambda turn: None)
    with pytest.raises(InvalidError, match="two agents"):
        app.agent(slip.function)
