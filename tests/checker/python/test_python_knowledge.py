"""`checker/python`, and both passes through it, against CPython on generated programs."""

import ast
import collections
import copy
import inspect
import random
import symtable
import sysconfig
from pathlib import Path

import pytest

from tacit.checker.python import arguments, files, inheritance, library, mutation, scopes
from tacit.contracts import language
from tests.checker.python.both_passes import TRAPS, codes, passes_that_see_a_trap, runs_a_trap

BOTH = set(TRAPS)


def hierarchy(choose, libraries=()):
    """Classes that Python accepts, as (name, the names of its bases)."""
    made, found = {each.__name__: each for each in libraries}, []
    while len(found) < 7:
        name, bases = f"C{len(found)}", choose.sample(sorted(made), min(len(made), choose.randint(0, 3)))
        try:
            made[name] = type(name, tuple(made[base] for base in bases), {})
        except TypeError:
            continue
        found.append((name, bases))
    return found, made


def test_the_method_resolution_order():
    for seed in range(300):
        classes, real = hierarchy(random.Random(seed), (dict, collections.OrderedDict, KeyError))
        orders = {name: list(each.__mro__[:-1]) for name, each in real.items() if not name.startswith("C")}
        for name, bases in classes:
            orders[name] = inheritance.resolution_order(real[name], [orders[base] for base in bases])
            assert orders[name] == list(real[name].__mro__[:-1]), classes


def test_both_passes_call_the_method_that_python_does():
    outcomes = collections.Counter()
    for seed in range(60):
        choose = random.Random(seed)
        bodies = [
            "pass",
            "pass",
            "def copy(self): return 1",
            "def copy(self): trap()",
            "def copy(self): super().copy()",
        ]
        classes, _ = hierarchy(choose, (dict,) * (seed % 2))
        source = "".join(f"class {name}({', '.join(bases)}):\n    {choose.choice(bodies)}\n" for name, bases in classes)
        if (runs := runs_a_trap(source, "C6().copy()")) is not None:
            seen = passes_that_see_a_trap(source, "C6().copy()")
            assert seen == BOTH if runs else "escape" not in seen, source
            outcomes[runs] += 1
    assert min(outcomes[True], outcomes[False]) >= 8


def test_arguments_meet_parameters():
    outcomes = collections.Counter()
    for seed in range(1500):
        choose = random.Random(seed)
        pieces = ["a", "b=0", "/", "c", "d=0", choose.choice(["*", "*rest"]), "e", "f=0", "**others"]
        source = f"lambda {', '.join(piece for piece in pieces if choose.random() < 0.6)}: locals()"
        try:
            function = eval(source)
        except SyntaxError:
            continue
        positional = list(range(1, choose.randint(1, 4)))
        keywords = {name: name.upper() for name in choose.sample("abcdefg", choose.randint(0, 2))}
        signature = arguments.signature_of(ast.parse(source, mode="eval").body.args)
        binding = arguments.bind(signature, positional, keywords)
        outcomes[bool(binding.problem)] += 1
        if binding.problem:
            with pytest.raises(TypeError):
                function(*positional, **keywords)
        else:
            packed = {signature.rest: tuple(binding.rest), signature.rest_keywords: binding.rest_keywords}
            packed.pop("", None)
            assert function(*positional, **keywords) == binding.named | dict.fromkeys(binding.unfilled, 0) | packed
    assert min(outcomes.values()) >= 50


def test_each_name_belongs_to_the_scope_that_the_compiler_says():
    """For the functions of real modules. A comprehension's variables are left out, as Python 3.12 inlines them."""
    compared = 0
    for module in ("functools", "contextlib", "dataclasses", "reprlib", "sched", "_threading_local", "weakref"):
        source = (Path(sysconfig.get_path("stdlib")) / f"{module}.py").read_text()
        ours = {
            (each.node.lineno, each.node.name): each
            for each in scopes.SnippetScopes(ast.parse(source)).module.with_inner_scopes()
            if type(each.node) is ast.FunctionDef
        }
        tables = [symtable.symtable(source, module, "exec")]
        for table in tables:
            tables += table.get_children()
            scope = next(
                (
                    each
                    for (line, name), each in ours.items()
                    if line == table.get_lineno() and name.endswith(table.get_name())
                ),
                None,
            )
            if scope is None or not isinstance(table, symtable.Function) or table.get_name() == "__annotate__":
                continue
            inlined = {
                name for each in scope.with_inner_scopes() if hasattr(each.node, "generators") for name in each.bound
            }
            assert scope.bound.keys() - inlined == set(table.get_locals()) - inlined, (module, table.get_name())
            assert scope.free == set(table.get_frees()) - {"__class__"}, (module, table.get_name())
            compared += 1
    assert compared > 200


def test_a_private_name_is_one_for_each_class():
    source = (
        "class A:\n    def __init__(self): self.__f = trap\n    def run(self): self.__f()\n"
        "class B(A):\n    def __init__(self):\n        super().__init__()\n        self.__f = int\n"
    )
    for statement in ("B().run()", "B()._A__f()", "B()._B__f()"):
        assert passes_that_see_a_trap(source, statement) == (BOTH if runs_a_trap(source, statement) else set())


