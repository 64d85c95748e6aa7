"""The broker's half of the greps: it passes on the text that could match, and runs no expression."""

from __future__ import annotations

import errno
from array import array
from collections.abc import Iterator
from contextlib import closing
from stat import S_IFDIR, S_IFREG

from tacit.capabilities.filesystem.boundary import PEEK, Boundary, PlainFile
from tacit.capabilities.filesystem.places import Place
from tacit.capabilities.filesystem.reading import Binary, blocks
from tacit.capabilities.filesystem.walking import Found, files, kind_of
from tacit.guest.prefilter import Prefilter
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, TOKENS

_MAX_LITERALS, _MAX_LITERAL_BYTES = 16, 64


def search(
    scope: Boundary, top: str, glob: str | None, ignored: bool, prefilter: Prefilter, codec: tuple[str, str]
) -> Iterator[tuple[str, bytes, bytes]]:
    """The lines that the prefilter does not rule out, by blocks: the file, an array of line numbers, and the lines.

    Lines that follow the last number are numbered on from it.

    With no `glob`, `top` is the one file to search, or a folder as for "*".
    """
    if len(prefilter.literals) > _MAX_LITERALS or any(
        len(literal) > _MAX_LITERAL_BYTES for literal in prefilter.literals
    ):
        prefilter = Prefilter([])
    kind = kind_of(scope, top)
    if glob is None and kind == S_IFDIR:
        glob, ignored = "*", False
    if glob is None or kind == S_IFREG:
        yield from _search_file(scope, scope.open(top), prefilter, codec, only_text=False)
        return
    skipped = []
    with closing(_Opener(scope)) as opener:
        for found in sorted(files(scope, top, glob, ignored)):
            try:
                for lines in _search_file(scope, opener.open(found), prefilter, codec, only_text=True):
                    yield lines
                    opener.close()  # a folder can be renamed while the sandbox takes its time
            except (PermissionError, FileNotFoundError):
                continue
            except Binary as binary:
                if prefilter.literals and candidate_lines(binary.start.replace(b"\0", b""), 1, prefilter):
                    skipped.append(f"{scope.relative(found.path)} (binary)")
            except OSError as error:
                if error.errno != errno.EFBIG:
                    raise
                skipped.append(f"{scope.relative(found.path)} ({str(error.strerror).lower()})")
    if skipped:
        more = f", and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        scope.context.tell(f"grep_recursive skipped files that may match: {', '.join(skipped[:5])}{more}.")


def _search_file(
    scope: Boundary, file: PlainFile, prefilter: Prefilter, codec: tuple[str, str], *, only_text: bool
) -> Iterator[tuple[str, bytes, bytes]]:
    number, previous = 1, b""
    for block in blocks(scope, file, codec, only_text=only_text):
        number, previous = number + previous.count(b"\n"), block
        if lines := candidate_lines(block, number, prefilter):
            file.confirm()
            yield file.path, *lines


def candidate_lines(block: bytes, first_number: int, prefilter: Prefilter) -> tuple[bytes, bytes] | None:
    literals, table, only_ascii = prefilter
    if not literals or (only_ascii and not block.isascii()):
        return (array("Q", [first_number]).tobytes(), block.removesuffix(b"\n")) if block else None
    ends = _lines_holding(block, block.translate(table) if table else block, literals)
    return _numbered(block, first_number, ends) if ends else None


def _lines_holding(block: bytes, searched: bytes, literals: list[bytes]) -> dict[int, int]:
    """The end of each such line, by its start."""
    ends = {}
    for literal in literals:
        at = searched.find(literal)
        while 0 <= at < len(block):
            end = block.find(b"\n", at)
            end = len(block) if end < 0 else end
            ends[block.rfind(b"\n", 0, at) + 1] = end
            at = searched.find(literal, end + 1)
    return ends


def _numbered(block: bytes, number: int, ends: dict[int, int]) -> tuple[bytes, bytes]:
    numbers, lines, counted = array("Q"), [], 0
    for start in sorted(ends):
        number, counted = number + block.count(b"\n", counted, start), start
        numbers.append(number)
        lines.append(block[start : ends[start]])
    return numbers.tobytes(), b"\n".join(lines)


class _Opener:
    """Files of one folder share the walk down to it."""

    def __init__(self, scope: Boundary) -> None:
        self._scope = scope
        self._neighbour: Place | None = None

    def open(self, found: Found) -> PlainFile:
        scope, folder = self._scope, found.real.rpartition("/")[0]
        scope.keep_time()
        is_plain = found.kind == S_IFREG and not found.labels & (CLASSIFIED | PRIVATE | TOKENS)
        if is_plain and not self._is_in(folder):
            self.close()
            self._neighbour = scope.locate(found.real, PEEK, follow=False)
        if is_plain and self._neighbour and self._is_in(folder):
            return scope.open_beside(self._neighbour, found.path, found.real) or scope.open(found.path)
        return scope.open(found.path)

    def close(self) -> None:
        if self._neighbour:
            self._neighbour.close()
            self._neighbour = None

    def _is_in(self, folder: str) -> bool:
        place = self._neighbour
        return place is not None and not place.missing and place.real.rpartition("/")[0] == folder
