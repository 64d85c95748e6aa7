"""Turns the operator's rules for a tool into contracts. The checker and the broker do the rest."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from tacit.capabilities.gateway.names import identifier
from tacit.config.model import ToolRule
from tacit.contracts import predicates
from tacit.contracts.api import TAINTED, UNTRUSTED, FlagEffect, Requirement

_UNTAINTED = f"not {TAINTED}()"
_PUBLISHES = "This tool publishes, so it only works while nothing private has been read."


def matches(pattern: str, name: str) -> bool:
    """`*` is the one wildcard."""
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


class Rules:
    """All that apply to one tool. They add up, so no pattern can take back what another demands."""

    def __init__(self, configured: Mapping[str, ToolRule], tool: str) -> None:
        self.exposes = any(matches(pattern, tool) for pattern in configured)
        # A rule that spells the tool as agent code does must not be passed over.
        self.by_pattern = {
            pattern: rule
            for pattern, rule in configured.items()
            if matches(pattern, tool) or matches(pattern, identifier(tool))
        }
        self.labels = {label for rule in self.by_pattern.values() for label in rule.labels}

    def requirements(self) -> tuple[Requirement, ...]:
        firm: dict[str, Requirement] = {}
        askable: dict[str, None] = {}
        for rule in self.by_pattern.values():
            demands = {_UNTAINTED: _PUBLISHES} if "publishes" in rule.labels else {}
            demands |= {_one_line(rule.requires): ""} if rule.requires else {}
            for predicate, help in demands.items():
                if rule.otherwise == "ask":
                    askable[predicate] = None
                else:
                    firm.setdefault(predicate, Requirement(predicate, help))
        # One question for a call, however many of its rules it breaks.
        asked = ast.unparse(ast.BoolOp(ast.And(), [predicates.parse(each) for each in askable]))
        return (*firm.values(), *([Requirement(asked, ask=True)] if askable else []))

    def flag_effects(self) -> tuple[FlagEffect, ...]:
        flags = {"private": TAINTED, "untrusted": UNTRUSTED}
        return tuple(FlagEffect(flag) for label, flag in flags.items() if label in self.labels)

    def guarded(self) -> set[str]:
        """The names that the predicates read."""
        return {name for rule in self.by_pattern.values() if rule.requires for name, _ in reads(rule.requires)}

    def expects_none(self, argument: str) -> bool:
        """Whether each predicate that reads the argument says what None means, as `cc is None or ...` does."""
        texts = [rule.requires for rule in self.by_pattern.values() if rule.requires]
        return all(_compares_with_none(text, argument) for text in texts if argument in dict(reads(text)))


def reads(predicate: str) -> Iterator[tuple[str, str]]:
    """Each argument that a predicate reads, with the field that it takes, or ""."""
    return _reads(predicates.parse(predicate), frozenset())


def _reads(node: ast.AST, bound: frozenset[str]) -> Iterator[tuple[str, str]]:
    parts: list[ast.AST] = []
    match node:
        case ast.Name(name):
            yield from [] if name in bound else [(name, "")]
        case ast.Attribute(ast.Name(name), field):
            yield from [] if name in bound else [(name, field)]
        case ast.Call(function, arguments):
            parts = [*arguments, *([function.value] if isinstance(function, ast.Attribute) else [])]
        case ast.GeneratorExp(body, [ast.comprehension(ast.Name(item), items)]):
            yield from _reads(body, bound | {item})
            parts = [items]
        case _:
            parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _reads(part, bound)


def _compares_with_none(predicate: str, argument: str) -> bool:
    for node in ast.walk(predicates.parse(predicate)):
        match node:
            case ast.Compare(ast.Name(name), [_], [other]) if name == argument:
                if any(isinstance(each, ast.Constant) and each.value is None for each in ast.walk(other)):
                    return True
    return False


def _one_line(predicate: str) -> str:
    return ast.unparse(predicates.parse(predicate)) if "\n" in predicate or "#" in predicate else predicate.strip()
