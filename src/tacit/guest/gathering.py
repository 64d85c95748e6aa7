"""Makes one large `bytes` from many reads, with no second copy."""

from __future__ import annotations

import io
import mmap
from collections.abc import Callable
from typing import Any

_HUGE_PAGE = 2**21


def gather(size: int, read_into: Callable[[memoryview], int]) -> bytes:
    """Shorter than `size` if `read_into` gives 0."""
    return io.BufferedReader(_Source(size, read_into)).read(size)


class _Source(io.RawIOBase):
    def __init__(self, size: int, read_into: Callable[[memoryview], int]) -> None:
        self._size = self._left = size
        self._read_into = read_into

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)[: self._left]
        if self._left == self._size and len(room) > 4 * _HUGE_PAGE:
            _ask_for_huge_pages(room)
        count = self._read_into(room) if room else 0
        self._left -= count
        return count


def _ask_for_huge_pages(room: memoryview) -> None:
    """As NumPy does for its arrays. Faulting small pages in takes longer than filling them."""
    import ctypes

    start = ctypes.addressof(ctypes.c_char.from_buffer(room))
    skipped = -start % _HUGE_PAGE
    ctypes.CDLL(None).madvise(
        ctypes.c_void_p(start + skipped), ctypes.c_size_t(len(room) - skipped), mmap.MADV_HUGEPAGE
    )
