"""The methods of strings, containers and library objects, by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python import library, mutation
from tacit.checker.reach.api import blocks
from tacit.checker.reach.library import files, unknown, wrappers
from tacit.checker.reach.objects import (
    contents,
    fields,
    instances,
    iteration,
    lazy,
    lookup,
    operators,
    ordered,
    special_methods,
    subscripts,
)
from tacit.checker.reach.rules import classified, disk, escape, mistakes
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import RAISED
from tacit.checker.reach.state.slots import CONTENT, ITEMS, KEYS, Item, Part
from tacit.checker.reach.state.values import (
    BLOBS,
    BOOL,
    BYTES,
    CALLABLES,
    CONTAINERS,
    EMPTY,
    INT,
    ITERATORS,
    NONE,
    PLAIN,
    STR,
    Args,
    Cell,
    Handle,
    Lib,
    Scalar,
    Value,
    cells,
    constant,
    is_only,
    literal,
    of,
    union,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TEXT_RESULTS = {
    **dict.fromkeys(_words("count find index rfind rindex"), INT),
    **dict.fromkeys(_words("startswith endswith") | {name for name in dir(str) if name.startswith("is")}, BOOL),
    **dict.fromkeys({"maketrans"} | {name for name in dir(str) if name[0] == "_"}, PLAIN),
    "encode": BYTES,
}
_PARTS_OF_A_TREE = _words("find getroot iter iterfind")
_MASKING = _words("format format_map substitute safe_substitute writerow writerows pprint pformat fill")
_LOGGING = _words("warning warn error critical exception")
_NOT_OF_INSTANCES = _words("maketrans fromhex from_bytes fromkeys from_number __new__")
_FOLDED = _words(
    "lower upper strip lstrip rstrip removeprefix removesuffix startswith endswith isalpha isalnum isdigit"
)
_FIELD = re.compile(r"\{[^{}:!.]*((?:\.\w+|\[[^\]]*\])+)")


def of_scalar(m: Machine, atom: Scalar, name: str, args: Args, node: Any) -> Value:
    if atom.kind == "NoneType" or (atom.kind == "str" and not hasattr("", name)):
        return EMPTY
    if atom.kind == "path":
        return files.path_method(m, atom, name, args, node)
    if m.vaults:
        _check_arguments(m, atom, name, args, node)
    if atom.kind == "any":
        files.method_of_unknown(m, atom, name, args, node)
    if name in _FOLDED and (folded := _folded(atom, name, args)):
        return folded
    if name in ("format", "format_map"):
        _format(m, atom, union(args.given()), node)
    elif name == "join" and atom.kind in ("str", "bytes"):
        _join(m, args.at(0), node)
    elif atom.kind != "str":
        result = m.call_unknown(args, node, keeps=False, title=name)
        return STR if (atom.kind, name) == ("bytes", "decode") else result
    else:
        for value in args.given():
            classified.refuse(m, value, node, f"passed to `str.{name}`")
    if name in ("split", "rsplit", "splitlines"):
        return m.make("list", node, {ITEMS: STR})
    if name in ("partition", "rpartition") and atom.kind == "str":
        return contents.sequence(m, "tuple", node, STR, STR, STR)
    return _TEXT_RESULTS.get(name, STR) if atom.kind == "str" else PLAIN


def _folded(text: Scalar, name: str, args: Args) -> Value:
    """The result for constants, so that policy sees it, and a test of it picks its branch."""
    given = [text.value, *map(literal, args.given())]
    if args.keywords or args.more is not None or not all(type(each) is str for each in given):
        return EMPTY
    try:
        return constant(getattr(str, name)(*given))
    except TypeError:
        return EMPTY


def _check_arguments(m: Machine, receiver: Scalar | Cell, name: str, args: Args, node: Any) -> None:
    is_known = name in library.attributes_of(receiver.kind) and name not in _NOT_OF_INSTANCES
    signatures = library.method_signatures(receiver.kind, name) if is_known else []
    mistakes.check_call(m, f"{receiver.kind}.{name}", [each.bound() for each in signatures], args, node)


def _join(m: Machine, parts: Value, node: Any) -> None:
    classified.refuse(m, m.items(parts, node), node, "joined into a string")
    if len(parts) == 1 and cells(parts, "list", "tuple"):
        classified.refuse_within(m, parts, node, "joined into a string")


def _format(m: Machine, template: Scalar, given: Value, node: Any) -> None:
    """A replacement field can name attributes."""
    special_methods.show(m, given, node)
    if type(template.value) is not str:
        dead = frozenset(atom for atom in contents.everything_in(m, given) if type(atom) is Handle and atom.ended)
        escape.use(m, dead, node, "is given to a format string, which may name its attributes,")
    for path in _FIELD.findall(template.value) if type(template.value) is str else ():
        value = frozenset(contents.everything_in(m, given))
        for name in re.findall(r"\.(\w+)", path):
            m.refuse(node, vocabulary.attribute_problem(name))
            value = m.guess(lambda: m.get_attribute(value, name, node))  # noqa: B023
            value = frozenset(contents.everything_in(m, value))


def of_cell(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    kind = cell.kind
    if m.vaults and not cell.custom and cell.detail != "queue":
        _check_arguments(m, cell, name, args, node)
    if cell.detail == "queue" and name in _OF_A_QUEUE:
        return _container_method(
            m, cell, _OF_A_QUEUE[name], Args(args.at(0, "item")) if "put" in name else Args(), node
        )
    if kind == "stream" and cell.detail:
        return files.file_method(m, cell, name, args, node)
    if kind in CONTAINERS and name in _METHODS:
        return _container_method(m, cell, name, args, node)
    if name in _OF_ANY_OBJECT:
        return _OF_ANY_OBJECT[name](m, cell, args, node)
    if kind in BLOBS:
        return _blob_method(m, cell, name, args, node)
    if kind in ITERATORS:
        if name == "send":
            m.fill(cell, {Part.SENT: args.at(0)})
        elif name == "throw":
            classes = frozenset(cells(args.at(0), "class"))
            made = m.call(classes, Args(*args.positional[1:2]), node) if classes else EMPTY
            m.store.add(RAISED, made | frozenset(cells(args.at(0), "object", "data")))
        return of(cell) if name == "__iter__" else iteration.native_items(m, cell, node)
    if kind == "passing" and name == "__enter__":
        return m.store.get(cell, CONTENT)
    if kind == "stack":
        return blocks.stack_method(m, cell, name, args, node)
    if kind == "manager":
        message = "a `@contextmanager` can only be entered by `with`"
        m.report("bad-call", node, message, "write `with helper() as name:`")
    if kind in CALLABLES and kind != "class":
        return wrappers.method(m, cell, name, args, node)
    if kind == "object" and not name.startswith("__"):
        return EMPTY
    return m.call_unknown(args, node, receiver=cell if kind in CONTAINERS else None)


def _container_method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    rule, changes = _METHODS[name]
    if changes:
        m.changes(cell, node, f"calls `{name}` on an object")
    return rule(m, cell, args, node)


def _blob_method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    result = _call_hooks(m, cell, name, args, node) if cell.custom else EMPTY
    files.method_of_unknown(m, cell, name, args, node)
    if cell.kind == "package":
        in_place = name in mutation.PACKAGE_METHODS or literal(args.named("inplace")) is True
        if in_place:
            m.changes(cell, node, f"calls `{name}` on an object")
        return m.call_unknown(args, node, receiver=cell, absorbs=in_place, title=name)
    if name in _METHODS and name not in ("count", "index", "union", "__init__"):
        # It may be a list, a dict, or another object that has a method of this name.
        result |= _container_method(m, cell, name, args, node)
        return result | PLAIN if name != "copy" else result
    if name in mutation.LIBRARY_METHODS:
        m.changes(cell, node, f"calls `{name}` on an object")
    if name == "read" and not m.mixed and args.at(0, "filenames"):  # of a ConfigParser, which passes over a failure
        named = args.at(0, "filenames")
        if disk.is_path(named) or is_only(named, "list"):
            disk.use(m, name, "file", [named], node)
    if cell.detail == "logger" and name in _LOGGING:
        unknown.refuse_printing(m, node)
    if name in ("format", "format_map", "vformat"):
        _format(m, Scalar("str"), union(args.given()), node)
    if name in _PARTS_OF_A_TREE:
        result |= contents.elements(m, cell)
    if name == "join":
        _join(m, args.at(0), node)
    if name in ("write", "shuffle"):  # these change their argument
        unknown.write_to(m, args.at(0) if name == "shuffle" else _buffers(args.at(0)), node)
    if name in ("choice", "choices", "sample"):
        return m.call(of(Lib(f"random.{name}")), args, node)
    title = "" if name in _MASKING or name == "__init__" else name
    keeps = name in ("__init__", "set", "put", "put_nowait")
    return result | m.call_unknown(args, node, receiver=cell, absorbs=keeps, keeps=keeps, title=title)


def _buffers(value: Value) -> Value:
    return frozenset(cell for cell in cells(value, "data") if cell.detail == "buffer")


def _call_hooks(m: Machine, instance: Cell, name: str, args: Args, node: Any) -> Value:
    """A library base, such as `ast.NodeVisitor`, calls the methods that its subclass defines for it."""
    bases = {path for cls in lookup.classes_of(m, instance) for path in cls.info.foreign}
    changing = name in mutation.LIBRARY_METHODS or _METHODS.get(name, (None, False))[1] or name == "__init__"
    hooks = [each for each in lookup.defined_names(m, instance) if unknown.is_hook(m, bases, each, changing)]
    if not hooks:
        return EMPTY

    def call_one(hook: str) -> Value:
        given = Args(more=m.make("data", node, {ITEMS: held}, label="hook") | held)
        return m.call_method(of(instance), hook, given, node)

    held = contents.more_than_data(m, union(args.given()))
    return m.once((instance, "hooks"), lambda: m.guess(lambda: m.gather(node, lambda: m.each(sorted(hooks), call_one))))


def _append(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "set":
        special_methods.hashed(m, args.at(0), node)
    contents.append(m, cell, contents.as_part_of(m, cell, union(args.given())))
    return NONE


def _insert(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    at = literal(args.at(0)) if len(args.positional) == 2 else 0 if args.more is None else None
    if type(at) is int and ordered.change(m, cell, lambda parts: [[*parts[:at], *args.positional[-1:], *parts[at:]]]):
        return NONE
    contents.forget_order(m, cell)
    contents.add(m, cell, contents.as_part_of(m, cell, union(args.spread()[-1:])))
    return NONE


def _update(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    """Also what the constructors do."""
    for source in args.spread():
        if args.more is None and ordered.extend(m, cell, source):
            continue
        if cell.kind != "dict" and not (cell.kind in BLOBS and cells(source, "dict")):
            found = m.items(source, node)
            if cell.kind == "set":
                special_methods.hashed(m, found, node)
            contents.add_later(m, cell, contents.as_part_of(m, cell, found))
        elif cell.detail == "counter" and not cells(source, "dict"):
            m.fill(cell, {KEYS: m.items(source, node), ITEMS: INT})
        else:
            slots = subscripts.mapping_slots(m, source, node)
            if len(slots.keys() | m.store.shape(cell)) > 2 * contents.MOST_SLOTS:
                slots = {KEYS: slots.pop(KEYS, EMPTY), ITEMS: union(slots.values())}
            contents.drop_replaced(m, cell, node.args[0] if args.direct and len(node.args) == 1 else None)
            contents.put(m, cell, slots)
    if cell.kind not in ("list", "set", "tuple"):
        contents.drop_replaced(m, cell, None, () if args.loose else args.keywords)
        contents.put(m, cell, {Item(name): value for name, value in args.keywords.items()})
        m.fill(cell, {KEYS: union(map(constant, args.keywords)) | (STR if args.more_keywords else EMPTY)})
        m.fill(cell, {ITEMS: args.more_keywords or EMPTY})
    return NONE


def _extend_left(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.forget_order(m, cell)
    return _update(m, cell, args, node)


def _get(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.hashed(m, args.at(0), node)
    return contents.item(m, cell, args.at(0)) | (args.at(1, "default") or NONE)


def _setdefault(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.hashed(m, args.at(0), node)
    is_full = len(m.store.shape(cell)) >= contents.MOST_SLOTS
    slot = ITEMS if is_full else contents.slot_for(args.at(0))
    contents.put(m, cell, {KEYS: args.at(0), slot: args.at(1) or NONE})
    return contents.item(m, cell, args.at(0))


def _pop(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind != "dict":
        at, taken = literal(args.at(0)) if args.spread() else -1, []

        def without(parts: list[Value]) -> list[list[Value]] | None:
            if not ordered.is_index(at, parts):
                return [] if type(at) is int else None
            rest = parts.copy()
            taken.append(rest.pop(at))
            return [rest]

        if ordered.change(m, cell, without):
            return union(taken)
        contents.forget_order(m, cell)
        return contents.elements(m, cell) | args.at(1)
    found = contents.item(m, cell, args.at(0)) | args.at(1, "default")
    subscripts.native_set(m, cell, args.at(0), None, node)
    return found


def _pair(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    return contents.sequence(m, "tuple", node, contents.keys(m, cell), contents.elements(m, cell))


def _search(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    special_methods.ordered(m, args.at(0), node)
    m.guess(lambda: special_methods.ordered(m, contents.elements(m, cell), node))
    return INT


def _remove(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    _search(m, cell, args, node)
    contents.forget_order(m, cell)
    return NONE


def _rearrange(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.forget_order(m, cell)
    return NONE


def _reverse(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    return NONE if ordered.change(m, cell, lambda parts: [parts[::-1]]) else _rearrange(m, cell, args, node)


def _refill(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "list" and (len(args.given()) > 1 or ordered.variants(m, cell) != [[]]):
        contents.forget_order(m, cell)
    return _update(m, cell, args, node)


def _clear(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    contents.clear(m, cell)
    return NONE


def _sort(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    unknown.sort_by_key(m, contents.elements(m, cell), args, node)
    contents.forget_order(m, cell)
    return NONE


def _combine(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    others = [m.items(other, node) for other in args.spread()]
    return m.make("set", node, {ITEMS: union([contents.elements(m, cell), *others])})


def _view(part: str) -> Callable[[Machine, Cell, Args, Any], Value]:
    return lambda m, cell, _, node: m.make("view", node, {CONTENT: of(cell)}, part)


def _set_item(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    subscripts.native_set(m, cell, args.at(0), args.at(1) if len(args.positional) > 1 else None, node)
    return NONE


def _set_attribute(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    for atom in args.at(0):
        if type(name := literal(of(atom))) is str:
            instances.store_attribute(
                m, cell, name, args.at(1) | (m.store.get(cell, name) if len(args.at(0)) > 1 else EMPTY), node
            )
        else:
            m.changes(cell, node, "sets an attribute on an object")
            m.fill(cell, {Part.ANY_ATTRIBUTE: args.at(1) or PLAIN})
    return NONE


def _new(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    made = [instances.instantiate(m, cls, node) for cls in cells(args.at(0), "class")]
    for instance in made:
        contents.add(
            m, instance, union(frozenset(contents.everything_in(m, each)) - each for each in args.spread()[1:])
        )
    return frozenset(made)


def _initialize(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind in BLOBS:
        contents.add(m, cell, union(args.given()))  # such as the `args` of an exception
        if any(path.startswith("collections.") for cls in lookup.classes_of(m, cell) for path in cls.info.foreign):
            _update(m, cell, args, node)  # UserDict and its like
        if cell.custom:
            _call_hooks(m, cell, "__init__", args, node)
    return NONE


Rule = Callable[[Machine, Cell, Args, Any], Value]
_CHANGERS: dict[str, Rule] = {
    **dict.fromkeys(_words("append add"), _append),
    **dict.fromkeys(_words("insert appendleft"), _insert),
    **dict.fromkeys(_words("extend update subtract symmetric_difference_update __iadd__ __ior__ __ixor__"), _update),
    **dict.fromkeys(_words("__iand__ __imul__ __isub__"), _rearrange),
    **dict.fromkeys(_words("intersection_update difference_update"), _combine),
    "pop": _pop,
    "popleft": lambda m, cell, _, node: _pop(m, cell, Args(constant(0)), node),
    "reverse": _reverse,
    "__init__": _refill,
    **dict.fromkeys(_words("remove discard"), _remove),
    **dict.fromkeys(_words("rotate move_to_end"), _rearrange),
    **dict.fromkeys(_words("__setitem__ __delitem__"), _set_item),
    "extendleft": _extend_left,
    "setdefault": _setdefault,
    "popitem": _pair,
    "sort": _sort,
    "clear": _clear,
}
_READERS: dict[str, Rule] = {
    **dict.fromkeys(_words("count index __contains__"), _search),
    **dict.fromkeys(_words("union intersection difference symmetric_difference"), _combine),
    **{part: _view(part) for part in ("keys", "values", "items")},
    "get": _get,
    "copy": lambda m, cell, _, node: contents.copy(m, cell, node),
    "most_common": lambda m, cell, args, node: m.make("list", node, {ITEMS: _pair(m, cell, args, node)}),
    "elements": lambda m, cell, _, node: lazy.make(m, "same", [], node, extra=contents.keys(m, cell)),
    "__getitem__": lambda m, cell, args, node: subscripts.native_item(m, cell, args.at(0), node),
    "__iter__": lambda m, cell, _, node: lazy.make(m, "same", [], node, extra=iteration.native_items(m, cell, node)),
    "__add__": lambda m, cell, args, node: operators.binary(m, contents.copy(m, cell, node), "plus", args.at(0), node),
}
_OF_A_QUEUE = {"put": "appendleft", "put_nowait": "appendleft", "get": "pop", "get_nowait": "pop"}
_METHODS = {name: (rule, name in mutation.CONTAINER_METHODS) for name, rule in (_CHANGERS | _READERS).items()}
NAMES = _METHODS.keys() | mutation.LIBRARY_METHODS
_OF_ANY_OBJECT: dict[str, Rule] = {
    "__init__": _initialize,
    "__new__": _new,
    "__setattr__": _set_attribute,
    "__delattr__": _set_attribute,
    "__getattribute__": lambda m, cell, args, _: m.store.get(cell, literal(args.at(0))),
    "_replace": lambda m, cell, args, node: fields.replaced(m, of(cell), args, node),
    "_asdict": lambda m, cell, _, node: m.make(
        "dict", node, fields.as_slots(m, of(cell)) | {ITEMS: m.store.get(cell, ITEMS) if cell.custom else PLAIN}
    ),
    "_make": lambda m, cell, args, node: m.call(of(cell), Args(more=m.items(args.at(0), node)), node),
}
