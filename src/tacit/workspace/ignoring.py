"""`.gitignore` files, read as git reads them. Agent code can write one, so each step of the work is bounded."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable

from tacit.workspace.globs import MAX_PATTERN, is_literal, translate

MAX_IGNORE_BYTES = 2**20
_RULES_PER_EXPRESSION = 32
_FOLDER_MARK = "\0"


class IgnoreFile:
    """`keep_time` raises when the snippet's time is up."""

    def __init__(self, content: bytes, keep_time: Callable[[], None]) -> None:
        self._keep_time = keep_time
        # A rule is (its line number, whether it ignores), so the greatest that matches decides.
        self._names: dict[str, tuple[int, bool]] = {}
        wild: dict[bool, list[tuple[str, tuple[int, bool]]]] = {False: [], True: []}
        # Git matches bytes, and Latin-1 gives one character for each.
        for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n")):
            keep_time()
            if line.startswith("#") or len(line) > MAX_PATTERN:
                continue
            line = _trimmed(line.removesuffix("\r").partition("\0")[0])
            rule = (number, not line.startswith("!"))
            glob = line.removeprefix("!").removesuffix("/")
            only_folders, anchored = line.endswith("/"), "/" in glob
            if not anchored and is_literal(glob):
                self._names[f"{glob}/{_FOLDER_MARK}"] = rule
                if not only_folders:
                    self._names[f"{glob}/"] = rule
                continue
            segments = ["**" if part[:2] == "**" and not part.strip("*") else part for part in glob.split("/")]
            expression = translate(
                segments[not segments[0] :] if anchored else [re.sub(r"\*+", "*", glob)], strict=True
            )
            wild[anchored].append((f"({expression}\\x00{'' if only_folders else '?'})", rule))
        self._wild: list[tuple[bool, re.Pattern[str], list[tuple[int, bool]]]] = []
        for anchored, found in wild.items():
            for start in range(0, len(found), _RULES_PER_EXPRESSION):
                keep_time()
                group = found[start : start + _RULES_PER_EXPRESSION][::-1]
                expression = "|".join(each for each, _ in group)
                self._wild.append((anchored, re.compile(expression), [rule for _, rule in group]))

    def verdict(self, relative: str, is_folder: bool) -> bool | None:
        """Whether a path below the file's folder is ignored, or None if no line names it."""
        if not relative.isascii():
            relative = os.fsencode(relative).decode("latin-1")
        path = f"{relative}/{_FOLDER_MARK * is_folder}"
        name = path[relative.rfind("/") + 1 :]
        best = self._names.get(name)
        for anchored, expression, rules in self._wild:
            self._keep_time()
            if match := expression.fullmatch(path if anchored else name):
                rule = rules[(match.lastindex or 1) - 1]
                best = max(best, rule) if best else rule
        return best[1] if best else None


def _trimmed(line: str) -> str:
    """Without trailing spaces, but for one that is escaped."""
    bare = line.rstrip(" ")
    escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return line[: len(bare) + escaped]
