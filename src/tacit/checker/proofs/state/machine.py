"""The symbolic machine: the point that analysis has reached, its ways out, and the proofs that it has come to owe."""

from __future__ import annotations

import ast
import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, structs

from tacit.checker.calls import CallMap
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.budget import TooComplex
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.reentry import Reentry
from tacit.checker.proofs.state.store import Frame, Key, Path, State
from tacit.checker.proofs.state.values import Value
from tacit.checker.python.scopes import LexicalScope
from tacit.checker.verdict import World
from tacit.contracts.diagnostics import Code
from tacit.contracts.forecast import Use

MAX_STEPS = 100_000
WHERE, CAPABILITIES = "where", "capabilities"
RAISE, RETURN, BREAK, CONTINUE = "raise", "return", "break", "continue"
RESULT = (-1, "result")  # where a state that is returning keeps its value


class Obligation(Struct, frozen=True, eq=False):
    """`goal` must hold wherever `path` does."""

    code: Code
    site: ast.AST
    path: Path
    goal: Term
    message: str
    help: str | Callable[[], str]
    shown: tuple[tuple[str, Value], ...] = ()  # what a counterexample should mention
    premise: Term = True  # the conversation's flags as they are now
    excuse: Term = False  # if the goal holds given this, the failure is better told by `excused`
    excused: tuple[Code, str, str] | None = None
    only_if_certain: bool = False  # it fails only if the goal is false on every way here


class Session(Struct):
    """What one snippet leaves to the next, beside the variables. Each check works on a copy."""

    shared: dict[Node, None] = {}  # objects that may also be reached through values that the prover has lost
    callbacks: dict[Any, tuple[Value, int]] = {}  # code that may run through such values, each with its trigger
    classes: dict[ast.ClassDef, v.Class] = {}
    refined: dict[tuple[LexicalScope | None, str], v.Function] = {}  # by the variable that `def` binds
    stored_attributes: set[str] = set()  # "*" if a computed name has been assigned
    rebindable: set[str] = set()  # the globals that some function may assign
    verified: dict[Any, None] = {}  # refined functions whose bodies are proved, each with what it read
    background: dict[int, tuple[Term, ...]] = {}
    loops: dict[Node, Any] = {}  # by their markers
    store: dict[Key, Value] = {}
    collected: int = 0  # the size when garbage was last dropped

    @property
    def size(self) -> int:
        return len(self.store) + len(self.background) + len(self.loops)

    def may_be_assigned(self, attribute: str) -> bool:
        return attribute in self.stored_attributes or "*" in self.stored_attributes

    def copy(self) -> Session:
        return Session(*map(copy.copy, structs.astuple(self)))


