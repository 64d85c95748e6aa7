"""All that a plugin imports. docs/plugins.md explains it."""

from tacit.capabilities.filesystem.claims import claim_file, foresee_file, hold_commands
from tacit.contracts.capability import Capability, ends, ensures, requires, sets, taints
from tacit.contracts.context import Classified, Context, Environment
from tacit.contracts.forecast import Forecast, Use
from tacit.contracts.questions import Question
from tacit.sandbox.lifeline import Lifeline

__all__ = [
    "Capability",
    "Classified",
    "Context",
    "Environment",
    "Forecast",
    "Lifeline",
    "Question",
    "Use",
    "claim_file",
    "ends",
    "ensures",
    "foresee_file",
    "hold_commands",
    "requires",
    "sets",
    "taints",
]
