"""An exception as the text that the journal keeps, and that text as an exception again.

The text is a stored format:

    CardDeclined: the card has expired

    Python traceback:
    ...
    Python types: shop.CardDeclined builtins.ValueError
"""

import functools
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._errors import (
    BudgetExhausted,
    ChildFailed,
    PermanentError,
    SavedFailure,
    StepFailed,
    SubagentsError,
    TypeMismatch,
    type_for,
)

REQUEST_ATTRIBUTE = "_subagents_request"
_BEFORE_TRACEBACK = "\n\nPython traceback:\n"
_BEFORE_TYPES = "\nPython types: "
# The engine cuts an error at 8 KiB, and the types must not be lost.
_MOST_MESSAGE_BYTES = 2500
_MOST_TRACEBACK_BYTES = 4000
_MOST_CHARS_SENT = 100_000
_STEP_TIMEOUT = re.compile(r'the step ".*" took longer than .*')
_OUR_FOLDER = str(Path(__file__).parent)
# Python's own code reads the attributes of these, and a saved failure has none.
_NEEDS_ATTRIBUTES = (SyntaxError, BaseExceptionGroup)
_KEPT_ATTRIBUTES = frozenset(dir(StepFailed))


class BadInput(TypeMismatch):
    """An agent cannot read its input."""


def to_protocol(error: BaseException) -> dict[str, Any]:
    """The error with which a job is answered."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    parts = [] if isinstance(error, BadInput) else _describe(error)
    data = {"kind": _kind_of(error), "cause": request_of(error), "parts": parts}
    return {"code": 1, "message": type(error).__name__ if parts else str(error), "data": data}


def request_of(error: BaseException) -> int | None:
    """The request of the step whose failure this is. By that, the engine knows the failure again if the lead fails with it."""
    return vars(error).get(REQUEST_ATTRIBUTE)


def set_request(error: BaseException, request: int | None) -> None:
    vars(error)[REQUEST_ATTRIBUTE] = request


def _kind_of(error: BaseException) -> str:
    if isinstance(error, BadInput):
        return "bad_input"
    if isinstance(error, BudgetExhausted):
        return "budget_exhausted"
    if isinstance(error, PermanentError | TypeMismatch):
        return "permanent"
    # Another attempt at the turn would get the same answers and the same children.
    if isinstance(error, SubagentsError):
        return "error"
    return "transient"


def _describe(error: BaseException) -> list[dict[str, Any]]:
    """The parts of the stored text. The engine cuts the long ones, once it has masked their secrets."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_FOLDER)]
    message = str(report)[:_MOST_CHARS_SENT]
    trace = "".join(report.format()).rstrip()[-_MOST_CHARS_SENT:]
    types = [_full_name(type_) for type_ in type(error).__mro__ if _is_worth_saving(type_)]
    return [
        {"text": f"{type(error).__name__}: {_as_unicode(message)}", "first_bytes": _MOST_MESSAGE_BYTES},
        {"text": _BEFORE_TRACEBACK},
        {"text": _as_unicode(trace), "last_bytes": _MOST_TRACEBACK_BYTES},
        {"text": _BEFORE_TYPES + " ".join(types)},
    ]


def _as_unicode(text: str) -> str:
    """A file name that is no UTF-8 has surrogates, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()


def _is_worth_saving(type_: type) -> bool:
    return issubclass(type_, Exception) and type_ is not Exception and not issubclass(type_, StepFailed)


def _full_name(type_: type) -> str:
    return f"{type_.__module__}.{type_.__qualname__}"


def from_protocol(error: Mapping[str, Any]) -> SubagentsError:
    """The exception for an error that the engine has answered with."""
    child = error["data"].get("child")
    if child is None:
        return type_for(error)(error["message"])
    failure = ChildFailed(error["message"].partition(_BEFORE_TRACEBACK)[0])
    failure.id = child["id"]
    failure.name = child["name"]
    failure.status = child["status"]
    _fill(failure, child["cause"])
    return failure


def of_step(step: str, text: str, request: int) -> StepFailed:
    """The exception for a step's saved failure."""
    type_names = text.rpartition(_BEFORE_TYPES)[2].split() if _BEFORE_TYPES in text else []
    if _STEP_TIMEOUT.fullmatch(text):
        type_names = [_full_name(TimeoutError)]
    failure = _new_failure(type_names)
    failure.step = step
    _fill(failure, text)
    failure.args = (failure.message,)
    set_request(failure, request)
    return failure


def _fill(failure: SavedFailure, text: str) -> None:
    headline, is_from_python, rest = text.partition(_BEFORE_TRACEBACK)
    if not is_from_python:
        failure.message = text
        return
    failure.type_name, _, failure.message = headline.partition(": ")
    failure.traceback = rest.rsplit(_BEFORE_TYPES, 1)[0]
    failure.add_note(f"\nIt was first raised here:\n{failure.traceback}")


def _new_failure(type_names: list[str]) -> StepFailed:
    """Uses the first of the types that this process has defined. Nothing is imported, and no `__init__` is called."""
    for name in type_names:
        for original in _types_named(name):
            try:
                type_ = _with_step_failed(original)
                return type_.__new__(type_)
            except TypeError:
                # It takes no subclass, or cannot be made without arguments.
                continue
    return StepFailed()


def _types_named(name: str) -> list[type]:
    """The newest type comes first. A file's module is `__main__` or its own name, by how the program was started."""
    same = []
    in_main = []
    for type_ in subclasses_of(Exception):
        if not name.endswith(f".{type_.__qualname__}") or issubclass(type_, (StepFailed, *_NEEDS_ATTRIBUTES)):
            continue
        if name == _full_name(type_):
            same.append(type_)
        elif type_.__module__ == "__main__" or name == f"__main__.{type_.__qualname__}":
            in_main.append(type_)
    return same[::-1] or in_main


def subclasses_of(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield subclass
        yield from subclasses_of(subclass)


@functools.cache
def _with_step_failed(original: type) -> type[StepFailed]:
    members = {
        "__module__": original.__module__,
        "__qualname__": original.__qualname__,
        "__str__": BaseException.__str__,
        "__repr__": BaseException.__repr__,
        "__setattr__": BaseException.__setattr__,
        "__getattribute__": _only_what_was_saved,
    }
    bases = (StepFailed,) if issubclass(StepFailed, original) else (StepFailed, original)
    return type(original.__name__, bases, members)


def _only_what_was_saved(failure: StepFailed, name: str) -> Any:
    """A default of the original type, such as an `errno` of `None`, would pass for the real value."""
    if name.startswith("_") or name in _KEPT_ATTRIBUTES or name in vars(failure):
        return BaseException.__getattribute__(failure, name)
    raise AttributeError(
        f'the failure of the step "{failure.step}" keeps only its type, `message` and `traceback`, and not `{name}`; '
        "catch it inside the step, and return what the lead needs"
    )
