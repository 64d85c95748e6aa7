"""Walking through a value's items: unrolled when they are few and known, and else as a loop."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import comparisons, containers, functions, operators
from tacit.checker.proofs.state import heap, loops, names
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks
from tacit.checker.python.scopes import bound_names

MAX_COPIES = 24

Body = Callable[[Value], None]
Positions = tuple[Callable[[], Term], Callable[[Term], Value]]  # how to get the length, and the item at a position


def _sequence(m: Machine, value: Value, node: ast.AST) -> Positions | None:
    match value:
        case v.Container(term, kind):
            if kind == "list":
                return lambda: heap.stored_length(m, term), lambda position: containers.item_at(m, value, position)
            if kind != "set" and (keys := heap.exact_items(m, value)) is not None:
                return _sequence(m, v.Tuple(keys), node)
            length = heap.stored_length(m, term)
            return lambda: length, lambda _: comparisons.member(m, value, heap.pick(m, heap.contents(m, value)))
        case v.Range(start, stop, step) if not isinstance(step, int):
            count = v.natural()
            return lambda: count, lambda _: _between(m, start, stop, step)
        case v.Tuple() | v.Str() | v.Range():
            length = operators.size(m, value, node)
            return lambda: length, lambda position: containers.item_at(m, value, position)
        case v.Opaque():
            return _unknown_sequence(m, value, node)
        case v.Lazy(_, "view"):
            return _sequence(m, containers.view_items(m, value), node)
        case v.Lazy(term, "enumerate" | "zip" | "reversed" as maker, parts) if (term, s.STARTED) not in m.state.store:
            found = [_sequence(m, part, node) for part in (parts[:1] if maker == "enumerate" else parts)]
            if sources := [each for each in found if each] if all(found) else []:
                m.state.store[term, s.STARTED] = v.FALSE
                size, item = sources[0]
                if maker == "enumerate":
                    return size, lambda position: v.Tuple((v.Int(t.add(position, parts[1].term)), item(position)))
                if maker == "reversed":
                    length = size()
                    return lambda: length, lambda position: item(t.sub(t.add(length, -1), position))
                return lambda: _shortest([each() for each, _ in sources]), lambda at: v.Tuple(
                    tuple(each(at) for _, each in sources)
                )
    return None


def _shortest(lengths: list[Term]) -> Term:
    return t.minimum(lengths[0], _shortest(lengths[1:])) if lengths[1:] else lengths[0]


def _between(m: Machine, start: Term, stop: Term, step: Term) -> Value:
    item = t.variable(t.INT)
    m.assume(
        t.ite(t.lt(0, step), t.and_(t.le(start, item), t.lt(item, stop)), t.and_(t.lt(stop, item), t.le(item, start)))
    )
    return v.Int(item)


def _unknown_sequence(m: Machine, value: v.Opaque, node: ast.AST) -> Positions:
    def size() -> Term:
        callbacks.may_run(m, node)
        callbacks.cover(m, node)
        # An iterator has no length, so it may end sooner than a test of its truth suggests.
        return t.minimum(operators.size(m, value, node), v.natural())

    return size, lambda _: v.opaque()


def iterate(m: Machine, value: Value, body: Body, node: ast.AST) -> None:
    """Run `body` on each item. The state that is left is that of a loop that ran out of items."""
    if m.state.dead:
        return None
    m.may_raise()
    if isinstance(value, v.Either):
        if m.copies * len(v.cases(value)) <= MAX_COPIES:
            with m.using(copies=m.copies * len(v.cases(value))):
                m.each_case(value, lambda case: iterate(m, case, body, node))
            return None
    elif isinstance(value, v.Lazy) and value.maker != "view":
        return _take_all(m, value, body, node)
    elif sequence := _sequence(m, value, node):
        return _walk(m, *sequence, body, node)
    m.release(value)
    return iterate(m, v.opaque(), body, node)


def _take_all(m: Machine, lazy: v.Lazy, body: Body, node: ast.AST) -> None:
    def unless_taken(item: Value) -> None:
        """The loop's own body may take items too, and then any round may be missing."""
        if m.state.store.get((lazy.term, s.STARTED)) == v.FALSE:
            body(item)
        else:
            m.maybe(lambda: body(item))

    if (lazy.term, s.STARTED) in m.state.store:
        if lazy.maker == "chain" and all(map(_can_be_walked_again, lazy.parts)):
            m.state.store[lazy.term, s.STARTED] = v.TRUE
            rest = v.Lazy(t.new_object(), "chain", lazy.parts)  # how many items have been taken is not known
            return _run_lazy(m, v.Lazy(t.new_object(), "some", (rest,)), body, node)
        m.release(lazy)
        return iterate(m, v.opaque(), body, node)
    sequence = _remaining(m, lazy, node) or _sequence(m, lazy, node)
    m.state.store[lazy.term, s.STARTED] = v.FALSE
    return _walk(m, *sequence, unless_taken, node) if sequence else _run_lazy(m, lazy, unless_taken, node)


