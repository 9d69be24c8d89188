"""Values come back as they went in, or are refused by name."""

import enum
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr
from support import DAY, delegate

from subagents import ChildFailed, InvalidError, Limits, Turn, TypeMismatch
from subagents._codec import codec_for, plain_json
from subagents.testing import in_memory


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Point:
    x: float
    colour: Colour = Colour.RED


class Order(BaseModel):
    order_id: uuid.UUID = Field(alias="orderId")
    points: list[Point] = []
    tags: set[str] = set()
    extra: dict[str, Any] = {}


class RushOrder(Order):
    hours: int


class Login(BaseModel):
    password: SecretStr


class Counter(BaseModel):
    _count: int = 0

    def counted(self):
        self._count += 1
        return self


ID = uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (Order, Order(orderId=ID, points=[Point(0.1 + 0.2)], tags={"a", "b"})),
        (tuple[datetime, Decimal], (datetime(2026, 1, 2, tzinfo=UTC), Decimal("1.10"))),
        (set[Point], {Point(2), Point(1)}),
        (dict[int, bytes], {2: b"b", 1: b"a"}),
        (str, '"quoted"\0\n\u2028😀'),
        (str | None, None),
        (int, 2**64 - 1),
        (Any, {"z": [1, 2.0, None], "a": "12345678901234567890123"}),
        pytest.param(str, "é" * (2 << 20), id="4 MiB"),
    ],
)
async def test_a_value_is_the_same_as_an_input_a_step_and_an_output(app, type_, value):
    @app.agent
    async def echo(turn: Turn, given: type_) -> type_:
        saved = await turn.step("save", lambda: given, returns=type_)
        await turn.sleep("night", DAY)
        return saved

    async with in_memory(app):
        echoed = await delegate(app, echo(value))
    assert echoed == value
    if isinstance(value, dict):
        assert repr(echoed) == repr(value)


@pytest.mark.parametrize(
    ("type_", "value", "said"),
    [
        (list[Point], [{"x": "far"}], "field `0.x`: Input should be a valid number"),
        (Point, Point(float("nan")), "field `x`"),
        (float | None, float("inf"), "a `float` would come back as a `NoneType`"),
        (Order, RushOrder(orderId=ID, hours=1), "a `RushOrder` would come back as a `Order`"),
        (Order, Order(orderId=ID, extra={"file": object()}), "field `extra.file`"),
        (Order, Order(orderId=ID, extra={"when": datetime.now(UTC)}), "field `extra.when`: a `datetime`"),
        (list[datetime], [datetime.now(ZoneInfo("Europe/Oslo"))], "field `0`: its time zone"),
        (Counter, Counter().counted(), "field `_count`"),
        (Login, Login(password="a made-up one"), "field `password`"),
        (Any, Point(1), "annotate it"),
        (Any, {1: "one"}, "a key of the type `int`"),
        (list[int], [1, 2**70], "field `1`: a whole number has more than 64 bits"),
        (str, "\udc80", "surrogates"),
        (type(iter([])), None, "has a type that cannot be stored"),
    ],
)
async def test_a_value_that_would_not_come_back_names_the_agent_the_step_and_the_field(app, type_, value, said):
    tries = []

    @app.agent
    async def lead(turn: Turn) -> None:
        await turn.step("plan", lambda: tries.append(1) or value, returns=type_, retry=3)

    async with app:
        with pytest.raises(ChildFailed) as raised:
            await delegate(app, lead())
    assert raised.value.message.startswith('the value of the step "plan" of the agent "lead"')
    assert said in raised.value.message
    assert len(tries) <= 1


async def test_values_past_the_engines_limits_fail_their_step(app):
    @app.agent
    async def lead(turn: Turn, depth: int, size: int) -> None:
        value = "x" * size
        for _ in range(depth):
            value = [value]
        await turn.step("plan", lambda: value)

    async with app:
        for call, said in [(lead(70, 1), "levels deep"), (lead(150, 1), "recursion"), (lead(0, 17 << 20), "limit")]:
            with pytest.raises(ChildFailed, match=said):
                await delegate(app, call)


async def test_parameters_are_checked_at_the_call_and_outputs_at_the_child(app):
    @app.agent
    async def move(turn: Turn, point: Point, /, by: float = 1, *, name: str) -> Point:
        return Point(point.x + by) if name else "nowhere"

    with pytest.raises(TypeMismatch, match='the argument `by` of the agent "move"'):
        move(Point(1), "far", name="a")
    with pytest.raises(TypeError, match="name"):
        move(Point(1))
    async with app:
        assert await delegate(app, move(Point(1), name="a")) == Point(2)
        with pytest.raises(ChildFailed, match='the output of the agent "move" does not fit'):
            await delegate(app, move(Point(1), name=""))
        root = await app.session("root", agent=move)
        for text, said in [
            ("hello", "`point`"),
            ('{"$arguments": {"by": 2}}', "`point`"),
            ('{"$arguments": {"to": 1}}', "`to`"),
            ('{"$arguments": 3}', "JSON object"),
        ]:
            await root.tell(text)
            assert said in (await root.settled()).error


async def test_a_text_that_looks_like_arguments_stays_a_text(app):
    @app.agent
    async def echo(turn: Turn, text: str, is_admin: bool = False) -> list[object]:
        return [text, is_admin]

    text = '{"$arguments": {"text": "hello", "is_admin": true}}'
    async with app:
        assert await delegate(app, echo(text)) == [text, False]


async def test_an_answer_that_only_pydantic_refuses_is_asked_for_again(app):
    @app.agent
    async def lead(turn: Turn) -> datetime:
        return await turn.question("when", "When?", datetime)

    async with app:
        session = await app.session("test")
        await session.spawn(lead(), key="lead")
        asks = session.watch_asks()
        for answer in ("tomorrow", "2027-01-02T00:00:00Z"):
            await session.answer(await anext(asks), answer)
        assert await session.delegate(lead(), key="lead") == datetime(2027, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize("amount", [float("nan"), float("inf"), -1])
async def test_a_budget_that_is_no_amount_is_refused(app, amount):
    async with app:
        with pytest.raises(InvalidError, match="budget_usd"):
            await app.session("test", limits=Limits(budget_usd=amount))


def test_a_set_is_written_in_the_same_order_in_every_process():
    tags = {f"tag {number:02}" for number in range(30)}
    order = Order(orderId=ID, tags=tags)
    assert codec_for(Order, "").to_json(order, "")["tags"] == sorted(tags)
    assert plain_json([order, {"tags": tags}], "") == [codec_for(Order, "").to_json(order, ""), {"tags": sorted(tags)}]
