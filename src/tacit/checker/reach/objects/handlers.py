"""Exceptions. Every call may raise, so a handler starts from the join of all that its block has done."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tacit.checker.reach.state.machine import Exits, Machine, Way
from tacit.checker.reach.state.store import Delta


def run_guarded(m: Machine, node: Any, body: Callable[[], object], catching: set[str]) -> tuple[Exits, Delta]:
    """The ways out of `body`, and the state when it raises: every call may, so that is the join of all prefixes."""
    store, outer = m.store, m.caught
    mark = len(store.log)
    store.watchers += 1
    m.caught = outer | catching
    exits = m.region(body)
    store.watchers -= 1
    m.caught = outer
    m.spend((len(store.log) - mark) // 8)
    raised = m.retired(store.weakened(store.log[mark:]), node)
    if not store.watchers:
        del store.log[mark:]
    return exits, raised


def starting_from(m: Machine, state: Delta, body: Callable[[], object]) -> Exits:
    def enter() -> None:
        m.store.apply(state)
        body()

    return m.region(enter)


def merged(m: Machine, alternatives: list[Exits]) -> Exits:
    ways = {way: None for exits in alternatives for way in exits}
    return {way: m.store.merge([exits[way] for exits in alternatives if way in exits]) for way in ways}


def run_with_cleanup(m: Machine, node: Any, body: Callable[[], object], cleanup: Callable[[], object]) -> None:
    """`try: body` and `finally: cleanup`."""
    exits, raised = run_guarded(m, node, body, set())

    def leave(way: Way | None) -> None:
        cleanup()
        if way:
            m.jump(way)
        m.store.live = False

    ways: list[tuple[Way | None, Delta]] = [*exits.items(), (None, raised)]
    m.resume(merged(m, [starting_from(m, state, lambda: leave(way)) for way, state in ways]))  # noqa: B023
