"""The settings of MCP clients: registering the server, and turning off the client's own tools."""
