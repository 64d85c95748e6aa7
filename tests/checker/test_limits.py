"""Bad input, large input, and a checker that fails."""

import gc
import subprocess
import sys
import warnings

import pytest

from tacit import checker
from tacit.checker.reach import analysis

OPEN = 'with request_filesystem(".") as fs:\n    root = fs.root\n'


def found(harness, code):
    return [(each.code, each.line, each.column) for each in harness.check(code).diagnostics]


@pytest.mark.parametrize(
    ("code", "place"),
    [
        ("x = 1\nprint(x", (2, 6)),
        ("x = 1\nreturn x", (2, 1)),
        ("def f(a, a): pass", (1, 10)),
        ("x = 1\ny = '\0'", (2, 6)),
        ("x = 1\ny = '\ud800'", (2, 6)),
        ("if True:\n\tx = 1\n        y = 2", (3, 1)),
    ],
)
def test_code_that_does_not_compile(harness, code, place):
    assert found(harness, code) == [("syntax", *place)]


@pytest.mark.parametrize(
    "code",
    ["#" * (2**20 + 1), "#" + "é" * 2**19, "-" * 100_000 + "1", "x" + ".a" * 100_000, "lambda: " * 5000 + "1"],
    ids=["characters", "bytes", "operators", "attributes", "lambdas"],
)
def test_code_past_a_limit(harness, code):
    assert found(harness, code) == [("limit", 1, 1)]


def test_code_of_exactly_the_largest_size(harness):
    assert found(harness, "#" * 2**20) == []
    assert gc.isenabled()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_places_count_characters_however_the_file_was_saved(harness, mark, line_end):
    code = mark + line_end.join(["'é', nothing", "'日本語', (' '", "  .strip()", "  .__dict__)"])
    assert found(harness, code) == [("unknown-name", 1, 6), ("unsafe", 4, 4)]


def test_what_cpython_warns_about_is_checked_in_silence(harness):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert found(harness, 'x = "\\d"\nx is 1\nassert (x, "always true")') == []
        warnings.warn("others are still heard", stacklevel=1)
    assert [str(each.message) for each in caught] == ["others are still heard"]


def test_diagnostics_are_capped(harness):
    assert len(found(harness, "eval('1')\n" * 500)) == 20


@pytest.mark.parametrize(
    "code",
    [
        OPEN + "    if root.name: pass\n" + "".join(f"    elif root.name == '{n}': x = {n}\n" for n in range(200)),
        OPEN + "    x = " + " + ".join(["root.name"] * 250),
        "rows = []\n" + OPEN + "".join(f"    rows.append((fs.access('{n}'), [{n}]))\n" for n in range(1500)),
        "def f0(e): return e.size()\n"
        + "".join(f"def f{n + 1}(e): return f{n}(e) + f{n}(e) + f{n}(e)\n" for n in range(30))
        + OPEN
        + "    f30(root)",
    ],
    ids=["branches", "sum", "rows", "calls"],
)
def test_long_code_is_followed_to_its_end(harness, code):
    assert found(harness, code + "\nroot.name") == [("escape", (code + "\n").count("\n") + 1, 1)]


DEEP = "def f0(x): return x\n" + "".join(f"def f{n + 1}(x): return f{n}(x)\n" for n in range(300)) + "made = f300([])\n"


def test_code_that_is_too_intricate_is_refused_only_if_it_can_reach_the_api(harness):
    assert found(harness, DEEP) == []
    assert found(harness, DEEP + "classify(made)") == [("limit", 1, 1)]


def test_such_code_still_defines_its_functions(harness):
    gate = harness._gate
    facts = gate.check(DEEP + "def noisy(x): print(x)", checker.Facts(), {}).facts
    assert [each.code for each in gate.check("classify(made).map(noisy)", facts, {}).diagnostics] == ["impure"]
    assert [each.code for each in gate.check("classify(1).map(made.append)", facts, {}).diagnostics] == ["impure"]


def test_an_earlier_snippet_can_be_the_way_to_the_api(harness):
    gate = harness._gate
    facts = gate.check("def late():\n    return is_tainted()\nhooks = [late]", checker.Facts(), {}).facts
    assert [each.code for each in gate.check(DEEP + "hooks[0]()", facts, {}).diagnostics] == ["limit"]
    assert gate.check(DEEP, facts, {}).diagnostics == ()


def test_running_out_of_steps_is_a_rejection(harness, monkeypatch):
    for name in ("_STEPS", "_STEPS_FOR_PLAIN_CODE", "_STEPS_PER_NODE"):
        monkeypatch.setattr(analysis, name, 0)
    assert found(harness, OPEN) == [("limit", 1, 1)]
    assert found(harness, "x = [1]") == []


@pytest.mark.parametrize("stage", ["analyze", "prove"])
def test_a_crash_is_a_rejection(harness, monkeypatch, stage):
    monkeypatch.setattr(checker, stage, lambda *_: 1 / 0)
    (diagnostic,) = harness.check("1").diagnostics
    assert (diagnostic.code, "ZeroDivisionError" in diagnostic.message) == ("limit", True)


def test_importing_the_checker_loads_nothing_heavy():
    code = """
import sys, msgspec
before = set(sys.modules)
import tacit.checker
print(*{"dataclasses", "difflib", "inspect", "z3"} & set(sys.modules) - before)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize(
    ("since", "code"),
    [
        ((3, 12), "def first[T: str, *Ts, **P](items: list[T]) -> T:\n    kept: T = items[0]\n    return T and kept\n"),
        ((3, 12), "type Rows[T] = list[T | Later]\nclass Box[T](list[T]):\n    item: T\nfirst = lambda x: Box(x)[0]\n"),
        ((3, 12), "def first(items):\n    print(f'{', '.join(['a'])!r:>{4}}')\n    return items[0]\n"),
        ((3, 13), "import copy\ndef first[T = str](items: list[T]) -> T:\n    return copy.copy(items)[0]\n"),
    ],
)
def test_newer_syntax(harness, since, code):
    (diagnostic,) = harness.check(code + OPEN + "first([root]).name").diagnostics
    assert diagnostic.code == ("escape" if sys.version_info >= since else "syntax")
