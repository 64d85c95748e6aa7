"""Code that others wrote, with no thought of this checker."""

import sysconfig
import tokenize
from pathlib import Path

from human_eval.data import read_problems

from tacit import checker
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast

PROBLEMS = read_problems()
CALLS_EVAL = "HumanEval/160"


def program(problem):
    return f"{problem['prompt']}{problem['canonical_solution']}\n{problem['test']}\n"


def test_humaneval_runs_unchanged(harness):
    results = {
        name: harness.execute(program(each) + f"check({each['entry_point']})") for name, each in PROBLEMS.items()
    }
    assert len(results) == 164
    assert {name: result.status for name, result in results.items() if result.status != "ok"} == {
        CALLS_EVAL: "rejected"
    }
    assert "`eval`" in results[CALLS_EVAL].diagnostics[0].message


def test_humaneval_is_pure(harness):
    call = "import json\nclassify('').map(lambda text: {entry_point}(*json.loads(text)))"
    refused = [
        name for name, each in PROBLEMS.items() if harness.check(program(each) + call.format(**each)).diagnostics
    ]
    assert refused == [CALLS_EVAL]


def test_the_smaller_modules_of_the_standard_library_get_a_verdict():
    world = checker.World(Catalog().api, lambda use: Forecast())
    paths = [path for path in Path(sysconfig.get_path("stdlib")).glob("*.py") if path.stat().st_size < 25_000]
    verdicts = {}
    for path in paths:
        with tokenize.open(path) as file:
            verdicts[path.stem] = checker.check_or_crash(file.read(), world, checker.Facts()).diagnostics
    assert verdicts["colorsys"] == ()
    assert "unsafe" in {each.code for each in verdicts["glob"]}
