"""asyncio's own tools around a lead's calls, and when a lead leaves memory."""

import asyncio
import contextlib
import gc
import random
import time

import anyio
import pytest
from support import DAY, command_json, delegate, eventually, until_parked

from subagents import App, ChildFailed, Gate, Limits, Turn
from subagents.testing import in_memory


async def test_steps_in_gather_run_side_by_side_and_once(app):
    barrier = asyncio.Barrier(200)
    done = []

    async def work(number: int) -> int:
        await barrier.wait()
        done.append(number)
        return number

    @app.agent
    async def lead(turn: Turn) -> list[int]:
        numbers = await asyncio.gather(*(turn.step(f"step {number}", work, number) for number in range(200)))
        await turn.sleep("night", DAY)
        return numbers

    async with in_memory(app):
        assert await delegate(app, lead()) == list(range(200))
    assert len(done) == 200


@pytest.mark.parametrize("seed", range(5))
async def test_every_run_gets_its_results_in_the_same_order(app, seed):
    chance = random.Random(seed)
    orders = []

    async def work() -> None:
        await asyncio.sleep(chance.random() / 100)

    @app.agent
    async def lead(turn: Turn) -> None:
        order = []

        async def branch(name: str, depth: int) -> None:
            await turn.step(name, work)
            order.append(name)
            if seed == 0 and name == "a" and orders:
                time.sleep(0.4)  # noqa: ASYNC251 - Code that is slow in one run must not change the order.
            if depth:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(branch(f"{name}0", depth - 1))
                    await asyncio.gather(asyncio.gather(branch(f"{name}1", depth - 1)))

        pending = {asyncio.create_task(branch(name, 2), name=name) for name in "abc"}
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            order.append([task.get_name() for task in done])
        orders.append(order)
        for number in range(2):
            await turn.sleep(f"night {number}", DAY)

    async with in_memory(app):
        await delegate(app, lead())
    assert len(orders[0]) == 24
    assert orders == [orders[0]] * 3


async def test_a_wait_that_loses_keeps_losing_and_its_signal_stays_unread(app):
    @app.agent
    async def lead(turn: Turn) -> list[object]:
        tasks = [asyncio.create_task(turn.signal(name), name=name) for name in ("left", "right")]
        [winner], [loser] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await turn.sleep("night", DAY)
        return [winner.get_name(), winner.result(), await turn.signal(loser.get_name())]

    async with in_memory(app):
        session = await app.session("test")
        id = await session.spawn(lead(), key="lead")
        await until_parked(session, id, "signal")
        await session.signal(id, "right", 1)
        await session.signal(id, "left", 2)
        assert await session.delegate(lead(), key="lead") == ["right", 1, 2]


async def in_gather(turn):
    await asyncio.gather(turn.signal("a"), turn.sleep("b", DAY))


async def in_task_group(turn):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(turn.signal("a"))


async def after_other_work(turn):
    await asyncio.gather(turn.signal("a"), asyncio.sleep(0.05))


async def in_a_round(turn):
    await turn.repeat("loop", lambda number, state: turn.signal("a"), None)


async def under_except_exception(turn):
    while True:
        with contextlib.suppress(Exception):
            await turn.signal("a")


async def in_a_wide_gather(turn):
    await asyncio.gather(*(turn.signal(f"signal {number}") for number in range(100)))


@pytest.mark.parametrize(
    "wait", [in_gather, in_task_group, after_other_work, in_a_round, under_except_exception, in_a_wide_gather]
)
async def test_a_lead_that_only_waits_leaves_memory(app, wait):
    @app.agent
    async def lead(turn: Turn) -> None:
        await wait(turn)

    async with app:
        session = await app.session("test")
        await until_parked(session, await session.spawn(lead()), "signal")
        await eventually(lambda: len(asyncio.all_tasks()) == 1)


async def beside_a_gather(turn):
    async def work():
        await asyncio.sleep(0.1)
        await turn.session.signal(turn.agent_id, "a", key="own")

    await asyncio.gather(turn.signal("a"), work())


async def beside_a_task(turn):
    waiting = asyncio.create_task(turn.signal("a"))
    await asyncio.sleep(0.1)
    waiting.cancel()


async def under_a_timer_in_a_step(turn):
    async def work() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await turn.signal("a")

    await turn.step("work", work)


