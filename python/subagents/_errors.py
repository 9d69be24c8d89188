"""The package's exceptions."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._values import Message


class SubagentsError(Exception):
    """The base of the exceptions that this package raises. The text names the cause and, if there is one, the remedy."""


class EngineError(SubagentsError):
    """The engine is not running, could not start, or has died.

    A call that was under way has happened whole or not at all. Enter the app again to carry on.
    """


class StoreError(SubagentsError):
    """The store failed. The call has happened whole or not at all, so give it a key and repeat it."""


class InvalidError(SubagentsError, ValueError):
    """An argument is malformed, or a name is used twice."""


class NotFoundError(SubagentsError, LookupError):
    """No agent, agent type or gate has this id or name."""


class NotAllowedError(SubagentsError):
    """The caller may not do this, or the agent has ended and cannot take this call."""


class KeyConflictError(SubagentsError):
    """The key was already used for another request."""


class OverLimitError(SubagentsError):
    """The call would pass a limit."""


class OwnedError(SubagentsError):
    """Another process has this root open, on a store that does not share trees."""


class BudgetExhausted(SubagentsError):
    """The tree has spent its budget."""


class TypeMismatch(SubagentsError, TypeError):
    """A value does not fit its annotation, or cannot be stored."""


class QuorumUnreachable(SubagentsError):
    """Too few of a group can still succeed."""


class ReplayError(SubagentsError):
    """A lead's code does not do what its history has."""


class Refused(SubagentsError):
    """A lead did not get what it waited for. If a person said no, `why` has the reason that they gave."""

    def __init__(self, text: str, why: str | None = None) -> None:
        super().__init__(text)
        self.why = why


class Expired(Refused, TimeoutError):
    """No answer or signal came in time."""


class Interrupted(Refused):
    """A message came before the answer. It has left the inbox."""

    def __init__(self, text: str, message: "Message") -> None:
        super().__init__(text, message.text)
        self.message = message


class SavedFailure(SubagentsError):
    """A failure that was read from the journal."""

    type_name: str | None = None
    """The name of the exception's type. It is `None` if the failure was no Python exception."""
    message: str = ""
    traceback: str = ""


class StepFailed(SavedFailure):
    """A step has failed for good.

    The exception is also an instance of the type that the step raised, so `except` works with either. It has no other
    attribute of the original, since every run must get the same.
    """

    step: str = ""


class ChildFailed(SavedFailure):
    """A child that had to complete did not."""

    id: str = ""
    name: str = ""
    status: str = ""
    """`failed`, `timed_out`, `cancelled`, `detached` or `closed`."""


class PermanentError(Exception):
    """Raise this, or a subclass, for a failure that trying again would not mend. A `Retry` then gives up at once."""


_BY_KIND: Mapping[str, type[SubagentsError]] = {
    "invalid": InvalidError,
    "invalid_params": InvalidError,
    "name_reused": InvalidError,
    "not_allowed": NotAllowedError,
    "ended": NotAllowedError,
    "not_found": NotFoundError,
    "key_conflict": KeyConflictError,
    "over_limit": OverLimitError,
    "budget_exhausted": BudgetExhausted,
    "type_mismatch": TypeMismatch,
    "owned": OwnedError,
    "setup": EngineError,
    "stopped": EngineError,
    "store": StoreError,
    "step_failed": StepFailed,
    "quorum_unreachable": QuorumUnreachable,
    "parted": ReplayError,
}


def type_for(error: Mapping[str, Any]) -> type[SubagentsError]:
    """The type of the exception for an error of the protocol."""
    return _BY_KIND.get(error["data"]["kind"], SubagentsError)
