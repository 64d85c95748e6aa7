"""Clearing the temporary files that a killed server left."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from tacit.contracts.context import Environment
from tacit.workspace.locks import Locks
from tacit.workspace.policy import TEMPORARY_PREFIX


def is_leftover(path: str) -> bool:
    """Not what an earlier release set aside under this prefix: that is the only copy, and has a dot in its name."""
    name = path.rpartition("/")[2]
    return name.startswith(TEMPORARY_PREFIX) and "." not in name[1:]


def clear_leftovers(environment: Environment, paths: Iterable[str]) -> None:
    """A living server has such a file only while it holds the lock."""
    if found := [path for path in paths if is_leftover(path) and os.path.isfile(path)]:
        with suppress(OSError), environment.shared(Locks).changing:
            for path in found:
                with suppress(OSError):
                    os.unlink(path)
