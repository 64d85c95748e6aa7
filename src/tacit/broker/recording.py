"""The record of a conversation: one JSON line before each snippet runs, and one with its result."""

from __future__ import annotations

import itertools
import os
import threading
import time
from typing import Any

from tacit.broker.conversation import Conversation
from tacit.broker.secure_output import append_privately
from tacit.config import ConfigError
from tacit.redaction import configured_redactor

VERSION = 1


class Recorder:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        folder = conversation.config.record_path
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}.jsonl"
        self._path = os.path.join(os.path.abspath(folder), name) if folder else None

    def create(self) -> None:
        if self._path:
            try:
                append_privately(self._path, "")
            except OSError as error:
                folder = os.path.dirname(self._path)
                raise ConfigError(f"recordPath: cannot write in {folder}: {error.strerror}") from None

    def snippet(self, code: str, session: int | None) -> int:
        number = next(self._numbers)
        self._write({"event": "snippet", "call": number, "session": session, "code": code})
        return number

    def result(self, number: int, result: object) -> None:
        self._write({"event": "result", "call": number, "result": result})

    def _write(self, entry: dict[str, Any]) -> None:
        if not self._path:
            return
        import json

        import msgspec

        stamp = {"version": VERSION, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
        plain = json.loads(json.dumps(msgspec.to_builtins(stamp | entry)))  # with lists for tuples
        line = json.dumps(self._conversation.shared(configured_redactor).data(plain))
        try:
            with self._lock:
                append_privately(self._path, line + "\n")
        except OSError as error:
            self._conversation.warn(f"the record {self._path} cannot be written: {error.strerror}")
