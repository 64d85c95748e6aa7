"""The ports that the conversation's jobs offer on the user's loopback."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tacit.contracts.context import Environment

ADDRESS = "127.0.0.1"
NAMES = (ADDRESS, "localhost")


class HeldPorts:
    """`environment.shared(HeldPorts)`."""

    def __init__(self, environment: Environment) -> None:
        self.ports: list[int] = []

    @contextlib.contextmanager
    def holding(self, port: int) -> Iterator[None]:
        """In the block, a network scope reaches the port with no setting. Leave it before the socket is closed."""
        self.ports.append(port)
        try:
            yield
        finally:
            self.ports.remove(port)
