"""The arguments of one `run`, checked."""

from __future__ import annotations

import codecs
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tacit.capabilities.commands.rules import BOTH_FORMS, check_name
from tacit.capabilities.filesystem import FileEntry

_MAX_VARIABLES = 500
# Each of these makes any program load code, which would leave commandPermissions with no meaning.
_LOADING = ("LD_", "GCONV_PATH", "GLIBC_TUNABLES", "BASH_ENV", "BASH_FUNC_")


class Request(NamedTuple):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    input: bytes
    timeout: float
    encoding: str
    errors: str
    ports: frozenset[int]


def parse(argv: Sequence[str | FileEntry], options: Mapping[str, Any]) -> Request:
    if options.get("shell"):
        raise ValueError(f"there is no shell=True. {BOTH_FORMS}")
    if not argv:
        raise ValueError("argv is empty: it starts with the program")
    words = [_text(word) for word in argv]
    check_name(words[0])
    timeout = options.get("timeout")
    if timeout is not None and math.isnan(timeout):
        raise ValueError("timeout must be a number of seconds, or None")
    encoding, errors = codecs.lookup(options.get("encoding") or "utf-8").name, options.get("errors") or "replace"
    if encoding in ("punycode", "idna"):  # their time grows with the square of the text
        raise LookupError(f"{encoding} is no encoding for a command's output")
    "".encode(encoding)  # refuses zlib and its kind
    codecs.lookup_error(errors)
    data = options.get("input") or b""
    return Request(
        words,
        _text(options.get("cwd") or "."),
        _environment(options.get("env") or {}),
        data.encode(encoding, options.get("errors") or "strict") if isinstance(data, str) else data,
        math.inf if timeout is None else timeout,
        encoding,
        errors,
        frozenset(options.get("ports", ())),
    )


def _environment(env: dict[str, str]) -> dict[str, str]:
    if len(env) > _MAX_VARIABLES:
        raise ValueError(f"env can have at most {_MAX_VARIABLES} variables")
    for name, value in env.items():
        if not name or "=" in _text(name):
            raise ValueError(f"illegal environment variable name: {name[:100]!r}")
        if name.startswith(_LOADING):
            raise PermissionError(f"env cannot set {name[:100]}, which loads other code into a program. Leave it out.")
        _text(value)
    return env


def _text(value: str | FileEntry) -> str:
    text = value if isinstance(value, str) else value.path
    if b"\0" in os.fsencode(text):  # bubblewrap's options are separated by it
        raise ValueError("embedded null byte")
    return text
