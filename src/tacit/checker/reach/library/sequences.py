"""Containers, iterators, and operators as functions."""

from __future__ import annotations

from typing import Any

from tacit.checker.reach.library import methods, unknown
from tacit.checker.reach.library.table import TABLE, Model, define, models, words
from tacit.checker.reach.objects import (
    contents,
    cursors,
    iteration,
    keyed,
    lazy,
    operators,
    ordered,
    special_methods,
    subscripts,
)
from tacit.checker.reach.rules import classified, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import FUNCTION, ITEMS, KEYS, LENGTH, Part
from tacit.checker.reach.state.values import (
    BOOL,
    CALLABLES,
    EMPTY,
    INT,
    KINDS,
    NONE,
    NUMBER,
    NUMBERS,
    PLAIN,
    Args,
    Cell,
    Lib,
    Scalar,
    Value,
    cells,
    constant,
    is_only,
    literal,
    of,
    union,
    widen,
)


def _items(m: Machine, args: Args, node: Any, index: int = 0) -> Value:
    return m.items(args.at(index, "iterable"), node)


def _container(path: str) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        kind = KINDS[path]
        if kind in ("list", "tuple") and len(args.given()) < 2 and "maxlen" not in args.keywords:
            if (exact := ordered.positions(m, args.at(0)) if args.given() else []) is not None:
                return contents.sequence(m, kind, node, *exact)
            if made := ordered.make(m, kind, node, ordered.variants_of(m, args.at(0))):
                return made
            exact, anything = cursors.take(m, args.at(0), node)
            return m.make(kind, node, {ITEMS: anything}) if exact is None else contents.sequence(m, kind, node, *exact)
        cell = m.allocate(kind, node, "counter" if path.endswith("Counter") else None)
        if path.endswith("defaultdict"):
            m.fill(cell, {FUNCTION: args.at(0) - NONE})
            args = args.rest()
        elif path.endswith("Counter"):
            m.fill(cell, {ITEMS: INT})
        if kind == "dict":
            sources = [subscripts.keys_in(m, each, node) for each in args.spread()]
            m.fill(cell, {Part.ORDER: keyed.order(*sources, tuple(args.keywords)) if args.is_exact else PLAIN})
        methods.of_cell(m, cell, "__init__", Args(*args.spread()[:1]) if kind == "list" else args, node)
        return of(cell)

    return model


TABLE.update({path: _container(path) for path in KINDS})


@models("builtins", "dict.fromkeys")
@models("collections", "OrderedDict.fromkeys defaultdict.fromkeys")
def _fromkeys(m: Machine, args: Args, node: Any) -> Value:
    (known, keys), value = cursors.take(m, args.at(0, "iterable"), node), args.at(1, "value") or NONE
    slots = [contents.slot_for(of(key)) for key in keys] if len(keys) <= 8 else [ITEMS]
    return m.make(
        "dict", node, {KEYS: keys, Part.ORDER: keyed.order(keyed.constants(known))} | dict.fromkeys(slots, value)
    )


@models("collections", "ChainMap")
def _chain_map(m: Machine, args: Args, node: Any) -> Value:
    shared = union(frozenset(contents.everything_in(m, each)) - each for each in args.given())
    return m.make("data", node, {ITEMS: shared}) | args.at(0)  # it writes to the first


@models("builtins", "sorted")
def _sorted(m: Machine, args: Args, node: Any) -> Value:
    found = _items(m, args, node)
    if unknown.sort_by_key(m, found, args, node) and (
        same := ordered.make(m, "list", node, ordered.variants_of(m, args.at(0)))
    ):
        return same
    return m.make("list", node, {ITEMS: found})


@models("builtins", "min max")
def _extreme(m: Machine, args: Args, node: Any) -> Value:
    found = _items(m, args, node) if len(args.positional) == 1 else EMPTY
    if len(args.positional) != 1 or args.starred is not None:
        for value in args.spread() if not args.named("key") else ():
            classified.refuse(m, value, node, "compared")
        found |= union(args.spread()) | (m.items(args.starred, node) if not args.positional and args.starred else EMPTY)
    is_tie = unknown.sort_by_key(m, found, args, node)
    if len(args.spread()) == len(args.positional) == 1 and (known := ordered.variants_of(m, args.at(0))):
        found = union(parts[0] for parts in known if parts) if is_tie else found
        return found if all(known) else found | args.named("default")
    return found | args.named("default")


@models("builtins", "any all")
def _any(m: Machine, args: Args, node: Any) -> Value:
    special_methods.truth(m, _items(m, args, node), node)
    return BOOL


@models("builtins", "sum")
def _sum(m: Machine, args: Args, node: Any) -> Value:
    found, start = _items(m, args, node), args.at(1, "start") or INT
    if all(type(atom) is Scalar for atom in found | start):
        return NUMBER if all(atom.kind in NUMBERS for atom in found | start) else PLAIN
    return _fold(m, of(Lib("operator.add")), args.at(0), start, node)


