"""Catching the ways out of a block."""

from __future__ import annotations

from collections.abc import Callable

from tacit.checker.proofs.state.machine import BREAK, CONTINUE, RAISE, RESULT, RETURN, Machine

_WAYS_OUT = (RAISE, RETURN, BREAK, CONTINUE)


def finally_(m: Machine, run: Callable[[], None], clean_up: Callable[[str], None], on_raise: bool = True) -> None:
    """`clean_up` runs on each way out of `run`, and is told which, or "". After an exception it must raise again."""
    outer = m.exits
    with m.collecting() as raises, m.collecting() as returns, m.collecting() as breaks, m.collecting() as continues:
        ways = dict(zip(_WAYS_OUT, (raises, returns, breaks, continues), strict=True))
        with m.using(exits={way: states for way, states in ways.items() if on_raise or way != RAISE}):
            m.may_raise()
            run()
    ends = [m.state]
    for way, states in ways.items():
        if states:
            m.state = m.join(states)
            result = m.state.store.pop(RESULT, None)
            with m.using(exits=outer):
                if way == RAISE:
                    clean_up(way)
                    ends.append(m.state)
                    continue
                clean_up(way)
                if result:
                    m.state.store[RESULT] = result
                m.leave(way)
    m.state = ends[0]
    clean_up("")
    m.state = m.join([*ends[1:], m.state])