def _can_be_walked_again(value: Value) -> bool:
    return isinstance(value, v.Container | v.Tuple | v.Range | v.Str)


def new_iterator(m: Machine, source: Value) -> v.Lazy:
    """`iter(source)`. On a sequence it has a known place."""
    lazy = v.Lazy(t.new_object(), "chain", (source,))
    if isinstance(source, v.Tuple | v.Range | v.Str) or (isinstance(source, v.Container) and source.kind == "list"):
        m.state.store[lazy.term, s.TAKEN] = v.Int(0)
    return lazy


def _remaining(m: Machine, lazy: v.Lazy, node: ast.AST) -> Positions | None:
    taken = m.state.store.get((lazy.term, s.TAKEN))
    if (lazy.term, s.STARTED) in m.state.store or not isinstance(taken, v.Int):
        return None
    whole = _sequence(m, lazy.parts[0], node)
    return whole and (
        lambda: t.maximum(t.sub(whole[0](), taken.term), 0),
        lambda position: whole[1](t.add(position, taken.term)),
    )


def take_one(m: Machine, lazy: v.Lazy, otherwise: Callable[[], Value | None], node: ast.AST) -> Value | None:
    """`next`, if the iterator's place is known."""
    if not (rest := _remaining(m, lazy, node)):
        return None

    def advance() -> Value:
        m.state.store[lazy.term, s.TAKEN] = v.Int(t.add(v.as_int(m.state.store[lazy.term, s.TAKEN]) or 0, 1))
        return rest[1](0)

    def end() -> Value | None:
        m.state.store[lazy.term, s.STARTED] = v.TRUE  # it stays empty, though its list may grow
        return otherwise()

    return m.branch(t.lt(0, rest[0]()), advance, end)


def _walk(m: Machine, size: Callable[[], Term], item: Callable[[Term], Value], body: Body, node: ast.AST) -> None:
    done, length = 0, size()

    def turn(value: Value) -> None:
        callbacks.cover(m, node)
        body(value)

    if isinstance(length, int) and m.copies * length <= MAX_COPIES:
        with m.using(copies=m.copies * max(length, 1)):
            while isinstance(now := size(), int) and done < min(now, length) and not m.state.dead:
                turn(item(done))
                done += 1
        if m.state.dead or (isinstance(now, int) and done >= now):
            return

    def run(current: loops.Round) -> None:
        position, now = t.add(current.count, done), size()
        if now == length:
            m.assume(t.le(position, now))
        current.leave_unless(t.lt(position, now))
        m.may_raise()
        turn(item(position))

    loops.repeat(m, node, run)


def _run_lazy(m: Machine, lazy: v.Lazy, body: Body, node: ast.AST) -> None:
    here = m.here()

    def consume(item: Value) -> None:
        with m.using(**here):
            body(item)

    def call(function: Value, *args: Value) -> Value:
        return m.call(function, Arguments(list(args)), node)

    match lazy.maker, lazy.parts:
        case "expression", (expression, frame, source, snippet):
            is_foreign = snippet is not m.snippet
            with m.using(frame=frame, foreign=is_foreign, sites=m.sites or ([node] if is_foreign else [])):
                comprehend(m, expression, source, lambda: consume(m.evaluate(expression.elt)))
        case "generator" | "manager", (function, arguments):
            with m.using(on_yield=consume):
                functions.enter(m, function, arguments, node)
        case "map", (function, source):
            iterate(m, source, lambda item: body(call(function, item)), node)
        case "map", (function, *sources):
            zipped = v.Lazy(t.new_object(), "zip", tuple(sources))
            iterate(m, zipped, lambda item: body(call(function, *getattr(item, "items", ()))), node)
        case "filter", (function, source):

            def keep(item: Value) -> None:
                test = operators.truth(m, item if function == v.NULL else call(function, item), node)
                m.branch(test, lambda: body(item), lambda: None)

            iterate(m, source, keep, node)
        case "chain", sources:
            for source in sources:
                iterate(m, source, body, node)
        case "some", (source,):

            def maybe(item: Value) -> None:
                m.maybe(lambda: body(item))
                stopped.append(m.state.copy())
                stopped[-1].assume(stop := t.variable(t.BOOL))
                m.assume(t.not_(stop))

            with m.collecting() as stopped:
                m.maybe(lambda: iterate(m, source, maybe, node))
            m.state = m.join([*stopped, m.state])
        case "enumerate", (source, start):
            iterate(m, source, lambda item: body(v.Tuple((v.Int(t.add(v.natural(), start.term)), item))), node)
        case _, parts:
            m.release(v.Tuple(parts))
            is_zip = lazy.maker == "zip"
            iterate(m, v.opaque(), lambda x: body(v.Tuple(tuple(v.opaque() for _ in parts)) if is_zip else x), node)


