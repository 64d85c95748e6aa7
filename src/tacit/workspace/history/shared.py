"""One conversation's hold on its project's history."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from tacit.contracts.context import Environment
from tacit.workspace.history.errors import NoRoomError
from tacit.workspace.history.leases import Lease
from tacit.workspace.history.pruning import Pruning
from tacit.workspace.history.store import Store
from tacit.workspace.history.trees import Trees
from tacit.workspace.history.versions import Reader
from tacit.workspace.locks import Locks
from tacit.workspace.patterns import CLASSIFIED, TOKENS
from tacit.workspace.project import Project

if TYPE_CHECKING:
    from tacit.workspace.history.recording import Recording
    from tacit.workspace.history.snapshots import Snapshot
    from tacit.workspace.policy import PathPolicy

_USERS_PATIENCE, _SERVERS_PATIENCE = 5, 120  # seconds to wait for a lock


class History:
    """`environment.shared(History)`. With no environment it is the user's, who has no policy and no limit."""

    def __init__(self, environment: Environment | None = None, *, project: Project | None = None) -> None:
        self.environment = environment
        self.project = project or (environment.shared(Project) if environment else Project())
        self.patience = _SERVERS_PATIENCE if environment else _USERS_PATIENCE
        self.limit = environment.config.history_limit_mb << 20 if environment else 2**62
        self.store = Store(self.project.state / "history", limit=self.limit, patience=self.patience)
        self.trees = Trees(self.store)
        # Those with something unfinished. `store.lock` guards them, and all that is in them.
        self.recordings: set[Recording] = set()
        self.snapshots: set[Snapshot] = set()
        self.is_unfinished = False  # something could not be written, and is left to recovery
        self._lease: Lease | None = None
        self._policy: PathPolicy | None = None

    def snapshot(
        self,
        root: str,
        *,
        title: str = "",
        hidden: Collection[str] = (),
        keep_time: Callable[[], object] = lambda: None,
        with_classified: bool = False,
    ) -> Snapshot:
        """Keep all that is below a real path. `hidden` are more paths to treat as classified."""
        from tacit.workspace.history.snapshots import Snapshot

        return Snapshot(self, root, title, hidden, with_classified=with_classified).start(keep_time)

    @property
    def lease(self) -> Lease:
        """Take it before the first transaction that writes."""
        if self._lease and not (self.recordings or self.snapshots) and self._lease.is_gone():
            self.close()  # the user has deleted the state folder, and nothing written to the open store would last
        if self._lease is None:
            with self.store.lock:
                self.project.make_state()
                self._lease = self._lease or Lease(self.store.folder)
        return self._lease

    @contextmanager
    def tree_locked(self, paths: Collection[str] = ()) -> Iterator[None]:
        """Hold `Locks.changing`. Take it before `store.lock`."""
        if self.environment:
            with self.environment.shared(Locks).changing:
                yield
        else:
            folders = {str(self.project.folder), *map(os.path.dirname, paths)}
            with closing(Locks(None, folders, self.patience)) as locks, locks.changing:
                yield

    def is_classified(self, path: str) -> bool:
        if self._policy is None:
            if self.environment is None:
                return False
            from tacit.workspace.policy import PathPolicy

            self._policy = self.environment.shared(PathPolicy)
        labels = self._policy.labels(path)
        return bool(labels & CLASSIFIED) or bool(labels & TOKENS and self._policy.holds_token(path))

    def reader(
        self, *, classified: bool, tick: Callable[[], object] = lambda: None, past_limit: bool = False
    ) -> Reader:
        """Keeps each content, and raises if it cannot. For plain content, use it in a transaction."""

        def read(descriptor: int, size: int) -> bytes:
            if size > self.limit and not past_limit:
                raise NoRoomError(size, self.limit)
            if classified:
                return self.store.add_classified(descriptor, size, int if past_limit else self._admit_classified, tick)
            return self.store.add_file(descriptor, size, int if past_limit else self._admit, tick)

        return read

    def has_room(self, size: int, share: float) -> bool:
        """For what is worth no loss of anything recent, within a share of the limit. In a transaction."""
        ceiling = int(self.limit * share) - size
        if 0 <= ceiling < self.store.used() and self.growth() > self.limit // 16:
            Pruning(self.store, self.trees).down_to(ceiling, only_old=True)
        return self.store.used() <= ceiling

    def growth(self) -> int:
        return self.store.used() - int(self.store.run("SELECT after_pruning FROM usage").fetchone()[0])

    def _admit(self, size: int) -> None:
        room = self.limit - size
        if self.store.used() > room and not Pruning(self.store, self.trees).down_to(room):
            raise NoRoomError(size, self.limit)

    def _admit_classified(self, size: int) -> None:
        room = self.limit - size
        if sum(info.st_size for info in self.store.files(classified=True).values()) > room:
            with self.store.transaction():
                fits = Pruning(self.store, self.trees, classified=True).down_to(room)
            if not fits:
                raise NoRoomError(size, self.limit)

    def settle(self) -> None:
        """Store what file operations have left, before something else can change it."""
        with self.store.lock:
            for recording in self.recordings:
                recording.settle()

    def complain(self, error: OSError) -> None:
        self.is_unfinished = True
        if self.environment:
            self.environment.warn(f"a change may be missing from the history: {error.strerror or error}")

    def close(self) -> None:
        with self.store.lock:
            for snapshot in list(self.snapshots):
                snapshot.close()
            for recording in list(self.recordings):
                recording.close()
            if self._lease:
                self._lease.close(is_finished=not self.is_unfinished)
                self._lease = None
            self.store.close()
