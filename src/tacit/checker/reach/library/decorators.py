"""Decorators, getters, class builders and context managers."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach.library import wrappers
from tacit.checker.reach.library.table import Model, define, models
from tacit.checker.reach.objects import contents, fields, instances, lookup, subscripts
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import CONTENT, FUNCTION, ITEMS, KEYS, SELF, Part
from tacit.checker.reach.state.values import (
    CALLABLES,
    EMPTY,
    GLOBALS,
    ITERATORS,
    NONE,
    PLAIN,
    Args,
    Cell,
    Handle,
    Lib,
    Scalar,
    Slots,
    Value,
    cells,
    literal,
    of,
    union,
)

_TEST_METHODS = ("test", "setUp", "tearDown", "runTest")


def _first(m: Machine, args: Args, node: Any) -> Value:
    return args.at(0)


def _wrapper(how: str) -> Model:
    return lambda m, args, node: wrappers.wrap(m, how, args.at(0, "fget"), node)


@models("builtins", "property")
def _property(m: Machine, args: Args, node: Any) -> Value:
    return wrappers.wrap(m, "property", args.at(0, "fget"), node, setter=args.at(1, "fset"), deleter=args.at(2, "fdel"))


@models("functools", "cache lru_cache")
def _cache(m: Machine, args: Args, node: Any) -> Value:
    function = frozenset(atom for atom in args.at(0) if type(atom) is not Scalar and atom.kind != "data")
    return wrappers.wrap(m, "cache", function, node) if function else of(Lib("functools.cache"))


@models("dataclasses", "dataclass")
def _dataclass(m: Machine, args: Args, node: Any) -> Value:
    decorator = wrappers.wrap(m, "dataclass", EMPTY, node, kw_only=args.named("kw_only"))
    return m.call(decorator, args.indirect(), node) if args.positional else decorator


@models("dataclasses", "field")
def _field(m: Machine, args: Args, node: Any) -> Value:
    return wrappers.wrap(
        m, "field", EMPTY, node, default=args.named("default"), default_factory=args.named("default_factory")
    )


@models("dataclasses", "asdict astuple")
def _asdict(m: Machine, args: Args, node: Any) -> Value:
    found: set[Any] = set()
    work = [args.at(0)]
    while work:
        for atom in contents.everything_in(m, work.pop()) - found:
            found.add(atom)
            work += fields.as_slots(m, of(atom)).values() if type(atom) is Cell and atom.custom else ()
    held = frozenset(
        atom for atom in found if type(atom) is Handle or atom.kind in ("classified", *CALLABLES, *ITERATORS)
    )
    return m.make("data", node, {ITEMS: held})


@models("contextlib", "suppress")
def _suppress(m: Machine, args: Args, node: Any) -> Value:
    names = [atom.path.rpartition(".")[2] for atom in union(args.spread()) if type(atom) is Lib]
    return m.make("suppress", node, {}, " ".join(sorted(names)))


@models("contextlib", "nullcontext closing redirect_stdout redirect_stderr")
def _passing(m: Machine, args: Args, node: Any) -> Value:
    value = args.at(0, "enter_result") or NONE
    own = frozenset(
        atom for atom in value if type(atom) is Cell and atom.custom and lookup.in_class_of(m, atom, "close")
    )
    if own:
        m.maybe(lambda: m.call_method(own, "close", Args(), node))
    return m.make("passing", node, {CONTENT: value})


@models("copy", "replace")
@models("dataclasses", "replace")
def _replace(m: Machine, args: Args, node: Any) -> Value:
    return fields.replaced(m, args.at(0), args, node)


def _getter(how: str) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        for value in args.spread()[: {"itemgetter": 0, "methodcaller": 1}.get(how)]:
            for name in path.split(".") if type(path := literal(value)) is str else ():
                m.refuse(node, vocabulary.attribute_problem(name))
        return wrappers.remember(m, "getter", how, EMPTY, args, node)

    return model


@models("types", "SimpleNamespace")
def _namespace(m: Machine, args: Args, node: Any) -> Value:
    slots: Slots = {Part.ANY_ATTRIBUTE: args.star_keywords or EMPTY}
    for slot, value in subscripts.mapping_slots(m, args.at(0), node).items():
        if slot is not KEYS:
            slots[Part.ANY_ATTRIBUTE] |= value
    slots.update(args.keywords.items())
    return m.make("object", node, slots)


@models("unittest", "main TextTestRunner")
def _run_tests(m: Machine, args: Args, node: Any) -> Value:
    """Any method of any test case may run from here on."""
    m.may_exit = True
    known = union(m.store.get(GLOBALS, name) for name in m.scopes.module.bound)
    for cls in cells(known, "class"):
        if "unittest.TestCase" in cls.info.foreign:
            case = instances.instantiate(m, cls, node)
            names = [name for name in sorted(lookup.defined_names(m, case)) if name.startswith(_TEST_METHODS)]
            m.gather(node, lambda: m.each(names, lambda name: m.call_method(of(case), name, Args(), node)))  # noqa: B023
    return m.call_unknown(args, node)


define(
    {
        "abc: abstractmethod": _first,
        "builtins: staticmethod": _wrapper("staticmethod"),
        "builtins: classmethod": _wrapper("classmethod"),
        "collections: namedtuple": fields.named_tuple,
        "contextlib: contextmanager": _wrapper("contextmanager"),
        "contextlib: ExitStack": lambda m, _, node: m.make(
            "stack", node, {FUNCTION: contents.sequence(m, "list", node)}
        ),
        "dataclasses: fields is_dataclass": lambda m, _, node: m.make("data", node, {}),
        "enum: unique member nonmember": _first,
        "enum: verify": _wrapper("identity"),
        "enum: auto": lambda *_: PLAIN,
        "functools: cached_property": _wrapper("cached_property"),
        "functools: singledispatch singledispatchmethod": _wrapper("dispatch"),
        "functools: cmp_to_key": _wrapper("comparator"),
        "functools: wraps": _wrapper("identity"),
        "functools: partial": lambda m, args, node: wrappers.remember(
            m, "partial", None, args.at(0), args.rest(), node
        ),
        "functools: partialmethod": lambda m, args, node: wrappers.remember(
            m, "wrapper", "partialmethod", args.at(0), args.rest(), node
        ),
        "functools: total_ordering update_wrapper": _first,
        "operator: attrgetter": _getter("attrgetter"),
        "operator: itemgetter": _getter("itemgetter"),
        "operator: methodcaller": _getter("methodcaller"),
        "types: MappingProxyType": _first,
        "types: MethodType": lambda m, args, node: m.make("bound", node, {FUNCTION: args.at(0), SELF: args.at(1)}),
        "typing: final overload override runtime_checkable no_type_check assert_type reveal_type": _first,
        "typing: cast": lambda m, args, node: args.at(1, "val"),
        "typing: NewType dataclass_transform": _wrapper("identity"),
        "typing: TypeVar ParamSpec TypeVarTuple": lambda *_: PLAIN,
        "typing: TypedDict": lambda *_: of(Lib("builtins.dict")),
        "typing: NamedTuple": fields.named_tuple,
    }
)
