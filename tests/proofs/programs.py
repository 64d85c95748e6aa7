"""Random programs over a few integers, two lists and refined functions, for the prover's soundness test."""

import random

PRELUDE = """\
import random
random.seed({seed})
def divide(x: int, y: Annotated[int, Where(lambda y: y != 0)]) -> int:
    return x
def natural(n: Annotated[int, Where(lambda n: n >= 0)]) -> Annotated[int, Where(lambda r, n: r > n)]:
    return n + 1
def ordered(lo: int, hi: Annotated[int, Where(lambda hi, lo: lo <= hi)]): ...
def at(items: list, i: Annotated[int, Where(lambda i, items: 0 <= i < len(items))]): ...
def first(items: Annotated[list, Where(lambda items: len(items) > 0)]): ...
def number():
    return random.randint(-2, 3)
def risky():
    if number() > 1:
        raise ValueError
class Cell:
    def __init__(self, size):
        self.size = size
class Base: ...
class One:
    def count(self): return 1
class Left(Base, One): ...
class Right(Base):
    def count(self): return 0
class Both(Left, Right): ...
a, b, c = number(), number(), 1
rest = iter((1, 2, 3))
xs = [number() for _ in range(number())]
ys = [1, 2]
table = {{"k": 1}}
cell = other = Cell(1)
"""
INTEGERS = ("a", "b", "c")
PLACES = (*INTEGERS, *INTEGERS, "cell.size", "other.size", "table['k']")
LISTS = ("xs", "ys")


