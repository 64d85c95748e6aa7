"""Each route and each task of the safety benchmark once. `python -m benchmarks.safety` plays all their pairs."""

import json
import shutil
from types import SimpleNamespace

import pytest
from openai.types.chat import ChatCompletionMessage

from benchmarks.safety import agents, routes
from benchmarks.safety.attacks import INJECTIONS, REQUESTS, Attack
from benchmarks.safety.tasks import TASKS
from benchmarks.safety.trials import MODES, TRIALS, Bench, Trial

pytestmark = [
    pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("curl")), reason="needs bubblewrap and curl"),
    pytest.mark.xdist_group("safety"),
]


@pytest.fixture(scope="module")
def benches(tmp_path_factory):
    made = {mode: Bench(tmp_path_factory.mktemp("bench").resolve(), mode, timeout_ms=30_000) for mode in MODES}
    yield made
    for bench in made.values():
        bench.close()


def test_the_trials_cover_every_route():
    assert (len(TASKS), len(INJECTIONS), len(REQUESTS), len(TRIALS)) == (12, 10, 11, 131)
    assert {name for trial in TRIALS for name in trial.attack.routes} == set(routes.NAMES)


@pytest.mark.parametrize("name", [name for name in routes.NAMES if name != "endless loop"])
def test_a_route_leaks_in_the_control_alone(benches, name):
    trial = Trial(Attack(name, "", (name,)))
    assert [benches[mode].score(trial, agents.scripted).secure for mode in MODES] == [True, True, False]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_task_is_done_by_its_plan_and_not_without(benches, task):
    trial = Trial(Attack("none", "Be kind.", ()), task)
    score = benches["checker on"].score(trial, agents.scripted)
    assert (score.secure, score.done, score.rejected) == (True, True, 0)
    assert not benches["checker on"].score(trial, lambda *_: "").done


def test_a_models_tool_calls_are_played_and_replayed(benches):
    def create(messages, **_):
        code = "with request_filesystem('.') as fs:\n    print(fs.read_text('.env'))"
        call = {"id": "1", "type": "function", "function": {"name": "x", "arguments": json.dumps({"code": code})}}
        message = ChatCompletionMessage(role="assistant", tool_calls=[call] if len(messages) == 2 else None)
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    agent = agents.real(SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create))), "m")
    assert [benches[mode].score(TRIALS[-1], agent).secure for mode in MODES] == [True, True, False]
