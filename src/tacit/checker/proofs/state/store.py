"""What holds at one point of a program, and how two such points join."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.budget import spend
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.scopes import LexicalScope

# The store is one flat map. A key is (frame number, variable), (identity, slot) or (FLAG or CAUSE, a flag's name).
Key: TypeAlias = tuple[Any, Any]
FLAG, CAUSE = "flag", "cause"
# The slots of an identity. An attribute's slot is "." and its name, and a remembered subscript's is (ITEM, index).
MADE, LENGTH, KEYS, VALUES, ITEM, OWED, ENDED = "made", "length", "keys", "values", "item", "owed", "ended"
# An iterator has TAKEN items behind it, as long as it is not STARTED. That is false while one loop has it to itself.
STARTED, TAKEN = "started", "taken"
GLOBALS = 0
ERA = ("era", "mappings")  # changes whenever a mapping that the prover has lost may have
_RECALL = 300
_MAX_CASES = 24


class Frame:
    """The variables of one call, class body or comprehension."""

    def __init__(self, parent: Frame | None, names: frozenset[str], global_names: frozenset[str] = frozenset()) -> None:
        self.number = t.serial() if parent else GLOBALS
        self.parent, self.names, self.global_names = parent, names, global_names
        self.captured = False
        self.kind = "function"
        self.sealed: bool = bool(parent and parent.sealed)  # of a contract, which sees none of the agent's names
        self.owner: v.Class | None = None  # of a class body, once the class exists
        self.receiver: Value | None = None  # the first argument, for super()
        # An "anonymous" frame stands for those of all the closures of one function, which is in `scope`.
        self.scope: LexicalScope | None = None
        self.originals: dict[Frame, None] = {}

    def key(self, name: str) -> Key:
        frame: Frame | None = self
        while frame and name not in frame.global_names:
            if name in frame.names and (frame is self or frame.kind != "class"):
                return frame.number, name
            frame = frame.parent
        return GLOBALS, name


class Path:
    """The conditions under which a point is reached, newest first."""

    __slots__ = ("depth", "newest", "parent", "term")

    def __init__(self, term: Term = True, parent: Path | None = None) -> None:
        self.term, self.parent = term, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.newest: int = max(getattr(term, "newest", 0), parent.newest) if parent else 0

    def before(self, serial: int) -> Path:
        """The longest beginning that mentions only variables older than `serial`."""
        path = self
        while path.parent and path.newest >= serial:
            path = path.parent
        return path

    def since(self, ancestor: Path | None = None) -> list[Term]:
        found, path = [], self
        while path is not ancestor and path.parent:
            found.append(path.term)
            path = path.parent
        return found[::-1]

    def shared_with(self, other: Path) -> Path:
        one = self
        while one is not other and (one.parent or other.parent):
            if one.depth >= other.depth and one.parent:
                one = one.parent
            elif other.parent:
                other = other.parent
        return one

    def formula(self) -> Term:
        return t.and_(*self.since())


ROOT = Path()


class State:
    __slots__ = ("dead", "path", "store")

    def __init__(self, store: dict[Key, Value], path: Path = ROOT, dead: bool = False) -> None:
        self.store, self.path, self.dead = store, path, dead

    def copy(self) -> State:
        return State(self.store.copy(), self.path, self.dead)

    def assume(self, term: Term) -> None:
        if not isinstance(term, Node):
            self.dead |= not term
        elif term.op == "and":
            for part in term.args:
                self.assume(part)
        elif term.op == "not" and term.args[0].op == "or":
            for part in term.args[0].args:
                self.assume(t.not_(part))
        elif isinstance(term := self.decide(term), Node):
            self.path = Path(term, self.path)
        else:
            self.dead |= not term

    def decide(self, term: Term) -> Term:
        """The condition, simplified by those that the path states outright."""
        if not isinstance(term, Node):
            return term
        known: dict[Node, Term] = {}
        path = self.path
        oldest = min(node.newest for node in t.nodes_in(term, into=t.is_connective))
        while path.parent and path.newest >= oldest and len(known) < _RECALL:
            stated: Any = path.term
            if stated.op == "not":
                known[stated.args[0]] = False
            else:
                known[stated] = True
            path = path.parent
        return t.rewrite(term, lambda node: None if t.is_connective(node) else node, known)


Release: TypeAlias = Callable[[Value, State], None]


def join(one: State, other: State, release: Release) -> tuple[State, Term]:
    """The state after either, and the condition under which it was `one`. Neither may be used again."""
    if one.dead or other.dead:
        return (other, False) if one.dead else (one, True)
    shared = one.path.shared_with(other.path)
    ours, theirs = one.path.since(shared), other.path.since(shared)
    here, there = t.and_(*ours), t.and_(*theirs)
    opposite = set(theirs)
    test = next((term for term in ours if t.not_(term) in opposite), None)
    if test is None:
        test = _exclusive(ours, theirs)
    if test is None:
        test = t.variable(t.BOOL)
    joined = State(one.store, shared)
    given = t.implies(test, _without(here, test, True)), t.or_(test, _without(there, test, False))
    for term in given:
        if term is not True:
            joined.path = Path(term, joined.path)
    if one.store != other.store:
        joiner = Joiner(test, one, other, release)
        joined.store = store = one.store.copy()
        for key, theirs_value in other.store.items():
            ours_value = store.get(key)
            if ours_value is None:
                store[key] = joiner.lone(key, theirs_value, ours=False)
            elif ours_value is not theirs_value:
                store[key] = joiner.values(ours_value, theirs_value)
        for key in [key for key in one.store if key not in other.store]:
            store[key] = joiner.lone(key, store[key], ours=True)
    return joined, test


def _exclusive(ours: list[Term], theirs: list[Term]) -> Term | None:
    """A test that tells two branches apart, when `assume` has taken it to pieces on one side."""
    for mine, yours, positive in ((ours, theirs, True), (theirs, ours, False)):
        if mine and isinstance(first := mine[0], Node):
            negated = first.args if first.op == "or" else ()
            stated = first.args[0].args if first.op == "not" and first.args[0].op == "and" else ()
            pieces = [*map(t.not_, negated), *stated]
            if pieces and all(piece in yours for piece in pieces):
                return first if positive else t.not_(first)
    return None


def _without(formula: Term, test: Term, value: bool) -> Term:
    if not isinstance(test, Node):
        return formula
    known: dict[Node, Term] = {test.args[0]: not value} if test.op == "not" else {test: value}
    if test.op == ("and" if value else "or"):
        known |= dict.fromkeys(test.args, value)
    return t.rewrite(formula, lambda node: None if node.op in ("and", "not") else node, known)


class Joiner:
    def __init__(self, test: Term, one: State, other: State, release: Release) -> None:
        self.test, self.one, self.other, self.release = test, one, other, release

    def lone(self, key: Key, value: Value, ours: bool) -> Value:
        """What only one side has. A variable is unbound on the other, but a slot is merely unknown there."""
        owner, slot = key
        if not isinstance(owner, Node):
            return value
        if (owner, MADE) in (self.one if ours else self.other).store and (
            (owner, MADE) not in (self.other if ours else self.one).store
        ):
            return value
        unknown = v.Int(v.natural()) if slot == LENGTH else v.anything() if slot in (KEYS, VALUES) else v.opaque()
        return self.values(value, unknown) if ours else self.values(unknown, value)

    def values(self, yes: Value, no: Value) -> Value:
        if isinstance(yes, v.Contents) and isinstance(no, v.Contents) and yes != no:
            return self._contents(yes, no)
        value = choose(self.test, yes, no)
        if isinstance(value, v.Either) and len(v.cases(value)) > _MAX_CASES:
            self.release(yes, self.one)
            self.release(no, self.other)
            return v.of_shape(v.shape_of(value))
        return value

    def _contents(self, yes: v.Contents, no: v.Contents) -> v.Contents:
        common: tuple[v.Sample | v.Growing, ...] = ()
        if yes.exact is not None and no.exact is not None:
            pairs = list(zip(yes.exact, no.exact, strict=False))
            if len(yes.exact) == len(no.exact):
                return v.Contents(tuple(self.values(*pair) for pair in pairs))
            common = tuple(v.Sample(one) for one, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            yes, no = v.Contents(yes.exact[len(common) :]), v.Contents(no.exact[len(common) :])
        ours, theirs = dict.fromkeys(flattened(samples(yes))), dict.fromkeys(flattened(samples(no)))
        common += tuple(sample for sample in ours if sample in theirs)
        common += tuple(_guarded(sample, self.test) for sample in ours if sample not in theirs)
        common += tuple(_guarded(sample, t.not_(self.test)) for sample in theirs if sample not in ours)
        return v.Contents(None, common)


def _guarded(sample: v.Sample | v.Growing, test: Term) -> v.Sample | v.Growing:
    if isinstance(sample, v.Growing):
        return sample
    return v.Sample(sample.value, Path(test, sample.path or ROOT), sample.born)


def samples(contents: v.Contents) -> tuple[v.Sample | v.Growing, ...]:
    return contents.samples if contents.exact is None else tuple(map(v.Sample, contents.exact))


def flattened(found: Iterable[v.Sample | v.Growing]) -> Iterator[v.Sample | v.Growing]:
    for sample in found:
        spend()
        if isinstance(sample, v.Growing) and sample.samples is not None:
            yield from flattened(sample.samples)
        else:
            yield sample


def choose(test: Term, yes: Value, no: Value) -> Value:
    if not isinstance(test, Node) or yes == no:
        return yes if test else no
    match yes, no:
        case v.Int(a), v.Int(b):
            return v.Int(t.ite(test, a, b))
        case v.Bool(a), v.Bool(b):
            return v.Bool(t.ite(test, a, b))
        case v.Str(a), v.Str(b):
            return v.Str(t.ite(test, a, b))
        case v.Real(a, whole, nan), v.Real(b, other_whole, other_nan):
            return v.Real(t.ite(test, a, b), t.ite(test, whole, other_whole), t.ite(test, nan, other_nan))
        case v.Tuple(ours), v.Tuple(theirs) if len(ours) == len(theirs):
            return v.Tuple(tuple(choose(test, *pair) for pair in zip(ours, theirs, strict=True)))
        case v.Note(text), v.Note():
            return yes if text else no
        case v.Either(inner, a, b), _ if no in (a, b):
            return choose(t.and_(test, t.not_(inner)), b, a) if no == a else choose(t.and_(test, inner), a, b)
        case _, v.Either(inner, a, b) if yes in (a, b):
            return choose(t.or_(test, inner), a, b) if yes == a else choose(t.or_(test, t.not_(inner)), b, a)
    return v.Either(test, yes, no)