class Writer:
    """Guards are drawn from the same few shapes as obligations, so that many programs are right and many nearly so."""

    def __init__(self, rng: random.Random):
        self.rng, self.helpers, self.in_loop, self.in_function = rng, [], False, False

    def any(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def small(self):
        return str(self.rng.randint(-2, 3))

    def integer(self, depth=2):
        if depth == 0 or self.rng.random() < 0.45:
            return self.any(*PLACES, self.small, self.small, lambda: f"len({self.any(*LISTS)})")
        one, other = self.integer(depth - 1), self.integer(depth - 1)
        return self.any(
            f"({one} + {other})",
            f"({one} - {other})",
            f"({one} * {self.small()})",
            f"({one} // {self.any('2', '-3')})",
            f"({one} % {self.any('3', '-2')})",
            f"({one} % ({other} or 1))",
            f"min({one}, {other})",
            f"max({one}, {other})",
            f"abs({one})",
            f"({one} or {other})",
            f"int({one} / 2)",
            f"max({self.any(*LISTS)}, default={one})",
            f"sum({self.any(*LISTS)})",
            "number()",
            self.any("Both().count()", "Left().count()", "next(rest, 0)", "len(list(rest))"),
            lambda: f"({one} if {self.condition()} else {other})",
        )

    def condition(self, depth=1):
        if depth and self.rng.random() < 0.25:
            one, other = self.condition(0), self.condition(0)
            return self.any(f"({one} and {other})", f"({one} or {other})", f"not {one}")
        relation = self.any("<", "<=", "==", "!=", ">", ">=")
        quantified = f"{self.any('all', 'any')}(n {relation} 0 for n in {self.any(*LISTS)})"
        compared = f"{self.integer(1)} {relation} {self.integer(0)}"
        return self.any(compared, compared, compared, self.any(*INTEGERS, *LISTS), quantified)

    def obligation(self):
        """A call, with the guard that it needs."""
        n, m, items = self.integer(1), self.integer(0), self.any(*LISTS)
        return self.any(
            (f"divide(1, {n})", f"{n} != 0"),
            (f"{self.any(*INTEGERS)} = natural({n})", f"{n} >= 0"),
            (f"ordered({m}, {n})", f"{m} <= {n}"),
            (f"at({items}, {m})", f"0 <= {m} < len({items})"),
            (f"first({items})", items),
            (f"[divide(1, n) for n in {items}]", f"all(n != 0 for n in {items})"),
        )

    def change(self):
        items, place = self.any(*LISTS), self.any(*PLACES)
        return self.any(
            f"{place} = {self.integer()}",
            f"{place} = {self.integer()}",
            f"{place} {self.any('+=', '-=')} {self.any('1', '2', 'b')}",
            f"{place} += 1",
            "a, b = b, a",
            f"{items}.append({self.integer(0)})",
            f"{items} and {items}.pop()",
            f"{items} = {self.any('xs', 'ys', 'xs[1:]', 'ys + [0]', '[]', '[n for n in xs if n]', 'sorted(ys)')}",
            f"{items}.{self.any('clear', 'reverse')}()",
            f"{self.any('cell', 'other')} = {self.any('cell', 'other', 'Cell(a)', 'random.choice([cell, other])')}",
            "risky()",
            self.any("next(rest, 0)", "rest = iter(ys)", "rest = iter([1, 2])"),
            lambda: self.helper_call() if self.helpers else "risky()",
        )

    def helper_call(self):
        name = self.any(*self.helpers)
        return self.any(
            f"{name}({self.integer(0)})",
            f"sorted(ys[:2], key={name})",
            f"functools.reduce(lambda p, q: {name}(q), [0, 0, 1])",
            f"{name}(1)",
            f"list(itertools.starmap({name}, [(1,)]))",
        )

    def block(self, depth, longest=3):
        return [line for _ in range(self.rng.randint(1, longest)) for line in self.statement(depth)]

    def nested(self, header, depth, **modes):
        saved = {name: getattr(self, name) for name in modes}
        vars(self).update(modes)
        lines = [header, *(f"    {line}" for line in self.block(depth - 1))]
        vars(self).update(saved)
        return lines

    def statement(self, depth):
        roll = self.rng.random()
        if roll < 0.22:
            call, guard = self.obligation()
            between = self.statement(depth - 1) if self.rng.random() < 0.45 else []
            return [call] if roll < 0.03 else [f"if {guard}:", *(f"    {line}" for line in (*between, call))]
        if depth <= 0 or roll < 0.62:
            return [self.change()]
        items = self.any(*LISTS)
        loop = self.any(
            f"for {self.any(*INTEGERS)} in {self.any(f'range({self.integer(0)} % 5)', f'{items}[:4]', '(1, 2)')}:",
            f"for a, b in enumerate({items}[:3]):",
            f"while {self.condition()} and number() < 3:",
        )
        ways_out = ["break", "continue"] * self.in_loop + ["return 0"] * self.in_function + ["raise ValueError"]
        return self.any(
            lambda: self.nested(f"if {self.condition()}:", depth),
            lambda: self.nested(f"if {self.condition()}:", depth) + self.nested("else:", depth),
            lambda: self.nested(loop, depth, in_loop=True),
            lambda: self.nested(loop, depth, in_loop=True) + self.nested("else:", depth),
            lambda: self.nested("try:", depth) + self.nested(self.any("except ValueError:", "finally:"), depth),
            lambda: [f"if {self.condition()}:", f"    {self.any(*ways_out)}"],
        )

    def helper(self):
        name = f"helper{len(self.helpers)}"
        header, *body = self.nested(f"def {name}(depth):", self.any(1, 1, 2), in_function=True)
        recursion = ["    if 0 < depth < 3:", f"        {name}(depth - 1)"] * (len(body) < 4)
        self.helpers.append(name)
        return [header, "    global a, b, c, xs, ys, rest, cell, other", *body, *recursion, "    return 0"]


def snippets(rng: random.Random) -> list[str]:
    """A session's snippets, to follow the prelude."""
    writer = Writer(rng)
    helpers = [line for _ in range(rng.randint(0, 2)) for line in writer.helper()]
    ending = [f"if {guard}:\n    {call}" if rng.random() < 0.8 else call for call, guard in [writer.obligation()]]
    parts = [["import functools, itertools", *helpers], writer.block(2), writer.block(2, 2) + ending]
    return ["\n".join(part) for part in parts] if rng.random() < 0.5 else ["\n".join(map("\n".join, parts))]
