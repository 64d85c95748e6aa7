"""The first tacit.json of a project."""

from __future__ import annotations

from tacit.clients.jsonc import Document
from tacit.clients.record import CONFIG


def starter() -> str:
    """Only what the defaults lack. Any command may run, since the sandbox holds it and an undo takes it back."""
    document = Document(CONFIG, "")
    document.set(
        ("libraryConfig",),
        {
            "classifiedPaths": ["secrets"],
            "protectedPaths": [".github"],
            "commandPermissions": ["*"],
        },
    )
    return document.text
