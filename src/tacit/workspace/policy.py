"""Which folders may be used, and which paths are classified, protected or private."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator

from tacit.contracts.context import Environment
from tacit.storage import state_folder
from tacit.workspace.installation import import_folders, installation, server_programs
from tacit.workspace.patterns import (
    CLASSIFIED,
    PRIVATE,
    PROTECTED,
    Labeller,
    Rule,
    Source,
    join,
    rules_for,
    within,
)

_CREDENTIALS = (".ssh", ".gnupg", ".netrc", ".npmrc", ".pypirc", ".docker", ".kube", ".aws", ".azure", ".gcloud")
DEFAULT_CLASSIFIED = (".env", ".env.*", *_CREDENTIALS)
DEFAULT_PROTECTED = (
    *(".git", ".mcp.json", ".claude", ".claude.json", ".vscode", ".idea", ".zed", "tacit.json"),
    *("opencode.json", "opencode.jsonc", ".opencode", ".cursor", ".codex", ".gemini", ".copilot", ".windsurf"),
    *(".continue", ".roo", ".kiro", ".aider.conf.yml", "**/.github/hooks", "**/.github/agents"),
    *_CREDENTIALS,
)
# Files on their way to replacing another. They are classified and protected, and no listing shows them.
TEMPORARY_PREFIX = ".tacit-tmp-"
_MAX_LINKS = 40


class PathPolicy:
    """The conversation's one policy for paths: `environment.shared(PathPolicy)`."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        config = environment.config
        self._library = library = config.library_config
        configured = (os.getcwd(),) if library.allowed_roots is None else library.allowed_roots
        # From the configured spelling of each root to its real path.
        self.aliases = {_absolute(root): os.path.realpath(os.path.expanduser(root)) for root in configured}
        self.roots = tuple(dict.fromkeys(root for root in self.aliases.values() if os.path.isdir(root)))
        self.start = self.roots[0] if self.roots else os.getcwd()  # of a relative root
        own = (config.source, config.record_path, library.secure_output, state_folder())
        self.own_files = tuple(_absolute(path) for path in own if path)
        self.has_private = any(not pattern.startswith("!") for pattern in library.private_paths)
        self.import_folders = import_folders(self.roots)
        programs = installation(self.roots, config.plugins) | server_programs(library.mcp_servers.values())
        self._installation = {_absolute(path) for path in programs}
        self._granted: frozenset[str] = frozenset()
        self._labeller: Labeller | None = None
        self.revision = 0  # grows whenever labels may have changed
        self._anchored: set[Source] = set()  # of the rules with a fixed start
        self._building = threading.RLock()

    def labels(self, path: str) -> int:
        """The labels of an absolute, normalized path, by its spelling alone."""
        return (self._labeller or self._build()).labels(path)

    def notice_links(self) -> None:
        """Label where a pattern's fixed start leads now, if a link in it is new.

        That is protected too: a command may have made the link, and no secret must go where only it classifies.
        """
        if self._labeller is None:
            self._build()
        known = self._anchored
        below_roots = ((label, base, globs) for label, base, globs in known if base and base not in self.roots)
        if found := {(label, os.path.realpath(base), globs) for label, base, globs in below_roots} - known:
            with self._building:
                self._build(found | {(PROTECTED, base, globs) for _, base, globs in found})

    def rules_through(self, path: str) -> list[Rule]:
        """The rules that label paths below this one because of its spelling."""
        return (self._labeller or self._build()).leading_through(path)

    def resolve(self, path: str, *, follow: bool = True) -> tuple[str, int]:
        """Where an absolute path leads now, with the labels of every spelling on the way. A loop is left unresolved."""
        labels, links = self.labels(os.path.normpath(path)), 0
        real, waiting = "/", path.split("/")[::-1]
        while waiting:
            name = waiting.pop()
            if name in ("", "."):
                continue
            step = os.path.dirname(real) if name == ".." else join(real, name)
            target = _link_target(step) if (follow or waiting) and links < _MAX_LINKS else None
            if target is None:
                real = step
                continue
            labels |= self.labels(os.path.normpath(os.path.join(step, *waiting[::-1])))
            waiting += target.split("/")[::-1]
            real, links = "/" if target.startswith("/") else real, links + 1
        return real, labels | self.labels(real)

    def is_classified(self, path: str) -> bool:
        """Whether an absolute path is classified, by its spelling or its resolved target."""
        return bool(self.resolve(path)[1] & CLASSIFIED)

    def is_protected(self, path: str) -> bool:
        return bool(self.resolve(path)[1] & PROTECTED)

    def is_private(self, path: str) -> bool:
        return self.has_private and bool(self.resolve(path)[1] & PRIVATE)

    def usable_roots(self, environment: Environment | None = None, *, writable: bool = False) -> tuple[str, ...]:
        """The allowed roots, and those granted. A snippet's own `environment` adds what is granted to it alone."""
        environment = environment or self._environment
        granted = environment.granted("root")
        readable = granted | environment.granted("read-root")
        if not readable <= self._granted:
            with self._building:
                self._granted |= readable
                self._build()
        return (*self.roots, *sorted(granted if writable else readable))

    def known_roots(self) -> tuple[str, ...]:
        """Every root that is or has been usable."""
        return (*self.roots, *sorted(self._granted))

    def covering_root(self, environment: Environment, real: str, *, writable: bool) -> str | None:
        """The outermost usable root around a resolved path, so one that no scope can move."""
        roots = self.usable_roots(environment, writable=writable)
        return min((root for root in roots if within(real, root)), key=len, default=None)

    def _build(self, linked: Iterable[Source] = ()) -> Labeller:
        with self._building:
            configured = list(self._configured_rules())
            anchored = {rule.source for rule in configured if not rule.negated and rule.base is not None}
            # Where a link has led once, its label stays.
            configured += [Rule(*source, fixed=True) for source in self._anchored.union(linked) - anchored]
            self._labeller = labeller = Labeller(self._rules(configured))
            self._anchored = self._anchored.union(linked, anchored)
            self.revision += 1
        return labeller

    def _configured_rules(self) -> Iterator[Rule]:
        library = self._library
        for label, patterns in (
            (CLASSIFIED, (*DEFAULT_CLASSIFIED, *library.classified_paths)),
            (PROTECTED, (*DEFAULT_PROTECTED, *library.protected_paths)),
            (PRIVATE, library.private_paths),
        ):
            for pattern in filter(None, patterns):
                # A grant never lifts a label, so `!` patterns start only at the allowed roots.
                roots = {*self.aliases.values(), *(() if pattern.startswith("!") else self._granted)}
                yield from rules_for(label, pattern, roots, self.aliases)

    def _rules(self, configured: list[Rule]) -> Iterator[Rule]:
        yield from (Rule(PROTECTED, folder) for folder in self.import_folders)
        yield from configured
        yield Rule(CLASSIFIED | PROTECTED, None, [TEMPORARY_PREFIX + "*"], fixed=True)
        # /proc shows the broker's own memory and environment.
        for label, paths in ((CLASSIFIED | PROTECTED, (*self.own_files, "/proc")), (PROTECTED, self._installation)):
            yield from (Rule(label, path, fixed=True) for path in {*paths, *map(os.path.realpath, paths)})


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
