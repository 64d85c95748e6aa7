"""Turns a `.git` that a command has made into a real one, by building it anew from what is data."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from tacit.capabilities.commands.git import disk, layout, settings
from tacit.capabilities.commands.git.carrying import Return
from tacit.capabilities.commands.git.contents import is_id, read_contents
from tacit.capabilities.commands.git.copy import Baseline, PrivateCopy
from tacit.capabilities.commands.git.intake import Intake
from tacit.capabilities.commands.git.labels import MASKED, Labels
from tacit.capabilities.commands.git.layout import Checkout, Repository
from tacit.capabilities.commands.git.ledger import read_ledger
from tacit.capabilities.commands.git.loan import Loan
from tacit.capabilities.commands.git.program import GitError, as_lines, make_repository
from tacit.capabilities.commands.git.review import Review
from tacit.capabilities.commands.git.settings import Settings
from tacit.contracts.context import Context
from tacit.workspace.history import Recording
from tacit.workspace.patterns import within
from tacit.workspace.policy import TEMPORARY_PREFIX, PathPolicy

_NAME = r"[\w@+][\w.@+ -]*"


def new_worktrees(copy: PrivateCopy, markers: Collection[str]) -> list[Checkout]:
    """Those of these `.git` files that `git worktree add` has made for this repository."""
    real, found = copy.repository.path, []
    for marker in filter(os.path.isfile, markers):
        prefix, top = layout.place_named_in(marker).removeprefix(f"{real}/") + "/", os.path.dirname(marker)
        if not re.fullmatch(rf"worktrees/{_NAME}/", prefix) or os.path.lexists(f"{real}/{prefix}"):
            continue
        if not disk.read(f"{copy.folder}/{prefix}HEAD"):
            continue
        there = Labels(copy.labels.policy, copy.labels.sight, [top])
        for path in copy.store.paths:
            if copy.labels.in_history(path) & MASKED and not there.in_history(path) & MASKED:
                raise GitError(f"a worktree at {top} would show {path[:200]}, which is masked")
        found.append(Checkout(top, prefix))
    return found


def register_worktree(repository: str, checkout: Checkout, head: str) -> None:
    own = f"{repository}/{checkout.prefix}"
    for name, line in (("commondir", "../.."), ("gitdir", f"{checkout.top}/.git"), ("HEAD", head)):
        disk.write(own + name, as_lines([line]))
    disk.write(f"{checkout.top}/.git", as_lines([f"gitdir: {own.rstrip('/')}"]))


class Adopter:
    """`made` are the protected paths that the command has made."""

    def __init__(self, loan: Loan, context: Context, made: Collection[str]) -> None:
        self._loan, self._context, self._made = loan, context, made
        self._git, self._copies = loan.lender.git, loan.copies
        # From each real git folder to the one that the command had in its place.
        self._sources = {each.repository.path: each.folder for each in self._copies}
        self._set_aside: list[str] = []

    def adopt(self, marker: str) -> set[str]:
        """Returns the paths that are accounted for. Adopt a repository before its submodules."""
        top = os.path.dirname(marker)
        if os.path.islink(marker):
            raise GitError("it is a link")
        if os.path.isdir(marker):
            real, source = marker, f"{top}/{TEMPORARY_PREFIX}{os.urandom(6).hex()}"
            with disk.folder_at(top) as folder:
                os.rename(".git", os.path.basename(source), src_dir_fd=folder, dst_dir_fd=folder)
            self._set_aside.append(source)
        else:
            real = layout.place_named_in(marker)
            parent = max((each for each in self._sources if within(real, each)), key=len, default="")
            if not parent or not re.fullmatch(rf"(/worktrees/{_NAME})?/modules(/{_NAME})+", real[len(parent) :]):
                raise GitError("it names a folder that is no submodule's")
            source = self._sources[parent] + real[len(parent) :]
            # A submodule that was deinitialized has kept its repository, whose labels go by its place.
            places = (f"modules/{os.path.relpath(top, each.top)}" for each in self._checkouts_of(parent))
            if os.path.lexists(real) and (real in self._sources or real[len(parent) + 1 :] not in places):
                raise GitError(f"{real} is there already, and only the user's git can check it out again")
        self._sources[real] = source
        kept = self._context.for_snippet(Recording)
        if os.path.lexists(real):
            with kept.changing(f"{real}/index"):
                disk.remove(f"{real}/index")
            accounted = self._rebuild(top, real, source)
        else:
            with kept.changing(real, below=True):
                try:
                    accounted = self._rebuild(top, real, source)
                except BaseException:
                    disk.remove(real)
                    raise
        if real != marker:
            disk.remove(marker)
            with kept.changing(marker):
                disk.write(marker, as_lines([f"gitdir: {os.path.relpath(real, top)}"]))
        return {marker, real, *accounted}

    def close(self) -> None:
        for path in self._set_aside:
            disk.remove(path)

    def _checkouts_of(self, real: str) -> list[Checkout]:
        return [each for copy in self._copies if copy.repository.path == real for each in copy.repository.checkouts]

    def _rebuild(self, top: str, real: str, source: str) -> set[str]:
        theirs = settings.by_key(settings.parse(self._git, disk.read(f"{source}/config") or b""))
        algorithm = "sha256" if theirs.get("extensions.objectformat") == ["sha256"] else "sha1"
        contents = read_contents(source, [""])
        if "HEAD" not in contents.refs or "extensions.refstorage" in theirs:
            raise GitError("it is not a repository with its refs in files")
        stores = [*(each.store for each in self._copies), *(each.store for each in self._loan.downloads)]
        stores = [each for each in stores if each.algorithm == algorithm]
        shallow = as_lines(filter(is_id, (disk.read(f"{source}/shallow") or b"").decode(errors="replace").split()))
        intake = Intake(self._git, algorithm, stores, f"{self._loan.folder}/intake", shallow)
        intake.take_folder(f"{source}/objects", but={name for each in self._loan.downloads for name in each.files})
        policy = self._context.shared(PathPolicy)
        if any(each.secrets for each in stores):
            for protect in list(policy.before_secret):  # a running job has no copy over the new folder
                protect(real)
        is_new, ledger = not os.path.lexists(real), read_ledger(real)
        ledger.is_adopted |= is_new
        with disk.folder_at(real, make=True):
            git = make_repository(self._git, real, algorithm) if is_new else self._git.at(real)
        own = [("core.bare", "false"), ("core.logallrefupdates", "true")]
        own += [("core.worktree", os.path.relpath(top, real))] if real != f"{top}/.git" else []
        for key, value in own:
            git.run("config", "--file", f"{real}/config", key, value)
        if shallow and is_new:
            disk.write(f"{real}/shallow", shallow)
        baseline = Baseline(read_contents(real, [""]))
        baseline.lent.refs["HEAD"] = baseline.real.refs.get("HEAD", "")
        known = {tip for each in self._copies for tip in each.baseline.real.tips()}
        known.update(*(each.tips for each in self._loan.downloads))
        repository, labels = Repository(real, (Checkout(top, ""),)), Labels(policy, self._loan.sight, [top])
        review = Review(intake, labels, ledger, intake.seen.kinds(known), self._made)
        return Return(self._context, git, repository, source, baseline, Settings([], [], []), review).carry()
