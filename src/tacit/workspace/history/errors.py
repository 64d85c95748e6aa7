"""A change whose old content cannot be kept is the user's to allow."""

from __future__ import annotations

from tacit.contracts.context import Environment
from tacit.contracts.forecast import Grant, Refusal

_KIND, _EVERY_PATH = "no-undo", "/"


class NoRoomError(OSError):
    """Keeping this content would pass `historyLimitMb`."""

    def __init__(self, size: int, limit: int) -> None:
        self.is_too_large = size > limit
        cause = f"it has {size / 2**20:,.1f} MB" if self.is_too_large else "the history is full"
        super().__init__(f"{cause}, and historyLimitMb is {limit >> 20}")


class NotKept(PermissionError):
    """Give `refusal` to `Context.require`, with no lock held, and try again."""

    def __init__(self, path: str, name: str, error: OSError) -> None:
        cause = error.strerror or str(error)
        if isinstance(error, NoRoomError) and error.is_too_large:
            grant = Grant(_KIND, path, f"change or delete {name} with no way to undo it: {cause}")
        else:
            what = f"change or delete {name}, and any other file that cannot be kept, with no way to undo it"
            grant = Grant(_KIND, _EVERY_PATH, f"{what}: {cause}", may_last=False)
        message = f"{name!r} was not changed, since its old content cannot be kept for `tacit undo`: {cause}"
        advice = "Tell the user, who can allow it, make room or raise the limit."
        self.refusal = Refusal(message, advice, grant)
        super().__init__(f"{message}. {advice}")


def may_lose(environment: Environment | None, path: str) -> bool:
    return environment is not None and not environment.granted(_KIND).isdisjoint((path, _EVERY_PATH))
