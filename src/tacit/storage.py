"""The files that the front ends keep for the user: saved conversations, and what `tacit setup` changed."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path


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
