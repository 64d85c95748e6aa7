"""What `tacit setup` did in a folder: the changes that a removal takes back, and the policy that the user adopted."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from tacit.config import ConfigError
from tacit.storage import make_private_folder, project_state, replace_file

SERVER = "tacit"
CONFIG = "tacit.json"


class Change(Struct, frozen=True):
    """One file's text before and after. None stands for no file."""

    name: str
    before: str | None
    after: str | None


class Policy(Struct, frozen=True):
    """A configuration file, as it was when the user last vouched for it."""

    file: str  # relative to the project, if it is inside
    digest: str
    modified_ns: int
    folder: str  # tells the project's folder from a later one at the same path
    link: str = ""  # where it leads, if it is a link


class Record(Struct):
    version: Literal[1, 2] = 2  # version 1 has no `policy`
    changes: dict[str, list[Change]] = {}  # by client, oldest first; those to tacit.json stand under its own name
    policy: Policy | None = None


def record_path(folder: Path) -> Path:
    return project_state(folder) / "setup.json"


def read_record(folder: Path) -> Record | None:
    path = record_path(folder)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise ConfigError(
            f"the record of the set-up in {folder} cannot be read ({error}): delete {path}, and run `tacit setup` again"
        ) from None


def write_record(folder: Path, record: Record | None) -> None:
    path = record_path(folder)
    if record is None:
        path.unlink(missing_ok=True)
    else:
        make_private_folder(path.parent)
        replace_file(path, msgspec.json.encode(record), private=True)
