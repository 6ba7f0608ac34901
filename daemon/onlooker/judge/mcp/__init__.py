"""The client's MCP servers: which they are, what they did, and their receipts."""
