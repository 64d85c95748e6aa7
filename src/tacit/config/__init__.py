"""The operator's settings."""

from tacit.config.model import Config, ConfigError

__all__ = ["Config", "ConfigError"]
