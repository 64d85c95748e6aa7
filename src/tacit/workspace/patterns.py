"""The operator's path patterns, and the labels that they give to a path. Nothing here looks at a file's content."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator

from tacit.workspace.globs import expand_braces, is_literal, translate

CLASSIFIED, PROTECTED, PRIVATE = 1, 2, 4
# Even the name is private: the policy, which the model is shown, does not spell it out.
PRIVATE_NAME = 8
CLOSED = 16  # protected, and no approval opens it
SETTINGS = 32  # protected, as a client's or an editor's
REPOSITORY = 64  # in a folder where git keeps a repository
TOKENS = 128  # classified while its text could hold a token

_MAX_REMEMBERED = 4096
# What an editor, a browser, a file manager or a person adds to the name of a spare copy.
_COPY_MARK = re.compile(r"(\.(bak|backup|old|orig|save|sw[po]|\d[\d_-]*)|[~#])$|(( -)? copy( \d+)?| \(\d+\))(?=[. ]|$)")
_COPY_ENDS = ("bak", "backup", "old", "orig", "save", "swp", "swo", *"~#0123456789")

_State = tuple[int, tuple[int, ...], bool]  # a path's labels, the rules in force, and whether it is exempt


def within(path: str, folder: str) -> bool:
    return path.startswith(folder) and (path[len(folder) : len(folder) + 1] in ("", "/") or folder == "/")


def join(folder: str, name: str) -> str:
    return f"/{name}" if folder == "/" else f"{folder}/{name}"


def fold(text: str) -> str:
    """One spelling for all letter cases and Unicode forms, which some file systems treat as the same name."""
    if text.isascii():
        return text.lower()
    import unicodedata

    return "".join(c.casefold() if len(c.casefold()) == 1 else c.lower()[0] for c in unicodedata.normalize("NFC", text))


class Rule:
    """A glob below `base`, or for any one component if `base` is None.

    A `fixed` rule cannot be taken back. A `stock` one is a default or the starter's, and stays out of exempt folders.
    """

    def __init__(
        self,
        label: int,
        base: str | None,
        globs: Iterable[str] = (),
        *,
        negated: bool = False,
        fixed: bool = False,
        stock: bool = False,
    ) -> None:
        self.label, self.negated, self.fixed, self.stock = label, negated, fixed, stock
        self.start = base  # as it was spelled
        self.base = None if base is None else fold(base).rstrip("/")
        self._segments = segments = [fold(glob) for glob in globs]
        last = segments[-1] if segments else (self.base or "").rpartition("/")[2]
        self.name = last if not segments or is_literal(last) else None
        self.last = "*" if last == "**" else last
        around = "".join(segments[-2:-1]) if len(segments) > 1 else (self.base or "").rpartition("/")[2]
        self.folder_name = around if last == "*" and is_literal(around) else ""  # of a rule for all in a folder

    @functools.cached_property
    def _glob(self) -> re.Pattern[str]:
        return re.compile(translate(self._segments))

    def matches(self, path: str, name: str) -> bool:
        if self.base is None:
            return name == self.name if self.name else self._glob.fullmatch(name + "/") is not None
        return within(path, self.base) and self._glob.fullmatch(path + "/", len(self.base) + 1) is not None

    def leads_through(self, path: str) -> bool:
        """Whether the rule may name `path` on its way to something below it."""
        if self.base is None or self.negated:
            return False
        if within(self.base, path):
            return True
        return within(path, self.base) and any(lead(path.rpartition("/")[2]) for lead in self._leads)

    def may_match_below(self, folder: str) -> bool:
        if self.base is None or (self._segments and within(folder, self.base)):
            return self.base is None or "**" in self._segments or self.leads_through(folder)
        return within(self.base, folder)

    @functools.cached_property
    def _leads(self) -> list[Callable[[str], object]]:
        return [_matcher(segment) for segment in self._segments[:-1] if segment != "**"]


def _matcher(glob: str) -> Callable[[str], object]:
    if is_literal(glob):
        return glob.__eq__
    expression = re.compile(translate([glob]))
    return lambda name: expression.fullmatch(name + "/")


def rules_for(
    label: int, pattern: str, roots: Iterable[str], aliases: dict[str, str], *, stock: bool = False
) -> Iterator[Rule]:
    """The rules of one pattern. `aliases` maps the configured spelling of each root to its real path."""
    negated = pattern.startswith("!")
    readings = expand_braces(os.path.expanduser(pattern[negated:]))
    for glob in readings[1:] if stock and readings[1:] else readings:  # the first keeps the braces as they are
        glob = glob.rstrip("/") or glob
        if "/" not in glob and glob not in (".", ".."):
            yield Rule(label, None, [glob], negated=negated, stock=stock)
            continue
        segments = [segment for segment in glob.split("/") if segment not in ("", ".")]
        fixed = next((at for at, segment in enumerate(segments) if not is_literal(segment)), len(segments))
        for root in ["/"] if glob.startswith("/") else roots:
            base = os.path.normpath(os.path.join(root, *segments[:fixed]))
            bases = {base, *(real + base[len(alias) :] for alias, real in aliases.items() if within(base, alias))}
            if not negated:  # or a link, which a command can make, would take back the match of its target
                bases.add(os.path.realpath(base))
            yield from (Rule(label, each, segments[fixed:], negated=negated, stock=stock) for each in bases)


class Labeller:
    """Applies rules in order, at each component of a path. What a folder has matched, all below it inherits.

    No stock rule matches below a folded path for which `is_exempt` holds.
    """

    def __init__(self, rules: Iterable[Rule], is_exempt: Callable[[str], bool] = lambda folder: False) -> None:
        self._rules, self._is_exempt = list(rules), is_exempt
        self._anchored = [rule for rule in self._rules if rule.base is not None and not rule.negated]
        self._by_name: dict[str, list[int]] = {}
        self._by_folder: dict[str, list[int]] = {}
        # Most names match nothing, which a literal piece of each glob shows without an expression.
        by_start: dict[str, list[int]] = {}
        by_end: dict[str, list[int]] = {}
        self._by_middle: dict[str, list[int]] = {}
        for at, rule in enumerate(self._rules):
            start, *others = re.split(r"[*?]|[\[\\].*", rule.last)
            if rule.name is not None:
                self._by_name.setdefault(rule.name, []).append(at)
            elif rule.folder_name:
                self._by_folder.setdefault(rule.folder_name, []).append(at)
            elif start or others[-1]:
                (by_start if start else by_end).setdefault(start or others[-1], []).append(at)
            else:
                self._by_middle.setdefault(max(others, key=len), []).append(at)
        self._by_start, self._by_end = by_start, by_end
        self._starts, self._ends = tuple(by_start), tuple(by_end)
        self._top = self._step((0, (), False), "")
        self._folders: dict[str, _State] = {}

    def labels(self, path: str) -> int:
        """For an absolute, normalized path, by its spelling alone."""
        if path == "/":
            return self._top[0]
        folder, _, name = (path := fold(path)).rpartition("/")
        state = self._folders.get(folder) or self._folder(folder)
        if not state[0] and not self.may_match(name, folder.rpartition("/")[2]):
            return 0
        return self._step(state, path)[0]

    def may_match(self, name: str, folder_name: str) -> bool:
        """If not, a name has the labels of its folder. Both are folded."""
        if name in self._by_name or folder_name in self._by_folder:
            return True
        for middle in self._by_middle:
            if middle in name:
                return True
        return name.endswith(self._ends) or name.startswith(self._starts) or _is_copy(name)

    def leading_through(self, path: str) -> list[Rule]:
        path = fold(path)
        return [rule for rule in self._anchored if rule.leads_through(path)]

    def _folder(self, folder: str) -> _State:
        state, path = self._top, ""
        for name in folder.split("/")[1:]:
            path += "/" + name
            if (known := self._folders.get(path)) is None:
                labels, rules, is_exempt = self._step(state, path)
                known = labels, rules, is_exempt or self._is_exempt(path)
            state = known
        if len(self._folders) >= _MAX_REMEMBERED:
            self._folders.clear()
        self._folders[folder] = state
        return state

    def _hits(self, path: str, name: str, is_exempt: bool) -> list[int]:
        rules = self._rules
        wild = [at for start, found in self._by_start.items() if name.startswith(start) for at in found]
        wild += [at for end, found in self._by_end.items() if name.endswith(end) for at in found]
        wild += [at for middle, found in self._by_middle.items() if middle in name for at in found]
        wild += self._by_folder.get(_folder_name(path), ())
        candidates = (at for at in (*self._by_name.get(name, ()), *wild) if not (is_exempt and rules[at].stock))
        hits = {at for at in candidates if rules[at].matches(path, name)}
        for original in _originals(name) if _is_copy(name) else ():
            copied = self._hits(path.removesuffix(name) + original, original, is_exempt)
            hits.update(at for at in copied if rules[at].label & CLASSIFIED and rules[at].stock)
        return sorted(hits)

    def _step(self, parent: _State, path: str) -> _State:
        """From a folder's state, that of its child."""
        rules, name = self._rules, path.rpartition("/")[2]
        hits = self.may_match(name, _folder_name(path)) and self._hits(path, name, parent[2])
        if not hits:
            return (parent[0] | PRIVATE_NAME, *parent[1:]) if parent[0] & PRIVATE else parent
        inherited: Iterable[int] = parent[1]
        own: list[int] = []
        for at in hits:
            rule = rules[at]
            if not rule.negated:
                own.append(at)
                continue
            own = [each for each in own if rules[each].fixed or not rules[each].label & rule.label]
            if rule.base is not None:  # `!.env.example` must not open secrets/.env.example, but a path means it
                inherited = [e for e in inherited if e > at or rules[e].fixed or not rules[e].label & rule.label]
        labels = 0
        for at in own:
            labels |= rules[at].label | (PRIVATE_NAME if rules[at].label == PRIVATE and not rules[at].name else 0)
        for at in inherited:
            labels |= rules[at].label | (PRIVATE_NAME if rules[at].label == PRIVATE else 0)
        return labels, tuple({*inherited, *own}), parent[2]


def _folder_name(path: str) -> str:
    return path.rpartition("/")[0].rpartition("/")[2]


def _is_copy(name: str) -> bool:
    return (name.endswith(_COPY_ENDS) or " " in name) and _COPY_MARK.search(name) is not None


def _originals(name: str) -> set[str]:
    """The names of which this one may be a spare copy."""
    is_swap = name.endswith((".swp", ".swo"))
    while _is_copy(name):
        name = _COPY_MARK.sub("", name).removeprefix("#")
    return {name, name.removeprefix(".") if is_swap else name} - {""}
