"""Values of an annotated type, to JSON and back. A value that would not come back as it went in is refused."""

import dataclasses
import functools
import inspect
import re
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from ._errors import TypeMismatch

_MOST_FAULTS_SHOWN = 5
# The engine would round any other whole number.
_STORABLE_INTEGERS = range(-(2**63), 2**64)
_LONG_NUMBER = re.compile(rb"\d{19}")


class Codec:
    """`what` is what an error calls the value, such as `the value of the step "plan" of the agent "research"`."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self._annotation = annotation
        parts = str(self._adapter.core_schema)
        self._has_a_set = "set'" in parts
        self._has_a_default = "'default'" in parts
        self._has_a_datetime = "'datetime'" in parts

    def schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    def to_json(self, value: object, what: str) -> Any:
        return from_json(self._write(value, what))

    def from_json(self, json: object, what: str) -> Any:
        return self._read(to_json(json), what)

    def to_text(self, value: object, what: str) -> str:
        """A `str` is passed as it is, and any other type as JSON."""
        written = self._write(value, what)
        return str(from_json(written)) if self._annotation is str else written.decode()

    def from_text(self, text: str, what: str, *, is_saved: bool) -> Any:
        if self._annotation is str:
            return text
        return self.from_saved(text, what) if is_saved else self._read(text, what)

    def from_saved(self, json: str | bytes, what: str) -> Any:
        """Reads what this package wrote, perhaps under other code. A field that was renamed must not become its default."""
        value = self._read(json, what)
        if self._has_a_default:
            # A field can have been given by its alias or by its name.
            saved = from_json(json)
            renaming = self._first_renaming(saved, value, by_alias=True)
            if renaming and self._first_renaming(saved, value, by_alias=False):
                raise TypeMismatch(f"{what} does not fit {self._type_name()}: {renaming}")
        return value

    def _first_renaming(self, saved: Any, value: object, *, by_alias: bool) -> str | None:
        rewritten = self._adapter.dump_python(value, mode="json", by_alias=by_alias, round_trip=True, warnings=False)
        return next(_renamings(saved, _sort_sets(value, rewritten) if self._has_a_set else rewritten), None)

    def _read(self, json: str | bytes, what: str) -> Any:
        try:
            return self._adapter.validate_json(json)
        except ValidationError as error:
            raise TypeMismatch(f"{what} does not fit {self._type_name()}: {_faults(error)}") from None

    def _write(self, value: object, what: str) -> bytes:
        try:
            value = self._adapter.validate_python(value)
        except ValidationError as error:
            raise TypeMismatch(f"{what} does not fit {self._type_name()}: {_faults(error)}") from None
        try:
            written = self._adapter.dump_json(value, by_alias=True, round_trip=True, warnings=False)
        except PydanticSerializationError as error:
            raise TypeMismatch(f"{what} cannot be stored: {_at(_path_of_unwritable(value))}{error}") from None
        if self._has_a_set:
            # A set has another order in each process, and a later run must make the same call.
            written = to_json(_sort_sets(value, from_json(written)))

        read_back = self._read(written, f"{what} cannot be stored, since its own JSON")
        may_lose = self._has_a_datetime or _LONG_NUMBER.search(written) or not _is_equal(value, read_back)
        if may_lose and (loss := next(_losses(value, read_back, ""), None)):
            advice = "; annotate it with its type" if self._annotation is Any else ""
            raise TypeMismatch(f"{what} cannot be stored: {loss}{advice}")
        return written

    def _type_name(self) -> str:
        return f"`{inspect.formatannotation(self._annotation)}`"


_cached_codec = functools.lru_cache(maxsize=1024, typed=True)(Codec)


def codec_for(annotation: Any, what: str) -> Codec:
    try:
        return _cached_codec(annotation) if _is_hashable(annotation) else Codec(annotation)
    except PydanticUserError as error:
        reason = error.message.split(". Set `arbitrary_types_allowed")[0]
        raise TypeMismatch(f"{what} has a type that cannot be stored: {reason}") from None


def _is_hashable(annotation: Any) -> bool:
    try:
        hash(annotation)
    except TypeError:
        return False
    return True


def plain_json(value: object, what: str) -> Any:
    """The JSON of a value that nobody reads back as its own type, such as a subject or a signal."""
    try:
        json = to_jsonable_python(value, by_alias=True, inf_nan_mode="null")
    except (PydanticSerializationError, ValueError) as error:
        raise TypeMismatch(f"{what} cannot be stored: {_at(_path_of_unwritable(value))}{error}") from None
    return codec_for(Any, what).to_json(_sort_sets(value, json), what)


def resolve(annotation: Any, function: Callable[..., Any], what: str) -> Any:
    """One annotation of a function, as a type. The others may name types that exist only for a type checker."""
    if annotation is inspect.Parameter.empty:
        return Any
    while isinstance(function, functools.partial):
        function = function.func
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"only": annotation})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["only"]
    except NameError as error:
        raise TypeMismatch(f"the annotation of {what} cannot be read: {error}; define the type in its module") from None


def return_type(function: Callable[..., Any], what: str) -> Any:
    """The type of what a function gives, once any future that it returns has been awaited."""
    if isinstance(function, type):
        return function
    try:
        annotation = inspect.signature(function).return_annotation
    except ValueError:
        # A built-in function may have no signature.
        return Any
    returned = resolve(annotation, function, what)
    if typing.get_origin(returned) in (Awaitable, Coroutine):
        return typing.get_args(returned)[-1]
    return returned


def _faults(error: ValidationError) -> str:
    """The values are left out, since one may be a secret."""
    faults = error.errors(include_input=False, include_url=False)[:_MOST_FAULTS_SHOWN]
    return "; ".join(_at(".".join(map(str, fault["loc"]))) + fault["msg"] for fault in faults)


def _at(path: str) -> str:
    return f"field `{path.lstrip('.')}`: " if path else ""


def _parts(value: object) -> dict[object, object] | None:
    """The fields or the items of a value, if it has any."""
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return None


def _path_of_unwritable(value: object, depth: int = 0) -> str:
    """The depth is limited, since the value may contain itself."""
    parts = _parts(value) if depth < 10 else None
    for name, part in (parts or {}).items():
        try:
            to_json(part)
        except PydanticSerializationError:
            return f".{name}{_path_of_unwritable(part, depth + 1)}"
    return ""


def _is_equal(value: object, read_back: object) -> bool:
    try:
        return bool(value == read_back)
    except ValueError:
        # An array has no single answer.
        return False


def _losses(value: object, read_back: object, path: str) -> Iterator[str]:
    """Says where a value differs from what its JSON gives back. A tuple may come back as a list."""
    parts = _parts(value)
    parts_back = _parts(read_back)
    is_plain = type(read_back) in (list, dict) and isinstance(value, Mapping | list | tuple)
    if isinstance(value, BaseModel) and type(read_back) is type(value):
        for attribute, private in (value.__pydantic_private__ or {}).items():
            yield from _losses(private, getattr(read_back, attribute, None), f"{path}.{attribute}")
    if parts is not None and parts_back is not None and (is_plain or type(value) is type(read_back)):
        for name, part in parts.items():
            if name in parts_back:
                yield from _losses(part, parts_back[name], f"{path}.{name}")
            else:
                yield f"{_at(path)}a key of the type `{type(name).__name__}` would not come back as it is"
    elif isinstance(value, int) and int(value) not in _STORABLE_INTEGERS:
        yield f"{_at(path)}a whole number has more than 64 bits, so make it a `str`"
    elif isinstance(value, datetime) and value.tzinfo is not None and value.tzinfo.utcoffset(None) is None:
        yield f"{_at(path)}its time zone would come back as a fixed offset, so save the moment in UTC"
    elif _is_equal(value, read_back):
        return
    elif type(value) is not type(read_back):
        yield f"{_at(path)}a `{type(value).__name__}` would come back as a `{type(read_back).__name__}`"
    elif not _is_beyond_comparing(value):
        yield f"{_at(path)}the `{type(value).__name__}` would come back with another value"


def _renamings(saved: Any, rewritten: Any) -> Iterator[str]:
    """Finds each object that has both lost a field and gained one."""
    if isinstance(saved, list) and isinstance(rewritten, list):
        for saved_item, item in zip(saved, rewritten, strict=False):
            yield from _renamings(saved_item, item)
    elif isinstance(saved, dict) and isinstance(rewritten, dict):
        lost = saved.keys() - rewritten.keys()
        gained = rewritten.keys() - saved.keys()
        if lost and gained:
            yield f"it has the field `{min(lost)}`, and the type has `{min(gained)}` instead"
        for name in saved.keys() & rewritten.keys():
            yield from _renamings(saved[name], rewritten[name])


def _is_beyond_comparing(value: object) -> bool:
    """That is so for a type without `==`, and for a value that does not equal itself."""
    return type(value).__eq__ is object.__eq__ or not _is_equal(value, value)


def _sort_sets(value: object, json: Any) -> Any:
    """Sorts each list of `json` that stands for a set of `value`."""
    if isinstance(value, RootModel):
        return _sort_sets(value.root, json)
    if isinstance(value, set | frozenset) and isinstance(json, list):
        return sorted(json, key=to_json)
    parts = _parts(value)
    if parts is None or not isinstance(json, list | dict) or len(json) != len(parts):
        return json
    if isinstance(json, list):
        return [_sort_sets(part, item) for part, item in zip(parts.values(), json, strict=True)]
    return {name: _sort_sets(part, json[name]) for part, name in zip(parts.values(), json, strict=True)}
