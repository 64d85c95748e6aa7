"""The objects that commands may see: a copy of a repository's history, with a stand-in for each masked blob.

A blob is copied only if it was met at a plain path, so what nothing refers to stays out. The copy is kept from one
server to the next, and added to.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from io import FileIO

import msgspec
from msgspec import Struct, field

from tacit.capabilities.commands.git import disk, objects
from tacit.capabilities.commands.git.index import SUBMODULE, blob_id
from tacit.capabilities.commands.git.labels import MASKED, OUTSIDE, Labels
from tacit.capabilities.commands.git.objects import Change
from tacit.capabilities.commands.git.program import Git, GitError, make_repository
from tacit.storage import locked
from tacit.workspace.patterns import CLASSIFIED, PRIVATE, TOKENS
from tacit.workspace.tokens import could_hold_token

_VERSION = 1
_MAX_PACKS = 50
_PATIENCE = 600  # seconds, for another server that is making the first copy
# Each is unlike the others, or a merge would take two versions of a secret for the same and commit the stand-in.
STAND_IN = "[masked by tacit: {}]\n"


class PrivateHistory(Exception):
    """The history has private paths, whose very names only a tainted conversation may see."""


class _State(Struct):
    version: int = _VERSION
    shallow: bytes = b""
    tips: set[str] = field(default_factory=set)  # all that they reach is there
    paths: dict[bytes, int] = field(default_factory=dict)  # each that was met, with the labels that masked it
    secret: set[str] = field(default_factory=set)  # blobs that were at a classified path
    outside: set[str] = field(default_factory=set)  # blobs that were only ever outside the roots
    readable: set[str] = field(default_factory=set)  # secret ones that a plain file holds too


class Store:
    """`source` is the git folder that it copies."""

    def __init__(self, git: Git, folder: str, source: str, algorithm: str, *, may_be_private: bool) -> None:
        self.folder, self.source, self.algorithm, self.may_be_private = folder, source, algorithm, may_be_private
        self.shown = f"{folder}/shown"  # the part that commands get
        self.objects, self.stand_ins = f"{self.shown}/objects", f"{self.shown}/stand-ins"
        self.real_objects = os.path.realpath(f"{source}/objects")
        self.git = git.at(f"{folder}/git").with_objects(self.real_objects)  # with none of the repository's settings
        self.paths: set[str] = set()
        self._state, self._stamp = _State(), disk.stamp("")
        self._labels: Labels | None = None
        self._found_private_by: Labels | None = None
        self._staged: set[Change] = set()
        self._mentioned: set[str] = set()

    def hides(self, blob: str) -> bool:
        state = self._state
        return blob in state.outside or (blob in state.secret and blob not in state.readable)

    @property
    def secrets(self) -> Collection[str]:
        return self._state.secret

    def update(
        self,
        labels: Labels,
        tips: Collection[str],
        *,
        mentioned: Collection[str] = (),
        staged: Collection[Change] = (),
        secret: Collection[str] = (),
    ) -> None:
        """Add what `tips` reach, and the blobs of an index. `secret` are blobs to hide wherever they are.

        `mentioned` are ids from reflogs and messages. A command can write any id there, so only commits count.
        """
        os.makedirs(self.folder, exist_ok=True)
        if labels is self._found_private_by and not self.may_be_private:
            raise PrivateHistory
        with self._locked():
            self._load(labels)
            state = self._state
            others = set(mentioned).difference(state.tips, tips, self._mentioned)
            new_tips = set(tips) - state.tips
            new_tips.update(each for each, kind in self.git.kinds(others).items() if kind == "commit")
            new_staged = set(staged) - self._staged
            if new_tips or new_staged or not state.secret.issuperset(secret):
                try:
                    self._add(labels, new_tips, new_staged, set(secret))
                except BaseException:
                    self._stamp = None  # what is in memory has run ahead of what is on disk
                    raise
            self._staged |= new_staged
            self._mentioned |= others

    def show_readable(self, labels: Labels, blobs: set[str]) -> None:
        """Of the secret blobs, show those that a command can read anyway, as a `.env` that equals its example."""
        if blobs != self._state.readable:
            with self._locked():
                self._load(labels)
                self._state.readable = blobs
                self._rewrite_stand_ins()
                self._save()

    def with_trees(self, index: bytes) -> bytes:
        """With git's cache of its trees. A commit would otherwise write every one again, as it cannot touch ours."""
        disk.write(file := f"{self.folder}/index-{os.urandom(6).hex()}", index, modified=0)
        try:
            self.git.with_objects(self.objects).with_env(GIT_INDEX_FILE=file).run("write-tree", "--missing-ok")
            return disk.read(file) or index
        except GitError:  # there is a conflict
            return index
        finally:
            os.unlink(file)

    def keep(self, ids: Collection[str], source: str) -> None:
        """Objects that a command has made, which the next one may name though no ref does."""
        with self._locked():
            objects.transfer(self.git, [each for each in ids if each not in self._state.secret], self.objects, source)

    def _locked(self) -> FileIO:
        return locked(f"{self.folder}/lock", _PATIENCE)

    def _load(self, labels: Labels) -> None:
        file = f"{self.folder}/state"
        if self._stamp is None or disk.stamp(file) != self._stamp:
            try:
                self._state = msgspec.msgpack.decode(disk.read(file) or b"", type=_State)
            except ValueError:
                self._state = _State(version=0)
            self._stamp, self._labels, self._staged, self._mentioned = disk.stamp(file), None, set(), set()
            self.paths = set(map(os.fsdecode, self._state.paths))
        shallow = disk.read(f"{self.source}/shallow") or b""
        is_valid = self._state.version == _VERSION and self._state.shallow == shallow
        if is_valid and labels is not self._labels:
            now = {path: labels.in_history(os.fsdecode(path)) for path in self._state.paths}
            self._refuse_private(labels, now.values())
            is_valid = all(now[path] & MASKED == then for path, then in self._state.paths.items())
        if not is_valid:
            self._start_again(shallow)
        self._labels = labels

    def _start_again(self, shallow: bytes) -> None:
        disk.remove(f"{self.folder}/state")
        for folder in (self.objects, self.stand_ins):
            disk.remove(folder)
            os.makedirs(f"{folder}/pack")
        disk.remove(self.git.git_dir)
        make_repository(self.git, self.git.git_dir, self.algorithm)
        if shallow:
            disk.write(f"{self.git.git_dir}/shallow", shallow)
        self._state, self.paths, self._staged, self._mentioned = _State(shallow=shallow), set(), set(), set()
        self._save()

    def _refuse_private(self, labels: Labels, found: Iterable[int]) -> None:
        if not self.may_be_private and any(each & PRIVATE for each in found):
            self._found_private_by = labels
            raise PrivateHistory

    def _add(self, labels: Labels, tips: set[str], staged: set[Change], secret: set[str]) -> None:
        state, git = self._state, self.git
        ends = objects.peeled(git, tips)
        met = {*staged, *objects.changes(git, objects.commits(git, tips, state.tips))}
        for tree in (each for each, kind in ends.items() if kind == "tree"):
            met.update(objects.files_of(git, tree).items())
        paths = {path: labels.in_history(path) for path, _ in met}
        self._refuse_private(labels, paths.values())
        plain = {each for each, kind in ends.items() if kind == "blob"} - state.outside
        outside: set[str] = set()
        settings: dict[str, str] = {}
        for path, version in met:
            if version and version.mode != SUBMODULE:
                (secret if paths[path] & CLASSIFIED else outside if paths[path] & OUTSIDE else plain).add(version.id)
                if paths[path] & TOKENS and not paths[path] & MASKED:
                    settings[version.id] = os.path.basename(path)
        secret.update(each for each, text in git.contents(settings).items() if could_hold_token(settings[each], text))
        if (empty := blob_id(b"", self.algorithm)) in secret | outside:
            plain.add(empty)
        secret -= {empty, *state.secret}
        plain -= secret | state.secret
        own = git.with_objects(self.objects)
        there = own.kinds(plain | outside | secret) if state.paths or state.tips else {}
        outside = outside - plain - there.keys() - state.outside
        # Blobs are never taken from this walk: it names each by one path, and that may be its plain one.
        walk = ("rev-list", "--objects", "--no-object-names", "--filter=blob:none", "--ignore-missing", "--stdin")
        wanted = git.ask(*walk, lines=objects.revisions(tips, state.tips)) if tips else []
        wanted = [each for each in wanted if ends.get(each) != "blob"]
        wanted += git.kinds(plain - there.keys())  # a partial clone lacks some
        objects.transfer(git, wanted, self.objects, self.real_objects, loose=bool(state.tips))
        if not secret.isdisjoint(there) or len(os.listdir(f"{self.objects}/pack")) > 2 * _MAX_PACKS:
            self._repack(without=secret)
        is_shrinking = not plain.isdisjoint(state.outside)
        state.secret |= secret
        state.outside = (state.outside | outside) - plain
        if is_shrinking or len(os.listdir(f"{self.stand_ins}/pack")) > 2 * _MAX_PACKS:
            self._rewrite_stand_ins()
        elif secret or outside:
            objects.write_stand_ins(self.stand_ins, _stand_ins(secret | outside), self.algorithm)
        state.tips |= git.kinds(tips).keys()
        state.paths |= {os.fsencode(path): each & MASKED for path, each in paths.items()}
        self.paths |= paths.keys()
        self._save()

    def _repack(self, without: set[str]) -> None:
        before, fresh = disk.listing(self.objects), f"{self.folder}/fresh"
        disk.remove(fresh)
        os.makedirs(f"{fresh}/pack")
        kept = [each for each in self.git.with_objects(self.objects).all_objects() if each not in without]
        objects.transfer(self.git, kept, fresh, self.objects, loose=False)
        for name in sorted(after := disk.listing(fresh), reverse=True):  # a pack before its index
            os.rename(f"{fresh}/{name}", f"{self.objects}/{name}")
        for name in before.keys() - after.keys():
            os.unlink(f"{self.objects}/{name}")

    def _rewrite_stand_ins(self) -> None:
        state, before = self._state, disk.listing(self.stand_ins)
        blobs = {**_stand_ins(state.secret | state.outside), **self.git.contents(state.readable)}
        kept = objects.write_stand_ins(self.stand_ins, blobs, self.algorithm) if blobs else None
        for name in before:
            if not name.startswith(f"pack/{kept}."):
                os.unlink(f"{self.stand_ins}/{name}")

    def _save(self) -> None:
        disk.write(file := f"{self.folder}/state", msgspec.msgpack.encode(self._state))
        self._stamp = disk.stamp(file)


def _stand_ins(blobs: Iterable[str]) -> Mapping[str, bytes]:
    return {each: STAND_IN.format(each).encode() for each in blobs}
