"""The engine's process, and its two pipes."""

import asyncio
import collections
import contextlib
import os
import shutil
import signal
import subprocess
import sysconfig
import threading
from collections.abc import Callable, Mapping, Sequence

from ._errors import EngineError

_READ_BYTES = 1 << 18
_SECONDS_TO_EXIT = 5


def _find_program() -> str:
    """The program that was installed with this package comes before any other on the PATH."""
    if named := os.environ.get("SUBAGENTS_ENGINE"):
        return named
    folders = [
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        *os.get_exec_path(),
    ]
    program = shutil.which("subagents", path=os.pathsep.join(folders))
    if program is None:
        raise EngineError("the program `subagents` is missing; install the wheel, or set SUBAGENTS_ENGINE to its path")
    return program


class Engine:
    """A running `subagents serve`. It leaves by itself when this process dies."""

    def __init__(
        self,
        flags: Sequence[str],
        variables: Mapping[str, str],
        *,
        on_line: Callable[[bytes], None],
        on_exit: Callable[[str], None],
    ) -> None:
        program = _find_program()
        try:
            # In a session of its own, the engine does not get the terminal's Ctrl-C, and is shut down by its app.
            self._process = subprocess.Popen(
                [program, "serve", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, **variables},
                start_new_session=True,
            )
        except OSError as error:
            raise EngineError(f"the engine {program} cannot start: {error}") from error
        assert self._process.stdin and self._process.stdout
        self._to_engine = self._process.stdin
        self._from_engine = self._process.stdout
        self._loop = asyncio.get_running_loop()
        self._on_line = on_line
        self._on_exit = on_exit
        self._start_of_line: list[bytes] = []
        self._unsent: collections.deque[bytes] = collections.deque()
        self._will_flush = False
        self._writing = threading.Lock()
        self.has_exited = asyncio.Event()
        self._loop.add_reader(self._from_engine.fileno(), self._read)

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, line: bytes) -> None:
        """Any thread may call this, and so may a finalizer. The lines of one pass of the loop are written together."""
        if self.has_exited.is_set():
            return
        self._unsent.append(line)
        if not self._will_flush:
            self._will_flush = True
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(self.flush)

    def flush(self) -> None:
        """The engine never stops reading, so this write does not block for long."""
        self._will_flush = False
        with self._writing:
            lines = [self._unsent.popleft() for _ in range(len(self._unsent))]
            rest = memoryview(b"\n".join([*lines, b""]))
            # The reader finds out that the engine has gone.
            with contextlib.suppress(BrokenPipeError):
                while rest and not self._to_engine.closed:
                    rest = rest[os.write(self._to_engine.fileno(), rest) :]

    def _read(self) -> None:
        data = os.read(self._from_engine.fileno(), _READ_BYTES)
        if not data:
            self._clean_up()
            return
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._start_of_line, lines[0]])
            self._start_of_line.clear()
        self._start_of_line.append(rest)
        for line in lines:
            self._on_line(line)

    async def exited(self) -> None:
        """Waits for an engine that has been told to leave, for a few seconds at most."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.has_exited.wait(), _SECONDS_TO_EXIT)

    def kill(self) -> None:
        if not self.has_exited.is_set():
            self._process.kill()
            self._clean_up()

    def _clean_up(self) -> None:
        self.has_exited.set()
        self._loop.remove_reader(self._from_engine.fileno())
        self._from_engine.close()
        with self._writing:
            self._to_engine.close()
        code = self._process.wait()
        self._on_exit(f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with the code {code}")
