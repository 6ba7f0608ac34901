"""A fixed task that carries two tokens and a string through a client and three MCP tools."""
