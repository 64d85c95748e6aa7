"""The first tacit.json of a project."""

from __future__ import annotations

from pathlib import Path

from tacit.clients.jsonc import Document
from tacit.clients.known import CONFIG

_COMMANDS_BY_FILE = {
    ".git": ("git status", "git diff", "git log"),
    "pyproject.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    "setup.py": ("pytest",),
    "Makefile": ("make",),
    "package.json": ("npm test", "npm run"),
    "Cargo.toml": ("cargo build", "cargo test"),
    "go.mod": ("go build", "go test"),
}


def starter(folder: Path) -> str:
    """Allows the project's files, and its usual commands, confined. Everything else is a question to the user."""
    found = [
        command for name, commands in _COMMANDS_BY_FILE.items() if (folder / name).exists() for command in commands
    ]
    document = Document(CONFIG, "")
    document.set(("ask",), True)
    document.set(
        ("libraryConfig",),
        {
            "classifiedPaths": ["secrets", "*.key", "*.pem", "!cacert.pem", "!.env.example"],
            # A client loads its instructions by itself, and with them any file that they name, such as `@.env`.
            "protectedPaths": ["CLAUDE*.md", "AGENTS.md", ".agents", ".github"],
            "commandPermissions": [
                pattern for command in dict.fromkeys(found) for pattern in (command, f"{command} *")
            ],
            "networkPermissions": [],
        },
    )
    return document.text
