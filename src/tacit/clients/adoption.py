"""Finds the policy that the user adopted with `tacit setup`, and tells their own edits of it from a stranger's file.

A configuration can load plugins and send keys to any host. So one that merely lies in the folder is never read.
"""

from __future__ import annotations

import contextlib
import os
import sys
from hashlib import sha256
from pathlib import Path

from tacit.clients.record import CONFIG, Policy, Record, read_record, record_path, write_record
from tacit.config import ConfigError
from tacit.workspace import project


def set_up_folder(start: Path) -> tuple[Path, Record] | None:
    """The nearest folder that has been set up, from `start` upwards."""
    folder = project.set_up_folder(start)
    record = read_record(folder) if folder else None
    if folder is None or record is None:
        return None
    if is_another_folder(folder, record):
        return None if folder == folder.parent else set_up_folder(folder.parent)
    return folder, record


def policy_file(folder: Path, record: Record) -> Path | None:
    """The file that was adopted, whatever it holds now."""
    if record.policy:
        return folder / record.policy.file
    # Version 1 shows it only by the server's entry in a client's settings.
    texts = (change.after or "" for changes in record.changes.values() for change in changes)
    named = record.version == 1 and (CONFIG in record.changes or any(f'/{CONFIG}"' in text for text in texts))
    return folder / CONFIG if named else None


def require_own(folder: Path, record: Record, file: Path) -> None:
    """Raise ConfigError unless `file` is as it was adopted, or as the user has edited it since.

    Going on with the defaults would be no better than trusting it, as they show what the user's policy hides.
    """
    again = f"run `tacit setup CLIENT` in {folder}"
    try:
        if record.policy and record.policy.digest == _digest(file):
            return
        reason = objection(folder, record, file)
    except OSError as error:
        raise ConfigError(
            f"this project's policy, {file}, cannot be read ({error.strerror}). Put it back, or {again}"
        ) from None
    if reason:
        raise ConfigError(f"{file} is not the policy that you set up: {reason}. Read it, then {again}, or pass -c")
    record.policy = adopt(folder, file)
    with contextlib.suppress(OSError):  # it is only examined again next time
        write_record(folder, record)


def adopt(folder: Path, file: Path) -> Policy:
    name = file.relative_to(folder) if file.is_relative_to(folder) else file
    return Policy(str(name), _digest(file), file.stat().st_mtime_ns, _identity(folder), _link(file))


def is_another_folder(folder: Path, record: Record) -> bool:
    """Whether the project has made way for another, as by a fresh clone. The very same policy still holds there."""
    if record.policy is None:
        return _birth_ns(folder) > record_path(folder).stat().st_mtime_ns
    with contextlib.suppress(OSError):
        if _digest(folder / record.policy.file) == record.policy.digest:
            return False
    return _identity(folder) != record.policy.folder


def objection(folder: Path, record: Record, file: Path) -> str | None:
    """Why the adopted file, as it is now, may not be the user's own."""
    known = [sha256((change.after or "").encode()).hexdigest() for change in record.changes.get(CONFIG, [])[-1:]]
    if _digest(file) in (*known, record.policy and record.policy.digest):
        return None
    if file.lstat().st_uid not in (os.getuid(), 0):
        return "it belongs to another user"
    if record.policy and _link(file) != record.policy.link:
        return "it leads to another file"
    if record.policy and file.stat().st_mtime_ns < record.policy.modified_ns:
        return "an older file has taken its place"
    settings = {change.name for changes in record.changes.values() for change in changes} - {CONFIG}
    if settings and not any((folder / name).exists() for name in settings):
        return "it has changed, and the client's settings are gone"
    return "git has brought it in" if _came_through_git(file) else None


def _came_through_git(file: Path) -> bool:
    """Whether its content is that of a commit which was not made in this clone."""
    from tacit.clients.programs import git

    if git(file.parent, "rev-parse", "--git-dir") is None:
        return False
    # As git would store it, since a .gitattributes can have it written with other line ends.
    blob = (git(file.parent, "hash-object", "--", file.name) or "").strip()
    added = git(file.parent, "log", "--all", "-m", "--format=%H", "--diff-filter=AMT", f"--find-object={blob}")
    if added is None:
        return True
    reflog = git(file.parent, "log", "--walk-reflogs", "--all", "--format=%H %gs") or ""
    own = {line.split()[0] for line in reflog.splitlines() if line.partition(" ")[2].startswith("commit")}
    return bool(added) and not own.intersection(added.split())


def _digest(file: Path) -> str:
    if not file.is_file():  # a pipe would never end
        raise FileNotFoundError(0, "it is gone")
    return sha256(file.read_bytes()).hexdigest()


def _link(file: Path) -> str:
    return os.readlink(file) if file.is_symlink() else ""


def _identity(folder: Path) -> str:
    """Its inode and the time of its birth, since a file system gives a freed inode straight out again."""
    return f"{folder.stat().st_ino}-{_birth_ns(folder)}"


def _birth_ns(folder: Path) -> int:
    """0 where the file system keeps none."""
    import ctypes

    result, birth_time = ctypes.create_string_buffer(256), 0x800
    if statx := getattr(ctypes.CDLL(None), "statx", None):  # `os.stat` has no birth time on Linux
        statx(0, os.fsencode(folder.absolute()), 0, birth_time, result)
    seconds, nanoseconds = (int.from_bytes(part, sys.byteorder) for part in (result.raw[80:88], result.raw[88:92]))
    return seconds * 10**9 + nanoseconds
