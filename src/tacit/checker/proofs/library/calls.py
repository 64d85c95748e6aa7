"""Built-ins and library functions: a model of those that proofs need, and one default for the rest."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tacit.checker.proofs.library import aggregates, numeric, paths, text
from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import containers, functions, iteration, operators
from tacit.checker.proofs.obligations import refined
from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import classes, heap, linear, numbers, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import RAISE, Machine
from tacit.checker.proofs.state.values import Arguments, Value
from tacit.checker.proofs.unfollowed import callbacks
from tacit.checker.python import mutation
from tacit.checker.python.special_methods import is_special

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
_FLOATS = ("math.", "random.uniform", "random.gauss", "statistics.fmean")
_REPEATABLE = ("sum", "min", "max", "set", "all", "any")
_EAGER_METHODS = ("map", "flat_map", "sort", "sub", "subn", "apply")
_KINDS = {"int": t.IS_INT, "bool": t.IS_INT, "float": t.IS_FLOAT, "str": t.IS_TEXT}


def call(m: Machine, name: str, args: Arguments, node: ast.AST) -> Value:
    if name == "print":
        linear.may_raise_harmlessly(m)
        callbacks.looked_at(m, args.together(), node)
        return v.NULL
    m.may_raise()
    if name in ("sys.exit", "SystemExit") and not any(_is_failure(each) for each in args.positional):
        m.exited.append(m.state.copy())  # the snippet may end well here, and its session go on
    if name == "sys.exit":
        m.leave(RAISE)
        return v.NULL
    if not args.open:
        given = args.positional
        if len(given) == 1 and isinstance(given[0], v.Either):
            return m.each_case(given[0], lambda case: call(m, name, Arguments([case], args.keywords), node))
        found = (
            _about_objects(m, name, given, args.keywords, node)
            or numeric.call(m, name, given, args.keywords, node)
            or paths.call(m, name, given)
            or aggregates.collection(m, name, given, args.keywords, node)
        )
        if found and name in _REPEATABLE and given and not args.keywords.keys() - {"default"}:
            found = heap.remembered_answer(m, given[0], (v.Str(name), *given[1:], *args.keywords.values()), found)
            if name in ("min", "max") and isinstance(given[0], v.Container):
                _order_extremes(m, given[0])
        if found:
            return found
    return _default(m, name, args, node)


def _is_failure(status: Value) -> bool:
    return isinstance(status, v.Str) or v.literal(status) not in (v.NOT_CONSTANT, None, 0)


def _order_extremes(m: Machine, box: v.Container) -> None:
    low, high = (m.state.store.get((box.term, (s.ITEM, v.Tuple((v.Str(name),))))) for name in ("min", "max"))
    if isinstance(low, v.Int) and isinstance(high, v.Int):
        m.assume(t.le(low.term, high.term))


def _default(m: Machine, name: str, args: Arguments, node: ast.AST) -> Value:
    if name.startswith(("re.", "json.")):
        args = callbacks.call_back(m, args, node)
    elif name in ("operator.methodcaller", "operator.attrgetter", "getattr"):
        _release_members(m, args.positional[name == "getattr" :][:1])
    last, given = name.rpartition(".")[2], args.together()
    cases = [case for each in given.items for case in v.cases(each)]
    inert = all(isinstance(case, v.Atomic) for case in cases)
    runs_code = any(isinstance(case, v.Callee | v.Lazy | v.Opaque) for case in cases)
    if (name in _SHAPES or name.startswith(_OBSERVERS)) and not runs_code:
        callbacks.looked_at(m, given, node)
    elif not inert and not (
        name in ("type", "id", "callable", "repr", "hasattr") and isinstance(given.items[0], v.Handle | v.Function)
    ):
        m.release(given)
        callbacks.may_run(m, node)
    if last in ("setattr", "delattr", "__setattr__"):
        heap.forget_attributes(m, None)
    elif summaries.is_mutator(name) and name not in _SHAPES:
        heap.forget_reachable(m)
    m.may_raise()
    if name in _SHAPES:
        return _SHAPES[name]()
    return v.any_float() if name.startswith(_FLOATS) else v.opaque()


def _release_members(m: Machine, names: list[Value]) -> None:
    """The methods that one of the names may be. A computed name may be any that it starts like."""
    for name in names or [v.opaque()]:
        known, start = v.literal(name), t.known_start(name.term) if isinstance(name, v.Str) else ""
        for cls in list(m.session.classes.values()):
            for member, value in cls.members.items():
                may_be = member.startswith(start) and not is_special(member)
                if member in known.split(".") if isinstance(known, str) else may_be:
                    m.release(value)


def _about_objects(m: Machine, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value | None:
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
        case "tacit.Where", [predicate]:
            return typehints.make_where(m, predicate, node)
        case "typing.cast", [_, value]:
            return value
        case "typing.NewType", [_, v.Hint() as hint] if typehints.mentions_where(hint):
            return None
        case "type", [v.Instance(_, cls)] if typehints.has_precondition(m, cls.find("__init__") or cls):
            return cls
        case "super", _:
            return _super(m, args)
        case "functools.partial", [callee, *first]:
            return v.Partial(callee, tuple(first), tuple(keywords.items()))
        case "getattr", [value, v.Str(str() as attribute)]:
            return m.get_attribute(value, attribute, node)
        case "contextlib.closing", [v.Handle(_, owner, _, True) as handle]:
            close = m.world.api.handles[owner].operations.get("close")
            return handle if close and close.ends and not close.requires else None
        case "dataclasses.replace" | "copy.replace", [original]:
            return _replace(m, original, keywords, node)
        case "dataclasses.field", [] if "default" in keywords:
            return keywords["default"]
    return None


def _super(m: Machine, args: list[Value]) -> Value | None:
    if len(args) == 2:
        return v.Lazy(t.new_object(), "super", tuple(args)) if isinstance(args[0], v.Class) else None
    frame = m.frame
    while frame.parent and not frame.parent.owner:
        frame = frame.parent
    owner = frame.parent and frame.parent.owner
    return v.Lazy(t.new_object(), "super", (owner, frame.receiver)) if owner and frame.receiver else None


def is_instance(m: Machine, value: Value, kind: Value) -> Term:
    if isinstance(value, v.Either):
        return t.ite(value.test, is_instance(m, value.yes, kind), is_instance(m, value.no, kind))
    if isinstance(kind, v.Tuple | v.Hint):
        parts = kind.items if isinstance(kind, v.Tuple) else kind.parts
        return t.or_(*(is_instance(m, value, part) for part in parts)) if parts else t.variable(t.BOOL)
    if isinstance(kind, v.Null):
        return numbers.is_none(value)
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
    return name not in _KINDS and unsure if isinstance(value, v.Container) else unsure


def call_method(m: Machine, receiver: Value, name: str, args: Arguments, node: ast.AST) -> Value:
    m.may_raise()
    if isinstance(receiver, v.Opaque) and name in _EAGER_METHODS:
        args = callbacks.call_back(m, args, node)
    given, found = args.positional, None
    if isinstance(receiver, v.Container | v.Opaque) and name in mutation.CONTAINER_METHODS:
        if name == "sort" and isinstance(receiver, v.Container):
            aggregates.apply_key(m, receiver, args.keywords.get("key", v.NULL), node)
        elif args.keywords or args.open or name == "sort":
            m.release(args.together())
            callbacks.may_run(m, node)
            return containers.mutate(m, receiver, name if name == "sort" else "__init__", [], node)
        match receiver, name, given:
            case v.Container(_, "dict") as box, "update", [v.Container() as other]:
                iteration.update(m, box, other, node)
                return v.NULL
        return containers.mutate(m, receiver, name, given, node)
    if not args.open:
        if isinstance(receiver, v.Container):
            found = containers.box_method(m, receiver, name, given, node)
        elif isinstance(receiver, v.Opaque) and name == "get" and 0 < len(given) < 3 and not args.keywords:
            found = containers.get(m, receiver, given, node)
        elif isinstance(receiver, v.Str | v.Opaque):
            found = text.call_method(m, receiver, name, given, args.keywords, node)
        elif isinstance(receiver, v.Location) and not args.keywords:
            found = paths.call_method(receiver, name, given)
        elif isinstance(receiver, v.Int) and name in ("bit_length", "bit_count"):
            found = v.Int(v.natural())
    if found:
        return found
    m.release(v.Tuple((receiver, args.together())))
    if isinstance(receiver, v.Opaque) and name not in functions.BUILT_IN_METHODS:
        m.state.store[s.ERA] = v.any_int()
        for key in [key for key in m.state.store if key[0] == receiver.term and key[1] not in (s.KEYS, s.VALUES)]:
            m.release(m.state.store.pop(key))
        if m.session.may_be_assigned(name) or any(name in cls.fields for cls in m.session.classes.values()):
            callbacks.may_be_operation(m, node)
    callbacks.may_run(m, node)
    m.may_raise()
    return v.opaque()


def _replace(m: Machine, original: Value, changes: dict[str, Value], node: ast.AST) -> Value | None:
    """`dataclasses.replace` calls the constructor: of any class that fits, if the original's is not known."""
    if isinstance(original, v.Instance) and (fields := classes.fields_of(original.cls)):
        kept = {name: m.get_attribute(original, name, node) for name in fields if name not in changes}
        return m.call(original.cls, Arguments([], kept | changes), node)
    for cls in list(m.session.classes.values()):
        hints = {name: hint for name, (hint, _) in classes.fields_of(cls).items() if hint}
        if changes.keys() <= hints.keys():
            refined.check_arguments(m, cls.node.name, hints, changes, node, functions.argument_texts([], node))
    return None
