"""Files: the boundary that enforces the path policy, and the capability over it."""

from tacit.capabilities.filesystem.api import FileEntry, FileSystem

__all__ = ["FileEntry", "FileSystem"]
