"""JSON-RPC with the engine."""

import asyncio
import itertools
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from pydantic_core import PydanticSerializationError, from_json, to_json

from . import _failures, _tracing
from ._engine import Engine
from ._errors import EngineError, InvalidError, OverLimitError
from ._values import Json

PROTOCOL = 1
_CAN_BEGIN_WORK = frozenset(
    {"turn.group", "session.spawn", "session.delegate", "session.send", "session.tell", "operator.send"}
)
log = logging.getLogger("subagents")


class Pacer(Protocol):
    """A run, which must know of all that happens to the requests that are made on it."""

    def note_job(self) -> None: ...

    def note_response(self) -> None: ...

    def note_activity(self) -> None: ...


class Request(asyncio.Future[Any]):
    """The future of a response. Cancelling it tells the engine at once, ahead of the code's next call."""

    def __init__(self, connection: "Connection", id: int, on: int | None, pacer: Pacer | None) -> None:
        super().__init__()
        self.id = id
        self.on = on
        self.pacer = pacer
        self.saved_name: str | None = None
        """The name of the lead's call, if every run of the lead must get its result. In a step, the call has none."""
        self.job_task: asyncio.Task[Any] | None = None
        """The task of the try or the round that the engine has asked for."""
        self.late: asyncio.Future[Any] | None = None
        """After a cancel, this gets the result that was already on its way, or else `None`."""
        self._connection = connection

    def if_unclaimed(self, callback: Callable[[Any], None]) -> None:
        """Calls back with the result that the awaiting code has missed by being cancelled, once that is known to exist."""
        outcome = self.outcome_after_cancel()

        def check(_: object) -> None:
            if outcome.result() is not None:
                callback(outcome.result())

        outcome.add_done_callback(check)

    def outcome_after_cancel(self) -> asyncio.Future[Any]:
        """The result that was there or on its way when the awaiting code was cancelled, or else `None`."""
        if self.late is None:
            self.late = self.get_loop().create_future()
            has_result = self.done() and not self.cancelled() and self.exception() is None
            self.late.set_result(self.result() if has_result else None)
        return self.late

    def cancel(self, msg: Any = None) -> bool:
        if not super().cancel(msg):
            return False
        if self._connection.is_open(self):
            self.late = self.get_loop().create_future()
            self._connection.notify("cancel", {"id": self.id, "on": self.on})
            if self.pacer:
                self.pacer.note_activity()
        return True


class Caller(Protocol):
    """A session's handle or a turn: something that calls are made on."""

    def request(self, method: str, params: Json) -> Request: ...

    def release(self, handle: int) -> None: ...


async def held(caller: Caller, request: Request) -> Any:
    """Awaits a result that has a handle, and lets the handle go if the wait is cancelled."""
    try:
        return await request
    except asyncio.CancelledError:
        request.if_unclaimed(lambda result: caller.release(result["handle"]))
        raise


class Connection:
    def __init__(
        self,
        flags: Sequence[str],
        variables: Mapping[str, str],
        *,
        on_call: Callable[[str, int | None, Json], None],
        on_close: Callable[[], None],
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.thread = threading.get_ident()
        self.max_message_bytes: int | None = None
        self.is_closing = False
        self.why_closed: str | None = None
        self._on_call = on_call
        self._on_close = on_close
        self._ids = itertools.count(1)
        self._open: dict[int, Request] = {}
        self.engine = Engine(flags, variables, on_line=self._receive, on_exit=self._close)

    def request(self, method: str, params: Json, *, on: int | None = None, pacer: Pacer | None = None) -> Request:
        if self.why_closed:
            raise EngineError(self.why_closed)
        if asyncio.get_running_loop() is not self.loop:
            raise EngineError("the app was entered on another event loop; make its calls there")
        if method in _CAN_BEGIN_WORK:
            params = {**params, "trace": _tracing.current()}
        request = Request(self, next(self._ids), on, pacer)
        self._send({"jsonrpc": "2.0", "id": request.id, "method": method, "params": {**params, "on": on}})
        self._open[request.id] = request
        return request

    def cancelled_request(self) -> Request:
        """Stands for a call of code that has been stopped. Code that catches the cancel in a loop must not block others."""
        request = Request(self, next(self._ids), None, None)
        self.loop.call_soon(request.cancel)
        return request

    def notify(self, method: str, params: Json) -> None:
        """Any thread may call this."""
        self._send({"jsonrpc": "2.0", "method": method, "params": params})

    def respond(self, job: int, **result_or_error: Json) -> None:
        self._send({"jsonrpc": "2.0", "id": job, **result_or_error})

    def release(self, handle: int, *, on: int | None = None) -> None:
        self.notify("release", {"handle": handle, "on": on})

    def is_open(self, request: Request) -> bool:
        return request.id in self._open

    def pacer_of(self, request_id: int) -> Pacer | None:
        request = self._open.get(request_id)
        return None if request is None else request.pacer

    def _send(self, message: Json) -> None:
        try:
            line = to_json(message, inf_nan_mode="null")
        except PydanticSerializationError as error:
            raise InvalidError(f"an argument cannot be sent to the engine: {error}") from None
        if self.max_message_bytes and len(line) > self.max_message_bytes:
            limit = self.max_message_bytes
            raise OverLimitError(
                f"the message would have {len(line)} bytes, and the limit is {limit}; send less at once"
            )
        self.engine.send(line)

    def _receive(self, line: bytes) -> None:
        message = from_json(line)
        if "method" in message:
            self._on_call(message["method"], message.get("id"), message["params"])
        elif (request := self._open.pop(message["id"], None)) is not None:
            self._settle(request, message)
        else:
            log.error("the engine refused a message: %s", message["error"]["message"])

    def _settle(self, request: Request, response: Json) -> None:
        if request.pacer:
            request.pacer.note_response()
        result = response.get("result")
        error = response.get("error")
        if request.late is not None:
            request.late.set_result(result)
        elif error is None:
            request.set_result(result)
        elif error["data"]["kind"] != "cancelled":
            request.set_exception(_failures.from_protocol(error))
        elif request.pacer:
            request.cancel()
        else:
            request.set_exception(EngineError("the app was left while the call was under way"))

    def _close(self, how: str) -> None:
        if self.is_closing:
            self.why_closed = "the app has been left; make its calls inside `async with app`"
        else:
            self.why_closed = f"the engine {how}; all that was saved is kept, so enter the app again to carry on"
            log.error("%s", self.why_closed)
        self._on_close()
        requests = list(self._open.values())
        self._open.clear()
        for request in requests:
            if request.late is not None:
                request.late.set_result(None)
            elif request.pacer:
                request.cancel()
            else:
                request.set_exception(EngineError(self.why_closed))
