"""Takes in the objects that a command has made, and trusts nothing of how they were stored."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Sequence

from tacit.capabilities.commands.git import disk, objects
from tacit.capabilities.commands.git.program import Git, GitError, as_lines, make_repository
from tacit.capabilities.commands.git.store import Store

_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)")
_LFS_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{2}/([0-9a-f]{64})")
# Old histories have these faults, and none can harm a checkout.
_TOLERATED = "badDate badEmail badName badTimezone missingEmail missingSpaceBeforeDate missingSpaceBeforeEmail "
_TOLERATED += "missingNameBeforeEmail missingTaggerEntry zeroPaddedDate zeroPaddedFilemode badFilemode"
_STRICT = "--strict=" + ",".join(f"{fault}=ignore" for fault in _TOLERATED.split())


class Intake:
    """`stores` are those that the command could borrow from. `folder` is for the broker alone, and is emptied."""

    def __init__(self, git: Git, algorithm: str, stores: Sequence[Store], folder: str, shallow: bytes = b"") -> None:
        self._stores, self._folder, self.algorithm = stores, folder, algorithm
        disk.remove(folder)
        self.objects = f"{folder}/objects"
        self._git = make_repository(git, folder, algorithm)
        if shallow := shallow + b"".join(disk.read(f"{each.source}/shallow") or b"" for each in stores):
            disk.write(f"{folder}/shallow", shallow)
        self.true_folders = (self.objects, *(each.objects for each in stores))
        self.real_folders = tuple(each.real_objects for each in stores)
        # What the command could see, and no more: an id that it has guessed leads nowhere.
        self.seen = self._git.with_objects(*self.true_folders, *(each.stand_ins for each in stores))
        self._empty_tree = {hashlib.new(algorithm, b"tree 0\0").hexdigest()}
        self.made: dict[str, str] = {}  # each object's type

    def hides(self, blob: str) -> bool:
        return blob not in self.made and any(each.hides(blob) for each in self._stores)

    def take_folder(self, source: str, but: Collection[str] = ()) -> None:
        """Git believes a file's name, and follows links and `alternates`. So copy the plain files, and hash anew."""
        raw = f"{self._folder}/raw"
        names = [name for name in disk.listing(source) if _OBJECT_FILE.fullmatch(name) and name not in but]
        for name in names:
            disk.copy(f"{source}/{name}", f"{raw}/{name}")
        if names and (ids := (git := self._git.with_objects(raw)).all_objects()):
            self.take_pack(_packed(git, ids))

    def take_pack(self, pack: bytes) -> None:
        try:
            self.seen.run("index-pack", "--stdin", _STRICT, stdin=pack)
        except GitError:
            # The command may have written what a masked blob holds, and git takes the stand-in for a collision.
            self._git.run("index-pack", "--stdin", stdin=pack)
            rest = [each for each in self._git.all_objects() if not self.hides(each)]
            self.seen.run("index-pack", "--stdin", _STRICT, stdin=_packed(self._git, rest))
        listed = self._git.ask("cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)")
        self.made = dict(line.split(" ") for line in listed)

    def reached(self, tips: Collection[str], known: Collection[str]) -> list[str]:
        """Every object that `tips` need beyond `known`. GitError if the command cannot have had one of them."""
        known = self.seen.kinds(known)
        lines = objects.revisions(tips, known)
        return self.seen.ask("rev-list", "--objects", "--no-object-names", "--stdin", lines=lines) if tips else []

    def deliver(self, needed: Collection[str], target: str) -> None:
        """Into a real store. It may lack more than the new objects, if the user's git has collected some."""
        wanted = {*needed, *self.made}
        missing = wanted - self._git.with_objects(target).kinds(wanted).keys()
        missing |= wanted & self._empty_tree  # git has it built in, and still wants it on disk
        sources = [each for each in (*self.true_folders, *self.real_folders) if each != target]
        objects.transfer(self._git, missing, target, *sources)


def _packed(git: Git, ids: Collection[str]) -> bytes:
    return git.run("pack-objects", "-q", "--window=0", "--stdout", stdin=as_lines(ids))


def take_large_files(source: str, target: str) -> None:
    """Git LFS keeps each under its SHA-256."""
    for name in disk.listing(source):
        if (match := _LFS_FILE.fullmatch(name)) and not os.path.exists(f"{target}/{name}"):
            disk.copy(f"{source}/{name}", unchecked := f"{os.path.dirname(target)}/tmp/tacit-{os.urandom(6).hex()}")
            with disk.reading(unchecked) as file:
                is_whole = hashlib.file_digest(file, "sha256").hexdigest() == match[1]
            if not is_whole:
                os.unlink(unchecked)
                raise GitError(f"the LFS object {match[1]} does not match its name")
            os.makedirs(os.path.dirname(f"{target}/{name}"), exist_ok=True)
            os.rename(unchecked, f"{target}/{name}")
