"""What the checker says about a snippet that it rejects."""

from typing import Literal

from msgspec import Struct

Code = Literal[
    "syntax",
    "limit",
    "unsafe",
    "unknown-name",
    "bad-call",
    "escape",
    "impure",
    "classified",
    "policy",
    "refinement",
    "linear",
    "tainted",
]


class Diagnostic(Struct, frozen=True):
    """One reason for a rejection. `line` and `column` count from 1, in the snippet that was checked."""

    code: Code
    line: int
    column: int
    message: str
    help: str
