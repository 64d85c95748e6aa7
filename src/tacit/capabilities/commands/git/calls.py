"""How the scripts inside a sandbox ask the broker. Folders and pipes need nothing there but a shell."""

from __future__ import annotations

import os
import select
import stat
import threading
from collections.abc import Callable
from contextlib import suppress

from tacit.capabilities.commands.git import disk


class Call:
    """A request is lines of a word and a value. All of it is the command's choice."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._lines = [line.partition(" ") for line in os.fsdecode(disk.read(f"{folder}/request") or b"").split("\n")]
        self.messages = ""  # for the command's error stream

    def all(self, word: str) -> list[str]:
        return [value for name, _, value in self._lines if name == word and "\0" not in value]

    def one(self, word: str) -> str:
        return next(iter(self.all(word)), "")

    def options(self, name: str) -> list[str]:
        return [each.partition(" ")[2].strip('"') for each in self.all("option") if each.partition(" ")[0] == name]

    def answer(self, content: bytes) -> None:
        disk.write(f"{self.folder}/answer", content)


class Listener:
    """Serves the calls made in `folder`, one at a time."""

    def __init__(self, folder: str, serve: Callable[[Call], None]) -> None:
        self._folder, self._serve = folder, serve
        os.mkfifo(f"{folder}/bell")
        self._bell = os.open(f"{folder}/bell", os.O_RDWR | os.O_NONBLOCK)
        self._stopped, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._listen, name="tacit-git", daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.close(self._stop)
        self._thread.join()
        os.close(self._stopped)
        os.close(self._bell)

    def _listen(self) -> None:
        poll = select.poll()
        for descriptor in (self._bell, self._stopped):
            poll.register(descriptor, select.POLLIN)
        while self._stopped not in dict(poll.poll()):
            with suppress(OSError):
                for name in filter(bytes.isalnum, os.read(self._bell, 4096).split()):
                    self._attend(f"{self._folder}/{name.decode()}")

    def _attend(self, path: str) -> None:
        call, outcome = Call(path), b"failed\n"
        try:
            self._serve(call)
            outcome = b"ok\n"
        except (OSError, ValueError) as error:
            call.messages += f"tacit: {error}\n"
        finally:
            disk.write(f"{path}/messages", call.messages.encode(errors="replace"))
            with disk.folder_at(path) as folder:
                done = os.open("done", os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
            with open(done, "wb", buffering=0) as pipe:
                if stat.S_ISFIFO(os.fstat(done).st_mode):
                    pipe.write(outcome)
