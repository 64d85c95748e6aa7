"""The MCP server. `stdio` does not import the SDK, so that the sandbox can start while the SDK loads."""
