"""The operator's path patterns, and the labels that they give to a path. Nothing here looks at a file's content."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator

from tacit.workspace.globs import expand_braces, is_literal, translate

CLASSIFIED, PROTECTED, PRIVATE = 1, 2, 4
# Even the name is private: the policy, which the model is shown, does not spell it out.
PRIVATE_NAME = 8

_MAX_REMEMBERED = 4096

Source = tuple[int, str | None, tuple[str, ...]]  # what a rule was made from: its label, base and globs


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
    """A glob below `base`, or for any one component if `base` is None. A `fixed` rule cannot be taken back."""

    def __init__(
        self, label: int, base: str | None, globs: Iterable[str] = (), *, negated: bool = False, fixed: bool = False
    ) -> None:
        self.label, self.negated, self.fixed = label, negated, fixed
        self.base = None if base is None else fold(base).rstrip("/")
        segments = [fold(glob) for glob in globs]
        last = segments[-1] if segments else (self.base or "").rpartition("/")[2]
        self.name = last if not segments or is_literal(last) else None
        self.last = "*" if last == "**" else last
        self._segments = segments
        self.source: Source = label, base, tuple(segments)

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
        leads = (translate([segment]) for segment in self._segments[:-1] if segment != "**")
        return within(path, self.base) and any(re.fullmatch(lead, path.rpartition("/")[2] + "/") for lead in leads)


def rules_for(label: int, pattern: str, roots: Iterable[str], aliases: dict[str, str]) -> Iterator[Rule]:
    """The rules of one pattern. `aliases` maps the configured spelling of each root to its real path."""
    negated = pattern.startswith("!")
    for glob in expand_braces(os.path.expanduser(pattern[negated:])):
        glob = glob.rstrip("/") or glob
        if "/" not in glob and glob not in (".", ".."):
            yield Rule(label, None, [glob], negated=negated)
            continue
        segments = [segment for segment in glob.split("/") if segment not in ("", ".")]
        fixed = next((at for at, segment in enumerate(segments) if not is_literal(segment)), len(segments))
        for root in ["/"] if glob.startswith("/") else roots:
            base = os.path.normpath(os.path.join(root, *segments[:fixed]))
            bases = {base, *(real + base[len(alias) :] for alias, real in aliases.items() if within(base, alias))}
            if not negated:  # or a link, which a command can make, would take back the match of its target
                bases.add(os.path.realpath(base))
            yield from (Rule(label, each, segments[fixed:], negated=negated) for each in bases)


class Labeller:
    """Applies rules in order, at each component of a path. What a folder has matched, all below it inherits."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)
        self._wild = [at for at, rule in enumerate(self._rules) if rule.name is None]
        self._by_name: dict[str, list[int]] = {}
        for at, rule in enumerate(self._rules):
            if rule.name is not None:
                self._by_name.setdefault(rule.name, list(self._wild)).append(at)
        for candidates in self._by_name.values():
            candidates.sort()
        self._wild_names = re.compile("|".join(translate([self._rules[at].last]) for at in self._wild))
        self._top = self._step((0, ()), "")
        self._folders: dict[str, tuple[int, tuple[int, ...]]] = {}

    def labels(self, path: str) -> int:
        """For an absolute, normalized path, by its spelling alone."""
        if path == "/":
            return self._top[0]
        path = fold(path)
        folder = path.rpartition("/")[0]
        return self._step(self._folders.get(folder) or self._folder(folder), path)[0]

    def leading_through(self, path: str) -> list[Rule]:
        return [rule for rule in self._rules if rule.leads_through(fold(path))]

    def _folder(self, folder: str) -> tuple[int, tuple[int, ...]]:
        state, path = self._top, ""
        for name in folder.split("/")[1:]:
            path += "/" + name
            state = self._folders.get(path) or self._step(state, path)
        if len(self._folders) >= _MAX_REMEMBERED:
            self._folders.clear()
        self._folders[folder] = state
        return state

    def _step(self, parent: tuple[int, tuple[int, ...]], path: str) -> tuple[int, tuple[int, ...]]:
        """From a folder's labels and the rules in force there, those of its child."""
        rules, name = self._rules, path.rpartition("/")[2]
        candidates = self._by_name.get(name) or (self._wild_names.fullmatch(name + "/") and self._wild)
        hits = candidates and [at for at in candidates if rules[at].matches(path, name)]
        if not hits:
            return (parent[0] | PRIVATE_NAME, parent[1]) if parent[0] & PRIVATE else parent
        inherited: Iterable[int] = parent[1]
        own: list[int] = []
        for at in hits:
            rule = rules[at]
            if not rule.negated:
                own.append(at)
                continue
            own = [each for each in own if rules[each].fixed or rules[each].label != rule.label]
            if rule.base is not None:  # `!.env.example` must not open secrets/.env.example, but a path means it
                inherited = [e for e in inherited if e > at or rules[e].fixed or rules[e].label != rule.label]
        labels = 0
        for at in own:
            labels |= rules[at].label | (PRIVATE_NAME if rules[at].label == PRIVATE and not rules[at].name else 0)
        for at in inherited:
            labels |= rules[at].label | (PRIVATE_NAME if rules[at].label == PRIVATE else 0)
        return labels, tuple({*inherited, *own})
