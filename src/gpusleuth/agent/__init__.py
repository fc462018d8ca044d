"""The MCP server and the skills for coding agents."""
