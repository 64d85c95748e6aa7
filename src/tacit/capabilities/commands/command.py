"""One command, job or service on the live tree, from the search for what to mask to the last of its changes."""

from __future__ import annotations

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import TypeVar

from tacit.capabilities.commands import caps
from tacit.capabilities.commands.bubblewrap import Sandbox
from tacit.capabilities.commands.changes import Changes
from tacit.capabilities.commands.confined import Confined, Observer, SetupError, is_supervised
from tacit.capabilities.commands.git import Loan, Repositories, Sight
from tacit.capabilities.commands.guard import Guard
from tacit.capabilities.commands.leftovers import Leftovers, keep_secrets_ignored
from tacit.capabilities.commands.paths import folder_of, identity_of, link_text, remove, status_of
from tacit.capabilities.commands.process import Launch, Process, Unconfined
from tacit.capabilities.commands.stand_ins import StandIns
from tacit.capabilities.commands.supervisor import Call
from tacit.capabilities.commands.unattended import unattended
from tacit.capabilities.commands.view import Access, View, Views
from tacit.capabilities.commands.watcher import Watcher
from tacit.contracts.context import Context, Environment
from tacit.workspace.patterns import CLASSIFIED, CLOSED, SETTINGS, within
from tacit.workspace.policy import PathPolicy
from tacit.workspace.repositories import own_folders, top_above
from tacit.workspace.scan import Findings, Tree
from tacit.workspace.trails import inside, upwards

T = TypeVar("T")
_ATTEMPTS = 5
_FIRST_LOOK = 0.001  # after a call, to learn that it is over
_MAX_ROUNDS = 50
_CHECKOUT_SECONDS = 3.0


