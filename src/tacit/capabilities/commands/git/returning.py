"""What becomes of a lent repository that its command has changed."""

from __future__ import annotations

import os
from collections.abc import Collection

from tacit.capabilities.commands.git import disk
from tacit.capabilities.commands.git.adopting import new_worktrees, register_worktree
from tacit.capabilities.commands.git.carrying import Return
from tacit.capabilities.commands.git.copy import PrivateCopy
from tacit.capabilities.commands.git.intake import Intake
from tacit.capabilities.commands.git.labels import Labels
from tacit.capabilities.commands.git.layout import Repository, all_tops
from tacit.capabilities.commands.git.ledger import read_ledger
from tacit.capabilities.commands.git.program import GitError
from tacit.capabilities.commands.git.review import Review
from tacit.contracts.context import Context
from tacit.workspace.history import Recording
from tacit.workspace.trails import inside


def take_back(
    context: Context, copy: PrivateCopy, made: Collection[str], markers: Collection[str], scratch: str
) -> set[str]:
    """Returns the protected paths that are accounted for. `markers` are the `.git` files that the command made."""
    real, store, labels = copy.repository.path, copy.store, copy.labels
    if disk.read(f"{copy.folder}/HEAD") is None:
        raise GitError("a command cannot delete the user's repository")
    ledger, known = read_ledger(real), all_tops(real)
    gone = [prefix for prefix in known if disk.read(f"{copy.folder}/{prefix}HEAD") is None]
    for prefix in gone:  # `git worktree remove`, or `prune`
        if inside(known[prefix], copy.roots) and not os.path.lexists(f"{known[prefix]}/.git"):
            with context.for_snippet(Recording).changing(own := f"{real}/{prefix}".rstrip("/"), below=True):
                disk.remove(own)
    added = new_worktrees(copy, markers)
    if not (checkouts := (*(each for each in copy.repository.checkouts if each.prefix not in gone), *added)):
        return set()
    if added:
        labels = Labels(labels.policy, labels.sight, [each.top for each in checkouts])
        labels.related = [copy.labels]
    intake = Intake(copy.git, store.algorithm, [store], scratch)
    intake.take_folder(f"{copy.folder}/objects")
    baseline = copy.baseline
    for checkout in added:
        register_worktree(real, checkout, head := "ref: refs/heads/tacit-unborn")
        baseline.real.refs[f"{checkout.prefix}HEAD"] = baseline.lent.refs[f"{checkout.prefix}HEAD"] = head
    baseline.lent.refs = {k: v for k, v in baseline.lent.refs.items() if not k.startswith(tuple(gone))}
    baseline.lent.files = {k: v for k, v in baseline.lent.files.items() if not k.startswith(tuple(gone))}
    review = Review(intake, labels, ledger, baseline.real.own_tips(), made)
    way = Return(context, copy.git, Repository(real, checkouts), copy.folder, baseline, copy.settings, review)
    try:
        accounted = way.carry()
    except BaseException:
        for checkout in added:
            disk.remove(f"{real}/{checkout.prefix}".rstrip("/"))
        raise
    if store.may_be_private or not context.is_tainted():
        store.keep(intake.made, intake.objects)
    return accounted | {f"{each.top}/.git" for each in added}
