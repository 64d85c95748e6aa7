"""From text to a tree that CPython would compile."""

from __future__ import annotations

import ast
import contextlib
import marshal
import re
import warnings
from types import CodeType

from tacit.contracts.diagnostics import Code, Diagnostic
from tacit.contracts.language import MAX_CODE_BYTES

_FILE = "<checked snippet>"
_SILENCE = ("ignore", None, Warning, re.compile(_FILE), 0)


def parse(source: str) -> tuple[ast.Module, list[str], bytes] | Diagnostic:
    """The tree, the lines and the compiled code of a snippet, or why it has none."""
    if len(source) > MAX_CODE_BYTES or len(source.encode(errors="replace")) > MAX_CODE_BYTES:
        return _whole("limit", "the code is longer than 1 MiB", "split it into several snippets of one session")
    text = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        return _at(text, text.index("\0"), "the code contains a NUL character", r"write it as \0 in a string")
    _silence_warnings()
    try:
        tree = _tree(text)
        compiled = _compiled(tree)  # some errors, such as `return` outside a function, are only found here
    except SyntaxError as error:
        return Diagnostic("syntax", error.lineno or 1, max(1, error.offset or 1), error.msg, "")
    except UnicodeEncodeError as error:
        return _at(text, error.start, "the code contains a lone surrogate", r"write it as a \u escape in a string")
    except (RecursionError, MemoryError, SystemError):
        return _whole("limit", "the code is nested too deeply", "name the inner parts, or use a loop or a table")
    except (ValueError, OverflowError) as error:
        return _whole("syntax", str(error), "")
    return tree, text.split("\n"), compiled


def _compiled(tree: ast.Module) -> bytes:
    """As `Verdict.compiled`."""
    body, last = tree.body, None
    if body and type(statement := body[-1]) is ast.Expr:
        body, last = body[:-1], ast.Expression(statement.value)
    first = compile(ast.Module(body, []), _FILE, "exec", dont_inherit=True, optimize=0)
    second = compile(last, _FILE, "eval", dont_inherit=True, optimize=0) if last else None
    # Marshalling sorts a constant set, which would change the order that a snippet sees it in.
    return b"" if _has_set((first, second)) else marshal.dumps((first, second))


def _has_set(constants: tuple[object, ...]) -> bool:
    return any(type(each) is frozenset or (type(each) is CodeType and _has_set(each.co_consts)) for each in constants)


def _tree(text: str) -> ast.Module:
    # Python 3.11 keeps one depth counter for all threads, and raises SystemError if two parses overlap.
    for _ in range(8):
        with contextlib.suppress(SystemError):
            return ast.parse(text, _FILE)
    return ast.parse(text, _FILE)


def _silence_warnings() -> None:
    # `catch_warnings` is not safe on several threads, so a filter for this one file name stays in place.
    if not warnings.filters or warnings.filters[0] != _SILENCE:
        warnings.filterwarnings("ignore", module=_FILE)


def _whole(code: Code, message: str, help: str) -> Diagnostic:
    return Diagnostic(code, 1, 1, message, help)


def _at(text: str, index: int, message: str, help: str) -> Diagnostic:
    return Diagnostic("syntax", text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index), message, help)