def comprehend(m: Machine, node: Any, source: Value, emit: Callable[[], None]) -> None:
    """Call `emit` wherever the comprehension makes an item."""
    targets = (each for clause in node.generators for each in ast.walk(clause.target))
    frame = s.Frame(m.frame, frozenset(bound_names(targets)))

    def clause(number: int, items: Value) -> None:
        generator = node.generators[number]

        def passed(tests: list[ast.expr]) -> None:
            if tests:
                m.branch(m.test(tests[0]), lambda: passed(tests[1:]), lambda: None)
            elif number + 1 < len(node.generators):
                clause(number + 1, m.evaluate(node.generators[number + 1].iter))
            else:
                emit()

        def body(item: Value) -> None:
            m.assign(generator.target, item)
            passed(generator.ifs)
            names.discard(m, frame, only=generator.target)

        iterate(m, items, body, generator.iter)

    with m.using(frame=frame):
        clause(0, source)


def collect(m: Machine, value: Value, node: ast.AST) -> v.Container:
    """A new list of the items."""
    if isinstance(value, v.Lazy) and value.maker == "view":
        return containers.view_items(m, value)
    if (items := heap.exact_items(m, value)) is not None:
        return heap.new_box(m, "list", v.Contents(items))
    if isinstance(value, v.Container):
        return heap.new_box(m, "list", heap.unordered(heap.contents(m, value)), heap.stored_length(m, value.term))
    if isinstance(value, v.Opaque):
        return heap.new_box(m, "list", v.anything(), _unknown_sequence(m, value, node)[0]())
    box = heap.new_box(m, "list", v.EMPTY)
    iterate(m, value, lambda item: append(m, box, item, node), node)
    return box


def append(m: Machine, box: v.Container, item: Value, node: ast.AST) -> None:
    containers.mutate(m, box, "append", [item], node)


def drain(m: Machine, lazy: v.Lazy, node: ast.AST) -> None:
    """Run any part of an iterator that something else controls, so that its variables may change between items."""

    def body(item: Value) -> None:
        m.release(item)
        heap.forget_reachable(m)
        stopped.append(m.state.copy())

    with m.collecting() as stopped:
        _run_lazy(m, lazy, body, node)
    m.state = m.join([*stopped, m.state])


def unpack(m: Machine, value: Value, count: int, node: ast.AST, star: int | None = None) -> list[Value]:
    if isinstance(value, v.Either):
        found = m.each_case(value, lambda case: v.Tuple(tuple(unpack(m, case, count, node, star))))
        return list(found.items) if isinstance(found, v.Tuple) else [v.opaque() for _ in range(count)]
    if isinstance(value, v.Tuple) and len(value.items) == count and star is None:
        return list(value.items)
    box = collect(m, value, node)
    length = heap.stored_length(m, box.term)
    m.require(t.eq(length, count) if star is None else t.le(count - 1, length))
    if m.state.dead:
        return [v.opaque() for _ in range(count)]
    if star is None:
        return [containers.item_at(m, box, number) for number in range(count)]
    after = count - star - 1
    middle = containers.slice_of(m, box, [v.Int(star), v.Int(-after) if after else v.NULL, v.NULL], node)
    tail = [containers.item_at(m, box, t.add(length, number - after)) for number in range(after)]
    return [*(containers.item_at(m, box, number) for number in range(star)), middle, *tail]


def update(m: Machine, box: v.Container, other: Value, node: ast.AST) -> None:
    """Write the items of another dict, or a series of pairs."""

    def write(pair: Value) -> None:
        key, value = unpack(m, pair, 2, node)
        containers.write(m, box, key, value, node)

    if isinstance(other, v.Container) and heap.is_mapping(other):
        iterate(m, v.Lazy(t.new_object(), "view", (other, v.Str("items"))), write, node)
    elif isinstance(other, v.Container | v.Lazy | v.Tuple):
        iterate(m, other, write, node)
    else:
        containers.mutate(m, box, "update", [other], node)
