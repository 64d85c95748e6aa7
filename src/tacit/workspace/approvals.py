"""The `always` answers of a project."""

from __future__ import annotations

import json
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from tacit.contracts.context import Environment
from tacit.contracts.forecast import Grant
from tacit.storage import StateError, file_stamp, locked, replace_file
from tacit.workspace.project import Project

_VERSION = 1


class _Stored(Struct):
    version: int
    grants: list[Grant]


class Approvals:
    """`environment.shared(Approvals)`. What one process adds or clears holds at once in all the others."""

    def __init__(self, environment: Environment | None = None) -> None:
        self._environment = environment
        self.project = environment.shared(Project) if environment else Project()
        self._file = self.project.state / "approvals.json"
        self._known: tuple[object, tuple[Grant, ...]] = (None, ())

    def grants(self) -> tuple[Grant, ...]:
        """As of now, for the cost of one `stat`. A damaged record grants nothing."""
        stamp = file_stamp(self._file)
        if stamp != self._known[0]:
            try:
                self._known = (stamp, self.read())
            except StateError as error:
                self._known = (stamp, ())
                if self._environment:
                    self._environment.warn(str(error))
        return self._known[1]

    def read(self) -> tuple[Grant, ...]:
        try:
            stored = msgspec.convert(json.loads(self._file.read_bytes()), _Stored)
        except (FileNotFoundError, NotADirectoryError):
            return ()
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged"
        else:
            if stored.version == _VERSION:
                return tuple(stored.grants)
            cause = f"its format is version {stored.version}, and this Tacit reads version {_VERSION}"
        raise StateError(f"{self._file} cannot be used, as {cause}. `tacit approvals --clear` starts again.")

    def add(self, grants: Iterable[Grant]) -> None:
        """Those that may not last are left out. If they cannot be stored, the operator is told."""
        try:
            with locked(self.project.make_state() / "approvals.lock"):
                self._write([*self.read(), *(grant for grant in grants if grant.may_last)])
        except OSError as error:
            if self._environment is None:
                raise
            self._environment.warn(f"an `always` answer could not be stored, so it will be asked again: {error}")

    def remove(self, grants: Iterable[Grant]) -> None:
        gone = set(grants)
        with locked(self.project.make_state() / "approvals.lock"):
            self._write([grant for grant in self.read() if grant not in gone])

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)

    def _write(self, grants: list[Grant]) -> None:
        distinct = {(grant.kind, grant.target): grant for grant in grants}
        # msgspec's own encoder refuses the surrogates that stand for a path which is not UTF-8.
        text = json.dumps(msgspec.to_builtins(_Stored(_VERSION, list(distinct.values()))), indent=1)
        replace_file(self._file, text.encode(), private=True)
