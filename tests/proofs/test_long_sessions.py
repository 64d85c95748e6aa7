"""Old snippets that owed no proof are abridged to their definitions and constants."""

import pytest

from tacit.checker.proofs import history

DIVIDE = "def divide(x: int, y: Annotated[int, Where(lambda y: y != 0)]) -> int:\n    return x // y\n"


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(history, "MOST_NODES", 0)


def verdict(harness, *snippets, last):
    with harness.session() as session:
        for code in (*snippets, *["pass"] * 8):
            assert session.execute(code).status == "ok"
        return [each.code for each in session.check(last).diagnostics]


@pytest.mark.parametrize(
    ("snippets", "codes"),
    [
        (["def two(): return 2"], []),
        (["def two(): return 0", "def two(): return 2"], []),
        (["def two(): return 2", "def two(): return 0"], ["refinement"]),
        (["def two(): return 2", "two = lambda: 0"], ["refinement"]),
        (["def two(): return 2\nif two(): two = lambda: 0"], ["refinement"]),
        (["class A:\n    def n(self): return 2", "def two(): return A().n()"], []),
        (["class A:\n    def n(self): return 2", "def two(): return A().n()\nA.n = lambda _: 0"], ["refinement"]),
        (["n = 2", "def two(): return n"], []),
        (["n = 2\ndef two():\n    n = 3\n    return n"], []),
        (["n = 2", "def two(): return n", "n -= 2"], ["refinement"]),
        (["def reset():\n    global n\n    n = 0", "n = 2", "reset()", "def two(): return n"], ["refinement"]),
        (["n = [2]", "n[0] = 0", "def two(): return n[0]"], ["refinement"]),
    ],
)
def test_a_definition_stands_unless_something_replaced_it(harness, short_memory, snippets, codes):
    assert verdict(harness, *snippets, last=f"{DIVIDE}divide(1, two())") == codes


def test_an_old_helper_can_borrow_a_linear_handle_and_its_taint_counts(harness, short_memory):
    helper = "def study(gh):\n    return gh.files(gh.private_repo('acme/core'))"
    plan = "with request_github() as gh:\n    study(gh)\n"
    assert verdict(harness, helper, last=plan) == []
    assert verdict(harness, helper, last=plan + "    gh.comment(gh.public_repo('acme/site'), 1, 'x')") == ["tainted"]


def test_what_is_kept_does_not_grow(harness, short_memory):
    with harness.session() as session:
        for _ in range(30):
            session.execute("def helper(): return 1\nvalue = helper()")
        backlog = session._facts.proofs.backlog
    assert (len(backlog.whole), len(backlog.binders)) == (8, 2)


def test_small_snippets_are_not_abridged(harness):
    earlier = ["import random\nn = random.randint(0, 9) + len('a')", "items = [n]", *["x = 1"] * 40]
    assert verdict(harness, *earlier, last=f"{DIVIDE}divide(1, n), divide(1, len(items))") == []


def test_a_forgotten_value_gets_no_counterexample(harness, short_memory):
    with harness.session() as session:
        for code in ("n = len('abc')", *["pass"] * 9):
            session.execute(code)
        (diagnostic,) = session.check(f"{DIVIDE}divide(1, n)").diagnostics
    assert "no longer knows what an earlier snippet put in `n`" in diagnostic.message
