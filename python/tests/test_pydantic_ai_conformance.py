"""Pydantic AI's own suite for durable engines, against the real engine."""

import asyncio
import contextlib
import itertools
import sqlite3

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from subagents import App, StepFailed, Turn
from subagents.pydantic_ai import SubagentsDurability


def copy_store(source, target):
    with contextlib.closing(sqlite3.connect(source)) as old, contextlib.closing(sqlite3.connect(target)) as new:
        old.backup(new)


class Engine:
    """Copies the store after each step. A recovery starts another engine on a copy, which is what a crash leaves."""

    name = "subagents"

    def __init__(self, monkeypatch):
        self.monkeypatch = monkeypatch
        self.numbers = itertools.count()
        self.started = {}

    def durability(self):
        return SubagentsDurability()

    async def run(self, agent, prompt):
        store = f"{next(self.numbers)}.db"
        self.started[store] = (agent, prompt)
        run, _ = await self.run_lead(store, agent, prompt)
        return run

    async def recover(self, run, *, after=None):
        kept = len(run.units) if after is None else after
        store = f"{next(self.numbers)}.db"
        copy_store(f"{run.id}.after-{kept}", store)
        recovered, worked = await self.run_lead(store, *self.started[run.id])
        assert not set(worked) & set(run.units[:kept])
        return recovered

    async def run_lead(self, store, agent, prompt):
        """Gives the run, and the names of the steps that did their work."""
        run = EngineRun(store, "")
        worked = []
        real_step = Turn.step

        async def step(turn, name, work, **options):
            async def noted_work():
                worked.append(name)
                return await work()

            try:
                value = await real_step(turn, name, noted_work, returns=work.__annotations__["return"], **options)
            except StepFailed:
                run.failed.append(name)
                raise
            run.units.append(name)
            copy_store(store, f"{store}.after-{len(run.units)}")
            return value

        app = App(store, drain=0)

        @app.agent
        async def lead(turn: Turn) -> None:
            try:
                run.output = (await agent.run(prompt)).output
            except Exception as error:  # noqa: BLE001
                run.output = error

        with self.monkeypatch.context() as patch:
            patch.setattr(Turn, "step", step)
            async with app, asyncio.timeout(60):
                await (await app.session("suite")).delegate(lead(), key="lead")
        return run, worked


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def engine(self, monkeypatch):
        return Engine(monkeypatch)