class Machine(Reentry):
    def __init__(self, world: World, calls: CallMap, session: Session, snippet: ast.Module) -> None:
        self.world, self.calls, self.session, self.snippet = world, calls, session, snippet
        self.state = State(session.store)
        self.state.store.setdefault(s.ERA, v.any_int())
        self.frame = Frame(None, frozenset())
        self.exits: dict[str, list[State]] = {}
        self.obligations: list[Obligation] = []
        self.verifications: list[Obligation] = []  # these stay when a loop's body is analysed again
        self.owing = {WHERE, CAPABILITIES}
        self.premise: Term = True
        self.steps, self.copies = 0, 1  # `copies`: how many times unrolling repeats the present code
        self.statement: ast.AST = snippet
        self.sites: list[ast.AST] = []  # the calls in this snippet that led here
        self.foreign = False  # the code at hand is an earlier snippet's
        self.active: dict[ast.AST, Any] = {}  # functions that are being inlined
        self.defined: dict[ast.AST, v.Function] = {}
        self.verifying: frozenset[ast.AST] = frozenset()
        self.entered: set[ast.AST] = set()
        self.on_yield: Callable[[Value], None] | None = None
        self.on_return: Callable[[Value, ast.AST], None] | None = None
        self.undefined: list[Term] | None = None  # while a predicate is read: the cases in which it would raise
        self.predicate_start = s.ROOT
        self.assume_integers = False
        self.in_callback = False
        self.release_ages: list[int] = []  # the age of each thing that has been released
        self.collectors: list[list[State]] = []
        self.widenings: dict[ast.AST, dict[Key, Any]] = {}  # what each loop changed when it was last analysed
        self.linear_handles: dict[Node, tuple[v.Handle, ast.AST]] = {}  # of linear handles
        self.origins: dict[Term, Use] = {}  # of records
        self.reaches: dict[Any, Any] = {}
        self.left_to_broker: list[Node] = []  # conditions in the contract at hand that no code could prove
        self.exited: list[State] = []  # by `sys.exit`
        self.most_steps = MAX_STEPS
        self.try_entry: State | None = None

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > self.most_steps:
            raise TooComplex

    @contextlib.contextmanager
    def using(self, **fields: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(saved)

    def here(self) -> dict[str, Any]:
        """For `using`: how to come back to this code from inside a generator."""
        names = ("frame", "exits", "statement", "sites", "foreign", "active", "on_yield", "on_return", "owing")
        return {name: getattr(self, name) for name in names}

    @contextlib.contextmanager
    def collecting(self) -> Iterator[list[State]]:
        """A list for states that leave early. A loop that starts over takes back what it has added."""
        self.collectors.append([])
        try:
            yield self.collectors[-1]
        finally:
            self.collectors.pop()

    def assume(self, term: Term) -> None:
        self.state.assume(term)

    def decide(self, term: Term) -> Term:
        return self.state.decide(term)

    def require(self, term: Term) -> None:
        """Python raises unless this holds."""
        if term is True:
            return
        if self.undefined is not None:
            self.undefined.append(t.and_(*self.state.path.since(self.predicate_start), t.not_(term)))
        else:
            self.may_raise()
            self.state.assume(term)

    def may_raise(self) -> None:
        caught = self.exits.get(RAISE)
        if caught is None or self.state.dead:
            return
        if caught and caught[-1].store == self.state.store:
            caught[-1].path = caught[-1].path.shared_with(self.state.path)
        else:
            caught.append(self.state.copy())

    def leave(self, way: str) -> None:
        """Go out by `way`. What follows in the block is not reached."""
        if not self.state.dead and way in self.exits:
            self.exits[way].append(self.state.copy())
        self.state.dead = True

    def _release_in(self, value: Value, state: State) -> None:
        with self.using(state=state):
            self.release(value)

    def join(self, states: list[State]) -> State:
        """Of states in the order in which they split off."""
        live = [state for state in states if not state.dead]
        if not live:
            return State(self.state.store.copy(), self.state.path, dead=True)
        joined = live.pop()
        for state in reversed(live):
            self.step(1 + len(state.store) // 50)
            joined, _ = s.join(state, joined, self._release_in)
        return joined

    def branch(self, test: Term, yes: Callable[[], Value | None], no: Callable[[], Value | None]) -> Value:
        test = self.state.decide(test)
        if not isinstance(test, Node):
            return (yes if test else no)() or v.NULL
        self.step(4 + len(self.state.store) // 25 + min(self.state.path.depth, 300) // 20)
        other = self.state.copy()
        self.assume(test)
        first = yes() or v.NULL
        one, self.state = self.state, other
        self.assume(t.not_(test))
        second = no() or v.NULL
        other = self.state
        self.state, chosen = s.join(one, other, self._release_in)
        if not isinstance(chosen, Node):
            return first if chosen else second
        return s.Joiner(chosen, one, other, self._release_in).values(first, second)

    def maybe(self, action: Callable[[], Value | None]) -> None:
        self.branch(t.variable(t.BOOL), lambda: action() and None, lambda: None)

    def each_case(self, value: Value, action: Callable[[Value], Value | None]) -> Value:
        if isinstance(value, v.Either):
            yes, no = value.yes, value.no
            return self.branch(value.test, lambda: self.each_case(yes, action), lambda: self.each_case(no, action))
        return action(value) or v.NULL

    def narrow(self, value: Value) -> Value:
        """Less the cases that the path rules out."""
        while isinstance(value, v.Either) and not isinstance(test := self.state.decide(value.test), Node):
            value = value.yes if test else value.no
        return value

    def site(self, node: ast.AST) -> ast.AST:
        """Where in this snippet to report something about `node`."""
        return self.sites[-1] if self.foreign and self.sites else node

    def route(self) -> str:
        """How the code at hand was reached, for a diagnostic."""
        if self.foreign:
            name = getattr(next(reversed(self.active), None), "name", "")
            return f", inside {f'{name}()' if name else 'a function'} from an earlier snippet"
        lines = dict.fromkeys(str(getattr(site, "lineno", 1)) for site in reversed(self.sites))
        return f" (reached from line {', '.join(lines)})" if lines else ""

    def owe(self, code: Code, node: ast.AST, goal: Term, message: str, help: Any, **details: Any) -> None:
        if not self.state.dead and (goal := self.state.decide(goal)) is not True:
            path = self.state.path
            self.obligations.append(Obligation(code, self.site(node), path, goal, message, help, **details))

    def refuse(self, code: Code, node: ast.AST, message: str, help: str) -> None:
        """A fault in the text, whatever the values are."""
        if not self.state.dead:
            self.obligations.append(Obligation(code, self.site(node), s.ROOT, False, message, help))
