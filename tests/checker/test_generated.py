"""Random programs move handles about. If the checker accepts one, no run of it may use a dead handle."""

import contextlib
import random

from tacit import checker
from tacit.capabilities.filesystem import FileSystem
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast

WORLD = checker.World(Catalog([FileSystem]).api, lambda use: Forecast())
PRELUDE = """
import collections, contextlib, copy, dataclasses, functools, itertools, operator, random
from pathlib import PurePosixPath
def coin():
    return random.random() < 0.5
class Box:
    def __init__(self, x):
        self.x, self.items = x, [x]
    def put(self, x):
        self.x = x
        return self
    def __getitem__(self, key):
        return self.x if key == 0 else [][0]
    @property
    def first(self):
        return self.items[0]
@dataclasses.dataclass
class Row:
    x: object
    items: list = dataclasses.field(default_factory=lambda: [path])
    def put(self, x):
        self.items.insert(0, x)
        return self
    first = property(lambda self: self.items[0])
    def __getitem__(self, key):
        return [self.x][key]
def same(x):
    return x
def listed(*parts):
    return list(parts)
def swap(a, b):
    return swap(b, a) if coin() else a
def nest(items, x):
    if coin():
        inner = nest([x], items[0])
        items.append(inner[-1])
    return items
def even(a, b):
    return odd(b, a) if coin() else a
def odd(a, b):
    try:
        a.insert(0, b[0])
        return [even(a, [x])[0] for x in b[:1]]
    except IndexError:
        return b
def holder(x):
    def get():
        return x
    return get
def each(items):
    for x in list(items):
        yield x
@contextlib.contextmanager
def opened():
    with request_filesystem(".") as fs:
        yield fs
def roots():
    with request_filesystem(".") as fs:
        yield fs
def relayed():
    yield from (fs for fs in roots())
path = PurePosixPath("a")
e0 = e1 = path
l0, l1, d0, d1, o0, o1 = [path], [path], {"a": path, "b": path}, {"a": path, "b": path}, Box(path), Row(path)
f0 = f1 = holder(path)
"""
EXPRESSIONS = {
    "e": "path | L[0] | L[-1] | D['a'] | D.get('b', E) | D[random.choice('ab')] | O.x | O.first | O[0] | F()"
    " | same(E) | swap(E, E) | (E if coin() else E) | (coin() and E or E) | next(iter(L)) | next(each(L)) | (E, E)[1]"
    " | max(L, key=id) | functools.reduce(lambda a, b: b, L) | operator.attrgetter('x')(O) | [*D.values()][0]",
    "l": "[E] | [E, E] | L + L | L[:] | list(each(L)) | [x for x in L] | listed(E, *L) | nest(L, E) | O.items"
    " | L.copy() | list(D.values()) | sorted(L, key=id) | list(map(same, L)) | [b for a, b in zip(L, L)]"
    " | list(itertools.chain(L, L)) | [f() for f in [F]] | same(L) | [v for k, v in D.items()]"
    " | L[::-1] | copy.copy(L) | even([E], L) | [E, E][1:] | L[:1] | (L or L)",
    "d": "{'a': E, 'b': E} | dict(D, a=E) | {**D, 'b': E} | {k: E for k in 'ab'} | D.copy() | same(D)"
    " | dict(zip('ab', L * 2)) | collections.OrderedDict(D) | dict.fromkeys('ab', E) | D|{'a': E}",
    "o": "Box(E) | Row(E) | Row(E, L) | O.put(E) | same(O) | copy.copy(O) | (O if coin() else O)",
    "f": "holder(E) | (lambda x=E: x) | (lambda: e0) | functools.partial(same, E)"
    " | functools.partial(O.__getitem__, 0)",
}
STATEMENTS = (
    "e# = E | e# = E | l# = L | d# = D | o# = O | f# = F | l#.append(E) | l#[0] = E | l# += [E] | l#.reverse()"
    " | l#.clear(); l#.append(E) | l#[:] = L | d#['a'] = E | d#[random.choice('ab')] = E | d#.update(D) | o#.x = E"
    " | o#.put(E) | o#.items.insert(0, E) | e0, e1 = E, E | e#, *l# = L + L | nest(l#, E) | l#.append(l#.pop(0))"
    " | even(l#, L) | d#.update(a=E) | d#.update({'b': E}) | while l#: e# = l#.pop()"
)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.scopes = []

    def fill(self, template, depth=0):
        number = self.random.choice("01")
        parts = []
        for index, letter in enumerate(template):
            is_hole = letter in "ELDOF" and not template[index + 1 : index + 2].isalpha()
            parts.append(self.expression(letter.lower(), depth) if is_hole else letter.replace("#", number))
        return "".join(parts)

    def expression(self, kind, depth):
        if kind == "e" and self.scopes and self.random.random() < 0.35:
            return f"{self.random.choice(self.scopes)}.root"
        if depth > 1 or self.random.random() < 0.5:
            return kind + self.random.choice("01")
        return f"({self.fill(self.random.choice(EXPRESSIONS[kind].split(' | ')), depth + 1)})"

    def block(self, depth, jumps=()):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, jumps)]
        return ["    " + line for line in lines]

    def statement(self, depth, jumps):
        if depth > 2 or self.random.random() < 0.55:
            if self.random.random() < 0.2:
                return [f"if coin(): {self.random.choice(jumps)}"] if jumps else ["pass"]
            return [self.fill(self.random.choice(STATEMENTS.split(" | "))), "pass  # " + self.fill("E")]
        form = self.random.choice(["with", "with", "with", "if", "for", "while", "try", "finally", "def"])
        if form == "with":
            name = f"fs{len(self.scopes)}"
            heads = ['with request_filesystem(".") as {}:'] * 3 + ["with opened() as {}:", "for {} in roots():"]
            heads.append("for {} in relayed():")
            self.scopes.append(name)
            lines = [self.random.choice(heads).format(name), *self.block(depth + 1, jumps)]
            self.scopes.pop()
            return lines
        if form == "if":
            return ["if coin():", *self.block(depth + 1, jumps), "else:", *self.block(depth + 1, jumps)]
        if form in ("for", "while"):
            head = self.fill("for e# in L[:2]:") if form == "for" else "while coin():"
            return [head, *self.block(depth + 1, (*jumps, "break", "continue"))]
        if form == "def":
            names = "    global e0, e1, l0, l1, d0, d1, o0, o1, f0, f1, fs0, fs1, fs2"
            name = f"step{depth}"
            return [
                f"def {name}():",
                names,
                *self.block(depth + 1, ("return",)),
                *[f"{name}()"] * self.random.randint(1, 3),
            ]
        clause = "except KeyError:" if form == "try" else "finally:"
        return ["try:", *self.block(depth + 1, (*jumps, "raise KeyError")), clause, *self.block(depth + 1, jumps)]

    def snippets(self):
        """A session with one use of a handle, so that a rejection is about that use."""
        snippets = [self.statement(0, ()) for _ in range(4)] + [["pass  # " + self.fill("E")]]
        places = [(lines, index) for lines in snippets for index, line in enumerate(lines) if "pass  # " in line]
        lines, index = self.random.choice(places[len(places) // 2 :])
        lines[index] = lines[index].replace("pass  # ", "") + ".name"
        snippets = ["\n".join(lines) for lines in snippets]
        return snippets if self.random.random() < 0.5 else ["\n".join(snippets)]


class DeadHandle(BaseException):
    pass


class Entry:
    def __init__(self, scope, trips):
        self.scope, self.trips = scope, trips

    def use(self):
        if not self.scope:
            self.trips.append(self)
            raise DeadHandle
        return self

    root = name = property(use)


def trips(snippets, runs=12):
    found = []

    @contextlib.contextmanager
    def request_filesystem(root):
        scope = ["open"]
        try:
            yield Entry(scope, found)
        finally:
            scope.clear()

    code = compile("\n".join(snippets), "generated", "exec")
    for seed in range(runs):
        random.seed(seed)
        names = {"request_filesystem": request_filesystem, "__name__": "builtins"}
        exec(PRELUDE_CODE, names)
        with contextlib.suppress(
            DeadHandle, KeyError, IndexError, StopIteration, ValueError, TypeError, RecursionError
        ):
            exec(code, names)
    return bool(found)


PRELUDE_CODE = compile(PRELUDE, "prelude", "exec")


def codes(snippets, facts):
    for snippet in snippets:
        verdict = checker.check_or_crash(snippet, WORLD, facts)
        if verdict.diagnostics:
            return {each.code for each in verdict.diagnostics}
        facts = verdict.facts
    return set()


def test_accepted_programs_use_no_dead_handle():
    facts = checker.check_or_crash(PRELUDE, WORLD, checker.Facts()).facts
    accepted = caught = 0
    for seed in range(200):
        snippets = Writer(seed).snippets()
        found = codes(snippets, facts)
        assert found <= {"escape"}, f"seed {seed}"
        if found:
            caught += trips(snippets)
        else:
            accepted += 1
            assert not trips(snippets), f"seed {seed}:\n" + "\n".join(snippets)
    assert accepted > 100
    assert caught > 5
