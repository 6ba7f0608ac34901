"""The side of a recording that runs as the user who asked for it."""
