"""A run as an SQLite database: what the page, `query`, `diff` and `export` read."""
