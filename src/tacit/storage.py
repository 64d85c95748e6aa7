"""The state folder, where Tacit keeps what outlasts a process, and how files in it are written."""

from __future__ import annotations

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import FileIO
    from pathlib import Path


class StateError(OSError):
    """Something in the state folder is damaged, missing or in use. The message is one line for the user."""


def state_folder() -> str:
    """Always classified and protected."""
    base = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.local/state"), "tacit")


def project_state(project: Path) -> Path:
    """The folder for one project's files, which may not exist yet."""
    from hashlib import sha256
    from pathlib import Path

    return Path(state_folder(), sha256(os.fsencode(project.resolve())).hexdigest()[:16])


def make_private_folder(folder: Path) -> None:
    """Make a folder of `project_state`, for the user alone."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)


def replace_file(path: Path, content: bytes, *, private: bool = False) -> None:
    """Write all of `content` or nothing. A link stays a link, and a file that is not `private` keeps its mode."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    kept = path.stat() if path.exists() and not private else None
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private or kept else 0o666)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if kept:
                os.fchmod(descriptor, kept.st_mode & 0o777)
            os.fsync(descriptor)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if private:
        sync_folder(path.parent)


def sync_folder(folder: Path | str) -> None:
    """Make the names in a folder outlast a power cut."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_stamp(path: Path | str) -> tuple[int, int, int] | None:
    """What differs after any write to a file, or None if there is no file."""
    try:
        info = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return info.st_ino, info.st_size, info.st_ctime_ns


def open_lock(path: Path | str) -> FileIO:
    return open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))


def take_lock(file: FileIO, seconds: float, *, shared: bool = False) -> bool:
    """Lock an open file against other opens of it, here or in another process. The lock dies with its process."""
    import fcntl

    deadline, pause = time.monotonic() + seconds, 0.0001
    while True:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
        except BlockingIOError:  # waiting in the kernel could not be given a time limit
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 2, 0.005)


def locked(path: Path | str, seconds: float = 10) -> FileIO:
    """A lock file, held until it is closed."""
    file = open_lock(path)
    if not take_lock(file, seconds):
        file.close()
        raise StateError(f"another Tacit process has held {path} for {seconds:g} seconds: try again when it is done")
    return file
