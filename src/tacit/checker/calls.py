"""What the first pass tells the second: which code can run at each point of a snippet."""

from __future__ import annotations

import ast
from typing import NamedTuple

from tacit.contracts.api import Operation

Function = ast.FunctionDef | ast.Lambda | ast.GeneratorExp


class FileUse(NamedTuple):
    """A call of `open` or its kind that may taint the conversation."""

    title: str
    is_certain: bool


Target = Function | Operation | FileUse


class CallMap:
    """An over-approximation, keyed by node identity. It covers earlier snippets' functions that this one reaches.

    It is empty for a snippet that can reach no capability, since that gets no deep analysis.
    """

    def __init__(self) -> None:
        # What a call expression itself may call. For a class of the agent's, that is its `__init__`.
        self.direct: dict[ast.Call, set[Target]] = {}
        # What else may run, any number of times, while the innermost expression or statement is evaluated:
        # callbacks of library functions, special methods, properties, decorators and the bodies of generators.
        self.indirect: dict[ast.AST, set[Target]] = {}
        # Calls that may also call something else: a built-in, a library function or an unknown value.
        self.open: set[ast.Call] = set()
