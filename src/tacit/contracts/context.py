"""What the broker offers to a capability."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from tacit.config import Config
    from tacit.contracts.forecast import Refusal
    from tacit.contracts.questions import Question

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

    def outlasting(self, freeze: Callable[[bool], object], *, can_rest: bool = False) -> AbstractContextManager[None]:
        """Around a process that runs between snippets, and so could time classified work.

        In the block that work runs only in slots: after `freeze(True)` has returned, and before `freeze(False)`.
        A process that `can_rest` stays frozen between calls too, so the work goes on there.
        """


class Context(Environment, Protocol):
    """The conversation, and the snippet that is running. No scope outlives its snippet."""

    def time_left(self) -> float:
        """Seconds until the snippet, or the work given to `later`, is stopped. Wait no longer than this."""

    def on_stop(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """While in the block, a timeout or a cancellation calls `interrupt`, from another thread."""

    def for_snippet(self, make: Callable[[Context], T]) -> T:
        """The snippet's one result of `make`.

        If it has them, `ended()` is called when the code has ended, whatever its status, and before the reply, and
        `close()` when the snippet's classified work has ended too, which can be long after.
        """

    def require(self, refusal: Refusal | None) -> None:
        """Ask the user for the refusal's grant, if it has one, and raise PermissionError unless they give it.

        Afterwards `granted` has it. Any thread may call this, and must hold no lock. The snippet's clock stops.
        """

    def confirm(self, question: Question, denial: str) -> None:
        """Ask about one act, with `once` and `no`. PermissionError starts with `denial`. Otherwise as `require`."""

    def tell(self, sentence: str) -> None:
        """Add to the reply's `notes`, once. The model reads them, so nothing classified may decide this."""

    def progress(self, line: str) -> None:
        """Say what long work is doing. The model may see it, so from classified work it goes nowhere."""

    def report(self, problem: str, path: str | None = None, cause: str = "") -> None:
        """Tell the user, and never the model, of trouble with classified work. Only `cause` may be classified."""

    def on_freeze(self, freeze: Callable[[bool], object]) -> AbstractContextManager[None]:
        """In work given to `later`: `freeze(True)` must stop its processes, as a call has come, and False resume."""

    def taint(self, cause: str) -> None:
        """Taint the conversation. Call it before private data is touched: `cause` is like "reading hr/pay.txt"."""

    def distrust(self, cause: str) -> None:
        """Set `saw_untrusted()`. Call it before text that a stranger could have written is returned."""

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """While in the block, `interrupt` is called before any session goes on to touch private data."""

    def require_untainted(self, action: str) -> None:
        """Raise PermissionError, with the cause of the taint, if `action` ("a request to x.org") may not publish."""

    def classify(self, value: T) -> Classified[T]:
        """Wrap plain data."""

    def later(
        self,
        work: Callable[..., T],
        *values: Classified[Any],
        sink: bool = False,
        places: Sequence[str] = ("/",),
        raw: bool = False,
    ) -> Classified[T]:
        """Queue `work(*contents)`, and return at once. It runs after the snippet's code, perhaps long after its reply.

        Settle destination and policy first: nothing that `work` does or raises may reach the model. A content is
        text, bytes or a record. If one of `values` has failed or is anything else, `work` is skipped. With `sink`,
        the user is told of any failure, under the first of `places`. With `raw`, text comes as `wire.Text`, undecoded.

        Work keeps its order, in the whole conversation, where `places` overlap. Each is an absolute path, which
        covers all below it, or a name such as "network". Other work may overtake, on another thread.
        """

    def finally_later(self, work: Callable[[], object], *, places: Sequence[str] | None = None) -> None:
        """Queue clean-up that runs whatever has failed or been cut off. By default it has the last work's places."""

    def run_classified_work(self, seconds: float) -> None:
        """Give what is queued a slot now, with no lock held. It may not be done by then, and you cannot ask."""

    def pace(self, size: int) -> None:
        """In work given to `later`, with no lock held: wait until a step over `size` bytes would go unnoticed."""
