"""The capabilities that are alive in a snippet."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from tacit.contracts.capability import Capability

MAX_SCOPES = 256
MAX_STREAMS = 256


class Scope:
    def __init__(self, number: int, capability: Capability) -> None:
        self.number, self.capability = number, capability
        self.state: dict[str, Any] = dict(capability.state)
        self.dependents: dict[int, Scope] = {}
        self.parents: list[Scope] = []


class Scopes:
    def __init__(self, numbers: itertools.count[int]) -> None:
        self._numbers = numbers  # the session's, so that a stale handle never names a new scope
        self._live: dict[int, Scope] = {}
        self._by_identity: dict[int, Scope] = {}
        self._streams: dict[int, tuple[Scope | None, Iterator[Any]]] = {}

    def find(self, number: int, name: str) -> Scope:
        scope = self._live.get(number)
        if scope is None:
            raise PermissionError(f"{name} is used after its scope has ended. Request it again, or keep plain data.")
        return scope

    def of(self, capability: Capability) -> Scope | None:
        return self._by_identity.get(id(capability))

    def open(self, capability: Capability, parents: Iterable[Scope]) -> Scope:
        if len(self._live) >= MAX_SCOPES:
            capability.release(True)
            raise PermissionError(f"at most {MAX_SCOPES} scopes can be open at once")
        scope = Scope(next(self._numbers), capability)
        self._live[scope.number] = self._by_identity[id(capability)] = scope
        scope.parents += parents
        for parent in scope.parents:
            parent.dependents[scope.number] = scope
        return scope

    def close(self, number: int, *, failed: bool) -> None:
        """End a scope, after all that came from it. Each is released even if another's release raises."""
        scope = self._live.pop(number, None)
        if scope is None:
            return
        del self._by_identity[id(scope.capability)]
        for parent in scope.parents:
            parent.dependents.pop(number, None)
        try:
            self._close_each(list(scope.dependents))
            for stream in [stream for stream, (owner, _) in self._streams.items() if owner is scope]:
                self.drop_stream(stream)
        finally:
            scope.capability.release(failed)

    def close_all(self) -> None:
        self._close_each(list(self._live))
        for stream in list(self._streams):
            self.drop_stream(stream)

    def _close_each(self, numbers: list[int]) -> None:
        errors = []
        for number in reversed(numbers):
            try:
                self.close(number, failed=True)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def open_stream(self, owner: Scope | None, items: Iterator[Any]) -> int:
        number = next(self._numbers)
        self._streams[number] = owner, items
        if len(self._streams) > MAX_STREAMS:
            self.drop_stream(number)
            raise PermissionError(f"at most {MAX_STREAMS} iterators can be half read at once")
        return number

    def stream(self, number: int) -> tuple[Scope | None, Iterator[Any]]:
        if number not in self._streams:
            raise PermissionError("this iterator is used after its scope has ended")
        return self._streams[number]

    def drop_stream(self, number: int) -> None:
        _, items = self._streams.pop(number, (None, None))
        if close := getattr(items, "close", None):
            close()
