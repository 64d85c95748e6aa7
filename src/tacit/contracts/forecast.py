"""What policy can say about a call before it runs, from the literals in it."""

from __future__ import annotations

import enum
from collections.abc import Callable

from msgspec import Struct


class Unknown(enum.Enum):
    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


class Prefix(Struct, frozen=True):
    """A string of which only the start is known, as from f"https://example.com/{path}"."""

    text: str


class Use(Struct, frozen=True):
    """A call as the checker sees it.

    `arguments` has every parameter, defaults filled in. Each is a constant, a list of arguments, a Prefix,
    the Use that made a handle, or UNKNOWN. `receiver` is the Use that made `self`, where that is known.
    """

    owner: str
    operation: str
    arguments: dict[str, object]
    receiver: Use | None = None


class Grant(Struct, frozen=True):
    """Something beyond the configuration that the user may allow. Its capability defines `kind`."""

    kind: str
    target: str
    description: str  # as the user is asked, such as "read and write files below /srv/data"
    may_last: bool = True  # whether `always` is offered


class Refusal(Struct, frozen=True):
    message: str
    help: str
    grant: Grant | None = None  # what would lift it, if an answer can


class Forecast(Struct, frozen=True):
    effects: tuple[str, ...] = ()  # what a request asks for, such as "files: src (read-only)"
    refusals: tuple[Refusal, ...] = ()
    taints: bool | None = False  # None: it may
    publishes: str = ""  # the public place that the call is certain to reach


Foresee = Callable[[Use], Forecast]
