"""What a snippet prints: masked for the model, and unmasked for the user."""

from __future__ import annotations

import os

from tacit.broker.call import Call
from tacit.broker.classified import Cell, Content, Plain
from tacit.guest import wire

_CUT = f"\n[cut: the limit is {wire.MAX_OUTPUT // 2**20} MiB]\n"
_MAX_UNMASKED = 64 * 2**20
_MAX_LAST = 2**16
_MAX_BYTES_SHOWN = 2**12
MAX_QUEUED_PRINTS = 200_000


def cut(text: str, room: int = wire.MAX_OUTPUT) -> tuple[str, int]:
    """The text within `room` bytes, with a marker if that took a cut, and the room that is then left."""
    data = text.encode()
    if len(data) <= room:
        return text, room - len(data)
    return data[:room].decode(errors="ignore") + _CUT, -1


class Printer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._parts: list[str] = []
        self._room = wire.MAX_OUTPUT
        self._unmasked_room = _MAX_UNMASKED
        self._queued = 0
        self._place = (f"output {os.urandom(8).hex()}",)  # which keeps its prints in order

    def text(self) -> str:
        return "".join(self._parts)

    def print(self, message: wire.Print) -> None:
        if self._room < 0 or not message.text:
            return
        text, self._room = cut(message.text, self._room)
        self._parts.append(text)
        call = self._call
        if not call.mirrors:
            return
        # If the counts differ, some mask is only text, and we cannot tell which.
        known = text.count(wire.MASK) == len(message.numbers)
        cells = [call.store.cell(number) if number else None for number in message.numbers] if known else []
        if not any(cells) and not call.work.exists:
            call.mirror(text, classified=False)
            return
        self._queued += 1
        if self._queued <= MAX_QUEUED_PRINTS:
            call.work.add(lambda: self._mirror(text, cells), self._place, [cell for cell in cells if cell])
        elif self._queued == MAX_QUEUED_PRINTS + 1:
            rest = f"the rest is left out: a snippet can queue {MAX_QUEUED_PRINTS} prints"
            call.work.add(lambda: call.note(rest), self._place)

    def show_last(self, number: int) -> None:
        """Models end a snippet with its result. Whoever is looking should read it, though it was not printed."""
        call = self._call
        if not number or not (call.user.show or call.is_watched):
            return
        cell = call.store.cell(number)

        def show() -> None:
            call.pace(min(cell.size, _MAX_LAST))
            shown = _shown(cell.content, _MAX_LAST)
            call.on_screens(f"{shown[:_MAX_LAST]}{' [cut]' * (len(shown) > _MAX_LAST)}\n", classified=True)

        call.work.add(show, self._place, [cell])

    def _mirror(self, text: str, cells: list[Cell | None]) -> None:
        *parts, last = text.split(wire.MASK, len(cells))
        for plain, cell in zip(parts, cells, strict=True):
            if plain:
                self._call.mirror(plain, classified=False)
            if cell is not None and self._unmasked_room > 0:
                self._call.pace(0 if isinstance(cell.content, wire.Binary) else min(cell.size, _MAX_UNMASKED))
                shown = _shown(cell.content, _MAX_UNMASKED)
                self._call.mirror(shown[: self._unmasked_room], classified=True)
                self._unmasked_room -= len(shown)
                if self._unmasked_room <= 0:
                    self._call.note(f"the rest stays masked: a snippet can show {_MAX_UNMASKED // 2**20} MiB")
            else:
                self._call.mirror(wire.MASK, classified=False)
        if last:
            self._call.mirror(last, classified=False)


def _shown(content: Content, most: int) -> str:
    match content:
        case wire.Text(data):
            return wire.transportable(data[: most + 4].decode(errors="backslashreplace"))
        case wire.Binary(data):
            return str(data) if len(data) <= _MAX_BYTES_SHOWN else f"<{len(data):,} bytes, from {data[:40]!r}>"
        case Plain(value):
            return str(value)
        case wire.Pickled(_, shown):
            return shown or "<a value that was made while nobody read the secure output>"
    return f"<failed: {content.reason}>"
