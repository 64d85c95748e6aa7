"""The interpreter's state, and the control flow and heap operations that every rule is written in."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tacit.checker.calls import CallMap, Target
from tacit.checker.findings import Findings
from tacit.checker.python.scopes import LexicalScope, SnippetScopes
from tacit.checker.reach.state.reentry import Reentry
from tacit.checker.reach.state.slots import CONTENT, COUNT, ITEMS, KEYS, Part, Slot
from tacit.checker.reach.state.store import Delta, Key, Store
from tacit.checker.reach.state.values import (
    EMPTY,
    MANY,
    ONE,
    PLAIN,
    SESSION,
    Args,
    Cell,
    Detail,
    Kind,
    Origin,
    Slots,
    Temporary,
    Trace,
    Value,
    in_order,
    join,
)
from tacit.checker.verdict import World
from tacit.checker.vocabulary import Problem
from tacit.contracts.diagnostics import Code
from tacit.contracts.forecast import Grant

if TYPE_CHECKING:
    from tacit.checker.reach.objects.recursion import Cycle

T = TypeVar("T")
# The ways out of a region. A loop is "done" when its test fails, and has "turned" once its body has run to the end.
Way = Literal["next", "break", "continue", "return", "done", "turned"]
Exits = dict[Way, Delta]
FAILED_LOOKUP: Key = (SESSION, Part.FAILED_LOOKUP)
RESULT: Key = ("call", CONTENT)
_MOST_TAGS = 6


class Exhausted(Exception):
    """The analysis has used up its steps."""


class Frame(Temporary):
    """One run of a scope. `parent` is set for an inline one, and `namespace` for a class body."""

    __slots__ = ("cells", "consumer", "generator", "namespace", "parent", "result", "scope")

    def __init__(self, scope: LexicalScope, parent: Frame | None = None) -> None:
        self.done = False
        self.scope, self.parent = scope, parent
        self.cells: dict[str, list[Cell]] = {}  # the variables that it shares with closures
        self.namespace: Cell | None = None
        self.result: Temporary = self  # owns what it returns or yields
        self.generator: list[Cell] = []  # the generators whose body it runs
        self.consumer: Callable[[Value], None] | None = None  # runs at each `yield`


class Place:
    """A place of its own at a node, for a rule that makes several objects there."""

    __slots__ = ("col_offset", "lineno", "node")

    def __init__(self, node: Any) -> None:
        self.node, self.lineno, self.col_offset = getattr(node, "node", node), node.lineno, node.col_offset


class Activation:
    """A call in progress."""

    __slots__ = ("caller", "cycle", "function", "is_provisional", "mark", "node", "watchers")

    def __init__(self, function: Cell, node: Any, caller: LexicalScope, store: Store) -> None:
        self.function, self.node, self.caller = function, node, caller
        self.mark, self.watchers = len(store.trail), store.watchers
        self.cycle: Cycle | None = None  # the recursion that starts here
        self.is_provisional = False  # it relies on a recursion that has not settled


def ends_of_turn(exits: Exits) -> list[Delta]:
    """Take out the states in which a loop goes on."""
    return [state for state in (exits.pop("next", None), exits.pop("continue", None)) if state is not None]


class Machine(Reentry):
    def __init__(self, scopes: SnippetScopes, world: World, store: Store, findings: Findings, steps: int) -> None:
        self.scopes, self.world, self.api, self.store, self.findings = scopes, world, world.api, store, findings
        self.preloaded = world.api.names()
        self.steps = steps
        self.more_steps: Callable[[], int] = int  # asked once, when they run out
        self.shallow = False  # calls of the agent's functions are not followed
        self.calls = CallMap()
        self.frame = Frame(scopes.module)
        self.stack: list[Activation] = []
        self.active: dict[Any, Activation] = {}
        self.cycles: dict[LexicalScope, Cycle] = {}  # by each function in them, until they have settled
        self.memos: dict[Any, Any] = {}
        self.vaults: tuple[Any, ...] = ()  # the `map` calls in progress
        self.caught: frozenset[str] = frozenset()  # exception classes that the handlers around here name
        self.busy: frozenset[Any] = frozenset()  # library work that is in progress, and so need not start again
        self.guessing = False  # the arguments in play may never really meet this code
        self.mixed = False  # the receiver of the method call in hand may be of another kind too
        self.may_be_skipped = False  # a test that the analysis cannot decide leads here
        self.may_exit = False  # by a SystemExit that ends the snippet well, with any part of it left undone
        self.has_untold_types = False  # inside `map`, a test of a type has gone both ways for a value of known type
        self.suspicions: dict[Any, tuple[Any, Problem] | None] = {}  # by place. None: the code may work there
        self.repeating = 0  # the loops around here whose turns are analysed as one
        self.copies = 1  # and how many times those that are unrolled repeat this code
        self.open_scopes = 0
        self.entered: set[Origin] = set()  # the scopes that have gone on an ExitStack
        self.originals: dict[object, Cell] = {}  # what the cells of each site are deep copies of
        self.displays: dict[Any, int] = {}  # numbered as they are first met
        self.named: Any = None  # the expression that was last given a name
        self.traces: dict[Any, list[Trace]] = {}
        self.requests: dict[Origin, tuple[Any, str] | None] = {}  # where to report each, until it is entered
        self._cells: dict[Any, Cell] = {}
        self._places: dict[Any, Place] = {}
        self._exits: dict[Way, list[Delta]] = {}
        self.mark = 0  # where the innermost region starts in the trail

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            more, self.more_steps = self.more_steps, int
            self.steps += more()
            if self.steps < 0:
                raise Exhausted

    # The heap

    def allocate(
        self, kind: Kind, node: Any, detail: Detail = None, *, label: Any = None, custom: bool = False
    ) -> Cell:
        site = (node, kind, detail, label, custom, len(self.vaults), self.open_scopes)
        cell = self._cells.get(site)
        if cell is None:
            cell = self._cells[site] = Cell(kind, detail, custom, len(self.vaults), object(), ())
        self.store.set((cell, COUNT), MANY if self.store.peek((cell, COUNT)) else ONE)
        return cell

    def place(self, node: Any, label: Any) -> Place:
        key = (getattr(node, "node", node), label)
        return self._places.get(key) or self._places.setdefault(key, Place(node))

    def make(self, kind: Kind, node: Any, slots: Slots, detail: Detail = None, *, label: Any = None) -> Value:
        cell = self.allocate(kind, node, detail, label=label)
        self.fill(cell, slots)
        return frozenset((cell,))

    def fill(self, cell: Cell, slots: Slots) -> None:
        store, named = self.store, []
        for slot, value in slots.items():
            store.add((cell, slot), value)
            if slot is not ITEMS and slot is not KEYS:
                named.append(slot)
        if named:
            store.extend_shape(cell, named)

    def write(self, cell: Cell, slot: Slot, value: Value) -> None:
        """Replace what a slot holds, if the cell is a single object. Otherwise add to it."""
        store = self.store
        if store.get(cell, COUNT) == ONE:
            store.set((cell, slot), value)
        else:
            store.add((cell, slot), value)
        shape = store.shape(cell)
        if slot not in shape and slot is not ITEMS and slot is not KEYS:
            store.extend_shape(cell, {slot})

    def slots(self, cell: Cell) -> Slots:
        get = self.store.get
        return {slot: get(cell, slot) for slot in (ITEMS, KEYS, *self.store.shape(cell))}

    def retired(self, delta: Delta, tag: Any, *, many: bool = False) -> Delta:
        """A state in which the cells born in it are named after `tag`, the call or loop that they have outlived."""

        def twin(cell: Cell) -> Cell:
            # Inside a recursion, the paths of calls are too many to tell apart.
            tags = (many,) if self.cycles else (*cell.tags[1 - _MOST_TAGS :], tag)
            found = self._cells.get((cell.site, tags))
            if found is None:
                found = self._cells[cell.site, tags] = Cell(
                    cell.kind, cell.detail, cell.custom, cell.vault, cell.site, tags
                )
            return found

        self.spend(len(delta) // 4)
        return self.store.collected(delta, twin, many=many)

    # Control flow

    def jump(self, way: Way) -> None:
        if self.store.live:
            self.may_jump(way)
            self.store.live = False

    def may_jump(self, way: Way) -> None:
        if self.store.live:
            self.spend((len(self.store.trail) - self.mark) // 16)
            self._exits.setdefault(way, []).append(self.store.since(self.mark))

    def region(self, body: Callable[[], object]) -> Exits:
        """Run `body`, put the state back, and return the states in which it can be left."""
        store, outer = self.store, (self._exits, self.mark)
        exits: dict[Way, list[Delta]] = {}
        mark = len(store.trail)
        self._exits, self.mark = exits, mark
        body()
        self.may_jump("next")
        self._exits, self.mark = outer
        store.undo(mark)
        return {way: store.merge(deltas) for way, deltas in exits.items()}

    def resume(self, exits: Exits) -> None:
        store = self.store
        for way, delta in exits.items():
            if way != "next":
                mark = len(store.trail)
                store.apply(delta)
                self.may_jump(way)
                store.undo(mark)
        self.settle([exits["next"]] if "next" in exits else [])

    def settle(self, deltas: list[Delta]) -> None:
        """Go on from the join of the states, if there are any."""
        if deltas:
            self.store.apply(self.store.merge(deltas))
        else:
            self.store.live = False

    def each(self, choices: Collection[T], body: Callable[[T], Value | None]) -> Value:
        """Run `body` for one of the choices, whichever it may be."""
        store = self.store
        if not store.live or not choices:
            return EMPTY
        if len(choices) == 1:
            (choice,) = choices
            return body(choice) or EMPTY
        self.spend(len(choices))
        mark, deltas, result = len(store.trail), [], EMPTY
        may_be_skipped, self.may_be_skipped = self.may_be_skipped, True
        for choice in in_order(choices):
            value = body(choice)
            if store.live:
                deltas.append(store.since(mark))
                result = join(result, value or EMPTY)
            store.undo(mark)
        self.may_be_skipped = may_be_skipped
        self.settle(deltas)
        return result

    def maybe(self, body: Callable[[], Value | None]) -> Value:
        return self.each((True, False), lambda runs: body() if runs else EMPTY)

    def repeat(self, tag: Any, body: Callable[[], object], first_read: int | None = None) -> Exits:
        """Run `body` any number of times. Go on from the head of the loop, and return the other ways out."""
        store = self.store
        while store.live:
            start = len(store.reads) if first_read is None else first_read
            self.repeating += 1
            exits, first_read = self.region(body), None
            self.repeating -= 1
            turns = ends_of_turn(exits)
            turned = self.retired(store.merge(turns), tag, many=True)
            has_others = bool(exits)
            if turns:
                exits["turned"] = turned
            grown: Delta = {}
            for key, value in turned.items():
                old = store.peek(key)
                if not value <= old and (both := join(old, value)) != old:
                    store.set(key, both)
                    grown[key] = both - old
            if not grown:
                return exits
            # Another turn would be the same, unless it reads something that this one did not.
            self.spend((len(store.reads) - start) // 32)
            if not has_others and all(grown[key] <= seen for key, seen in store.reads[start:] if key in grown):
                return exits
        return {}

    def gather(self, tag: Any, body: Callable[[], Value]) -> Value:
        """All that `body` gives when it runs any number of times."""
        results = Temporary()
        self.repeat(tag, lambda: self.store.add((results, ITEMS), body()))
        results.done = True
        return self.store.peek((results, ITEMS))

    def once(self, work: Any, body: Callable[[], Value]) -> Value:
        """Run `body`, unless the same work is in progress further out."""
        outer = self.busy
        if work in outer:
            return EMPTY
        self.busy = outer | {work}
        result = body()
        self.busy = outer
        return result

    def guess(self, body: Callable[[], T]) -> T:
        outer, self.guessing = self.guessing, True
        result = body()
        self.guessing = outer
        return result

    def lookup_may_fail(self) -> None:
        """Called for an item or a key that may be absent, and for all code that has no model."""
        if self.store.watchers:
            self.store.set(FAILED_LOOKUP, PLAIN)

    def is_caught(self, *exceptions: str) -> bool:
        """Whether a handler around here names one of the library's exception classes, given by its last name."""
        return not self.caught.isdisjoint(exceptions)

    # What is found

    def note(self, node: Any, target: Target, args: Args | None = None) -> None:
        if args is not None and args.direct:
            self.calls.direct.setdefault(node, set()).add(target)
        else:
            self.calls.indirect.setdefault(getattr(node, "node", node), set()).add(target)

    def note_open(self, node: Any, args: Args) -> None:
        if args.direct:
            self.calls.open.add(node)

    def refuse(self, node: Any, problem: Problem | None) -> bool:
        if problem and not (
            problem[0] == "unknown-name" and self.is_caught("AttributeError", "ImportError", "NameError")
        ):
            self.report(problem[0], node, problem[1], problem[2])
        return problem is not None

    def report(
        self, code: Code, node: Any, message: str, help: str, *, topic: str = "", grant: Grant | None = None
    ) -> None:
        if self.store.live and not (self.guessing and code in ("unknown-name", "bad-call", "classified")):
            node, chain = self.locate(node)
            self.findings.add(code, node, message + chain, help, topic=topic, grant=grant)

    def suspect(self, node: Any, topic: str, problem: Problem | None) -> None:
        """For what is only reported when certain. Call it at every visit, with None where the code may work.

        A loop's first turn may know less than its last, so the problem is only reported if no visit has cleared it.
        """
        place = (node, topic, *(call.node for call in self.stack))
        if self.guessing or not self.store.live or (problem and place in self.suspicions):
            return
        shown, chain = self.locate(node) if problem else (node, "")
        self.suspicions[place] = problem and (shown, (problem[0], problem[1] + chain, problem[2]))

    def locate(self, node: Any) -> tuple[Any, str]:
        """The node of this snippet to blame, and the calls that lead to the real one."""
        snippet = self.scopes.module.snippet
        here = self.frame.scope.snippet is snippet
        links = []
        for call in reversed(self.stack):
            scope = call.function.scope
            called_here = call.caller.snippet is snippet
            if scope.snippet is not snippet:
                links.append(f"in {scope.title} of an earlier snippet")
            elif here and called_here and (type(scope.node) is ast.FunctionDef or call.node.lineno != node.lineno):
                links.append(f"in {scope.title}, run from line {call.node.lineno}")
            if not here:
                node, here = call.node, called_here
        shown = links if len(links) <= 5 else [*links[:3], "...", links[-1]]
        return node, f" ({'; '.join(shown)})" if shown else ""
