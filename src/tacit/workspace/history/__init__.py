"""What the agent changed in a project, kept so that the user can take it back.

A **version** is what one path held at one time. A **change** is a path with its version before and after, and an
**entry** is the changes of one snippet, or of one undo. File operations tell a `Recording` before each change. A
command cannot, so a `Snapshot` is compared with the tree afterwards. `Log` reads entries and undoes them.

The old version is always in the store before the path changes. What is not finished then is marked with its process's
`Lease`, and `recover` finishes it if that process has died.
"""

from __future__ import annotations

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tacit.contracts.context import Environment
    from tacit.workspace.history.errors import NotKept
    from tacit.workspace.history.log import Log
    from tacit.workspace.history.recording import Recording
    from tacit.workspace.history.shared import History

__all__ = ["History", "Log", "NotKept", "Recording", "recover"]
_MODULES = {"History": "shared", "Log": "log", "NotKept": "errors", "Recording": "recording"}


def recover(environment: Environment) -> None:
    """Finish what killed servers left. With none, it costs one listing and imports no store."""
    from tacit.workspace.history.leases import any_abandoned
    from tacit.workspace.project import Project

    if any_abandoned(environment.shared(Project).state / "history"):
        from tacit.workspace.history.recovery import finish_abandoned
        from tacit.workspace.history.shared import History

        try:
            finish_abandoned(environment.shared(History))
        except OSError as error:
            environment.warn(f"what a killed server left in the history could not be finished: {error}")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
