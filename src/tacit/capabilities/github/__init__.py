"""GitHub, through a linear handle whose contracts keep private data out of public places."""

from tacit.capabilities.github.capability import GitHub

__all__ = ["GitHub"]
