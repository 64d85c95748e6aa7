"""What all sessions of one Harness share: settings, flags, approvals and each capability's long-lived state."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from tacit.broker.secure_output import SecureOutput
from tacit.broker.user import Signal
from tacit.config import Config
from tacit.contracts.api import TAINTED, UNTRUSTED
from tacit.contracts.context import Environment
from tacit.contracts.forecast import Grant

T = TypeVar("T")

_SHORTEST_SECRET = 6  # blanking a placeholder key such as "x" would only garble messages


class Conversation:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.flags: dict[str, str] = {}  # each raised flag, with its first cause
        self.grants: set[Grant] = set()
        self.secure_output = SecureOutput(config.library_config.secure_output, self.warn)
        self._secrets = sorted((each for each in config.secrets() if len(each) >= _SHORTEST_SECRET), key=len)
        self._tainted = Signal()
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
        return _targets(tuple(self.grants), kind)

    def is_tainted(self) -> bool:
        return TAINTED in self.flags

    def saw_untrusted(self) -> bool:
        return UNTRUSTED in self.flags

    def raise_flag(self, flag: str, cause: str) -> None:
        self.flags.setdefault(flag, cause)
        if flag == TAINTED:
            self._tainted.fire()

    def on_taint(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self._tainted.watch(interrupt)

    def outlasting(self, freeze: Callable[[bool], object]) -> AbstractContextManager[None]:
        return nullcontext()

    def explain(self, flag: str) -> str:
        """What raised a flag, and what can still be done."""
        if flag != TAINTED:
            return f"This conversation has seen untrusted text, from {self.flags[flag]}."
        return (
            f"This conversation is tainted by {self.flags[flag]}, so nothing may go to a public place, in any session. "
            "You can still work with files, answer the user, and write to private places. "
            "Publishing needs a new conversation."
        )

    def warn(self, message: str) -> None:
        if message not in self._warned:
            import logging

            self._warned.add(message)
            logging.getLogger("tacit").warning("%s", self.redact(message))

    def note(self, message: str) -> None:
        self.secure_output.write(f"[tacit] {self.redact(message)}\n")

    def redact(self, text: str) -> str:
        for secret in reversed(self._secrets):
            text = text.replace(secret, "***")
        return text

    def close(self) -> None:
        for each in reversed(list(self._shared.values())):
            if hasattr(each, "close"):
                each.close()


class Approved:
    """The conversation, with what the user has allowed for one snippet only."""

    def __init__(self, conversation: Conversation, once: Iterable[Grant] = ()) -> None:
        self.conversation, self.config = conversation, conversation.config
        self._once = list(once)

    def shared(self, make: Callable[[Environment], T]) -> T:
        return self.conversation.shared(make)

    def granted(self, kind: str) -> frozenset[str]:
        return self.conversation.granted(kind) | _targets(self._once, kind)

    def is_tainted(self) -> bool:
        return self.conversation.is_tainted()

    def saw_untrusted(self) -> bool:
        return self.conversation.saw_untrusted()

    def warn(self, message: str) -> None:
        self.conversation.warn(message)

    def note(self, message: str) -> None:
        self.conversation.note(message)

    def outlasting(self, freeze: Callable[[bool], object]) -> AbstractContextManager[None]:
        return self.conversation.outlasting(freeze)


def _targets(grants: Iterable[Grant], kind: str) -> frozenset[str]:
    return frozenset(grant.target for grant in grants if grant.kind == kind)
