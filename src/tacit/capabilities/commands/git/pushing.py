"""Pushes for a command. A push cannot be undone, and CI runs what it holds, so each is a question."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from tacit.capabilities.commands.git import disk, objects, review
from tacit.capabilities.commands.git.calls import Call
from tacit.capabilities.commands.git.contents import is_id, is_ref_name
from tacit.capabilities.commands.git.index import SUBMODULE
from tacit.capabilities.commands.git.intake import Intake, take_large_files
from tacit.capabilities.commands.git.labels import GUARDED, Labels, Sight
from tacit.capabilities.commands.git.ledger import Ledger, spelled
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import Git, GitError, as_lines
from tacit.capabilities.commands.git.remotes import Remotes
from tacit.capabilities.commands.git.transport import REMOTE, Transport
from tacit.contracts.context import Context
from tacit.contracts.questions import Question
from tacit.workspace.policy import PathPolicy

_POINTER = re.compile(rb"version https://\S+\noid sha256:([0-9a-f]{64})\n")
_MAX_POINTER = 1024
_MAX_DIFFS = 50


class _Update(NamedTuple):
    ref: str
    old: str  # empty for a new ref
    new: str  # empty for a deletion
    is_forced: bool


def push(remotes: Remotes, context: Context, call: Call) -> None:
    wanted = [re.fullmatch(r"(\+?)([0-9a-f]*):(.+)", each) for each in call.all("push")]
    specs = [each for each in wanted if each and is_ref_name(each[3]) and (not each[2] or is_id(each[2]))]
    if not specs or len(specs) != len(wanted):
        raise ValueError("that is no ref to push")
    copy, policy = remotes.copy_for(call), context.shared(PathPolicy)
    remote = remotes.connect(context, call.one("url"), copy, pushes=True)
    remote.has_login = True
    theirs = {name: value for name, value in remotes.refs_of(remote) if is_id(value)}
    algorithm = "sha256" if any(len(each) == 64 for each in (*theirs.values(), *(s[2] for s in specs))) else "sha1"
    stores = [copy.store] if copy else [*(e.store for e in remotes.copies), *(e.store for e in remotes.downloads)]
    folder = remotes.empty_repository(algorithm).git_dir
    intake = Intake(remotes.git, algorithm, [each for each in stores if each.algorithm == algorithm], folder)
    with disk.reading(f"{call.folder}/objects") as pack:
        disk.write(f"{folder}/pack", pack)
    with disk.reading(f"{folder}/pack") as pack:
        intake.take_pack(pack.fileno())
    known = intake.seen.kinds(set(theirs.values()))
    leases = dict(each.partition(":")[::2] for each in call.options("cas"))
    answers, updates = {}, []
    for spec in specs:
        old, new, ref = theirs.get(spec[3], ""), spec[2], spec[3]
        is_forced = bool(old and new) and (old not in known or bool(objects.commits(intake.seen, [old], [new])))
        is_forced |= bool(old and new) and ref.startswith("refs/tags/")
        if old == new:
            answers[ref] = f"ok {ref}"
        elif is_forced and not spec[1] and leases.get(ref) != old:
            answers[ref] = f"error {ref} {'non-fast forward' if old in known else 'fetch first'}"
        else:
            updates.append(_Update(ref, old, new, is_forced))
    if (
        updates
        and "true" not in call.options("dry-run")
        and not ("true" in call.options("atomic") and _failed(answers))
    ):
        labels = copy.labels if copy else Labels(policy, Sight(("/",)), [f"{policy.start}/clone"])
        own = copy.baseline.real.tips() if copy else {tip for each in remotes.downloads for tip in each.tips}
        changes = _vet(intake, labels, updates, set(known), own, algorithm)
        options = call.options("push-option")
        _ask(context, remote, intake, labels, updates, set(known), changes, options)
        git = remotes.git.at(folder).with_objects(*intake.true_folders, *intake.real_folders)
        if copy:
            _send_large_files(remote, git, copy.folder, copy.repository.path, changes)
        flags = [*(f"--push-option={each}" for each in options), *(["--atomic"] * ("true" in call.options("atomic")))]
        answers |= _send(remote, git, updates, flags)
        call.messages += "".join(f"{line}\n" for line in remote.said.splitlines() if line.startswith("remote:"))
    elif "true" in call.options("dry-run"):
        answers |= {each.ref: f"ok {each.ref}" for each in updates}
    call.answer(as_lines(answers.get(spec[3], f"error {spec[3]} not pushed") for spec in specs))
    disk.remove(folder)


def _failed(answers: dict[str, str]) -> bool:
    return any(each.startswith("error") for each in answers.values())


def _vet(
    intake: Intake, labels: Labels, updates: list[_Update], known: set[str], own: set[str], algorithm: str
) -> set[Change]:
    """All that the push changes. The real store is about to supply whatever these commits name."""
    tips = {each.new for each in updates if each.new}
    intake.reached(tips, known)
    if any(kind != "commit" for kind in objects.peeled(intake.seen, tips).values()):
        raise GitError("only commits, and tags of commits, can be pushed")
    review.Review(intake, labels, Ledger(), own, (), algorithm).doubtful(tips, (), ())
    return set(objects.changes(intake.seen, objects.commits(intake.seen, tips, known)))


def _ask(
    context: Context,
    remote: Transport,
    intake: Intake,
    labels: Labels,
    updates: list[_Update],
    known: set[str],
    changes: set[Change],
    options: list[str],
) -> None:
    git, lines = intake.seen, []
    for ref, old, new, is_forced in updates:
        count = len(objects.commits(git, [new], [old] if old in known else known)) if new else 0
        commits = f"{count} commit{'s' * (count != 1)}"
        if not new:
            lines.append(f"DELETE {ref}, which is at {old[:10]}")
        elif is_forced:
            lines.append(f"FORCE {ref} from {old[:10]} to {new[:10]}, losing what only it holds: {commits}")
        else:
            lines.append(f"{'update' if old else 'create'} {ref} at {new[:10]}: {commits}")
    guarded = sorted(
        (each for each in changes if labels.in_history(each[0]) & GUARDED or (each[1] and intake.hides(each[1].id))),
        key=spelled,
    )
    tips = [each.new for each in updates if each.new]
    log = ("log", "--ignore-missing", "--stdin", "--max-count=30", "--format=%h %s")
    detail = git.ask(*log, lines=objects.revisions(tips, known)) if tips else []
    base = next((each.old for each in updates if each.old in known), next(iter(known), None))
    before = objects.files_of(git, base) if base and guarded else {}
    detail.append(review.as_diff(git, guarded[:_MAX_DIFFS], before))
    items = (
        *review.shortened(lines),
        *(f"with the option {each}" for each in options),
        *review.listed(guarded, labels),
    )
    question = Question(f"Push to {remote.name}?", items, ("once", "no"), "\n".join(detail).strip())
    context.confirm(question, f"the push to {remote.name} needs the user's yes")


def _send(remote: Transport, git: Git, updates: list[_Update], flags: list[str]) -> dict[str, str]:
    """With a lease on each ref, so that what happens is what the user has read."""
    leases = (f"--force-with-lease={each.ref}:{each.old}" for each in updates)
    refspecs = (f"{each.new}:{each.ref}" for each in updates)
    output = remote.run(git, "push", "--porcelain", "--no-verify", *flags, *leases, REMOTE, *refspecs, may_fail=True)
    answers = {}
    for mark, ref, summary in re.findall(r"^(.)\t[^:\t]*:(\S+)\t(.*)$", output, re.MULTILINE):
        answers[ref] = f"error {ref} {summary.rpartition('(')[2].rstrip(')')}" if mark == "!" else f"ok {ref}"
    return answers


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
