"""Built-ins and library functions that make, walk or fold a collection."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import arithmetic, comparisons, containers, iteration, operators
from tacit.checker.proofs.predicates import claims
from tacit.checker.proofs.state import heap, numbers
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks, releasing


def collection(m: Machine, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value | None:
    for each in args:
        if isinstance(each, v.Instance) and name in ("range", "enumerate", "reversed", "zip", "iter", "map", "filter"):
            callbacks.looked_at(m, each, node)
    match name, args:
        case "range", [_, *_] if len(args) < 4:
            terms = [_index(m, each) for each in args]
            return v.Range(0, terms[0], 1) if len(terms) == 1 else v.Range(terms[0], terms[1], [*terms, 1][2])
        case "enumerate", [source, *start]:
            first = _index(m, start[0] if start else keywords.get("start", v.Int(0)))
            return v.Lazy(t.new_object(), name, (source, v.Int(first)))
        case "iter", [source]:
            return iteration.new_iterator(m, source)
        case "itertools.chain", [_, *_]:
            return v.Lazy(t.new_object(), "chain", tuple(args))
        case "itertools.islice", [source, *_]:
            return v.Lazy(t.new_object(), "some", (source,))
        case "itertools.count", [] | [v.Int()] if not keywords:
            return iteration.new_iterator(m, v.Range(_index(m, args[0]) if args else 0, t.variable(t.INT), 1))
        case "itertools.product", [_, *_] if not keywords:
            return _tuples(m, [m.collect(source, node) for source in args])
        case "itertools.combinations" | "itertools.permutations", [source, v.Int(int() as size)] if 0 < size < 4:
            return _tuples(m, [m.collect(source, node)] * size)
        case "bisect.bisect" | "bisect.bisect_left" | "bisect.bisect_right", [v.Container() as box, item] if (
            not keywords
        ):
            callbacks.looked_at(m, v.Tuple((heap.contents(m, box), item)), node)
            return v.Int(heap.any_length(m, 0, heap.stored_length(m, box.term)))
        case "heapq.nlargest" | "heapq.nsmallest", [_, source]:
            return _select(m, "random.sample", m.collect(source, node), keywords, node)
        case ("zip" | "reversed", [_, *_]) | ("map" | "filter", [_, _, *_]):
            return v.Lazy(t.new_object(), name, tuple(args))
        case "list" | "tuple" | "set" | "frozenset" | "collections.deque", [] | [_] if not keywords:
            box = m.collect(args[0] if args else v.Tuple(()), node)
            if name.endswith("set"):
                return v.Container(containers.as_set(m, box).term, "set", frozen=name == "frozenset")
            return containers.as_tuple(m, box) if name == "tuple" else box
        case "dict" | "collections.OrderedDict", [] | [_]:
            box = heap.new_box(m, "dict", v.EMPTY)
            for other in args:
                iteration.update(m, box, other, node)
            for key, value in keywords.items():
                containers.write(m, box, v.Str(key), value, node)
            return box
        case "collections.Counter", [] | [v.Container(_, "list") | v.Lazy() | v.Str()] if not keywords:
            items = m.collect(args[0] if args else v.Tuple(()), node)
            callbacks.looked_at(m, items, node)
            length = heap.stored_length(m, items.term)
            counts = v.Contents(None, (v.like(v.Int(v.natural(1))),))
            distinct = heap.any_length(m, t.minimum(length, 1), length)
            return heap.new_box(m, "counter", heap.unordered(heap.contents(m, items)), distinct, counts)
        case "collections.defaultdict", [v.Library(factory)]:
            made = v.Contents(None, (v.Sample(v.Int(0)),)) if factory == "int" else v.anything()
            return heap.new_box(m, "growing", v.Contents(None, ()), 0, made)
        case "sorted" | "min" | "max" | "random.choice" | "secrets.choice" | "random.sample", [source, *rest] if (
            not rest or "sample" in name
        ):
            return _select(m, name, m.collect(source, node), keywords, node)
        case "next", [v.Lazy() as source, *default]:
            end = (lambda: default[0]) if default else functools.partial(m.require, False)
            return iteration.take_one(m, source, end, node) or _first(m, source, lambda _: True, end, node)
        case "sum", [source, *start] if not keywords:
            return _sum(m, m.collect(source, node), start[0] if start else v.Int(0), node)
        case "functools.reduce", [function, source, *start]:
            return _reduce(m, function, source, start, node)
        case "all" | "any", [source]:
            return _quantify(m, name == "any", source, node)
        case "random.shuffle" | "heapq.heapify", [v.Container() as box]:
            callbacks.looked_at(m, heap.contents(m, box), node)
            return containers.mutate(m, box, "reverse", [], node)
        case "heapq.heappush" | "bisect.insort", [v.Container() as box, item] if not keywords:
            callbacks.looked_at(m, item, node)
            return containers.mutate(m, box, "insert", [item], node)
        case "heapq.heappop", [v.Container() as box]:
            callbacks.looked_at(m, box, node)
            return containers.mutate(m, box, "popleft", [], node)
        case "copy.copy", [v.Container() as box]:
            return containers.copy_of(m, box)
    return None


def _tuples(m: Machine, sources: list[v.Container]) -> Value:
    """Any number of tuples, with an item of each source."""
    made = heap.sampled(m, lambda: v.Tuple(tuple(heap.pick(m, heap.contents(m, each)) for each in sources)))
    return v.Lazy(t.new_object(), "chain", (heap.new_box(m, "list", made),))


def _index(m: Machine, value: Value) -> Term:
    if isinstance(value, v.Either):
        return v.as_int(m.each_case(value, lambda case: v.Int(_index(m, case)))) or 0
    number = numbers.as_number(m, value)
    if isinstance(number, v.Real):
        m.require(number.whole)
    return numbers.whole_part(number) if number else t.variable(t.INT)


def _select(m: Machine, name: str, box: v.Container, keywords: dict[str, Value], node: ast.AST) -> Value:
    """What takes some of the items, in an order that a `key` may decide."""
    key, items = keywords.get("key", v.NULL), heap.exact_items(m, box)
    apply_key(m, box, key, node)
    length, held = heap.stored_length(m, box.term), heap.unordered(heap.contents(m, box))
    if name in ("min", "max") and key == v.NULL and items and len(items) <= 16:
        return functools.reduce(lambda one, other: least_or_greatest(m, name, one, other, node), items)
    if name == "sorted" and not keywords and items and list(map(type, items)) == [v.Int, v.Int]:
        return heap.new_box(
            m, "list", v.Contents(tuple(least_or_greatest(m, end, items[0], items[1], node) for end in ("min", "max")))
        )
    if name in ("sorted", "random.sample"):
        return heap.new_box(m, "list", held, length if name == "sorted" else heap.any_length(m, 0, length))
    if "default" not in keywords:
        m.require(t.lt(0, length))
    return m.branch(t.lt(0, length), lambda: heap.pick(m, held), lambda: keywords.get("default"))


def apply_key(m: Machine, box: Value, key: Value, node: ast.AST) -> None:
    if key == v.NULL:
        callbacks.looked_at(m, box, node)
    else:
        m.iterate(box, lambda item: callbacks.looked_at(m, m.call(key, Arguments([item]), node), node), node)


def _sum(m: Machine, box: v.Container, start: Value, node: ast.AST) -> Value:
    held, length = heap.contents(m, box), heap.stored_length(m, box.term)
    if (
        held.exact is not None
        and len(held.exact) <= 32
        and all(isinstance(each, v.Int | v.Bool) for each in held.exact)
    ):
        return functools.reduce(
            lambda total, item: arithmetic.binary(m, ast.Add(), total, item, node), held.exact, start
        )
    shape = v.join_shapes(heap.shape_of_items(m, held), v.shape_of(start))
    if shape not in v.INTEGER_SHAPES:
        m.release(v.Tuple((box, start)))
        callbacks.may_run(m, node, releasing.USE)
        return v.of_shape((v.Real, False, False) if isinstance(shape, tuple) and shape[0] is v.Real else None)
    # Some item is no more than the mean, and some item no less.
    total = t.variable(t.INT)

    def bounded() -> None:
        low, high = (_index(m, heap.pick(m, held)) for _ in range(2))
        m.assume(t.implies(t.le(0, low), t.le(t.ite(t.le(1, low), t.add(t.add(length, low), -1), 0), total)))
        m.assume(t.implies(t.le(high, 1), t.le(total, t.ite(t.le(high, 0), 0, length))))

    m.branch(t.lt(0, length), bounded, lambda: m.assume(t.eq(total, 0)))
    return arithmetic.binary(m, ast.Add(), start, v.Int(total), node)


def _reduce(m: Machine, function: Value, source: Value, start: list[Value], node: ast.AST) -> Value:
    key, items = (t.serial(), "so far"), m.collect(source, node)
    first = start[0] if start else containers.read(m, items, v.Int(0), node)
    rest = items if start else containers.slice_of(m, items, [v.Int(1), v.NULL, v.NULL], node)

    def fold(item: Value) -> None:
        found = m.call(function, Arguments([m.state.store[key], item]), node)
        m.state.store[key] = found

    m.state.store[key] = first
    m.iterate(rest, fold, node)
    return m.state.store.pop(key, v.NULL)


def _first(
    m: Machine, source: Value, wanted: Callable[[Value], Term], otherwise: Callable[[], Any], node: ast.AST
) -> Value:
    """The first item that is wanted. No later one is made."""
    key = (t.serial(), "found")

    def body(item: Value) -> None:
        def stop() -> None:
            found.append(m.state.copy())
            found[-1].store[key] = item
            m.state.dead = True

        m.branch(wanted(item), stop, lambda: None)

    with m.collecting() as found:
        m.iterate(source, body, node)
    last = otherwise() or v.NULL
    m.state.store[key] = last
    m.state = m.join([*found, m.state])
    return m.state.store.pop(key, v.NULL)


def _quantify(m: Machine, decisive: bool, source: Value, node: ast.AST) -> Value:
    """`any` when `decisive` is true, else `all`."""

    def decides(item: Value) -> Term:
        true = operators.truth(m, item, node)
        return true if decisive else t.not_(true)

    if isinstance(source, v.Lazy) and source.maker == "expression" and isinstance(source.parts[2], v.Either):
        term, (expression, frame, items, snippet) = source.term, source.parts
        return m.each_case(
            items,
            lambda case: _quantify(m, decisive, v.Lazy(term, "expression", (expression, frame, case, snippet)), node),
        )
    ran_out = v.Note("")
    outcome = _first(m, source, decides, lambda: ran_out, node)
    exhausted = operators.condition(m, outcome, lambda case: case is ran_out)
    if isinstance(source, v.Lazy) and source.maker == "expression":
        expression, frame, items, _ = source.parts
        clause = expression.generators[0]
        with m.using(frame=frame):
            faults = [claims.outside_fragment(m, part) for part in (expression.elt, *clause.ifs)]
        pure = len(expression.generators) == 1 and not any(faults)
        if pure and isinstance(items, v.Container) and heap.contents(m, items).exact is None:

            def tested() -> Value:
                item = heap.pick(m, heap.contents(m, items))
                with m.using(frame=frame):
                    iteration.comprehend(m, expression, v.Tuple((item,)), passed)
                return item

            def passed() -> None:
                m.assume(t.implies(exhausted, t.not_(decides(m.evaluate(expression.elt)))))

            m.state.store[items.term, s.KEYS] = heap.sampled(m, tested)
    return v.Bool(t.not_(exhausted) if decisive else exhausted)


def least_or_greatest(m: Machine, name: str, one: Value, other: Value, node: ast.AST) -> Value:
    if isinstance(one, v.Int) and isinstance(other, v.Int):
        return v.Int((t.minimum if name == "min" else t.maximum)(one.term, other.term))
    return s.choose(comparisons.compare(m, ast.Lt() if name == "min" else ast.Gt(), other, one, node), other, one)
