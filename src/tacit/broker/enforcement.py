"""Holds a call to its operation's contracts, whatever the checker has proved."""

from __future__ import annotations

import ast
import enum
import reprlib
from typing import Any

from tacit.broker.asking import Declined
from tacit.broker.call import Call
from tacit.broker.scopes import Scopes
from tacit.contracts import predicates, shapes
from tacit.contracts.api import TAINTED, UNTRUSTED, Operation, Requirement
from tacit.contracts.capability import Capability, Declared
from tacit.contracts.forecast import UNKNOWN, Grant, Refusal
from tacit.terminal import one_line

_RULE = "rule"  # the kind of grant that waives one


def has_contracts(operation: Operation) -> bool:
    return bool(operation.requires or operation.ensures or operation.raises_flags or operation.sets)


def _comparable(value: Any) -> Any:
    """A rule spells an enum's member by its value, and a path as text: `role != "admin"` must fail for Role.ADMIN."""
    if isinstance(value, dict):
        return {key if isinstance(key, tuple) else _comparable(key): _comparable(item) for key, item in value.items()}
    if isinstance(value, list | set | frozenset) or type(value) is tuple:
        return [_comparable(item) for item in value]
    if shapes.crosses_as_text(value) and not isinstance(value, Declared):
        return value.get_secret_value() if hasattr(value, "get_secret_value") else str(value)  # not the mask
    return value.value if isinstance(value, enum.Enum) else value


class Contract:
    """One call's. `receiver` is None for a request."""

    def __init__(
        self, call: Call, scopes: Scopes, operation: Operation, receiver: Declared | None, arguments: dict[str, Any]
    ) -> None:
        self._call, self._scopes, self._operation, self._receiver = call, scopes, operation, receiver
        self._arguments = arguments
        defaults = {parameter.name: parameter.default for parameter in operation.parameters}
        self._values = {**defaults, **_comparable(arguments), "self": receiver or UNKNOWN}
        self._measured: dict[tuple[int, str], Any] = {}
        self._result: object = UNKNOWN
        self._evaluator = predicates.Evaluator(lambda flag: flag in call.flags(), self._measure)

    def enter(self) -> None:
        requirements = self._operation.requires
        for requirement in requirements:
            if not requirement.ask:
                self._require(requirement)
        asked = [self._ask(each) for each in requirements if each.ask and not self._holds(each.predicate)]
        if asked:  # the conversation may have changed while the user thought
            for requirement in requirements:
                if not requirement.ask:
                    self._require(requirement)
        for effect in self._operation.raises_flags:
            if self._holds(effect.when) is not False:
                self._call.conversation.raise_flag(effect.flag, self._spelled())

    def leave(self, result: Any) -> None:
        operation = self._operation
        changes = {name: self._evaluator.value(value, self._values) for name, value in operation.sets.items()}
        holder = self._receiver or result
        if changes and isinstance(holder, Capability) and (scope := self._scopes.of(holder)):
            scope.state.update(changes)
        self._result = self._values["result"] = result
        for predicate in operation.ensures:
            if not self._holds(predicate):
                raise PermissionError(f"{self._spelled()} is denied: its result would have to satisfy `{predicate}`")

    def _holds(self, predicate: str) -> bool | None:
        return self._evaluator.holds(predicate, self._values)

    def _require(self, requirement: Requirement) -> None:
        if self._holds(requirement.predicate):
            return
        if (taint := self._call.liftable_taint()) and TAINTED in predicates.flags_in(requirement.predicate):
            self._call.require(Refusal(self._denial(requirement).removesuffix("."), "", taint))
        if not self._holds(requirement.predicate):
            raise PermissionError(self._denial(requirement))

    def _ask(self, requirement: Requirement) -> bool:
        name, rule = self._operation.title, requirement.predicate
        defaults = {each.name: each.default for each in self._operation.parameters if each.default is not None}
        arguments = [f"{key} = {value!r}" for key, value in {**self._arguments, **defaults, **self._arguments}.items()]
        # A yes that was given before a private read, or a stranger's text, must not cover the calls after it.
        raised = self._raised(requirement)
        why = " and ".join(map(self._in_words, self._broken(rule)))
        description = f"call {name}, though {why}" if why else f"call {name}, which always needs your approval"
        grant = Grant(_RULE, " ".join([name, rule, *raised]), description, may_last=not raised)
        try:
            self._call.asker.obtain([grant], detail="\n".join(map(one_line, arguments)), once_is_one_call=True)
        except Declined as declined:
            raise PermissionError(f"{self._denial(requirement)} {declined.advice}".strip()) from None
        return True

    def _broken(self, predicate: str) -> list[str]:
        """The parts of `a and b` that do not hold. `False` only says to ask always."""
        tree = predicates.parse(predicate)
        parts = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        return [part for part in map(ast.unparse, parts) if part != "False" and not self._holds(part)]

    def _in_words(self, part: str) -> str:
        flags = self._call.flags()
        if part == f"not {TAINTED}()":
            return f"it publishes, and the conversation has private data, from {flags.get(TAINTED)}"
        if part == f"not {UNTRUSTED}()":
            return f"the conversation has read a stranger's text, from {flags.get(UNTRUSTED)}"
        return f"it breaks the rule `{part}`"

    def _raised(self, requirement: Requirement) -> list[str]:
        return sorted(flag for flag in predicates.flags_in(requirement.predicate) if flag in self._call.flags())

    def _denial(self, requirement: Requirement) -> str:
        rule = " and ".join(self._broken(requirement.predicate)) if requirement.ask else requirement.predicate
        needs = f"`{rule}`" if rule else "the user's approval"
        parts = [f"{self._operation.title}() is denied: it requires {needs}."]
        return " ".join(filter(None, [*parts, *map(self._call.explain, self._raised(requirement)), requirement.help]))

    def _measure(self, subject: Any, field: str) -> Any:
        scope = self._scopes.of(subject) if isinstance(subject, Capability) else None
        if scope and field in scope.state:
            return None if scope.state[field] is UNKNOWN else scope.state[field]
        if isinstance(subject, Capability) and field in subject.state:  # a result, which has no scope yet
            return subject.state[field]
        if self._receiver is None or isinstance(subject, Declared) or subject is self._result:
            return _comparable(getattr(subject, field, None))
        if (id(subject), field) not in self._measured:
            try:
                self._measured[id(subject), field] = _comparable(self._receiver.measure(subject, field))
            except AttributeError:
                return None
        return self._measured[id(subject), field]

    def _spelled(self) -> str:
        brief = reprlib.Repr()
        brief.maxstring = brief.maxother = 80
        plain = [value for value in self._arguments.values() if not isinstance(value, Declared)]
        return f"{self._operation.title}({', '.join(map(brief.repr, plain[:3]))})"
