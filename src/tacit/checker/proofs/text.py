"""The methods of `str`."""

from __future__ import annotations

import ast

from tacit.checker.proofs import containers, escape, heap, loops
from tacit.checker.proofs import terms as t
from tacit.checker.proofs import values as v
from tacit.checker.proofs.machine import Machine
from tacit.checker.proofs.terms import Node, Term
from tacit.checker.proofs.values import Value

_SHORTENING = ("strip", "lstrip", "rstrip", "removeprefix", "removesuffix")
_LENGTHENING = ("lower", "upper", "title", "capitalize", "casefold", "swapcase", "center", "ljust", "rjust", "zfill")
_SPLITTING = ("split", "rsplit", "splitlines")


def call_method(
    m: Machine, receiver: v.Str | v.Opaque, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST
) -> Value | None:
    """An unknown receiver counts as text for the methods that only text and bytes have."""
    text, known = receiver.term, [v.literal(each) for each in args]
    if name in ("startswith", "endswith") and len(args) == 1:
        affixes = containers.exact_items(m, args[0]) or (args[0],)
        if all(isinstance(each, v.Str | v.Opaque) for each in affixes) and isinstance(args[0], v.Str | v.Tuple | v.Box):
            m.require(t.le(t.IS_TEXT, t.kind(text)) if isinstance(receiver, v.Opaque) and m.undefined is None else True)
            return v.Bool(t.or_(*(t.has_affix(name, text, each.term) for each in affixes)))  # type: ignore[attr-defined]
        return v.any_bool()
    if name in _SHORTENING + _LENGTHENING and v.NOT_CONSTANT not in known:
        if isinstance(text, str) and not keywords and name not in _LENGTHENING[6:]:
            return (
                v.Str(getattr(text, name)(*known))
                if all(isinstance(each, str) for each in known) and len(known) <= (name in _SHORTENING)
                else None
            )
        result = _same_each_time(text, f"{name}{known}")
        if isinstance(receiver, v.Opaque):
            m.assume(t.eq(t.kind(result), t.kind(text)))
        before, after = t.text_length(text), t.text_length(result)
        m.assume(t.le(after, before) if name in _SHORTENING else t.le(before, after))
        if name in _SHORTENING[:3] and not args and t.known_start(text).strip():
            m.assume(t.lt(0, after))
        return type(receiver)(result)
    if name in _SPLITTING:
        shortest = int(name != "splitlines" and not args and "sep" not in keywords)
        items = v.Contents(None, (v.like(v.any_str(shortest) if isinstance(receiver, v.Str) else v.opaque()),))
        nonempty = name != "splitlines" and bool(args) and isinstance(args[0], v.Str)
        length = v.natural(int(nonempty))
        if name == "splitlines" and isinstance(receiver, v.Str):
            m.assume(t.eq(t.lt(0, length), t.lt(0, t.text_length(text))))
        if (
            isinstance(text, str)
            and v.NOT_CONSTANT not in known
            and not keywords
            and len(text) < 1000
            and all(known[:1])
        ):
            parts = (
                getattr(text, name)(*known)
                if name != "splitlines" and isinstance([*known, " "][0], str) and len(known) < 2
                else text.splitlines()
                if name == "splitlines" and not known
                else None
            )
            if parts is not None:
                return heap.new_box(m, "list", v.Contents(tuple(map(v.Str, parts))))
        return heap.new_box(m, "list", items, length)
    if isinstance(receiver, v.Opaque):
        return None
    return _other(m, text, name, args, keywords, node)


def _same_each_time(text: Term, operation: str) -> Term:
    return t.field(text, operation)


def _other(m: Machine, text: Term, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST) -> Value:
    if name == "join" and len(args) == 1:
        parts = loops.collect(m, args[0], node)
        count, result = heap.stored_length(m, parts.term), v.any_str()

        def at_least_one_part() -> None:
            part = heap.pick(m, heap.contents(m, parts))
            if isinstance(part, v.Str):
                m.assume(t.le(t.text_length(part.term), t.text_length(result.term)))

        m.branch(t.lt(0, count), at_least_one_part, lambda: m.assume(t.le(t.text_length(result.term), 0)))
        m.assume(t.implies(t.lt(1, count), t.le(t.text_length(text), t.text_length(result.term))))
        return result
    escape.expose(m, v.Tuple((*args, *keywords.values())), node)
    m.may_raise()
    length = t.text_length(text)
    if name.startswith("is"):
        holds = Node("flag", (_same_each_time(text, name),), t.BOOL)
        return v.Bool(t.and_(holds, name in ("isascii", "isprintable") or t.lt(0, length)))
    if name in ("count", "index", "rindex"):
        return v.Int(heap.any_length(m, 0, t.add(length, 1) if name == "count" else length))
    if name in ("find", "rfind"):
        return v.Int(t.add(heap.any_length(m, 0, t.add(length, 1)), -1))
    if name in ("partition", "rpartition"):
        return v.Tuple((v.any_str(), v.any_str(), v.any_str()))
    if name in ("format", "format_map") and isinstance(text, str):
        start, _, rest = text.partition("{")
        end = rest.rpartition("}")[2]
        return v.Str(t.concat(t.concat(start.partition("}")[0], v.any_str().term), end if "{" not in end else ""))
    if name == "replace" and len(args) > 1 and isinstance(args[1], v.Str):
        result = v.any_str()
        m.assume(
            t.implies(
                t.and_(t.lt(0, length), t.lt(0, t.text_length(args[1].term))), t.lt(0, t.text_length(result.term))
            )
        )
        return result
    return v.opaque() if name in ("encode", "maketrans") else v.any_str()
