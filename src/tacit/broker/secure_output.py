"""The file in which the user reads what the model may not."""

from __future__ import annotations

import os
from collections.abc import Callable

from tacit.config import ConfigError


def append_privately(path: str, text: str) -> None:
    """The file has mode 0600 from the moment it exists. It is opened anew each time, so it can be rotated."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


class SecureOutput:
    def __init__(self, path: str | None, warn: Callable[[str], None]) -> None:
        self.path = os.path.abspath(path) if path else None
        self._warn = warn

    def create(self) -> None:
        """At start-up, so that whether it exists never depends on a secret."""
        if self.path:
            try:
                append_privately(self.path, "")
            except OSError as error:
                raise ConfigError(f"libraryConfig.secureOutput: cannot write {self.path}: {error.strerror}") from None

    def write(self, text: str) -> None:
        if self.path:
            try:
                append_privately(self.path, text)
            except OSError as error:
                self._warn(f"the secure output {self.path} cannot be written: {error.strerror}")