@pytest.mark.parametrize("wait", [beside_a_gather, beside_a_task, under_a_timer_in_a_step])
async def test_a_lead_with_other_work_is_not_parked(app, wait):
    runs = []

    @app.agent
    async def lead(turn: Turn) -> None:
        runs.append(turn.attempt)
        await wait(turn)

    async with app:
        await delegate(app, lead())
    assert runs == [1]


async def under_timeout(call):
    async with asyncio.timeout(60):
        await asyncio.gather(call)


async def under_wait_for(call):
    await asyncio.wait_for(call, 60)


async def under_wait(call):
    await asyncio.wait([asyncio.create_task(call)], timeout=60)


async def against_a_sleep(call):
    tasks = [asyncio.create_task(call), asyncio.create_task(asyncio.sleep(60))]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


async def under_a_wrapped_timeout(call):
    @contextlib.asynccontextmanager
    async def a_minute():
        async with asyncio.timeout(60):
            yield

    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(a_minute())
        await call


async def under_anyio(call):
    with anyio.fail_after(60):
        await call


@pytest.mark.parametrize(
    "timed", [under_timeout, under_wait_for, under_wait, against_a_sleep, under_a_wrapped_timeout, under_anyio]
)
async def test_a_timer_that_no_run_would_repeat_fails_the_turn_unless_it_is_in_a_step(app, timed):
    @app.agent
    async def child(turn: Turn) -> None:
        pass

    @app.agent
    async def lead(turn: Turn, in_a_step: bool) -> None:
        async def work() -> None:
            with contextlib.suppress(Exception):
                await timed(turn.call("quote", child()))

        await (turn.step("work", work) if in_a_step else work())

    async with app:
        await delegate(app, lead(True))
        with pytest.raises(ChildFailed, match='a timer around the call "quote"'):
            await delegate(app, lead(False))


@pytest.mark.parametrize("passes_before_cancel", [0, 1, 2])
async def test_a_signal_that_crosses_its_waits_cancel_is_not_lost(app, passes_before_cancel):
    @app.agent
    async def lead(turn: Turn) -> int:
        async def read() -> int:
            reading = asyncio.create_task(turn.signal("number", int))
            await asyncio.sleep(0.1)
            # The loop is blocked, so the wait's end stays in the pipe.
            command_json("signal", turn.agent_id, "number", "7")
            time.sleep(0.3)  # noqa: ASYNC251
            for _ in range(passes_before_cancel):
                await asyncio.sleep(0)
            reading.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                return await reading
            return await turn.signal("number", int, timeout=1)

        return await turn.step("read", read)

    async with app:
        assert await delegate(app, lead()) == 7


async def test_calls_permits_and_reports_that_cross_the_end_of_their_try_are_not_lost():
    app = App("test.db", gates={"one": Gate(at_once=1)})

    @app.agent
    async def lead(turn: Turn) -> None:
        async def too_slow() -> None:
            entering = asyncio.create_task(turn.enter("one").__aenter__())
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            time.sleep(0.3)  # noqa: ASYNC251 - The engine grants the permit and gives the try up meanwhile.
            entering.cancel()
            turn.record_usage(input_tokens=7, output_tokens=0)
            await turn.check_budget()

        with pytest.raises(TimeoutError):
            await turn.step("slow", too_slow, timeout=0.1)
        async with turn.enter("one"):
            await turn.sleep("pause", 0)

    async with app:
        session = await app.session("test")
        await session.spawn(lead())
        [child] = (await session.wait(timeout=20)).completed
    assert child.usage.input_tokens == 7


@pytest.mark.parametrize("slip", ["dropped", "tested", "in a thread"])
async def test_an_approval_that_is_not_awaited_fails_the_turn(app, slip):
    paid = []

    @app.agent
    async def lead(turn: Turn) -> None:
        def ask() -> None:
            turn.approve("pay", 100)

        if slip == "dropped":
            ask()
        elif slip == "in a thread":
            await turn.step("ask", ask)
        else:
            is_approved = turn.approve("pay", 100)
            assert is_approved
        await turn.step("pay now", paid.append, 100)

    async with app:
        with pytest.raises(ChildFailed, match="never awaited"):
            await delegate(app, lead())
    assert paid == []


