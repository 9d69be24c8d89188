"""What becomes of an exception, and of code that has changed."""

import asyncio
import sys

import httpx
import pytest
from pydantic import BaseModel, SecretStr
from support import DAY, delegate, until_parked

from subagents import App, ChildFailed, Done, InvalidError, PermanentError, ReplayError, Retry, StepFailed, Turn
from subagents.testing import in_memory, replay


class CardDeclined(PermanentError):
    def __init__(self, card, *, code):
        super().__init__(f"{card} was declined")
        self.code = code


async def test_a_steps_failure_is_the_same_in_every_run_and_keeps_its_type(app):
    tries = []
    seen = []

    def charge() -> str:
        tries.append(1)
        raise CardDeclined("the card", code=51)

    @app.agent
    async def pay(turn: Turn) -> None:
        try:
            await turn.step("charge", charge, retry=5)
        except CardDeclined as error:
            assert isinstance(error, StepFailed)
            seen.append((error.step, error.type_name, str(error), error.traceback))
            with pytest.raises(AttributeError, match="catch it inside the step"):
                _ = error.code
        await turn.sleep("night", DAY)

    async with in_memory(app):
        await delegate(app, pay())
    assert len(tries) == 1
    assert seen == [seen[0]] * 2
    assert seen[0][:3] == ("charge", "CardDeclined", "the card was declined")
    assert 'raise CardDeclined("the card", code=51)' in seen[0][3]


@pytest.mark.parametrize(
    ("work", "caught_as"),
    [
        (lambda: open("missing"), FileNotFoundError),  # noqa: SIM115
        (lambda: {}["key"], KeyError),
        (lambda: b"\xff".decode(), UnicodeDecodeError),
        (lambda: compile("(", "", "eval"), StepFailed),
        (lambda: next(iter([])), RuntimeError),
        (lambda: sys.exit(3), StepFailed),
        (lambda: int("\udc80" + "é" * 20_000), ValueError),
        (lambda: httpx.Response(503, request=httpx.Request("GET", "/")).raise_for_status(), httpx.HTTPError),
        (lambda: asyncio.Event().wait(), TimeoutError),
    ],
)
async def test_any_failure_of_a_step_can_be_caught(app, work, caught_as):
    @app.agent
    async def lead(turn: Turn) -> bool:
        try:
            await turn.step("work", work, timeout=0.2 if caught_as is TimeoutError else None)
        except caught_as as error:
            return not hasattr(error, "errno")
        return False

    async with app:
        assert await delegate(app, lead())


async def test_a_childs_failure_keeps_its_type_name_message_and_traceback(app, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "a-made-up-token-of-some-length")

    @app.agent
    async def child(turn: Turn) -> None:
        turn.keep_secret("the word of the day")
        raise LookupError("neither a-made-up-token-of-some-length nor the word of the day")

    async with app:
        with pytest.raises(ChildFailed) as raised:
            await delegate(app, child())
    failure = raised.value
    assert (failure.type_name, failure.status) == ("LookupError", "failed")
    assert failure.message.startswith("neither ")
    assert "in child" in failure.traceback
    assert "made-up" not in failure.message + failure.traceback
    assert "word of the day" not in failure.message + failure.traceback


async def test_no_part_of_a_secret_is_left_where_an_error_is_cut(app):
    secret = "made up" + " kkk" * 10

    @app.agent
    async def lead(turn: Turn, before: int, after: int) -> None:
        turn.keep_secret(SecretStr(secret))
        raise ValueError(f"{'x' * before} {secret} {'y' * after}")

    async with app:
        for call in (lead(2470, 0), lead(0, 3970)):
            with pytest.raises(ChildFailed) as raised:
                await delegate(app, call)
            assert "xxx" in raised.value.message or "yyy" in raised.value.traceback
            assert "kkk" not in raised.value.message + raised.value.traceback


async def test_a_name_that_is_used_twice_is_no_failure_of_a_step(app):
    @app.agent
    async def lead(turn: Turn) -> None:
        await turn.step("twice", lambda: 1)
        with pytest.raises(InvalidError, match="used twice"):
            await turn.step("twice", lambda: 2)

    async with app:
        await delegate(app, lead())


