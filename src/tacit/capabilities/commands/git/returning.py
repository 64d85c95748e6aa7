"""What becomes of a lent repository that its command has changed."""

from __future__ import annotations

import os
from collections.abc import Collection

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.adopting import new_worktrees, register_worktree
from tacit.capabilities.commands.git.carrying import Return
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.index import is_on_disk
from tacit.capabilities.commands.git.intake import Intake
from tacit.capabilities.commands.git.labels import Labels
from tacit.capabilities.commands.git.layout import Repository
from tacit.capabilities.commands.git.ledger import read_ledger
from tacit.capabilities.commands.git.program import GitError
from tacit.contracts.context import Context
from tacit.workspace.history import Recording
from tacit.workspace.trails import inside


def take_back(
    context: Context, copy: PrivateCopy, made: Collection[str], markers: Collection[str], scratch: str
) -> set[str]:
    """Returns the protected paths that are accounted for. `markers` are the `.git` files that the command made."""
    real, store, labels = copy.repository.path, copy.store, copy.labels
    ledger, kept = read_ledger(real), context.for_snippet(Recording)
    gone = [each for each in copy.repository.checkouts if disk.read(f"{copy.folder}/{each.prefix}HEAD") is None]
    if disk.read(f"{copy.folder}/HEAD") is None and not ledger.is_adopted:
        raise GitError("a command cannot delete the user's repository")
    # Mounts keep `rm -rf clone` and `git worktree remove` from finishing.
    for top, prefix in (each for each in gone if inside(os.path.dirname(each.top), copy.roots)):
        for (name, _), entry in copy.baseline.indexes[prefix].items():
            if is_on_disk(path := f"{top}/{name}", entry.version, store.algorithm):
                with kept.changing(path):
                    disk.remove(path)
                disk.remove_empty_folders(path, top)
        for path in dict.fromkeys((f"{real}/{prefix}".rstrip("/"), f"{top}/.git")):
            with kept.changing(path, below=True):
                disk.remove(path)
        disk.remove_empty_folders(f"{top}/.git", os.path.dirname(top))
        context.tell(f"git: {top} was busy while the command ran, and its repository and files are removed now.")
    added = new_worktrees(copy, markers)
    if not (checkouts := (*(each for each in copy.repository.checkouts if each not in gone), *added)):
        return set()
    if added:
        labels = Labels(labels.policy, labels.sight, [each.top for each in checkouts])
        labels.related = [copy.labels]
    disk.remove(scratch)
    intake = Intake(copy.git, store.algorithm, [store], scratch)
    intake.take_folder(f"{copy.folder}/objects")
    baseline = copy.baseline
    for checkout in added:
        register_worktree(real, checkout, head := "ref: refs/heads/tacit-unborn")
        baseline.real.refs[f"{checkout.prefix}HEAD"] = baseline.lent.refs[f"{checkout.prefix}HEAD"] = head
    for checkout in gone:
        baseline.lent.refs = {k: v for k, v in baseline.lent.refs.items() if not k.startswith(checkout.prefix)}
        baseline.lent.files = {k: v for k, v in baseline.lent.files.items() if not k.startswith(checkout.prefix)}
    way = Return(
        context,
        copy.git,
        Repository(real, checkouts),
        store.algorithm,
        copy.folder,
        baseline,
        intake,
        labels,
        copy.settings,
        ledger,
        baseline.real.own_tips(),
        made,
    )
    try:
        accounted = way.carry()
    except BaseException:
        for checkout in added:
            disk.remove(f"{real}/{checkout.prefix}".rstrip("/"))
        raise
    if store.may_be_private or not context.is_tainted():
        store.keep(intake.made, intake.objects)
    return accounted | {f"{each.top}/.git" for each in added}
