"""What goes into a check, and what comes out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from tacit.contracts.api import Api
from tacit.contracts.diagnostics import Diagnostic
from tacit.contracts.forecast import Foresee, Grant


class World(Struct, frozen=True):
    """All that a check may know besides the source and the session's facts."""

    api: Api
    foresee: Foresee
    allowed_imports: tuple[str, ...] = ()
    raised_flags: Mapping[str, str] = {}  # the conversation's flags that are raised now, each with its cause


class Facts(Struct, frozen=True):
    """What earlier snippets of a session have established. A check never changes the facts that it is given."""

    reach: Any = None
    proofs: Any = None

    def settle(self) -> None:
        """Do now what the next check would otherwise have to begin with."""
        if self.reach is not None:
            self.reach.settle()


class Verdict(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]
    facts: Facts  # the session's facts from now on, if the snippet runs to an `ok` end
    effects: tuple[str, ...] = ()
    grants: tuple[Grant, ...] = ()  # not empty only if allowing these would lift every diagnostic
    compiled: bytes = b""  # marshalled: the statements, and the last expression or None. It may be left empty
