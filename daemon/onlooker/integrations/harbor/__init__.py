"""Onlooker in Harbor. `harbor run --plugin onlooker` has each trial recorded and judged."""

from onlooker.integrations.harbor.plugin import OnlookerPlugin

__all__ = ["OnlookerPlugin"]
