"""What the broker offers to a capability."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from tacit.config import Config

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Classified(Generic[T_co]):
    """A classified value, as a capability holds it. `Context.later` is the only way to its content."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "Classified(***)"


class Environment(Protocol):
    """The conversation."""

    @property
    def config(self) -> Config: ...

    def shared(self, make: Callable[[Environment], T]) -> T:
        """The conversation's one result of `make`. If it has a `close()`, that is called at the end."""

    def granted(self, kind: str) -> frozenset[str]:
        """The targets of this kind that the user has allowed beyond the configuration."""

    def is_tainted(self) -> bool: ...

    def saw_untrusted(self) -> bool: ...

    def warn(self, message: str) -> None:
        """Tell the operator, once for each message. The model does not see it."""

    def note(self, message: str) -> None:
        """Write a line to the secure output. It may hold classified text."""


class Context(Environment, Protocol):
    """The conversation, and the snippet that is running. No scope outlives its snippet."""

    def time_left(self) -> float:
        """Seconds until the snippet, or the work given to `later`, is stopped. Wait no longer than this."""

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """While in the block, a timeout or a cancellation calls `interrupt`, from another thread."""

    def taint(self, cause: str) -> None:
        """Taint the conversation. Call it before private data is touched: `cause` is like "reading hr/pay.txt"."""

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """While in the block, `interrupt` is called before any session goes on to touch private data."""

    def require_untainted(self, action: str) -> None:
        """Raise PermissionError, with the cause of the taint, if `action` ("a request to x.org") may not publish."""

    def classify(self, value: T) -> Classified[T]:
        """Wrap plain data."""

    def later(self, work: Callable[..., T], *values: Classified[Any], sink: bool = False) -> Classified[T]:
        """Queue `work(*contents)` behind the session's other classified work, and return at once.

        Settle destination and policy first: nothing that `work` does or raises may reach the model. A content is
        text, bytes or a record. If one of `values` has failed or is anything else, `work` is skipped. With
        `sink`, the user is told so. The queue runs when the snippet's code has ended, so after its scopes have.
        """

    def finally_later(self, work: Callable[[], object]) -> None:
        """Queue clean-up that runs whatever has failed, even if the queue is given up."""
