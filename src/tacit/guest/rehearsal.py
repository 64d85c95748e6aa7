"""What a worker does while its snippet is being checked: it goes through the motions of one, with no broker.

After a fork, the first write to a page copies it, and in Python even a read writes, to a reference count. Those copies
would be half of a short snippet's time.
"""

from __future__ import annotations

import _thread
import marshal
import socket
import sys
from typing import Any

from tacit.guest import data, link, output, proxies, wire
from tacit.guest.disk import places

_STEPS = [
    marshal.dumps(compile(step, "<rehearsal>", "exec"))
    for step in (
        "import json\ndef cells(line): return [int(x) if x.isdigit() else x.strip().lower() for x in line.split(',')]",
        "with request_filesystem('.') as fs: text = fs.read_text('a')",
        "rows = {f'{number}': cells(line) for number, line in enumerate(text.splitlines())}",
        "rows = dict(sorted(rows.items(), key=lambda pair: len(pair[1])))",
        "print(json.dumps(rows), sum(n for n in range(max(1, 2))), repr(rows), pack(rows), file=stdout)",
    )
]
_REPLIES = [
    wire.frame(wire.Reply(wire.dump(each))) for each in (wire.Remote("handle", "FileSystem", 0, None, ()), "a, 1", None)
]


class _Nobody:
    """In place of the broker's socket."""

    def __init__(self) -> None:
        self._replies = iter(_REPLIES)

    def sendall(self, *_: object) -> None:
        pass

    def recv(self, _: int, flags: int = 0) -> bytes:
        return b"" if flags & socket.MSG_PEEK else next(self._replies)


def rehearse() -> None:
    """It stops as soon as the broker has more to say, and leaves no trace that a snippet could see."""
    if _thread._count():  # a package's threads would take the made-up replies for real ones
        return
    real, nobody = link.channel, _Nobody()
    names: dict[str, Any] = {"pack": data.packed_or_none, "stdout": output.stdout}
    names["__builtins__"] = vars(sys.modules["__main__"])["__builtins__"]
    link.channel, link.active = wire.Channel(nobody, wire.TO_GUEST), True  # type: ignore[arg-type]
    try:
        for step in _STEPS:
            if real.has_message():
                break
            exec(marshal.loads(step), names)
    finally:
        link.fall_silent()
        link.channel = real
        names.clear()  # the function in it makes a cycle, which only a collection would free
        places.leave_all()
        proxies.end_scopes()
