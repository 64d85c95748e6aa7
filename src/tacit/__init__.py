"""Tacit: an agent writes Python, and the harness checks it, confines it and brokers its effects."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tacit.capabilities.tools import tool
    from tacit.config import Config, ConfigError
    from tacit.contracts.diagnostics import Diagnostic
    from tacit.contracts.questions import Answer, Question
    from tacit.harness import Harness, Result, Session
    from tacit.harness.asynchronous import AsyncHarness, AsyncSession

__all__ = [
    "Answer",
    "AsyncHarness",
    "AsyncSession",
    "Config",
    "ConfigError",
    "Diagnostic",
    "Harness",
    "Question",
    "Result",
    "Session",
    "tool",
]

_HOMES = {
    "Answer": "tacit.contracts.questions",
    "AsyncHarness": "tacit.harness.asynchronous",
    "AsyncSession": "tacit.harness.asynchronous",
    "Config": "tacit.config",
    "ConfigError": "tacit.config",
    "Diagnostic": "tacit.contracts.diagnostics",
    "Harness": "tacit.harness",
    "Question": "tacit.contracts.questions",
    "Result": "tacit.harness",
    "Session": "tacit.harness",
    "tool": "tacit.capabilities.tools",
}


def __getattr__(name: str) -> object:
    # Lazy, because the sandbox imports this package too, and must not load the trusted side.
    if name not in _HOMES:
        raise AttributeError(f"module 'tacit' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)
