"""Every Where is checked again when the code runs, with the checker off."""

import pytest

ALIAS = "Positive = Annotated[int, Where(lambda n: n > 0)]\n"


@pytest.fixture
def session(harness_with):
    with harness_with(safeMode=False).session() as opened:
        assert opened.execute(ALIAS).status == "ok"
        yield opened


CASES = [
    ("def f(x, n: Positive): return n", "f(0, 2)", "f(0, 0)", "n = 0"),
    ("def f(*, n: Positive = 0): return n", "f(n=2)", "f()", "n = 0"),
    ("def f(lo, hi: Annotated[int, Where(lambda hi, lo: lo < hi)]): return hi", "f(1, 2)", "f(2, 1)", "hi = 1, lo = 2"),
    ("def f(n) -> Annotated[int, Where(lambda r, n: r > n)]:\n n += 1\n return 2", "f(1)", "f(2)", "the result = 2"),
    ("def f(*ns: Positive, **more: Positive): return 2", "f(1, a=1)", "f(1, a=-1)", "more = -1"),
    ("def f(n: Positive | None): return 2", "f(None)", "f(0)", "n = 0"),
    ("def f(n: 'Later'): return n\nLater = Positive", "f(2)", "f(0)", "n = 0"),
    ("from __future__ import annotations\ndef f(n: Positive): return n", "f(2)", "f(0)", "n = 0"),
    ("class C:\n @staticmethod\n def f(n: Positive): return n", "C.f(2)", "list(map(C.f, [0]))", "C.f()"),
    ("import functools\n@functools.cache\ndef f(n: Positive): return n", "f(2)", "f(0)", "n = 0"),
    ("import dataclasses\n@dataclasses.dataclass\nclass C:\n n: Positive", "C(2).n", "C(0)", "n = 0"),
]


def test_calls_and_returns_are_checked(session):
    for definition, good, bad, shown in CASES:
        assert session.execute(definition).status == "ok", definition
        assert session.execute(good).value == "2", definition
        result = session.execute(bad)
        assert result.status == "error", definition
        assert "ValueError: a Where of" in result.error
        assert shown in result.error


def test_a_function_without_a_where_is_not_wrapped(session):
    code = "class Node: ...\ndef f(a: Node, b: 'Missing', c: int): ...\ndef g(n: Positive): ...\n"
    result = session.execute(code + "hasattr(f, '__wrapped__'), hasattr(g, '__wrapped__')")
    assert result.value == "(False, True)"


def test_the_check_travels_into_a_vault(harness_with, project):
    secure = project.parent / "secure.log"
    harness = harness_with(safeMode=False, libraryConfig={"secureOutput": str(secure)})
    code = ALIAS + "def double(n: Positive): return 2 * n\nprint(classify(21).map(double), classify(-21).map(double))"
    assert harness.execute(code).status == "ok"
    assert "42" in secure.read_text()
    assert "-42" not in secure.read_text()
    assert "a Where of double() does not hold" in secure.read_text()
