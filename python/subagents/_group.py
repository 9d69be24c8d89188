"""Children that a lead spawns together."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from . import _failures
from ._agents import Call, request_of
from ._connection import Request, held
from ._errors import InvalidError, SubagentsError, TypeMismatch
from ._feed import Feed
from ._turn_caller import TurnCaller
from ._values import Json, Outcome

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Ended(Generic[T_co]):
    """A member of a group that has ended."""

    key: str
    """The key of its call, or else the call's place in the group."""
    id: str
    error: SubagentsError | None
    """Why it has no output."""
    _value: Any

    def result(self) -> T_co:
        """Gives the child's output, or raises its error."""
        if self.error:
            raise self.error
        value: T_co = self._value
        return value


@dataclass(frozen=True)
class _NamedCaller:
    """Makes the reads of a group's feed under the group's name."""

    caller: TurnCaller
    name: str

    def request(self, method: str, params: Json) -> Request:
        return self.caller.request(method, params, name=self.name)

    def release(self, handle: int) -> None:
        self.caller.release(handle)


class Group(Generic[T_co]):
    """The children of one `Turn.group`. They are spawned when the group is read, or when the group itself is awaited.

    A group is read once, by one of its methods or with `async for`. Every run of the turn gets the same children, and the
    same results in the same order.
    """

    def __init__(self, caller: TurnCaller, name: str, calls: Iterable[Call[T_co]]) -> None:
        self.ids: list[str] = []
        """The children in the order of the calls, once they are spawned."""
        self._caller = caller
        self._name = name
        self._calls = list(calls)
        self._call_of: dict[str, Call[T_co]] = {}
        self._handle: int | None = None
        self._is_read = False

    def __await__(self) -> Generator[Any, None, Self]:
        return self._spawn().__await__()

    async def all(self) -> list[T_co]:
        """Every output, in the order of the calls.

        Raises:
            ChildFailed: As soon as one child does not complete. The others are cancelled.
        """
        return [await self._output_of(member) for member in await self._read("all")]

    async def first_ok(self, count: int) -> list[T_co]:
        """The first `count` outputs, in the order in which they came. The other children are cancelled.

        Raises:
            QuorumUnreachable: As soon as too many children have failed.
        """
        return [await self._output_of(member) for member in await self._read("first_ok", needed=count)]

    async def settled(self) -> Outcome:
        """What became of each child, once all have ended."""
        return Outcome._from_json(await self._read("settled"))

    async def cancel(self) -> None:
        """Cancels the children that have not ended."""
        await self._read("cancel")

    def __aiter__(self) -> Feed[Ended[T_co]]:
        """Each child as it ends. A failure does not end the loop."""
        return Feed(_NamedCaller(self._caller, self._name), lambda: self._read("stream"), self._to_ended)

    async def _spawn(self) -> Self:
        if self._handle is None:
            children = [request_of(call) for call in self._calls]
            request = self._caller.request("turn.group", {"name": self._name, "children": children})
            spawned = await held(self._caller, request)
            self._handle = spawned["handle"]
            self.ids = spawned["ids"]
            self._call_of = dict(zip(self.ids, self._calls, strict=True))
        return self

    async def _read(self, how: str, **params: object) -> Any:
        if self._is_read:
            raise InvalidError(f"{self._caller.describe('group', self._name)} is read twice; keep what it gave")
        self._is_read = True
        await self._spawn()
        return await self._caller.request(f"turn.group_{how}", {"group": self._handle, **params}, name=self._name)

    async def _output_of(self, member: Json) -> T_co:
        try:
            return self._call_of[member["id"]]._agent._read_output(member["output"])
        except TypeMismatch as error:
            # The output fitted its type when the child gave it, so the code has changed since.
            await self._caller.block(TypeMismatch(f"in {self._caller.describe('group', self._name)}, {error}"))

    async def _to_ended(self, member: Json) -> Ended[T_co]:
        if member["error"]:
            return Ended(member["key"], member["id"], _failures.from_protocol(member["error"]), None)
        return Ended(member["key"], member["id"], None, await self._output_of(member))
