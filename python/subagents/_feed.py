"""A stream of the engine's, as an async iterator."""

import asyncio
import collections
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Self, TypeVar

from ._connection import Caller, held

T_co = TypeVar("T_co", covariant=True)


class Feed(Generic[T_co]):
    """An async iterator. Cancelling a wait for its next item loses nothing.

    It opens at its first item. To miss nothing from a certain line on, open it there with `async with`.
    """

    def __init__(
        self,
        caller: Caller,
        open: Callable[[], Awaitable[Any]],
        read: Callable[[Any], Awaitable[T_co]],
        given_up: collections.deque[asyncio.Future[Any]] | None = None,
    ) -> None:
        """`given_up` has the reads that were cancelled. Feeds that take from one inbox share it."""
        self._caller = caller
        self._open = open
        self._read = read
        self._given_up = collections.deque() if given_up is None else given_up
        self._handle: int | None = None
        self._release: Callable[[], object] | None = None
        self._is_closed = False

    async def __aenter__(self) -> Self:
        if self._handle is None:
            self._handle = (await self._open())["handle"]
            self._release = weakref.finalize(self, self._caller.release, self._handle)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Ends the feed. One that is no longer referred to ends by itself."""
        self._is_closed = True
        if self._release:
            self._release()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T_co:
        item = None if self._is_closed else await self._next_item()
        if item is None:
            await self.aclose()
            raise StopAsyncIteration
        return await self._read(item)

    async def _next_item(self) -> Any:
        await self.__aenter__()
        while self._given_up:
            await asyncio.wait([self._given_up[0]])
            if self._given_up and self._given_up[0].done() and (item := self._given_up.popleft().result()) is not None:
                return item
        request = self._caller.request("next", {"feed": self._handle})
        try:
            return await request
        except asyncio.CancelledError:
            self._given_up.append(request.outcome_after_cancel())
            raise


def feed_of(
    caller: Caller,
    method: str,
    params: dict[str, Any],
    convert: Callable[[Any], T_co],
    given_up: collections.deque[asyncio.Future[Any]] | None = None,
) -> Feed[T_co]:
    async def read(item: Any) -> T_co:
        return convert(item)

    return Feed(caller, lambda: held(caller, caller.request(method, params)), read, given_up)
