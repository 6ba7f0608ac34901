"""Agents that have no adapter, judged from their model's traffic alone."""
