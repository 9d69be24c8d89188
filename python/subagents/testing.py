"""Aids for testing agents: an app in memory whose clock skips sleeps, and a check of new code against open leads."""

import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from ._agents import Agent
from ._app import App
from ._errors import InvalidError
from ._values import Duration, to_millis

__all__ = ["Clock", "in_memory", "replay"]


class Clock:
    """The clock of an app in memory.

    It runs as any clock does. While the test waits for agents and all of them only wait, it jumps to the next timer. If an
    agent waits for an answer, a signal or a message, the test first gets 0.3 seconds to send that.
    """

    def __init__(self, app: App) -> None:
        self._app = app

    async def advance(self, time: Duration) -> None:
        """Moves the clock on, and lets every agent do what falls due on the way."""
        await self._app._connection.request("advance_clock", {"ms": to_millis(time)})


@contextlib.asynccontextmanager
async def in_memory(
    app: App,
    *,
    replace: Mapping[Agent[..., Any], Callable[..., Awaitable[Any]]] | None = None,
    agent_files: str | os.PathLike[str] | None = None,
) -> AsyncIterator[Clock]:
    """Runs the app on an empty store in memory, in place of `async with app`. Its own store is not touched.

    Args:
        replace: An `async def` to run in place of each of these agents. It takes and gives what the agent does.
        agent_files: A folder to use in place of the app's, such as one with commands that stand for coding agents.
    """
    stand_ins = {agent.name: function for agent, function in (replace or {}).items()}
    for name in stand_ins.keys() - app._agents.keys():
        raise InvalidError(f'"{name}" is no Python agent of this app; replace an agent file with `agent_files`')
    own = app._settings
    settings = dataclasses.replace(
        own,
        flags=[*own.flags, "--in-memory"],
        agent_files=own.agent_files if agent_files is None else os.fspath(agent_files),
        drain=0,
        stand_ins=stand_ins,
    )
    await app._start(settings)
    try:
        yield Clock(app)
    finally:
        await app._stop()


async def replay(app: App, agent: str) -> None:
    """Runs the app's code against the stored history of one lead. Call this outside `async with app`.

    No step does its work, and no turn or child runs. Code outside steps does run.

    Raises:
        ReplayError: It names the first call at which the code and the history differ.
    """
    await app._start(dataclasses.replace(app._settings, recover=False, gates={}))
    try:
        await app._connection.request("operator.replay", {"agent": agent})
    finally:
        await app._stop()
