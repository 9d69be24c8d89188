"""The app: a program's agents, and the engine that runs them."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, overload

from . import _tracing
from ._agents import Agent, FileAgent, PythonAgent
from ._connection import PROTOCOL, Connection, held
from ._errors import EngineError, InvalidError, TypeMismatch
from ._failures import BadInput
from ._jobs import Job, Jobs
from ._operator import Operator
from ._session import HostCaller, Session
from ._turn import Turn
from ._values import Duration, Gate, Json, Limits, Retry, gate_to_json, limits_to_json, retry_to_json, to_millis
from ._watchdog import Watchdog

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_TO_CLEAN_UP = 2


@dataclass(kw_only=True)
class Settings:
    """What an engine is started with. The test aids start one with other settings than the app's."""

    store: str
    agent_files: str | None
    flags: Sequence[str]
    gates: Mapping[str, Gate]
    limits: Limits | None
    recover: bool
    drain: Duration | None
    stand_ins: Mapping[str, Callable[..., Awaitable[Any]]] = field(default_factory=dict)


class App:
    """A program's agents, on one store. `async with app` starts the engine, and leaving the block shuts it down.

    Args:
        store: The path of a SQLite file, which is created if need be, or a `postgres://` URL.
        agent_files: A folder of agent files, whose agents `agent_file` gives.
        limits: The limits of each root that this app opens.
        gates: The gates that turns `enter`, by name. They hold for all who use the store.
        recover: Whether to carry on every tree of the store. On PostgreSQL that makes the app a worker. With `False`, it
            runs turns only of the roots that it opens.
        drain: How long running turns have to end when the app is left. The default is two seconds.
        flags: More flags for `subagents serve`, such as `["--sandbox", "--capacity", "16"]`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        *,
        agent_files: str | os.PathLike[str] | None = None,
        limits: Limits | None = None,
        gates: Mapping[str, Gate] | None = None,
        recover: bool = True,
        drain: Duration | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        if os.fspath(store) in ("", ":memory:"):
            raise InvalidError("the store is a file or a URL; for an app in memory, use `subagents.testing.in_memory`")
        if isinstance(flags, str):
            raise InvalidError('`flags` is a list of words, such as ["--capacity", "16"]')
        self._settings = Settings(
            store=os.fspath(store),
            agent_files=None if agent_files is None else os.fspath(agent_files),
            flags=flags,
            gates=gates or {},
            limits=limits,
            recover=recover,
            drain=drain,
        )
        self._agents: dict[str, PythonAgent[..., Any]] = {}
        self._file_agents: dict[str, FileAgent[Any]] = {}
        self._running: _RunningApp | None = None

    @overload
    def agent(self, function: Callable[Concatenate[Turn, P], Awaitable[T]], /) -> Agent[P, T]: ...

    @overload
    def agent(
        self,
        /,
        *,
        name: str | None = None,
        timeout: Duration | None = None,
        retry: Retry | int | None = None,
        limits: Limits | None = None,
        on_crash: Literal["resume", "detach"] = "resume",
        may_ask: bool = True,
    ) -> Callable[[Callable[Concatenate[Turn, P], Awaitable[T]]], Agent[P, T]]: ...

    def agent(
        self,
        function: Callable[..., Awaitable[Any]] | None = None,
        /,
        *,
        name: str | None = None,
        timeout: Duration | None = None,
        retry: Retry | int | None = None,
        limits: Limits | None = None,
        on_crash: Literal["resume", "detach"] = "resume",
        may_ask: bool = True,
    ) -> Any:
        """Makes an `async def` a type of agent. Its annotations are its types, and its docstring is its description.

        Args:
            name: The type's name in the store. The default is the function's.
            timeout: The time that a turn may take, waits included. By default it may work for ten minutes without a step.
            retry: How many attempts a turn gets if it raises. An attempt keeps the steps that have succeeded.
            limits: Tighter limits for the agent and all below it.
            on_crash: Whether a turn that was running in a crash starts again, or becomes `detached`.
            may_ask: Whether the agent, and all below it, may ask a person.
        """
        if on_crash not in ("resume", "detach"):
            raise InvalidError(f'`on_crash` is "resume" or "detach", and not {on_crash!r}')
        options = {
            "timeout_ms": to_millis(timeout),
            "retry": retry_to_json(retry),
            "limits": limits_to_json(limits),
            "resume": on_crash == "resume",
            "may_ask": may_ask,
        }

        def register(function: Callable[..., Awaitable[Any]]) -> Agent[..., Any]:
            agent: PythonAgent[..., Any] = PythonAgent(function, name or function.__name__, options)
            self._check_new(agent.name)
            self._agents[agent.name] = agent
            return agent

        return register if function is None else register(function)

    @overload
    def agent_file(self, name: str) -> Agent[[str], str]: ...

    @overload
    def agent_file(self, name: str, *, returns: type[T]) -> Agent[[str], T]: ...

    def agent_file(self, name: str, *, returns: Any = str) -> Agent[[str], Any]:
        """The agent of a file in `agent_files`: a coding agent, a model or a command. It takes one text.

        With `returns`, the agent must give JSON of that type, and a child that does not has failed.
        """
        self._check_new(name)
        self._file_agents[name] = FileAgent(name, returns)
        return self._file_agents[name]

    async def session(
        self,
        name: str,
        *,
        agent: Agent[..., Any] | None = None,
        limits: Limits | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Session:
        """Creates the root of this name, or recovers it with its whole tree.

        Args:
            agent: Makes a new root an agent of this type, whose turns `Session.tell` starts.
            limits: The tree's limits. They are stored, and the tree keeps each that they do not name.
            labels: Labels to find the root by.
        """
        root = {
            "root": name,
            "agent": agent and agent.name,
            "limits": limits_to_json(limits),
            "labels": dict(labels or {}),
        }
        connection = self._connection
        opened = await held(HostCaller(connection), connection.request("open", root))
        return Session(HostCaller(connection, opened["handle"]), opened["id"])

    @property
    def operator(self) -> Operator:
        """Looks at any tree of the store and acts on it, as the command line does."""
        return Operator(HostCaller(self._connection))

    @property
    def is_running(self) -> bool:
        """Whether the app has been entered, and its engine lives."""
        return self._running is not None and self._running.connection.why_closed is None

    async def serve_forever(self) -> None:
        """Runs turns until it is cancelled. It raises `EngineError` if the engine dies."""
        connection = self._connection
        await connection.engine.has_exited.wait()
        raise EngineError(connection.why_closed)

    async def __aenter__(self) -> Self:
        await self._start(self._settings)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    async def _start(self, settings: Settings) -> None:
        if self._running is not None:
            raise EngineError("the app is running already; enter it once, around all that uses it")
        for agent in self._agents.values():
            agent.check_types()
        self._running = _RunningApp(settings, self._agents)
        try:
            await self._running.initialize(self._file_agents)
        except BaseException:
            self._running.kill()
            self._running = None
            raise

    async def _stop(self) -> None:
        if self._running is not None:
            try:
                await self._running.shut_down()
            finally:
                self._running.kill()
                self._running = None

    @property
    def _connection(self) -> Connection:
        if self._running is None:
            raise EngineError("the app is not running; make this call inside `async with app`")
        return self._running.connection

    def _check_new(self, name: str) -> None:
        if self._running is not None:
            raise InvalidError(f'the agent "{name}" comes too late; define every agent before `async with app`')
        if name in self._agents or name in self._file_agents:
            raise InvalidError(f'two agents have the name "{name}"; give one another with `name=`')


class _RunningApp:
    def __init__(self, settings: Settings, agents: Mapping[str, PythonAgent[..., Any]]) -> None:
        self._settings = settings
        self._agents = agents
        flags = list(settings.flags)
        if settings.agent_files is not None:
            flags += ["--agents", settings.agent_files]
        # A flag would show the store's password to other users.
        self._jobs = Jobs(flags, {"SUBAGENTS_STORE": settings.store}, self._run_agent)
        self._watchdog = Watchdog(self._jobs)
        self.connection = self._jobs.connection

    async def initialize(self, file_agents: Mapping[str, FileAgent[Any]]) -> None:
        request = {
            "protocol": PROTOCOL,
            "agents": [agent.spec for agent in self._agents.values()],
            "file_outputs": {name: agent.output_schema() for name, agent in file_agents.items()},
            "gates": {name: gate_to_json(gate) for name, gate in self._settings.gates.items()},
            "limits": limits_to_json(self._settings.limits),
            "recover": self._settings.recover,
        }
        started = await self.connection.request("initialize", request)
        self.connection.max_message_bytes = started["max_message_bytes"]

    async def shut_down(self) -> None:
        self.connection.is_closing = True
        if self.connection.why_closed is None:
            try:
                await self.connection.request("shutdown", {"drain_ms": to_millis(self._settings.drain)})
            except EngineError:
                # The engine has died meanwhile. That is a crash, from which the next app recovers.
                return
            await self.connection.engine.exited()
        await self._jobs.ended(_SECONDS_TO_CLEAN_UP)

    def kill(self) -> None:
        self.connection.is_closing = True
        self.connection.engine.kill()
        self._watchdog.stop()

    async def _run_agent(self, job: Job, params: Json) -> Json:
        agent = self._agents[job.run.agent]
        function = self._settings.stand_ins.get(agent.name, agent.function)
        try:
            arguments = agent.read_input(params["input"])
        except TypeMismatch as error:
            raise BadInput(error) from None
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent.name,
            "gen_ai.agent.id": job.run.agent_id,
            "subagents.attempt": job.run.attempt,
        }
        with _tracing.span(f"invoke_agent {agent.name}", attributes, params.get("trace")):
            output = await function(Turn(job), *arguments.args, **arguments.kwargs)
            return {"value": agent.write_output(output)}
