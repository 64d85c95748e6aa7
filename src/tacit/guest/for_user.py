"""The sandbox's halves of `declassify` and `show_image`, which turn agent code's objects into bytes."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from tacit.guest import data
from tacit.guest.classified import Classified


def declassify(invoke: Callable[..., Any], value: Any, reason: str) -> Any:
    if not isinstance(value, Classified):
        raise TypeError(f"declassify takes a classified value, and a {type(value).__name__} is yours to see already")
    return invoke(value=value.map(data.encode), reason=reason)


def show_image(invoke: Callable[..., Any], image: Any) -> None:
    if isinstance(image, Classified):
        image = image.map(_encoded)
    elif type(image).__name__ == "FileEntry":
        image = image.read_classified_bytes() if image.is_classified() else image.read_bytes()
    else:
        image = _encoded(image)
    invoke(image=image)


def _encoded(image: Any) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, io.BytesIO):
        return image.getvalue()
    if hasattr(image, "read_bytes"):
        return bytes(image.read_bytes())
    file = io.BytesIO()
    if hasattr(image, "savefig") or hasattr(image, "get_figure"):
        (image if hasattr(image, "savefig") else image.get_figure()).savefig(file, format="png")
    elif hasattr(image, "getbands"):
        (image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else image.convert("RGB")).save(file, "PNG")
    else:
        raise TypeError(
            f"show_image takes PNG or JPEG bytes, a FileEntry, a figure or a PIL image, not {type(image).__name__}"
        )
    return file.getvalue()
