"""What a root held before a command, and the comparison that says what the command changed."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Self, cast

from tacit.contracts.context import Context, Environment
from tacit.workspace.history import entries
from tacit.workspace.history.entries import BULK, BULK_SIZE, CLASSIFIED, Change
from tacit.workspace.history.errors import NoRoomError, NotKept, may_lose
from tacit.workspace.history.left_out import LeftOut
from tacit.workspace.history.pruning import Pruning
from tacit.workspace.history.recording import Recording
from tacit.workspace.history.store import digest_only
from tacit.workspace.history.trees import Scan, is_as_listed
from tacit.workspace.history.versions import (
    ABSENT,
    Reader,
    Version,
    ancestors,
    decode,
    no_content,
    parent_of,
    paths_below,
    status_of,
    version_at,
)
from tacit.workspace.policy import TEMPORARY_PREFIX
from tacit.workspace.taint import TaintedFiles
from tacit.workspace.trails import upwards

if TYPE_CHECKING:
    from tacit.workspace.history.shared import History

# The shares of the limit that a snapshot fills, by a file's least size. The rest is for changes. However much data
# comes first, there is room for the small files that people write by hand.
_SHARE = 0.75
_SHARES = ((2**24, 0.5), (2**18, 0.65), (0, _SHARE))
_GARBAGE = 2**26


class Snapshot:
    """From `History.snapshot`. Any thread may use it."""

    def __init__(
        self, history: History, root: str, title: str, hidden: Collection[str], *, with_classified: bool = False
    ) -> None:
        self._history, self._store, self._trees = history, history.store, history.trees
        self.root, self.title, self._hidden, self._with_classified = root.rstrip("/"), title, hidden, with_classified
        self._left_out = history.environment.shared(LeftOut) if history.environment else LeftOut()
        self.row = self.since = 0  # `since` is the last change that the tree accounts for
        self.tree = b""
        self._failure: OSError | None = None
        self._touched: dict[str, bool] = {}  # what the command has begun to change, and whether all below it too
        self._linked: set[int] = set()  # the inodes among those that have other names, which change with them
        self._is_tainted = False
        self._running = ExitStack()
        self._started = time.time() - 0.02  # the kernel stamps files with a coarse clock
        # Unlike `is_commands`, this must hold against a command that tries to pose as the user.
        self.may_be_commands: Callable[[str], bool] = lambda path: True
        self._tick: Callable[[], object] = lambda: None

    def start(self, keep_time: Callable[[], object]) -> Self:
        history, store, root = self._history, self._store, os.fsencode(self.root)
        with store.lock:
            self._history.settle()
            self._tick = keep_time
            try:
                lease = history.lease
                with store.transaction():
                    found = store.run("SELECT tree FROM snapshots WHERE root = ? AND lease IS NULL", root).fetchone()
                    self.tree = found[0] if found else b""
                    values = (root, self.tree, lease.name, entries.storable(self.title))
                    self.row = store.insert("INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, 0, 0)", *values)
                    self._trees.age()
                    self._go_on_from(self.scan())
            except TimeoutError:
                raise
            except OSError as error:
                self._failure = error
            else:
                history.snapshots.add(self)
                self._running.enter_context(lease.beating())
            finally:
                self._tick = lambda: None  # what a command did is recorded even when its time is up
        return self

    def refresh(self, path: str, context: Environment | None = None, *, below: bool = False) -> None:
        """Just before the command changes a path. Keeps what the user has saved there since, or raises NotKept."""
        context, info = context or self._history.environment, status_of(path)
        with self._store.lock:
            if not path.startswith(self.root + "/") or self._touched.get(path) or self.left_out(path):
                return
            if path in self._touched and not below:
                return
            self._history.settle()
            try:
                *_, item = self._trees.along(self.tree, self._names(path))
                is_news = self._failure or (below and item[2]) or not is_as_listed(item, info)
                if is_news or self._is_tainted != bool(context and context.is_tainted()):
                    self._refresh(path, context, below=below)
            except NotKept:
                raise
            except OSError as error:
                holds_something = below or version_at(path, no_content).size
                if holds_something and not may_lose(context, path):
                    raise NotKept(path, self._history.project.relative(path), error) from None
            self._touched[path] = below
            if info and info.st_nlink > 1 and stat.S_ISREG(info.st_mode):
                self._linked.add(info.st_ino)
            if self._failure is None:
                self._history.lease.note("touched", self.row, path, below, info and info.st_nlink > 1 and info.st_ino)

    def require_all_kept(self, context: Context) -> None:
        """For a command whose calls cannot be held: the user allows each loss beforehand, or PermissionError."""
        if self._failure and not may_lose(context, self.root):
            context.require(NotKept(self.root, "the project's files", self._failure).refusal)
        with self._store.lock:
            unread = list(self._trees.unread(self.tree, self.root))
        for path, version in unread:
            if version.size and not may_lose(context, path):
                context.require(self._not_kept(path, version).refusal)

    def left_out(self, path: str) -> str | None:
        """The folder at or above a path that snapshots do not enter, if there is one."""
        with self._store.lock:
            folder, names = self.root, self._names(path)
            for name, (_, _, tree) in zip(names, self._trees.along(self.tree, names), strict=True):
                folder = f"{folder}/{name}"
                if not tree and self._left_out(folder, False) and (folder != path or _is_folder(path)):
                    return folder
        return None

    def changes(self) -> list[str]:
        """The paths that differ from the snapshot, less what file operations and other commands have recorded."""
        with self._store.lock, self._unless_broken(), self._store.transaction():
            return [change.path for change in self.compare(self.scan(keeps=False))]
        return []

    def record(self, context: Context | None = None, is_commands: Callable[[str], bool] | None = None) -> list[str]:
        """Put the command's changes in the snippet's entry, and give their paths. The snapshot goes on from now."""
        if self._failure:
            return []
        with self._store.lock, self._unless_broken(), self._recording(context) as recording:
            recording.ran(self.title)
            self._history.settle()
            with self._store.transaction():
                tree = self.scan()
                found = self.compare(tree)
                self._mark_private(found)
                own: list[Change] = []
                others: list[Change] = []
                for change in found:
                    is_own = is_commands is None or is_commands(change.path) or self._is_other_name(change.path)
                    (own if is_own else others).append(change)
                if own:
                    with recording.adding() as entry:
                        self.add_to(entry, own)
                self.set_aside(others)
                self._go_on_from(tree)
            for path in (each.path for each in others if each.before.is_unread and each.before.size):
                if self.may_be_commands(path):
                    name = self._history.project.relative(path)
                    recording.problem(None, f"{name}: it changed while a command ran, and was too large to keep")
            self._forget_touched()
            return [change.path for change in own]
        return []

    def take_back(self, paths: Iterable[str], context: Context | None = None, *, may_hold_secrets: bool = True) -> None:
        """Put paths, and all below them, back as in the snapshot. What was there is an entry, which is undone."""
        from tacit.workspace.history.undoing import take_back

        tops = set(paths)
        with self._history.tree_locked(), self._store.lock:
            found = None
            with self._unless_broken(), self._store.transaction():
                found = self.compare(self.scan(keeps=False)) if self._failure is None else None
            before = {each.path: each.before for each in found or () if not tops.isdisjoint(upwards(each.path))}
            unlisted = [each.path for each in found or () if each.path in before and each.after.kind == "secret"]
            # With no earlier version, what has changed since the start can only be removed.
            unlisted += [top for top in tops if found is None or f"/{TEMPORARY_PREFIX}" in top or self.left_out(top)]
            for path in (path for top in unlisted for path in (top, *paths_below(top))):
                with suppress(OSError):
                    if os.lstat(path).st_ctime >= self._started and ".git" not in path.split("/"):
                        before.setdefault(path, ABSENT)
            secrets = {path for path in before if may_hold_secrets or self._is_classified(path)}
            take_back(self._history, f"{self.title} (taken back at once)", before, secrets)

    def hand_over(self, paths: Iterable[str], recording: Recording) -> None:
        """A file operation is about to change these. What the command did to them comes first."""
        for path in filter(self._is_touched, paths if self._touched else ()):
            with self._unless_broken(), self._store.transaction():
                tree = self._scan_only(path, below=False, is_frozen=None)
                if found := self.compare(tree):
                    self._mark_private(found)
                    recording.ran(self.title)
                    with recording.adding() as entry:
                        self.add_to(entry, found)
                self._go_on_from(tree, is_whole=False)
            self._touched.pop(path, None)

    def close(self) -> None:
        history, store = self._history, self._store
        with store.lock:
            if self not in history.snapshots:
                return
            history.snapshots.remove(self)
            self._running.close()
            with self._unless_broken(), store.transaction():
                store.run("DELETE FROM snapshots WHERE root = ? AND lease IS NULL", os.fsencode(self.root))
                store.run("UPDATE snapshots SET lease = NULL WHERE id = ?", self.row)
                if history.growth() > max(_GARBAGE, store.used() // 2):
                    Pruning(store, self._trees).down_to(history.limit, only_old=True)

    def scan(self, *, keeps: bool = True) -> bytes:
        with parent_of(f"{self.root}/") as (folder, name):
            return self._scanner(self._keep_if_room if keeps else self._digest).folder(
                folder, name, self.root, self.tree
            )

    def compare(self, tree: bytes) -> list[Change]:
        found = []
        for path, old, new in self._trees.differences(self.tree, tree, self.root):
            if "secret" in (old.kind, new.kind) and "absent" not in (old.kind, new.kind):
                continue
            if f"/{TEMPORARY_PREFIX}" not in path and not self._is_recorded(path, new):
                is_classified = "secret" in (old.kind, new.kind) or self._is_classified(path)
                found.append(Change(path, old, new, is_classified))
        return found

    def add_to(self, entry: int, changes: list[Change]) -> None:
        store = self._store
        gone = {change.before.content: change.path for change in changes if change.before.kind == "secret"}
        moves = {
            gone[change.after.content]: change.path
            for change in changes
            if change.after.kind == "secret" and change.after.content in gone
        }
        entries.add_carried(store, entry, moves.items())
        carried = {*moves, *moves.values()}
        for change in changes:
            if change.path in carried:
                continue
            if change.after.kind == "secret":  # the command made it, and knows its size
                for path in (change.path, *paths_below(change.path)):
                    made = version_at(path, self._keeping(classified=True))
                    entries.add_change(store, entry, path, ABSENT, made, CLASSIFIED)
            else:
                flags = CLASSIFIED * change.is_classified
                entries.add_change(store, entry, change.path, change.before, change.after, flags)

    def set_aside(self, changes: list[Change]) -> None:
        """Keep what the user's saves replaced: a command can pose as them, by racing the reading of its calls."""
        replaced = [each for each in changes if each.before.kind in ("file", "link") and each.after.kind != "secret"]
        if replaced:
            entry = entries.add_entry(self._store, "meanwhile", self.title)
            for change in replaced:
                has_grown = BULK_SIZE <= change.before.size < change.after.size  # as a log does, all day
                flags = CLASSIFIED * change.is_classified | BULK * has_grown
                entries.add_change(self._store, entry, change.path, change.before, change.after, flags)

    def _refresh(self, path: str, context: Environment | None, *, below: bool) -> None:
        if self._failure:
            raise self._failure
        with self._store.transaction():
            tree = self._scan_only(path, below=below, is_frozen=self._is_touched)
            found = self.compare(tree)
            self._mark_private(found)
            self.set_aside(found)
            self._go_on_from(tree, is_whole=False)
        *_, (_, version, inner) = self._trees.along(tree, self._names(path))
        unread = [*self._trees.unread(inner if below else None, path), (path, decode(version))]
        for each, old in unread:
            if old.is_unread and old.size and not self._is_touched(each) and not may_lose(context, each):
                raise self._not_kept(each, old)

    def _scan_only(self, path: str, *, below: bool, is_frozen: Callable[[str], bool] | None) -> bytes:
        scan = self._scanner(self._keeping(classified=False), is_frozen)
        scan.rereads_unread = is_frozen is not None
        with parent_of(f"{self.root}/") as (folder, _):
            return scan.only(folder, self.root, self.tree, self._names(path), below=below)

    def _scanner(self, read: Reader, is_frozen: Callable[[str], bool] | None = None) -> Scan:
        def reader_for(path: str, last: Version) -> Reader | None:
            if self._is_classified(path) or (last.kind == "secret" and self._history.environment is None):
                return self._keeping(classified=True) if self._with_classified else None
            return read

        return Scan(self._trees, reader_for, self._left_out, self._tick, is_frozen)

    def _keep_if_room(self, descriptor: int, size: int) -> bytes | None:
        def admit(size: int) -> None:
            if not self._history.has_room(size, next(share for least, share in _SHARES if size >= least)):
                raise NoRoomError(size, self._history.limit)

        if size <= self._history.limit * _SHARE:
            with suppress(NoRoomError):
                return self._store.add_file(descriptor, size, admit, self._tick)
        return None

    def _keeping(self, *, classified: bool) -> Reader:
        """Up to the whole limit. What does not fit stays unread."""

        def read(descriptor: int, size: int) -> bytes | None:
            with suppress(NoRoomError):
                return self._history.reader(classified=classified)(descriptor, size)
            return None

        return read

    def _digest(self, descriptor: int, size: int) -> bytes | None:
        return digest_only(descriptor, size) if size <= self._history.limit * _SHARE else None

    def _not_kept(self, path: str, version: Version) -> NotKept:
        is_readable = os.access(path, os.R_OK)
        error = NoRoomError(version.size, self._history.limit) if is_readable else PermissionError("it cannot be read")
        return NotKept(path, self._history.project.relative(path), error)

    def _go_on_from(self, tree: bytes, *, is_whole: bool = True) -> None:
        environment, store = self._history.environment, self._store
        since = store.run("SELECT coalesce(max(id), 0) FROM changes").fetchone()[0] if is_whole else self.since
        state = (tree, since, bool(environment and environment.is_tainted()))
        if state != (self.tree, self.since, self._is_tainted):
            store.run("UPDATE snapshots SET tree = ?, since = ?, is_tainted = ? WHERE id = ?", *state, self.row)
            self.tree, self.since, self._is_tainted = state

    def _is_recorded(self, path: str, now: Version) -> bool:
        """Whether a file operation, an undo or another command has left the path as it is."""
        found = self._store.run(
            "SELECT changes.id, after FROM changes JOIN entries ON entries.id = entry "
            "WHERE path = ? AND kind != 'meanwhile' ORDER BY changes.id DESC LIMIT 1",
            os.fsencode(path),
        ).fetchone()
        if not found:
            return False
        if found[1] is None:  # it is being changed now
            return True
        after = decode(found[1])
        is_alike = after.same(now) or (after.kind == "file" and now.kind == "secret")
        return found[0] > self.since and (is_alike or (now.is_unread and after.size == now.size))

    def _mark_private(self, changes: list[Change]) -> None:
        environment = self._history.environment
        if changes and environment and environment.is_tainted():
            edited = {change.path for change in changes if change.before.kind != "absent"}
            environment.shared(TaintedFiles).add(filter(self.may_be_commands, written(changes)), edited)

    def _is_classified(self, path: str) -> bool:
        return path in self._hidden or self._history.is_classified(path)

    def _is_touched(self, path: str) -> bool:
        return path in self._touched or any(map(self._touched.get, ancestors(path))) or self._is_other_name(path)

    def _is_other_name(self, path: str) -> bool:
        return bool(self._linked and (info := status_of(path)) and info.st_ino in self._linked)

    def _forget_touched(self) -> None:
        if self._touched:
            self._touched, self._linked = {}, set()
            self._history.lease.note("recorded", self.row)

    def _names(self, path: str) -> list[str]:
        return path[len(self.root) + 1 :].split("/")

    @contextmanager
    def _recording(self, context: Context | None) -> Iterator[Recording]:
        if context:
            yield context.for_snippet(Recording)
        else:
            with closing(Recording(cast("Environment", self._history.environment))) as recording:
                yield recording

    @contextmanager
    def _unless_broken(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._history.complain(error)


def written(changes: Iterable[Change]) -> list[str]:
    """The paths whose name or content is new."""
    return [
        each.path
        for each in changes
        if each.after.kind != "absent" and (each.after.kind != "folder" or each.before.kind != "folder")
    ]


def _is_folder(path: str) -> bool:
    return (info := status_of(path)) is not None and stat.S_ISDIR(info.st_mode)
