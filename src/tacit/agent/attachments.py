"""Files that go to the model unasked: AGENTS.md, and those that the user names with @.

Each is read by a snippet, like any file of the model's. So the labels, the roots and taint hold with no second reader.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

GUIDE = "AGENTS.md"
LONGEST_GUIDE = 32_000  # characters
_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"]+)"|(\S+))""")
_PICTURES = (".png", ".jpg", ".jpeg")


def guides(started_in: Path) -> list[Path]:
    """From the project's folder down to the one that the user is in, so that the nearest has the last word."""
    folders = [each for each in (started_in, *started_in.parents) if each.is_relative_to(Path.cwd())]
    return [folder / GUIDE for folder in reversed(folders) if os.path.isfile(folder / GUIDE)]


def mentions(text: str, started_in: Path) -> list[Path]:
    """The files and folders that `text` names. Any other @word, such as a decorator, is only text."""
    found = []
    for quoted, bare in _MENTION.findall(text):
        names = filter(None, (quoted or bare, bare.rstrip(".,;:!?)'")))
        spellings = (started_in / os.path.expanduser(name) for name in names)
        found += [Path(os.path.normpath(path)) for path in spellings if os.path.lexists(path)][:1]
    return list(dict.fromkeys(found))


def reading(path: Path, longest: int) -> str:
    """The snippet. Its value is the text, or a folder's names, or nothing for a picture, which it shows."""
    is_folder = os.path.isdir(path)
    if is_folder:
        content = r'"\n".join(sorted(each.name + "/" * each.is_dir() for each in entry.iterdir()))'
    else:
        content = (
            'show_image(entry) or ""' if path.suffix.lower() in _PICTURES else "entry.read_text(encoding='utf-8-sig')"
        )
    root, name = (path, ".") if is_folder else (path.parent, path.name)
    if path.is_relative_to(Path.cwd()):  # a link may lead anywhere in the project
        root, name = Path.cwd(), os.path.relpath(path)
    return (
        f"with request_filesystem({str(root)!r}, read_only=True) as fs:\n"
        f"    entry = fs.access({name!r})\n"
        f"    content = ({content})[: {longest + 1}]\n"
        "content"
    )


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