# Each special method, with what it must return.
RESULTS = {
    **dict.fromkeys("repr str format fspath".split(), "'a'"),  # noqa: SIM905
    **dict.fromkeys("hash int index len length_hint round floor ceil trunc abs neg pos invert".split(), "1"),  # noqa: SIM905
    **dict.fromkeys("eq ne lt le gt ge bool contains add radd iadd pow rpow divmod rdivmod".split(), "True"),  # noqa: SIM905
    **dict.fromkeys("copy deepcopy call setitem delitem getattr setattr delattr".split(), "None"),  # noqa: SIM905
    "float": "1.0",
    "complex": "1j",
    "bytes": "b''",
    "iter": "iter([])",
    "reversed": "iter([])",
    "getitem": "[][0]",
    "next": "next(iter([]))",
}
USES = """
str(x) | repr([x]) | f'{x}' | f'{x!r:>3}' | '%s' % x | '%d' % x | '{}'.format(x) | format(x) | print(x, end='') | {x}
{x: 1} | hash((x,)) | x == 1 | 1 != x | x < 1 | 1 < x | [x] == [1] | x in [1] | 1 in x | sorted([x, x]) | max(x, x)
[1].count(x) | not x | bool(x) | x and 1 | (1 if x else 2) | any([x]) | list(filter(None, [x])) | len(x) | int(x)
float(x) | complex(x) | bytes(x) | [1, 2][x] | [1, 2][:x] | 'ab' * x | range(x) | hex(x) | abs(x) | round(x) | -x | +x
~x | x + 1 | 1 + x | x += 1 | sum([x]) | pow(x, 2) | pow(2, x) | divmod(x, 2) | divmod(2, x) | math.floor(x)
math.ceil(x) | math.trunc(x) | math.sqrt(x) | list(x) | [*x] | [y for y in x] | list(zip(x)) | list(reversed(x))
next(x, 0) | ','.join(x) | x() | x[0] | x[0] = 1 | del x[0] | x.a | x.a = 1 | del x.a | copy.copy(x)
copy.deepcopy([x]) | os.fspath(x) | os.path.join(x) | operator.length_hint(x)
"""


@pytest.mark.parametrize("row", USES.strip().split("\n"), ids=lambda row: row.partition(" | ")[0])
def test_both_passes_see_each_special_method_that_python_calls(row, capsys):
    missed, called = [], 0
    for use in row.split(" | "):
        for name, result in RESULTS.items():
            source = f"import copy, math, operator, os\nclass X:\n    def __{name}__(self, *rest):\n        trap()\n"
            source += f"        return {result}\n"
            if runs_a_trap(source, f"x = X()\n{use}"):
                called += 1
                missed += [(use, name, each) for each in BOTH - passes_that_see_a_trap(source, f"x = X()\n{use}")]
    assert called >= 3
    assert not missed


CONTAINERS = [
    "[2, 1]",
    "{2, 1}",
    "{2: 0, 1: 0}",
    *(f"collections.{each}" for each in ("deque([2, 1])", "Counter([2, 1])")),
]
CONTAINERS += ["collections.OrderedDict({2: 0, 1: 0})", "collections.defaultdict(int, {2: 0, 1: 0})"]
ARGUMENTS = ["", "1", "2", "3", "0, 3", "[3]", "{1}", "{3: 1}"]


def changing_calls():
    """Each method of each container, with arguments for which it changes that."""
    for container in CONTAINERS:
        for name in dir(eval(container)):
            for given in ARGUMENTS if name not in ("__class__", "__missing__", "__getitem__") else ():
                changed, before = eval(container), eval(container)
                try:
                    eval(f"changed.{name}({given})")
                except Exception:
                    continue
                if repr(changed) != repr(before):
                    yield container, name, given, len(changed) != len(before)
                    break


def test_the_methods_that_change_a_container():
    calls = [each for each in changing_calls() if each[1] != "_keep_positive"]
    assert {name for _, name, _, _ in calls} == mutation.CONTAINER_METHODS
    for container, name, given, resizes in calls:
        start, call = f"import collections\nitems = {container}\n", f"items.{name}({given})"
        assert codes(f"{start}classify(1).map(lambda _: {call})") == {"impure"}, call
        if resizes:
            two = "def two(n: Annotated[int, Where(lambda n: n == 2)]): ...\n"
            assert codes(f"{start}{two}assert len(items) == 2\n{call}\ntwo(len(items))") == {"refinement"}, call


def test_the_functions_that_change_their_argument():
    changing = set()
    for module in ("bisect", "heapq", "operator", "random", "functools", "itertools", "statistics", "copy"):
        for name in language.public_names(module) - {"seed", "setstate"}:
            for items, rest in ((each, rest) for each in ([9, 8, 7, 6, 5, 4, 3], {1, 2}) for rest in ARGUMENTS):
                changed = copy.copy(items)
                try:
                    library.resolve(f"{module}.{name}")(changed, *eval(f"[{rest}]"))
                except Exception:
                    continue
                changing.update([f"{module}.{name}"] if changed != items else [])
    assert len(changing) > 15
    assert changing <= mutation.FUNCTIONS


def test_the_path_methods_that_reach_the_disk():
    """They are those that a pure path lacks, but for a few that only read the environment."""
    concrete = {name for name in dir(Path) if not name.startswith("_") and not hasattr(Path.__mro__[-2], name)}
    assert concrete - files.PATH_METHODS.keys() <= {"absolute", "cwd", "expanduser", "from_uri", "home", "info"}


def test_the_keywords_of_the_paths():
    for path in ("builtins.open", "shutil.copy", "os.walk", "gzip.open", "zipfile.ZipFile", "tarfile.open"):
        keywords = files.access_of(path).paths
        assert tuple(inspect.signature(library.resolve(path)).parameters)[: len(keywords)] == keywords
