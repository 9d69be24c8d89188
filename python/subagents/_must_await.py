"""A coroutine that must not be forgotten. Python only warns of one that is never awaited, and the code goes on."""

from collections.abc import Callable, Coroutine, Generator
from typing import Any


class MustAwait(Coroutine[Any, Any, None]):
    """Calls `if_forgotten` as soon as it is dropped unused, or is taken for its own result in an `if`."""

    def __init__(self, coroutine: Coroutine[Any, Any, None], if_forgotten: Callable[[], None]) -> None:
        self._coroutine = coroutine
        self._if_forgotten = if_forgotten
        self._is_used = False

    def __await__(self) -> Generator[Any, Any, None]:
        return self._use().__await__()

    def send(self, value: Any) -> Any:
        return self._use().send(value)

    def throw(self, *error: Any) -> Any:
        return self._use().throw(*error)

    def close(self) -> None:
        self._use().close()

    def __bool__(self) -> bool:
        self._if_forgotten()
        raise TypeError("an approval has no value; await it, and catch `Refused`")

    def __del__(self) -> None:
        if not self._is_used:
            self._coroutine.close()
            self._if_forgotten()

    def _use(self) -> Coroutine[Any, Any, None]:
        self._is_used = True
        return self._coroutine