def _fold(m: Machine, function: Value, source: Value, initial: Value, node: Any) -> Value:
    found = ordered.variants_of(m, source)
    if found is None or max(map(len, found)) > 4:
        return lazy.fold(m, function, m.items(source, node), initial, node)

    def in_turn(parts: list[Value]) -> Value:
        total, *rest = [initial, *parts] if initial else parts or [EMPTY]
        for index, part in enumerate(rest):
            total = m.call(function, Args(total, part), m.place(node, index))
        if ordered.variants_of(m, source) != found:  # the function has changed it
            return lazy.fold(m, function, m.items(source, node), total, node)
        return total

    return m.each(found, in_turn)


@models("builtins", "next")
def _next(m: Machine, args: Args, node: Any) -> Value:
    for cell in cells(args.at(0), "data"):
        purity.changes(m, cell, node, "advances an iterator")
    own = frozenset(atom for atom in args.at(0) if type(atom) is Cell and atom.custom)
    stepped = special_methods.call(m, own, "__next__", Args(), node, sure=len(args.positional) == 1)
    return stepped | iteration.step(m, args.at(0) - own, args.at(1), node)


@models("builtins", "iter")
def _iter(m: Machine, args: Args, node: Any) -> Value:
    if len(args.positional) == 2:
        return lazy.make(m, "call", [], node, args.at(0))
    return args.at(0) if is_only(args.at(0), "lazy") else lazy.make(m, "same", [args.at(0)], node, pick=cursors.ALL)


@models("builtins", "reversed")
def _reversed(m: Machine, args: Args, node: Any) -> Value:
    backwards = special_methods.call(m, args.at(0), "__reversed__", Args(), node, sure=False)
    known = ordered.positions(m, args.at(0))
    made = lazy.make(m, "same", [args.at(0) | backwards], node, pick=cursors.BACKWARDS)
    for cell in cells(made, "lazy"):
        m.fill(cell, {LENGTH: INT if known is None else constant(len(known))})
    return made


@models("itertools", "islice")
def _islice(m: Machine, args: Args, node: Any) -> Value:
    given = [literal(each) for each in args.spread()[1:]]
    is_known = 0 < len(given) < 4 and all(each is None or (type(each) is int and each >= 0) for each in given)
    bounds = slice(*given) if is_known and args.starred is None and given[2:] != [0] else None
    pick = constant((bounds.start, bounds.stop, bounds.step)) if bounds else PLAIN
    return lazy.make(m, "same", [args.at(0)], node, pick=pick)


def _zip(m: Machine, args: Args, node: Any, pick: Value = PLAIN) -> Value:
    if not args.positional and not args.keywords and (row := ordered.positions(m, args.starred or EMPTY)):
        columns = [m.make("tuple", node, {ITEMS: part}, label=index) for index, part in enumerate(row)]
        return contents.sequence(m, "list", node, *columns)
    recipe = "zip" if args.starred is None and "repeat" not in args.keywords else "tuples"
    filler = args.keywords.get("fillvalue", EMPTY)
    return lazy.make(m, recipe, args.spread(), node, extra=filler, pick=pick if recipe == "zip" else PLAIN)


@models("itertools", "zip_longest")
def _zip_longest(m: Machine, args: Args, node: Any) -> Value:
    args = args.indirect()
    args.keywords = {"fillvalue": NONE} | args.keywords
    return _zip(m, args, node)


def _lazy(recipe: str, source: slice, function: int | None = None, keyword: str = "", pick: Value = PLAIN) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        given = args.named(keyword) if function is None else args.at(function, keyword)
        sources = args.spread()[source] or [args.named("iterable") or args.named("f") or args.starred or EMPTY]
        extra = args.named("initial") or args.named("restval")
        return lazy.make(m, recipe, sources, node, given, extra, pick if args.starred is None else PLAIN)

    return model


def _some_sorted(m: Machine, args: Args, node: Any) -> Value:
    found = _items(m, args, node, 1)
    count, known = literal(args.at(0)), ordered.variants_of(m, args.at(1))
    if unknown.sort_by_key(m, found, args, node) and known and type(count) is int and count >= 0:
        return ordered.make(m, "list", node, [parts[:count] for parts in known]) or m.make("list", node, {ITEMS: found})
    return m.make("list", node, {ITEMS: found})


_FIRST, _SECOND_ON = slice(1), slice(1, None)


@models("itertools", "repeat count")
def _repeat(m: Machine, args: Args, node: Any) -> Value:
    return lazy.make(m, "same", [], node, extra=frozenset(map(widen, args.at(0, "object"))) or INT)


@models("re", "finditer")
def _finditer(m: Machine, args: Args, node: Any) -> Value:
    m.call_unknown(args, node, keeps=False, title="re.finditer")
    return lazy.make(m, "parsed", [], node)


