"""The syntax of Python 3.12 to 3.14. On an older Python, each of these is a plain syntax error."""

import ast
import sys

import pytest

from tacit import checker
from tests.checker.python.both_passes import WORLD, codes

DEAD = 'with request_filesystem(".") as fs:\n    root = fs.root\n'
POSITIVE = "def positive(n: Annotated[int, Where(lambda n: n > 0)]): ...\n"


@pytest.mark.parametrize(
    ("minor", "code", "wanted"),
    [
        (12, "def first[T: int, *Ts, **P](items: list[T]) -> T:\n    return items[0]\nfirst([1])", set()),
        (12, "class Box[T]:\n    def get(self) -> T:\n        return T\nBox[int]().get()", set()),
        (12, "type Tree[T] = T | list[Tree[T]] | Later", set()),
        (12, "def f[eval](): pass\neval('1')", {"unsafe"}),
        (12, "def f[T](): pass\nT", {"unknown-name"}),
        (12, "type Code = eval('1')", {"unsafe"}),
        (12, "type Count = Annotated[int, Where(lambda n: n > 0)]\ndef f(n: Count): ...\nf(0)", {"refinement"}),
        (12, DEAD + 'f"{f"{root.name}"}"', {"escape"}),
        (13, "class Box[T = int]: pass\nBox()", set()),
        (14, "name = 'a'\nparts = t'{name!r:>{len(name)}} and {1 + 1}'\nparts.strings, [*parts]", set()),
        (14, "t'{missing}'", {"unknown-name"}),
        (14, "t'{1:{eval('1')}}'", {"unsafe"}),
        (14, DEAD + "t'{root.name}'", {"escape"}),
        (14, DEAD + "t'{root}'", set()),
        (14, DEAD + "t'{root}'.interpolations[0].value.exists()", {"escape"}),
        (14, "log = []\nclassify(1).map(lambda n: t'{log}'.values[0].append(n))", {"impure"}),
        (14, POSITIVE + "t'{positive(0)}'", {"refinement"}),
        (14, POSITIVE + "items = [1]\nt'{items}'.values[0].clear()\npositive(len(items))", {"refinement"}),
        (14, "try:\n    import absent\nexcept ImportError, OSError:\n    pass", set()),
    ],
)
def test_it_has_the_rules_of_the_older_syntax(minor, code, wanted):
    assert codes(code) == (wanted if sys.version_info >= (3, minor) else {"syntax"})


def test_an_annotation_may_name_a_later_class_where_python_allows_it():
    assert codes("class Node:\n    def add(self, other: Node): ...") == (
        set() if sys.version_info >= (3, 14) else {"unknown-name"}
    )


@pytest.mark.parametrize("base", [ast.expr, ast.stmt])
def test_syntax_that_has_no_rule_is_refused_by_name(base, monkeypatch):
    node = type("Novelty", (base,), {"_fields": (), "lineno": 1, "col_offset": 0})()
    tree = ast.Module([node if base is ast.stmt else ast.Expr(node)], [])
    monkeypatch.setattr(checker, "parse", lambda _: (tree, [""], b""))
    (found,) = checker.check("", WORLD, checker.Facts()).diagnostics
    assert (found.code, "Novelty" in found.message) == ("unsafe", True)
