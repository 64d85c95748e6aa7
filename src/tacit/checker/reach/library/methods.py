"""The methods of strings and library objects, by name."""

from __future__ import annotations

import re
from typing import Any

from tacit.checker import vocabulary
from tacit.checker.python import library, mutation
from tacit.checker.reach.api import blocks
from tacit.checker.reach.library import container_methods, files, unknown, wrappers
from tacit.checker.reach.library.table import by_word, words
from tacit.checker.reach.objects import contents, fields, instances, iteration, lookup, special_methods
from tacit.checker.reach.rules import classified, disk, escape, mistakes, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.memory import RAISED
from tacit.checker.reach.state.slots import CONTENT, ITEMS, Part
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

_TEXT_RESULTS = {
    **dict.fromkeys(words("count find index rfind rindex"), INT),
    **dict.fromkeys(words("startswith endswith") | {name for name in dir(str) if name.startswith("is")}, BOOL),
    **dict.fromkeys({"maketrans"} | {name for name in dir(str) if name[0] == "_"}, PLAIN),
    "encode": BYTES,
}
_BYTES_RESULTS = by_word({"decode hex": STR, "strip lstrip rstrip lower upper replace": BYTES})
_PARTS_OF_A_TREE = words("find getroot iter iterfind")
_MASKING = words("format format_map substitute safe_substitute writerow writerows pprint pformat fill")
_LOGGING = words("warning warn error critical exception")
_NOT_OF_INSTANCES = words("maketrans fromhex from_bytes fromkeys from_number __new__")
_FOLDED = words("lower upper strip lstrip rstrip removeprefix removesuffix startswith endswith isalpha isalnum isdigit")
_FIELD = re.compile(r"\{[^{}:!.]*((?:\.\w+|\[[^\]]*\])+)")


def of_scalar(m: Machine, atom: Scalar, name: str, args: Args, node: Any) -> Value:
    if atom.kind == "NoneType" or (atom.kind == "str" and not hasattr("", name)):
        return EMPTY
    m.lookup_may_fail()  # in a format, or of a codec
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
        return _BYTES_RESULTS.get(name, result) if atom.kind == "bytes" else result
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
    if args.keywords or args.starred is not None or not all(type(each) is str for each in given):
        return EMPTY
    try:
        return constant(getattr(str, name)(*given))
    except TypeError:
        return EMPTY


def _check_arguments(m: Machine, receiver: Scalar | Cell, name: str, args: Args, node: Any) -> None:
    is_known = name in library.attributes_of(receiver.kind) and name not in _NOT_OF_INSTANCES
    signatures = library.method_signatures(receiver.kind, name) if is_known else []
    mistakes.check_call(m, f"{receiver.kind}.{name}", [each.bound() for each in signatures], args, node)
    # A codec's name would be looked up, and a format is more than its type.
    is_by_types = is_known and not name.startswith(("encode", "decode", "format", "_")) and args.starred is None
    if is_by_types and receiver.kind in ("str", "bytes") and args.direct and not args.keywords:
        method = library.resolve(f"builtins.{receiver.kind}.{name}")
        mistakes.check_on_specimens(m, f"`{receiver.kind}.{name}`", method, [of(receiver), *args.positional], node)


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
    if cell.detail == "queue" and name in container_methods.OF_A_QUEUE:
        return container_methods.call(
            m, cell, container_methods.OF_A_QUEUE[name], Args(args.at(0, "item")) if "put" in name else Args(), node
        )
    if kind == "stream" and cell.detail:
        return files.file_method(m, cell, name, args, node)
    if kind in CONTAINERS and name in container_methods.RULES:
        return container_methods.call(m, cell, name, args, node)
    if name in _OF_ANY_OBJECT:
        return _OF_ANY_OBJECT[name](m, cell, args, node)
    if kind in BLOBS:
        return _blob_method(m, cell, name, args, node)
    if kind in ITERATORS:
        if name == "send":
            m.fill(cell, {Part.SENT: args.at(0)})
        elif name == "throw":
            m.lookup_may_fail()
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


