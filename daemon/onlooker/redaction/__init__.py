"""Finding the secrets of a run, and masking them in whatever leaves its bundle."""
