"""The logic that proofs are stated in. Constructors fold what is constant, so most goals never need a solver.

Sorts are SMT-LIB's. Text and objects are known by an identity of sort Int, and a Python str stands for its own.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

from tacit.checker.proofs.logic.budget import spend

BOOL, INT, REAL = "Bool", "Int", "Real"
# What `kind` says of an identity.
IS_NONE, IS_INT, IS_FLOAT, IS_TEXT, IS_OTHER = range(5)

_MOST_PARTS, _MOST_PARTS_OF_TEXT, _LONGEST_START = 2000, 128, 1000
# Only the order of serial numbers matters, so threads can share the counter and verdicts still repeat.
serial = itertools.count(1).__next__


class Node:
    __slots__ = ("_hash", "args", "axiom", "low", "newest", "op", "size", "sort")

    def __init__(self, op: str, args: tuple[Any, ...], sort: str, low: float = -math.inf) -> None:
        spend(1 + len(args))
        self.op, self.args, self.sort, self.low = op, args, sort, low
        self.axiom: Term = True  # of a variable: what defines it. It can always be satisfied.
        self.newest = 0
        self.size = 1  # as a tree, in which a part that is shared counts each time
        for arg in args:
            if type(arg) is Node:
                self.newest, self.size = max(self.newest, arg.newest), self.size + arg.size
        self._hash = hash((op, args))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(other) is Node and self._hash == other._hash and self.op == other.op and self.args == other.args
        )

    def __repr__(self) -> str:
        return f"({self.op} {' '.join(map(repr, self.args))})"


Term: TypeAlias = Node | bool | int | Fraction | str
NONE = Node("none", (), INT)


def variable(sort: str, low: float = -math.inf, op: str = "var") -> Node:
    number = serial()
    node = Node(op, (number,), sort, low)
    node.newest = number
    return node


def new_object() -> Node:
    """The identity of something that the code has just made, so that it differs from every other such."""
    return variable(INT, op="object")


def sort_of(term: Term) -> str:
    if isinstance(term, Node):
        return term.sort
    return BOOL if isinstance(term, bool) else REAL if isinstance(term, Fraction) else INT


def is_op(term: Term, op: str) -> bool:
    return type(term) is Node and term.op == op


def lower_bound(term: Any) -> Any:
    return term.low if type(term) is Node else -math.inf if isinstance(term, str) or abs(term) > 2**500 else term


def not_(term: Term) -> Term:
    if not isinstance(term, Node):
        return not term
    return term.args[0] if term.op == "not" else Node("not", (term,), BOOL)


def _connect(op: str, decisive: bool, terms: Iterable[Term]) -> Term:
    parts: dict[Term, None] = {}
    for term in terms:
        if not isinstance(term, Node):
            if term == decisive:
                return decisive
        elif term.op == op:
            parts.update(dict.fromkeys(term.args))
        else:
            parts[term] = None
    if len(parts) < 2:
        return next(iter(parts), not decisive)
    if any(type(part) is Node and part.op == "not" and part.args[0] in parts for part in parts):
        return decisive
    return Node(op, tuple(parts), BOOL)


def and_(*terms: Term) -> Term:
    return _connect("and", False, terms)


def or_(*terms: Term) -> Term:
    return _connect("or", True, terms)


def implies(premise: Term, conclusion: Term) -> Term:
    return or_(not_(premise), conclusion)


def ite(test: Term, yes: Term, no: Term) -> Term:
    if not isinstance(test, Node):
        return yes if test else no
    if yes == no:
        return yes
    sorts = (sort_of(yes), sort_of(no))
    if BOOL in sorts:
        yes, no = True if yes == test else yes, False if no == test else no
        if yes is True or no is True:
            return or_(test, no) if yes is True else or_(not_(test), yes)
        return or_(and_(test, yes), and_(not_(test), no))
    return Node("ite", (test, yes, no), REAL if REAL in sorts else INT, min(lower_bound(yes), lower_bound(no)))


def _over_cases(function: Callable[[Any], Term], term: Node) -> Term | None:
    """`function` of each side of a choice between constants, which then folds."""
    if term.op == "ite" and _has_constant_cases(term, 8):
        return ite(term.args[0], function(term.args[1]), function(term.args[2]))
    return None


def _has_constant_cases(term: Any, depth: int) -> bool:
    if type(term) is not Node or term.op == "concat":
        return True
    return term.op == "ite" and depth > 0 and all(_has_constant_cases(side, depth - 1) for side in term.args[1:])


def eq(left: Any, right: Any) -> Term:
    if type(left) is not Node:
        if type(right) is not Node:
            return bool(left == right)
        left, right = right, left
    if left == right:
        return True
    if left.sort == BOOL:
        return ite(right, left, not_(left))
    if type(right) is Node:
        if left.op == right.op == "object":
            return False
        return Node("=", (left, right) if left.newest >= right.newest else (right, left), BOOL)
    if isinstance(right, str):
        if left.op == "concat" and (
            lower_bound(text_length(left)) > len(right) or not right.startswith(known_start(left))
        ):
            return False
    elif right < left.low:
        return False
    cases = _over_cases(lambda side: eq(side, right), left)
    return Node("=", (left, right), BOOL) if cases is None else cases


def le(left: Any, right: Any) -> Term:
    if type(left) is not Node:
        if type(right) is not Node or left <= right.low:
            return bool(left <= lower_bound(right) if type(right) is Node else left <= right)
        cases = _over_cases(lambda side: le(left, side), right)
    elif type(right) is not Node:
        cases = False if right < left.low else _over_cases(lambda side: le(side, right), left)
    else:
        cases = True if left == right else None
    return Node("<=", (left, right), BOOL) if cases is None else cases


def lt(left: Term, right: Term) -> Term:
    return not_(le(right, left))


def add(left: Any, right: Any) -> Term:
    if type(left) is not Node:
        if type(right) is not Node:
            return left + right  # type: ignore[no-any-return]
        left, right = right, left
    if type(right) is not Node:
        if left.op == "+" and type(left.args[1]) is not Node:
            left, right = left.args[0], left.args[1] + right
        if right == 0:
            return left  # type: ignore[no-any-return]
    sort = REAL if REAL in (left.sort, sort_of(right)) else INT
    return Node("+", (left, right), sort, left.low + lower_bound(right))


def scale(term: Any, factor: Any) -> Term:
    if type(term) is not Node or factor == 0:
        return 0 if factor == 0 else term * factor
    if factor == 1:
        return term
    small = 0 < factor < 2**64 and abs(term.low) < 2**64
    return Node("*", (term, factor), term.sort, term.low * factor if small else -math.inf)


def sub(left: Term, right: Term) -> Term:
    return 0 if left == right else add(left, scale(right, -1))


def mul(left: Term, right: Term) -> Term:
    if not isinstance(left, Node):
        return scale(right, left)
    if not isinstance(right, Node):
        return scale(left, right)
    return Node("product", (left, right) if left.newest >= right.newest else (right, left), INT)


def floor_div(left: Any, right: Any) -> Term:
    """Python's //, for a divisor that is not the constant 0. SMT-LIB's div agrees for a positive one."""
    if type(right) is Node:
        return Node("quotient", (left, right), INT)
    if type(left) is not Node:
        return left // right  # type: ignore[no-any-return]
    return Node("div", (left, right), INT) if right > 0 else floor_div(scale(left, -1), -right)


def mod(left: Any, right: Any) -> Term:
    if type(right) is Node:
        return Node("remainder", (left, right), INT)
    if type(left) is not Node:
        return left % right  # type: ignore[no-any-return]
    return Node("mod", (left, right), INT, 0) if right > 0 else scale(mod(scale(left, -1), -right), -1)


def minimum(left: Term, right: Term) -> Term:
    return ite(le(left, right), left, right)


def maximum(left: Term, right: Term) -> Term:
    found = ite(le(right, left), left, right)
    if isinstance(found, Node) and found is not left and found is not right:
        found.low = max(lower_bound(left), lower_bound(right))
    return found


def kind(identity: Term) -> Term:
    return Node("kind", (identity,), INT) if isinstance(identity, Node) else IS_TEXT


def is_number(identity: Term) -> Term:
    return or_(eq(kind(identity), IS_INT), eq(kind(identity), IS_FLOAT))


def integer(identity: Term) -> Term:
    return Node("integer", (identity,), INT)


def number(identity: Term) -> Term:
    return Node("number", (identity,), REAL)


def boxed(value: Term) -> Term:
    """The identity of an integer."""
    return Node("box", (value,), INT)


def flag(identity: Term) -> Term:
    """The value of an identity that is known to be a bool."""
    return Node("flag", (identity,), BOOL)


def field(identity: Term, name: Term) -> Term:
    """A field of a frozen record: an uninterpreted measure."""
    return Node("field", (identity, name), INT)


def text_length(text: Term) -> Term:
    """The length of text. For None and numbers, it is positive exactly when they are true."""
    if not isinstance(text, Node):
        return len(str(text))
    if text.op == "concat":
        return add(text_length(text.args[0]), text_length(text.args[1]))
    cases = _over_cases(text_length, text)
    return Node("length", (text,), INT, 0) if cases is None else cases


def concat(left: Term, right: Term) -> Term:
    if isinstance(left, str) and isinstance(right, str) and len(left) + len(right) < 100_000:
        return left + right
    return right if left == "" else left if right == "" else Node("concat", (_outlined(left), _outlined(right)), INT)


def _outlined(text: Term) -> Term:
    """Of a text with very many parts, only its start and its length. `s = s + s` doubles them each time."""
    if not isinstance(text, Node) or text.size < _MOST_PARTS_OF_TEXT or text.op not in ("concat", "ite"):
        return text
    start, rest = known_start(text)[:_LONGEST_START], variable(INT)
    rest.axiom = eq(add(text_length(rest), len(start)), text_length(text))
    return concat(start, rest)


def named(term: Term) -> Term:
    """The same value. A huge term gets a variable to stand for it, so that nothing walks all of it again."""
    if not isinstance(term, Node) or term.size < _MOST_PARTS:
        return term
    name = variable(term.sort, term.low)
    name.axiom = Node("=", (name, term), BOOL)
    return name


def known_start(text: Term) -> str:
    while isinstance(text, Node) and text.op == "concat":
        text = text.args[0]
    return text if isinstance(text, str) else ""


def has_affix(method: str, text: Term, affix: Term) -> Term:
    """`method` is "startswith" or "endswith"."""
    if affix in ("", text):
        return True
    if not isinstance(text, Node):
        return getattr(text, method)(affix) if isinstance(affix, str) else Node(method, (text, affix), BOOL)
    start = known_start(text)
    if method == "startswith" and isinstance(affix, str) and not affix.startswith(start):
        return start.startswith(affix)
    if text.op == "concat":
        edge = text.args[method == "endswith"]
        if isinstance(edge, str) and isinstance(affix, str) and not getattr(affix, method)(edge):
            return has_affix(method, edge, affix)
        return or_(has_affix(method, edge, affix), Node(method, (text, affix), BOOL))
    cases = _over_cases(lambda side: has_affix(method, side, affix), text)
    return Node(method, (text, affix), BOOL) if cases is None else cases


_BUILDERS: dict[str, Callable[..., Term]] = {
    "and": and_,
    "or": or_,
    "not": not_,
    "ite": ite,
    "=": eq,
    "<=": le,
    "+": add,
    "*": scale,
    "length": text_length,
}


def rewrite(term: Term, replace: Callable[[Node], Term | None], done: dict[Node, Term]) -> Term:
    """The term with each node for which `replace` has an answer replaced by it."""
    if not isinstance(term, Node):
        return term
    found = done.get(term)
    if found is None:
        spend(len(term.args))
        found = replace(term)
        if found is None:
            args = tuple(rewrite(arg, replace, done) for arg in term.args)
            if all(new is old for new, old in zip(args, term.args, strict=True)):
                found = term
            else:
                build = _BUILDERS.get(term.op)
                found = build(*args) if build else Node(term.op, args, term.sort, term.low)
        done[term] = found
    return found


def nodes_in(*terms: Term, into: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once, outermost first. `into` says which to look inside."""
    pending, seen = [*reversed(terms)], set()
    while pending:
        term = pending.pop()
        if type(term) is Node and term not in seen:
            spend()
            seen.add(term)
            yield term
            if into is None or into(term):
                pending += reversed(term.args)


def conjuncts(formula: Term) -> tuple[Node, ...]:
    return () if not isinstance(formula, Node) else formula.args if formula.op == "and" else (formula,)


def is_connective(node: Node) -> bool:
    return node.op in ("and", "or", "not")
