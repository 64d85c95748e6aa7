"""A stand-in for GitHub's API on loopback, for the example and the tests. githubkit's schemas vet every reply."""

from .scene import INJECTION, TRADE_SECRET, injection_scene
from .server import Received, Reply, StandIn
from .world import Repository

__all__ = ["INJECTION", "TRADE_SECRET", "Received", "Reply", "Repository", "StandIn", "injection_scene"]
