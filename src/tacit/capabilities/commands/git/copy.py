"""A command's private git folder. It is filled from the real one, and used again while neither has changed."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tacit.capabilities.commands.git import disk, settings
from tacit.capabilities.commands.git.contents import (
    STATE_FILES,
    STATE_FOLDERS,
    Contents,
    as_lent,
    ids_in,
    is_id,
    read_real_contents,
    split_prefix,
)
from tacit.capabilities.commands.git.index import (
    SKIP_WORKTREE,
    SUBMODULE,
    Entry,
    Index,
    encode_index,
    read_index,
    version_on_disk,
)
from tacit.capabilities.commands.git.labels import GUARDED, MASKED, OUTSIDE, Labels
from tacit.capabilities.commands.git.layout import Checkout, Repository, all_tops
from tacit.capabilities.commands.git.ledger import read_ledger
from tacit.capabilities.commands.git.program import Git, Setting, as_lines
from tacit.capabilities.commands.git.settings import Settings
from tacit.capabilities.commands.git.store import Store
from tacit.capabilities.commands.git.tools import INSIDE, read_users_file
from tacit.workspace.patterns import join, within
from tacit.workspace.trails import inside

_TICK = 20_000_000  # nanoseconds within which two changes may leave a path the same time
_SPARSE = [("core.sparsecheckout", "true"), ("sparse.expectfilesoutsideofpatterns", "true")]


@dataclass
class Baseline:
    """How things stood when a command got its copy. A new repository's is empty."""

    real: Contents = field(default_factory=Contents)
    lent: Contents = field(default_factory=Contents)
    indexes: dict[str, Index] = field(default_factory=dict)  # the real ones, by prefix
    settings: list[Setting] = field(default_factory=list)  # as lent
    hooks: dict[str, bytes] = field(default_factory=dict)


