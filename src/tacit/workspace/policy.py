"""Which folders may be used, and which paths are classified, protected or private."""

from __future__ import annotations

import contextlib
import functools
import os
import pwd
import threading
from collections.abc import Callable, Iterator

from tacit.contracts.context import Environment
from tacit.storage import state_folder
from tacit.workspace.defaults import DEFAULTS, STARTER_PATTERNS, SYSTEM_FOLDERS, is_dependency_folder
from tacit.workspace.found import FoundLabels
from tacit.workspace.installation import import_folders, installation
from tacit.workspace.patterns import (
    CLASSIFIED,
    CLOSED,
    PRIVATE,
    PRIVATE_NAME,
    PROTECTED,
    REPOSITORY,
    TOKENS,
    Labeller,
    Rule,
    fold,
    join,
    rules_for,
    within,
)
from tacit.workspace.servers import server_code
from tacit.workspace.taint import TaintedFiles
from tacit.workspace.tokens import holds_token
from tacit.workspace.trails import MAX_LINKS, upwards

# Files on their way to replacing another. They are classified and protected, and no listing shows them.
TEMPORARY_PREFIX = ".tacit-tmp-"
_SECRET = CLASSIFIED | TOKENS  # a `!` pattern takes back the labels of one family


class PathPolicy:
    """The conversation's one policy for paths: `environment.shared(PathPolicy)`."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        config = environment.config
        self._library = library = config.library_config
        self.no_root_reason = "" if library.allowed_roots is not None else _unfit_root(os.getcwd())
        implicit = () if self.no_root_reason else (os.getcwd(),)
        configured = implicit if library.allowed_roots is None else library.allowed_roots
        # From the configured spelling of each root to its real path.
        self.aliases = {_absolute(root): os.path.realpath(os.path.expanduser(root)) for root in configured}
        self.roots = tuple(dict.fromkeys(root for root in self.aliases.values() if os.path.isdir(root)))
        self.start = self.roots[0] if self.roots else os.getcwd()  # of a relative root
        own = (config.source, config.record_path, library.secure_output, state_folder())
        self.own_files = tuple(_absolute(path) for path in own if path)
        self._names_private = any(not pattern.startswith("!") for pattern in library.private_paths)
        self._tainted_files = environment.shared(TaintedFiles)
        self.written_under_taint: frozenset[str] = frozenset()  # as of the last `notice_taint`
        self.import_folders = import_folders(self.roots)
        self._installation = {_absolute(path) for path in installation(self.roots, config.plugins)}
        # Each is called with a file that is going to get a secret, and leaves no process that could read it.
        self.before_secret: list[Callable[[str], object]] = []
        self.found = FoundLabels(self.spelled_labels)  # `Tree.scan` renews it
        self._granted: frozenset[str] = frozenset()
        self._labellers: tuple[Labeller, Callable[[], Labeller]] | None = None
        self._pattern_rules: dict[tuple[int, str, str], list[Rule]] = {}
        self._building = threading.RLock()

    @property
    def labeller(self) -> Labeller:
        return (self._labellers or self._build())[0]

    @property
    def has_private(self) -> bool:
        return self._names_private or bool(self.notice_taint())

    def notice_taint(self) -> frozenset[str]:
        """Take up what any server has written under taint by now. It costs one stat."""
        self.written_under_taint = self._tainted_files.paths()
        return self.written_under_taint

    def spelled_labels(self, path: str) -> int:
        """What the patterns say of an absolute, normalized path."""
        return (self._labellers or self._build())[0].labels(path)

    def labels(self, path: str) -> int:
        """The labels of an absolute, normalized path, with no link followed, as of the last `Tree.scan`."""
        return (self._labellers or self._build())[0].labels(path) | self._unspelled(path)

    def standing_labels(self, path: str) -> int:
        """Less what having been written under taint gives."""
        return self.spelled_labels(path) | self.found.labels(path)

    def tracked_labels(self, path: str) -> int:
        """For a path in an index or a commit, which no dependency folder exempts."""
        return self.labels_without_exemption(path) | self._unspelled(path)

    def labels_without_exemption(self, path: str) -> int:
        return (self._labellers or self._build())[1]().labels(path)

    def repository_labels(self, relative: str) -> int:
        """For a path in a repository that is not on this machine. The patterns apply as from the first root."""
        below = os.path.normpath(f"/{relative}").lstrip("/")
        return self.labels_without_exemption(join(self.start, below) if below else self.start)

    def is_stock(self, path: str) -> bool:
        """Whether a default or a starter's pattern classifies the path."""
        return bool(self._stock.labels(path) & CLASSIFIED)

    def holds_token(self, path: str) -> bool:
        """Whether this is a settings file that is classified for what it holds now."""
        return bool(self.labels(path) & TOKENS) and holds_token(path)

    def rules_through(self, path: str) -> list[Rule]:
        """The rules that label paths below this one because of its spelling."""
        return [rule for each in (path, *self.found.spellings(path)) for rule in self.labeller.leading_through(each)]

    def resolve(self, path: str, *, follow: bool = True) -> tuple[str, int]:
        """Where an absolute path leads now, with the labels of every spelling on the way. A loop is left unresolved."""
        labels, links = self.labels(os.path.normpath(path)), 0
        real, waiting = "/", path.split("/")[::-1]
        while waiting:
            name = waiting.pop()
            if name in ("", "."):
                continue
            step = os.path.dirname(real) if name == ".." else join(real, name)
            target = _link_target(step) if (follow or waiting) and links < MAX_LINKS else None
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

    def is_exempt(self, folder: str) -> bool:
        """Whether the stock patterns stay out of a folder. They do enter a project that lies in one."""
        if not is_dependency_folder(folder) and folder not in SYSTEM_FOLDERS:
            return False
        return not any(within(fold(root), fold(folder)) for root in self.roots)

    def operators_rules(self) -> list[Rule]:
        """Those that give labels, less the defaults and the starter's."""
        with self._building:
            self._labellers or self._build()
            configured = (rule for rules in self._pattern_rules.values() for rule in rules)
            return [rule for rule in configured if not rule.negated and not rule.stock]

    def named_places(self) -> set[str]:
        """The fixed start of each rule that has one, but for the defaults."""
        return {rule.start for rule in (*self.operators_rules(), *self._fixed_rules) if rule.start} - {"/proc"}

    def _unspelled(self, path: str) -> int:
        labels = self.found.labels(path)
        if (written := self.written_under_taint) and not written.isdisjoint(upwards(path)):
            is_old_name = path in self._tainted_files.edited and written.isdisjoint(upwards(os.path.dirname(path)))
            labels |= PRIVATE if is_old_name else PRIVATE | PRIVATE_NAME  # the agent chose any other
        return labels

    @functools.cached_property
    def _stock(self) -> Labeller:
        return Labeller(rule for rule in self._rules() if rule.stock)

    @functools.cached_property
    def _fixed_rules(self) -> list[Rule]:
        rules = [Rule(CLASSIFIED | PROTECTED | CLOSED, None, [TEMPORARY_PREFIX + "*"], fixed=True)]
        rules.append(Rule(REPOSITORY, None, [".git"], fixed=True))
        # /proc shows the broker's own memory and environment.
        for label, paths in ((CLASSIFIED, (*self.own_files, "/proc")), (0, self._installation)):
            spellings = {*paths, *map(os.path.realpath, paths)}
            rules += (Rule(label | PROTECTED | CLOSED, path, fixed=True) for path in spellings)
        code = server_code(self._library.mcp_servers.values(), self.roots)
        return rules + [Rule(PROTECTED, base, globs, fixed=True) for base, globs in code]

    def _build(self) -> tuple[Labeller, Callable[[], Labeller]]:
        with self._building:
            rules = list(self._rules())
            self._labellers = Labeller(rules, self.is_exempt), functools.cache(lambda: Labeller(rules))
            return self._labellers

    def _rules(self) -> Iterator[Rule]:
        library, roots = self._library, [*dict.fromkeys(self.aliases.values())] or [self.start]
        yield from (Rule(PROTECTED | CLOSED, folder) for folder in self.import_folders)
        yield from _default_rules()
        for label, patterns in (
            (CLASSIFIED, library.classified_paths),
            (PROTECTED, library.protected_paths),
            (PRIVATE, library.private_paths),
        ):
            for pattern in filter(None, patterns):
                # A grant never lifts a label, so `!` patterns start only at the allowed roots.
                is_relative = "/" in pattern.rstrip("/") or pattern.strip("!/") in (".", "..")
                starts = roots if pattern.startswith("!") else [*roots, *self._granted]
                for root in starts if is_relative else roots[:1]:
                    yield from self._rules_for(label, pattern, root)
        yield from self._fixed_rules

    def _rules_for(self, label: int, pattern: str, root: str) -> list[Rule]:
        """Made once, so that no link that a command makes later counts as the operator's."""
        if (key := (label, pattern, root)) not in self._pattern_rules:
            stock = label != PRIVATE and pattern in STARTER_PATTERNS
            label = _SECRET if label == CLASSIFIED and pattern.startswith("!") else label
            self._pattern_rules[key] = list(rules_for(label, pattern, [root], self.aliases, stock=stock))
        return self._pattern_rules[key]


@functools.cache
def _default_rules() -> list[Rule]:
    rules: list[Rule] = []
    for labels, _, patterns in DEFAULTS:
        for pattern in patterns.split():
            sign, glob = "!" * pattern.startswith("!"), pattern.removeprefix("!")
            anywhere = f"{sign}/**/{glob}" if "/" in glob[1:] and glob[0] != "/" else pattern
            for family in filter(None, (labels & _SECRET, labels & ~_SECRET)):
                # Tacit and git find their own files in a dependency folder as anywhere.
                rules += rules_for(family, anywhere, (), {}, stock=glob not in (".git", "tacit.json"))
    return rules


def _unfit_root(folder: str) -> str:
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    if not any(within(os.path.realpath(home), folder) for home in homes):
        return ""
    return (
        f"the working directory, {folder}, is or holds the home folder, so it is no root by default. "
        "Start Tacit in a project's folder, or name this one in allowedRoots"
    )


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