def with_retries(attempt: Callable[[], T]) -> T:
    """Someone may have moved what was to be mounted."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except SetupError as error:
            if not error.is_passing:
                raise
    return attempt()


def _all_but(top: str, kept: set[str]) -> Iterator[str]:
    """The paths to remove, for all of `top` to go but what is `kept`."""
    if not kept.isdisjoint(upwards(top)) or not (status := status_of(top)):
        return
    if stat.S_ISDIR(status.st_mode) and any(within(each, top) for each in kept):
        yield from (path for name in os.listdir(top) for path in _all_but(f"{top}/{name}", kept))
    else:
        yield top


class Command(Observer):
    """In order: `look`, then `confine` and `start` (or `start_unconfined`), `settle` any number of times, `finish`."""

    process: Process

    def __init__(
        self, environment: Environment, roots: Sequence[str], title: str, *, writable: bool, is_agents: bool = True
    ) -> None:
        self._environment, self._roots, self._title = environment, tuple(roots), title
        self._policy, self._tree = environment.shared(PathPolicy), environment.shared(Tree)
        self._caps = caps.Caps(environment.config) if is_agents else None
        self.follows_changes = writable
        self.descriptors = (environment.shared(Watcher).descriptor,)
        self.resources = ExitStack()
        self.guard = Guard(environment, self._roots, is_agents=is_agents)
        self.resources.callback(self.guard.close)
        self._context: Context | None = None
        self.on_private: Callable[[], object] = lambda: None
        self.take_back_home: Callable[[int], object] = lambda since_ns: None
        self.loan: Loan | None = None
        self.stand_ins: StandIns | None = None
        self.reports: list[str] = []  # for the model
        self._changes: list[Changes] = []
        self._wait, self._next_measurement = caps.INTERVAL, time.monotonic() + caps.INTERVAL
        self._freezing, self._freezes = threading.Lock(), 0
        self._has_run = self._has_written = self._is_finished = False

    def attend(self, context: Context | None) -> None:
        """Name the snippet whose user can be asked, and whose entry in the history gets the changes."""
        self._context = context
        if self.loan:
            self.loan.context = context

    def look(
        self,
        installed: Collection[str],
        keep_time: Callable[[], None] = lambda: None,
        *,
        whole: Collection[str] = (),
        sees_all: bool = False,
        hides_private: bool = False,
    ) -> View:
        """Of the folders outside the allowed roots, those in `whole` are searched at every depth."""
        watcher, self._installed, self._whole = self._environment.shared(Watcher), sorted(installed), sorted(whole)
        for _ in range(_MAX_ROUNDS):
            self.found = self._scan(keep_time)
            if sees_all or not watcher.watch(self.found.folders):
                break
        roots = self._policy.known_roots() if sees_all else self._roots
        given = Access.WRITE if self.follows_changes else Access.READ
        self.view = self._environment.shared(Views).of(self.found, roots, self._installed, given, hides_private)
        self.masked = [path for path, access in self.view.mounts.items() if access is Access.MASKED]
        if not sees_all:  # a tracked secret can lie in a folder that the scan does not enter
            watcher.watch(os.path.dirname(path) for path in self.masked if inside(path, roots) and "/.git/" not in path)
        self.guard.arm(self.view)
        known = self._policy.known_roots()
        for root in (root for root in self._roots if self.follows_changes and inside(root, known)):
            self._changes.append(Changes(self._environment, root, self.guard, self._title, self.masked))
            self.resources.callback(self._changes[-1].close)
        return self.view

    def confine(self, sandbox: Sandbox, links: dict[str, str]) -> None:
        secrets = (each for each in self.found.labelled.items() if each[1][0] & CLASSIFIED)
        spellings = {trail.real: spelling for spelling, (_, trail) in secrets if trail.links}
        self.stand_ins = StandIns(self._environment, self.view, self._roots, spellings)
        # A running command could swap a folder of its own for a link, just as that is being pinned.
        unsettled = {pin for pin in self.view.pins if self.guard.is_anothers(pin)}
        sandbox.lay_out(self.view.mounts, [self.view.pins - unsettled, unsettled], links, self.stand_ins)

    def borrow_git(self, sandbox: Sandbox, context: Context, argv: Sequence[str], *, names_git: bool) -> Loan:
        known = [folder for folder in self.found.repositories if not self.guard.is_anothers(f"{folder}/.git")]
        bare = [folder for folder in self.found.git_folders if not self.guard.is_anothers(f"{folder}/HEAD")]
        own = {path: access for path, access in self.view.mounts.items() if inside(path, self._roots)}
        masked = frozenset(path for path in own if own[path] is Access.MASKED)
        protected = frozenset(
            path for path in own if own[path] is Access.READ and inside(os.path.dirname(path), self._roots)
        )
        settings = frozenset(path for path in protected if self._policy.labels(path) & (SETTINGS | CLOSED))
        lender = self._environment.shared(Repositories)
        self.loan = loan = Loan(
            lender, Sight(self._roots, masked, protected, settings), argv, writable=self.follows_changes
        )
        loan.context, loan.before_passing = self._context, self.check
        lender.lend(loan, context, known, bare, names_git=names_git)
        for source, target, writable in loan.mounts:
            sandbox.bind(source, target, writable=writable) if source else sandbox.mask(target)
        return loan

    def start(self, sandbox: Sandbox, launch: Launch, *, freezable: bool = False) -> Confined:
        """Nothing runs until its `release`."""
        if not is_supervised():
            self._expect_any_change()
        self._policy.before_secret.append(self._before_secret)
        self.resources.callback(self._policy.before_secret.remove, self._before_secret)
        self.process = process = sandbox.start(launch, self, freezable=freezable)
        self.resources.callback(process.close)
        return process

    def start_unconfined(self, launch: Launch) -> Process:
        self.guard.stop()
        self._expect_any_change(with_classified=True)
        self.process, self._has_run = Unconfined(launch), True
        self.resources.callback(self.process.close)
        return self.process

    def check(self) -> None:
        """Call it after reading from the command, and before passing that on."""
        if not self.guard.catch_up():
            raise self.guard.trouble or PermissionError(
                f"{self.guard.exposed} is classified, and was saved while the command ran, with no mask on it. The "
                "command was stopped, its output withheld, and what it had written since taken back. Run it again."
            )
        self._notice_private()

    def seconds_held(self) -> float:
        """For how long it has waited for the history's snapshot, which is not its own time."""
        return sum(changes.seconds_held() for changes in self._changes)

    def freeze(self, frozen: bool) -> None:
        """Calls nest."""
        with self._freezing:
            self._freezes += 1 if frozen else -1
            if self._freezes == frozen and self.guard.catch_up():
                self.process.freeze(frozen)

    def settle(self) -> None:
        """Deal with what a process that goes on has changed so far."""
        self.freeze(True)
        try:
            if self.guard.catch_up():
                members = self.process.members if isinstance(self.process, Confined) else None
                with self._snippet() as context:
                    self._carry_back(context, {name for name, _, _ in members.open_files()} if members else ())
                self.guard.forget_changes()
        finally:
            self.freeze(False)

    def finish(self) -> None:
        """Kill what is left, and deal with its changes. Its pipes stay open until `close`."""
        if self._is_finished:
            return
        self._is_finished = True
        with ExitStack() as stack:
            if self.loan:
                stack.callback(self.loan.close, None)  # unless it is closed by then
            if hasattr(self, "process"):
                self.process.finish()
            self.guard.stop()
            if self._has_run:
                context = stack.enter_context(self._snippet())
                stack.callback(self._carry_back, context)
                if not self.guard.catch_up():
                    self._take_back(context)

    def close(self) -> None:
        with self.resources:
            self.finish()

    def take_reports(self) -> list[str]:
        return [self.reports.pop(0) for _ in range(len(self.reports))]

    def attach(self, process: Confined) -> None:
        if self._caps:
            self._caps.prepare(process.first_pid)
        self._confined = process

    def on_start(self) -> None:
        if not self.guard.catch_up():
            raise self.guard.trouble or SetupError(f"{self.guard.exposed} keeps changing", is_passing=True)
        self.guard.follow(self._confined, self.stand_ins.masking if self.stand_ins else {})
        self._has_run = True

    def before_change(self, call: Call) -> int | None:
        for changes in self._changes:
            if error := changes.before(call, self._context):
                return error
        self._wait, self._has_written = _FIRST_LOOK, True
        is_admitted = self.guard.admit(call)
        self._notice_private()
        if not is_admitted:
            return errno.EPERM
        return self._past_mounts(call) if call.paths and (call.removes or call.opens) else None

    def _past_mounts(self, call: Call) -> int | None:
        path = call.paths[0]
        if not inside(path, self._roots) or (self.loan and self.loan.holds(path)) or not self.guard.is_mounted(path):
            return None
        status = status_of(path) if call.removes and not self._policy.labels(path) else None
        if status and stat.S_IFMT(status.st_mode) in (stat.S_IFSOCK, stat.S_IFIFO):
            remove(path)  # it holds no data, and a server must be able to clear the one that it left
            return 0
        return self.loan.detour(call, self.reports.append) if self.loan else None

    def patience(self) -> float:
        return max(min(self._wait, self._next_measurement - time.monotonic()), 0)

    def tick(self) -> None:
        self.guard.retire_calls()
        self._notice_private()
        self._wait = min(2 * self._wait, caps.INTERVAL) if self.guard.has_calls_under_way() else caps.INTERVAL
        if time.monotonic() < self._next_measurement:
            return
        for changes in self._changes:
            changes.mark_private()
        if self._caps and self._confined.members and (report := self._caps.exceeded(self._confined.members)):
            self.reports.append(report)
            self._caps = None
            self._confined.kill()
        self._next_measurement = time.monotonic() + caps.INTERVAL

    def _notice_private(self) -> None:
        if self.guard.private and not self._environment.is_tainted():
            self.on_private()

    def _before_secret(self, path: str) -> None:
        with self._environment.shared(Watcher).lock:
            self.guard.catch_up()
            if self.guard.process and self.guard.is_unmasked(path):
                self.guard.expose(path)

    def _expect_any_change(self, *, with_classified: bool = False) -> None:
        self.guard.is_blind = self.guard.sees_no_calls = self._has_written = self.follows_changes
        for changes in self._changes:
            changes.begin(with_classified=with_classified)
            if self._context:
                changes.begin().require_all_kept(self._context)

    def _snippet(self) -> AbstractContextManager[Context]:
        return nullcontext(self._context) if self._context else unattended(self._environment, self.reports.append)

    def _take_back(self, context: Context) -> None:
        since = self.guard.safe_until_ns
        if self.loan:
            loan, self.loan = self.loan, None
            loan.close(context, keep=False)
        self.take_back_home(since)
        for changes in self._changes:
            changes.take_back_since(since, self._is_users, context)

    def _carry_back(self, context: Context, still_open: Collection[str] = ()) -> None:
        self._notice_private()
        with ExitStack() as stack:  # each step is taken even if the one before it fails
            for changes in self._changes:
                stack.callback(changes.record, context, self.found.dependency_folders, still_open)
                self.reports += sorted(changes.refusals)
                changes.refusals.clear()
            made: dict[str, str] = {}
            if self._has_written:
                keeps = self._environment.config.library_config.classified_write
                leftovers = Leftovers(self._roots, self.guard, self.found, self._is_users, keeps_secrets=keeps)
                self._restore_links(leftovers)
                made = self._made(leftovers)
                stack.callback(self._keep_secrets_ignored)
                stack.callback(self._remove, leftovers, made, self.loan)
            if self.loan and self._is_finished:
                loan, self.loan = self.loan, None
                loan.close(context, made=list(made))
            elif self.loan:
                self.loan.sync(context, list(made))

    def _made(self, leftovers: Leftovers) -> dict[str, str]:
        for _ in range(_MAX_ROUNDS):
            if not leftovers.open_closed_folders(after := self._scan()):
                break
        return leftovers.made(after)

    def _remove(self, leftovers: Leftovers, made: dict[str, str], loan: Loan | None) -> None:
        kept = set(loan.accounted) if loan else set()
        for _ in range(_MAX_ROUNDS):  # taking one path away can uncover another
            made = {path: reason for top, reason in made.items() for path in _all_but(top, kept)}
            if not made:
                break
            self._take_away(made)
            kept.update(filter(os.path.lexists, made))
            made = self._made(leftovers)
        if not self._is_finished:
            lent = [mount.target for mount in loan.mounts] if loan else []
            for path in (each for each in (*leftovers.spared, *kept) if not inside(each, lent)):
                self.guard.cover(path, empty=path.endswith("/.git"))
            self.found = self._scan()

    def _keep_secrets_ignored(self) -> None:
        for changes in self._changes:
            ignore_files, changes.ignore_files = changes.ignore_files, {}
            if ignore_files or self.guard.is_blind or self.guard.has_made_secrets:
                undone = keep_secrets_ignored(self._environment, self._scan(), self._is_new, ignore_files)
                self._take_away(undone)

    def _is_new(self, path: str) -> bool:
        return path not in self.masked and self.guard.may_have_made(path)

    def _take_away(self, paths: dict[str, str]) -> None:
        """Each path has its reason."""
        identities = {path: identity_of(path) for path in paths}
        for changes in self._changes:
            with suppress(OSError):  # they must go even if the history cannot keep them
                changes.take_back(paths, self._context)
        for path, identity in identities.items():
            self._tree.forget_link(path)
            if identity_of(path) == identity:  # or else it is gone, or the user's version is back
                remove(path)
            self._report(f"{path} {paths[path]}, so the command's change was taken back. It is in the user's history")

    def _restore_links(self, leftovers: Leftovers) -> None:
        for link, text in leftovers.changed_links().items():
            self._take_away({link: "is a link that may not be changed"})
            # If its folder is gone, it led to nothing labelled: that would have been pinned.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if link_text(link) != text:
                    remove(link)
                    with folder_of(link) as folder:
                        os.symlink(text, os.path.basename(link), dir_fd=folder)

    def _report(self, report: str) -> None:
        self.reports.append(report)
        self._environment.warn(f"after a command, {report}")

    def _scan(self, keep_time: Callable[[], None] = lambda: None) -> Findings:
        return self._tree.scan(self._installed, keep_time, self._whole)

    def _is_users(self, path: str) -> bool:
        top = top_above(os.path.dirname(path))
        if not top or (inside(top, self._roots) and self.guard.may_have_made(f"{top}/.git")):
            return False  # its index is then the command's too
        lock = f"{own_folders(top)[0]}/index.lock"  # the user's checkout writes its files first, and the index last
        while (status := status_of(lock)) and 0 <= time.time() - status.st_ctime < _CHECKOUT_SECONDS:
            time.sleep(0.01)
        return not self.guard.is_anothers(f"{top}/.git") and self._environment.shared(Repositories).accounts_for(path)
