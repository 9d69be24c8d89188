"""The plain values that calls take and give."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, Self, TypeAlias, TypeVar

from ._errors import InvalidError

T_co = TypeVar("T_co", covariant=True)

Json: TypeAlias = Mapping[str, Any]
Duration: TypeAlias = timedelta | float
"""A time span. A number counts seconds."""
Status: TypeAlias = Literal["queued", "running", "completed", "failed", "timed_out", "cancelled", "detached", "closed"]

_LONGEST = timedelta(days=365_000)


def to_millis(time: Duration | None) -> int | None:
    """A time that has passed counts as none, and any part of a millisecond as a whole one."""
    if time is None:
        return None
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if not isinstance(seconds, int | float) or math.isnan(seconds):
        raise InvalidError(f"{time!r} is no time span; give a timedelta, or a number of seconds")
    return math.ceil(max(0, min(seconds, _LONGEST.total_seconds())) * 1000)


def to_epoch_millis(moment: datetime | None) -> int | None:
    """A moment without a time zone is in local time, as everywhere in Python."""
    return None if moment is None else max(0, math.ceil(moment.timestamp() * 1000))


def to_datetime(epoch_millis: int) -> datetime:
    return datetime.fromtimestamp(epoch_millis / 1000, UTC)


def to_dollars(amount: float | None, name: str) -> float | None:
    if amount is None:
        return None
    if not 0 <= float(amount) < math.inf:
        raise InvalidError(f"`{name}` must be an amount of at least 0, and is {amount}")
    return float(amount)


def _known_fields(type_: type, json: Json) -> dict[str, Any]:
    """A later engine can send more."""
    return {name: value for name, value in json.items() if name in type_.__annotations__}


@dataclass(frozen=True)
class Retry:
    """How often work is tried, the first try included. The pauses between the tries double."""

    attempts: int
    _: dataclasses.KW_ONLY
    first_pause: Duration = 1
    longest_pause: Duration = 60


def retry_to_json(retry: Retry | int | None) -> Json | None:
    if retry is None:
        return None
    policy = retry if isinstance(retry, Retry) else Retry(retry)
    return {
        "attempts": policy.attempts,
        "first_pause_ms": to_millis(policy.first_pause),
        "longest_pause_ms": to_millis(policy.longest_pause),
    }


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits of a tree, or of an agent and all below it. One that is left out keeps its stored value or its default."""

    max_running: int | None = None
    """The running children of one parent. The default is 6, and further children wait in a queue."""
    max_tree_running: int | None = None
    """The working turns of the whole tree. The default is 32."""
    max_depth: int | None = None
    max_agents: int | None = None
    keep_ended: int | None = None
    max_resumes: int | None = None
    max_text_bytes: int | None = None
    max_unread: int | None = None
    turn_timeout: Duration | None = None
    ask_timeout: Duration | None = None
    grace: Duration | None = None
    budget_tokens: int | None = None
    budget_calls: int | None = None
    budget_usd: float | None = None


def limits_to_json(limits: Limits | None) -> Json:
    fields = dict(vars(limits or Limits()))
    for name in ("turn_timeout", "ask_timeout", "grace"):
        fields[f"{name}_ms"] = to_millis(fields.pop(name))
    fields["budget_usd"] = to_dollars(fields["budget_usd"], "budget_usd")
    return fields


@dataclass(frozen=True, kw_only=True)
class Gate:
    """A limit that all turns of a store share: `at_once` permits at a time, `rate` permits in each `per`, or both."""

    at_once: int | None = None
    rate: int | None = None
    per: Duration = 60


def gate_to_json(gate: Gate) -> Json:
    rate = None if gate.rate is None else {"permits": gate.rate, "period_ms": to_millis(gate.per)}
    return {"at_once": gate.at_once, "rate": rate}


@dataclass(frozen=True)
class Done(Generic[T_co]):
    """A round of `Turn.repeat` returns this to end the loop with `value`."""

    value: T_co


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What calls of models have used."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    calls: int
    unpriced_calls: int
    """The calls that `cost_usd` leaves out."""
    uncounted_calls: int = 0
    """The calls that the tokens leave out."""
    cost_usd: float


@dataclass(frozen=True, kw_only=True)
class Child:
    """An agent as it stands, with its last ending."""

    id: str
    agent: str
    """The name of its type."""
    name: str | None
    key: str | None
    status: Status
    reason: str | None
    """What it waits for if it is queued, such as `ask`, `timer`, `signal` or `blocked`."""
    outcome: Status | None
    """How its last turn ended. That differs from `status` once the agent is closed."""
    stop_reason: str | None
    output: str | None
    """The output as it is stored. `Agent.output` reads it as the agent's return type."""
    error: str | None
    discarded: int
    """How many messages were still unread when its last turn failed or was stopped. They are never read."""
    usage: Usage
    workspace: Json | None
    """The clone and the `branch` of an agent that has a workspace."""

    @classmethod
    def _from_json(cls, json: Json) -> Self:
        fields = _known_fields(cls, json)
        fields["usage"] = Usage(**_known_fields(Usage, json["usage"]))
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Some children, by what became of them. Each list is in spawn order."""

    completed: Sequence[Child]
    failed: Sequence[Child]
    timed_out: Sequence[Child]
    cancelled: Sequence[Child]
    detached: Sequence[Child]
    incomplete: Sequence[Child]
    """The children that are still queued or running."""
    summary: str
    """The counts and what to do next, in words."""

    @property
    def complete(self) -> bool:
        """Whether every child completed."""
        return not (self.failed or self.timed_out or self.cancelled or self.detached or self.incomplete)

    @classmethod
    def _from_json(cls, json: Json) -> Self:
        buckets = {
            name: [Child._from_json(child) for child in json[name]]
            for name in _known_fields(cls, json).keys() - {"summary"}
        }
        return cls(summary=json["summary"], **buckets)


@dataclass(frozen=True, kw_only=True)
class Ask:
    """A question that waits for a person."""

    id: int
    agent: str
    """The id of the agent that asks."""
    name: str | None
    prompt: str
    subject: Any
    """What is to be approved, as JSON values."""
    schema: Json
    """The JSON Schema that the answer must fit."""
    rules: Sequence[str]
    """The rules that `approve(always=True)` would add to the tree."""
    until: datetime | None

    @classmethod
    def _from_json(cls, json: Json) -> Self:
        fields = _known_fields(cls, json)
        fields["until"] = None if json["until"] is None else to_datetime(json["until"])
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class Message:
    """One item of an agent's inbox."""

    id: int
    source: Literal["parent", "person", "child", "ending", "other"]
    child: str | None
    """The id of the child that it is from, or whose ending it tells of."""
    text: str

    @classmethod
    def _from_json(cls, json: Json) -> Self:
        return cls(**_known_fields(cls, json))


@dataclass(frozen=True)
class Signal:
    """A signal that ended a `Turn.wait_for`."""

    name: str
    value: Any


@dataclass(frozen=True)
class Answer:
    """A person's answer that ended a `Turn.wait_for`."""

    value: Any


@dataclass(frozen=True, kw_only=True)
class Activity:
    """One piece of what an agent is doing: some text, or the new state of a tool's call."""

    agent: str
    """The id of the agent."""
    text: str = ""
    tool: str | None = None
    state: str | None = None

    @classmethod
    def _from_json(cls, json: Json) -> Self:
        tool = json["activity"].get("tool", {})
        text = json["activity"].get("text", "")
        return cls(agent=json["agent"], text=text, tool=tool.get("name"), state=tool.get("state"))
