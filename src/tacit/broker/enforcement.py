"""Holds a call to its operation's contracts, whatever the checker has proved."""

from __future__ import annotations

import reprlib
from typing import Any

from tacit.broker.call import Call
from tacit.broker.scopes import Scopes
from tacit.contracts import predicates
from tacit.contracts.api import Operation, Requirement
from tacit.contracts.capability import Capability, Declared
from tacit.contracts.forecast import UNKNOWN
from tacit.contracts.questions import Question


def has_contracts(operation: Operation) -> bool:
    return bool(operation.requires or operation.ensures or operation.raises_flags or operation.sets)


class Contract:
    """One call's. `receiver` is None for a request."""

    def __init__(
        self, call: Call, scopes: Scopes, operation: Operation, receiver: Declared | None, arguments: dict[str, Any]
    ) -> None:
        self._call, self._scopes, self._operation, self._receiver = call, scopes, operation, receiver
        self._arguments = arguments
        defaults = {parameter.name: parameter.default for parameter in operation.parameters}
        self._values = {**defaults, **arguments, "self": receiver or UNKNOWN}
        self._measured: dict[tuple[int, str], Any] = {}
        self._result: object = UNKNOWN
        self._evaluator = predicates.Evaluator(lambda flag: flag in call.conversation.flags, self._measure)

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
        if not self._holds(requirement.predicate):
            raise PermissionError(self._denial(requirement))

    def _ask(self, requirement: Requirement) -> bool:
        title = f"The agent wants to call {self._operation.title}, against the rule: {requirement.predicate}"
        defaults = {each.name: each.default for each in self._operation.parameters if each.default is not None}
        items = tuple(
            f"{name} = {value!r}" for name, value in {**self._arguments, **defaults, **self._arguments}.items()
        )
        answer = self._call.ask(Question(title, items or ("(no arguments)",), ("once", "no")))
        if answer.choice == "no":
            said = f" The user says: {answer.message}" if answer.message else ""
            raise PermissionError(f"{self._denial(requirement)} The user has not approved it.{said}")
        return True

    def _denial(self, requirement: Requirement) -> str:
        conversation = self._call.conversation
        raised = [flag for flag in predicates.flags_in(requirement.predicate) if flag in conversation.flags]
        parts = [f"{self._operation.title}() is denied: it requires `{requirement.predicate}`."]
        return " ".join(filter(None, [*parts, *map(conversation.explain, raised), requirement.help]))

    def _measure(self, subject: Any, field: str) -> Any:
        scope = self._scopes.of(subject) if isinstance(subject, Capability) else None
        if scope and field in scope.state:
            return None if scope.state[field] is UNKNOWN else scope.state[field]
        if isinstance(subject, Capability) and field in subject.state:  # a result, which has no scope yet
            return subject.state[field]
        if self._receiver is None or isinstance(subject, Declared) or subject is self._result:
            return getattr(subject, field, None)
        if (id(subject), field) not in self._measured:
            try:
                self._measured[id(subject), field] = self._receiver.measure(subject, field)
            except AttributeError:
                return None
        return self._measured[id(subject), field]

    def _spelled(self) -> str:
        brief = reprlib.Repr()
        brief.maxstring = brief.maxother = 80
        plain = [value for value in self._arguments.values() if not isinstance(value, Declared)]
        return f"{self._operation.title}({', '.join(map(brief.repr, plain[:3]))})"
