"""The benchmarks of the Python package. Each measurement is a process of its own, with a new SQLite file."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta

from subagents import App, Limits, Turn

CHILDREN = 1000
STEPS = 1000
WAITING_LEADS = 10_000
ROUNDS = 7
LIMITS = Limits(max_running=64, max_tree_running=64)


async def fan_out(app: App) -> float:
    """Children a second. One lead in Python spawns them, and collects their outputs."""

    @app.agent
    async def child(turn: Turn, number: int) -> int:
        return number

    @app.agent
    async def lead(turn: Turn) -> list[int]:
        return await turn.group("all", [child(number) for number in range(CHILDREN)]).all()

    async with app:
        session = await app.session("root")
        started = time.perf_counter()
        outputs = await session.delegate(lead())
        seconds = time.perf_counter() - started
    assert outputs == list(range(CHILDREN))
    return CHILDREN / seconds


async def start_up(app: App) -> float:
    """Milliseconds to enter an app with one agent."""

    @app.agent
    async def echo(turn: Turn, text: str) -> str:
        return text

    started = time.perf_counter()
    async with app:
        return (time.perf_counter() - started) * 1000


async def steps(app: App) -> float:
    """Milliseconds for each step of a lead that takes one after another."""

    async def add_one(number: int) -> int:
        return number + 1

    @app.agent
    async def lead(turn: Turn) -> int:
        total = 0
        for number in range(STEPS):
            total = await turn.step(f"step {number}", add_one, total)
        return total

    async with app:
        session = await app.session("root")
        started = time.perf_counter()
        assert await session.delegate(lead()) == STEPS
        return (time.perf_counter() - started) * 1000 / STEPS


async def waiting(app: App) -> float:
    """The tasks that are left, beside this one, once all the leads sleep."""

    @app.agent
    async def lead(turn: Turn) -> None:
        await turn.sleep("night", timedelta(days=1))

    async with app:
        session = await app.session("root")
        await session.spawn_all([lead()] * WAITING_LEADS)
        while (await app.operator.diagnostics("root"))["queue"]["suspended"] < WAITING_LEADS:
            await asyncio.sleep(0.2)
        return len(asyncio.all_tasks()) - 1


MEASURES: dict[str, Callable[[App], Awaitable[float]]] = {
    measure.__name__: measure for measure in (fan_out, start_up, steps, waiting)
}


async def measure_here(name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return await MEASURES[name](App(f"{folder}/bench.db", limits=LIMITS))


def measure(name: str) -> float:
    return float(subprocess.check_output([sys.executable, __file__, "--one", name]))


def compare_with(peers: list[str]) -> None:
    """Our fan-out and the peers' alternate, so that each ratio is of one moment."""
    ours = []
    theirs: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        ours.append(measure("fan_out"))
        for command in peers:
            report = json.loads(subprocess.check_output(command.replace("{}", str(CHILDREN)), shell=True))
            theirs.setdefault(report["peer"], []).append(report["children_per_second"])
    print(f"fan-out of {CHILDREN}: {statistics.median(ours):.0f} children a second")
    for peer, rates in theirs.items():
        ratios = [our / their for our, their in zip(ours, rates, strict=True)]
        spread = f"from {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"  over {peer} ({statistics.median(rates):.0f}): {statistics.median(ratios):.2f}, {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[], help="a command, in which {} stands for N")
    parser.add_argument("--one", choices=MEASURES, help="make one measurement, and print its figure")
    arguments = parser.parse_args()
    if arguments.one:
        print(asyncio.run(measure_here(arguments.one)))
        return
    compare_with(arguments.peer)
    print(f"async with app: {statistics.median(measure('start_up') for _ in range(ROUNDS)):.0f} ms")
    print(f"one step: {statistics.median(measure('steps') for _ in range(ROUNDS)):.2f} ms")
    print(f"tasks of {WAITING_LEADS} waiting leads: {measure('waiting'):.0f}")


if __name__ == "__main__":
    main()
