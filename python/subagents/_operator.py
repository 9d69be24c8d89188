"""Looking at any tree of the store, and acting on it."""

from collections.abc import Mapping
from typing import Any

from ._agents import Call
from ._codec import plain_json
from ._connection import Caller
from ._feed import Feed, feed_of
from ._session import text_of
from ._values import Ask, Child, Duration, Gate, Status, gate_to_json, to_millis


class Operator:
    """Does what the command line does, on any tree of the store and whichever process runs it. `App.operator` gives it.

    An `agent` is an id, a root's name, or `ROOT/NAME`. A `dict` has the fields of the same command's `--json`.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def roots(self, *, labels: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
        """The roots that have all of these labels, oldest first."""
        return list(await self._request("roots", labels=dict(labels or {})))

    async def tree(self, agent: str) -> dict[str, Any]:
        """An agent, with all below it nested in `children`."""
        return dict(await self._request("tree", agent=agent))

    async def status(self, agent: str) -> Child:
        """One agent, with its output."""
        return Child._from_json(await self._request("status", agent=agent))

    async def asks(self, agent: str) -> list[Ask]:
        """The open asks of the agent's tree."""
        return [Ask._from_json(ask) for ask in await self._request("asks", agent=agent)]

    async def diagnostics(self, agent: str) -> dict[str, Any]:
        """What runs below the agent, what is stuck, and what helps."""
        return dict(await self._request("diagnostics", agent=agent))

    def events(self, agent: str, *, after: int = 0) -> Feed[dict[str, Any]]:
        """Each event of the agent's tree after the `number` `after`, and then each new one, with no gap or repeat."""
        return feed_of(self._caller, "operator.events", {"agent": agent, "after": after}, dict)

    def watch_tree(self, agent: str) -> Feed[dict[str, Any]]:
        """The `tree` now, and again whenever it has changed."""
        return feed_of(self._caller, "operator.watch_tree", {"agent": agent}, dict)

    async def approve(self, ask: Ask, *, always: bool = False) -> None:
        """As `Session.approve`."""
        await self._request("answer", agent=ask.agent, ask=ask.id, answer="always" if always else {"value": True})

    async def refuse(self, ask: Ask, why: str | None = None) -> None:
        """As `Session.refuse`."""
        await self._request("answer", agent=ask.agent, ask=ask.id, answer={"refuse": why} if why else {"value": False})

    async def answer(self, ask: Ask, value: object) -> None:
        """As `Session.answer`."""
        await self._request("answer", agent=ask.agent, ask=ask.id, answer={"value": plain_json(value, "the answer")})

    async def signal(self, agent: str, name: str, value: object = None, *, key: str | None = None) -> None:
        """As `Session.signal`."""
        await self._request("signal", agent=agent, name=name, value=plain_json(value, f'the signal "{name}"'), key=key)

    async def send(self, agent: str, message: str | Call[Any], *, key: str | None = None) -> Status:
        """Sends a message to a child as if from its parent, or to a root from a person."""
        status: Status = await self._request("send", agent=agent, text=text_of(message), key=key)
        return status

    async def cancel(self, agent: str) -> Status:
        """Ends the agent's work, and all work below it."""
        status: Status = await self._request("cancel", agent=agent)
        return status

    async def retry(self, agent: str) -> list[str]:
        """Carries on what did not complete, from where it stopped. Gives the topmost agents that go on."""
        return list(await self._request("retry", agent=agent))

    async def close(self, agent: str) -> Status:
        """Cancels a running agent, and closes any other for good."""
        status: Status = await self._request("close", agent=agent)
        return status

    async def set_gate(self, name: str, gate: Gate) -> None:
        """Defines a gate, or changes its limits, for all who use the store."""
        await self._request("set_gate", name=name, limits=gate_to_json(gate))

    async def delete(self, root: str) -> None:
        """Removes a tree that is at rest, and of which nobody holds a session."""
        await self._request("delete", agent=root)

    async def prune(self, *, older_than: Duration) -> list[str]:
        """Removes the trees that have been at rest for this long, and gives their roots' ids."""
        return list(await self._request("prune", older_than_ms=to_millis(older_than)))

    async def _request(self, method: str, **params: object) -> Any:
        return await self._caller.request(f"operator.{method}", params)
