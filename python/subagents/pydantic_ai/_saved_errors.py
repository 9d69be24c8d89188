"""Carries Pydantic AI's exceptions through a step's saved failure, with their attributes.

Pydantic AI and its users choose their path by attributes such as `status_code`, which a `StepFailed` lacks. So the
failure's traceback ends with a line of JSON, from which every run of the lead builds the same exception.
"""

import json
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import AgentRunError, ModelHTTPError, ModelResponse
from pydantic_ai.durable_exec import is_non_retryable
from pydantic_ai.messages import ModelRequestAttempt

from .._errors import PermanentError, StepFailed, SubagentsError
from .._failures import REQUEST_ATTRIBUTE, request_of, set_request, subclasses_of

_BEFORE_JSON = "Pydantic AI call: "
# A saved traceback keeps its last 4000 bytes.
_MOST_JSON_BYTES = 3600
# The lengths to which texts and lists are cut, one after another, until the JSON fits.
_LENGTHS = (2000, 500, 100, 40)
_STATUSES_TO_RETRY = (408, 409, 429)
_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    "ModelResponse": TypeAdapter(ModelResponse),
    "ModelRequestAttempt": TypeAdapter(ModelRequestAttempt),
}


class CallFailed(Exception):
    """Stands for an exception of Pydantic AI in the journal."""


class CallFailedForGood(CallFailed, PermanentError):
    """Stands for one that another try would raise again."""


def to_save(error: Exception, inputs: str) -> Exception:
    """The exception with which the step must fail. `inputs` is the digest of the call."""
    if not _is_from_pydantic_ai(error):
        # `add_note` fails on an exception that is a frozen dataclass.
        vars(error).setdefault("__notes__", []).append(_BEFORE_JSON + json.dumps({"inputs": inputs}))
        return error
    type_ = CallFailedForGood if _is_permanent(error) else CallFailed
    failure = type_(f"{type(error).__name__}: {error}")
    failure.__cause__ = error
    set_request(failure, request_of(error))
    failure.add_note(_BEFORE_JSON + _json_that_fits(error, inputs))
    return failure


def inputs_of(failure: StepFailed) -> str | None:
    """The digest of the call that failed. A failure that the engine made, such as a timeout, has none."""
    return _saved_json(failure).get("inputs")


def to_raise(failure: StepFailed) -> Exception:
    saved = _saved_json(failure).get("error")
    if saved is None:
        return failure
    error = _read_error(saved)
    set_request(error, request_of(failure))
    error.__cause__ = failure
    return error


def _is_from_pydantic_ai(error: Exception) -> bool:
    if isinstance(error, SubagentsError):
        return False
    if isinstance(error, AgentRunError) or is_non_retryable(error):
        return True
    return any(type_.__module__.startswith("pydantic_ai.") for type_ in type(error).__mro__)


def _is_permanent(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(_is_permanent(member) for member in error.exceptions)
    if isinstance(error, ModelHTTPError):
        return 400 <= error.status_code < 500 and error.status_code not in _STATUSES_TO_RETRY
    # The exceptions that steer a run, such as `ModelRetry`, are no faults.
    steers_the_run = type(error).__module__ == "pydantic_ai.exceptions" and not isinstance(error, AgentRunError)
    return steers_the_run or is_non_retryable(error) or isinstance(error, PermanentError)


def _json_that_fits(error: Exception, inputs: str) -> str:
    forms = [_write_error(error, length, with_parts=True) for length in _LENGTHS]
    forms += [_write_error(error, length, with_parts=False) for length in _LENGTHS]
    for form in forms:
        text = json.dumps({"inputs": inputs, "error": form}, separators=(",", ":"))
        if len(text) <= _MOST_JSON_BYTES:
            return text
    return json.dumps({"inputs": inputs})


def _write_error(error: BaseException, length: int, *, with_parts: bool) -> dict[str, Any]:
    """Without parts, the exception keeps only those attributes that are texts, numbers or `None`."""
    values = {}
    records = {}
    for name, value in vars(error).items():
        if name in (REQUEST_ATTRIBUTE, "__notes__"):
            continue
        if value is None or isinstance(value, str | int | float):
            values[name] = _cut(value, length)
        elif not with_parts:
            values[name] = [] if isinstance(value, list | tuple) else None
        elif (record := _write_records(value, length)) is not None:
            records[name] = record
        elif not name.startswith("_"):
            values[name] = _cut(value, length)
    form = {"type": _type_id(type(error)), "values": values, "records": records}
    if isinstance(error, BaseExceptionGroup):
        members = [_write_error(member, length, with_parts=with_parts) for member in error.exceptions]
        return {**form, "args": [_cut(error.message, length)], "members": members}
    return {**form, "args": _cut(error.args, length)}


def _write_records(value: object, length: int) -> dict[str, Any] | None:
    """Pydantic AI puts a partial response or a list of attempts on an exception."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or type(items[0]).__name__ not in _ADAPTERS:
        return None
    type_name = type(items[0]).__name__
    written = [_ADAPTERS[type_name].dump_python(item, mode="json", exclude_none=True) for item in items]
    return {"type": type_name, "items": _cut(written, length), "is_list": isinstance(value, list | tuple)}


def _cut(value: object, length: int) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [_cut(item, length) for item in value[:length]]
    if isinstance(value, dict):
        return {str(name): _cut(item, length) for name, item in list(value.items())[:length]}
    return _start_of(str(value), length)


def _start_of(text: str, length: int) -> str:
    """No word is cut, since the engine masks only a whole secret."""
    if len(text) <= length:
        return text
    return text[:length].rpartition(" ")[0] + "…"


def _type_id(type_: type) -> str:
    """Two of Pydantic AI's exceptions can have one name, and differ in their first base."""
    return f"{type_.__module__}.{type_.__qualname__}({type_.__bases__[0].__name__})"


def _saved_json(failure: StepFailed) -> dict[str, Any]:
    last_line = failure.traceback.rpartition("\n")[2]
    if not last_line.startswith(_BEFORE_JSON):
        return {}
    try:
        return dict(json.loads(last_line.removeprefix(_BEFORE_JSON)))
    except ValueError:
        # The engine has masked a secret in it.
        return {}


def _read_error(saved: dict[str, Any]) -> Exception:
    """Uses only a type that this process has defined. Nothing is imported, and no `__init__` is called."""
    known = (type_ for type_ in subclasses_of(Exception) if _type_id(type_) == saved["type"])
    type_: Any = next(known, CallFailed)
    args = saved["args"]
    if "members" in saved:
        args = [*args, [_read_error(member) for member in saved["members"]]]
    try:
        error: Exception = type_.__new__(type_, *args)
    except TypeError:
        # A type that is written in C or Rust can need other arguments.
        error = CallFailed()
    error.args = tuple(args)
    vars(error).update(saved["values"])
    for name, record in saved["records"].items():
        items = [_ADAPTERS[record["type"]].validate_python(item) for item in record["items"]]
        vars(error)[name] = items if record["is_list"] else items[0]
    return error
