"""Pushes for a command. A push cannot be undone, and CI runs what it holds, so each is a question."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from tacit.capabilities.commands.git import disk, objects, review
from tacit.capabilities.commands.git.calls import Call
from tacit.capabilities.commands.git.contents import is_ref_name
from tacit.capabilities.commands.git.index import SUBMODULE
from tacit.capabilities.commands.git.intake import Intake, take_large_files
from tacit.capabilities.commands.git.labels import GUARDED, Labels, Sight
from tacit.capabilities.commands.git.ledger import Ledger, read_ledger, spelled, write_ledger
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import Git, GitError, as_lines
from tacit.capabilities.commands.git.remotes import Remotes
from tacit.capabilities.commands.git.settings import without_login
from tacit.capabilities.commands.git.transport import REMOTE, Transport
from tacit.contracts.context import Context
from tacit.contracts.questions import Question
from tacit.workspace.policy import PathPolicy

_POINTER = re.compile(rb"version https://\S+\noid sha256:([0-9a-f]{64})\n")
_MAX_POINTER = 1024
_MAX_DIFFS = 50


class _Update(NamedTuple):
    ref: str
    new: str  # empty for a deletion
    old: str | None = None  # empty for a new ref. None if the remote says only to a login that the user must allow
    is_forced: bool = False


class Push:
    def __init__(self, remotes: Remotes, context: Context, call: Call) -> None:
        self._remotes, self._context, self._call = remotes, context, call
        self._wanted = [_parsed(each) for each in call.all("push")]
        self._copy = copy = remotes.copy_for(call)
        self._remote = remotes.connect(context, call.one("url"), copy, pushes=True)
        self._theirs = remotes.for_push.pop(call.one("url"), None)
        ids = [*(self._theirs or {}).values(), *(each.new for each in self._wanted)]
        algorithm = "sha256" if any(len(each) == 64 for each in ids) else "sha1"
        lent = [copy] if copy else remotes.copies
        stores = [*(each.store for each in lent), *(each.store for each in ([] if copy else remotes.downloads))]
        self._folder = remotes.empty_repository(algorithm).git_dir
        self._intake = Intake(
            remotes.git, algorithm, [each for each in stores if each.algorithm == algorithm], self._folder
        )
        self._intake.take_pack(disk.read(f"{call.folder}/objects") or b"")
        self._known = set(self._intake.seen.kinds(set((self._theirs or {}).values())))
        policy = context.shared(PathPolicy)
        self._labels = copy.labels if copy else Labels(policy, Sight(("/",)), [f"{policy.start}/clone"])
        self._answers: dict[str, str] = {}

    def serve(self) -> None:
        call, updates = self._call, list(filter(None, map(self._update, self._wanted)))
        is_atomic = "true" in call.options("atomic")
        if "true" in call.options("dry-run"):
            self._answers |= {each.ref: f"ok {each.ref}" for each in updates}
        elif updates and not (is_atomic and any(each.startswith("error") for each in self._answers.values())):
            changes = self._vet(updates)
            self._context.confirm(
                self._question(updates, changes), f"the push to {self._remote.name} needs the user's yes"
            )
            self._remote.has_login = True
            self._send(updates, changes, ["--atomic"] if is_atomic else [])
        call.answer(as_lines(self._answers.get(each.ref, f"error {each.ref} not pushed") for each in self._wanted))
        disk.remove(self._folder)

    def _update(self, wanted: _Update) -> _Update | None:
        """None if it is answered already."""
        ref, new = wanted.ref, wanted.new
        if self._theirs is None:
            return wanted
        old = self._theirs.get(ref, "")
        is_forced = bool(old and new) and (
            ref.startswith("refs/tags/")
            or old not in self._known
            or bool(objects.commits(self._intake.seen, [old], [new]))
        )
        if old == new:
            self._answers[ref] = f"ok {ref}"
        elif is_forced and not wanted.is_forced and f"{ref}:{old}" not in self._call.options("cas"):
            self._answers[ref] = f"error {ref} {'non-fast forward' if old in self._known else 'fetch first'}"
        else:
            return _Update(ref, new, old, is_forced)
        return None

    def _vet(self, updates: list[_Update]) -> set[Change]:
        """All that the push changes. The real store is about to supply whatever these commits name."""
        intake, tips = self._intake, {each.new for each in updates if each.new}
        intake.reached(tips, self._known)
        if any(kind != "commit" for kind in objects.peeled(intake.seen, tips).values()):
            raise GitError("only commits, and tags of commits, can be pushed")
        downloaded = {tip for each in self._remotes.downloads for tip in each.tips}
        own = self._copy.baseline.real.own_tips() if self._copy else downloaded
        review.Review(intake, self._labels, Ledger(), own, ()).doubtful(tips, (), ())
        return set(objects.changes(intake.seen, objects.commits(intake.seen, tips, self._known)))

    def _question(self, updates: list[_Update], changes: set[Change]) -> Question:
        git, labels, known = self._intake.seen, self._labels, self._known
        hidden = {each for each in changes if each[1] and self._intake.hides(each[1].id)}
        guarded = sorted(hidden.union(each for each in changes if labels.in_history(each[0]) & GUARDED), key=spelled)
        tips = [each.new for each in updates if each.new]
        log = ("log", "--ignore-missing", "--stdin", "--max-count=30", "--format=%h %s")
        detail = git.ask(*log, lines=objects.revisions(tips, known)) if tips else []
        bases = (*(each.old for each in updates), (self._theirs or {}).get("HEAD"))
        base = next((each for each in bases if each in known), None)
        detail.append(
            review.as_diff(git, guarded[:_MAX_DIFFS], objects.files_of(git, base) if base and guarded else {})
        )
        options = (f"with the option {each}" for each in self._call.options("push-option"))
        items = (*map(self._described, updates), *options, *review.listed(guarded, labels))
        return Question(f"Push to {self._remote.name}?", items, ("once", "no"), "\n".join(detail).strip())

    def _described(self, update: _Update) -> str:
        ref, new, old, is_forced = update
        if not new:
            return f"DELETE {ref}"
        count = len(objects.commits(self._intake.seen, [new], [old] if old and old in self._known else self._known))
        commits = f"{count} commit{'s' * (count != 1)}"
        if is_forced:
            return f"FORCE {ref} to {new[:10]}, which drops what only the remote has there: {commits}"
        return f"{'set' if old is None else 'update' if old else 'create'} {ref} at {new[:10]}: {commits}"

    def _send(self, updates: list[_Update], changes: set[Change], flags: list[str]) -> None:
        """With a lease on each ref, so that what happens is what the user has read."""
        remote, intake = self._remote, self._intake
        git = self._remotes.git.at(self._folder).with_objects(*intake.true_folders, *intake.real_folders)
        if self._copy:
            ledger = read_ledger(real := self._copy.repository.path)
            ledger.pushed_urls.add(without_login(self._call.one("url")))
            write_ledger(real, ledger)
            _send_large_files(remote, git, self._copy.folder, real, changes)
        flags += (f"--push-option={each}" for each in self._call.options("push-option"))
        flags += (f"--force-with-lease={each.ref}:{each.old}" for each in updates if each.old is not None)
        refspecs = (f"{'+' * (each.is_forced and each.old is None)}{each.new}:{each.ref}" for each in updates)
        output = remote.run(git, "push", "--porcelain", "--no-verify", *flags, REMOTE, *refspecs, may_fail=True)
        for mark, ref, summary in re.findall(r"^(.)\t[^:\t]*:(\S+)\t(.*)$", output, re.MULTILINE):
            self._answers[ref] = f"error {ref} {summary.rpartition('(')[2].rstrip(')')}" if mark == "!" else f"ok {ref}"
        self._call.messages += "".join(f"{line}\n" for line in remote.said.splitlines() if line.startswith("remote:"))


def _parsed(refspec: str) -> _Update:
    match = re.fullmatch(r"(\+?)([0-9a-f]{40}|[0-9a-f]{64}|):(.+)", refspec)
    if not match or not is_ref_name(match[3]):
        raise ValueError("that is no ref to push")
    return _Update(match[3], match[2], is_forced=bool(match[1]))


def _send_large_files(remote: Transport, git: Git, source: str, repository: str, changes: set[Change]) -> None:
    take_large_files(f"{source}/lfs/objects", folder := os.path.realpath(f"{repository}/lfs/objects"))
    if not os.path.isdir(folder):
        return
    blobs = {version.id for _, version in changes if version and version.mode != SUBMODULE}
    sizes = (line.split() for line in git.ask("cat-file", "--batch-check=%(objectname) %(objectsize)", lines=blobs))
    small = [id for id, size in sizes if size.isdigit() and int(size) < _MAX_POINTER]
    ids = {match[1].decode() for match in map(_POINTER.match, git.contents(small).values()) if match}
    if present := [each for each in ids if os.path.isfile(f"{folder}/{each[:2]}/{each[2:4]}/{each}")]:
        git = git.with_settings([("lfs.storage", os.path.dirname(folder)), ("lfs.locksverify", "false")])
        remote.run(git, "lfs", "push", "--object-id", REMOTE, *present)
