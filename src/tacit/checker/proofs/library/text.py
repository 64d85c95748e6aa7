"""The methods of `str`."""

from __future__ import annotations

import ast
import functools

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Term
from tacit.checker.proofs.objects import comparisons
from tacit.checker.proofs.state import heap
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.values import Value
from tacit.checker.proofs.unfollowed import callbacks

_SHORTENING = ("strip", "lstrip", "rstrip", "removeprefix", "removesuffix")
_PADDING = ("center", "ljust", "rjust", "zfill")
_LENGTHENING = ("lower", "upper", "title", "capitalize", "casefold", "swapcase", *_PADDING)
_SPLITTING = ("split", "rsplit", "splitlines")
_FOLDED = (*_SHORTENING, *_SPLITTING, "lower", "upper", "title", "capitalize")


def call_method(
    m: Machine, receiver: v.Str | v.Opaque, name: str, args: list[Value], keywords: dict[str, Value], node: ast.AST
) -> Value | None:
    """An unknown receiver counts as text for the methods that only text and bytes have."""
    text, known = receiver.term, [v.literal(each) for each in args]
    if name in ("startswith", "endswith") and len(args) == 1:
        affixes = heap.exact_items(m, args[0]) or (args[0],)
        terms = [each.term for each in affixes if isinstance(each, v.Str | v.Opaque)]
        if len(terms) == len(affixes) and not isinstance(args[0], v.Opaque):
            m.require(t.le(t.IS_TEXT, t.kind(text)) if isinstance(receiver, v.Opaque) and m.undefined is None else True)
            return v.Bool(t.or_(*(t.has_affix(name, text, each) for each in terms)))
        return v.any_bool()
    constant = v.NOT_CONSTANT not in known and not keywords
    if constant and isinstance(text, str) and name in _FOLDED and len(text) < 1000:
        try:
            found = getattr(text, name)(*known)
        except (TypeError, ValueError):
            return v.opaque()
        return heap.new_box(m, "list", v.Contents(tuple(map(v.Str, found)))) if name in _SPLITTING else v.Str(found)
    # The same call on the same text gives the same result, so a test of one holds for the next.
    result = t.field(text, f"{name}{known}") if constant else t.variable(t.INT)
    if name in _SHORTENING + _LENGTHENING:
        if isinstance(receiver, v.Opaque):
            m.assume(t.eq(t.kind(result), t.kind(text)))
        before, after = t.text_length(text), t.text_length(result)
        m.assume(t.le(after, before) if name in _SHORTENING else t.le(before, after))
        if name in _PADDING and args and isinstance(width := args[0], v.Int):
            m.assume(t.eq(after, t.maximum(before, width.term)))
        if name in _SHORTENING[:3] and not args and t.known_start(text).strip():
            m.assume(t.lt(0, after))
        return type(receiver)(result)
    if name == "group" and constant and isinstance(receiver, v.Opaque) and len(args) < 2:  # of a match
        return v.Opaque(result)
    if name in _SPLITTING:
        count = t.text_length(result)
        if name != "splitlines" and isinstance(receiver, v.Str) and not keywords:
            if not args:
                m.assume(t.eq(t.lt(0, count), t.lt(0, t.text_length(t.field(text, "strip[]")))))
            elif isinstance(args[0], v.Str) and known[1:] in ([], [1]):
                m.assume(t.eq(t.lt(1, count), comparisons.contains(m, receiver, args[0], node)))
        return _split(m, receiver, name, args, keywords, count)
    callbacks.looked_at(m, v.Tuple(tuple(keywords.values())), node)
    return None if isinstance(receiver, v.Opaque) else _other(m, text, name, args, result, node)


def _split(
    m: Machine, receiver: v.Str | v.Opaque, name: str, args: list[Value], keywords: dict[str, Value], length: Term
) -> Value:
    at_spaces = name != "splitlines" and not args and "sep" not in keywords
    if name == "splitlines":
        m.assume(t.eq(t.lt(0, length), t.lt(0, t.text_length(receiver.term))))
    elif args and isinstance(args[0], v.Str):
        m.assume(t.lt(0, length))
    part = v.any_str(int(at_spaces))
    return heap.new_box(
        m, "list", v.Contents(None, (v.like(part if isinstance(receiver, v.Str) else v.Opaque(part.term)),)), length
    )


def _other(m: Machine, text: Term, name: str, args: list[Value], same: Term, node: ast.AST) -> Value:
    if name == "join" and len(args) == 1:
        parts = m.collect(args[0], node)
        if (items := heap.exact_items(m, parts)) and all(isinstance(each, v.Str) for each in items):
            terms = [each.term for each in items if isinstance(each, v.Str)]
            return v.Str(functools.reduce(lambda start, part: t.concat(t.concat(start, text), part), terms))
        count, result = heap.stored_length(m, parts.term), v.any_str()

        def at_least_one_part() -> None:
            part = heap.pick(m, heap.contents(m, parts))
            if isinstance(part, v.Str):
                m.assume(t.le(t.text_length(part.term), t.text_length(result.term)))

        m.branch(t.lt(0, count), at_least_one_part, lambda: m.assume(t.le(t.text_length(result.term), 0)))
        m.assume(t.implies(t.lt(1, count), t.le(t.text_length(text), t.text_length(result.term))))
        return result
    callbacks.looked_at(m, v.Tuple(tuple(args)), node)
    m.may_raise()
    length = t.text_length(text)
    if name.startswith("is"):
        holds = t.and_(t.flag(same), name not in ("isdigit", "isdecimal", "isnumeric") or t.le(0, t.integer(text)))
        return v.Bool(t.and_(holds, name in ("isascii", "isprintable") or t.lt(0, length)))
    if name in ("count", "index", "rindex", "find", "rfind"):
        found = t.integer(same)
        m.assume(t.and_(t.le(-1 if name.endswith("find") else 0, found), t.le(found, t.add(length, 1))))
        if args and isinstance(args[0], v.Str):
            m.assume(
                t.implies(t.lt(0, t.text_length(args[0].term)), (t.le if name == "count" else t.lt)(found, length))
            )
            if name.endswith("find") and len(args) == 1:
                m.assume(t.eq(t.le(0, found), comparisons.contains(m, v.Str(text), args[0], node)))
        return v.Int(found)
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
