"""The methods of strings, containers and library objects, by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach import (
    attributes,
    classes,
    classified,
    containers,
    contexts,
    fields,
    functions,
    handles,
    iteration,
    library,
    operators,
    protocols,
    wrappers,
)
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.memory import RAISED
from tacit.checker.reach.values import (
    BLOBS,
    BOOL,
    BYTES,
    CALLABLES,
    CLASS,
    CONTAINERS,
    CONTENT,
    EMPTY,
    INT,
    ITEMS,
    ITERATORS,
    KEYS,
    NONE,
    PLAIN,
    SHAPE,
    STR,
    Args,
    Cell,
    Handle,
    Scalar,
    Value,
    cells,
    constant,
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
# Methods that change a library object, beside those of the containers.
_CHANGING = _words(
    """
    add_note add_section byteswap compress decompress done feed flush frombytes fromlist goahead prepare read read_dict
    read_file read_string readinto readline readlines remove_option remove_section reset seed seek set set_seq1
    set_seq2 set_seqs static_order truncate write writeheader writelines writerow writerows
    """
)
_CHANGING_IN_PACKAGES = _words("append clear extend fill insert itemset partition pop put remove resize sort update")
_PARTS_OF_A_TREE = _words("find getroot iter iterfind")
_MASKING = _words("format format_map substitute safe_substitute writerow writerows pprint pformat fill")
_FIELD = re.compile(r"\{[^{}:!.]*((?:\.\w+|\[[^\]]*\])+)")


def of_scalar(m: Machine, atom: Scalar, name: str, args: Args, node: Any) -> Value:
    if atom.kind == "NoneType" or (atom.kind == "str" and not hasattr("", name)):
        return EMPTY
    if name in ("format", "format_map"):
        _format(m, atom, union(args.given()), node)
    elif name == "join" and atom.kind in ("str", "bytes"):
        _join(m, args.at(0), node)
    elif atom.kind != "str":
        result = library.default(m, args, node, keeps=False, title=name)
        return STR if (atom.kind, name) == ("bytes", "decode") else result
    else:
        for value in args.given():
            classified.refuse(m, value, node, f"passed to `str.{name}`")
    if name in ("split", "rsplit", "splitlines"):
        return m.make("list", node, {ITEMS: STR})
    if name in ("partition", "rpartition") and atom.kind == "str":
        return containers.sequence(m, "tuple", node, STR, STR, STR)
    return _TEXT_RESULTS.get(name, STR) if atom.kind == "str" else PLAIN


def _join(m: Machine, parts: Value, node: Any) -> None:
    classified.refuse(m, iteration.items(m, parts, node), node, "joined into a string")
    if len(parts) == 1 and cells(parts, "list", "tuple"):
        classified.refuse_within(m, parts, node, "joined into a string")


def _format(m: Machine, template: Scalar, given: Value, node: Any) -> None:
    """A replacement field can name attributes."""
    protocols.show(m, given, node)
    if type(template.value) is not str:
        dead = frozenset(atom for atom in containers.reach(m, given) if type(atom) is Handle and atom.ended)
        handles.use(m, dead, node, "is given to a format string, which may name its attributes,")
    for path in _FIELD.findall(template.value) if type(template.value) is str else ():
        value = frozenset(containers.reach(m, given))
        for name in re.findall(r"\.(\w+)", path):
            m.refuse(node, vocabulary.attribute_problem(name))
            value = m.guess(lambda: attributes.get(m, value, name, node))  # noqa: B023
            value = frozenset(containers.reach(m, value))


def of_cell(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    kind = cell.kind
    if kind in CONTAINERS and name in _METHODS:
        return _container_method(m, cell, name, args, node)
    if name in _OF_ANY_OBJECT:
        return _OF_ANY_OBJECT[name](m, cell, args, node)
    if kind in BLOBS:
        return _blob_method(m, cell, name, args, node)
    if kind in ITERATORS:
        if name == "send":
            m.fill(cell, {"$sent": args.at(0)})
        elif name == "throw":
            m.store.add(RAISED, frozenset(cells(args.at(0), "object", "data")))
        return of(cell) if name == "__iter__" else iteration.native_items(m, cell, node)
    if kind == "passing" and name == "__enter__":
        return m.store.get(cell, CONTENT)
    if kind == "stack":
        return contexts.stack_method(m, cell, name, args, node)
    if kind == "manager":
        message = "a `@contextmanager` can only be entered by `with`"
        m.report("bad-call", node, message, "write `with helper() as name:`")
    if kind in CALLABLES and kind != "class":
        return wrappers.method(m, cell, name, args, node)
    if kind == "object" and not name.startswith("__"):
        return EMPTY
    return library.default(m, args, node, receiver=cell if kind in CONTAINERS else None)


def _container_method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    rule, changes = _METHODS[name]
    if changes:
        m.changes(cell, node, f"calls `{name}` on an object")
    return rule(m, cell, args, node)


def _blob_method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    result = _call_hooks(m, cell, name, args, node) if cell.custom else EMPTY
    if cell.kind == "package":
        in_place = name in _CHANGING_IN_PACKAGES or literal(args.named("inplace")) is True
        if in_place:
            m.changes(cell, node, f"calls `{name}` on an object")
        return library.default(m, args, node, receiver=cell, absorbs=in_place, title=name)
    if name in _METHODS and name not in ("count", "index", "union", "__init__"):
        # It may be a list, a dict, or another object that has a method of this name.
        result |= _container_method(m, cell, name, args, node)
        return result | PLAIN if name != "copy" else result
    if name in _CHANGING:
        m.changes(cell, node, f"calls `{name}` on an object")
    if name == "read" and not m.mixed:
        library.refuse_path(m, args.at(0, "filenames"), name, "read_string", node)
    if name in ("format", "format_map", "vformat"):
        _format(m, Scalar("str"), union(args.given()), node)
    if name in _PARTS_OF_A_TREE:
        result |= containers.elements(m, cell)
    if name == "join":
        _join(m, args.at(0), node)
    if name in ("write", "shuffle"):  # these change their argument
        library.write_to(m, args.at(0) if name == "shuffle" else _buffers(args.at(0)), node)
    if name in ("choice", "choices", "sample"):
        return library.call(m, f"random.{name}", args, node)
    title = "" if name in _MASKING or name == "__init__" else name
    keeps = name == "__init__"
    return result | library.default(m, args, node, receiver=cell, absorbs=keeps, keeps=keeps, title=title)


def _buffers(value: Value) -> Value:
    return frozenset(cell for cell in cells(value, "data") if cell.detail == "buffer")


def _call_hooks(m: Machine, instance: Cell, name: str, args: Args, node: Any) -> Value:
    """A library base, such as `ast.NodeVisitor`, calls the methods that its subclass defines for it."""
    bases = {path for cls in m.store.get(instance, CLASS) for path in cls.detail.foreign}
    changing = name in _CHANGING or _METHODS.get(name, (None, False))[1] or name == "__init__"
    hooks = [each for each in classes.defined_names(m, instance) if library.is_hook(m, bases, each, changing)]
    if not hooks:
        return EMPTY

    def call_one(hook: str) -> Value:
        given = Args(more=m.make("data", node, {ITEMS: held}, label="hook") | held)
        return attributes.call(m, of(instance), hook, given, node)

    held = library.tracked(m, union(args.given()))
    return m.once((instance, "hooks"), lambda: m.guess(lambda: m.gather(node, lambda: m.each(sorted(hooks), call_one))))


def _append(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind == "set":
        protocols.hashed(m, args.at(0), node)
    containers.add(m, cell, containers.absorbed(m, cell, union(args.given())))
    return NONE


def _insert(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    containers.shuffle(m, cell)
    containers.add(m, cell, containers.absorbed(m, cell, union(args.spread()[-1:])))
    return NONE


def _update(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    """Also what the constructors do."""
    for source in args.spread():
        if cell.kind != "dict" and not (cell.kind in BLOBS and cells(source, "dict")):
            found = iteration.items(m, source, node)
            if cell.kind == "set":
                protocols.hashed(m, found, node)
            containers.add(m, cell, containers.absorbed(m, cell, found))
        elif cell.detail == "counter" and not cells(source, "dict"):
            m.fill(cell, {KEYS: iteration.items(m, source, node), ITEMS: INT})
        else:
            slots = containers.mapping_slots(m, source, node)
            if len(slots.keys() | m.store.get(cell, SHAPE)) > 2 * containers.MOST_SLOTS:
                slots = {KEYS: slots.pop(KEYS, EMPTY), ITEMS: union(slots.values())}
            containers.vacate(m, cell, node.args[0] if args.direct and len(node.args) == 1 else None)
            containers.put(m, cell, slots)
    if cell.kind not in ("list", "set", "tuple"):
        containers.vacate(m, cell, None, () if args.loose else args.keywords)
        containers.put(m, cell, {(name,): value for name, value in args.keywords.items()})
        m.fill(cell, {KEYS: union(map(constant, args.keywords)) | (STR if args.more_keywords else EMPTY)})
        m.fill(cell, {ITEMS: args.more_keywords or EMPTY})
    return NONE


def _extend_left(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    containers.shuffle(m, cell)
    return _update(m, cell, args, node)


def _get(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    protocols.hashed(m, args.at(0), node)
    return containers.item(m, cell, args.at(0)) | (args.at(1, "default") or NONE)


def _setdefault(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    protocols.hashed(m, args.at(0), node)
    is_full = len(m.store.get(cell, SHAPE)) >= containers.MOST_SLOTS
    slot = ITEMS if is_full else containers.slot_for(args.at(0))
    containers.put(m, cell, {KEYS: args.at(0), slot: args.at(1) or NONE})
    return containers.item(m, cell, args.at(0))


def _pop(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind != "dict":
        containers.shuffle(m, cell)
        return containers.elements(m, cell) | args.at(1)
    found = containers.item(m, cell, args.at(0)) | args.at(1, "default")
    containers.native_set(m, cell, args.at(0), None, node)
    return found


def _pair(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    return containers.sequence(m, "tuple", node, containers.keys(m, cell), containers.elements(m, cell))


def _search(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    protocols.ordered(m, args.at(0), node)
    m.guess(lambda: protocols.ordered(m, containers.elements(m, cell), node))
    return INT


def _remove(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    _search(m, cell, args, node)
    containers.shuffle(m, cell)
    return NONE


def _rearrange(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    containers.shuffle(m, cell)
    return NONE


def _clear(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    containers.clear(m, cell)
    return NONE


def _sort(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    library.order(m, containers.elements(m, cell), args, node)
    containers.shuffle(m, cell)
    return NONE


def _combine(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    others = [iteration.items(m, other, node) for other in args.spread()]
    return m.make("set", node, {ITEMS: union([containers.elements(m, cell), *others])})


def _view(part: str) -> Callable[[Machine, Cell, Args, Any], Value]:
    return lambda m, cell, _, node: m.make("view", node, {CONTENT: of(cell)}, part)


def _set_item(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    containers.native_set(m, cell, args.at(0), args.at(1) if len(args.positional) > 1 else None, node)
    return NONE


def _set_attribute(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    for atom in args.at(0):
        if type(name := literal(of(atom))) is str:
            attributes.store(
                m, cell, name, args.at(1) | (m.store.get(cell, name) if len(args.at(0)) > 1 else EMPTY), node
            )
    return NONE


def _new(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    made = [classes.instantiate(m, cls, node) for cls in cells(args.at(0), "class")]
    for instance in made:
        containers.add(m, instance, union(containers.reach(m, each) - set(each) for each in args.spread()[1:]))
    return frozenset(made)


def _initialize(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    if cell.kind in BLOBS:
        containers.add(m, cell, union(args.given()))  # such as the `args` of an exception
        if any(path.startswith("collections.") for cls in m.store.get(cell, CLASS) for path in cls.detail.foreign):
            _update(m, cell, args, node)  # UserDict and its like
        if cell.custom:
            _call_hooks(m, cell, "__init__", args, node)
    return NONE


Rule = Callable[[Machine, Cell, Args, Any], Value]
_CHANGERS: dict[str, Rule] = {
    **dict.fromkeys(_words("append add"), _append),
    **dict.fromkeys(_words("insert appendleft"), _insert),
    **dict.fromkeys(_words("extend update subtract symmetric_difference_update __init__ __iadd__ __ior__"), _update),
    **dict.fromkeys(_words("intersection_update difference_update"), _combine),
    **dict.fromkeys(_words("pop popleft"), _pop),
    **dict.fromkeys(_words("remove discard"), _remove),
    **dict.fromkeys(_words("reverse rotate move_to_end"), _rearrange),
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
    "copy": lambda m, cell, _, node: containers.copy(m, cell, node),
    "most_common": lambda m, cell, args, node: m.make("list", node, {ITEMS: _pair(m, cell, args, node)}),
    "elements": lambda m, cell, _, node: iteration.lazy(m, "same", [], node, extra=containers.keys(m, cell)),
    "__getitem__": lambda m, cell, args, node: containers.native_item(m, cell, args.at(0), node),
    "__iter__": lambda m, cell, _, node: iteration.lazy(
        m, "same", [], node, extra=iteration.native_items(m, cell, node)
    ),
    "__add__": lambda m, cell, args, node: operators.binary(
        m, containers.copy(m, cell, node), "plus", args.at(0), node
    ),
}
_METHODS = {name: (rule, name in _CHANGERS) for name, rule in (_CHANGERS | _READERS).items()}
NAMES = _METHODS.keys() | _CHANGING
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
    "_make": lambda m, cell, args, node: functions.call(
        m, of(cell), Args(more=iteration.items(m, args.at(0), node)), node
    ),
}
