"""Renames, copies, links and the removal of trees. None may change a label of anything that it carries."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator

from tacit.capabilities.filesystem.boundary import PROPOSE, READ, WRITE, Boundary
from tacit.capabilities.filesystem.changing import applying, asking, moving
from tacit.capabilities.filesystem.classified import Queued
from tacit.capabilities.filesystem.places import Place, os_error
from tacit.capabilities.filesystem.reading import read_bytes
from tacit.capabilities.filesystem.replacing import replace, require_writable
from tacit.capabilities.filesystem.reviews import Edit, edits_of, require_review
from tacit.capabilities.filesystem.walking import children
from tacit.capabilities.filesystem.writing import require_no_root
from tacit.workspace.excluding import keep_ignored
from tacit.workspace.history import Recording
from tacit.workspace.history.store import pieces_of
from tacit.workspace.patterns import CLASSIFIED, CLOSED, PRIVATE, PROTECTED, REPOSITORY, TOKENS, fold, within
from tacit.workspace.repositories import makes_git_folder
from tacit.workspace.trails import follow

_NAMES = {CLASSIFIED: "classified", PROTECTED: "protected", PRIVATE: "private"}


@asking
def rename(scope: Boundary, path: str, target_scope: Boundary, target_path: str, *, parents: bool = True) -> None:
    if not _rename(scope, path, target_scope, target_path, parents, with_secrets=False):
        # A folder could bring a classified file into a running command's sight, with no mask over it.
        with scope.locks.between_commands(scope.context.time_left()):
            _rename(scope, path, target_scope, target_path, parents, with_secrets=True)


def _rename(
    scope: Boundary, path: str, target_scope: Boundary, target_path: str, parents: bool, with_secrets: bool
) -> bool:
    with (
        scope.change(path, PROPOSE, follow=False) as source,
        target_scope.change(target_path, PROPOSE, follow=False, exact=True) as target,
    ):
        source.existing()
        if target.missing and not parents:
            raise os_error(errno.ENOENT, target_path)
        require_no_root(scope, source)
        require_no_root(target_scope, target)
        _require_not_inside(source, target)
        if source.real == target.real:
            return True
        if source.needs_review or target.needs_review:
            _copy_reviewed(scope, source, target_scope, target, removes=True)
            return True
        carried = {below for below, _, labels in _carried(scope, source, target_scope, target) if labels & CLASSIFIED}
        secrets = [below for below in carried if below.rpartition("/")[0] not in carried]
        if secrets and not with_secrets:
            return False
        for below in secrets:
            if reason := keep_ignored(scope.policy, source.real + below, target.real + below):
                raise PermissionError(
                    f"cannot put {scope.relative(path)!r} at {target_scope.relative(target_path)!r}: the classified "
                    f"{scope.relative(path + below)!r} is kept out of commits, but there it {reason}."
                )
        with moving(scope, source, target), scope.context.shared(Queued).moving(source.real, target.real):
            target.make_parents()
            os.rename(source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder)
        if secrets:  # so that later work on the new path waits for earlier work on the old
            scope.context.finally_later(lambda: None, places=[source.real, target.real])
    return True


@asking
def copy(scope: Boundary, path: str, target_scope: Boundary, target_path: str) -> None:
    with target_scope.change(target_path, PROPOSE) as target, scope.locate(path, READ) as source:
        source.existing()
        if source.real == target.real:
            raise OSError(errno.EINVAL, "Source and target are the same file", path)
        if source.is_folder and target.info:
            raise os_error(errno.EEXIST, target_path)
        _require_not_inside(source, target)
        if target.needs_review:
            _copy_reviewed(scope, source, target_scope, target, removes=False)
            return
        plan = list(_carried(scope, source, target_scope, target, is_copy=True))
        for below, _, labels in plan:
            if barred := labels & CLASSIFIED or target_scope.labels(target.real + below) & PROTECTED:
                raise PermissionError(
                    f"cannot copy {scope.relative(path)!r}: {scope.relative(path + below)!r} is {_NAMES[barred]}. "
                    "Copy the other files one by one."
                )
        for below, kind, _ in plan:
            with target_scope.change(target.real + below) as place:
                place.needs_review = False  # a .gitignore, in a new folder that holds nothing classified
                with applying(scope, place):
                    _copy_one(scope, source.real + below, kind, place)


def _copy_reviewed(scope: Boundary, source: Place, target_scope: Boundary, target: Place, *, removes: bool) -> None:
    """By its content, as it was shown. After a true rename, whoever has the source open could go on writing."""
    if source.is_folder or source.is_link or source.labels & CLASSIFIED:
        raise PermissionError(
            f"cannot put {scope.relative(source.path)!r} at {target_scope.relative(target.path)!r}: one of them is "
            "protected, and the user approves only the content of single files. Write and remove those one by one."
        )
    _require_same_labels(scope, source, target_scope, target)
    if target.info:
        target.regular()
    data, mode = read_bytes(scope, source.path), source.regular().st_mode & 0o777
    edits = edits_of(target, "write" if target.info else f"make, with the mode {mode:o},", data)
    edits += edits_of(source, "remove", b"") if removes else []
    require_writable(target)
    with applying(scope, target, edits), scope.context.for_snippet(Recording).changing(source.real):
        replace(target, [data], new_mode=mode)
        if removes:
            os.unlink(source.name, dir_fd=source.folder)


def _copy_one(scope: Boundary, real: str, kind: int, place: Place) -> None:
    if kind == stat.S_IFDIR:
        place.make_parents()
        os.mkdir(place.name, dir_fd=place.folder)
    elif kind == stat.S_IFLNK:
        with scope.reach(real) as link:
            link.existing()
            os.symlink(os.readlink(link.name, dir_fd=link.folder), place.name, dir_fd=place.folder)
    else:
        require_writable(place)
        with scope.open(real) as file:
            pieces = pieces_of(file.fileno(), file.info.st_size, scope.keep_time)
            replace(place, pieces, new_mode=file.info.st_mode & 0o777)
            file.confirm()


@asking
def make_link(scope: Boundary, text: str, path: str) -> None:
    with scope.change(path, PROPOSE, follow=False, exact=True) as place:
        _require_free(place)
        policy, named = scope.policy, os.path.join(os.path.dirname(place.real), text)
        target = os.path.realpath(named)
        labels = scope.labels(place.real, standing=True) & (CLASSIFIED | PRIVATE | PROTECTED)
        # What is protected already holds only what the user has written or approved. Another link could be switched.
        is_secret = policy.labels(target) & (CLASSIFIED | REPOSITORY) or policy.holds_token(target)
        may_share = within(target, scope.root) and not follow(named).links and not is_secret
        labels &= ~(policy.spelled_labels(target) & (PRIVATE | PROTECTED * may_share))
        for rule in policy.rules_through(place.real):
            labels |= rule.label
        if labels | policy.found.labels_below(place.real) or policy.found.has_alias_below(place.real):
            raise PermissionError(
                f"{scope.relative(path)!r} cannot be a link: its label, or those of protected or classified paths "
                "below it, would pass to the target. Make a folder or a file there, or link to a protected path."
            )
        with applying(scope, place, edits_of(place, f"make a link to {text} at") if place.labels & PROTECTED else ()):
            os.symlink(text, place.name, dir_fd=place.folder)


@asking
def make_hard_link(scope: Boundary, path: str, target_path: str) -> None:
    """Of a file that could be changed anyway, since a command can write through either name."""
    with scope.change(path, WRITE) as source, scope.change(target_path, follow=False, exact=True) as target:
        source.regular()
        _require_free(target)
        _require_same_labels(scope, source, scope, target)
        with applying(scope, target):
            folders = {"src_dir_fd": source.folder, "dst_dir_fd": target.folder}
            os.link(source.name, target.name, follow_symlinks=False, **folders)


@asking
def remove_tree(scope: Boundary, path: str, *, missing_ok: bool) -> None:
    """Nothing is removed unless all of it may be, and one question covers all that is protected."""
    with scope.change(path, PROPOSE, follow=False) as top:
        if top.info is None and missing_ok:
            return
        require_no_root(scope, top)
        waiting, plan = [(top.real, stat.S_IFMT(top.existing().st_mode))], []
        edits: list[Edit] = []
        while waiting:
            scope.keep_time()
            plan.append((real := waiting[-1][0], kind := waiting.pop()[1]))
            if (labels := scope.labels(real)) or kind == stat.S_IFLNK:
                if labels & (CLASSIFIED | CLOSED):
                    raise PermissionError(
                        f"cannot remove {scope.relative(path)!r}: {scope.relative(real)!r} is "
                        f"{'protected' if labels & CLOSED else 'classified'}. Leave that to the user."
                    )
                with scope.change(real, PROPOSE, follow=False) as place:
                    edits += edits_of(place, "remove", b"") if place.labels & PROTECTED else []
            if kind == stat.S_IFDIR:
                waiting += [(f"{real}/{name}", child_kind) for name, child_kind in children(scope, real)]
        if edits:
            require_review(scope, top, edits)
        with scope.context.for_snippet(Recording).changing(top.real, below=True):
            for real, kind in reversed(plan):
                with scope.reach(real) as place:
                    place.existing()
                    (os.rmdir if kind == stat.S_IFDIR else os.unlink)(place.name, dir_fd=place.folder)


def _require_free(place: Place) -> None:
    if place.info or place.missing:
        raise os_error(errno.EEXIST if place.info else errno.ENOENT, place.path)


def _require_not_inside(source: Place, target: Place) -> None:
    if source.is_folder and source.real != target.real and within(target.real, source.real):
        raise OSError(errno.EINVAL, "A folder cannot go inside itself", target.path)


def _carried(
    scope: Boundary, source: Place, target_scope: Boundary, target: Place, *, is_copy: bool = False
) -> Iterator[tuple[str, int, int]]:
    """Each path that moves, as a suffix, with its kind and labels. Raises at one whose labels would change.

    A folder that cannot be listed stops it, since anything could be inside.
    """
    kept = CLASSIFIED | PRIVATE | (0 if is_copy else PROTECTED)  # what is protected can be read, and so copied
    waiting = [("", stat.S_IFMT(source.existing().st_mode), "")]
    while waiting:
        scope.keep_time()
        below, kind, concealed = waiting.pop()
        labels = _require_same_labels(scope, source, target_scope, target, below, kind, kept, concealed)
        if kind == stat.S_IFLNK and not is_copy:
            scope.require_no_waypoint(source.real + below, source.path + (concealed or below))
        yield below, kind, labels
        if kind == stat.S_IFDIR:
            concealed = concealed or (below if labels & CLASSIFIED else "")  # no message names what is inside
            found = sorted(children(scope, source.real + below), reverse=True)
            if not labels & PROTECTED and makes_git_folder({fold(name) for name, _ in found}):
                raise PermissionError(f"{scope.relative(source.path + below)!r} is protected, as a git repository.")
            waiting += [(f"{below}/{name}", child_kind, concealed) for name, child_kind in found]


def _require_same_labels(
    scope: Boundary,
    source: Place,
    target_scope: Boundary,
    target: Place,
    below: str = "",
    kind: int = stat.S_IFREG,
    kept: int = PRIVATE,
    concealed: str = "",
) -> int:
    """The labels of what is carried. Having been written under taint is none here: that goes along by itself."""
    shown = scope.relative(source.path + (concealed or below))
    if scope.labels(source.real + below) & PRIVATE:
        scope.context.taint(f"moving {shown}")
    before = scope.labels(source.real + below, standing=True) | (0 if below else source.linked_labels & PRIVATE)
    after = target_scope.labels(target.real + below, standing=True)
    if before & after & TOKENS and not (scope.policy.spelled_labels(source.real + below) | after) & CLASSIFIED:
        after |= before & CLASSIFIED  # for what it holds, here as there
    elif before & TOKENS and kind == stat.S_IFREG and scope.policy.holds_token(source.real + below):
        before |= CLASSIFIED
    changed = before ^ after
    if (source.path, target.path) != (source.real, target.real):  # by the spellings used too
        spelled = before | scope.labels(source.path + below, standing=True)
        changed |= spelled ^ (after | target_scope.labels(target.path + below, standing=True))
    if kind == stat.S_IFLNK:  # what is below a link, now or later, is known by the link's name too
        rules = (set(scope.policy.rules_through(end.real + below)) for end in (source, target))
        for rule in set.symmetric_difference(*rules):
            changed |= rule.label
        changed |= scope.policy.found.labels_below(target.real + below)
        kept |= PROTECTED
    for label, name in _NAMES.items():
        if changed & kept & label:
            raise PermissionError(
                f"cannot put {scope.relative(source.path)!r} at {target_scope.relative(target.path)!r}: that would "
                f"change whether {shown!r} is {name}. Choose a target under the same rules, or leave it to the user."
            )
    return before
