"""Naming a file needs no round trip to the broker, which checks the name whenever the entry is used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tacit.guest.proxies import Remote

_LONGEST = 1024


def names_of(path: str, root: str) -> tuple[str, str, str, str, str]:
    """An entry's path, relative_path, name, stem and suffix."""
    name = path[path.rfind("/") + 1 :]
    dot = name.rfind(".")
    stem, suffix = (name[:dot], name[dot:]) if 0 < dot < len(name) - 1 else (name, "")
    return path, path[len(root) :].lstrip("/") or ".", name, stem, suffix


def access(remote: Remote, path: Any) -> Any:
    if type(path) is str and len(path) < _LONGEST and "\0" not in path:
        root = remote.constant("root").path
        below = path.removeprefix(f"{root}/")
        if root != "/" and {"", ".", ".."}.isdisjoint(below.split("/")):
            return remote.view("FileEntry", f"{root}/{below}", names_of(f"{root}/{below}", root))
    return remote("access", path=path)
