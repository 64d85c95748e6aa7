"""Reads a configuration from a file, a dict and flags, and says in one line what is wrong with it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from tacit.config.model import Config, ConfigError
from tacit.config.reader import Reader, Repeated
from tacit.config.rules import BadSetting, Key

MAX_FILE_BYTES = 2**22


class Override(Struct, frozen=True):
    flag: str
    value: Any


def load(path: str | os.PathLike[str]) -> Config:
    return assemble(path, {})


def from_dict(settings: dict[str, object]) -> Config:
    return _convert(settings, "", {})


def assemble(path: str | os.PathLike[str] | None, overrides: Mapping[str, Override]) -> Config:
    """The file at `path`, if there is one, under `overrides`, whose keys are like "libraryConfig.llm.model"."""
    name = "" if path is None else os.fspath(path)
    settings = {} if path is None else _read(name)
    for key, override in overrides.items():
        settings = _with(settings, key.split("."), override.value)
    config = _convert(settings, name, {tuple(key.split(".")): override.flag for key, override in overrides.items()})
    return structs.replace(config, source=os.path.abspath(os.path.expanduser(name))) if name else config


def _read(name: str) -> Any:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) <= MAX_FILE_BYTES:
            return json.loads(data, object_pairs_hook=_object)
        cause = f"is larger than {MAX_FILE_BYTES >> 20} MiB"
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except json.JSONDecodeError as error:
        cause = _syntax_error(error)
    except UnicodeDecodeError as error:
        cause = f"is not UTF-8 text (byte {error.start}); save it as UTF-8"
    except RecursionError:
        cause = "is nested too deeply"
    except ValueError as error:
        cause = f"cannot be read: {error}"
    raise ConfigError(f"{name or repr(name)}: {cause}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # `json` would keep the last of two, and silently drop, say, the first list of classified paths.
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = Repeated() if key in found else value
    return found


def _syntax_error(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    if not error.doc.strip():
        return "is empty; the smallest configuration is {}"
    if after.startswith(("//", "/*", "#")):
        cause = "JSON has no comments"
    elif "trailing comma" in cause or (before.endswith(",") and after.startswith(("}", "]"))):  # 3.13 stops earlier
        cause = "JSON allows no comma after the last item"
    return f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}"


def _with(settings: Any, key: list[str], value: Any) -> Any:
    if not key:
        return value
    if settings is None:
        settings = {}
    if not isinstance(settings, dict):
        return settings  # the reader will refuse it
    return settings | {key[0]: _with(settings.get(key[0]), key[1:], value)}


def _convert(settings: Any, file: str, flags: dict[Key, str]) -> Config:
    def place(key: Key) -> str:
        flag = next((flag for flagged, flag in flags.items() if key[: len(flagged)] == flagged), None)
        return flag or ": ".join(filter(None, (file, _spelled(key)))) or "the configuration"

    reader = Reader()
    try:
        config = reader.read(Config, settings, ())
    except BadSetting as error:
        raise ConfigError(f"{place(error.key)}: {error.cause}") from None
    for key in reader.ignored:
        import logging

        user = "an MCP client" if "mcpServers" in key else "TACIT for Scala"
        logging.getLogger("tacit").warning("%s is ignored: only %s uses it", place(key), user)
    substituted: Config = structs.replace(config, substituted=tuple(reader.secrets))
    return substituted


def _spelled(key: Key) -> str:
    parts = (f".{part}" if isinstance(part, str) and part.isidentifier() else f"[{json.dumps(part)}]" for part in key)
    return "".join(parts).removeprefix(".")
