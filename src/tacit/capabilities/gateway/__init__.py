"""The gateway: other MCP servers, as capabilities. docs/gateway.md has the rules."""

from tacit.capabilities.gateway.servers import server_classes

__all__ = ["server_classes"]
