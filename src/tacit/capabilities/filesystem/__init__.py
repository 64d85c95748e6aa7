"""Files: the path policy, the boundary that enforces it, and the capability over both."""

from tacit.capabilities.filesystem.api import FileEntry, FileSystem
from tacit.capabilities.filesystem.policy import PathPolicy

__all__ = ["FileEntry", "FileSystem", "PathPolicy"]
