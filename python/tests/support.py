"""What several tests need."""

import asyncio
import inspect
import json
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

from subagents._engine import _find_program

DAY = timedelta(days=1)
PROGRAMS = Path(__file__).parent / "programs"
ENGINE = _find_program()


async def eventually(check):
    """Waits for another process to get somewhere, and gives what `check` then gave."""
    deadline = time.monotonic() + 60
    while True:
        found = check()
        if inspect.isawaitable(found):
            found = await found
        if found:
            return found
        assert time.monotonic() < deadline, "it never came about"
        await asyncio.sleep(0.01)


async def until_parked(session, id, reason):
    async def is_parked():
        child = await session.status(id)
        assert child.status in ("queued", "running"), child
        return child.reason == reason

    await eventually(is_parked)


async def delegate(app, call):
    return await (await app.session("test")).delegate(call)


def command_json(*words):
    return json.loads(
        subprocess.run([ENGINE, "--store", "test.db", *words, "--json"], capture_output=True, check=False).stdout
    )


def start_program(name, *arguments, **options):
    return subprocess.Popen([sys.executable, PROGRAMS / name, *arguments], stdout=subprocess.PIPE, text=True, **options)


def is_alive(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def lines_of(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []
