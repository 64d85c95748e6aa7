"""Decides whether a snippet may run: the checker's verdict, and the user's answer where policy falls short."""

from __future__ import annotations

import functools
from typing import Any

from msgspec import Struct

from tacit import checker
from tacit.broker.conversation import Approved, Conversation
from tacit.broker.user import User
from tacit.checker import Facts, Verdict, World
from tacit.contracts.declare import Catalog
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import Forecast, Grant, Use
from tacit.contracts.language import MAX_CODE_BYTES
from tacit.contracts.questions import Answer, Question


class Admission(Struct):
    verdict: Verdict
    once: tuple[Grant, ...] = ()


class Gate:
    def __init__(self, conversation: Conversation, catalog: Catalog) -> None:
        self._conversation, self._catalog = conversation, catalog

    def check(self, code: str, facts: Facts, once: tuple[Grant, ...] = ()) -> Verdict:
        config = self._conversation.config
        if config.safe_mode:
            for cls in self._catalog.late_classes():
                cls._anticipate(self._conversation, code)
            self._catalog.refresh()
            foresee = functools.partial(self._foresee, Approved(self._conversation, once))
            world = World(
                self._catalog.api, foresee, config.library_config.allowed_imports, dict(self._conversation.flags)
            )
            return checker.check(code, world, facts)
        if len(code) > MAX_CODE_BYTES or len(code.encode(errors="replace")) > MAX_CODE_BYTES:
            return Verdict((Diagnostic("limit", 1, 1, "the code is larger than 1 MiB", "Send it in parts."),), facts)
        return Verdict((), facts)

    def admit(self, code: str, facts: Facts, user: User) -> Admission:
        verdict = self.check(code, facts)
        if not (verdict.grants and self._conversation.config.ask):
            return Admission(verdict)
        grants = tuple(dict.fromkeys(verdict.grants))
        # Nobody should be asked about a plan that would be rejected anyway.
        if (approved := self.check(code, facts, grants)).diagnostics:
            return Admission(approved)
        question = Question(
            "This plan goes beyond the configuration. It wants to:", tuple(g.description for g in grants)
        )
        answer = user.ask(question) if user.ask else Answer("no")
        if answer.choice not in ("once", "conversation"):
            return Admission(_declined(verdict, answer))
        if answer.choice == "conversation":
            self._conversation.grants.update(grants)
        return Admission(self.check(code, facts, grants), grants)  # the flags may have changed meanwhile

    def _foresee(self, environment: Approved, use: Use) -> Forecast:
        catalog = self._catalog
        home: Any = catalog.classes[use.owner] if use.owner else catalog.homes[use.operation]
        if not use.owner and (operation := catalog.api.functions[use.operation]).selects:
            selected = use.arguments.get(operation.parameters[0].name)
            if isinstance(selected, str) and selected in operation.selects:
                home = catalog.classes[operation.selects[selected]]
        forecast: Forecast = home.foresee(environment, use)
        if use.owner or forecast.effects or not catalog.api.functions[use.operation].is_request:
            return forecast
        return Forecast(
            (use.operation.removeprefix("request_"),), forecast.refusals, forecast.taints, forecast.publishes
        )


def _declined(verdict: Verdict, answer: Answer) -> Verdict:
    advice = "The user has not approved this. " + (
        f"They say: {answer.message}" if answer.message else "Do without it."
    )
    diagnostics = tuple(Diagnostic(d.code, d.line, d.column, d.message, advice) for d in verdict.diagnostics)
    return Verdict(diagnostics, verdict.facts, verdict.effects)