class PrivateCopy:
    def __init__(self, git: Git, folder: str, repository: Repository, store: Store, roots: Collection[str]) -> None:
        self.git, self.folder, self.repository, self.store, self.roots = git, folder, repository, store, roots
        self.store_inside = f"{INSIDE}/stores/{os.path.basename(store.folder)}"
        self.baseline = Baseline()
        self.labels: Labels
        self.settings: Settings
        self._sources: dict[str, disk.Stamp | None] | None = None  # None: it must be filled again
        self._written: dict[str, bytes] = {}
        self._listing: dict[str, disk.Stamp] = {}
        self._lent_indexes: dict[str, Index] = {}

    def is_current(self, labels: Labels) -> bool:
        sources = self._sources
        return sources is not None and labels is self.labels and all(disk.stamp(k) == v for k, v in sources.items())

    def is_touched(self) -> bool:
        """Whether the command has changed more than the file times that `git status` notes in an index."""
        now = self._list()
        changed = {name for name in now.keys() | self._listing.keys() if now.get(name) != self._listing.get(name)}
        for prefix, rest in map(split_prefix, changed):
            if rest != "index" or prefix not in self._lent_indexes or prefix + rest not in now:
                return True
            index, lent = self.read_index(self.folder, prefix), self._lent_indexes[prefix]
            if index.keys() != lent.keys() or not all(entry.is_like(lent[key]) for key, entry in index.items()):
                return True
        self._listing = now
        return False

    def is_busy(self) -> bool:
        return any(name.endswith(".lock") or "/tmp_" in name for name in self._list())

    def expire(self) -> None:
        self._sources = None

    def discard(self) -> None:
        self.expire()
        disk.remove(self.folder)

    def read_index(self, git_dir: str, prefix: str) -> Index:
        folders = (self.store.real_objects,) if git_dir == self.repository.path else (self.store.objects,)
        return read_index(self.git, f"{git_dir}/{prefix}".rstrip("/"), self.store.algorithm, folders)

    def fill(self, labels: Labels, users: Settings, ignored: bytes) -> None:
        """`ignored` is the user's own list."""
        real, checkouts = self.repository
        self.labels, self.settings, self._sources = labels, users, None
        started = time.time_ns()
        sources = {path: disk.stamp(path) for path in (*users.files, *self._watched())}  # before they are read
        contents, ledger = read_real_contents(self.git, real, [each.prefix for each in checkouts]), read_ledger(real)
        indexes = {each.prefix: self.read_index(real, each.prefix) for each in checkouts}
        self.baseline = Baseline(contents, as_lent(contents), indexes)
        self._update_store(set())
        files, own = self._common_files(), [(key, value) for key, values in ledger.settings.items() for value in values]
        if named := settings.by_key(users.own).get("core.excludesfile"):  # it takes the place of the user's usual list
            path = os.path.join(checkouts[0].top, os.path.expanduser(named[-1]))
            sources[path] = disk.stamp(path)
            ignored = files["info/tacit-users"] = read_users_file(path, labels.policy)
            own.insert(0, ("core.excludesfile", f"{real}/info/tacit-users"))
        for checkout in checkouts:
            files |= self._checkout_files(checkout, sources)
            if protected := _patterns_below(checkout.top, labels.sight.protected):
                files[f"{checkout.prefix}info/tacit-ignore"] = ignored + b"\n" + as_lines(protected)
        is_sparse = any(name.endswith("info/sparse-checkout") for name in files)
        self.baseline.settings = [*self._settings(), *(_SPARSE if is_sparse else ()), *own]
        self._mirror(files | {"config": settings.encode(self.baseline.settings)})
        if all(each is None or each[0] < started - _TICK for each in sources.values()):
            self._sources = sources

    def add_history(self, tips: set[str]) -> None:
        """While the command runs. The new commits may have guarded paths that no earlier one had."""
        self._update_store(tips)
        for checkout in self.repository.checkouts:
            name = f"{checkout.prefix}info/sparse-checkout"
            if name in self._written and (patterns := self._patterns(checkout)):
                disk.write(f"{self.folder}/{name}", patterns)

    def _update_store(self, tips: set[str]) -> None:
        contents, indexes = self.baseline.real, self.baseline.indexes.values()
        self.store.update(
            self.labels,
            contents.tips() | tips,
            mentioned=set().union(*map(ids_in, contents.files.values()), *map(ids_in, self._other_heads().values())),
            staged=[(path, entry.version) for index in indexes for (path, _), entry in index.items()],
            secret=read_ledger(self.repository.path).secret,
        )
        self.store.show_readable(self.labels, self._readable_secrets())

    def _patterns(self, checkout: Checkout) -> bytes | None:
        """A sparse checkout of all that the command can write, or None if it can write all."""
        top, labels = checkout.top, self.labels
        guarded = labels.guarded(top, self.store.paths)
        users = disk.read(f"{self.repository.path}/{checkout.prefix}info/sparse-checkout")
        users = users if self.settings.is_on("core.sparsecheckout") else None
        if not guarded and inside(top, self.roots):
            return users
        below = [root[len(top.rstrip("/")) :] for root in self.roots if within(root, top)]
        lines = [_pattern(each) + "/" for each in below] if not inside(top, self.roots) else ["/*"]
        outermost = self._unwritable(top)
        lines += sorted("!" + _pattern(f"/{path}") for path in outermost)
        folders = tuple(f"{path}/" for path in outermost)
        lines += sorted(_pattern(f"/{path}") for path in self.store.paths - guarded if path.startswith(folders))
        if users is not None and inside(top, self.roots):
            return users + b"\n" + as_lines(lines[1:])
        return as_lines(lines)

    def _unwritable(self, top: str) -> set[str]:
        """The masked and protected files in the roots that history has had, or the folders that make them so."""
        guarded = self.labels.guarded(top, self.store.paths)
        return {self._outermost(top, path) for path in guarded if not self.labels.at(top, path) & OUTSIDE}

    def _outermost(self, top: str, path: str) -> str:
        folders = (path[: each.start()] for each in re.finditer("/", path))
        return next((each for each in folders if self.labels.at(top, each) & GUARDED & ~OUTSIDE), path)

    def _watched(self) -> Iterable[str]:
        """A ref changes by a rename, which shows in its folder. Not the top one, where `git status` makes a lock."""
        real = self.repository.path
        names = ("packed-refs", "shallow", "worktrees", "reftable", "tacit", "logs/refs/stash", "info/exclude", "hooks")
        yield from (f"{real}/{name}" for name in (*names, *(f"hooks/{each}" for each in self._hook_names())))
        for prefix in {"", *all_tops(real)}:
            own = f"{real}/{prefix}"
            yield from (own + name for name in ("HEAD", "index", "info/sparse-checkout", *STATE_FILES, *STATE_FOLDERS))
            yield from (folder for folder, _, _ in os.walk(f"{own}refs"))
            for name in STATE_FOLDERS:
                yield from (f"{own}{name}/{each}" for each in disk.listing(own + name))

    def _hook_names(self) -> list[str]:
        try:
            return [name for name in os.listdir(f"{self.repository.path}/hooks") if not name.endswith(".sample")]
        except OSError:
            return []

    def _other_heads(self) -> dict[str, bytes]:
        """So that git refuses a branch which is checked out elsewhere."""
        real, lent = self.repository.path, {each.prefix for each in self.repository.checkouts}
        return {f"{each}HEAD": disk.read(f"{real}/{each}HEAD") or b"" for each in {"", *all_tops(real)} - lent}

    def _readable_secrets(self) -> set[str]:
        secrets, algorithm = self.store.secrets, self.store.algorithm
        return {
            entry.version.id
            for top, prefix in (self.repository.checkouts if secrets else ())
            for (path, _), entry in self.baseline.indexes[prefix].items()
            if entry.version.id in secrets
            and not self.labels.at(top, path) & MASKED
            and version_on_disk(join(top, path), algorithm) == entry.version
        }

    def _common_files(self) -> dict[str, bytes]:
        real, lent = self.repository.path, self.baseline.lent
        packed = {name for name, value in lent.refs.items() if is_id(value) and name.startswith("refs/")}
        packed -= {name for name in packed if name.startswith(("refs/bisect/", "refs/rewritten/", "refs/worktree/"))}
        sight, unlisted = self.labels.sight, []
        for top, _ in self.repository.checkouts:
            unlisted += _patterns_below(top, sight.masked)
            # Not the folder itself, or git would refuse to add the tracked files in it by name.
            unlisted += (each + "/**" for each in _patterns_below(top, filter(os.path.isdir, sight.settings)))
            unlisted += _patterns_below(top, filter(os.path.isfile, sight.settings))
        lent.files["info/exclude"] = lent.files.get("info/exclude", b"") + b"\n" + as_lines(unlisted)
        files = {
            **self._other_heads(),
            **lent.files,
            **{name: as_lines([value]) for name, value in lent.refs.items() if name not in packed},
            "packed-refs": as_lines(f"{lent.refs[name]} {name}" for name in sorted(packed, key=os.fsencode)),
            "objects/info/alternates": as_lines(f"{self.store_inside}/{name}" for name in ("objects", "stand-ins")),
        }
        for name in ("shallow", "info/attributes", "description"):
            if text := disk.read(f"{real}/{name}"):
                files[name] = text
        for prefix, top in all_tops(real).items():
            files |= {f"{prefix}gitdir": as_lines([f"{top}/.git"]), f"{prefix}commondir": b"../..\n"}
            if not inside(top, self.roots):
                files[f"{prefix}locked"] = b"outside the sandbox\n"
        for name in self._hook_names():
            # A link is followed inside, where it can lead only to what the command may see.
            if os.path.islink(path := os.path.join(os.path.realpath(f"{real}/hooks"), name)):
                self.baseline.hooks[f"hooks/{name}"] = b"\0" + os.fsencode(os.path.realpath(path))
            elif os.path.isdir(path):
                self.baseline.hooks |= {
                    f"hooks/{name}/{n}": disk.read(f"{path}/{n}") or b"" for n in disk.listing(path)
                }
            elif os.access(path, os.X_OK) or "." in name:
                self.baseline.hooks[f"hooks/{name}"] = disk.read(path) or b""
        rules = [
            _pattern(f"/{path}").replace("\\ ", "?")
            + f"{end} tacit"
            + " merge=tacit" * bool(self.labels.at(top, path) & MASKED)
            for top, _ in self.repository.checkouts
            for path in sorted(self._unwritable(top))
            for end in ("", "/**")
        ]
        if rules:
            files["info/attributes"] = files.get("info/attributes", b"") + b"\n" + as_lines(rules)
        return files | self.baseline.hooks

    def _checkout_files(self, checkout: Checkout, sources: dict[str, disk.Stamp | None]) -> dict[str, bytes]:
        top, prefix = checkout
        index, edited, files = dict(self.baseline.indexes[prefix]), [], {}
        for path in sorted(self.labels.guarded(top, self.store.paths)):
            entry, labels = index.get((path, 0)), self.labels.at(top, path)
            if entry is None or (entry.version.mode == SUBMODULE and not labels & MASKED):
                continue
            # The file's size and times would tell of a secret.
            index[path, 0] = Entry(entry.version, entry.flags | SKIP_WORKTREE)
            if not labels & MASKED and not entry.flags:
                real = join(top, path)
                sources[real] = disk.stamp(real)
                if version_on_disk(real, self.store.algorithm) != entry.version:
                    edited.append(path)
        self._lent_indexes[prefix] = index
        files[f"{prefix}info/tacit-lent"] = b""
        if index:
            files[f"{prefix}index"] = self.store.with_trees(encode_index(index, self.store.algorithm))
        if (patterns := self._patterns(checkout)) is not None:
            files[f"{prefix}info/sparse-checkout"] = patterns
            if not self.settings.is_on("core.sparsecheckout"):
                files[f"{prefix}info/tacit-edited"] = os.fsencode("".join(f"{path}\0" for path in edited))
        return files

    def _settings(self) -> list[Setting]:
        path, checkouts = self.repository
        is_plain = self.store.algorithm == "sha1" and not self.settings.get("extensions.partialclone")
        entries = [("core.repositoryformatversion", "0" if is_plain else "1")]
        if not self.settings.is_on("core.bare"):
            entries += [("core.worktree", top) for top, prefix in checkouts if not prefix and path != f"{top}/.git"]
        if self.store.algorithm != "sha1":
            entries.append(("extensions.objectformat", self.store.algorithm))
        entries += settings.shown(self.settings.own)
        return entries + settings.routes(entries, checkouts[0].top, self.roots)

    def _mirror(self, files: dict[str, bytes]) -> None:
        """Make the folder hold just these files. It may be mounted, so the folder itself stays."""
        os.makedirs(self.folder, exist_ok=True)
        there = disk.listing(self.folder, _is_mounted)
        for name in there.keys() - files.keys():
            disk.remove(f"{self.folder}/{name}")
            disk.remove_empty_folders(f"{self.folder}/{name}", self.folder)
        for name, content in files.items():
            if name in there and there[name] == self._listing.get(name) and content == self._written.get(name):
                continue
            path = f"{self.folder}/{name}"
            if name not in there:
                disk.remove(path)  # a folder may be in the way
            if name in self.baseline.hooks and content.startswith(b"\0"):
                disk.link(path, os.fsdecode(content[1:]))
                continue
            # Git trusts an entry only if its file is older than the index.
            source = disk.stamp(f"{self.repository.path}/{name}") if name.endswith("index") else None
            mode = 0o777 if name in self.baseline.hooks else 0o666
            disk.write(path, content, mode=mode, modified=source[1] if source else None)
        for name in ("refs/heads", "refs/tags", "objects/pack", "hooks"):
            with disk.folder_at(f"{self.folder}/{name}", make=True):
                pass
        self._written, self._listing = files, self._list()

    def _list(self) -> dict[str, disk.Stamp]:
        # A reflog changes with its ref, and there can be thousands.
        return disk.listing(self.folder, lambda name: _is_mounted(name) or name == "logs/refs/remotes")


def _is_mounted(folder: str) -> bool:
    """A submodule has a copy of its own."""
    return split_prefix(folder)[1] == "modules"


def _pattern(path: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def _patterns_below(top: str, paths: Iterable[str]) -> list[str]:
    return sorted(_pattern(path[len(top.rstrip("/")) :]) for path in paths if within(path, top) and path != top)
