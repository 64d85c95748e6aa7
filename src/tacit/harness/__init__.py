"""The library's front door: a conversation, its sessions, and their results."""

from tacit.harness.sessions import Harness, Session
from tacit.harness.results import Result

__all__ = ["Harness", "Result", "Session"]
