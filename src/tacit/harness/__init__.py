"""The library's front door: a conversation, its sessions, and their results."""

from tacit.harness.results import Result
from tacit.harness.sessions import Harness, Session

__all__ = ["Harness", "Result", "Session"]
