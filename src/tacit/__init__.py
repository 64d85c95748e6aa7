"""Tacit: an agent writes Python, and the harness checks it, confines it and brokers its effects."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tacit.config import Config, ConfigError
    from tacit.contracts.diagnostics import Diagnostic
    from tacit.harness import Harness, Result, Session

__all__ = ["Config", "ConfigError", "Diagnostic", "Harness", "Result", "Session"]

_HOMES = {
    "Config": "tacit.config",
    "ConfigError": "tacit.config",
    "Diagnostic": "tacit.contracts.diagnostics",
    "Harness": "tacit.harness",
    "Result": "tacit.harness",
    "Session": "tacit.harness",
}


def __getattr__(name: str) -> object:
    # Lazy, because the sandbox imports this package too, and must not load the trusted side.
    if name not in _HOMES:
        raise AttributeError(f"module 'tacit' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)
