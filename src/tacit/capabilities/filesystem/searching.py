"""The broker's half of the greps: it passes on the text that could match, and runs no expression."""

from __future__ import annotations

import os
from collections.abc import Iterator
from stat import S_IFREG

from tacit.capabilities.filesystem.boundary import PEEK, Scope
from tacit.capabilities.filesystem.patterns import CLASSIFIED, PRIVATE
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import blocks
from tacit.capabilities.filesystem.walking import Found, files, kind_of
from tacit.guest.sieve import Sieve

_MAX_LITERALS, _MAX_LITERAL_BYTES = 16, 64


def search(
    scope: Scope, top: str, glob: str | None, ignored: bool, sieve: Sieve, codec: tuple[str, str]
) -> Iterator[tuple[str, int, bytes]]:
    """Each block that the sieve does not rule out, with its file and first line number.

    With no `glob`, `top` is the one file to search.
    """
    literals, table, only_ascii = sieve
    if len(literals) > _MAX_LITERALS or any(len(literal) > _MAX_LITERAL_BYTES for literal in literals):
        literals = []
    if glob is None or kind_of(scope, top) == S_IFREG:
        opened = iter([(top, scope.open(top))])
    else:
        opened = _open_each(scope, sorted(files(scope, top, glob, ignored)))
    for path, file in opened:
        number, previous = 1, b""
        for block in blocks(scope, path, file, codec, skip_binary=glob is not None):
            number, previous = number + previous.count(b"\n"), block
            is_unsure = not literals or (only_ascii and not block.isascii())
            if is_unsure or any(map((block.translate(table) if table else block).__contains__, literals)):
                yield path, number, block


def _open_each(scope: Scope, found: list[Found]) -> Iterator[tuple[str, tuple[int, os.stat_result]]]:
    """Those that may be read. Files of one folder share the walk down to it."""
    neighbour: Place | None = None
    try:
        for path, real, _, kind, labels in found:
            scope.keep_time()
            try:
                opened = None
                if kind == S_IFREG and not labels & (CLASSIFIED | PRIVATE):
                    folder, _, name = real.rpartition("/")
                    if not _is_in(neighbour, folder):
                        previous, neighbour = neighbour, scope.locate(real, PEEK, follow=False)
                        if previous:
                            previous.close()
                    if neighbour and _is_in(neighbour, folder):
                        opened = scope.open_beside(neighbour, name)
                opened = opened or scope.open(path)
            except (PermissionError, FileNotFoundError):
                continue
            yield path, opened
    finally:
        if neighbour:
            neighbour.close()


def _is_in(place: Place | None, folder: str) -> bool:
    return place is not None and not place.missing and place.real.rpartition("/")[0] == folder
