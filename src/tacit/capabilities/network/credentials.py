"""Which of the operator's `credentials` a request gets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

from tacit.capabilities.network.headers import encode_header
from tacit.capabilities.network.hosts import Pattern
from tacit.config import ConfigError


class Entry(NamedTuple):
    pattern: Pattern
    prefix: str  # empty, or like /npm/private
    headers: dict[bytes, bytes]

    def __str__(self) -> str:
        return f"{self.pattern}{self.prefix}"


class Credentials:
    def __init__(self, configured: Mapping[str, Mapping[str, str]]) -> None:
        try:
            self.entries = sorted((_entry(place, headers) for place, headers in configured.items()), key=_narrowness)
        except ValueError as error:
            raise ConfigError(f"libraryConfig.credentials: {error}") from None
        self.patterns = tuple(entry.pattern for entry in self.entries)

    def exist_for(self, host: str, port: int) -> bool:
        return any(pattern.matches(host, port) for pattern in self.patterns)

    def for_path(self, host: str, port: int, path: str) -> dict[bytes, bytes]:
        """Where several entries set one header, the narrowest wins."""
        matching = (each for each in self.entries if each.pattern.matches(host, port) and _is_below(path, each.prefix))
        return {name: value for entry in matching for name, value in entry.headers.items()}


def _entry(place: str, headers: Mapping[str, str]) -> Entry:
    host, _, path = place.partition("/")
    encoded = dict(encode_header(name, value.strip()) for name, value in headers.items())
    return Entry(Pattern.parse(host), f"/{path}".rstrip("/"), encoded)


def _narrowness(entry: Entry) -> tuple[bool, int, int, bool]:
    return entry.pattern.is_exact, len(entry.pattern.name), len(entry.prefix), entry.pattern.port is not None


def _is_below(path: str, prefix: str) -> bool:
    return not prefix or (f"{path}/".startswith(f"{prefix}/") and ".." not in _segments(path))


def _segments(path: str) -> list[str]:
    """As the most lenient server reads them: decoded twice over, split at a backslash too, and less any `;name`."""
    return [part.partition(";")[0].strip() for part in re.split(r"[/\\]", unquote(unquote(path)))]


def as_resolved(path: str) -> str:
    kept: list[str] = []
    for segment in _segments(path):
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    return "/" + "/".join(kept)
