"""Globs as regular expressions that cannot backtrack exponentially.

Each wildcard but the last takes its shortest match, atomically. That loses no match, since the next wildcard can
absorb what is left. An expression matches components that each end in "/".
"""

from __future__ import annotations

import re

MAX_PATTERN = 4096
_MAX_ALTERNATIVES = 64
_NOTHING = "(?!)"
_FOLDERS = "(?:[^/]++/)*"
_NAMED_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def is_literal(glob: str) -> bool:
    return not any(special in glob for special in "*?[\\")


def expand_braces(glob: str) -> list[str]:
    """The glob itself, and each reading of its `{a,b}` groups."""
    done, waiting = [glob], [glob] if "{" in glob else []
    while waiting:
        text = waiting.pop()
        if group := re.search(r"\{([^{},]*+,[^{}]*+)\}", text):
            waiting += [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")]
        elif text != glob:
            done.append(text)
        if len(done) + len(waiting) > _MAX_ALTERNATIVES + 1:
            raise ValueError(f"a glob may have at most {_MAX_ALTERNATIVES} alternatives in braces")
    return done


def translate(segments: list[str], *, strict: bool = False) -> str:
    """`**` stands for any number of components, and for at least one at the end.

    With `strict` a malformed glob matches nothing, as in git. Otherwise a stray `[` or `\\` stands for itself.
    """
    runs = [""]
    for segment in segments:
        if segment == "**":
            runs.append("")
        else:
            # Web frameworks name folders [lang] and [...slug], and whoever writes that means the folder.
            readings = [segment, segment.replace("[", r"\[")] if "[" in segment and not strict else [segment]
            runs[-1] += f"(?>{'|'.join(_component(each, strict) + '/' for each in readings)})"
    if segments[-1:] == ["**"]:
        runs[-1] = "[^/]++/"
    return _joined(runs, _FOLDERS)


def _joined(runs: list[str], wildcard: str) -> str:
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1] if run) + wildcard + runs[-1]


def _component(glob: str, strict: bool) -> str:
    runs, at, closable = [""], 0, True
    while at < len(glob):
        char, at = glob[at], at + 1
        if char == "*":
            runs.append("")
        elif char == "?":
            runs[-1] += "[^/]"
        elif char == "\\" and at < len(glob):
            runs[-1] += re.escape(glob[at])
            at += 1
        elif char == "[" and closable and (found := _bracket(glob, at)):
            runs[-1] += found[0]
            at = found[1]
        else:
            closable = closable and char != "["
            runs[-1] += _NOTHING if strict and char in "[\\" else re.escape(char)
    return _joined(runs, "[^/]*")


def _bracket(glob: str, at: int) -> tuple[str, int] | None:
    """The expression for the set that opens before `at`, and where it ends. None if it never closes."""
    negated = glob.startswith(("!", "^"), at)
    at = first = at + negated
    members, previous = "", ""
    while at < len(glob):
        char = glob[at]
        if char == "]" and at > first:
            return f"(?!/)[{'^' * negated}{members}]", at + 1
        if glob.startswith("[:", at) and (end := glob.find("]", at + 2)) > at + 2 and glob[end - 1] == ":":
            if (name := glob[at + 2 : end - 1]) not in _NAMED_CLASSES:
                return None
            members, previous, at = members + _NAMED_CLASSES[name], "", end + 1
            continue
        is_range = char == "-" and previous and glob[at + 1 : at + 2] not in ("", "]")
        at += bool(is_range)
        at += glob[at] == "\\"
        char, at = glob[at : at + 1], at + 1
        if not is_range:
            members += re.escape(char)
        elif previous <= char:
            members += f"{re.escape(previous)}-{re.escape(char)}"
        previous = "" if is_range else char
    return None


def _unicode_forms(glob: str) -> list[str]:
    """With each name as it was written, composed or decomposed, up to a few readings."""
    if glob.isascii():
        return [glob]
    from itertools import islice, product
    from unicodedata import normalize

    forms = (dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name))) for name in glob.split("/"))
    return ["/".join(names) for names in islice(product(*forms), 8)]


class Glob:
    """A pattern from agent code, over the paths below a folder."""

    def __init__(self, alternatives: list[str], *, ignore_case: bool = False) -> None:
        self._flags = re.IGNORECASE if ignore_case else 0
        alternatives = [form for glob in alternatives for form in _unicode_forms(glob)]
        split = [[part for part in glob.split("/") if part not in ("", ".")] for glob in alternatives]
        self._whole = re.compile("|".join(translate(parts) for parts in split), self._flags)
        # A quick test, on a name and "/", that passes every path that matches.
        names = (translate([parts[-1] if parts and parts[-1] != "**" else "*"]) for parts in split)
        self.may_end_in = re.compile("|".join(names), self._flags).fullmatch
        # For each alternative: what its leading components must match, and whether it goes on to any depth.
        self._leads = [
            ([re.compile(translate([part]), self._flags) for part in lead], "**" in parts)
            for parts in split
            for lead in [parts[: parts.index("**")] if "**" in parts else parts[:-1]]
        ]

    def matches(self, relative: str) -> bool:
        return self._whole.fullmatch(relative + "/") is not None

    def reaches_into(self, folder: str) -> bool:
        names = folder.split("/")
        return any(
            (endless or len(names) <= len(lead))
            and all(part.fullmatch(name + "/") for part, name in zip(lead, names, strict=False))
            for lead, endless in self._leads
        )
