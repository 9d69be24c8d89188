"""What an agent's code is given."""

import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, Self, TypeVar, TypeVarTuple, overload

from pydantic import SecretStr

from . import _steps, _tracing
from ._agents import Call
from ._codec import codec_for, plain_json
from ._connection import held
from ._errors import Expired, Interrupted, InvalidError, Refused, TypeMismatch
from ._group import Group
from ._jobs import Job, current_job
from ._must_await import MustAwait
from ._session import Session
from ._turn_caller import TurnCaller
from ._values import (
    Answer,
    Done,
    Duration,
    Message,
    Retry,
    Signal,
    retry_to_json,
    to_datetime,
    to_dollars,
    to_epoch_millis,
    to_millis,
)

T = TypeVar("T")
State = TypeVar("State")
Args = TypeVarTuple("Args")

# The engine takes 16 KiB in one piece of activity, and a character has at most four bytes.
_ACTIVITY_CHARS = 4000


class Permit:
    """A turn's right to call a service, as `Turn.enter` gives it."""

    def __init__(self, caller: TurnCaller, handle: int) -> None:
        self._caller = caller
        self._handle = handle
        self._is_given_back = False

    def limited(self, why: str, *, resets_in: Duration | None = None) -> None:
        """Says that the service has reached a usage limit. Enter the gate again to wait for its end."""
        self._give_back_with_pause(why, resets_in, throttled=False)

    def throttled(self, why: str, *, retry_after: Duration | None = None) -> None:
        """Like `limited`, for "too many requests". The app then also makes fewer calls at once."""
        self._give_back_with_pause(why, retry_after, throttled=True)

    def _give_back_with_pause(self, why: str, pause: Duration | None, *, throttled: bool) -> None:
        limit = {"permit": self._handle, "why": why, "pause_ms": to_millis(pause), "throttled": throttled}
        self._caller.report("limit", limit)
        self._is_given_back = True

    def _give_back(self) -> None:
        if not self._is_given_back:
            self._caller.release(self._handle)


