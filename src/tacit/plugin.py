"""All that a plugin imports. docs/plugins.md explains it."""

from tacit.contracts.capability import Capability, ends, ensures, requires, sets, taints
from tacit.contracts.context import Classified, Context

__all__ = ["Capability", "Classified", "Context", "ends", "ensures", "requires", "sets", "taints"]
