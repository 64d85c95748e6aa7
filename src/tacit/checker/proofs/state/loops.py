"""A loop's body is analysed once, from a state that stands for every round."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.invariants import Head, Loop
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import heap, linear, numbers
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.store import Key, State
from tacit.checker.proofs.state.values import Value

_DROPPED = "dropped"


class Round:
    """One analysis of a loop's body. The store is widened where `shapes` says that the body changes it."""

    def __init__(self, m: Machine, shapes: dict[Key, Any], exits: list[State], again: list[State]) -> None:
        self.m, self.shapes, self.exits, self.again = m, shapes, exits, again
        self.start = t.serial()
        self.entry = m.state.copy()
        self.count = v.natural()  # the rounds before this one
        self.widen()
        self.head = m.state.copy()
        self.marker = t.variable(t.BOOL, op="invariant")
        m.state.path = s.Path(self.marker, m.state.path)

    def leave_unless(self, test: Term) -> None:
        leaving = self.m.state.copy()
        leaving.assume(t.not_(test))
        self.exits.append(leaving)
        self.m.assume(test)

    def widen(self) -> None:
        m, store = self.m, self.m.state.store
        for key, shape in self.shapes.items():
            before = store.get(key)
            if shape == _DROPPED:
                store.pop(key, None)
            elif key[0] == s.FLAG and isinstance(before, v.Bool):
                store[key] = v.Bool(t.or_(before.term, t.variable(t.BOOL)))
            elif key[0] == s.CAUSE:
                store[key] = s.choose(t.variable(t.BOOL), before or shape, shape)
            elif isinstance(key[0], Node) and key[1] == s.LENGTH:
                store[key] = v.Int(v.natural())
            elif isinstance(before, v.Contents):
                store[key] = v.Contents(None, (v.Growing(v.join_shapes(shape, heap.shape_of_items(m, before))),))
            else:
                shape = v.join_shapes(shape, self._shape(before, m.state) if before else None)
                self._release(before or v.NULL)
                store[key] = self._fresh(shape)

    def _shape(self, value: Value, state: State) -> Any:
        if isinstance(value, v.Container):
            held = [state.store.get((value.term, slot)) for slot in (s.KEYS, s.VALUES)]
            return (
                v.Container,
                value.kind,
                *(heap.shape_of_items(self.m, each) if isinstance(each, v.Contents) else None for each in held),
            )
        if isinstance(value, v.Either):
            return v.join_shapes(self._shape(value.yes, state), self._shape(value.no, state))
        return v.shape_of(value)

    def _fresh(self, shape: Any) -> Value:
        if isinstance(shape, tuple) and shape[0] is v.Container and len(shape) == 4:
            keys, values = (v.Contents(None, (v.like(v.of_shape(each)),) if each else ()) for each in shape[2:])
            return heap.unknown_box(self.m, shape[1], keys, values)
        return v.of_shape(shape)

    def _release(self, value: Value) -> None:
        for case in v.cases(value):
            if not (isinstance(case, v.Handle) and case.linear):
                self.m.release(case)

    def is_stable(self, back: State) -> bool:
        """Whether the head covers the end of a round. If not, `shapes` grows."""
        before, head = dict(self.shapes), self.head.store
        self.m.step(len(back.store) // 20)
        with self.m.using(state=back):
            for key, value in list(back.store.items()):
                age = key[0].newest if isinstance(key[0], Node) else key[0] if isinstance(key[0], int) else 0
                if age < self.start and value is not head.get(key) and value != head.get(key):
                    self._absorb(key, value, back)
        self.shapes |= {key: _DROPPED for key in head if key not in back.store and isinstance(key[0], Node)}
        return self.shapes == before

    def _absorb(self, key: Key, value: Value, back: State) -> None:
        shapes, before = self.shapes, self.head.store.get(key)
        if key[1] == s.STARTED and isinstance(key[0], Node):
            shapes.setdefault(key, v.Bool)
        elif isinstance(key[0], Node) and before is None:
            # What is first read inside the loop gets a value before it, so that invariants can speak of it.
            self.m.release(value)
            if key[1] == s.LENGTH and key not in shapes:
                shapes[key] = None
        elif key[0] == s.CAUSE:
            shapes.setdefault(key, value)
        elif isinstance(value, v.Contents) and isinstance(before, v.Contents):
            growing = before.samples[0] if key in shapes and before.samples else None
            if not isinstance(growing, v.Growing) or growing.read:
                shapes[key] = v.join_shapes(shapes.get(key), heap.shape_of_items(self.m, value))
        elif shapes.get(key) != _DROPPED:
            self._release(value)
            shapes[key] = v.join_shapes(shapes.get(key), self._shape(value, back))

    def finish(self, back: State) -> None:
        """Record what invariants must be proved from, and say what the growing containers have come to hold."""
        heads = [Head(self.count, 0, t.add(self.count, 1))]
        for key in self.shapes:
            first, now, last = self.entry.store.get(key), self.head.store.get(key), back.store.get(key)
            if isinstance(now, v.Contents) and isinstance(first, v.Contents):
                self._close(now.samples[0], first, last, back)
            elif (
                key[0] == s.FLAG and isinstance(now, v.Bool) and isinstance(first, v.Bool) and isinstance(last, v.Bool)
            ):
                if isinstance(now.term, Node):
                    raised = now.term.args[-1] if now.term.op == "or" else now.term
                    heads.append(Head(raised, False, t.and_(last.term, t.not_(first.term))))
            elif now and last:
                heads += self._heads(now, first, last, back)
        back_path = False if back.dead else back.path.formula()
        self.m.session.loops[self.marker] = Loop(self.marker, self.start, heads, self.entry.path.formula(), back_path)

    def _close(self, growing: Any, first: v.Contents, last: Value | None, back: State) -> None:
        found: list[v.Sample | v.Growing] = [*s.samples(first)]
        known = set(s.flattened(found))
        added = s.flattened(s.samples(last)) if isinstance(last, v.Contents) and not back.dead else ()
        with self.m.using(state=back):
            for sample in [each for each in added if each is not growing and each not in known]:
                if isinstance(sample, v.Sample):
                    value = heap.outliving(self.m, sample.value, self.start)
                    found.append(
                        heap.detached(value, sample.path or back.path, (*sample.born, range(self.start, t.serial())))
                    )
                else:
                    # Another container's items, which this loop is still adding to.
                    sample.read = True
                    found.append(v.like(v.of_shape(sample.shape)))
        growing.samples = tuple(found)

    def _heads(self, now: Value, first: Value | None, last: Value, back: State) -> list[Head]:
        if isinstance(now, v.Tuple) and isinstance(last, v.Tuple) and isinstance(first, v.Tuple | None):
            firsts = first.items if first else [None] * len(now.items)
            return [
                head for parts in zip(now.items, firsts, last.items, strict=True) for head in self._heads(*parts, back)
            ]
        if not isinstance(now, v.Int | v.Bool | v.Real | v.Str | v.Opaque | v.Record | v.Container):
            return []
        term: Any = self._measure(now, now, self.head)
        is_identity = isinstance(now, v.Str | v.Opaque | v.Record)
        entry = None if first is None else self._measure(now, first, self.entry)
        return [Head(term, entry, self._measure(now, last, back), is_identity)]

    def _measure(self, model: Value, value: Value, state: State) -> Term:
        """The one term of `value` that corresponds to the variable in `model`."""
        if isinstance(value, v.Either):
            return t.ite(value.test, self._measure(model, value.yes, state), self._measure(model, value.no, state))
        with self.m.using(state=state):
            if isinstance(model, v.Container) and isinstance(value, v.Container):
                return heap.stored_length(self.m, value.term)
            if isinstance(model, v.Int | v.Real):
                return (numbers.as_number(self.m, value) or v.any_int()).term
            if type(model) is type(value) and isinstance(value, v.Bool | v.Str):
                return value.term
            return heap.identity(self.m, value)


def repeat(m: Machine, node: ast.AST | None, run: Callable[[Round], None]) -> None:
    """`run` analyses one round, and says through the Round where the loop ends."""
    entry = m.state
    known = m.widenings.get(node, {}) if node else {}
    shapes = {key: shape for key, shape in known.items() if key in entry.store or key[0] == m.frame.number}
    while True:
        marks: list[tuple[list[Any], int]] = [(found, len(found)) for found in m.collectors]
        marks.append((m.obligations, len(m.obligations)))
        released = len(m.release_ages)
        for key in [key for key, shape in shapes.items() if key[1] == s.LENGTH and shape is None]:
            entry.store.setdefault(key, v.Int(v.natural()))
            del shapes[key]
        m.state = entry.copy()
        with m.collecting() as exits, m.collecting() as again:
            current = Round(m, shapes, exits, again)
            run(current)
        back = m.state = m.join([*again, m.state])
        if (back.dead or current.is_stable(back)) and all(age >= current.start for age in m.release_ages[released:]):
            break
        for found, count in marks:
            del found[count:]
    linear.settle(m, current.start)
    current.finish(back)
    if node:
        m.widenings[node] = shapes
    m.state = m.join(exits)


def any_number_of_times(m: Machine, action: Callable[[], None]) -> None:
    def run(current: Round) -> None:
        current.leave_unless(t.variable(t.BOOL))
        action()

    repeat(m, None, run)
