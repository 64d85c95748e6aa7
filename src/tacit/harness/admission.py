"""Decides whether a snippet may run: the checker's verdict, and the user's answer where policy falls short."""

from __future__ import annotations

import functools
from typing import Any

from msgspec import structs

from tacit import checker
from tacit.broker.asking import Declined
from tacit.broker.call import Call
from tacit.broker.conversation import Approved, Conversation
from tacit.checker import Facts, Verdict, World
from tacit.contracts.declare import Catalog
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import Forecast, Grant, Use
from tacit.contracts.language import MAX_CODE_BYTES
from tacit.harness.inputs import Inputs


class Gate:
    def __init__(self, conversation: Conversation, catalog: Catalog) -> None:
        self._conversation, self._catalog = conversation, catalog

    def check(self, code: str, facts: Facts, inputs: Inputs, once: tuple[Grant, ...] = ()) -> Verdict:
        config = self._conversation.config
        if config.safe_mode:
            for cls in self._catalog.late_classes():
                cls._anticipate(self._conversation, code)
            self._catalog.refresh()
            environment = Approved(self._conversation, once)
            foresee = functools.partial(self._foresee, environment)
            world = World(self._catalog.api, foresee, config.library_config.allowed_imports, environment.flags())
            return checker.check(code, world, facts, inputs)
        if len(code) > MAX_CODE_BYTES or len(code.encode(errors="replace")) > MAX_CODE_BYTES:
            return Verdict((Diagnostic("limit", 1, 1, "the code is larger than 1 MiB", "Send it in parts."),), facts)
        return Verdict((), facts)

    def admit(self, code: str, facts: Facts, inputs: Inputs, call: Call) -> Verdict:
        verdict = self.check(code, facts, inputs)
        if call.is_watched:
            call.watch.plan(code, verdict.effects)
        if not (verdict.diagnostics and call.config.ask):
            return verdict
        grants = tuple(dict.fromkeys(verdict.grants))
        if ports := tuple(grant for grant in grants if grant.kind == "port"):  # a job's port is open to its plan
            grants = tuple(dict.fromkeys((*ports, *self.check(code, facts, inputs, ports).grants)))
        approved = self.check(code, facts, inputs, grants) if grants else verdict
        if approved.diagnostics and (taint := call.liftable_taint()):
            grants = (taint, *dict.fromkeys(self.check(code, facts, inputs, (taint,)).grants))
            lifted = self.check(code, facts, inputs, grants)
            approved = approved if lifted.diagnostics else lifted
        if approved.diagnostics:  # nobody should be asked about a plan that would be rejected anyway
            return approved
        try:
            call.asker.obtain(grants, "Before this plan runs, the agent asks to:")
        except Declined as declined:
            diagnostics = tuple(_advised(each, declined) for each in verdict.diagnostics)
            return Verdict(diagnostics, verdict.facts, verdict.effects)
        return self.check(code, facts, inputs, grants)  # the flags may have changed meanwhile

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


def _advised(diagnostic: Diagnostic, declined: Declined) -> Diagnostic:
    """After a no, the usual help would only send the model back to the user."""
    return structs.replace(diagnostic, help=declined.advice if declined.was_asked else f"{diagnostic.help} {declined}")
