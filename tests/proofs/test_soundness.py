"""No program that the prover accepts breaks a Where when it runs."""

import ast
import random
from typing import Annotated

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tacit.checker import Facts, World, check_or_crash
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast
from tacit.guest.refinements import HELPERS, Where, instrument
from tests.proofs.programs import PRELUDE, snippets

WORLD = World(Catalog().api, lambda use: Forecast())
RUNS = 25


def is_accepted(parts):
    facts = Facts()
    for code in (PRELUDE.format(seed=0), *parts):
        verdict = check_or_crash(code, WORLD, facts)
        assert {each.code for each in verdict.diagnostics} <= {"refinement", "limit"}, code
        if verdict.diagnostics:
            return False
        facts = verdict.facts
    return True


def breaks_a_where(parts):
    """Whether a predicate is false in some run, even if the program catches the error."""
    broken = []

    def watched(predicate):
        where = Where(predicate)
        names = predicate.__code__.co_varnames[: predicate.__code__.co_argcount]
        call = f"lambda {', '.join(names)}: predicate({', '.join(names)}) or broken.append(1)"
        where.predicate = eval(call, {"predicate": predicate, "broken": broken})
        return where

    source = "\n".join((PRELUDE.format(seed="SEED"), *parts))
    program = compile(instrument(ast.parse(source)), "<program>", "exec")
    saved = random.getstate()
    for seed in range(RUNS):
        try:  # noqa: SIM105
            exec(program, {"Annotated": Annotated, "Where": watched, "SEED": seed, **HELPERS})
        except ValueError:
            pass
    random.setstate(saved)
    return bool(broken)


def test_accepted_programs_keep_their_refinements():
    outcomes = []

    @settings(max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 2**32))
    def holds(seed):
        parts = snippets(random.Random(seed))
        accepted, broken = is_accepted(parts), breaks_a_where(parts)
        outcomes.append((accepted, broken))
        assert not (accepted and broken), "\n# next snippet\n".join(parts)

    holds()
    # Neither refusing everything nor generating only harmless programs may pass.
    assert outcomes.count((True, False)) > 0.7 * sum(not broken for _, broken in outcomes)
    assert outcomes.count((False, True)) > 0.1 * len(outcomes)
