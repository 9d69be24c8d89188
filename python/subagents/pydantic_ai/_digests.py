"""Digests that are the same in every run of a lead, as long as the lead makes the same call.

They are saved, so a change to what goes into one blocks the leads that are open.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, RetryPromptPart

_LIKE_TEXT = (Enum, UUID, PurePath, Decimal, date, time, timedelta)
# Pydantic AI fills these fields of its own types anew in each run of a lead.
_VARYING_FIELDS = frozenset({"timestamp", "duration", "run_id", "conversation_id", "origin", "enqueue_id"})
_PART_FIELDS = ("part_kind", "tool_name", "args", "content")
_DEPS_LEVELS = 3


def digest(value: object) -> str:
    """An object that is no data counts only with its type's name."""
    return hashlib.sha256(json.dumps(_plain(value), sort_keys=True).encode()).hexdigest()[:16]


def latest_instructions(messages: Sequence[ModelMessage]) -> str | None:
    for message in reversed(messages):
        if isinstance(message, ModelRequest):
            return message.instructions
    return None


def fixed_part_of(deps: object, levels: int = _DEPS_LEVELS) -> object:
    """The texts and numbers of a run's `deps`. Lists and sets are left out, since tools often add to them."""
    if isinstance(deps, (str, int, float, *_LIKE_TEXT)):
        return deps
    fields = dict(enumerate(deps)) if isinstance(deps, tuple) else _fields_of(deps)
    if fields is None or levels == 0:
        return None
    return {name: fixed_part_of(field, levels - 1) for name, field in fields.items()}


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, _LIKE_TEXT):
        return str(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, ModelRequest | ModelResponse):
        return [_plain_part(part) for part in value.parts]
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(digest(item) for item in value)
    fields = _fields_of(value)
    if fields is None:
        return type(value).__name__
    return {str(name): _plain(field) for name, field in fields.items()}


def _plain_part(part: object) -> object:
    if isinstance(part, RetryPromptPart):
        # Its wording changes with the release of Pydantic.
        return [part.part_kind, part.tool_name]
    return [_plain(getattr(part, name, None)) for name in _PART_FIELDS]


def _fields_of(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return {name: field for name, field in value if name in value.model_fields_set}
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    names = {field.name for field in dataclasses.fields(value)}
    if any(type_.__module__.startswith("pydantic_ai.") for type_ in type(value).__mro__):
        # A later release can add a field, which must not change the digest while it is unset.
        names = {name for name in names - _VARYING_FIELDS if getattr(value, name, None) is not None}
    return {name: getattr(value, name, None) for name in names}
