"""Built-ins and library functions: a model of those that proofs need, and one default for the rest."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

from tacit.checker.proofs import (
    claims,
    containers,
    escape,
    expressions,
    functions,
    heap,
    linear,
    loops,
    objects,
    operators,
    refined,
    syntax,
    text,
)
from tacit.checker.proofs import state as s
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.terms import Term
from tacit.checker.proofs.values import Value

# These neither change nor keep the containers that they are given.
_OBSERVERS = ("json.", "math.", "pprint.", "re.", "statistics.", "textwrap.", "hashlib.", "time.", "os.path.", "shlex.")
_SHAPES: dict[str, Callable[[], Value]] = {
    **dict.fromkeys(("hash", "id", "math.floor", "math.ceil", "math.trunc", "time.time_ns"), v.any_int),
    **dict.fromkeys(
        ("ord", "math.gcd", "math.lcm", "math.isqrt", "math.comb", "zlib.crc32"), lambda: v.Int(v.natural())
    ),
    **dict.fromkeys(("repr", "ascii", "chr", "hex", "bin", "oct", "json.dumps"), lambda: v.any_str(1)),
    **dict.fromkeys(("format", "re.sub", "re.escape", "textwrap.dedent", "textwrap.shorten"), v.any_str),
    **dict.fromkeys(("hasattr", "callable", "issubclass", "math.isclose", "math.isinf"), v.any_bool),
    **dict.fromkeys(("time.time", "time.monotonic", "time.perf_counter"), lambda: v.any_float(may_be_nan=False)),
    "math.factorial": lambda: v.Int(v.natural(1)),
    "type": v.opaque,
    "object.__init__": lambda: v.NULL,
}
_KINDS = {"int": t.IS_INT, "bool": t.IS_INT, "float": t.IS_FLOAT, "str": t.IS_TEXT}


def call(m: Machine, name: str, args: functions.Arguments, node: ast.AST) -> Value:
    if name == "print":
        linear.may_raise_harmlessly(m)
        escape.expose(m, args.together(), node)
        return v.NULL
    m.may_raise()
    if not args.open:
        given = args.positional
        if len(given) == 1 and isinstance(given[0], v.Either):
            return m.each_case(given[0], lambda case: call(m, name, functions.Arguments([case], args.keywords), node))
        found = _scalar(m, name, given, args.keywords, node) or _collection(m, name, given, args.keywords, node)
        if found:
            return found
    return _default(m, name, args, node)


def _default(m: Machine, name: str, args: functions.Arguments, node: ast.AST) -> Value:
    last, given = name.rpartition(".")[2], args.together()
    inert = all(
        isinstance(case, (*v.NUMBERS, v.Str, v.Null, v.Record)) for each in given.items for case in v.cases(each)
    )
    runs_code = any(
        isinstance(case, (*v.CALLABLES, v.Lazy, v.Opaque)) for each in given.items for case in v.cases(each)
    )
    if (name in _SHAPES or name.startswith(_OBSERVERS)) and not runs_code:
        escape.expose(m, given, node)
    elif not inert and not (
        name in ("type", "id", "callable", "repr", "hasattr") and isinstance(given.items[0], v.Handle | v.Function)
    ):
        escape.release(m, given)
        escape.stir(m, node)
    if last in ("setattr", "delattr", "__setattr__"):
        heap.forget_attributes(m, None)
    elif last in syntax.MUTATING_FUNCTIONS | syntax.MUTATING_METHODS and name not in _SHAPES:
        heap.forget_reachable(m)
    m.may_raise()
    if name in _SHAPES:
        return _SHAPES[name]()
    return (
        v.any_float()
        if name.startswith(("math.", "random.uniform", "random.gauss", "statistics.fmean"))
        else v.opaque()
    )


def _scalar(m: Machine, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value | None:
    match name, args:
        case "len", [value]:
            if isinstance(value, v.Opaque) and m.undefined is None:
                m.require(t.le(t.IS_TEXT, t.kind(value.term)))
            return v.Int(operators.size(m, value, node))
        case "bool", [value]:
            return v.Bool(operators.truth(m, value, node))
        case "str", [value]:
            return v.Str(operators.as_text(m, value, node))
        case "isinstance", [value, kind]:
            return v.Bool(is_instance(m, value, kind))
        case "int" | "round" | "math.floor" | "math.ceil" | "math.trunc", [value] if not keywords:
            return _to_int(m, name, value, node)
        case "int", _:
            return v.any_int() if args else v.Int(0)
        case "round", [value, _]:
            return v.any_float() if isinstance(value, v.Real) and value.whole is False else None
        case "float", [value]:
            return _to_float(m, value, node)
        case "math.isnan" | "math.isfinite", [value] if number := operators.as_number(m, value):
            nan = getattr(number, "nan", False)
            return v.Bool(nan if name == "math.isnan" else t.and_(t.not_(nan), t.variable(t.BOOL)))
        case "abs", [value] if number := operators.as_number(m, value):
            term = t.maximum(t.ite(t.le(0, number.term), number.term, t.scale(number.term, -1)), 0)
            if isinstance(number, v.Int):
                return v.Int(term)
            m.require(t.not_(operators.is_none(value)))
            return s.choose(
                m.decide(operators.is_number(value)),
                v.Real(term, number.whole, number.nan),
                operators.not_a_number(),
            )
        case "min" | "max", [_, _, *_] if not keywords:
            return functools.reduce(lambda one, other: _better(m, name, one, other, node), args)
        case "divmod", [left, right]:
            return v.Tuple(tuple(operators.binary(m, op, left, right, node) for op in (ast.FloorDiv(), ast.Mod())))
        case "pow", [left, right]:
            return operators.binary(m, ast.Pow(), left, right, node)
        case "random.random", []:
            fraction = v.any_float(may_be_nan=False)
            m.assume(t.and_(t.le(0, fraction.term), t.lt(fraction.term, 1)))
            return fraction
        case "random.randint", [v.Int(low), v.Int(high)]:
            return _within(m, low, high)
        case "random.randrange" | "secrets.randbelow", [*start, v.Int(stop)] if len(start) < 2:
            return _within(
                m,
                start[0].term if start and isinstance(start[0], v.Int) else 0 if not start else t.variable(t.INT),
                t.add(stop, -1),
            )
        case "random.randint" | "random.randrange" | "random.getrandbits", _:
            return v.any_int()
        case "tacit.Where", [predicate]:
            return refined.make_where(m, predicate, node)
        case "typing.cast", [_, value]:
            return value
        case "typing.NewType", [_, v.Hint() as hint] if refined.mentions_where(hint):
            return None
        case "super", _:
            return _super(m, args)
        case "functools.partial", [callee, *first]:
            return v.Partial(callee, tuple(first), tuple(keywords.items()))
        case "getattr", [value, v.Str(str() as attribute)]:
            return objects.load_attribute(m, value, attribute, node)
        case "dataclasses.field", [] if "default" in keywords and len(keywords) == 1:
            return keywords["default"]
    return None


def _within(m: Machine, low: Term, high: Term) -> v.Int:
    found = v.Int(v.natural(low)) if isinstance(low, int) else v.any_int()
    m.assume(t.and_(t.le(low, found.term), t.le(found.term, high)))
    return found


def _super(m: Machine, args: list[Value]) -> Value | None:
    if len(args) == 2:
        return v.Lazy(t.new_object(), "super", tuple(args)) if isinstance(args[0], v.Class) else None
    frame = m.frame
    while frame.parent and not frame.parent.owner:
        frame = frame.parent
    owner = frame.parent and frame.parent.owner
    return v.Lazy(t.new_object(), "super", (owner, frame.receiver)) if owner and frame.receiver else None


def _better(m: Machine, name: str, one: Value, other: Value, node: ast.AST) -> Value:
    if isinstance(one, v.Int) and isinstance(other, v.Int):
        return v.Int((t.minimum if name == "min" else t.maximum)(one.term, other.term))
    return s.choose(operators.compare(m, ast.Lt() if name == "min" else ast.Gt(), other, one, node), other, one)


def _to_int(m: Machine, name: str, value: Value, node: ast.AST) -> Value:
    if (exact := v.as_int(value)) is not None:
        return v.Int(exact)
    if isinstance(value, v.Str):
        if isinstance(value.term, str) and value.term.strip().removeprefix("-").isdecimal() and len(value.term) < 100:
            return v.Int(int(value.term))
        return v.Int(t.integer(value.term))
    escape.expose(m, value, node)
    result, number = t.variable(t.INT), operators.as_number(m, value)
    if number:
        x = number.term
        floor, ceiling = (
            t.and_(t.le(result, x), t.lt(x, t.add(result, 1))),
            t.and_(t.lt(t.add(result, -1), x), t.le(x, result)),
        )
        near = {"math.floor": floor, "math.ceil": ceiling, "round": t.or_(floor, ceiling)}
        result.axiom = t.implies(operators.is_number(value), near.get(name) or t.ite(t.le(0, x), floor, ceiling))
    return v.Int(
        t.ite(t.eq(t.kind(value.term), t.IS_TEXT), t.integer(value.term), result)
        if isinstance(value, v.Opaque)
        else result
    )


def _to_float(m: Machine, value: Value, node: ast.AST) -> Value:
    if isinstance(known := v.literal(value), str | int | float):
        try:
            return v.constant(float(known))
        except (ValueError, OverflowError):
            return v.any_float()
    if isinstance(value, v.Real) and value.whole is False:
        return value
    escape.expose(m, value, node)
    number = operators.as_number(m, value) if isinstance(value, v.NUMBERS) else None
    return operators.binary(m, ast.Add(), number, v.Real(0), node) if number else v.any_float()


def is_instance(m: Machine, value: Value, kind: Value) -> Term:
    if isinstance(value, v.Either):
        return t.ite(value.test, is_instance(m, value.yes, kind), is_instance(m, value.no, kind))
    if isinstance(kind, v.Tuple | v.Hint):
        parts = kind.items if isinstance(kind, v.Tuple) else kind.parts
        return t.or_(*(is_instance(m, value, part) for part in parts)) if parts else t.variable(t.BOOL)
    if isinstance(kind, v.Null):
        return operators.is_none(value)
    if isinstance(kind, v.Class) and isinstance(value, v.Instance) and kind in value.cls.lineage():
        return True
    name = kind.name if isinstance(kind, v.Library) else ""
    unsure = t.variable(t.BOOL)
    if name not in (*_KINDS, "list", "dict", "set", "tuple"):
        plain = isinstance(kind, v.Class) and not kind.bases and not isinstance(value, v.Opaque)
        return False if plain else unsure
    match value:
        case v.Bool() | v.Int():
            return name == "int" or (name == "bool" and (isinstance(value, v.Bool) or unsure))
        case v.Real(_, whole):
            return (
                whole
                if name == "int"
                else t.and_(name in _KINDS and name != "str", (whole is False and name == "float") or unsure)
            )
        case v.Str() | v.Null() | v.Tuple():
            return name == {v.Str: "str", v.Tuple: "tuple"}.get(type(value))
        case v.Opaque(term):
            if name == "float":
                return t.and_(t.eq(t.kind(term), t.IS_FLOAT), t.flag(t.field(term, name)))
            return t.and_(t.eq(t.kind(term), _KINDS.get(name, t.IS_OTHER)), name in ("int", "str") or unsure)
    return name not in _KINDS and unsure if isinstance(value, v.Box) else unsure


def _collection(m: Machine, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value | None:
    match name, args:
        case "range", [_, *_] if len(args) < 4:
            terms = [_index(m, each) for each in args]
            return v.Range(0, terms[0], 1) if len(terms) == 1 else v.Range(terms[0], terms[1], [*terms, 1][2])
        case "enumerate", [source, *start]:
            first = _index(m, start[0] if start else keywords.get("start", v.Int(0)))
            return v.Lazy(t.new_object(), name, (source, v.Int(first)))
        case ("iter", [_]) | ("itertools.chain", [_, *_]):
            return v.Lazy(t.new_object(), "chain", tuple(args))
        case "itertools.islice", [source, *_]:
            return v.Lazy(t.new_object(), "some", (source,))
        case "heapq.nlargest" | "heapq.nsmallest", [_, source]:
            return _select(m, "random.sample", loops.collect(m, source, node), keywords, node)
        case ("zip" | "reversed", [_, *_]) | ("map" | "filter", [_, _, *_]):
            return v.Lazy(t.new_object(), name, tuple(args))
        case "list" | "tuple" | "set" | "frozenset" | "collections.deque", [] | [_] if not keywords:
            box = loops.collect(m, args[0] if args else v.Tuple(()), node)
            return (
                expressions.as_tuple(m, box)
                if name == "tuple"
                else expressions.as_set(m, box)
                if name.endswith("set")
                else box
            )
        case "dict" | "collections.OrderedDict", [] | [_]:
            box = heap.new_box(m, "dict", v.EMPTY)
            for other in args:
                expressions.update(m, box, other, node)
            for key, value in keywords.items():
                containers.write(m, box, v.Str(key), value, node)
            return box
        case "collections.Counter", [] | [v.Box(_, "list") | v.Lazy() | v.Str()] if not keywords:
            items = loops.collect(m, args[0] if args else v.Tuple(()), node)
            length = heap.stored_length(m, items.term)
            counts = v.Contents(None, (v.like(v.Int(v.natural(1))),))
            return heap.new_box(
                m,
                "counter",
                heap.unordered(heap.contents(m, items)),
                heap.any_length(m, t.minimum(length, 1), length),
                counts,
            )
        case "collections.defaultdict", [v.Library(factory)]:
            made = v.Contents(None, (v.Sample(v.Int(0)),)) if factory == "int" else v.anything()
            return heap.new_box(m, "growing", v.Contents(None, ()), 0, made)
        case "sorted" | "min" | "max" | "random.choice" | "secrets.choice" | "random.sample", [source, *rest] if (
            not rest or "sample" in name
        ):
            return _select(m, name, loops.collect(m, source, node), keywords, node)
        case "next", [v.Lazy() as source, *default] if isinstance(
            getattr(node, "args", [None])[0], ast.GeneratorExp | ast.Call
        ):
            return _first(m, source, lambda item: True, lambda: default[0] if default else m.require(False), node)
        case "sum", [source, *start] if not keywords:
            return _sum(m, loops.collect(m, source, node), start[0] if start else v.Int(0), node)
        case "all" | "any", [source]:
            return _quantify(m, name == "any", source, node)
        case "random.shuffle" | "heapq.heapify", [v.Box() as box]:
            return containers.mutate(m, box, "reverse", [], node)
        case "heapq.heappush" | "bisect.insort", [v.Box() as box, item] if not keywords:
            escape.expose(m, item, node)
            return containers.mutate(m, box, "insert", [item], node)
        case "heapq.heappop", [v.Box() as box]:
            escape.expose(m, box, node)
            return containers.mutate(m, box, "popleft", [], node)
        case "copy.copy", [v.Box() as box]:
            return containers.box_method(m, box, "copy", [], node)
    return None


def _index(m: Machine, value: Value) -> Term:
    if isinstance(value, v.Either):
        return v.as_int(m.each_case(value, lambda case: v.Int(_index(m, case)))) or 0
    number = operators.as_number(m, value)
    if isinstance(number, v.Real):
        m.require(number.whole)
    return operators.whole_part(number) if number else t.variable(t.INT)


def _select(m: Machine, name: str, box: v.Box, keywords: dict[str, Value], node: ast.AST) -> Value:
    """What takes some of the items, in an order that a `key` may decide."""
    key, items = keywords.get("key", v.NULL), containers.exact_items(m, box)
    apply_key(m, box, key, node)
    length, held = heap.stored_length(m, box.term), heap.unordered(heap.contents(m, box))
    if name in ("min", "max") and key == v.NULL and items and len(items) <= 16:
        return functools.reduce(lambda one, other: _better(m, name, one, other, node), items)
    if name in ("sorted", "random.sample"):
        return heap.new_box(m, "list", held, length if name == "sorted" else heap.any_length(m, 0, length))
    return m.branch(t.lt(0, length), lambda: heap.pick(m, held), lambda: keywords.get("default") or m.require(False))


def apply_key(m: Machine, box: Value, key: Value, node: ast.AST) -> None:
    if key == v.NULL:
        escape.expose(m, box, node)
    else:
        loops.iterate(
            m, box, lambda item: escape.expose(m, functions.call(m, key, functions.Arguments([item]), node), node), node
        )


def _sum(m: Machine, box: v.Box, start: Value, node: ast.AST) -> Value:
    held, length = heap.contents(m, box), heap.stored_length(m, box.term)
    if (
        held.exact is not None
        and len(held.exact) <= 32
        and all(isinstance(each, v.Int | v.Bool) for each in held.exact)
    ):
        return functools.reduce(
            lambda total, item: operators.binary(m, ast.Add(), total, item, node), held.exact, start
        )
    shape = v.join_shapes(heap.shape_of_items(held), v.shape_of(start))
    if shape not in v.INTEGER_SHAPES:
        escape.release(m, v.Tuple((box, start)))
        escape.stir(m, node, escape.USE)
        return v.of_shape((v.Real, False, False) if isinstance(shape, tuple) and shape[0] is v.Real else None)
    # Some item is no more than the mean, and some item no less.
    total = t.variable(t.INT)

    def bounded() -> None:
        low, high = (v.as_int(_as_whole(m, heap.pick(m, held))) or 0 for _ in range(2))
        m.assume(t.implies(t.le(0, low), t.le(t.ite(t.le(1, low), t.add(t.add(length, low), -1), 0), total)))
        m.assume(t.implies(t.le(high, 1), t.le(total, t.ite(t.le(high, 0), 0, length))))

    m.branch(t.lt(0, length), bounded, lambda: m.assume(t.eq(total, 0)))
    return operators.binary(m, ast.Add(), start, v.Int(total), node)


def _as_whole(m: Machine, value: Value) -> Value:
    return v.Int(_index(m, value))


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
        loops.iterate(m, source, body, node)
    last = otherwise() or v.NULL
    m.state.store[key] = last
    m.state = m.join([*found, m.state])
    return m.state.store.pop(key, v.NULL)


def _quantify(m: Machine, decisive: bool, source: Value, node: ast.AST) -> Value:
    """`any` when `decisive` is true, else `all`."""

    def decides(item: Value) -> Term:
        true = operators.truth(m, item, node)
        return true if decisive else t.not_(true)

    ran_out = v.Note("")
    outcome = _first(m, source, decides, lambda: ran_out, node)
    exhausted = operators.condition(m, outcome, lambda case: case is ran_out)
    if isinstance(source, v.Lazy) and source.maker == "expression":
        expression, frame, items, _ = source.parts
        clause = expression.generators[0]
        pure = len(expression.generators) == 1 and not any(map(claims.outside_fragment, (expression.elt, *clause.ifs)))
        if pure and isinstance(items, v.Box) and heap.contents(m, items).exact is None:

            def tested() -> Value:
                item = heap.pick(m, heap.contents(m, items))
                with m.using(frame=frame):
                    loops.comprehend(m, expression, v.Tuple((item,)), passed)
                return item

            def passed() -> None:
                m.assume(t.implies(exhausted, t.not_(decides(expressions.evaluate(m, expression.elt)))))

            m.state.store[items.term, s.KEYS] = containers.sampled(m, tested)
    return v.Bool(t.not_(exhausted) if decisive else exhausted)


def call_method(m: Machine, receiver: Value, name: str, args: functions.Arguments, node: ast.AST) -> Value:
    m.may_raise()
    given, found = args.positional, None
    if isinstance(receiver, v.Box | v.Opaque) and name in syntax.MUTATING_METHODS:
        if name == "sort" and isinstance(receiver, v.Box):
            apply_key(m, receiver, args.keywords.get("key", v.NULL), node)
        elif args.keywords or args.open or name == "sort":
            escape.release(m, args.together())
            escape.stir(m, node)
            return containers.mutate(m, receiver, name if name == "sort" else "__init__", [], node)
        if (
            name == "update"
            and isinstance(receiver, v.Box)
            and receiver.kind == "dict"
            and len(given) == 1
            and isinstance(given[0], v.Box)
        ):
            expressions.update(m, receiver, given[0], node)
            return v.NULL
        return containers.mutate(m, receiver, name, given, node)
    if not args.open:
        if isinstance(receiver, v.Box):
            found = containers.box_method(m, receiver, name, given, node)
        elif isinstance(receiver, v.Str | v.Opaque):
            found = text.call_method(m, receiver, name, given, args.keywords, node)
        elif isinstance(receiver, v.Int) and name in ("bit_length", "bit_count"):
            found = v.Int(v.natural())
    if found:
        return found
    escape.release(m, v.Tuple((receiver, args.together())))
    if isinstance(receiver, v.Opaque) and name not in functions.BUILT_IN_METHODS:
        m.state.store[s.ERA] = v.any_int()
        for key in [key for key in m.state.store if key[0] == receiver.term and key[1] not in (s.KEYS, s.VALUES)]:
            escape.release(m, m.state.store.pop(key))
        if name in m.session.stored_attributes or any(name in cls.fields for cls in m.session.classes.values()):
            escape.fall_back(m, node, direct=True)
    escape.stir(m, node)
    m.may_raise()
    return v.opaque()
