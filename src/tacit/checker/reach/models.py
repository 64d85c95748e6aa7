"""The library functions that the default rule would get wrong, or too coarsely."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach import (
    attributes,
    classes,
    classified,
    containers,
    fields,
    functions,
    handles,
    iteration,
    library,
    methods,
    operators,
    protocols,
    wrappers,
)
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.values import (
    BOOL,
    CALLABLES,
    CLASS,
    CONTAINERS,
    CONTENT,
    EMPTY,
    FUNCTION,
    INT,
    ITEMS,
    ITERATORS,
    KEYS,
    KINDS,
    NONE,
    NUMBER,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Lib,
    Record,
    Scalar,
    Value,
    cells,
    literal,
    of,
    union,
    widen,
)

Model = Callable[[Machine, Args, Any], Value]
TABLE: dict[str, Model] = {}


def _define(module: str, names: str, model: Model) -> None:
    TABLE.update(dict.fromkeys([f"{module}.{name}" for name in names.split()], model))


def _models(module: str, names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        _define(module, names, model)
        return model

    return register


def _first(m: Machine, args: Args, node: Any) -> Value:
    return args.at(0)


def _items(m: Machine, args: Args, node: Any, index: int = 0) -> Value:
    return iteration.items(m, args.at(index, "iterable"), node)


# Text and numbers


@_models("builtins", "print")
@_models("pprint", "pprint pp")
def _print(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, EMPTY.union(*args.spread()), node)
    target = (args.keywords.get("file") or args.keywords.get("stream") or EMPTY) - NONE
    library.write_to(m, target, node)
    if m.vaults and not target:
        m.impure(node, "prints", "return the text instead, and print the classified result: the user sees it unmasked")
    return NONE


@_models("builtins", "str repr ascii format")
@_models("pprint", "pformat saferepr")
def _text(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, args.at(0, "object"), node)
    return STR


def _number(name: str, result: Value) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        for value in args.given():
            protocols.converted(m, value, node, f"passed to `{name}`")
        if name in ("abs", "round", "pow") and any(type(atom) is Cell for atom in args.at(0)):
            return library.default(m, args, node, kind="package" if cells(args.at(0), "package") else "data")
        return result

    return model


for _name, _result in {
    **dict.fromkeys(("int", "ord"), INT),
    **dict.fromkeys(("chr", "bin", "hex", "oct"), STR),
    **dict.fromkeys(("abs", "round", "pow", "divmod", "complex"), PLAIN),
    "float": of(Scalar("float")),
    "range": of(Scalar("range")),
    "slice": of(Scalar("slice")),
}.items():
    _define("builtins", _name, _number(_name, _result))


@_models("builtins", "len")
def _len(m: Machine, args: Args, node: Any) -> Value:
    classified.refuse(m, args.at(0), node, "passed to `len`")
    protocols.special(m, args.at(0), "__len__", Args(), node)
    return INT


@_models("json", "dumps dump")
def _dumps(m: Machine, args: Args, node: Any) -> Value:
    if not (args.named("default") or args.named("cls")):
        classified.refuse_within(m, args.at(0, "obj"), node, "turned into JSON")
    library.write_to(m, args.at(1, "fp") if len(args.positional) > 1 or "fp" in args.keywords else EMPTY, node)
    if args.named("default") or args.named("cls"):
        helper = library.default(m, args, node, keeps=False)
        m.guess(lambda: attributes.call(m, frozenset(cells(helper, "data")), "encode", Args(args.at(0)), node))
    return STR


_define("builtins", "bool", lambda m, args, node: protocols.truth(m, args.at(0), node) or BOOL)
_define("builtins", "hash", lambda m, args, node: protocols.hashed(m, args.at(0), node) or INT)
_define("builtins", "isinstance issubclass callable", lambda *_: BOOL)
_define("builtins", "id", lambda *_: INT)
_define("builtins", "dir", lambda m, _, node: m.make("list", node, {ITEMS: STR}))
_define("builtins", "object", lambda m, _, node: m.make("object", node, {}))
_define("builtins", "super", lambda m, args, node: classes.make_super(m, args, node))
_define(
    "io",
    "StringIO BytesIO",
    lambda m, args, node: (
        library.default(m, args, node, keeps=False, title="io") and m.make("data", node, {}, "buffer")
    ),
)

# Attributes and types


def _by_name(path: str, args: Args, m: Machine, node: Any) -> str | None:
    name = literal(args.at(1))
    problem = vocabulary.attribute_problem(name) if type(name) is str else vocabulary.computed_name(path)
    return None if m.refuse(node, problem) else name


@_models("builtins", "getattr")
def _getattr(m: Machine, args: Args, node: Any) -> Value:
    name = _by_name("getattr", args, m, node)
    if name is None or len(args.positional) < 3:
        return attributes.get(m, args.at(0), name, node) if name else PLAIN
    return m.guess(lambda: attributes.get(m, args.at(0), name, node)) | args.at(2)


@_models("builtins", "hasattr")
def _hasattr(m: Machine, args: Args, node: Any) -> Value:
    subject = frozenset(atom for atom in args.at(0) if type(atom) is not Lib)
    if type(name := literal(args.at(1))) is str:
        m.guess(lambda: attributes.get(m, subject, name, node))
    else:
        handles.use(m, subject, node, "is used")
    return BOOL


@_models("builtins", "setattr delattr")
def _setattr(m: Machine, args: Args, node: Any) -> Value:
    if name := _by_name("setattr", args, m, node):
        attributes.put(m, args.at(0), name, args.at(2) if len(args.positional) > 2 else None, node)
    return NONE


@_models("builtins", "type")
def _type(m: Machine, args: Args, node: Any) -> Value:
    if len(args.positional) > 1 or args.more is not None:
        m.refuse(node, vocabulary.METACLASS)
    return union(_type_of(m, atom) for atom in args.at(0))


def _type_of(m: Machine, atom: Any) -> Value:
    if type(atom) in (Handle, Record):
        return of(Lib(f"tacit.{atom.type if type(atom) is Handle else atom.name}"))
    kind = getattr(atom, "kind", "class")
    if type(atom) is Cell and atom.custom:
        return m.store.get(atom, CLASS)
    known = {"classified": "tacit.Classified", "class": "builtins.type"}
    return of(Lib(known.get(kind) or (f"builtins.{kind}" if kind in (*CONTAINERS, "str", "int") else "unknown")))


def _getter(how: str) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        for value in args.spread()[: {"itemgetter": 0, "methodcaller": 1}.get(how)]:
            name = literal(value)
            problems = (
                map(vocabulary.attribute_problem, name.split("."))
                if type(name) is str
                else [vocabulary.computed_name(how)]
            )
            m.refuse(node, next(filter(None, problems), None))
        return wrappers.remember(m, "getter", how, EMPTY, args, node)

    return model


for _name in ("attrgetter", "itemgetter", "methodcaller"):
    _define("operator", _name, _getter(_name))

# Containers


def _container(path: str) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        kind = KINDS[path]
        if kind in ("list", "tuple") and (exact := containers.positions(m, args.at(0))) is not None:
            return containers.sequence(m, kind, node, *exact)
        cell = m.allocate(kind, node, "counter" if path.endswith("Counter") else None)
        if path.endswith("defaultdict"):
            m.fill(cell, {FUNCTION: args.at(0) - NONE})
            args = args.rest()
        elif path.endswith("Counter"):
            m.fill(cell, {ITEMS: INT})
        methods.of_cell(m, cell, "__init__", Args(*args.spread()[:1]) if kind == "list" else args, node)
        return of(cell)

    return model


TABLE.update({path: _container(path) for path in KINDS})


@_models("builtins", "dict.fromkeys")
@_models("collections", "OrderedDict.fromkeys defaultdict.fromkeys")
def _fromkeys(m: Machine, args: Args, node: Any) -> Value:
    return m.make("dict", node, {KEYS: _items(m, args, node), ITEMS: args.at(1, "value") or NONE})


@_models("collections", "ChainMap UserDict UserList")
def _sharing(m: Machine, args: Args, node: Any) -> Value:
    return m.make("data", node, {ITEMS: union(containers.reach(m, each) - set(each) for each in args.given())})


@_models("builtins", "sorted")
def _sorted(m: Machine, args: Args, node: Any, index: int = 0) -> Value:
    found = _items(m, args, node, index)
    library.order(m, found, args, node)
    return m.make("list", node, {ITEMS: found})


@_models("builtins", "min max")
def _extreme(m: Machine, args: Args, node: Any) -> Value:
    found = _items(m, args, node) if len(args.positional) == 1 else EMPTY
    if len(args.positional) != 1 or args.more is not None:
        for value in args.spread() if not args.named("key") else ():
            classified.refuse(m, value, node, "compared")
        found |= union(args.spread()) | (
            iteration.items(m, args.more, node) if not args.positional and args.more else EMPTY
        )
    library.order(m, found, args, node)
    return found | args.named("default")


@_models("builtins", "sum")
def _sum(m: Machine, args: Args, node: Any) -> Value:
    found, start = _items(m, args, node), args.at(1, "start") or INT
    if all(type(atom) is Scalar for atom in found | start):
        return NUMBER if all(atom.kind in ("int", "bool", "float", "number") for atom in found | start) else PLAIN
    return iteration.fold(m, of(Lib("operator.add")), found, start, node)


@_models("builtins", "next")
def _next(m: Machine, args: Args, node: Any) -> Value:
    for cell in cells(args.at(0), "data"):
        m.changes(cell, node, "advances an iterator")
    own = frozenset(atom for atom in args.at(0) if type(atom) is Cell and atom.custom)
    stepped = protocols.special(m, own, "__next__", Args(), node, sure=len(args.positional) == 1)
    return stepped | iteration.items(m, args.at(0) - own, node) | args.at(1)


@_models("builtins", "iter reversed")
def _iter(m: Machine, args: Args, node: Any) -> Value:
    if len(args.positional) == 2:
        return iteration.lazy(m, "call", [], node, args.at(0))
    backwards = protocols.special(m, args.at(0), "__reversed__", Args(), node, sure=False)
    return iteration.lazy(m, "same", [args.at(0) | backwards], node)


@_models("builtins", "zip")
@_models("itertools", "zip_longest product")
def _zip(m: Machine, args: Args, node: Any) -> Value:
    recipe = "zip" if args.more is None and "repeat" not in args.keywords else "tuples"
    return iteration.lazy(m, recipe, args.spread(), node, extra=args.keywords.get("fillvalue", EMPTY))


@_models("itertools", "zip_longest")
def _zip_longest(m: Machine, args: Args, node: Any) -> Value:
    args = args.indirect()
    args.keywords = {"fillvalue": NONE} | args.keywords
    return _zip(m, args, node)


def _lazy(recipe: str, source: slice, function: int | None = None, keyword: str = "") -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        given = args.named(keyword) if function is None else args.at(function, keyword)
        sources = args.spread()[source] or [args.named("iterable") or args.named("f") or args.more or EMPTY]
        return iteration.lazy(m, recipe, sources, node, given, args.named("initial"))

    return model


_FIRST, _SECOND_ON = slice(1), slice(1, None)
_define("builtins", "map", _lazy("map", _SECOND_ON, 0))
_define("builtins", "filter", _lazy("filter", _SECOND_ON, 0))
_define("builtins", "enumerate", _lazy("enumerate", _FIRST))
_define("builtins", "any all", lambda m, args, node: protocols.truth(m, _items(m, args, node), node) or BOOL)
_define("itertools", "filterfalse takewhile dropwhile", _lazy("filter", _SECOND_ON, 0))
_define("itertools", "starmap", _lazy("starmap", _SECOND_ON, 0))
_define("itertools", "islice cycle", _lazy("same", _FIRST))
_define("itertools", "chain compress", _lazy("same", slice(None)))
_define("itertools", "chain.from_iterable", _lazy("flatten", _FIRST))
_define(
    "itertools", "pairwise batched permutations combinations combinations_with_replacement", _lazy("tuples", _FIRST)
)
_define("itertools", "groupby", _lazy("groupby", _FIRST, 1, "key"))
_define("itertools", "accumulate", _lazy("accumulate", _FIRST, 1, "func"))
_define(
    "itertools",
    "repeat count",
    lambda m, args, node: iteration.lazy(m, "same", [], node, extra=frozenset(map(widen, args.at(0, "object"))) or INT),
)
_define(
    "itertools",
    "tee",
    lambda m, args, node: m.make("tuple", node, {ITEMS: iteration.lazy(m, "same", [args.at(0)], node)}),
)
_define("csv", "reader DictReader", _lazy("parsed", _FIRST))
_define("heapq", "merge", _lazy("filter", slice(None), None, "key"))
_define("heapq", "nlargest nsmallest", lambda m, args, node: _sorted(m, args, node, 1))
_define("random", "sample choices", lambda m, args, node: m.make("list", node, {ITEMS: _items(m, args, node)}))
_define("random", "choice", _items)
_define("secrets", "choice", _items)
_define(
    "functools",
    "reduce",
    lambda m, args, node: iteration.fold(m, args.at(0), _items(m, args, node, 1), args.at(2), node),
)


@_models("re", "finditer")
def _finditer(m: Machine, args: Args, node: Any) -> Value:
    library.default(m, args, node, keeps=False, title="re.finditer")
    return iteration.lazy(m, "parsed", [], node)


@_models("csv", "writer DictWriter")
def _writer(m: Machine, args: Args, node: Any) -> Value:
    library.write_to(m, args.at(0, "f"), node)
    return library.default(m, args.rest(), node, keeps=False)


@_models("heapq", "heappush heappop heapify heapreplace heappushpop")
@_models("bisect", "insort insort_left insort_right")
def _reorder(m: Machine, args: Args, node: Any) -> Value:
    found = EMPTY
    for cell in cells(args.at(0, "a"), "list", "data"):
        m.changes(cell, node, "reorders a list")
        containers.shuffle(m, cell)
        containers.add(m, cell, args.at(1, "x"))
        found |= containers.elements(m, cell)
    library.order(m, found, args, node)
    return found


@_models("bisect", "bisect bisect_left bisect_right")
def _bisect(m: Machine, args: Args, node: Any) -> Value:
    library.order(m, _items(m, args, node), args, node)
    protocols.ordered(m, args.at(1, "x"), node)
    return INT


@_models("copy", "copy")
def _copy(m: Machine, args: Args, node: Any) -> Value:
    protocols.copied(m, args.at(0), node)
    shared = frozenset(atom for atom in args.at(0) if type(atom) is not Cell or atom.kind in (*CALLABLES, "classified"))
    return union([shared, *(containers.copy(m, cell, node) for cell in args.at(0) - shared)])


@_models("copy", "deepcopy")
def _deepcopy(m: Machine, args: Args, node: Any) -> Value:
    protocols.copied(m, args.at(0), node)
    return containers.clone(m, args.at(0), node)


# Operators as functions


def _operator(name: str) -> Model:
    if name.startswith("i") and name != "invert":
        return lambda m, args, node: operators.in_place(
            m, args.at(0), name[1:].replace("concat", "add"), args.at(1), node
        )
    return lambda m, args, node: operators.binary(
        m, args.at(0), name.rstrip("_").replace("concat", "add"), args.at(1), node
    )


for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor concat".split():  # noqa: SIM905
    _define("operator", _name, _operator(_name))
    _define("operator", "i" + _name.rstrip("_"), _operator("i" + _name.rstrip("_")))
_define("operator", "getitem", lambda m, args, node: containers.get_item(m, args.at(0), args.at(1), node))
_define(
    "operator",
    "setitem delitem",
    lambda m, args, node: containers.set_item(m, args.at(0), args.at(1), args.at(2) or None, node) or NONE,
)
_define("operator", "call", lambda m, args, node: functions.call(m, args.at(0), args.rest().indirect(), node))

# Decorators and their like


def _wrapper(how: str) -> Model:
    return lambda m, args, node: wrappers.wrap(m, how, args.at(0, "fget"), node)


@_models("builtins", "property")
def _property(m: Machine, args: Args, node: Any) -> Value:
    return wrappers.wrap(m, "property", args.at(0, "fget"), node, setter=args.at(1, "fset"), deleter=args.at(2, "fdel"))


@_models("functools", "cache lru_cache")
def _cache(m: Machine, args: Args, node: Any) -> Value:
    function = frozenset(
        atom for atom in args.at(0) if type(atom) is not Scalar and getattr(atom, "kind", "") != "data"
    )
    return wrappers.wrap(m, "cache", function, node) if function else of(Lib("functools.cache"))


@_models("dataclasses", "dataclass")
def _dataclass(m: Machine, args: Args, node: Any) -> Value:
    decorator = wrappers.wrap(m, "dataclass", EMPTY, node, kw_only=args.named("kw_only"))
    return functions.call(m, decorator, args.indirect(), node) if args.positional else decorator


@_models("dataclasses", "field")
def _field(m: Machine, args: Args, node: Any) -> Value:
    return wrappers.wrap(
        m, "field", EMPTY, node, default=args.named("default"), default_factory=args.named("default_factory")
    )


@_models("dataclasses", "asdict astuple")
def _asdict(m: Machine, args: Args, node: Any) -> Value:
    found, work = set(), [args.at(0)]
    while work:
        for atom in containers.reach(m, work.pop()) - found:
            found.add(atom)
            work += fields.as_slots(m, of(atom)).values() if type(atom) is Cell and atom.custom else ()
    held = frozenset(
        atom
        for atom in found
        if type(atom) is Handle or getattr(atom, "kind", "") in ("classified", *CALLABLES, *ITERATORS)
    )
    return m.make("data", node, {ITEMS: held})


@_models("contextlib", "suppress")
def _suppress(m: Machine, args: Args, node: Any) -> Value:
    names = [atom.path.rpartition(".")[2] for atom in union(args.spread()) if type(atom) is Lib]
    return m.make("suppress", node, {}, tuple(sorted(names)))


@_models("contextlib", "nullcontext closing redirect_stdout redirect_stderr")
def _passing(m: Machine, args: Args, node: Any) -> Value:
    value = args.at(0, "enter_result") or NONE
    own = frozenset(atom for atom in value if type(atom) is Cell and atom.custom and classes.lookup(m, atom, "close"))
    if own:
        m.maybe(lambda: attributes.call(m, own, "close", Args(), node))
    return m.make("passing", node, {CONTENT: value})


for _name in ("staticmethod", "classmethod"):
    _define("builtins", _name, _wrapper(_name))
_define("functools", "cached_property", _wrapper("cached_property"))
_define("functools", "singledispatch singledispatchmethod", _wrapper("dispatch"))
_define("functools", "cmp_to_key", _wrapper("comparator"))
_define("functools", "wraps", _wrapper("identity"))
_define(
    "functools", "partial", lambda m, args, node: wrappers.remember(m, "partial", None, args.at(0), args.rest(), node)
)
_define(
    "functools",
    "partialmethod",
    lambda m, args, node: wrappers.remember(m, "wrapper", "partialmethod", args.at(0), args.rest(), node),
)
_define("functools", "total_ordering update_wrapper", _first)
_define("contextlib", "contextmanager", _wrapper("contextmanager"))
_define("contextlib", "ExitStack", lambda m, _, node: m.make("stack", node, {}))
_define("abc", "abstractmethod", _first)
_define("enum", "unique member nonmember", _first)
_define("enum", "verify", _wrapper("identity"))
_define("enum", "auto", lambda *_: PLAIN)
_define("typing", "final overload override runtime_checkable no_type_check assert_type reveal_type", _first)
_define("typing", "cast", lambda m, args, node: args.at(1, "val"))
_define("typing", "NewType dataclass_transform", _wrapper("identity"))
_define("typing", "TypeVar ParamSpec TypeVarTuple", lambda *_: PLAIN)
_define("typing", "TypedDict", lambda *_: of(Lib("builtins.dict")))
_define("typing", "NamedTuple", lambda m, args, node: fields.named_tuple(m, args, node))
_define("collections", "namedtuple", lambda m, args, node: fields.named_tuple(m, args, node))
_define("dataclasses", "replace", lambda m, args, node: fields.replaced(m, args.at(0), args, node))
_define("dataclasses", "fields is_dataclass", lambda m, _, node: m.make("data", node, {}))
