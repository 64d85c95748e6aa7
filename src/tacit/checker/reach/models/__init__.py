"""The library functions that the default rule would get wrong, or too coarsely."""

from tacit.checker.reach.models import basics, decorators, sequences  # noqa: F401 - each fills the table
from tacit.checker.reach.models.table import TABLE

__all__ = ["TABLE"]
