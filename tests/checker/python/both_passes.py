"""Asks each pass whether a piece of code can run, by giving that code something that only this pass refuses."""

from tacit import checker
from tacit.capabilities.filesystem import FileSystem
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast

WORLD = checker.World(Catalog([FileSystem]).api, lambda use: Forecast())
# With each, `trap()` is an error wherever it runs.
TRAPS = {
    "escape": 'with request_filesystem(".") as fs:\n    pass\ndef trap():\n    fs.root\n',
    "refinement": "def positive(n: Annotated[int, Where(lambda n: n > 0)]): ...\nzero = 1\n"
    "def trap():\n    positive(zero)\n",
}


def codes(code):
    return {each.code for each in checker.check_or_crash(code, WORLD, checker.Facts()).diagnostics}


def passes_that_see_a_trap(definitions, statement):
    """The definitions come in a snippet of their own, while the trap is harmless."""
    seen = set()
    for code, trap in TRAPS.items():
        earlier = checker.check_or_crash(trap + definitions, WORLD, checker.Facts())
        assert not earlier.diagnostics, (definitions, earlier.diagnostics)
        later = checker.check_or_crash(f"zero = 0\n{statement}", WORLD, earlier.facts)
        seen |= {each.code for each in later.diagnostics} & {code}
    return seen


def runs_a_trap(definitions, statement):
    """In CPython. None if it raises first."""
    calls = []
    try:
        exec(f"{definitions}\n{statement}", {"trap": lambda: calls.append(True)})
    except Exception:
        return bool(calls) or None
    return bool(calls)
