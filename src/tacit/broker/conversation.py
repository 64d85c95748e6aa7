"""What all sessions of one Harness share: settings, flags, approvals and each capability's long-lived state."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from tacit.broker.schedule import Schedule
from tacit.broker.secure_output import SecureOutput
from tacit.broker.user import Signal
from tacit.config import Config
from tacit.contracts.api import TAINTED, UNTRUSTED
from tacit.contracts.context import Environment
from tacit.contracts.forecast import Grant
from tacit.redaction import configured_redactor
from tacit.workspace.approvals import Approvals
from tacit.workspace.taint import KeptTaint, Taint
from tacit.workspace.watch import Watch

T = TypeVar("T")

EARLIER_TAINT = "taint"  # the kind of grant that lifts the taint which an earlier server left


class Conversation:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.flags: dict[str, str] = {}  # each raised flag, with its first cause
        self.grants: set[Grant] = set()
        self.secure_output = SecureOutput(config.library_config.secure_output, self.warn)
        self._tainted = Signal()
        self._kept: KeptTaint | None = None
        self._earlier: Taint | None = None
        self._shared: dict[Callable[[Environment], Any], Any] = {}
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    def shared(self, make: Callable[[Environment], T]) -> T:
        if make not in self._shared:
            with self._lock:
                if make not in self._shared:
                    self._shared[make] = make(self)
        result: T = self._shared[make]
        return result

    def granted(self, kind: str) -> frozenset[str]:
        return _targets((*self.grants, *self.shared(Approvals).grants()), kind)

    def is_tainted(self) -> bool:
        return Approved(self).is_tainted()

    def saw_untrusted(self) -> bool:
        return UNTRUSTED in self.flags

    def raise_flag(self, flag: str, cause: str) -> None:
        is_new = flag not in self.flags
        self.flags.setdefault(flag, cause)
        if flag == TAINTED:
            self._tainted.fire()
            if is_new:
                self.shared(Watch).tainted(cause)
            if self._kept:
                self._kept.keep(cause)

    def share_project_taint(self) -> None:
        """For a server, whose client may have kept the chat: take up the project's taint, and leave this one's."""
        self._kept = self.shared(KeptTaint)
        self._earlier = self._kept.read()

    def earlier_taint(self) -> Taint | None:
        """The taint that an earlier server left, until the user clears it."""
        if self._earlier and self._kept and not self._kept.read():
            self._earlier = None
        return self._earlier

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self._tainted.watch(interrupt)

    def outlasting(self, freeze: Callable[[bool], object], *, can_rest: bool = False) -> AbstractContextManager[None]:
        return self.shared(Schedule).outlasting(freeze, can_rest=can_rest)

    @property
    def way_out_of_taint(self) -> str:
        return "a new conversation" + (", and the user's `tacit untaint`" if self._kept else "")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            import logging

            self._warned.add(message)
            logging.getLogger("tacit").warning("%s", self.redact(message))

    def note(self, message: str) -> None:
        self.secure_output.write(f"[tacit] {self.redact(message)}\n")

    def redact(self, text: str) -> str:
        return self.shared(configured_redactor).text(text)

    def close(self) -> None:
        for each in reversed(list(self._shared.values())):
            if hasattr(each, "close"):
                each.close()


class Approved:
    """The conversation, with what the user has allowed for one snippet only."""

    def __init__(self, conversation: Conversation, once: Iterable[Grant] = ()) -> None:
        self.conversation, self.config = conversation, conversation.config
        self.once = list(once)

    def shared(self, make: Callable[[Environment], T]) -> T:
        return self.conversation.shared(make)

    def granted(self, kind: str) -> frozenset[str]:
        return self.conversation.granted(kind) | _targets(self.once, kind)

    def is_tainted(self) -> bool:
        return TAINTED in self.conversation.flags or self.liftable_taint() is not None

    def liftable_taint(self) -> Grant | None:
        """What the user can allow, if the only taint is one that an earlier server left."""
        earlier = self.conversation.earlier_taint()
        if earlier is None or TAINTED in self.conversation.flags or self.granted(EARLIER_TAINT):
            return None
        when = time.strftime("%d %b at %H:%M", time.localtime(earlier.time))
        description = f"reach public places, though it may remember private data from {earlier.cause}, on {when}"
        return Grant(EARLIER_TAINT, earlier.cause, description)

    def flags(self) -> dict[str, str]:
        """Each raised flag, with its first cause."""
        earlier = self.liftable_taint()
        return ({TAINTED: f"{earlier.target}, before a restart"} if earlier else {}) | self.conversation.flags

    def explain(self, flag: str) -> str:
        """What raised a flag, and what can still be done."""
        if flag != TAINTED:
            return f"This conversation has seen untrusted text, from {self.conversation.flags[flag]}."
        return (
            f"This conversation is tainted by {self.flags().get(flag)}, so nothing may go to a public place, in any "
            "session. You can still work with files, answer the user, and write to private places. "
            f"Publishing needs {self.conversation.way_out_of_taint}."
        )

    def saw_untrusted(self) -> bool:
        return self.conversation.saw_untrusted()

    def warn(self, message: str) -> None:
        self.conversation.warn(message)

    def note(self, message: str) -> None:
        self.conversation.note(message)

    def outlasting(self, freeze: Callable[[bool], object], *, can_rest: bool = False) -> AbstractContextManager[None]:
        return self.conversation.outlasting(freeze, can_rest=can_rest)


def _targets(grants: Iterable[Grant], kind: str) -> frozenset[str]:
    return frozenset(grant.target for grant in grants if grant.kind == kind)
