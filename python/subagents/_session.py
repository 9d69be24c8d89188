"""The handle through which a parent acts on its children."""

import asyncio
import collections
import weakref
from collections.abc import Iterable
from typing import Any, TypeVar

from ._agents import Call, request_of
from ._codec import plain_json
from ._connection import Caller, Connection, Request
from ._feed import Feed, feed_of
from ._values import Activity, Ask, Child, Duration, Json, Message, Outcome, Status, to_millis

T = TypeVar("T")


class HostCaller:
    """Makes the host's calls, on a session's handle if it has one. The handle is released with the last use of this."""

    def __init__(self, connection: Connection, session: int | None = None) -> None:
        self._connection = connection
        self._session = session
        if session is not None:
            weakref.finalize(self, connection.release, session)

    def request(self, method: str, params: Json) -> Request:
        return self._connection.request(method, params, on=self._session)

    def release(self, handle: int) -> None:
        self._connection.release(handle)


def text_of(message: str | Call[Any]) -> str:
    return message if isinstance(message, str) else str(request_of(message)["input"])


def id_of(ask: Ask | int) -> int:
    return ask.id if isinstance(ask, Ask) else ask


class Session:
    """Acts as one agent, on its direct children. `App.session` gives a root's, and `Turn.session` is a turn's own.

    Each call returns once what it did is durable. A call that is cancelled happens whole or not at all. Letting go of a
    session stops no child.
    """

    def __init__(self, caller: Caller, id: str) -> None:
        self.id = id
        """The id of the agent that the session acts as."""
        self._caller = caller
        self._late_endings: collections.deque[asyncio.Future[Any]] = collections.deque()
        self._late_messages: collections.deque[asyncio.Future[Any]] = collections.deque()

    async def delegate(self, call: Call[T], *, key: str | None = None) -> T:
        """Spawns a child, and waits with no time limit for its output. Cancelling the wait leaves the child at work.

        With a `key`, a repeat gives the output of the same child, also after a crash.

        Raises:
            ChildFailed: The child did not complete.
        """
        result = await self._request("delegate", child=request_of(call, key))
        return call._agent._read_output(result["output"])

    async def spawn(self, call: Call[Any], *, key: str | None = None) -> str:
        """Creates a child, and gives its id without waiting for it. With a `key`, a repeat gives the same child."""
        [id] = await self._request("spawn", children=[request_of(call, key)])
        return str(id)

    async def spawn_all(self, calls: Iterable[Call[Any]]) -> list[str]:
        """Creates all of these children in one commit, or none."""
        return list(await self._request("spawn", children=[request_of(call) for call in calls]))

    async def wait(self, ids: Iterable[str] | None = None, *, timeout: Duration | None = None) -> Outcome:
        """Waits until these children have ended, or all. At the `timeout`, those still at work are `incomplete`."""
        if ids is not None:
            ids = [ids] if isinstance(ids, str) else list(ids)
        return Outcome._from_json(await self._request("wait", ids=ids, timeout_ms=to_millis(timeout)))

    async def children(self) -> list[Child]:
        """All direct children, in spawn order."""
        return [Child._from_json(child) for child in await self._request("list")]

    async def status(self, id: str) -> Child:
        """One direct child, as it stands."""
        return Child._from_json(await self._request("status", id=id))

    async def send(self, id: str, message: str | Call[Any], *, key: str | None = None) -> Status:
        """Sends a message to a child or to the parent. A child that is at rest starts a new turn with it as its input."""
        return await self._status_after("send", to=id, text=text_of(message), key=key)

    async def tell(self, message: str | Call[Any], *, key: str | None = None) -> Status:
        """Sends a person's message to the root. A root that is an agent starts a turn with it, or finds it in its inbox."""
        return await self._status_after("tell", text=text_of(message), key=key)

    async def settled(self, *, timeout: Duration | None = None) -> Child:
        """Waits until the root is at rest or needs somebody, and gives the root as it then stands."""
        return Child._from_json(await self._request("settled", timeout_ms=to_millis(timeout)))

    async def signal(self, id: str, name: str, value: object = None, *, key: str | None = None) -> None:
        """Sends an agent a value, which is kept until its `Turn.signal` reads it. With a `key`, a repeat sends nothing."""
        await self._request("signal", to=id, name=name, value=plain_json(value, f'the signal "{name}"'), key=key)

    async def cancel(self, id: str) -> Status:
        """Ends a child's work and all work below it. With the session's own id, it ends all work of the tree."""
        return await self._status_after("cancel", id=id)

    async def retry(self, id: str) -> list[str]:
        """Carries on a child that did not complete, from where it stopped. With the session's own id, every such child."""
        return list(await self._request("retry", id=id))

    async def close(self, id: str) -> Status:
        """Cancels a running child, and closes any other for good."""
        return await self._status_after("close", id=id)

    async def approve(self, ask: Ask | int, *, always: bool = False) -> None:
        """Says yes. With `always`, a coding agent's later requests that the ask's `rules` cover are granted too."""
        await self._request("answer", ask=id_of(ask), answer="always" if always else {"value": True})

    async def refuse(self, ask: Ask | int, why: str | None = None) -> None:
        """Says no, with a reason that the agent reads."""
        await self._request("answer", ask=id_of(ask), answer={"refuse": why} if why else {"value": False})

    async def answer(self, ask: Ask | int, value: object) -> None:
        """Answers a question. A value that does not fit raises `TypeMismatch`, and the ask stays open."""
        await self._request("answer", ask=id_of(ask), answer={"value": plain_json(value, "the answer")})

    def watch_asks(self) -> Feed[Ask]:
        """Each ask of the tree once: those that are open now, and then each new one."""
        return feed_of(self._caller, "session.watch_asks", {}, Ask._from_json)

    def endings(self) -> Feed[Child]:
        """Each child as it ends, unless a wait has given that ending. The feed ends when no child is at work."""
        return feed_of(self._caller, "session.endings", {}, Child._from_json, self._late_endings)

    def messages(self) -> Feed[Message]:
        """Each message and notice of the agent's inbox, once."""
        return feed_of(self._caller, "session.messages", {}, Message._from_json, self._late_messages)

    def activity(self) -> Feed[Activity]:
        """All that the tree's agents emit in this app from now on, at once and in order."""
        return feed_of(self._caller, "session.activity", {}, Activity._from_json)

    async def _request(self, method: str, **params: object) -> Any:
        return await self._caller.request(f"session.{method}", params)

    async def _status_after(self, method: str, **params: object) -> Status:
        status: Status = await self._request(method, **params)
        return status
