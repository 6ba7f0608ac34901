"""The client of a run: its logs, its install and its settings."""