@pytest.mark.parametrize("how", ["alone", "in gather", "in a task group", "in a step", "in a round"])
async def test_a_retry_does_only_the_step_that_ended_the_run_again(app, how):
    done = []

    def work(name: str) -> None:
        done.append(name)
        if done == ["first", "flaky"]:
            raise ConnectionError("it is down")

    @app.agent
    async def lead(turn: Turn) -> None:
        async def flaky() -> None:
            await turn.step("flaky", work, "flaky")

        async def one_round(number, state):
            return Done(await flaky())

        await turn.step("first", work, "first")
        if how == "alone":
            await flaky()
        elif how == "in gather":
            await asyncio.gather(flaky(), turn.sleep("beside", 0))
        elif how == "in a step":
            await turn.step("outer", flaky)
        elif how == "in a round":
            await turn.repeat("loop", one_round, None)
        else:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(flaky())

    async with app:
        session = await app.session("test")
        with pytest.raises(ChildFailed, match="ConnectionError: it is down") as raised:
            await session.delegate(lead(), key="lead")
        assert await session.retry(raised.value.id) == [raised.value.id]
        await session.delegate(lead(), key="lead")
    assert done == ["first", "flaky", "flaky"]


async def test_an_agent_with_retry_gets_more_attempts_unless_its_error_is_permanent(app):
    attempts = []

    @app.agent(retry=Retry(3, first_pause=DAY))
    async def flaky(turn: Turn, is_permanent: bool) -> None:
        attempts.append(turn.attempt)
        raise PermanentError if is_permanent else ConnectionError

    async with in_memory(app):
        for is_permanent in (False, True):
            with pytest.raises(ChildFailed):
                await delegate(app, flaky(is_permanent))
    assert attempts == [1, 2, 3, 1]


async def test_an_agent_that_takes_too_long_times_out(app):
    @app.agent(timeout=0.1)
    async def slow(turn: Turn) -> None:
        await asyncio.Event().wait()

    async with app:
        with pytest.raises(ChildFailed) as raised:
            await delegate(app, slow())
    assert raised.value.status == "timed_out"


def shop(*, input=str, price=int, output=int, payer=str):
    app = App("test.db")

    @app.agent
    async def stock(turn: Turn) -> output:
        return 3

    @app.agent
    async def order(turn: Turn, item: input) -> str:
        try:
            cents = await turn.step("price", lambda: 1250, returns=price)
            await turn.call("stock", stock())
            name = await turn.signal("paid", payer)
            await turn.signal("shipped")
        except Exception:  # noqa: BLE001
            return "another path"
        return f"{name} paid {cents}"

    return app, order


@pytest.mark.parametrize(
    ("change", "named"), [("input", "`item`"), ("price", '"price"'), ("output", '"stock"'), ("payer", "paid")]
)
async def test_code_that_does_not_fit_is_blocked_and_loses_nothing(change, named):
    old, order = shop()
    new, _ = shop(**{change: list[int]})
    async with old:
        session = await old.session("shop")
        id = await session.spawn(order("books"), key="books")
        await session.signal(id, "paid", "the customer")
        await until_parked(session, id, "signal")

    await replay(old, id)
    with pytest.raises(ReplayError, match=named):
        await replay(new, id)

    async with new:
        session = await new.session("shop")
        await session.signal(id, "shipped")
        await until_parked(session, id, "blocked")
        [finding] = (await new.operator.diagnostics("shop"))["findings"]
        assert named in finding["detail"]
    async with old:
        session = await old.session("shop")
        assert await session.delegate(order("books"), key="books") == "the customer paid 1250"


class Price(BaseModel):
    cents: int = 0


class PriceWithCurrency(BaseModel):
    cents: int = 0
    currency: str = "EUR"


class RenamedPrice(BaseModel):
    amount: int = 0


async def test_a_new_default_fits_but_a_renamed_field_or_a_removed_argument_does_not():
    def app_with(price, lead):
        app = App("test.db")

        async def run(turn, item):
            await turn.step("price", lambda: [Price(cents=1250)], returns=list[price])
            await turn.signal("paid")

        async def one(turn: Turn, item: str) -> None:
            await run(turn, item)

        async def two(turn: Turn, item: str, language: str = "en") -> None:
            await run(turn, item)

        return app, app.agent(name="order")({"one": one, "two": two}[lead])

    old, order = app_with(Price, "two")
    async with old:
        session = await old.session("shop")
        plain, in_french = await session.spawn_all([order('{"item": "books"}'), order("books", "fr")])
        for id in (plain, in_french):
            await until_parked(session, id, "signal")

    await replay(app_with(PriceWithCurrency, "one")[0], plain)
    with pytest.raises(ReplayError, match="`language`"):
        await replay(app_with(Price, "one")[0], in_french)
    with pytest.raises(ReplayError, match="`cents`"):
        await replay(app_with(RenamedPrice, "two")[0], plain)
