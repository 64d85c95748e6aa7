"""Printing, text, numbers, attributes and types."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach import (
    attributes,
    classes,
    classified,
    handles,
    library,
    protocols,
    wrappers,
)
from tacit.checker.reach.machine import Machine
from tacit.checker.reach.models.table import Model, define, models
from tacit.checker.reach.values import (
    BOOL,
    CLASS,
    CONTAINERS,
    EMPTY,
    INT,
    ITEMS,
    NONE,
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
)

# Text and numbers


@models("pprint", "pprint pp")
def _pprint(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, args.at(0), node)
    return _print(m, args, node)


@models("pprint", "PrettyPrinter")
def _printer(m: Machine, args: Args, node: Any) -> Value:
    return m.make("data", node, {} if args.at(3, "stream") - NONE else {"pprint": of(Lib("pprint.pprint"))})


@models("builtins", "print")
@models("calendar", "prcal prmonth")
@models("xml.etree.ElementTree", "dump")
def _print(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, EMPTY.union(*args.spread()), node, as_text=True)
    target = (args.keywords.get("file") or args.keywords.get("stream") or EMPTY) - NONE
    library.write_to(m, target, node)
    if m.vaults and not target:
        m.impure(node, "prints", "return the text instead, and print the classified result: the user sees it unmasked")
    return NONE


@models("builtins", "repr ascii")
@models("pprint", "pformat saferepr")
def _text(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, args.at(0, "object"), node)
    return STR


@models("builtins", "str format")
def _str(m: Machine, args: Args, node: Any) -> Value:
    protocols.show(m, args.at(0, "object"), node, as_text=True)
    return STR


def _number(name: str, result: Value) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        for value in args.given():
            protocols.converted(m, value, node, f"passed to `{name}`")
        if name in ("abs", "round", "pow") and any(type(atom) is Cell for atom in args.at(0)):
            return library.default(m, args, node, kind="package" if cells(args.at(0), "package") else "data")
        if name == "slice" and (held := frozenset(atom for atom in union(args.given()) if type(atom) is not Scalar)):
            return result | m.make("data", node, dict.fromkeys(("start", "stop", "step"), held))
        return result

    return model


for _name, _result in {
    **dict.fromkeys(("int", "ord"), INT),
    **dict.fromkeys(("chr", "bin", "hex", "oct"), STR),
    **dict.fromkeys(("abs", "round", "pow", "divmod", "complex"), PLAIN),
    "float": of(Scalar("float")),
    "slice": of(Scalar("slice")),
}.items():
    define("builtins", _name, _number(_name, _result))


@models("builtins", "range")
def _range(m: Machine, args: Args, node: Any) -> Value:
    bounds = [literal(value) for value in args.given()]
    if 1 <= len(bounds) == len(args.positional) <= 2 and all(type(each) is int for each in bounds):
        return of(Scalar("range", range(*bounds)))
    return _number("range", of(Scalar("range")))(m, args, node)


@models("builtins", "len")
def _len(m: Machine, args: Args, node: Any) -> Value:
    classified.refuse(m, args.at(0), node, "passed to `len`")
    protocols.special(m, args.at(0), "__len__", Args(), node)
    return INT


@models("json", "dumps dump")
def _dumps(m: Machine, args: Args, node: Any) -> Value:
    if not (args.named("default") or args.named("cls")):
        classified.refuse_within(m, args.at(0, "obj"), node, "turned into JSON")
    library.write_to(m, args.at(1, "fp") if len(args.positional) > 1 or "fp" in args.keywords else EMPTY, node)
    if args.named("default") or args.named("cls"):
        helper = library.default(m, args, node, keeps=False)
        m.guess(lambda: attributes.call(m, frozenset(cells(helper, "data")), "encode", Args(args.at(0)), node))
    return STR


@models("builtins", "bool")
def _bool(m: Machine, args: Args, node: Any) -> Value:
    protocols.truth(m, args.at(0), node)
    return BOOL


@models("builtins", "hash")
def _hash(m: Machine, args: Args, node: Any) -> Value:
    protocols.hashed(m, args.at(0), node)
    return INT


@models("io", "StringIO BytesIO")
def _buffer(m: Machine, args: Args, node: Any) -> Value:
    classified.refuse(m, args.at(0), node, "put in a buffer")
    return m.make("data", node, {}, "buffer")


@models("xml.etree.ElementTree", "parse iterparse")
def _parse_xml(m: Machine, args: Args, node: Any) -> Value:
    library.refuse_path(m, args.at(0, "source"), "ElementTree", "fromstring", node)
    return library.default(m, args, node, keeps=False, title="ElementTree")


define("builtins", "isinstance issubclass callable", lambda *_: BOOL)
define("builtins", "id", lambda *_: INT)
define("builtins", "dir", lambda m, _, node: m.make("list", node, {ITEMS: STR}))
define("builtins", "object", lambda m, _, node: m.make("object", node, {}))
define("builtins", "super", lambda m, args, node: classes.make_super(m, args, node))

# Attributes and types


def _by_name(path: str, args: Args, m: Machine, node: Any) -> str | None:
    name = literal(args.at(1))
    problem = vocabulary.attribute_problem(name) if type(name) is str else vocabulary.computed_name(path)
    return None if m.refuse(node, problem) else name


@models("builtins", "getattr")
def _getattr(m: Machine, args: Args, node: Any) -> Value:
    name = _by_name("getattr", args, m, node)
    if name is None or len(args.positional) < 3:
        return attributes.get(m, args.at(0), name, node) if name else PLAIN
    return m.guess(lambda: attributes.get(m, args.at(0), name, node)) | args.at(2)


@models("builtins", "hasattr")
def _hasattr(m: Machine, args: Args, node: Any) -> Value:
    subject = frozenset(atom for atom in args.at(0) if type(atom) is not Lib)
    if type(name := literal(args.at(1))) is str:
        m.guess(lambda: attributes.get(m, subject, name, node))
    else:
        handles.use(m, subject, node, "is used")
    return BOOL


@models("builtins", "setattr delattr")
def _setattr(m: Machine, args: Args, node: Any) -> Value:
    if name := _by_name("setattr", args, m, node):
        attributes.put(m, args.at(0), name, args.at(2) if len(args.positional) > 2 else None, node)
    return NONE


@models("builtins", "type")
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
    define("operator", _name, _getter(_name))
