"""Printing: text goes to the broker, with the numbers of the classified values that were masked in it."""

from __future__ import annotations

import ast
import builtins
import codecs
import io
import sys
from typing import Any

from tacit.guest import classified, link, wire

# The first writes go out at once, so that they survive a timeout. A flood is batched.
_EAGER_WRITES = 1000
_BATCH = 2**13


class Output(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self) -> None:
        self.reset(mirror=False)

    def reset(self, *, mirror: bool) -> None:
        self.mirror = mirror
        self._batch: list[str] = []
        self._batched = self._writes = 0
        self._room = wire.MAX_OUTPUT + 1

    def writable(self) -> bool:
        return True

    def reconfigure(self, **_: object) -> None:
        """It takes any text already."""

    @property
    def buffer(self) -> _Bytes:
        return _Bytes()

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        self.emit(text, [])
        return len(text)

    def emit(self, text: str, numbers: list[int]) -> None:
        if link.in_vault or not link.active or self._room <= 0 or not text:
            return
        text = wire.transportable(str.__str__(text[: self._room]))
        self._room -= len(text)
        self._writes += 1
        if numbers and len(numbers) <= wire.MAX_CLASSIFIED_VALUES:
            self.flush()
            link.tell(wire.Print(text, numbers))
            return
        self._batch.append(text)
        self._batched += len(text)
        if self._writes <= _EAGER_WRITES or self._batched >= _BATCH:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            text, self._batch, self._batched = "".join(self._batch), [], 0
            link.tell(wire.Print(text))


class _Bytes(io.RawIOBase):
    _decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        stdout.write(self._decoder.decode(bytes(data)))
        return len(data)


stdout = Output()


class _Formatted(str):
    """Text that knows what it has masked."""

    numbers: list[int]

    def __format__(self, spec: str) -> str:
        if classified.masked is not None:
            classified.masked += self.numbers
        return super().__format__(spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str.__str__(self),)


def print(*values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False) -> None:
    if (sys.stdout if file is None else file) is not stdout:
        builtins.print(*values, sep=sep, end=end, file=file, flush=flush)
        return
    text = io.StringIO()
    numbers: list[int] = []
    outer, classified.masked = classified.masked, None
    try:
        if stdout.mirror:
            classified.masked = numbers
            values = tuple(_render(value, numbers) for value in values)
        builtins.print(*values, sep=sep, end=end, file=text)
    finally:
        classified.masked = outer
    stdout.emit(text.getvalue(), numbers)
    if flush:
        stdout.flush()


def _render(value: Any, numbers: list[int]) -> str:
    start = len(numbers)
    if type(value) is _Formatted:
        numbers += value.numbers
    text = str(value)
    if (masks := text.count(wire.MASK)) != len(numbers) - start:  # some are only text, and we cannot tell which
        numbers[start:] = [0] * masks
    return text


def _begin_format() -> list[int] | None:
    outer, classified.masked = classified.masked, []
    return outer


def _end_format(outer: list[int] | None, text: str) -> str:
    numbers, classified.masked = classified.masked, outer
    if not numbers:
        return text
    formatted = _Formatted(text)
    formatted.numbers = numbers
    return formatted


HELPERS = {"__tacit_begin_format__": _begin_format, "__tacit_end_format__": _end_format}


def instrument(tree: ast.Module) -> None:
    """Let the secure output unmask `print(f"{secret}")`, where the text is made before print sees it."""
    nodes = list(ast.walk(tree))
    # In a function, such as a `__repr__`, the masks may belong to text that a caller is making.
    in_functions = {each for node in nodes if isinstance(node, ast.FunctionDef) for each in ast.walk(node)}
    for node in nodes:
        match node:
            case ast.Call(ast.Name("print")):
                node.args = [_watched(argument) if _formats(argument) else argument for argument in node.args]
            case ast.Assign(value=ast.JoinedStr()) if node not in in_functions:
                node.value = _watched(node.value)


def _formats(node: ast.expr) -> bool:
    """Whether its masks will stand in the order in which they are made."""
    match node:
        case ast.JoinedStr() | ast.BinOp(ast.Constant(str()) | ast.JoinedStr(), ast.Mod() | ast.Add()):
            return True
        case ast.Call(ast.Attribute(ast.Constant(str()), "format") | ast.Name("str" | "repr" | "format")):
            return True
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [ast.GeneratorExp(each) | ast.ListComp(each)]):
            return _formats(each)
    return False


def _watched(node: ast.expr) -> ast.expr:
    begin = ast.Call(ast.Name("__tacit_begin_format__", ast.Load()), [], [])
    call = ast.Call(ast.Name("__tacit_end_format__", ast.Load()), [begin, node], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))
