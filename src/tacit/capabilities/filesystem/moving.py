"""Renames and copies. Neither may change a label of anything that it carries."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator

from tacit.capabilities.filesystem.boundary import READ, Scope
from tacit.capabilities.filesystem.classified import Queued
from tacit.capabilities.filesystem.places import Place, os_error
from tacit.capabilities.filesystem.walking import children
from tacit.capabilities.filesystem.writing import pieces_of, replace, require_no_root, require_writable
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, PROTECTED, within

_NAMES = {CLASSIFIED: "classified", PROTECTED: "protected", PRIVATE: "private"}


def rename(scope: Scope, path: str, target_scope: Scope, target_path: str) -> None:
    with scope.change(path, follow=False) as source:
        if not source.is_folder:
            _rename(scope, path, target_scope, target_path)
            return
    # A folder could bring a classified file into a running command's sight, with no mask over it.
    with scope.locks.between_commands(scope.context.time_left()):
        _rename(scope, path, target_scope, target_path)


def _rename(scope: Scope, path: str, target_scope: Scope, target_path: str) -> None:
    queued = scope.context.shared(Queued)
    with scope.change(path, follow=False) as source, target_scope.change(target_path, follow=False) as target:
        source.existing()
        require_no_root(scope, source)
        require_no_root(target_scope, target)
        _require_not_inside(source, target)
        for _ in _carried(scope, source, target_scope, target):
            pass
        target.make_parents()
        os.rename(source.name, target.name, src_dir_fd=source.folder, dst_dir_fd=target.folder)
        queued.moved(source.real, target.real)


def copy(scope: Scope, path: str, target_scope: Scope, target_path: str) -> None:
    with target_scope.change(target_path) as target, scope.locate(path, READ) as source:
        source.existing()
        if source.real == target.real:
            raise OSError(errno.EINVAL, "Source and target are the same file", path)
        if source.is_folder and target.info:
            raise os_error(errno.EEXIST, target_path)
        _require_not_inside(source, target)
        plan = list(_carried(scope, source, target_scope, target))
        for below, _, labels in plan:
            if barred := labels & CLASSIFIED or labels & PROTECTED:
                raise PermissionError(
                    f"cannot copy {scope.relative(path)!r}: {scope.relative(path + below)!r} is {_NAMES[barred]}. "
                    "Copy the other files one by one."
                )
        for below, kind, _ in plan:
            with target_scope.change(target.real + below) as place:
                _copy_one(scope, source.real + below, kind, place)


def _copy_one(scope: Scope, real: str, kind: int, place: Place) -> None:
    if kind == stat.S_IFDIR:
        place.make_parents()
        os.mkdir(place.name, dir_fd=place.folder)
    elif kind == stat.S_IFLNK:
        with scope.reach(real) as link:
            link.existing()
            os.symlink(os.readlink(link.name, dir_fd=link.folder), place.name, dir_fd=place.folder)
    else:
        require_writable(place)
        descriptor, info = scope.open(real)
        try:
            replace(place, pieces_of(scope, descriptor), new_mode=info.st_mode & 0o777)
        finally:
            os.close(descriptor)


def _require_not_inside(source: Place, target: Place) -> None:
    if source.is_folder and source.real != target.real and within(target.real, source.real):
        raise OSError(errno.EINVAL, "A folder cannot go inside itself", target.path)


def _carried(scope: Scope, source: Place, target_scope: Scope, target: Place) -> Iterator[tuple[str, int, int]]:
    """Each path that moves, as a suffix, with its kind and labels. Raises at one whose labels would change.

    A folder that cannot be listed stops it, since anything could be inside.
    """
    waiting = [("", stat.S_IFMT(source.existing().st_mode), "")]
    while waiting:
        scope.keep_time()
        below, kind, concealed = waiting.pop()
        before = scope.labels(source.real + below) | (0 if below else source.labels & PRIVATE)
        after = target_scope.labels(target.real + below)
        # Also by the spellings used, which a link on the way can make differ.
        spelled = (before | scope.labels(source.path + below)) ^ (after | target_scope.labels(target.path + below))
        if before & PRIVATE:
            scope.context.taint(f"moving {scope.relative(source.path + (concealed or below))}")
        changed = before ^ after | spelled
        if kind == stat.S_IFLNK:  # what is below a link, now or later, is known by the link's name too
            rules = (set(scope.policy.rules_through(end.real + below)) for end in (source, target))
            for rule in set.symmetric_difference(*rules):
                changed |= rule.label
        for label, name in _NAMES.items():
            if changed & label:
                raise PermissionError(
                    f"cannot put {scope.relative(source.path)!r} at {target_scope.relative(target.path)!r}: that would "
                    f"change whether {scope.relative(source.path + (concealed or below))!r} is {name}. "
                    "Choose a target under the same rules, or leave it to the user."
                )
        yield below, kind, before
        if kind == stat.S_IFDIR:
            concealed = concealed or (below if before & CLASSIFIED else "")  # no message names what is inside
            found = sorted(children(scope, source.real + below), reverse=True)
            waiting += [(f"{below}/{name}", child_kind, concealed) for name, child_kind in found]
