"""The private git folders of one command or job, from its start to its end."""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from tacit.capabilities.commands.connections import Action, Connections
from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.calls import Call, Listener
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.labels import Sight
from tacit.capabilities.commands.git.program import as_lines
from tacit.capabilities.commands.git.store import PrivateHistory
from tacit.capabilities.commands.supervisor import Call as SystemCall
from tacit.contracts.context import Context
from tacit.workspace.trails import inside

if TYPE_CHECKING:
    from tacit.capabilities.commands.git.detours import Detours
    from tacit.capabilities.commands.git.lending import Repositories
    from tacit.capabilities.commands.git.remotes import Download, Remotes


class Mount(NamedTuple):
    source: str | None  # None: an empty mask
    target: str
    writable: bool = False


class Loan:
    def __init__(self, lender: Repositories, sight: Sight, argv: Sequence[str], *, writable: bool) -> None:
        self.lender, self.sight, self.argv, self.is_writable = lender, sight, argv, writable
        self.has_network = False
        self.mounts: list[Mount] = []  # in order, over all others
        self.env: dict[str, str] = {}
        self.path: str | None = None  # a folder for the start of PATH
        self.context: Context | None = None  # through which a fetch or a push asks
        self.before_passing: Action = lambda: None  # what the command has asked for, to a remote. It may raise
        self.accounted: set[str] = set()  # protected paths that are there by the repository's doing
        self.copies: list[PrivateCopy] = []
        self.downloads: list[Download] = []
        self.connections = Connections()
        self.folder = ""  # for the broker's own use, but for `calls` in it
        self._listener: Listener | None = None
        self._remotes: Remotes | None = None
        self._detours: Detours | None = None
        self._busy = threading.Lock()  # with a call, or with carrying back

    def listen(self, folder: str) -> str:
        """Returns the folder in which the command makes its calls."""
        self.folder = folder
        os.makedirs(calls := f"{folder}/calls")
        if unlisted := self.sight.masked | self.sight.settings:
            with open(f"{calls}/masked", "wb") as file:
                file.write(as_lines(unlisted))
        self._listener = Listener(calls, self._serve)
        return calls

    def holds(self, path: str) -> bool:
        """Whether it is in a private git folder, and is not itself one."""
        folders = [each.repository.path for each in self.copies]
        return inside(path, folders) and path not in folders

    def detour(self, call: SystemCall, report: Callable[[str], object]) -> int | None:
        from tacit.capabilities.commands.git.detours import Detours

        self._detours = self._detours or Detours(self.copies)
        return self._detours.answer(call, self.context, report)

    def sync(self, context: Context, made: Collection[str] = ()) -> None:
        """For a job: carry back what its git has finished, and show it what has happened outside."""
        self.accounted.clear()
        self._account(context)
        if not self._busy.acquire(blocking=False):
            return
        try:
            for copy in (each for each in self.copies if not each.is_busy()):
                try:
                    self._carry(context, copy, made, ())
                finally:
                    self._refresh(copy)
        finally:
            self._busy.release()

    def close(self, context: Context | None, made: Collection[str] = (), *, keep: bool = True) -> None:
        """When the last process is gone. `made` are the protected paths that the command has made.

        PermissionError if the user has refused what it committed.
        """
        if self.connections.is_closed:
            return
        self.connections.close()
        if self._listener:
            self._listener.close()
        try:
            self._account(context)
            if context and keep and self.is_writable:
                self._carry_all(context, made)
            elif self.is_writable:
                for copy in self.copies:  # even an empty folder's name can hold a secret
                    copy.discard()
        finally:
            self.lender.take_back(self.copies)
            if self.folder:
                disk.remove(self.folder)

    def _account(self, context: Context | None) -> None:
        self.accounted.update(each.repository.path for each in self.copies)
        if context and self._detours:
            self.accounted.update(self._detours.restore(context))

    def _carry_all(self, context: Context, made: Collection[str]) -> None:
        markers = sorted((each for each in made if each.endswith("/.git")), key=len)
        refusals = []
        for copy in self.copies:
            try:
                self._carry(context, copy, made, markers)
            except PermissionError as refusal:
                refusals.append(refusal)
        if markers := [each for each in markers if each not in self.accounted]:
            from tacit.capabilities.commands.git.adopting import Adopter

            with closing(Adopter(self, context, made)) as adopter:
                for marker in markers:
                    with _explained(context, f"the new repository {marker}"):
                        self.accounted |= adopter.adopt(marker)
        if refusals:
            raise refusals[0]

    def _carry(self, context: Context, copy: PrivateCopy, made: Collection[str], markers: Collection[str]) -> None:
        if not self.is_writable:
            return
        with _explained(context, f"what the command did to {copy.repository.path}"):
            try:
                if not copy.is_touched():
                    return
            except OSError:  # it cannot be listed, so it could not be filled again either
                copy.discard()
                raise
            copy.expire()
            from tacit.capabilities.commands.git.returning import take_back
            from tacit.workspace.history import Recording

            context.for_snippet(Recording).ran(shlex.join(self.argv)[:200])
            self.accounted |= take_back(context, copy, made, markers, f"{self.folder}/intake")

    def _refresh(self, copy: PrivateCopy) -> None:
        try:
            self.lender.refresh(copy, self.sight)
        except PrivateHistory:
            copy.expire()  # the job keeps the view that it had

    def _serve(self, call: Call) -> None:
        from tacit.capabilities.commands.git.pushing import Push
        from tacit.capabilities.commands.git.remotes import Remotes

        if (context := self.context) is None:
            raise PermissionError("a job reaches a remote only while a snippet runs, as in job.wait()")
        remotes = self._remotes = self._remotes or Remotes(self)
        self.before_passing()
        kind = call.one("kind")
        with self._busy:
            if kind.startswith("list"):
                remotes.list_refs(context, call)
            elif kind == "push":
                Push(remotes, context, call).serve()
            elif remotes.copy_for(call) and not self.is_writable and kind == "fetch":
                raise PermissionError("the repository is read-only here: hand request_exec an fs that can write")
            elif kind == "fetch":
                remotes.fetch(context, call)
            else:
                remotes.fetch_large_file(context, call)


@contextmanager
def _explained(context: Context, what: str) -> Iterator[None]:
    """The command has run, so its result stands. The user's no, which has no error number, is raised."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) and error.errno is None:
            raise
        context.tell(f"git: {what} was not kept: {error}")
