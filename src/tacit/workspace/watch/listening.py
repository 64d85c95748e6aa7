"""A watcher's end: its socket, and the conversations that have connected."""

from __future__ import annotations

import itertools
import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from tacit.contracts.questions import Answer
from tacit.workspace.project import Project
from tacit.workspace.watch.protocol import ANSWERS, SHOWS, VERSION, Message, address, connect, parse

_LONGEST_LINE = 2**27


class Speaker:
    """One conversation."""

    def __init__(self, link: socket.socket, number: int) -> None:
        self.link, self.number = link, number
        self.unread = bytearray()

    def answer(self, number: int, answer: Answer) -> None:
        with suppress(OSError):
            self.link.sendall(Message("answer", number=number, answer=answer).line())


class Listener:
    """`shows` is whether classified content may be sent, and `answers` whether questions may."""

    def __init__(self, project: Project, *, shows: bool, answers: bool) -> None:
        (project.make_state() / "watch").mkdir(0o700, exist_ok=True)
        self._folder = folder = str(project.state / "watch")
        for stale in os.listdir(folder):
            try:
                connect(folder, stale).close()
            except OSError as error:
                if isinstance(error, ConnectionRefusedError) and not stale.startswith("draft"):
                    os.unlink(f"{folder}/{stale}")
        unique = os.urandom(4).hex()
        self._name = "-".join([VERSION, *[SHOWS] * shows, *[ANSWERS] * answers, unique])
        self._socket = socket.socket(socket.AF_UNIX)
        with address(folder, f"draft-{unique}") as path:  # so that it is never found before it listens
            self._socket.bind(path)
        self._socket.listen(128)
        os.chmod(f"{folder}/draft-{unique}", 0o600)
        os.rename(f"{folder}/draft-{unique}", f"{folder}/{self._name}")
        self._speakers: dict[int, Speaker] = {}
        self._numbers = itertools.count(1)

    def wait(self, keyboard: int | None) -> tuple[list[tuple[Speaker, Message | None]], bool]:
        """What has come, with None for a conversation's end, and whether the keyboard has something to read."""
        poll = select.poll()
        for descriptor in (self._socket.fileno(), *self._speakers, *([] if keyboard is None else [keyboard])):
            poll.register(descriptor, select.POLLIN)
        ready = [descriptor for descriptor, _ in poll.poll()]
        heard = [each for descriptor in ready if descriptor in self._speakers for each in self._read(descriptor)]
        if self._socket.fileno() in ready:
            self._accept()
        return heard, keyboard in ready

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(f"{self._folder}/{self._name}")
            os.rmdir(self._folder)
        for link in (self._socket, *(speaker.link for speaker in self._speakers.values())):
            link.close()

    def _accept(self) -> None:
        link = self._socket.accept()[0]
        if hasattr(socket, "SO_PEERCRED"):
            _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():
                link.close()
                return
        self._speakers[link.fileno()] = Speaker(link, 0)

    def _read(self, descriptor: int) -> Iterator[tuple[Speaker, Message | None]]:
        speaker = self._speakers[descriptor]
        with suppress(OSError, ValueError):
            data = speaker.link.recv(2**20)
            speaker.unread += data
            if b"\n" in data:
                *lines, speaker.unread = speaker.unread.split(b"\n")
                for line in lines:
                    message = parse(bytes(line))
                    speaker.number = speaker.number or next(self._numbers)
                    yield speaker, message
            if data and len(speaker.unread) < _LONGEST_LINE:
                return
        self._speakers.pop(descriptor).link.close()
        if speaker.number:
            yield speaker, None