class Turn:
    """One run of an agent's code.

    After a crash, a retry or a wait, the code runs again from the top. Each method that takes a `name` saves what it did
    under that name, and a later run gets what was saved. So put every model call, clock reading and random choice in a step.

    A run that is parked or cancelled gets an `asyncio.CancelledError`, which `except Exception` does not catch.
    """

    def __init__(self, job: Job) -> None:
        self.agent_id = job.run.agent_id
        """The id of the agent whose turn this is."""
        self.attempt = job.run.attempt
        """Which attempt at the turn this is. The first is 1, and each crash and each retry adds one."""
        self._caller = TurnCaller(job)

    @classmethod
    def current(cls) -> Self | None:
        """The turn whose code is calling, also from inside a step's function or thread."""
        job = current_job.get()
        while job is not None and job.outer is not None:
            job = job.outer
        return None if job is None else cls(job)

    @functools.cached_property
    def session(self) -> Session:
        """Acts on the agent's children. Its calls have no names, so give each a key or make it in a step."""
        return Session(self._caller, self.agent_id)

    @overload
    async def step(
        self,
        name: str,
        work: Callable[[*Args], Awaitable[T]],
        /,
        *args: *Args,
        retry: Retry | int | None = None,
        timeout: Duration | None = None,
        returns: Any = ...,
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        work: Callable[[*Args], T],
        /,
        *args: *Args,
        retry: Retry | int | None = None,
        timeout: Duration | None = None,
        returns: Any = ...,
    ) -> T: ...

    async def step(
        self,
        name: str,
        work: Callable[[*Args], Any],
        /,
        *args: *Args,
        retry: Retry | int | None = None,
        timeout: Duration | None = None,
        returns: Any = _steps.FROM_ANNOTATION,
    ) -> Any:
        """Calls `work(*args)` and saves its value, or gives what an earlier run saved. Work that a crash cuts short is redone.

        Args:
            name: It must differ from the other names of the same turn, step or round.
            work: An `async def`, or a plain function, which runs in a thread.
            retry: How often to try. The lead leaves memory for each pause, and the count outlasts a crash.
            timeout: A try that takes longer is cancelled, and fails with a `TimeoutError`.
            returns: The value's type, if `work` has no return annotation and its value is no plain JSON.

        Raises:
            StepFailed: The failure is saved too. The exception also has the type that `work` raised.
        """
        options = {"retry": retry_to_json(retry), "timeout_ms": to_millis(timeout)}
        return await _steps.step(self._caller, name, work, args, returns, options)

    def key(self, name: str) -> str:
        """An idempotency key for the step `name`, which is the same in every try and run. Call this inside that step."""
        job: Job | None = self._caller.job
        while job is not None:
            if job.step == name and job.key:
                return job.key
            job = job.outer
        raise InvalidError(f'`turn.key("{name}")` works only inside the function of the step "{name}"')

    async def repeat(self, name: str, round: Callable[[int, State], Awaitable[State | Done[T]]], state: State) -> T:
        """Calls `round(number, state)` with each state that it returns, until it returns `Done(result)`.

        The state is saved after each round, and a later run starts at the round that was under way. So keep all that one
        round hands to the next in the state. Each round can use the same names.
        """
        result: T = await _steps.repeat(self._caller, name, round, state)
        return result

    def group(self, name: str, calls: Iterable[Call[T]]) -> Group[T]:
        """Children that are spawned together, once. Read them with `all`, `first_ok`, `settled` or `async for`."""
        return Group(self._caller, name, calls)

    async def call(self, name: str, call: Call[T]) -> T:
        """Runs one child, and gives its output. It raises `ChildFailed` unless the child completes."""
        [output] = await self.group(name, [call]).all()
        return output

    async def sleep(self, name: str, seconds: Duration) -> None:
        """Waits until this long after the first run that got here."""
        await self._named_request("wait", name=name, timeout_ms=to_millis(seconds))

    async def sleep_until(self, name: str, moment: datetime) -> None:
        """Waits until the moment that the first run which got here named."""
        await self._named_request("wait", name=name, until=to_epoch_millis(moment))

    async def now(self) -> datetime:
        """The time by the store's clock, which waits follow. It differs in each run: `await turn.step("now", turn.now)`."""
        return to_datetime(await self._request("now"))

    def approve(
        self, name: str, subject: object, *, timeout: Duration | None = None, or_message: bool = False
    ) -> Coroutine[Any, Any, None]:
        """Asks a person to approve `subject`, and returns only after a yes. The answer holds for that subject alone.

        Raises:
            Refused: The person said no.
            Expired: Nobody answered within `timeout`. It is a kind of `Refused`.
            Interrupted: With `or_message`, a message came before the answer. It is a kind of `Refused`.
        """
        what = self._caller.describe("ask", name)
        run = self._caller.run
        approvals_before = run.approvals_begun

        def fail_if_forgotten() -> None:
            # If another approval has begun since, this one was only waiting for its turn.
            if run.approvals_begun == approvals_before:
                self._caller.fail(InvalidError(f"{what} is never awaited; add `await`"))

        return MustAwait(self._approve(name, subject, timeout, or_message), fail_if_forgotten)

    async def _approve(self, name: str, subject: object, timeout: Duration | None, or_message: bool) -> None:
        self._caller.run.approvals_begun += 1
        what = self._caller.describe("ask", name)
        json = plain_json(subject, f"the subject of {what}")
        result = await self._named_request(
            "approve", name=name, subject=json, timeout_ms=to_millis(timeout), or_message=or_message
        )
        if result["answer"] == "no":
            reason = f": {result['why']}" if result["why"] else ""
            raise Refused(f"{what} was refused by a person{reason}", result["why"])
        if result["answer"] == "message":
            raise Interrupted(f"a message came before the answer to {what}", Message._from_json(result["message"]))
        if result["answer"] != "yes":
            raise Expired(f"nobody answered {what} in time")

    @overload
    async def question(self, name: str, prompt: str, *, timeout: Duration | None = None) -> str: ...

    @overload
    async def question(self, name: str, prompt: str, answer: type[T], *, timeout: Duration | None = None) -> T: ...

    @overload
    async def question(self, name: str, prompt: str, answer: Any, *, timeout: Duration | None = None) -> Any: ...

    async def question(self, name: str, prompt: str, answer: Any = str, *, timeout: Duration | None = None) -> Any:
        """Asks a person for a value of the type `answer`. It raises `Expired` if none comes in time."""
        what = self._caller.describe("ask", name)
        codec = codec_for(answer, what)
        for times_asked in itertools.count():
            # The engine checks only the schema. If pydantic refuses an answer that fits it, the person is asked again.
            ask = f"{name} {times_asked + 1}" if times_asked else name
            text = f"{prompt} (The last answer was not valid.)" if times_asked else prompt
            question = {"prompt": text, "schema": codec.schema()}
            woken = await self._named_request("wait", name=ask, question=question, timeout_ms=to_millis(timeout))
            if woken["by"] != "answer":
                raise Expired(f"nobody answered {what} in time")
            with contextlib.suppress(TypeMismatch):
                return codec.from_json(woken["value"], what)

    @overload
    async def signal(self, name: str, type: type[T], *, timeout: Duration | None = None) -> T: ...

    @overload
    async def signal(self, name: str, type: Any = ..., *, timeout: Duration | None = None) -> Any: ...

    async def signal(self, name: str, type: Any = Any, *, timeout: Duration | None = None) -> Any:
        """Waits for the next signal of this name, which may have come already. It raises `Expired` if none comes in time."""
        what = self._caller.describe("signal", name)
        codec = codec_for(type, what)
        params = {"name": name, "schema": codec.schema(), "timeout_ms": to_millis(timeout)}
        woken = await self._caller.wait("turn.signal", params, signals=[name])
        if woken["by"] == "time":
            raise Expired(f"{what} did not come in time")
        return codec.from_json(woken["value"], what)

    async def wait_for(
        self,
        name: str,
        *,
        signals: Mapping[str, Any] | None = None,
        message: bool = False,
        question: str | None = None,
        answer: Any = str,
        timeout: Duration | None = None,
        until: datetime | None = None,
    ) -> Signal | Message | Answer | None:
        """Waits for the first of several things, and gives `None` if the time is up. Whatever loses stays unread.

        Args:
            signals: The type of each signal that ends the wait, by the signal's name.
            message: Whether a message ends the wait.
            question: A question for a person, whose answer has the type `answer`.
            timeout: The time from the first run that got here. `until` names a moment instead.
        """
        what = self._caller.describe("wait", name)
        signal_codecs = {signal: codec_for(type, what) for signal, type in (signals or {}).items()}
        answer_codec = codec_for(answer, what)
        params = {
            "name": name,
            "signals": {signal: codec.schema() for signal, codec in signal_codecs.items()},
            "message": message,
            "question": None if question is None else {"prompt": question, "schema": answer_codec.schema()},
            "timeout_ms": to_millis(timeout),
            "until": to_epoch_millis(until),
        }
        woken = await self._caller.wait("turn.wait", params, signals=signal_codecs, message=message)
        if woken["by"] == "signal":
            return Signal(
                woken["name"], signal_codecs[woken["name"]].from_json(woken["value"], f"the signal to {what}")
            )
        if woken["by"] == "answer":
            return Answer(answer_codec.from_json(woken["value"], f"the answer to {what}"))
        if woken["by"] == "message":
            return Message._from_json(woken["message"])
        return None

    async def take_messages(self, name: str) -> list[Message]:
        """Takes all that is in the inbox now, as a step. Whatever a turn leaves there starts its next turn."""

        async def take() -> list[Message]:
            return [Message._from_json(message) for message in await self._request("take_messages")]

        return await self.step(name, take)

    @contextlib.asynccontextmanager
    async def enter(self, gate: str, *, service: bool = False) -> AsyncIterator[Permit]:
        """Holds a permit of a gate for an `async with` block.

        The gate of a `service` needs no definition, and makes turns wait while the service has a usage limit.
        """
        granted = await held(self._caller, self._caller.request("turn.enter", {"gate": gate, "service": service}))
        permit = Permit(self._caller, granted["handle"])
        try:
            yield permit
        finally:
            permit._give_back()

    async def check_budget(self) -> None:
        """Raises `BudgetExhausted` if the tree has spent its budget. Call this before each model call."""
        await self._request("check_budget")

    def record_usage(
        self, *, input_tokens: int, output_tokens: int, cached_tokens: int = 0, cost_usd: float | None = None
    ) -> None:
        """Adds one model call to what the tree has used. In a step, it is committed with the step's value."""
        tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_tokens": cached_tokens}
        for name, count in tokens.items():
            if not isinstance(count, int) or count < 0:
                raise InvalidError(f"`{name}` must be a whole number of at least 0, and is {count!r}")
        self._caller.report("usage", {**tokens, "cost_usd": to_dollars(cost_usd, "cost_usd")})
        _tracing.add_to_span({"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens})

    def progress(self, text: str) -> None:
        """Records a line for whoever watches. A later run does not repeat it."""
        self._caller.report("progress", {"text": str(text)})

    def emit(self, text: str) -> None:
        """Shows some text at once, such as a token. `Session.activity` gives it, and so does the live page."""
        for start in range(0, len(text), _ACTIVITY_CHARS):
            self._caller.report("activity", {"activity": {"text": text[start : start + _ACTIVITY_CHARS]}})

    def emit_tool(self, tool: str, state: Literal["started", "completed", "failed", "refused"]) -> None:
        """Shows that a call of a tool has reached this state."""
        self._caller.report("activity", {"activity": {"tool": {"name": tool[:_ACTIVITY_CHARS], "state": state}}})

    async def say(self, text: str) -> None:
        """Records something that the agent says on the way. If the turn is cut short, the last such text is its output."""
        await self._request("say", text=text)

    def heartbeat(self) -> None:
        """Tells diagnostics that the agent is alive."""
        self._caller.report("heartbeat", {})

    def keep_secret(self, secret: str | SecretStr) -> None:
        """Has this run mask a value in its errors, progress and activity. The values of secret variables always are."""
        value = secret.get_secret_value() if isinstance(secret, SecretStr) else secret
        if not isinstance(value, str):
            raise InvalidError(f"a secret is a `str` or a `SecretStr`, and not a `{type(value).__name__}`")
        self._caller.report("secret", {"value": value})

    async def _request(self, method: str, **params: object) -> Any:
        return await self._caller.request(f"turn.{method}", params)

    async def _named_request(self, method: str, name: str, **params: object) -> Any:
        return await self._caller.request(f"turn.{method}", {"name": name, **params}, name=name)
