"""Printing, text, numbers and types."""

from __future__ import annotations

from typing import Any

from tacit.checker import vocabulary
from tacit.checker.reach.library import unknown
from tacit.checker.reach.library.table import Model, by_word, define, models
from tacit.checker.reach.objects import instances, operators, ordered, special_methods
from tacit.checker.reach.rules import classified, purity
from tacit.checker.reach.state.machine import Machine
from tacit.checker.reach.state.slots import ITEMS, Part
from tacit.checker.reach.state.values import (
    BOOL,
    EMPTY,
    INT,
    NONE,
    PLAIN,
    SESSION,
    STR,
    Args,
    Cell,
    Lib,
    Scalar,
    Value,
    cells,
    constant,
    literal,
    of,
    union,
)
from tacit.contracts import language
from tacit.contracts.forecast import UNKNOWN


@models("pprint", "pprint pp")
def _pprint(m: Machine, args: Args, node: Any) -> Value:
    special_methods.show(m, args.at(0), node)
    return _print(m, args, node)


@models("pprint", "PrettyPrinter")
def _printer(m: Machine, args: Args, node: Any) -> Value:
    return m.make("data", node, {} if args.at(3, "stream") - NONE else {"pprint": of(Lib("pprint.pprint"))})


@models("builtins", "print")
@models("calendar", "prcal prmonth")
@models("logging", "warning warn error critical exception")
@models("sys", "stdout.write stderr.write")
@models("traceback", "print_exc print_exception print_stack print_tb")
@models("xml.etree.ElementTree", "dump")
def _print(m: Machine, args: Args, node: Any) -> Value:
    special_methods.show(m, EMPTY.union(*args.spread()), node, as_text=True)
    target = (args.keywords.get("file") or args.keywords.get("stream") or EMPTY) - NONE
    unknown.write_to(m, target, node)
    if not target:
        purity.prints(m, node)
    return NONE


@models("builtins", "input")
def _input(m: Machine, args: Args, node: Any) -> Value:
    """It raises EOFError, so one that may never be reached is left to the run."""
    if not (m.may_be_skipped or m.guessing or m.is_caught("EOFError", "Exception", "BaseException")):
        m.report("unsafe", node, "`input` is reached, and there is no standard input", language.advice("input"))
    return STR


@models("builtins", "SystemExit")
@models("sys", "exit")
def _exit(m: Machine, args: Args, node: Any) -> Value:
    m.may_exit |= any(literal(of(atom)) in (UNKNOWN, None, 0) for atom in args.at(0) or NONE)
    return m.make("data", node, {ITEMS: union(args.given())})


@models("builtins", "repr ascii")
@models("pprint", "pformat saferepr")
def _text(m: Machine, args: Args, node: Any) -> Value:
    special_methods.show(m, args.at(0, "object"), node)
    return STR


@models("builtins", "str format")
def _str(m: Machine, args: Args, node: Any) -> Value:
    special_methods.show(m, args.at(0, "object"), node, as_text=True)
    return STR


def _number(name: str, result: Value) -> Model:
    def model(m: Machine, args: Args, node: Any) -> Value:
        for value in args.given():
            special_methods.converted(m, value, node, f"passed to `{name}`")
        if name in ("pow", "divmod") and cells(args.at(0) | args.at(1), "object"):
            return operators.binary(m, args.at(0), name, args.at(1), node)
        if name in ("abs", "round", "pow") and any(type(atom) is Cell for atom in args.at(0)):
            return m.call_unknown(args, node, kind="package" if cells(args.at(0), "package") else "data")
        if name == "slice" and (held := frozenset(atom for atom in union(args.given()) if type(atom) is not Scalar)):
            return result | m.make("data", node, dict.fromkeys(("start", "stop", "step"), held))
        return result

    return model


@models("builtins", "range")
def _range(m: Machine, args: Args, node: Any) -> Value:
    bounds = [literal(value) for value in args.given()]
    if 1 <= len(bounds) == len(args.positional) <= 2 and all(type(each) is int for each in bounds):
        return of(Scalar("range", range(*bounds)))
    return _number("range", of(Scalar("range")))(m, args, node)


@models("builtins", "len")
def _len(m: Machine, args: Args, node: Any) -> Value:
    classified.refuse(m, args.at(0), node, "passed to `len`")
    special_methods.call(m, args.at(0), "__len__", Args(), node)
    known = None if m.repeating or m.store.get(SESSION, Part.SKIPPED_CALLS) else ordered.variants_of(m, args.at(0))
    return union(constant(len(parts)) for parts in known) if known else INT


@models("json", "dumps dump")
def _dumps(m: Machine, args: Args, node: Any) -> Value:
    if not (args.named("default") or args.named("cls")):
        classified.refuse_within(m, args.at(0, "obj"), node, "turned into JSON")
    unknown.write_to(m, args.at(1, "fp") if len(args.positional) > 1 or "fp" in args.keywords else EMPTY, node)
    if args.named("default") or args.named("cls"):
        helper = m.call_unknown(args, node, keeps=False)
        m.guess(lambda: m.call_method(frozenset(cells(helper, "data")), "encode", Args(args.at(0)), node))
    return STR


@models("builtins", "bool")
def _bool(m: Machine, args: Args, node: Any) -> Value:
    special_methods.truth(m, args.at(0), node)
    return BOOL


@models("builtins", "hash")
def _hash(m: Machine, args: Args, node: Any) -> Value:
    special_methods.hashed(m, args.at(0), node)
    return INT


@models("io", "StringIO BytesIO")
def _buffer(m: Machine, args: Args, node: Any) -> Value:
    classified.refuse(m, args.at(0), node, "put in a buffer")
    return m.make("data", node, {}, "buffer")


@models("builtins", "type")
def _type(m: Machine, args: Args, node: Any) -> Value:
    if len(args.positional) > 1 or args.starred is not None:
        m.refuse(node, vocabulary.METACLASS)
    return union(instances.type_of(m, atom) for atom in args.at(0))


_NUMBER_RESULTS = {"int ord": INT, "chr bin hex oct": STR, "abs round pow divmod complex": PLAIN}
_NUMBER_RESULTS |= {kind: of(Scalar(kind)) for kind in ("float", "slice")}
define({f"builtins: {name}": _number(name, result) for name, result in by_word(_NUMBER_RESULTS).items()})
define(
    {
        "builtins: isinstance issubclass callable": lambda *_: BOOL,
        "builtins: id": lambda *_: INT,
        "builtins: dir": lambda m, _, node: m.make("list", node, {ITEMS: STR}),
        "builtins: object": lambda m, _, node: m.make("object", node, {}),
        "builtins: super": lambda m, args, node: instances.make_super(m, args, node),
        "logging: getLogger": lambda m, _, node: m.make("data", node, {}, "logger"),
    }
)
