"""Built-ins and library functions: a model of those that proofs need, and one default for the rest."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable

from tacit.checker.proofs import (
    aggregates,
    arithmetic,
    containers,
    escape,
    expressions,
    functions,
    heap,
    linear,
    objects,
    operators,
    refined,
    syntax,
    text,
    typehints,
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
_REPEATABLE = ("sum", "min", "max", "set", "all", "any")
_ROUNDINGS: dict[str, Callable[[float], int]] = {"round": round, "math.floor": math.floor, "math.ceil": math.ceil}
_EAGER_METHODS = ("map", "flat_map", "sort", "sub", "subn", "apply")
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
        found = _scalar(m, name, given, args.keywords, node) or aggregates.collection(
            m, name, given, args.keywords, node
        )
        if found and name in _REPEATABLE and given and not args.keywords.keys() - {"default"}:
            found = heap.same_again(m, given[0], (v.Str(name), *given[1:], *args.keywords.values()), found)
            if name in ("min", "max") and isinstance(given[0], v.Box):
                _order_extremes(m, given[0])
        if found:
            return found
    return _default(m, name, args, node)


def _order_extremes(m: Machine, box: v.Box) -> None:
    low, high = (m.state.store.get((box.term, (s.ITEM, v.Tuple((v.Str(name),))))) for name in ("min", "max"))
    if isinstance(low, v.Int) and isinstance(high, v.Int):
        m.assume(t.le(low.term, high.term))


def _default(m: Machine, name: str, args: functions.Arguments, node: ast.AST) -> Value:
    if name.startswith(("re.", "json.")):
        args = escape.call_back(m, args, node)
    elif name in ("operator.methodcaller", "operator.attrgetter"):
        for each in args.positional[:1]:
            for _, method in objects.methods_named(m, str(v.literal(each))):
                escape.release(m, method)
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
        case "round", [value, digits]:
            if isinstance(known := v.literal(value), float) and (places := v.literal(digits)) in range(16):
                return v.constant(round(known, int(places)))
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
                arithmetic.not_a_number(),
            )
        case "min" | "max", [_, _, *_] if not keywords:
            return functools.reduce(lambda one, other: better(m, name, one, other, node), args)
        case "divmod", [left, right]:
            return v.Tuple(tuple(arithmetic.binary(m, op, left, right, node) for op in (ast.FloorDiv(), ast.Mod())))
        case "pow", [left, right]:
            return arithmetic.binary(m, ast.Pow(), left, right, node)
        case "math.gcd", [v.Int(a), v.Int(b)]:
            divisor = v.natural()
            m.assume(t.eq(t.eq(divisor, 0), t.and_(t.eq(a, 0), t.eq(b, 0))))
            return v.Int(divisor)
        case "math.sqrt", [v.Int(term)]:
            root = v.any_float(may_be_nan=False)
            m.require(t.le(0, term))
            m.assume(t.and_(t.le(t.minimum(term, 1), root.term), t.le(root.term, term)))
            return root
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
            return typehints.make_where(m, predicate, node)
        case "typing.cast", [_, value]:
            return value
        case "typing.NewType", [_, v.Hint() as hint] if typehints.mentions_where(hint):
            return None
        case "type", [v.Instance(_, cls)] if refined.has_precondition(m, cls.find("__init__") or cls):
            return cls
        case "super", _:
            return _super(m, args)
        case "functools.partial", [callee, *first]:
            return v.Partial(callee, tuple(first), tuple(keywords.items()))
        case "getattr", [value, v.Str(str() as attribute)]:
            return objects.load_attribute(m, value, attribute, node)
        case "contextlib.closing", [v.Handle(_, owner, _, True) as handle]:
            close = m.world.api.handles[owner].operations.get("close")
            return handle if close and close.ends and not close.requires else None
        case "dataclasses.replace" | "copy.replace", [original]:
            return objects.replace(m, original, keywords, node)
        case "dataclasses.field", [] if "default" in keywords:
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


def better(m: Machine, name: str, one: Value, other: Value, node: ast.AST) -> Value:
    if isinstance(one, v.Int) and isinstance(other, v.Int):
        return v.Int((t.minimum if name == "min" else t.maximum)(one.term, other.term))
    return s.choose(operators.compare(m, ast.Lt() if name == "min" else ast.Gt(), other, one, node), other, one)


def _to_int(m: Machine, name: str, value: Value, node: ast.AST) -> Value:
    if (exact := v.as_int(value)) is not None:
        return v.Int(exact)
    if isinstance(known := v.literal(value), float):
        return v.constant(_ROUNDINGS.get(name, int)(known))
    if isinstance(value, v.Str):
        if isinstance(value.term, str) and value.term.strip().removeprefix("-").isdecimal() and len(value.term) < 100:
            return v.Int(int(value.term))
        return v.Int(t.integer(value.term))
    escape.expose(m, value, node)
    number = operators.as_number(m, value)
    if number is None:
        return v.any_int()
    result, x = t.Node("whole", (name, number.term), t.INT), number.term
    floor = t.and_(t.le(result, x), t.lt(x, t.add(result, 1)))
    ceiling = t.and_(t.lt(t.add(result, -1), x), t.le(x, result))
    near = {"math.floor": floor, "math.ceil": ceiling, "round": t.or_(floor, ceiling)}
    m.assume(near.get(name) or t.ite(t.le(0, x), floor, ceiling))
    if isinstance(value, v.Opaque):
        return v.Int(t.ite(m.decide(operators.is_number(value)), result, t.integer(value.term)))
    return v.Int(result)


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
    return arithmetic.binary(m, ast.Add(), number, v.Real(0), node) if number else v.any_float()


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


def call_method(m: Machine, receiver: Value, name: str, args: functions.Arguments, node: ast.AST) -> Value:
    m.may_raise()
    if isinstance(receiver, v.Opaque) and name in _EAGER_METHODS:
        args = escape.call_back(m, args, node)
    given, found = args.positional, None
    if isinstance(receiver, v.Box | v.Opaque) and name in syntax.MUTATING_METHODS:
        if name == "sort" and isinstance(receiver, v.Box):
            aggregates.apply_key(m, receiver, args.keywords.get("key", v.NULL), node)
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
        elif isinstance(receiver, v.Opaque) and name == "get" and 0 < len(given) < 3 and not args.keywords:
            found = containers.get(m, receiver, given, node)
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