@models("csv", "writer DictWriter")
def _writer(m: Machine, args: Args, node: Any) -> Value:
    unknown.write_to(m, args.at(0, "f"), node)
    return m.call_unknown(args.rest(), node, keeps=False)


@models("heapq", "heappush heappop heapify heapreplace heappushpop")
@models("bisect", "insort insort_left insort_right")
def _reorder(m: Machine, args: Args, node: Any) -> Value:
    found = EMPTY
    for cell in cells(args.at(0, "a"), "list", "data"):
        purity.changes(m, cell, node, "reorders a list")
        contents.forget_order(m, cell)
        contents.add(m, cell, args.at(1, "x"))
        found |= contents.elements(m, cell)
    unknown.sort_by_key(m, found, args, node)
    return found


@models("bisect", "bisect bisect_left bisect_right")
def _bisect(m: Machine, args: Args, node: Any) -> Value:
    unknown.sort_by_key(m, _items(m, args, node), args, node)
    special_methods.ordered(m, args.at(1, "x"), node)
    return INT


@models("copy", "copy")
def _copy(m: Machine, args: Args, node: Any) -> Value:
    special_methods.copied(m, args.at(0), node)
    shared = frozenset(atom for atom in args.at(0) if type(atom) is not Cell or atom.kind in (*CALLABLES, "classified"))
    own = special_methods.call(m, args.at(0), "__copy__", Args(), node, sure=False)
    return union([shared, own, *(contents.copy(m, cell, node) for cell in args.at(0) - shared if type(cell) is Cell)])


@models("copy", "deepcopy")
def _deepcopy(m: Machine, args: Args, node: Any) -> Value:
    special_methods.copied(m, args.at(0), node)
    return contents.clone(m, args.at(0), node)


def _operator(apply: Any, name: str) -> Model:
    stem = "add" if name == "concat" else name.rstrip("_")
    return lambda m, args, node: apply(m, args.at(0), stem, args.at(1), node)


for _name in words("add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor concat"):
    TABLE[f"operator.{_name}"] = _operator(operators.binary, _name)
    TABLE[f"operator.i{_name.rstrip('_')}"] = _operator(operators.in_place, _name)


@models("operator", "setitem delitem")
def _setitem(m: Machine, args: Args, node: Any) -> Value:
    subscripts.set_item(m, args.at(0), args.at(1), args.at(2) or None, node)
    return NONE


define(
    {
        "builtins: map": _lazy("map", _SECOND_ON, 0),
        "builtins: filter": _lazy("filter", _SECOND_ON, 0),
        "builtins: zip": lambda m, args, node: _zip(m, args, node, cursors.ALL),
        "builtins: enumerate": _lazy("enumerate", _FIRST, pick=cursors.ALL),
        "collections: UserList": TABLE["builtins.list"],
        "collections: UserDict": TABLE["builtins.dict"],
        "csv: reader DictReader": _lazy("parsed", _FIRST),
        "functools: reduce": lambda m, args, node: _fold(m, args.at(0), args.at(1), args.at(2, "initial"), node),
        "heapq: merge": _lazy("filter", slice(None), None, "key"),
        "heapq: nlargest nsmallest": _some_sorted,
        "itertools: product": _zip,
        "itertools: filterfalse takewhile dropwhile": _lazy("filter", _SECOND_ON, 0),
        "itertools: starmap": _lazy("starmap", _SECOND_ON, 0),
        "itertools: cycle": _lazy("same", _FIRST),
        "itertools: chain": _lazy("same", slice(None), pick=cursors.ALL),
        "itertools: compress": _lazy("same", slice(None)),
        "itertools: chain.from_iterable": _lazy("flatten", _FIRST),
        "itertools: pairwise batched permutations combinations combinations_with_replacement": _lazy("tuples", _FIRST),
        "itertools: groupby": _lazy("groupby", _FIRST, 1, "key"),
        "itertools: accumulate": _lazy("accumulate", _FIRST, 1, "func"),
        "itertools: tee": lambda m, args, node: m.make(
            "tuple", node, {ITEMS: lazy.make(m, "same", [args.at(0)], node)}
        ),
        "operator: getitem": lambda m, args, node: subscripts.get_item(m, args.at(0), args.at(1), node),
        "operator: call": lambda m, args, node: m.call(args.at(0), args.rest().indirect(), node),
        "queue: Queue LifoQueue PriorityQueue SimpleQueue": lambda m, _, node: m.make("list", node, {}, "queue"),
        "random: sample choices": lambda m, args, node: m.make("list", node, {ITEMS: _items(m, args, node)}),
        "random: choice": _items,
        "secrets: choice": _items,
        "statistics: median median_low median_high mode": _extreme,
        "statistics: multimode": lambda m, args, node: _some_sorted(m, args.after(NONE), node),
    }
)