def _blob_method(m: Machine, cell: Cell, name: str, args: Args, node: Any) -> Value:
    m.lookup_may_fail()
    is_view = name in ("values", "items") and all(
        lookup.in_class_of(m, cell, each) for each in ("__iter__", "__getitem__")
    )
    result = _call_hooks(m, cell, name, args, node) if cell.custom and not is_view else EMPTY
    files.method_of_unknown(m, cell, name, args, node)
    if cell.kind == "package":
        in_place = name in mutation.PACKAGE_METHODS or literal(args.named("inplace")) is True
        if in_place:
            purity.changes(m, cell, node, f"calls `{name}` on an object")
        return m.call_unknown(args, node, receiver=cell, absorbs=in_place, title=name)
    if name in container_methods.RULES and name not in ("count", "index", "union", "__init__"):
        # It may be a list, a dict, or another object that has a method of this name.
        result |= container_methods.call(m, cell, name, args, node)
        return result if name == "copy" or is_view else result | PLAIN
    if name in mutation.LIBRARY_METHODS:
        purity.changes(m, cell, node, f"calls `{name}` on an object")
    if name == "read" and not m.mixed and args.at(0, "filenames"):  # of a ConfigParser, which passes over a failure
        named = args.at(0, "filenames")
        if disk.is_path(named) or is_only(named, "list"):
            disk.use(m, name, "file", [named], node)
    if cell.detail == "logger" and name in _LOGGING:
        purity.prints(m, node)
    if name in ("format", "format_map", "vformat"):
        _format(m, Scalar("str"), union(args.given()), node)
    m.may_exit |= name in ("exit", "parse_args", "parse_known_args")  # of an ArgumentParser, as after --help
    if name in _PARTS_OF_A_TREE:
        result |= contents.elements(m, cell)
    if name == "join":
        _join(m, args.at(0), node)
    if name in ("write", "shuffle"):  # these change their argument
        unknown.write_to(m, args.at(0) if name == "shuffle" else _buffers(args.at(0)), node)
    if name in ("choice", "choices", "sample"):
        return m.call(of(Lib(f"random.{name}")), args, node)
    title = "" if name in _MASKING or name in classified.METHODS or name == "__init__" else name
    keeps = name in ("__init__", "set", "put", "put_nowait")
    return result | m.call_unknown(args, node, receiver=cell, absorbs=keeps, keeps=keeps, title=title)


def _buffers(value: Value) -> Value:
    return frozenset(cell for cell in cells(value, "data") if cell.detail == "buffer")


def _call_hooks(m: Machine, instance: Cell, name: str, args: Args, node: Any) -> Value:
    """A library base, such as `ast.NodeVisitor`, calls the methods that its subclass defines for it."""
    bases = {path for cls in lookup.classes_of(m, instance) for path in cls.info.foreign}
    changing = (
        name in mutation.LIBRARY_METHODS or container_methods.RULES.get(name, (None, False))[1] or name == "__init__"
    )
    hooks = [each for each in lookup.defined_names(m, instance) if unknown.is_hook(m, bases, each, changing)]
    if not hooks:
        return EMPTY

    def call_one(hook: str) -> Value:
        given = Args(starred=m.make("data", node, {ITEMS: held}, label="hook") | held)
        return m.call_method(of(instance), hook, given, node)

    held = contents.more_than_data(m, union(args.given()))
    return m.once((instance, "hooks"), lambda: m.guess(lambda: m.gather(node, lambda: m.each(sorted(hooks), call_one))))


def _set_attribute(m: Machine, cell: Cell, args: Args, node: Any) -> Value:
    for atom in args.at(0):
        if type(name := literal(of(atom))) is str:
            instances.store_attribute(
                m, cell, name, args.at(1) | (m.store.get(cell, name) if len(args.at(0)) > 1 else EMPTY), node
            )
        else:
            purity.changes(m, cell, node, "sets an attribute on an object")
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
            container_methods.update(m, cell, args, node)  # UserDict and its like
        if cell.custom:
            _call_hooks(m, cell, "__init__", args, node)
    return NONE


NAMES = container_methods.RULES.keys() | mutation.LIBRARY_METHODS
_OF_ANY_OBJECT: dict[str, container_methods.Rule] = {
    "__init__": _initialize,
    "__new__": _new,
    "__setattr__": _set_attribute,
    "__delattr__": _set_attribute,
    "__getattribute__": lambda m, cell, args, _: m.store.get(cell, literal(args.at(0))),
    "_replace": lambda m, cell, args, node: fields.replaced(m, of(cell), args, node),
    "_asdict": lambda m, cell, _, node: m.make(
        "dict", node, fields.as_slots(m, of(cell)) | {ITEMS: m.store.get(cell, ITEMS) if cell.custom else PLAIN}
    ),
    "_make": lambda m, cell, args, node: m.call(of(cell), Args(starred=m.items(args.at(0), node)), node),
}
