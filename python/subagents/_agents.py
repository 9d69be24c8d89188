"""Agent types, and the calls that ask for children of them."""

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, NoReturn, ParamSpec, TypeVar, cast

from pydantic_core import from_json, to_json

from ._codec import Codec, codec_for, resolve, return_type
from ._errors import ChildFailed, InvalidError, TypeMismatch
from ._values import Child, Duration, Json, to_millis

P = ParamSpec("P")
T_co = TypeVar("T_co", covariant=True)

_ARGUMENTS = "$arguments"
_START_OF_ARGUMENTS = re.compile(r'\s*\{\s*"\$arguments"\s*:')


@dataclass(frozen=True, slots=True)
class Call(Generic[T_co]):
    """A request for one child. Nothing runs until a session or a turn is given the call."""

    _agent: "Agent[..., T_co]"
    _request: Json

    def options(
        self,
        *,
        key: str | None = None,
        name: str | None = None,
        timeout: Duration | None = None,
        priority: int | None = None,
        labels: Mapping[str, str] | None = None,
        after: Sequence[str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> "Call[T_co]":
        """The same call with these options.

        Args:
            key: Makes the spawn safe to repeat. In a group it names the child, and the default is the call's place.
            name: The child's display name.
            timeout: The time that the child's turn may take.
            priority: A higher number leaves the queue sooner.
            labels: Labels to find the child by.
            after: The keys of earlier calls of the same group or `spawn_all`, which must complete first.
            cwd: The folder of a command or a coding agent.
        """
        options = {
            "key": key,
            "name": name,
            "timeout_ms": to_millis(timeout),
            "priority": priority,
            "labels": labels and dict(labels),
            "after": after,
            "cwd": cwd and os.path.abspath(cwd),
        }
        given = {option: value for option, value in options.items() if value is not None}
        return dataclasses.replace(self, _request={**self._request, **given})

    def __repr__(self) -> str:
        return f"<call of {self._agent.name}>"

    if not TYPE_CHECKING:

        def __await__(self) -> NoReturn:
            name = self._agent.name
            raise TypeError(f'to run the agent, await `turn.call("name", {name}(…))` or `session.delegate({name}(…))`')


def request_of(call: Call[Any], key: str | None = None) -> Json:
    if not isinstance(call, Call):
        raise TypeError(f"a child is asked for by calling an agent, as in `search(query)`, and not with {call!r}")
    return call._request if key is None else {**call._request, "key": key}


class Agent(Generic[P, T_co]):
    """A type of agent, as `App.agent` and `App.agent_file` give it. Calling it gives a `Call`."""

    name: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Call[T_co]:
        return Call(self, {"agent": self.name, "input": self._write_input(args, kwargs)})

    def output(self, child: Child) -> T_co:
        """What a child of this type gave. It raises `ChildFailed` unless the child completed."""
        if child.outcome != "completed" or child.status in ("queued", "running"):
            failure = ChildFailed(f"the child {child.id} is {child.status}: {child.error or 'it has no output'}")
            failure.id = child.id
            failure.name = child.name or child.agent
            failure.status = child.status
            failure.message = child.error or ""
            raise failure
        return self._read_output(child.output or "")

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    def _read_output(self, text: str) -> T_co:
        return cast(T_co, self._output.from_text(text, self._what_output, is_saved=isinstance(self, PythonAgent)))

    @functools.cached_property
    def _what_output(self) -> str:
        return f'the output of the agent "{self.name}"'

    @functools.cached_property
    def _output(self) -> Codec:
        raise NotImplementedError

    def _write_input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        raise NotImplementedError


class FileAgent(Agent[[str], T_co]):
    """The agent of a file: a coding agent, a model or a command. Its input is a text."""

    def __init__(self, name: str, returns: Any) -> None:
        self.name = name
        self._returns = returns

    def output_schema(self) -> Json | None:
        return None if self._returns is str else self._output.schema()

    @functools.cached_property
    def _output(self) -> Codec:
        return codec_for(self._returns, self._what_output)

    def _write_input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        if kwargs or len(args) != 1 or not isinstance(args[0], str):
            raise TypeMismatch(f'the agent "{self.name}" comes from a file, so it takes one `str`')
        return args[0]


class Arguments(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


def _can_take_one_argument(signature: inspect.Signature) -> bool:
    try:
        signature.bind(None)
    except TypeError:
        return False
    return True


class PythonAgent(Agent[P, T_co]):
    """The input is a stored format. It is the first argument alone, or else `{"$arguments": {…}}`.

    So the input of a call does not change when the agent gains or loses a parameter that the call leaves out.
    """

    def __init__(self, function: Callable[..., Awaitable[T_co]], name: str, options: Json) -> None:
        if not inspect.iscoroutinefunction(function):
            raise InvalidError(f'the agent "{name}" must be an `async def`; a step in it can be a plain function')
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        if not parameters or getattr(parameters[0].annotation, "__name__", "Turn") not in ("Turn", "_empty", "Any"):
            raise InvalidError(f'the first parameter of the agent "{name}" must be its `Turn`')
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
            raise InvalidError(f'the agent "{name}" cannot take *args or **kwargs; name each parameter')
        self.name = name
        self.function = function
        self.__doc__ = inspect.getdoc(function)
        self.spec = {"name": name, "description": self.__doc__ or name, **options}
        self._signature = signature.replace(parameters=parameters[1:])
        self._first = next(iter(self._signature.parameters), None)
        # Most calls have one positional argument, and binding it would cost a quarter of a short child's time.
        self._needs_only_the_first = _can_take_one_argument(self._signature)

    def check_types(self) -> None:
        """Annotations are read late, since they may name a type that is defined below the agent."""
        _ = self._inputs, self._output

    def read_input(self, text: str) -> Arguments:
        given = {}
        if _START_OF_ARGUMENTS.match(text):
            for name, json in self._arguments_in(text).items():
                given[name] = self._inputs[name].from_saved(to_json(json), self._what_input(name))
        elif self._first is not None:
            given[self._first] = self._inputs[self._first].from_text(text, self._what_input(self._first), is_saved=True)
            if self._needs_only_the_first:
                return Arguments(list(given.values()), {})
        for name, parameter in self._signature.parameters.items():
            if name not in given and parameter.default is parameter.empty:
                raise TypeMismatch(f"{self._what_input(name)} is missing")
        bound = self._signature.bind_partial()
        bound.arguments.update(given)
        return Arguments(bound.args, bound.kwargs)

    def write_output(self, value: object) -> str:
        return self._output.to_text(value, self._what_output)

    def _arguments_in(self, text: str) -> dict[str, Any]:
        try:
            arguments = dict(from_json(text)[_ARGUMENTS].items())
        except (ValueError, AttributeError):
            raise TypeMismatch(f'the arguments of the agent "{self.name}" are no JSON object') from None
        if unknown := arguments.keys() - self._inputs.keys():
            raise TypeMismatch(f'the agent "{self.name}" has no parameter `{min(unknown)}`')
        return arguments

    def _write_input(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        given = self._by_name(args, kwargs)
        if self._first is not None and given.keys() == {self._first}:
            text = self._inputs[self._first].to_text(given[self._first], self._what_input(self._first))
            if not _START_OF_ARGUMENTS.match(text):
                return text
        json = {name: self._inputs[name].to_json(value, self._what_input(name)) for name, value in given.items()}
        return to_json({_ARGUMENTS: json}).decode()

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        if self._first is not None and self._needs_only_the_first and len(args) == 1 and not kwargs:
            return {self._first: args[0]}
        try:
            return self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f'the call of the agent "{self.name}" does not fit its parameters: {error}') from None

    def _what_input(self, name: str) -> str:
        return f'the argument `{name}` of the agent "{self.name}"'

    @functools.cached_property
    def _inputs(self) -> dict[str, Codec]:
        codecs = {}
        for name, parameter in self._signature.parameters.items():
            what = self._what_input(name)
            codecs[name] = codec_for(resolve(parameter.annotation, self.function, what), what)
        return codecs

    @functools.cached_property
    def _output(self) -> Codec:
        return codec_for(return_type(self.function, self._what_output), self._what_output)