async def test_approvals_after_one_that_is_refused_are_not_forgotten_ones(app):
    @app.agent
    async def lead(turn: Turn) -> str:
        try:
            for approval in [turn.approve(name, name, timeout=0) for name in ("first", "second")]:
                await approval
        except TimeoutError:
            return "refused"

    async with app:
        assert await delegate(app, lead()) == "refused"


async def test_the_usage_of_a_step_that_the_lead_leaves_behind_counts(app):
    has_begun = asyncio.Event()

    @app.agent
    async def lead(turn: Turn) -> None:
        async def stream() -> None:
            has_begun.set()
            try:
                await asyncio.Event().wait()
            finally:
                turn.record_usage(input_tokens=7, output_tokens=0)

        step = asyncio.create_task(turn.step("stream", stream))
        await has_begun.wait()
        step.cancel()

    async with app:
        await delegate(app, lead())
        assert (await app.operator.diagnostics("test"))["usage"]["input_tokens"] == 7


async def test_the_test_clock_skips_a_sleep_that_is_awaited_in_an_unknown_way(app):
    @app.agent
    async def lead(turn: Turn) -> None:
        for sleep in asyncio.as_completed([turn.sleep("night", DAY)]):
            await sleep

    async with in_memory(app):
        await delegate(app, lead())


async def test_a_cancel_reaches_the_code_through_except_exception(app):
    started = asyncio.Event()
    seen = []

    @app.agent
    async def lead(turn: Turn) -> None:
        async def work() -> None:
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                seen.append("cleaned up")

        try:
            await turn.step("work", work)
        except Exception:  # noqa: BLE001
            seen.append("swallowed")

    async with app:
        session = await app.session("test")
        id = await session.spawn(lead())
        await started.wait()
        assert await session.cancel(id) == "cancelled"
        await eventually(lambda: len(asyncio.all_tasks()) == 1)
    assert seen == ["cleaned up"]


async def test_code_that_swallows_its_parking_changes_nothing(app):
    @app.agent
    async def lead(turn: Turn) -> str:
        try:
            await turn.approve("publish", "a draft")
        except BaseException:  # noqa: BLE001
            return "published without a yes"
        return "approved"

    async with app:
        session = await app.session("test")
        id = await session.spawn(lead(), key="lead")
        await until_parked(session, id, "ask")
        await session.approve(await anext(session.watch_asks()))
        assert await session.delegate(lead(), key="lead") == "approved"


async def test_steps_of_a_run_that_has_been_parked_are_cancelled_and_do_no_work(app):
    outcomes = []

    @app.agent
    async def lead(turn: Turn) -> None:
        try:
            await turn.signal("never")
        finally:
            steps = [turn.step(name, outcomes.append, "worked") for name in ("one", "two")]
            outcomes.extend(map(type, await asyncio.gather(*steps, return_exceptions=True)))

    async with app:
        await (await app.session("test")).spawn(lead())
        await eventually(lambda: outcomes)
    assert outcomes == [asyncio.CancelledError] * 2


async def test_a_thousand_waiting_leads_hold_no_task():
    app = App("test.db", limits=Limits(max_running=256, max_tree_running=256))

    @app.agent
    async def lead(turn: Turn) -> None:
        await turn.sleep("night", DAY)

    async def all_sleep():
        return (await app.operator.diagnostics("test"))["queue"]["suspended"] == 1000

    async with app:
        session = await app.session("test")
        await session.spawn_all([lead()] * 1000)
        await eventually(all_sleep)
        await eventually(lambda: len(asyncio.all_tasks()) == 1)
        gc.collect()
        assert not [each for each in gc.get_objects() if type(each) is Turn]


def test_it_runs_on_uvloop(app):
    uvloop = pytest.importorskip("uvloop")

    @app.agent
    async def lead(turn: Turn) -> list[int]:
        numbers = await asyncio.gather(turn.step("one", lambda: 1), turn.step("two", lambda: 2))
        await in_gather(turn)
        return numbers

    async def main():
        async with in_memory(app):
            session = await app.session("test")
            id = await session.spawn(lead(), key="lead")
            await until_parked(session, id, "signal")
            await session.signal(id, "a")
            return await session.delegate(lead(), key="lead")

    assert uvloop.run(main()) == [1, 2]
