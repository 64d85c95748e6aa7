"""The checker: a function from source and facts to a verdict, with no I/O."""

import gc
from collections.abc import Mapping

from msgspec import structs

from tacit.checker.findings import Findings
from tacit.checker.inputs import as_assignments
from tacit.checker.proofs import postpone, prove
from tacit.checker.python.scopes import SnippetScopes
from tacit.checker.reach.analysis import analyze, reaches_api
from tacit.checker.reach.state.memory import Memory
from tacit.checker.safemode import SafeMode
from tacit.checker.source import parse
from tacit.checker.verdict import Facts, Verdict, World
from tacit.contracts.diagnostics import Diagnostic

__all__ = ["Facts", "Verdict", "World", "check"]


def check(source: str, world: World, facts: Facts, inputs: Mapping[str, object] | None = None) -> Verdict:
    """`inputs` are variables of plain data, defined just before the snippet.

    A crash of the checker is a rejection, like anything else that it cannot vouch for.
    """
    # Collections during a check find nothing, and would make its time grow faster than the code.
    pauses = gc.isenabled()
    try:
        if pauses:
            gc.disable()
        verdict = check_or_crash(source, world, _with_inputs(world, facts, inputs) if inputs else facts)
        return structs.replace(verdict, facts=facts) if verdict.diagnostics else verdict
    except Exception as error:
        message = f"the checker failed on this code ({type(error).__name__}), so it cannot run"
        return Verdict((Diagnostic("limit", 1, 1, message, "write it more simply, or in smaller snippets"),), facts)
    finally:
        if pauses:
            gc.enable()


def check_or_crash(source: str, world: World, facts: Facts) -> Verdict:
    parsed = parse(source)
    if isinstance(parsed, Diagnostic):
        return Verdict((parsed,), facts)
    tree, lines, compiled = parsed
    scopes, findings, memory = SnippetScopes(tree), Findings(lines), facts.reach or Memory()
    SafeMode(scopes, world, memory, findings).check()
    if findings and (findings.is_full() or not reaches_api(scopes, world, memory)):
        return Verdict(findings.diagnostics(), facts)
    memory, calls = analyze(scopes, world, memory, findings)
    effects = tuple(findings.effects)
    if findings:
        return Verdict(findings.diagnostics(), facts, effects, findings.grants())
    unproved, proved = prove(scopes, world, calls, facts.proofs)
    if unproved:
        return Verdict(tuple(map(findings.in_characters, unproved)), facts, effects)
    return Verdict((), Facts(memory, proved), effects, compiled=compiled)


def _with_inputs(world: World, facts: Facts, inputs: Mapping[str, object]) -> Facts:
    scopes = SnippetScopes(as_assignments(inputs))
    memory, _ = analyze(scopes, world, facts.reach or Memory(), Findings([]))
    return Facts(memory, postpone(scopes, facts.proofs))
