"""Real kills and signals, of Python and of the engine."""

import asyncio
import contextlib
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support import command_json, delegate, eventually, is_alive, lines_of, start_program

from subagents import App, EngineError, Turn

# The sum of the squares below 20, and one token for each of the 60 steps.
RESULT = "2470 60"


def check_that_no_saved_step_ran_again():
    saved = {}
    for line in lines_of("log"):
        what, name, token, _pid = line.split()
        if what == "begun":
            assert name not in saved, f"{name} ran again after it was saved"
        else:
            assert saved.setdefault(name, token) == token, f"{name} had two values"
    assert saved and len(saved) % 60 == 0


@pytest.mark.timeout(0)
@pytest.mark.parametrize("victim", ["python", "engine"])
def test_kills_at_random_moments_repeat_no_saved_step_and_change_no_result(victim):
    chance = random.Random(os.environ.get("SUBAGENTS_SEED", "0"))
    kills_left = int(os.environ.get("SUBAGENTS_KILLS", "10"))
    root = 0
    while True:
        with start_program("fan_out.py", "test.db", f"root-{root}") as program:
            engine = int(program.stdout.readline())
            if kills_left:
                time.sleep(chance.random() * 0.25)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(program.pid if victim == "python" else engine, signal.SIGKILL)
            printed = program.stdout.read().strip()
        asyncio.run(eventually(lambda engine=engine: not is_alive(engine)))
        if printed and printed[0].isdigit():
            assert printed.splitlines()[0] == RESULT
            root += 1
            if not kills_left:
                break
        else:
            assert kills_left
            assert "the engine was killed by SIGKILL" in printed if victim == "engine" else printed == ""
            kills_left -= 1
    check_that_no_saved_step_ran_again()


@pytest.mark.postgres
async def test_two_workers_take_over_from_each_other():
    store = os.environ["SUBAGENTS_TEST_POSTGRES"] + "/postgres?sslmode=disable"

    def start():
        worker = start_program("fan_out.py", store, "shared", "--lease", "3s")
        worker.stdout.readline()
        return worker

    def workers_of_held_step():
        return [int(line.split()[3]) for line in lines_of("log") if line.startswith("begun shared/child-9-b ")]

    # Two workers live at any time. While the file `hold` exists, one step does not end, and its worker is killed.
    Path("hold").touch()
    workers = {worker.pid: worker for worker in (start(), start())}
    for takeovers in range(2):
        await eventually(lambda count=takeovers: len(workers_of_held_step()) > count)
        with workers.pop(workers_of_held_step()[-1]) as victim:
            victim.kill()
        [survivor] = workers
        await eventually(lambda pid=survivor: workers_of_held_step()[-1] == pid)
        worker = start()
        workers[worker.pid] = worker
    Path("hold").unlink()
    for worker in workers.values():
        with worker:
            assert worker.stdout.read().strip() == RESULT
    assert len(set(workers_of_held_step())) == 3
    check_that_no_saved_step_ran_again()


def test_ctrl_c_shuts_down_gracefully_and_the_next_start_carries_on():
    with start_program("sleeper.py", start_new_session=True, stderr=subprocess.PIPE) as program:
        engine = int(program.stdout.readline())
        os.killpg(program.pid, signal.SIGINT)
        printed, errors = program.communicate()
    assert printed == "cleaned up\n"
    assert errors.strip().endswith("KeyboardInterrupt")
    assert not is_alive(engine)
    assert command_json("tree", "test")["children"][0]["status"] == "queued"

    Path("go").touch()
    with start_program("sleeper.py") as program:
        assert program.stdout.read().splitlines()[-1].isdigit()


async def test_the_engine_leaves_though_a_forked_process_keeps_its_pipe():
    with start_program("sleeper.py", "--fork", start_new_session=True) as program:
        engine = int(program.stdout.readline())
        program.kill()
        try:
            await eventually(lambda: not is_alive(engine))
        finally:
            os.killpg(program.pid, signal.SIGKILL)


async def test_the_engines_death_is_a_clear_error_and_the_app_can_be_entered_again(app):
    @app.agent
    async def lead(turn: Turn) -> int:
        if turn.attempt == 1:
            os.kill(app._connection.engine.pid, signal.SIGKILL)
            await asyncio.Event().wait()
        return turn.attempt

    async with app:
        session = await app.session("test")
        for call in (session.delegate(lead(), key="lead"), session.children(), app.serve_forever()):
            with pytest.raises(EngineError, match="the engine was killed by SIGKILL"):
                await call
        assert not app.is_running
    with pytest.raises(EngineError, match="inside `async with app`"):
        await app.session("test")
    async with app:
        assert app.is_running
        assert await (await app.session("test")).delegate(lead(), key="lead") == 2


@pytest.mark.parametrize(
    ("app", "said"),
    [
        (App("no/such/folder/test.db"), "no/such/folder"),
        (App("mysql://user:made-up@localhost/db"), "SQLite file, or a URL"),
        (App("test.db", agent_files="nowhere"), "nowhere"),
        (App("test.db", flags=["--no-such-flag"]), "exited with the code 2"),
    ],
)
async def test_an_app_that_cannot_start_says_why(app, said):
    with pytest.raises(EngineError, match=said) as raised:
        await app.__aenter__()
    assert "made-up" not in str(raised.value)


async def test_diagnostics_name_the_agent_that_blocks_the_event_loop(app, caplog):
    findings = []

    def look():
        while not findings:
            findings.extend(command_json("diagnostics", "test")["findings"])

    @app.agent
    async def blocker(turn: Turn) -> str:
        looking = threading.Thread(target=look, daemon=True)
        looking.start()
        looking.join(60)
        return turn.agent_id

    async with app:
        id = await delegate(app, blocker())
    assert (findings[0]["kind"], findings[0]["agent"]) == ("blocking_code", id)
    assert 'the agent "blocker" has blocked the event loop for a second' in findings[0]["detail"]
    assert "test_lifetime.py" in findings[0]["detail"]
    assert findings[0]["detail"] in caplog.text
